package method_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	ad "github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
)

// A risk is an expected risk whose relative gap is known in closed form.
type risk struct {
	obj   sgd.Objective
	start []float64
	gap   func(theta []float64) float64
}

// regression has inputs in units that run from 1 to that of the last, and true coefficients of 1 over them.
func regression(dim int, lastUnit float64) risk {
	units := make([]float64, dim)
	for j := range units {
		units[j] = math.Pow(lastUnit, float64(j+1)/float64(dim))
	}
	obj := sgd.Expected(func(grad, theta []float64, rng *rand.Rand) float64 {
		x, residual := make([]float64, dim), rng.NormFloat64()
		for j, unit := range units {
			x[j] = unit * rng.NormFloat64()
			residual += (theta[j] - 1/unit) * x[j]
		}
		for j := range x {
			grad[j] += 2 * residual * x[j]
		}
		return residual * residual
	})
	return risk{obj, make([]float64, dim), func(theta []float64) (gap float64) {
		for j, unit := range units {
			gap += math.Pow(theta[j]*unit-1, 2)
		}
		return gap
	}}
}

// newsvendor pays 1 for each unit left and 3 for each one short, of an exponential demand. The best order is log 4.
func newsvendor() risk {
	obj := sgd.Expected(func(grad, theta []float64, rng *rand.Rand) float64 {
		left, price := theta[0]-rng.ExpFloat64(), 1.0
		if left < 0 {
			price = -3
		}
		grad[0] += price
		return price * left
	})
	return risk{sgd.Penalize(obj, sgd.Penalty{Lower: []float64{0}}), []float64{0}, func(theta []float64) float64 {
		return (theta[0]-1+4*math.Exp(-theta[0]))/math.Log(4) - 1
	}}
}

// divergence is that of a normal from N(30, 0.1²). It is zero at the optimum, where its terms have a spread of about a half.
func divergence(t *testing.T) risk {
	mean, logDeviation := ad.Param("a", nil), ad.Param("b", nil)
	z := mean.Add(ad.Exp(logDeviation).Mul(ad.Normal())).Sub(ad.Const(30)).Scale(10)
	obj := sgdtest.Must(ad.New(ad.Square(z).Scale(0.5).Sub(logDeviation).Add(ad.Const(math.Log(0.1) - 0.5))))(t)
	return risk{obj, obj.Start(0), func(theta []float64) float64 {
		ratio := 10 * math.Exp(theta[1])
		return (math.Pow(10*(theta[0]-30), 2)/2 + ratio*ratio/2 - math.Log(ratio) - 0.5) / 0.5
	}}
}

// The gap is an estimate, so it is the mean over seeds that must be within the tolerance.
func TestANilScheduleSolvesAnExpectedRisk(t *testing.T) {
	const seeds, tolerance = 8, 1e-4
	risks := map[string]risk{"regression": regression(3, 1e6), "newsvendor": newsvendor(), "divergence": divergence(t)}
	for name, r := range risks {
		var mean, passes float64
		for seed := range uint64(seeds) {
			result := sgdtest.Must(sgd.Optimize(t.Context(), r.obj, r.start, nil, &sgd.Settings{Seed: seed}))(t)
			gap := r.gap(result.Solution)
			if result.Stop != sgd.Converged || !(result.Gap <= tolerance) || gap > 5*tolerance {
				t.Errorf("%s, seed %d: %s with a gap of %g, said to be %g", name, seed, result.Stop, gap, result.Gap)
			}
			mean, passes = mean+gap/seeds, passes+result.Passes/seeds
		}
		if t.Logf("%s: a mean gap of %.2g, in %.0f passes", name, mean, passes); mean > tolerance {
			t.Errorf("%s: the mean gap is %g", name, mean)
		}
	}
}

// The best fit to 4,096 fixed draws would leave a gap of 20/4096.
func TestABudgetIsSpentOnFreshDraws(t *testing.T) {
	r := regression(20, 1)
	for _, schedule := range []sgd.StepSchedule{nil, sgd.LinearDecay{From: 0.005}} {
		result := sgdtest.Must(sgd.Optimize(t.Context(), r.obj, r.start, schedule, &sgd.Settings{Iterations: 8000, BatchSize: 32}))(t)
		if gap := r.gap(result.Solution); gap > 1e-3 {
			t.Errorf("%T leaves a gap of %g", schedule, gap)
		}
	}
}

func TestAnExpectedRiskResumesWithAnyWorkers(t *testing.T) {
	r, memory := regression(2, 10), &sgdtest.Checkpoints{}
	want := sgdtest.Must(sgd.Optimize(t.Context(), r.obj, r.start, nil, &sgd.Settings{Checkpoint: memory}))(t)
	memory.Saved[0] = memory.Saved[0][:2]
	got := sgdtest.Must(sgd.Optimize(t.Context(), r.obj, r.start, nil, &sgd.Settings{Checkpoint: memory, Workers: 3}))(t)
	if !slices.Equal(got.Solution, want.Solution) || got.Passes != want.Passes {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAnExpectedRiskIsNotTakenForASum(t *testing.T) {
	r := regression(2, 1)
	for _, test := range []struct {
		schedule sgd.StepSchedule
		settings *sgd.Settings
	}{{sgd.SVRG{}, &sgd.Settings{Epochs: 1}}, {sgd.DoG{}, nil}, {sgd.DoG{}, &sgd.Settings{Epochs: 1, Tolerance: 0.1}}} {
		_, err := sgd.Optimize(t.Context(), r.obj, r.start, test.schedule, test.settings)
		if !strings.Contains(fmt.Sprint(err), "expected risk") {
			t.Errorf("%+v: %v", test, err)
		}
	}
	unbounded := sgd.Expected(func(grad, theta []float64, rng *rand.Rand) float64 {
		slope := 1 + rng.Float64()
		grad[0] += slope
		return slope * theta[0]
	})
	if _, err := sgd.Optimize(t.Context(), unbounded, []float64{0}, nil, nil); !errors.Is(err, sgd.ErrNotConverged) {
		t.Errorf("with no optimum: %v", err)
	}
}

// Cover q against a rare loss costs twice what it is expected to pay.
func TestExpectedRiskWaitsForARareEvent(t *testing.T) {
	const p, tolerance = 1e-4, 0.05
	risk := func(q float64) float64 { return -(1-p)*math.Log(1-2*p*q) - p*math.Log(0.01+q-2*p*q) }
	insurance := sgd.Expected(func(grad, q []float64, rng *rand.Rand) float64 {
		wealth, slope := 1-2*p*q[0], -2*p
		if rng.Float64() < p {
			wealth, slope = wealth-0.99+q[0], slope+1
		}
		grad[0] -= slope / wealth
		return -math.Log(wealth)
	})
	for _, obj := range []sgd.Objective{insurance, sgd.Penalize(insurance, sgd.Penalty{Lower: []float64{0}, Upper: []float64{1}})} {
		for seed := range uint64(3) {
			result, err := sgd.Optimize(t.Context(), obj, []float64{0.3}, nil, &sgd.Settings{Seed: seed, Tolerance: tolerance})
			if gap := risk(result.Solution[0])/risk(0.49) - 1; err != nil || !(gap < 4*tolerance) {
				t.Errorf("%T, seed %d: q = %v after %d steps, with %v", obj, seed, result.Solution, result.Iterations, err)
			}
		}
	}
}
