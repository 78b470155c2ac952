package linear_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/store"
)

func TestLinearGradients(t *testing.T) {
	against := modelFamily{"one against the rest", allFamilies[8].model, drawClass}
	many := modelFamily{"twenty classes", allFamilies[0].model, func(r *rand.Rand, _ float64) float64 { return float64(r.IntN(20)) }}
	for _, family := range append(slices.Clip(allFamilies), against, many) {
		for _, columns := range []int{2, 9} {
			r, data := rand.New(rand.NewPCG(1, 2)), family.simulate(1, 150, columns, 0.7)
			var rows []int
			for range data.Y {
				data.Weights, rows = append(data.Weights, float64(r.IntN(3))), append(rows, r.IntN(150))
				if !family.model.Classify {
					data.Offset = append(data.Offset, r.Float64())
				}
			}
			m := family.model
			m.L1, m.L2, m.NoIntercept = 0.1, 0.2, columns == 2
			for _, data := range []sgd.Data{data, asSparse(data)} {
				obj, err := m.Objective(data)
				if err != nil {
					t.Fatal(err)
				}
				theta, sum, want, got := obj.Start(0), 0.0, obj.Start(0), obj.Start(0)
				for a := range theta {
					theta[a] = r.NormFloat64() / 2
				}
				wantNear(t, family.name+": F", sgd.Value(obj, theta), valueAt(m, data, sgdtest.Must(obj.Model(theta))(t)), 1e-12)
				if err := sgd.CheckGradient(obj, theta); err != nil {
					t.Errorf("%s: %v", family.name, err)
				}
				for _, i := range rows {
					sum += obj.AddGradient(want, theta, i)
				}
				wantNear(t, family.name+": the batch's loss", obj.AddBatchGradient(got, theta, rows, 0), sum, 1e-12)
				if !floats.EqualApprox(got, want, 1e-11) {
					t.Errorf("%s: the batch's gradient is %v, want %v", family.name, got, want)
				}
			}
		}
	}
}

func TestLinearModelsByName(t *testing.T) {
	type fitter interface {
		Fit(context.Context, sgd.Data, *sgd.Settings) (*sgd.LinearModel, error)
	}
	for k, named := range map[int]fitter{
		0: sgd.Logistic{L1: 0.01, L2: 0.1, NoIntercept: true},
		2: sgd.LeastSquares{L1: 0.01, L2: 0.1, NoIntercept: true},
		3: sgd.Poisson{L1: 0.01, L2: 0.1, NoIntercept: true},
		4: sgd.Huber{Delta: 1, L1: 0.01, L2: 0.1, NoIntercept: true},
		5: sgd.Quantile{L1: 0.01, L2: 0.1, NoIntercept: true},
		6: sgd.Quantile{Tau: 0.9, L1: 0.01, L2: 0.1, NoIntercept: true},
		8: sgd.SVM{L1: 0.01, L2: 0.1, NoIntercept: true},
	} {
		m, data := allFamilies[k].model, allFamilies[k].simulate(1, 100, 3, 1)
		m.L1, m.L2, m.NoIntercept = 0.01, 0.1, true
		model, err := named.Fit(t.Context(), data, nil)
		if err != nil || model.Intercept[0] != 0 || !mat.Equal(model.Coef, fit(t, m, data, nil).Coef) {
			t.Errorf("%#v differs from its Linear (%v)", named, err)
		}
	}
}

type logCosh struct{}

func (logCosh) Value(z, y float64) float64 {
	return math.Abs(z-y) + math.Log1p(math.Exp(-2*math.Abs(z-y))) - math.Ln2
}
func (logCosh) Slope(z, y float64) float64     { return math.Tanh(z - y) }
func (logCosh) Curvature(z, y float64) float64 { return 1 - math.Tanh(z-y)*math.Tanh(z-y) }

type squaredHinge struct{}

func (l squaredHinge) Value(z, y float64) float64     { return l.Slope(z, y) * l.Slope(z, y) / 2 }
func (squaredHinge) Slope(z, y float64) float64       { return -y * max(1-y*z, 0) }
func (l squaredHinge) Curvature(z, y float64) float64 { return math.Ceil(min(l.Value(z, y), 1)) }

