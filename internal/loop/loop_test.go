package loop_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

func wantSameRun(t testing.TB, got, want *sgd.Result) {
	t.Helper()
	sameTheta := slices.Equal(got.Final, want.Final) && slices.Equal(got.Average, want.Average)
	if !sameTheta || !slices.Equal(got.Solution, want.Solution) || got.Iterations != want.Iterations {
		t.Errorf("runs differ:\n got %+v\nwant %+v", got, want)
	}
}

func TestDivergence(t *testing.T) {
	tiny := sgdtest.Points{{1e-9}, {3e-9}}
	for name, test := range map[string]struct {
		obj      sgd.Objective
		schedule sgd.StepSchedule
		steps    int
	}{
		"to infinity":        {sgdtest.RandomPoints(1, 50, 1), sgd.Constant(3), 5000},
		"finite":             {sgdtest.RandomPoints(1, 50, 1), sgd.Constant(2.2), 100},
		"in the last step":   {sgdtest.RandomPoints(1, 50, 1), sgd.Constant(1e6), 1},
		"at a tiny scale":    {tiny, sgd.Constant(2.2), 60},
		"with momentum":      {sgdtest.RandomPoints(1, 50, 1), sgd.Momentum{Rate: sgd.Constant(5), Gamma: 0.9}, 300},
		"with no loss given": {sgd.Func(1, func(g, x []float64, _ int) float64 { g[0] += x[0] - 1; return 0 }), sgd.Constant(10), 1000},
	} {
		result, err := sgd.Optimize(t.Context(), test.obj, []float64{0}, test.schedule, &sgd.Settings{Iterations: test.steps})
		if !errors.Is(err, sgd.ErrDiverged) || result.Stop != sgd.Diverged {
			t.Errorf("%s: got %+v, %v", name, result, err)
		} else if !(sgd.Value(test.obj, result.Solution) <= sgd.Value(test.obj, []float64{0})) {
			t.Errorf("%s: the last good solution is %v", name, result.Solution)
		}
	}

	late := sgd.RateFunc(func(t int) float64 { return 0.01 + float64(t/3000)*5 })
	obj := sgdtest.RandomPoints(1, 50, 1)
	result, err := sgd.Optimize(t.Context(), obj, []float64{9}, late, &sgd.Settings{Iterations: 5000})
	if !errors.Is(err, sgd.ErrDiverged) {
		t.Fatal(err)
	}
	sgdtest.Close(t, "the solution before a late blow-up", result.Solution, obj.Mean(), 0.2)

	// One step throws a variance so far that its gradient vanishes, while F rises like its logarithm.
	variance := sgd.Func(1, func(g, v []float64, _ int) float64 {
		g[0] += 1/v[0] - 2/(v[0]*v[0])
		return math.Log(v[0]) + 2/v[0]
	})
	if result, err := sgd.Optimize(t.Context(), variance, []float64{1}, sgd.Constant(1e6), &sgd.Settings{Iterations: 100}); !errors.Is(err, sgd.ErrDiverged) {
		t.Errorf("a variance that ran off gave %+v, %v", result, err)
	}

	// Wandering away from an exact optimum is no blow-up.
	optimize(t, sgdtest.Points{{3}}, []float64{3 + 1e-12}, sgd.Adam{Rate: sgd.Constant(0.1), Epsilon: 1e-20}, &sgd.Settings{Iterations: 3})
}

func TestStopping(t *testing.T) {
	obj, start := sgdtest.RandomPoints(5, 100, 3), make([]float64, 3)
	optimum := sgd.Value(obj, obj.Mean())
	for _, test := range []struct {
		settings sgd.Settings
		steps    int
	}{{sgd.Settings{Iterations: 70, Epochs: 2}, 70}, {sgd.Settings{Iterations: 700, Epochs: 2, BatchSize: 30}, 8}, {sgd.Settings{Epochs: math.MaxInt, Iterations: 3}, 3}} {
		if result := optimize(t, obj, start, sgd.Constant(0.1), &test.settings); result.Iterations != test.steps || result.Stop != sgd.BudgetSpent {
			t.Errorf("%+v: got %+v", test.settings, result)
		}
	}
	for _, tolerance := range []float64{0, 1e-2, 1e-6} {
		result := optimize(t, obj, start, sgd.RobbinsMonro{Scale: 1.5}, &sgd.Settings{Tolerance: tolerance})
		if tolerance == 0 {
			tolerance = 1e-4
		}
		if gap := sgd.Value(obj, result.Solution)/optimum - 1; gap > tolerance || result.Stop != sgd.Converged || math.Abs(gap-result.Gap) > tolerance/5 {
			t.Errorf("tolerance %g: the gap is %g in %+v", tolerance, gap, result)
		}
	}
	if result := optimize(t, sgdtest.Points{{3}}, []float64{0}, sgd.Constant(0.1), nil); result.Stop != sgd.Converged || math.Abs(result.Solution[0]-3) > 1e-4 {
		t.Errorf("with F* = 0: %+v", result)
	}

	// A rate so small that F hardly moves has not converged.
	if result, err := sgd.Optimize(t.Context(), obj, start, sgd.Constant(1e-13), nil); !errors.Is(err, sgd.ErrNotConverged) || result.Gap < 1 {
		t.Errorf("a tiny rate gave %+v, %v", result, err)
	}
	if result := optimize(t, obj, start, sgd.Constant(1e-13), &sgd.Settings{Epochs: 30, Tolerance: 1e-3}); result.Stop != sgd.BudgetSpent {
		t.Errorf("a tiny rate with a budget gave %+v", result)
	}
}

func TestCancellation(t *testing.T) {
	before := runtime.NumGoroutine()
	for _, test := range []struct {
		schedule sgd.StepSchedule
		settings sgd.Settings
	}{
		{sgd.Constant(0.01), sgd.Settings{Epochs: 1e6}},
		{sgd.Constant(0.01), sgd.Settings{Epochs: 1e6, Sampling: sgd.FullBatch, Workers: 3}},
		{nil, sgd.Settings{}},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		calls := make(chan int, 1e6)
		slow := sgd.Func(1e5, func(grad, theta []float64, i int) float64 {
			if calls <- i; len(calls) >= 20 {
				cancel()
			}
			time.Sleep(100 * time.Microsecond)
			return sgdtest.Points{{1}}.AddGradient(grad, theta, 0)
		})
		result, err := sgd.Optimize(ctx, slow, []float64{0}, test.schedule, &test.settings)
		if !errors.Is(err, context.Canceled) || result.Stop != sgd.Cancelled || len(result.Solution) != 1 || len(calls) > 200 {
			t.Errorf("%+v: after %d calls, got %+v, %v", test.settings, len(calls), result, err)
		}
	}
	if after := runtime.NumGoroutine(); after > before {
		time.Sleep(50 * time.Millisecond) // workers that have returned may not have exited yet
		if after = runtime.NumGoroutine(); after > before {
			t.Errorf("%d goroutines became %d", before, after)
		}
	}
}
