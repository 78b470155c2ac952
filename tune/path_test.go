package tune_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/tune"
)

// A shape describes made-up columns, whose units differ a thousandfold.
type shape struct {
	rows, cols int
	density    float64
	alike      float64 // the share of each column that is its neighbour
	spoil      func(x *mat.Dense)
}

var shapes = map[string]shape{
	"tall":   {rows: 300, cols: 12, density: 1, alike: 0.9},
	"wide":   {rows: 40, cols: 500, density: 1, alike: 0.5},
	"sparse": {rows: 400, cols: 900, density: 0.01},
	"twins": {rows: 100, cols: 8, density: 1, spoil: func(x *mat.Dense) {
		x.SetCol(1, mat.Col(nil, 0, x))
		x.SetCol(2, slices.Repeat([]float64{0.1}, 100))
		x.SetCol(3, make([]float64, 100))
	}},
	"far": {rows: 100, cols: 5, density: 1, spoil: func(x *mat.Dense) {
		x.Apply(func(_, j int, v float64) float64 { return v + 1e3*float64(j) }, x)
	}},
}

var responses = map[string]struct {
	spec tune.LinearSpec
	draw func(z float64, rng *rand.Rand) float64
}{
	"squared":  {sgd.LeastSquares{}, func(z float64, rng *rand.Rand) float64 { return 5 + z + rng.NormFloat64() }},
	"huber":    {sgd.Huber{Delta: 0.5}, func(z float64, rng *rand.Rand) float64 { return z + rng.ExpFloat64() }},
	"quantile": {sgd.Quantile{Tau: 0.7}, func(z float64, rng *rand.Rand) float64 { return z + rng.ExpFloat64() }},
	"poisson": {sgd.Poisson{}, func(z float64, rng *rand.Rand) float64 {
		return math.Floor(rng.ExpFloat64() * math.Exp(math.Tanh(z)))
	}},
	"logistic": {sgd.Logistic{}, func(z float64, rng *rand.Rand) float64 { return math.Copysign(1, z+rng.NormFloat64()) }},
	"svm":      {sgd.SVM{}, func(z float64, rng *rand.Rand) float64 { return math.Copysign(1, z+rng.NormFloat64()) }},
	"softmax":  {sgd.Logistic{}, func(z float64, rng *rand.Rand) float64 { return math.Round(math.Tanh(z + rng.NormFloat64())) }},
}

func simulate(s shape, response string, seed uint64) (sgd.Linear, sgd.Data) {
	rng, x := rand.New(rand.NewPCG(seed, 1)), mat.NewDense(s.rows, s.cols, nil)
	data := sgd.Data{X: x}
	for i := range s.rows {
		z, v := 0.0, 0.0
		for j := range s.cols {
			v = s.alike*v + math.Sqrt(1-s.alike*s.alike)*rng.NormFloat64()
			if rng.Float64() < s.density {
				x.Set(i, j, v*math.Pow(10, float64(j%4-1)))
				z += v / float64(1+j/3) / math.Sqrt(s.density)
			}
		}
		data.Y = append(data.Y, responses[response].draw(z/2, rng))
	}
	if s.spoil != nil {
		s.spoil(x)
	}
	if s.density < 1 {
		data.X = sparse.From(x)
	}
	return responses[response].spec.Linear(), data
}

// standardised returns a copy of the data whose columns were divided by their standard deviations.
func standardised(data sgd.Data) sgd.Data {
	x := mat.DenseCopyOf(data.X)
	for j := range x.RawMatrix().Cols {
		column := mat.Col(nil, j, x)
		if spread := stat.PopStdDev(column, data.Weights); spread > 1e-12*math.Abs(column[0]) {
			floats.Scale(1/spread, column)
			x.SetCol(j, column)
		}
	}
	if _, ok := data.X.(*sparse.CSR); ok {
		data.X = sparse.From(x)
	} else {
		data.X = x
	}
	return data
}

// Each point of a path must be as good as a lone fit to columns that were scaled by hand.
func TestPathReachesEachOptimum(t *testing.T) {
	for name, shape := range shapes {
		for response := range responses {
			smooth := response != "svm" && response != "quantile"
			if shape.cols > 100 && (!smooth || response == "softmax") {
				continue
			}
			for seed, mix := range [][2]float64{{1, 0}, {0.5, 0.5}, {0, 1}} {
				t.Run(fmt.Sprint(name, "/", response, "/", mix), func(t *testing.T) {
					spec, data := simulate(shape, response, uint64(seed))
					spec.L1, spec.L2, spec.NoIntercept = mix[0], mix[1], seed == 1 && name != "twins" && name != "far"
					for i := 0; i < shape.rows && seed > 0; i++ {
						data.Weights = append(data.Weights, float64(i%4))
					}
					options, tolerance := &tune.Options{}, 1e-8
					if !smooth {
						tolerance = 1e-4
					}
					if !smooth || response == "softmax" || shape.cols > 100 && response != "logistic" && response != "squared" {
						options.Strengths = []float64{1, 0.1, 0.05, 0.02}
					}
					checkPath(t, spec, data, sgdtest.Must(tune.Path(t.Context(), spec, data, options))(t), tolerance)
				})
			}
		}
	}
}

