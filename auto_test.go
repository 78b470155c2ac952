package sgd_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
)

// penalizeSlopes leaves the intercept free.
func (h byHand) penalizeSlopes(l1, l2 float64) sgd.Objective {
	scale := slices.Repeat([]float64{1}, len(h.zeros()))
	scale[0] = 0
	return sgd.Penalize(h, sgd.Penalty{L1: l1, L2: l2, Scale: scale})
}

func TestNilScheduleOnRawTablesByHand(t *testing.T) {
	var reference struct {
		Penalised map[string]struct{ L1, L2, Optimum float64 }
	}
	sgdtest.JSON(t, sgdtest.Path(t, "linear/reference.json"), &reference)
	poisson := func(z, y float64) (float64, float64) { return math.Exp(z) - y*z, math.Exp(z) - y }
	signed := func(z, y float64) (float64, float64) { return logisticByHand(z, (y+1)/2) }
	for name, test := range map[string]struct {
		file, target string
		loss         func(z, y float64) (float64, float64)
	}{
		"a9a_logistic":    {"a9a.gz", "", signed},
		"a9a_elastic_net": {"a9a.gz", "", signed},
		"housing_ridge":   {"housing.csv.gz", "median_house_value", squaredByHand},
		"bank_logistic":   {"bank-additional.csv.gz", "y", logisticByHand},
		"wine_ridge":      {"winequality-white.csv.gz", "quality", squaredByHand},
		"randhie_poisson": {"randhie.csv.gz", "mdvis", poisson},
	} {
		data, err := dataset.Open(sgdtest.Path(t, "linear/"+test.file), &dataset.Options{Target: test.target, Missing: dataset.DropMissing})
		if err != nil {
			t.Fatal(err)
		}
		h, want := byHand{y: data.Y, loss: test.loss}, reference.Penalised[name]
		for i := range data.Y {
			h.x = append(h.x, mat.Row(nil, i, data.X))
		}
		for seed := range uint64(10) {
			result := mustOptimize(t, h.penalizeSlopes(want.L1, want.L2), h.zeros(), nil, &sgd.Settings{Seed: seed})
			if gap := (result.Loss - want.Optimum) / math.Abs(want.Optimum); math.Abs(gap) > 1e-4 || result.Stop != sgd.Converged {
				t.Errorf("%s, seed %d: gap %g, %s", name, seed, gap, result.Stop)
			} else if seed == 0 {
				t.Logf("%s: gap %.1e after %.0f passes, %v", name, gap, result.Passes, result.Elapsed)
			}
		}
	}
}