// tube is the loss of support vector regression.
type tube struct{}

func (tube) Shape(y float64) loss.Shape {
	return loss.Shape{From: y - 0.5, To: y + 0.5, Left: -1, Right: 1}
}
func (l tube) Value(z, y float64) float64   { return l.Shape(y).Value(z) }
func (l tube) Slope(z, y float64) float64   { return l.Shape(y).Slope(z) }
func (tube) Curvature(_, _ float64) float64 { return 0 }

func TestLinearWithUsersLosses(t *testing.T) {
	numbers, labels := allFamilies[2].simulate(1, 5000, 5, 1), allFamilies[1].simulate(1, 5000, 5, 1)
	far := selectRows(numbers, orderByLabel(numbers)[:500])
	floats.Scale(1e4, far.Y)
	for name, c := range map[string]struct {
		m    sgd.Linear
		data sgd.Data
	}{
		"log cosh":                   {sgd.Linear{Loss: logCosh{}}, numbers},
		"log cosh, nearly all tails": {sgd.Linear{Loss: logCosh{}}, far},
		"Huber, nearly all tails":    {sgd.Linear{Loss: loss.Huber{Delta: 1}}, far},
		"squared hinge":              {sgd.Linear{Loss: squaredHinge{}, Classify: true, L1: 0.01}, labels},
	} {
		wantOptimumInAnyForm(t, name, c.m, c.data, tightOptimum(t, c.m, c.data))
	}

	// The tube is the sum of two medians' losses, at its two edges, less a constant.
	edges := selectRows(numbers, slices.Repeat(orderByLabel(numbers), 2))
	floats.AddConst(-0.5, edges.Y[:5000])
	floats.AddConst(0.5, edges.Y[5000:])
	optimum := 2*tightOptimum(t, allFamilies[5].model, edges) - 0.5
	wantOptimumInAnyForm(t, "tube", sgd.Linear{Loss: tube{}}, numbers, optimum)
}

func TestLinearErrorsNameTheCause(t *testing.T) {
	x := mat.NewDense(4, 2, []float64{1, 0, 2, 1, 3, 0, 4, 1})
	y, logistic, squared := []float64{0, 0, 1, 1}, allFamilies[0].model, allFamilies[2].model
	nan := allFamilies[0].simulate(1, 9000, 12, 1)
	nan.X.(*mat.Dense).Set(8765, 7, math.NaN())
	infinite := asSparse(mapColumns(sgd.Data{X: x, Y: y}, 9, func(i, j int, _ []float64) float64 { return map[int]float64{25: math.Inf(1)}[10*i+j] }))
	for want, c := range map[string]struct {
		m    sgd.Linear
		data sgd.Data
	}{
		"completely separated, so no finite coefficients are best; set an L2": {logistic, sgd.Data{X: x, Y: y}},

		"completely separated":     {logistic, sgd.Data{X: x, Y: []float64{0, 0, 1, 2}}},
		"a single class":           {logistic, sgd.Data{X: x, Y: []float64{1, 1, 1, 1}}},
		"in a single class":        {logistic, sgd.Data{X: x, Y: y, Weights: y}},
		"negative count -1":        {allFamilies[3].model, sgd.Data{X: x, Y: []float64{0, -1, 1, 1}}},
		"every count is zero":      {allFamilies[3].model, sgd.Data{X: x, Y: make([]float64, 4)}},
		"set an L2":                {sgd.Linear{Loss: loss.Hinge{}, Classify: true}, sgd.Data{X: x, Y: y}},
		"Quantile.Tau is 90":       {sgd.Linear{Loss: loss.Quantile{Tau: 90}}, sgd.Data{X: x, Y: y}},
		"Huber.Delta is -1":        {sgd.Linear{Loss: loss.Huber{Delta: -1}}, sgd.Data{X: x, Y: y}},
		"L2 is -1":                 {sgd.Linear{Loss: loss.Squared{}, L2: -1}, sgd.Data{X: x, Y: y}},
		"Linear.Loss":              {sgd.Linear{}, sgd.Data{X: x, Y: y}},
		"Linear.Classify":          {sgd.Linear{Loss: loss.Logistic{}}, sgd.Data{X: x, Y: y}},
		"no rows":                  {squared, sgd.Data{}},
		"4 rows, but Data.Y has 2": {squared, sgd.Data{X: x, Y: y[:2]}},
		"row 8765, column 7":       {logistic, nan},
		"row 2, column 5":          {squared, infinite},
		"overflows":                {squared, sgd.Data{X: x, Y: []float64{1e200, 0, 0, 0}}},
		"Data.Offset needs":        {logistic, sgd.Data{X: x, Y: []float64{0, 1, 2, 0}, Offset: y}},
		"WarmStart":                {sgd.Linear{Loss: loss.Squared{}, WarmStart: &sgd.LinearModel{}}, sgd.Data{X: x, Y: y}},
	} {
		if model, err := c.m.Fit(t.Context(), c.data, nil); model != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want no model and %q", err, want)
		}
	}
	if _, err := logistic.Objective(nan); err == nil {
		t.Error("Objective took a NaN")
	}
}