// These data are too large for the cache, so the columns that are left out are checked in float32.
func TestPathOnLargeWideData(t *testing.T) {
	spec, data := simulate(shape{rows: 70, cols: 31_000, density: 1}, "logistic", 1)
	spec.L1 = 1
	checkPath(t, spec, data, sgdtest.Must(tune.Path(t.Context(), spec, data, nil))(t), 1e-8)
}

func checkPath(t *testing.T, spec sgd.Linear, data sgd.Data, path *tune.Result, tolerance float64) {
	scaled := standardised(data)
	for k, model := range path.Models {
		if r := model.Result; r.Stop != sgd.Converged || !(r.Gap <= tolerance) {
			t.Fatalf("point %d ended as %q, with the gap %g", k, r.Stop, r.Gap)
		}
		if k%33 != 0 && k != len(path.Models)-1 {
			continue
		}
		lone := spec
		lone.L1, lone.L2 = spec.L1*path.Strengths[k], spec.L2*path.Strengths[k]
		want := sgdtest.Must(lone.Fit(t.Context(), scaled, nil))(t).Result.Loss
		lone.Standardize = true
		got := sgd.Value(sgdtest.Must(lone.Objective(data))(t), model.Result.Solution)
		fitted := sgdtest.Must(lone.Fit(t.Context(), data, nil))(t).Result.Loss
		sgdtest.Close(t, fmt.Sprint("F of the path, its report, and F of Fit, at point ", k),
			[]float64{got / want, model.Result.Loss / want, fitted / want}, []float64{1, 1, 1}, tolerance)
	}
}

func TestPathBeginsWhereTheFirstColumnEnters(t *testing.T) {
	for _, response := range []string{"squared", "logistic", "poisson", "huber", "softmax", "svm", "quantile"} {
		spec, data := simulate(shape{rows: 61, cols: 4, density: 1}, response, 3)
		spec.L1 = 2
		path := sgdtest.Must(tune.Path(t.Context(), spec, data, nil))(t)
		size := func(k int) float64 { return mat.Norm(path.Models[k].Coef, 1) }
		kinked := response == "svm" || response == "quantile" // whose first optimum need not be the only one
		if len(path.Models) != 100 || !kinked && (size(0) != 0 || size(1) == 0) || size(5) == 0 {
			t.Errorf("%s: %d models, of sizes %g, %g and later %g", response, len(path.Models), size(0), size(1), size(5))
		}
	}
}

// The conditions of Karush, Kuhn and Tucker are checked on the objective's plain gradient.
func TestFactorsAndBounds(t *testing.T) {
	for name, shape := range shapes {
		for _, response := range []string{"squared", "logistic", "poisson", "huber", "softmax"} {
			t.Run(name+"/"+response, func(t *testing.T) {
				spec, data := simulate(shape, response, 5)
				c := new(sgd.PerColumn)
				for j := range shape.cols {
					c.Factors = append(c.Factors, float64(min(j, 1+j%2)))
					c.Lower = append(c.Lower, []float64{math.Inf(-1), 0, -0.01}[j%3])
					c.Upper = append(c.Upper, []float64{0.5, math.Inf(1)}[j%2])
				}
				c.Lower[4] = 0.02
				spec.L1, spec.L2, spec.Standardize, spec.PerColumn = 0.01, 0.002, true, c
				model := sgdtest.Must(spec.Fit(t.Context(), data, &sgd.Settings{Tolerance: 1e-12}))(t)
				obj, theta := sgdtest.Must(spec.Objective(data))(t), model.Result.Solution
				grad, p := make([]float64, len(theta)), obj.Penalty()
				for i := range shape.rows {
					obj.AddGradient(grad, theta, i)
				}
				for a, w := range theta {
					step := 1 / max(p.L2Scale[a], 1)
					moved := w - step*(grad[a]/float64(shape.rows)+p.L2*p.L2Scale[a]*w)
					moved = math.Copysign(max(math.Abs(moved)-step*p.L1*p.Scale[a], 0), moved)
					moved = min(max(moved, p.Lower[a]), p.Upper[a])
					if w < p.Lower[a] || w > p.Upper[a] || math.Abs(moved-w) > 1e-4 && name != "far" {
						t.Errorf("parameter %d is %g, but would move to %g", a, w, moved)
					}
				}
			})
		}
	}
}