// simulateByHand returns a model on standard columns, of which the last is a rare dummy.
func simulateByHand(seed uint64, n, d int, logistic bool) byHand {
	rng := rand.New(rand.NewPCG(seed, 3))
	h := byHand{make([][]float64, n), make([]float64, n), squaredByHand}
	for i := range n {
		h.x[i] = make([]float64, d)
		for j, shared := 0, rng.NormFloat64(); j < d-1; j++ {
			h.x[i][j] = shared + rng.NormFloat64()/2
			h.y[i] += h.x[i][j] * float64(j%3-1)
		}
		if h.y[i] += 2 * rng.NormFloat64(); i < 6 {
			h.x[i][d-1], h.y[i] = 1, float64(i%3*20-1)
		}
		if logistic {
			h.y[i], h.loss = max(math.Copysign(1, h.y[i]), 0), logisticByHand
		}
	}
	return h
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
			h := simulateByHand(seed, 4000, 6, seed%2 == 0)
			want := mustOptimize(t, h, h.zeros(), nil, &sgd.Settings{Tolerance: 1e-10})
			for i, x := range h.x {
				change(x)
				h.x[i] = append(x, 7, x[3]) // a constant and a duplicate
			}
			got, err := sgd.Optimize(t.Context(), h, h.zeros(), nil, &sgd.Settings{Seed: seed})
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
	wantClose(t, "Rosenbrock", mustOptimize(t, rosenbrock, []float64{-1.2, 1}, nil, nil).Solution, []float64{1, 1}, 1e-6)
	wantClose(t, "at the optimum", mustOptimize(t, rosenbrock, []float64{1, 1}, nil, nil).Solution, []float64{1, 1}, 0)
	bounded := sgd.Penalize(rosenbrock, sgd.Penalty{Upper: []float64{0.5, 9}})
	wantClose(t, "bounded Rosenbrock", mustOptimize(t, bounded, []float64{-1.2, 1}, nil, nil).Solution, []float64{0.5, 0.25}, 1e-3)

	exact := simulateByHand(1, 200, 5, false)
	for i, x := range exact.x {
		exact.y[i] = 3 + floats.Sum(x)
	}
	wantClose(t, "noiseless", mustOptimize(t, exact, exact.zeros(), nil, nil).Solution, []float64{3, 1, 1, 1, 1, 1}, 1e-8)

	huber := simulateByHand(2, 500, 4, false)
	floats.AddConst(2e5, huber.y)
	huber.loss = func(z, y float64) (float64, float64) {
		slope := min(max(z-y, -1), 1)
		return slope * (z - y - slope/2), slope
	}
	if result := mustOptimize(t, huber, huber.zeros(), nil, nil); math.Abs(result.Solution[0]-2e5) > 1 {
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
		h := simulateByHand(seed, 40, 3, false)
		h.loss = func(z, y float64) (float64, float64) { return math.Abs(z - y), math.Copysign(1, z-y) }
		for i := range h.x {
			h.x[i] = []float64{1000 + 50*h.x[i][0]}
		}
		optimum := math.Inf(1)
		for i := range h.y {
			for k := range i {
				slope := (h.y[i] - h.y[k]) / (h.x[i][0] - h.x[k][0])
				optimum = min(optimum, sgd.Value(h, []float64{h.y[i] - slope*h.x[i][0], slope}))
			}
		}
		result, err := sgd.Optimize(t.Context(), h, h.zeros(), nil, nil)
		gap := result.Loss/optimum - 1
		if err == nil && gap > 1e-4 || err != nil && !errors.Is(err, sgd.ErrNotConverged) || gap > 1e-2 {
			t.Errorf("seed %d: gap %g, %v", seed, gap, err)
		}
	}
}

func TestNilScheduleOnManyParameters(t *testing.T) {
	const dim = 600
	obj, want := randomPoints(1, 100, dim), make([]float64, dim)
	for j, mean := range obj.mean() {
		want[j] = min(max(mean-50, 0), 400)
	}
	for name, test := range map[string]struct {
		penalty sgd.Penalty
		want    []float64
	}{
		"smooth": {sgd.Penalty{}, obj.mean()},
		"kinked": {sgd.Penalty{L1: 50, Upper: slices.Repeat([]float64{400}, dim)}, want},
	} {
		penalized := sgd.Penalize(obj, test.penalty)
		result := mustOptimize(t, penalized, make([]float64, dim), nil, nil)
		if gap := result.Loss/sgd.Value(penalized, test.want) - 1; gap > 1e-4 || result.Stop != sgd.Converged {
			t.Errorf("%s: gap %g, %s", name, gap, result.Stop)
		}
		result = mustOptimize(t, penalized, make([]float64, dim), nil, &sgd.Settings{Epochs: 40})
		if gap := result.Loss/sgd.Value(penalized, test.want) - 1; gap > 0.05 || result.Passes != 40 || result.Stop != sgd.BudgetSpent {
			t.Errorf("%s with a budget: gap %g, %s after %v passes", name, gap, result.Stop, result.Passes)
		}
	}
}

func TestNilScheduleMeetsTheLassoConditions(t *testing.T) {
	for seed := range uint64(10) {
		h := simulateByHand(seed, 300, 25, seed%2 == 0)
		const l1 = 0.02
		result := mustOptimize(t, h.penalizeSlopes(l1, 0), h.zeros(), nil, &sgd.Settings{Tolerance: 1e-10})
		_, gradient, _ := sgd.FuncAndGrad(h, 26)
		grad := h.zeros()
		gradient(grad, result.Solution)
		for j, x := range result.Solution[1:] {
			if g := grad[j+1]; x == 0 && math.Abs(g) > l1+1e-6 || x != 0 && math.Abs(g+math.Copysign(l1, x)) > 1e-5 {
				t.Errorf("seed %d: the coefficient %g has the slope %g", seed, x, g)
			}
		}
	}
}