func TestLinearWarmStarts(t *testing.T) {
	for _, family := range allFamilies[:4] {
		m, data := family.model, family.simulate(1, 5000, 5, 1)
		cold := fit(t, m, data, nil)
		optimum := valueAt(m, data, cold)
		m.WarmStart = cold
		if warm := wantOptimum(t, m, data, nil, optimum); warm.Result.Iterations > 2 {
			t.Errorf("%s: %d steps from the optimum", family.name, warm.Result.Iterations)
		}
		cold.Coef.Scale(-1e4, cold.Coef)
		wantOptimum(t, m, data, nil, optimum)
	}
}

func TestLinearSameBits(t *testing.T) {
	eachFamily(t, func(t *testing.T, family modelFamily) {
		m := family.model
		m.L1, m.L2 = 1e-4, 1e-2
		for _, data := range []sgd.Data{family.simulate(1, 12_000, 16, 1), asSparse(family.simulate(1, 300, 2500, 0.01))} {
			want := fit(t, m, data, &sgd.Settings{Workers: 1}).Result
			if got := fit(t, m, data, &sgd.Settings{Workers: 3}).Result; !slices.Equal(got.Solution, want.Solution) {
				t.Error("three workers differ from one")
			}
			wantSameAfterResumes(t, m, data, want)
		}
	})
}

// wantSameAfterResumes checks a run that is cancelled after every step, and resumed from its checkpoint.
func wantSameAfterResumes(t *testing.T, m sgd.Linear, data sgd.Data, want *sgd.Result) {
	saved := &store.Checkpoint{Path: t.TempDir() + "/run"}
	for step := 1; ; step++ {
		ctx, cancel := context.WithCancel(t.Context())
		model, err := m.Fit(ctx, data, &sgd.Settings{Checkpoint: saved, Observer: cancelAt{step, cancel}})
		if cancel(); errors.Is(err, context.Canceled) && model != nil {
			continue
		}
		if err != nil || !slices.Equal(model.Result.Solution, want.Solution) {
			t.Errorf("after %d resumptions the run differs (%v)", step, err)
		}
		return
	}
}

type cancelAt struct {
	step   int
	cancel func()
}

func (c cancelAt) Observe(s *sgd.Snapshot) error {
	if s.Step == c.step {
		c.cancel()
	}
	return nil
}

func TestLinearSpendsABudgetUntilNothingIsLeft(t *testing.T) {
	eachFamily(t, func(t *testing.T, family modelFamily) {
		data := family.simulate(1, 500, 4, 1)
		model, err := family.model.Fit(t.Context(), data, &sgd.Settings{Epochs: 100_000})
		if err != nil || model.Result.Stop != sgd.Converged || model.Result.Passes > 2000 {
			t.Fatalf("got %+v, %v", model.Result, err)
		}
		wantNear(t, "F", valueAt(family.model, data, model), tightOptimum(t, family.model, data), defaultTolerance(family.model)/50)
		if model, err = family.model.Fit(t.Context(), data, &sgd.Settings{Iterations: 1}); err != nil || model.Result.Stop != sgd.BudgetSpent {
			t.Errorf("one step gave %+v, %v", model.Result, err)
		}
	})
}