func TestCopiesOfColumnsChangeNothing(t *testing.T) {
	const rows, cols, copies = 200, 80, 12
	spec, data := simulate(shape{rows: rows, cols: cols, density: 1}, "logistic", 1)
	spec.L1, spec.Standardize = 0.002, true
	want := sgdtest.Must(spec.Fit(t.Context(), data, nil))(t).Result.Loss
	x := mat.NewDense(rows, cols*copies, nil)
	x.Apply(func(i, j int, _ float64) float64 { return data.X.At(i, j%cols) }, x)
	data.X, spec.PerColumn = x, &sgd.PerColumn{Upper: slices.Repeat([]float64{1e9}, cols*copies)}
	sgdtest.Close(t, "F", []float64{sgdtest.Must(spec.Fit(t.Context(), data, nil))(t).Result.Loss}, []float64{want}, 1e-8)
}

func TestHuberFindsADeltaAtEachStrength(t *testing.T) {
	_, data := simulate(shapes["tall"], "huber", 1)
	result := sgdtest.Must(tune.Choose(t.Context(), sgd.Huber{L1: 1}, data, &tune.Options{Strengths: []float64{1, 0.01}}))(t)
	want := sgdtest.Must(sgd.Huber{L1: 0.01}.Fit(t.Context(), standardised(data), nil))(t)
	sgdtest.Close(t, "Delta", []float64{result.Best.Delta}, []float64{want.Delta}, 1e-3)
}

func TestWorkersChangeNothing(t *testing.T) {
	for _, shape := range []shape{{rows: 3000, cols: 60, density: 1}, shapes["wide"], shapes["sparse"]} {
		_, data := simulate(shape, "logistic", 1)
		choose := func(workers int) *tune.Result {
			options := &tune.Options{Strengths: []float64{0.1, 0.05, 0.02}, Settings: &sgd.Settings{Workers: workers}}
			options.Folds.Count = 3
			return sgdtest.Must(tune.Choose(t.Context(), sgd.Logistic{L1: 1}, data, options))(t)
		}
		if a, b := choose(1), choose(7); !slices.Equal(a.Curve.Loss, b.Curve.Loss) || !mat.Equal(a.Models[2].Coef, b.Models[2].Coef) {
			t.Errorf("the losses are %v and %v", a.Curve.Loss, b.Curve.Loss)
		}
	}
}

