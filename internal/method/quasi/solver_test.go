package quasi_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

// penalizeSlopes leaves the intercept free.
func penalizeSlopes(h sgdtest.Regression, l1, l2 float64) sgd.Objective {
	scale := append([]float64{0}, slices.Repeat([]float64{1}, len(h.X[0]))...)
	return sgd.Penalize(h, sgd.Penalty{L1: l1, L2: l2, Scale: scale})
}

func TestNilScheduleOnRawTablesByHand(t *testing.T) {
	var reference struct {
		Penalised map[string]struct{ L1, L2, Optimum float64 }
	}
	sgdtest.JSON(t, sgdtest.Path(t, "linear/reference.json"), &reference)
	poisson := func(z, y float64) (float64, float64) { return math.Exp(z) - y*z, math.Exp(z) - y }
	signed := func(z, y float64) (float64, float64) { return sgdtest.Logistic(z, (y+1)/2) }
	for name, test := range map[string]struct {
		file, target string
		loss         func(z, y float64) (float64, float64)
	}{
		"a9a_logistic":    {"a9a.gz", "", signed},
		"a9a_elastic_net": {"a9a.gz", "", signed},
		"housing_ridge":   {"housing.csv.gz", "median_house_value", sgdtest.Squared},
		"bank_logistic":   {"bank-additional.csv.gz", "y", sgdtest.Logistic},
		"wine_ridge":      {"winequality-white.csv.gz", "quality", sgdtest.Squared},
		"randhie_poisson": {"randhie.csv.gz", "mdvis", poisson},
	} {
		data, err := dataset.Open(sgdtest.Path(t, "linear/"+test.file), &dataset.Options{Target: test.target, Missing: dataset.DropMissing})
		if err != nil {
			t.Fatal(err)
		}
		h, want := sgdtest.Regression{Y: data.Y, Loss: test.loss}, reference.Penalised[name]
		for i := range data.Y {
			h.X = append(h.X, mat.Row(nil, i, data.X))
		}
		for seed := range uint64(10) {
			result := optimize(t, penalizeSlopes(h, want.L1, want.L2), h.Zeros(), nil, &sgd.Settings{Seed: seed})
			if gap := (result.Loss - want.Optimum) / math.Abs(want.Optimum); math.Abs(gap) > 1e-4 || result.Stop != sgd.Converged {
				t.Errorf("%s, seed %d: gap %g, %s", name, seed, gap, result.Stop)
			} else if seed == 0 {
				t.Logf("%s: gap %.1e after %.0f passes, %v", name, gap, result.Passes, result.Elapsed)
			}
		}
	}
}

// Without a penalty, changing the columns' units does not change F*.
func TestNilScheduleInAnyUnits(t *testing.T) {
	for name, change := range map[string]func(x []float64){
		"scales":     func(x []float64) { x[0], x[1], x[2] = x[0]*1e9, x[1]*1e-6, x[2]*1e4 },
		"Unix times": func(x []float64) { x[0] = 1.7e9 + x[0]*1e6 },
		"one day":    func(x []float64) { x[0] = 1.7e9 + x[0]*3e4 },
		"near twins": func(x []float64) { x[0] = x[1] + x[0]*1e-4 },
	} {
		for seed := range uint64(6) {
			h := sgdtest.RandomRegression(seed, 4000, 6, seed%2 == 0)
			want := optimize(t, h, h.Zeros(), nil, &sgd.Settings{Tolerance: 1e-10})
			for i, x := range h.X {
				change(x)
				h.X[i] = append(x, 7, x[3]) // a constant and a duplicate
			}
			got, err := sgd.Optimize(t.Context(), h, h.Zeros(), nil, &sgd.Settings{Seed: seed})
			if gap := got.Loss/want.Loss - 1; err != nil || math.Abs(gap) > 1e-4 {
				t.Errorf("%s, seed %d: gap %g, %v", name, seed, gap, err)
			}
		}
	}
}

func TestNilScheduleOnPlainFunctions(t *testing.T) {
	rosenbrock := sgd.Func(1, func(g, x []float64, _ int) float64 {
		a, b := 1-x[0], x[1]-x[0]*x[0]
		g[0], g[1] = g[0]-2*a-400*x[0]*b, g[1]+200*b
		return a*a + 100*b*b
	})
	sgdtest.Close(t, "Rosenbrock", optimize(t, rosenbrock, []float64{-1.2, 1}, nil, nil).Solution, []float64{1, 1}, 1e-6)
	sgdtest.Close(t, "at the optimum", optimize(t, rosenbrock, []float64{1, 1}, nil, nil).Solution, []float64{1, 1}, 0)
	bounded := sgd.Penalize(rosenbrock, sgd.Penalty{Upper: []float64{0.5, 9}})
	sgdtest.Close(t, "bounded Rosenbrock", optimize(t, bounded, []float64{-1.2, 1}, nil, nil).Solution, []float64{0.5, 0.25}, 1e-3)

	exact := sgdtest.RandomRegression(1, 200, 5, false)
	for i, x := range exact.X {
		exact.Y[i] = 3 + floats.Sum(x)
	}
	sgdtest.Close(t, "noiseless", optimize(t, exact, exact.Zeros(), nil, nil).Solution, []float64{3, 1, 1, 1, 1, 1}, 1e-8)

	huber := sgdtest.RandomRegression(2, 500, 4, false)
	floats.AddConst(2e5, huber.Y)
	huber.Loss = func(z, y float64) (float64, float64) {
		slope := min(max(z-y, -1), 1)
		return slope * (z - y - slope/2), slope
	}
	if result := optimize(t, huber, huber.Zeros(), nil, nil); math.Abs(result.Solution[0]-2e5) > 1 {
		t.Errorf("Huber from far off: %+v", result)
	}

	saddle := sgd.Func(1, func(g, x []float64, _ int) float64 { g[0], g[1] = g[0]+x[1], g[1]+x[0]; return 1 + x[0]*x[1] })
	if result, err := sgd.Optimize(t.Context(), saddle, []float64{0, 0}, nil, nil); !errors.Is(err, sgd.ErrNotConverged) {
		t.Errorf("a saddle gave %+v, %v", result, err)
	}
}