func TestLinearOnACluster(t *testing.T) {
	eachFamily(t, func(t *testing.T, family modelFamily) {
		data := mapColumns(family.simulate(1, 5000, 10, 0.8), 10, func(_, j int, row []float64) float64 { return row[j] + 1e6*float64(j/9) })
		order, optimum := orderByLabel(data), tightOptimum(t, family.model, data)
		for _, data := range []sgd.Data{data, asSparse(data)} {
			wantOptimumOnRanks(t, family.model, data, [][]int{nil, order[:1], order[1:1000], order[1000:]}, optimum)
		}
	})

	sgdtest.Ranks(2, func(rank *sgdtest.Rank) {
		data := allFamilies[2].simulate(1, 50, 3, 1)
		if rank.Rank() == 1 {
			data.X.(*mat.Dense).Set(7, 2, math.NaN())
		}
		if _, err := (sgd.LeastSquares{}).Fit(t.Context(), data, &sgd.Settings{Cluster: rank}); err == nil || !strings.Contains(err.Error(), "row 7, column 2") {
			t.Errorf("rank %d: %v", rank.Rank(), err)
		}
	})
}

func TestLinearPredictions(t *testing.T) {
	for _, family := range allFamilies {
		data := family.simulate(1, 300, 7, 0.7)
		for i := 0; i < len(data.Y) && family.model.Classify; i++ {
			data.Y[i] = 3 + 4*data.Y[i]
		}
		model := fit(t, family.model, data, nil)
		predicted, err := model.Predict(data.X)
		fromSparse, _ := model.Predict(asSparse(data).X)
		if err != nil || !floats.EqualApprox(predicted, fromSparse, 1e-12) {
			t.Fatalf("%s: sparse rows give other predictions (%v)", family.name, err)
		}
		probabilities, err := model.Probabilities(data.X)
		if logistic := family.model.Loss == (loss.Logistic{}); logistic != (err == nil) {
			t.Fatalf("%s: Probabilities: %v", family.name, err)
		}
		p, logLoss := make([]float64, len(model.Classes)), 0.0
		for i, want := range predicted {
			row := data.X.(*mat.Dense).RawRowView(i)
			if got, err := model.PredictRow(row); err != nil || math.Abs(got-want) > 1e-12*math.Abs(want) {
				t.Fatalf("%s: row %d alone gives %v (%v), want %v", family.name, i, got, err, want)
			}
			if probabilities == nil {
				continue
			}
			if err := model.ProbabilitiesRow(p, row); err != nil || !floats.EqualApprox(p, probabilities.RawRowView(i), 1e-12) || model.Classes[floats.MaxIdx(p)] != want {
				t.Fatalf("%s: row %d has the probabilities %v (%v)", family.name, i, p, err)
			}
			logLoss -= math.Log(p[slices.Index(model.Classes, data.Y[i])]) / 300
		}
		if probabilities != nil {
			wantNear(t, family.name+": the log loss", logLoss, model.Result.Loss, 1e-12)
		} else if family.name == "poisson" || family.name == "squared" {
			wantNear(t, family.name+": the sum of the means", floats.Sum(predicted), floats.Sum(data.Y), 1e-3)
		}

		row := make([]float64, 7)
		if n := testing.AllocsPerRun(10, func() { _, _ = model.PredictRow(row); _ = model.ProbabilitiesRow(p, row) }); n > 0 {
			t.Errorf("%s: a row allocates %v times", family.name, n)
		}
		row[3] = math.NaN()
		for _, bad := range [][]float64{row, row[:2]} {
			_, alone := model.PredictRow(bad)
			if _, batch := model.Predict(mat.NewDense(1, len(bad), bad)); alone == nil || batch == nil {
				t.Errorf("%s: took the row %v", family.name, bad)
			}
		}
	}
}