func TestCancelledPathKeepsItsModels(t *testing.T) {
	_, data := simulate(shapes["tall"], "logistic", 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := 0
	observer := sgd.ObserverFunc(func(s *sgd.Snapshot) error {
		if s.Done {
			done++
		}
		if done == 5 {
			cancel()
		}
		return nil
	})
	path, err := tune.Path(ctx, sgd.Logistic{L1: 1}, data, &tune.Options{Settings: &sgd.Settings{Observer: observer}})
	if !errors.Is(err, context.Canceled) || len(path.Models) != 5 || len(path.Strengths) != 5 {
		t.Errorf("got %v and\n%v", err, path)
	}
}

func TestChooseRefuses(t *testing.T) {
	_, data := simulate(shape{rows: 20, cols: 2, density: 1}, "logistic", 1)
	lasso, gap := sgd.Logistic{L1: 1}, data
	gap.X = mat.DenseCopyOf(data.X)
	gap.X.(*mat.Dense).Set(3, 1, math.NaN())
	undefined := func(*sgd.LinearModel, sgd.Data) (float64, error) { return math.NaN(), nil }
	with := func(c sgd.PerColumn) sgd.Logistic { return sgd.Logistic{L1: 1, PerColumn: &c} }
	for _, c := range []struct {
		want    string
		model   tune.LinearSpec
		data    sgd.Data
		options tune.Options
	}{
		{"model is nil", nil, data, tune.Options{}},
		{"an L1 of 1 is the lasso", sgd.Logistic{}, data, tune.Options{}},
		{"Strengths[1]", lasso, data, tune.Options{Strengths: []float64{1, 2}}},
		{"Strengths[0]", lasso, data, tune.Options{Strengths: []float64{math.NaN()}}},
		{"contradict", sgd.Logistic{L1: 1, Standardize: true}, data, tune.Options{OwnUnits: true}},
		{"row 3, column 1", lasso, gap, tune.Options{}},
		{"row 3, column 1", lasso, gap, tune.Options{OwnUnits: true}},
		{"row 3, column 1", lasso, gap, tune.Options{OwnUnits: true, Strengths: []float64{1}}},
		{"Data.Y is nil", lasso, sgd.Data{X: data.X}, tune.Options{}},
		{"Factors has 1 values", with(sgd.PerColumn{Factors: []float64{1}}), data, tune.Options{}},
		{"Factors[1]", with(sgd.PerColumn{Factors: []float64{1, -1}}), data, tune.Options{}},
		{"no penalty to vary", with(sgd.PerColumn{Factors: []float64{0, 0}}), data, tune.Options{}},
		{"column 1", with(sgd.PerColumn{Lower: []float64{0, 2}, Upper: []float64{1, 1}}), data, tune.Options{}},
		{"30 folds need", lasso, data, tune.Options{Folds: tune.Folds{Count: 30}}},
		{"Folds.Count", lasso, data, tune.Options{Folds: tune.Folds{Count: 1}}},
		{"Groups has 1 values", lasso, data, tune.Options{Folds: tune.Folds{Groups: []string{"a"}}}},
		{"at least 2 groups", lasso, data, tune.Options{Folds: tune.Folds{Groups: make([]string, 20)}}},
		{"only one of", lasso, data, tune.Options{Folds: tune.Folds{Groups: make([]string, 20), Times: make([]float64, 20)}}},
		{"measure is NaN", lasso, data, tune.Options{Measure: undefined}},
	} {
		if _, err := tune.Choose(t.Context(), c.model, c.data, &c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestBoundedFitResumesToTheSameBits(t *testing.T) {
	for _, name := range []string{"wide", "sparse"} {
		spec, data := simulate(shapes[name], "logistic", 1)
		spec.L1, spec.Standardize, spec.PerColumn = 0.005, true, &sgd.PerColumn{Lower: make([]float64, shapes[name].cols)}
		want, saved := sgdtest.Must(spec.Fit(t.Context(), data, nil))(t), new(sgdtest.Checkpoints)
		ctx, cancel := context.WithCancel(t.Context())
		observer := sgd.ObserverFunc(func(s *sgd.Snapshot) error {
			if s.Step == 1 {
				cancel()
			}
			return nil
		})
		_, err := spec.Fit(ctx, data, &sgd.Settings{Checkpoint: saved, Observer: observer})
		cancel()
		got := sgdtest.Must(spec.Fit(t.Context(), data, &sgd.Settings{Checkpoint: saved, Observer: observer}))(t)
		if !errors.Is(err, context.Canceled) || !mat.Equal(got.Coef, want.Coef) {
			t.Errorf("%s: after %v, F is %v, not %v", name, err, got.Result.Loss, want.Result.Loss)
		}
	}
}

func TestRanksStandardizeTogether(t *testing.T) {
	spec, data := simulate(shapes["tall"], "logistic", 1)
	spec.L1, spec.L2, spec.Standardize = 0.01, 0.01, true
	want := sgdtest.Must(spec.Fit(t.Context(), data, nil))(t).Result.Loss
	sgdtest.Ranks(2, func(rank *sgdtest.Rank) {
		lo, hi := []int{0, 40}[rank.Rank()], []int{40, 300}[rank.Rank()]
		shard := sgd.Data{X: data.X.(*mat.Dense).Slice(lo, hi, 0, 12), Y: data.Y[lo:hi]}
		got, err := spec.Fit(t.Context(), shard, &sgd.Settings{Cluster: rank})
		if err != nil || math.Abs(got.Result.Loss/want-1) > 1e-8 {
			t.Errorf("got %v and %v, want F = %v", got, err, want)
		}
	})
}

func TestSoftmaxWithAFreeColumnClosesItsGap(t *testing.T) {
	spec, data := simulate(shapes["tall"], "softmax", 3)
	spec.L1, spec.PerColumn = 0.001, &sgd.PerColumn{Factors: append([]float64{0}, slices.Repeat([]float64{1}, 11)...)}
	model := sgdtest.Must(spec.Fit(t.Context(), data, nil))(t)
	spec.PerColumn.Factors[0] = 1e-9
	if want := sgdtest.Must(spec.Fit(t.Context(), data, nil))(t).Result.Loss; model.Result.Gap > 1e-8 || model.Result.Loss > want+1e-8 {
		t.Errorf("F is %v with a gap of %v, but %v under a tiny factor", model.Result.Loss, model.Result.Gap, want)
	}
}