// The optimum of a median regression on one column passes through two rows.
func TestNilScheduleIsHonestOnRoughObjectives(t *testing.T) {
	for seed := range uint64(8) {
		h := sgdtest.RandomRegression(seed, 40, 3, false)
		h.Loss = func(z, y float64) (float64, float64) { return math.Abs(z - y), math.Copysign(1, z-y) }
		for i := range h.X {
			h.X[i] = []float64{1000 + 50*h.X[i][0]}
		}
		optimum := math.Inf(1)
		for i := range h.Y {
			for k := range i {
				slope := (h.Y[i] - h.Y[k]) / (h.X[i][0] - h.X[k][0])
				optimum = min(optimum, sgd.Value(h, []float64{h.Y[i] - slope*h.X[i][0], slope}))
			}
		}
		result, err := sgd.Optimize(t.Context(), h, h.Zeros(), nil, nil)
		gap := result.Loss/optimum - 1
		if err == nil && gap > 1e-4 || err != nil && !errors.Is(err, sgd.ErrNotConverged) || gap > 1e-2 {
			t.Errorf("seed %d: gap %g, %v", seed, gap, err)
		}
	}
}

func TestNilScheduleOnManyParameters(t *testing.T) {
	const dim = 600
	obj, want := sgdtest.RandomPoints(1, 100, dim), make([]float64, dim)
	for j, mean := range obj.Mean() {
		want[j] = min(max(mean-50, 0), 400)
	}
	for name, test := range map[string]struct {
		penalty sgd.Penalty
		want    []float64
	}{
		"smooth": {sgd.Penalty{}, obj.Mean()},
		"kinked": {sgd.Penalty{L1: 50, Upper: slices.Repeat([]float64{400}, dim)}, want},
	} {
		penalized := sgd.Penalize(obj, test.penalty)
		result := optimize(t, penalized, make([]float64, dim), nil, nil)
		if gap := result.Loss/sgd.Value(penalized, test.want) - 1; gap > 1e-4 || result.Stop != sgd.Converged {
			t.Errorf("%s: gap %g, %s", name, gap, result.Stop)
		}
		result = optimize(t, penalized, make([]float64, dim), nil, &sgd.Settings{Epochs: 40})
		if gap := result.Loss/sgd.Value(penalized, test.want) - 1; gap > 0.05 || result.Passes != 40 || result.Stop != sgd.BudgetSpent {
			t.Errorf("%s with a budget: gap %g, %s after %v passes", name, gap, result.Stop, result.Passes)
		}
	}
}

func TestNilScheduleMeetsTheLassoConditions(t *testing.T) {
	for seed := range uint64(10) {
		h := sgdtest.RandomRegression(seed, 300, 25, seed%2 == 0)
		const l1 = 0.02
		result := optimize(t, penalizeSlopes(h, l1, 0), h.Zeros(), nil, &sgd.Settings{Tolerance: 1e-10})
		_, gradient, _ := sgd.FuncAndGrad(h, 26)
		grad := h.Zeros()
		gradient(grad, result.Solution)
		for j, x := range result.Solution[1:] {
			if g := grad[j+1]; x == 0 && math.Abs(g) > l1+1e-6 || x != 0 && math.Abs(g+math.Copysign(l1, x)) > 1e-5 {
				t.Errorf("seed %d: the coefficient %g has the slope %g", seed, x, g)
			}
		}
	}
}

// Coordinate descent alone creeps along such a valley, and its small gain would pass for a closed gap.
func TestNilScheduleSolvesTheLassoOnNearlyEqualColumns(t *testing.T) {
	const rows, columns, l1 = 400, 25, 1e-5
	for seed := range uint64(10) {
		h, x := sgdtest.RandomRegression(seed, rows, columns, false), mat.NewDense(rows, columns, nil)
		for i, row := range h.X {
			for j := 1; j < columns; j++ {
				row[j] = row[0] + 1e-3*row[j]
			}
			x.SetRow(i, row)
		}
		want := sgdtest.Must(sgd.LeastSquares{L1: l1}.Fit(t.Context(), sgd.Data{X: x, Y: h.Y}, nil))(t).Result.Loss
		if got := optimize(t, penalizeSlopes(h, l1, 0), h.Zeros(), nil, nil).Loss; math.Abs(got-want) > 1e-4*want {
			t.Errorf("seed %d: F = %v, want %v", seed, got, want)
		}
	}
}
