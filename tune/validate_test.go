package tune_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/tune"
)

// foldsOf returns the folds that CrossValidate makes, after checking what holds of any.
func foldsOf(t *testing.T, data sgd.Data, folds tune.Folds) (made []tune.Fold) {
	var mu sync.Mutex
	record := func(_ context.Context, _ int, f tune.Fold) (float64, error) {
		mu.Lock()
		defer mu.Unlock()
		made = append(made, f)
		return 0, nil
	}
	sgdtest.Must(tune.CrossValidate(t.Context(), []int{0}, data, folds, nil, record))(t)
	tested := make([]int, len(data.Y))
	for _, f := range made {
		for k, i := range f.TestRows {
			tested[i]++
			if tested[i] > 1 || slices.Contains(f.TrainRows, i) || f.Test.Y[k] != data.Y[i] {
				t.Fatalf("row %d is misplaced", i)
			}
		}
		if len(f.Train.Y) != len(f.TrainRows) || len(f.TrainRows) == 0 || len(f.TestRows) == 0 {
			t.Fatalf("%d training rows are listed as %v, for %v", len(f.Train.Y), f.TrainRows, f.TestRows)
		}
	}
	if folds.Times == nil && data.Weights == nil && slices.Contains(tested, 0) {
		t.Fatal("a row was never held out")
	}
	return made
}

func TestFolds(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var data sgd.Data
		var groups []string
		var times []float64
		for i := range 20 + rng.IntN(100) {
			data.Y = append(data.Y, float64(rng.IntN(8)/7))
			groups, times = append(groups, fmt.Sprint(i%6*rng.IntN(4))), append(times, math.Floor(3*rng.ExpFloat64()))
		}
		for _, f := range foldsOf(t, data, tune.Folds{Count: 4}) {
			if math.Abs(floats.Sum(f.Test.Y)-floats.Sum(data.Y)/4) >= 1 || math.Abs(float64(4*len(f.TestRows)-len(data.Y))) >= 4 {
				t.Fatalf("a quarter of %v is %v", data.Y, f.Test.Y)
			}
		}
		for _, f := range foldsOf(t, data, tune.Folds{Groups: groups}) {
			for _, i := range f.TestRows {
				if slices.ContainsFunc(f.TrainRows, func(other int) bool { return groups[other] == groups[i] }) {
					t.Fatalf("the group %s is on both sides", groups[i])
				}
			}
		}
		for _, f := range foldsOf(t, data, tune.Folds{Times: times}) {
			for _, i := range f.TestRows {
				if slices.ContainsFunc(f.TrainRows, func(other int) bool { return times[other] >= times[i] }) {
					t.Fatalf("the time %v is not predicted from its past alone", times[i])
				}
			}
		}
	}
}

func TestRowsOfNoWeightAreInNoFold(t *testing.T) {
	folds := foldsOf(t, sgd.Data{Y: []float64{1, 2, 3, 4, 5}, Weights: []float64{1, 0, 2, 0, 1}}, tune.Folds{})
	for _, f := range folds {
		if len(folds) != 3 || slices.Contains(f.Train.Weights, 0) || slices.Contains(f.Test.Weights, 0) {
			t.Errorf("one of %d folds has the weights %v and %v", len(folds), f.Train.Weights, f.Test.Weights)
		}
	}
}

func TestCrossValidateReturnsTheFirstError(t *testing.T) {
	broken := errors.New("broken")
	_, err := tune.CrossValidate(t.Context(), []int{0, 1}, sgd.Data{Y: make([]float64, 30)}, tune.Folds{}, nil,
		func(ctx context.Context, candidate int, _ tune.Fold) (float64, error) {
			return 0, []error{ctx.Err(), broken}[candidate]
		})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

// Shares of successes are measured as the rows that they stand for, less a constant.
func TestChooseOnShares(t *testing.T) {
	_, data := simulate(shapes["tall"], "squared", 1)
	for i, y := range data.Y {
		data.Y[i], data.Weights = math.Round(10/(1+math.Exp(5-y)))/10, append(data.Weights, 10)
	}
	curve := sgdtest.Must(tune.Choose(t.Context(), sgd.Logistic{L1: 1}, data, nil))(t).Curve
	if best := curve.Loss[curve.Best]; best <= 0 || best > 0.75*curve.Loss[0] {
		t.Errorf("the deviance falls from %g to %g", curve.Loss[0], best)
	}
}

func TestChooseSkipsAClassThatAFoldNeverSaw(t *testing.T) {
	data := sgdtest.Must(sample.BreastCancer(&dataset.Options{Columns: []string{"mean_radius", "mean_texture"}}))(t)
	data.Schema, data.Classes = nil, nil
	stdErr := func() float64 {
		curve := sgdtest.Must(tune.Choose(t.Context(), sgd.Logistic{L1: 1}, data, &tune.Options{Strengths: []float64{0.1, 0.01}}))(t).Curve
		return curve.StdErr[curve.Best]
	}
	before := stdErr()
	data.Y[0] = 2
	if after := stdErr(); after > 1.5*before {
		t.Errorf("a class of one row takes the standard error from %v to %v", before, after)
	}

	data.Kept = map[string][]string{"label": nil}
	for _, y := range data.Y {
		data.Kept["label"] = append(data.Kept["label"], fmt.Sprint(y))
	}
	for name, want := range map[string]string{"label": "do not follow the classes", "Label": `has only ["label"]`} {
		_, err := tune.Choose(t.Context(), sgd.Logistic{L2: 1}, data, &tune.Options{Folds: tune.Folds{GroupedBy: name}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("grouped by %q: %v", name, err)
		}
	}
}

// The folds of large data give their test rows no weight, where those of CrossValidate leave them out.
func TestChooseOnSharedRowsIsAsOnCopies(t *testing.T) {
	if testing.Short() {
		t.Skip("the data must be large")
	}
	spec, data := simulate(shape{rows: 70000, cols: 64, density: 1}, "squared", 1)
	for i := range data.Y {
		data.Weights = append(data.Weights, float64(i%3))
	}
	strengths, folds := []float64{0.1, 0.001}, tune.Folds{Assigned: make([]int, len(data.Y))}
	spec.L1, spec.Standardize = 1, true
	measure := func(model *sgd.LinearModel, test sgd.Data) (float64, error) { return score.LossOf(model)(test) }
	for i := range folds.Assigned {
		folds.Assigned[i] = i / 3 % 5
	}
	got := sgdtest.Must(tune.Choose(t.Context(), spec, data, &tune.Options{Strengths: strengths, Folds: folds, Measure: measure}))(t)
	want := sgdtest.Must(tune.CrossValidate(t.Context(), strengths, data, folds, nil,
		func(ctx context.Context, strength float64, fold tune.Fold) (float64, error) {
			spec := spec
			spec.L1 = strength
			model, err := spec.Fit(ctx, fold.Train, fold.Settings)
			if err != nil {
				return 0, err
			}
			return measure(model, fold.Test)
		}))(t)
	if !floats.EqualApprox(got.Curve.Loss, want.Loss, 1e-6) {
		t.Errorf("the losses are %v, but on copies %v", got.Curve.Loss, want.Loss)
	}
}

func TestChooseGoesOnWhileTheLossFalls(t *testing.T) {
	const noise = 0.1
	for _, c := range []struct {
		rows, cols int
		strong     float64
	}{{500, 3, 1e5}, {100, 110, 100}} {
		rng, x := rand.New(rand.NewPCG(1, 2)), mat.NewDense(c.rows, c.cols, nil)
		x.Apply(func(_, _ int, _ float64) float64 { return rng.NormFloat64() }, x)
		data := sgd.Data{X: x}
		for i := range c.rows {
			data.Y = append(data.Y, c.strong*x.At(i, 0)+x.At(i, 1)+noise*rng.NormFloat64())
		}
		r := sgdtest.Must(tune.Choose(t.Context(), sgd.LeastSquares{L1: 1}, data, nil))(t)
		if rmse := math.Sqrt(r.Curve.Loss[r.Curve.Best]); rmse > 1.3*noise || len(r.Strengths) != 100 {
			t.Errorf("%+v: the best of %d strengths has an RMSE of %v", c, len(r.Strengths), rmse)
		}
	}
}
