package quasi_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize/functions"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// whole returns a function and its gradient as an objective of one term.
func whole(f func(x []float64) float64, gradient func(grad, x []float64)) sgd.Objective {
	return sgd.Func(1, func(grad, theta []float64, _ int) float64 {
		own := make([]float64, len(theta))
		gradient(own, theta)
		floats.Add(grad, own)
		return f(theta)
	})
}

func poissonOnAge() sgdtest.Regression {
	h := sgdtest.Regression{Loss: poisson}
	for age := 18.0; age <= 80; age++ {
		h.X, h.Y = append(h.X, []float64{age}), append(h.Y, math.Round(math.Exp(0.5+0.02*age)))
	}
	return h
}

// quartic is a polynomial regression on 36 years.
func quartic(first float64) sgdtest.Regression {
	h := sgdtest.Regression{Loss: sgdtest.Squared}
	for i := range 36 {
		x, t := first+float64(i), float64(i-17)/18
		h.X, h.Y = append(h.X, []float64{x, x * x, x * x * x, x * x * x * x}), append(h.Y, math.Sin(4*t)+math.Cos(3*t))
	}
	return h
}

// rankOne fits u·vᵀ to two diagonals of a matrix of threes. Zero is a saddle.
func rankOne(m int) sgd.Objective {
	return sgd.Func(2*m, func(grad, theta []float64, i int) float64 {
		u, v := i%m, m+(i+i/m)%m
		residual := theta[u]*theta[v] - 3
		grad[u] += residual * theta[v]
		grad[v] += residual * theta[u]
		return residual * residual / 2
	})
}

func narrowWell(grad, theta []float64, i int) float64 {
	x := theta[i]
	if i == 0 {
		grad[0] += math.Tanh(x) / math.Cosh(x)
		return -1 / math.Cosh(x)
	}
	grad[i] += 4*x*x*x + 6*x
	return x*x*x*x + 3*x*x
}

func absolute(grad, theta []float64, i int) float64 {
	residual := theta[0] - math.Pi - 3*float64(i)
	grad[0] += math.Copysign(1, residual)
	return math.Abs(residual)
}

func rosenbrockChain(grad, theta []float64, i int) float64 {
	a, b := theta[i]*theta[i]-theta[i+1], theta[i]-1
	grad[i] += 400*a*theta[i] + 2*b
	grad[i+1] -= 200 * a
	return 100*a*a + b*b
}

// softmax has ten classes on 64 columns that are far from zero.
func softmax() sgd.Objective {
	const rows, d, classes = 200, 64, 10
	r := rand.New(rand.NewPCG(1, 1))
	x := draw(rows*d, func() float64 { return 3 + r.NormFloat64() })
	return sgd.Penalize(sgd.Func(rows, func(grad, theta []float64, i int) float64 {
		row, z := x[i*d:][:d], make([]float64, classes)
		for c := range z {
			z[c] = floats.Dot(theta[c*d:][:d], row)
		}
		total := floats.LogSumExp(z)
		for c := range z {
			floats.AddScaled(grad[c*d:][:d], math.Exp(z[c]-total), row)
		}
		floats.AddScaled(grad[i%classes*d:][:d], -1, row)
		return total - z[i%classes]
	}), sgd.Penalty{L2: 1e-3})
}

func TestHardProblemsAreSolved(t *testing.T) {
	zeros := func(n int) []float64 { return make([]float64, n) }
	box, surface := functions.Box3D{}, functions.NewMinimalSurface(40, 40)
	area := whole(surface.Func, func(grad, x []float64) { surface.Grad(grad, x) })
	leastPoisson := polish(poissonOnAge(), zeros(2), 1e-3)
	centred := optimize(t, quartic(-17), zeros(5), nil, nil).Loss
	for name, h := range map[string]hostile{
		"F starts at 4e33":    {obj: poissonOnAge(), start: []float64{1, 1}, least: leastPoisson},
		"F starts at 4e68":    {obj: poissonOnAge(), start: []float64{2, 2}, least: leastPoisson},
		"calendar years":      {obj: quartic(1990), start: zeros(5), least: centred},
		"a runaway parameter": {obj: whole(box.Func, box.Grad), start: []float64{0, 1000, 2000}, least: 0.0756},
		"a plateau":           {obj: sgd.Func(3, narrowWell), start: []float64{6, -45.6, 6.2}, least: -1.0 / 3},
		"an absolute loss":    {obj: sgd.Func(3, absolute), start: zeros(1), least: 2},
		"a saddle":            {obj: rankOne(20), start: zeros(40)},
		"a large saddle":      {obj: rankOne(251), start: zeros(502), mayFail: true},
		"a large softmax":     {obj: softmax(), start: zeros(640), least: polish(softmax(), zeros(640), 1)},
		"one large term":      {obj: area, start: surface.InitX(), least: surface.Func(surface.ExactX())},
		"a long chain":        {obj: sgd.Func(999, rosenbrockChain), start: slices.Repeat([]float64{1, -1.2}, 500), least: 3.987 / 999},
	} {
		result, err := sgd.Optimize(t.Context(), h.obj, h.start, nil, nil)
		if h.mayFail && errors.Is(err, sgd.ErrNotConverged) {
			continue
		}
		if err != nil || result.Loss > h.least+1e-4*math.Abs(h.least)+1e-12 {
			t.Errorf("%s: F = %g, want %g; %v", name, result.Loss, h.least, err)
		}
	}
}

func TestAStallNamesItsCauseWhateverTheBudget(t *testing.T) {
	of := func(f func(x, y float64) (value, dx, dy float64)) sgd.Objective {
		return sgd.Func(1, func(grad, theta []float64, _ int) float64 {
			value, dx, dy := f(theta[0], theta[1])
			grad[0], grad[1] = grad[0]+dx, grad[1]+dy
			return value
		})
	}
	for cause, obj := range map[string]sgd.Objective{
		"gradient is wrong: parameter 1": of(func(x, y float64) (_, _, _ float64) { return (x-3)*(x-3) + (y-4)*(y-4), 2 * (x - 3), 0 }),
		"gradient is wrong: parameter 0": of(func(x, y float64) (_, _, _ float64) { return (x-3)*(x-3) + y*y, 2 * (3 - x), 2 * y }),
		"without limit":                  of(func(x, y float64) (_, _, _ float64) { return x*x - y, 2 * x, -1 }),
		"level":                          of(func(x, y float64) (_, _, _ float64) { return 1, 0, 0 }),
		"kink": sgd.Penalize(of(func(x, y float64) (_, _, _ float64) {
			return 1 + math.Abs(x-math.Pi) + y*y, math.Copysign(1, x-math.Pi), 2 * y
		}), sgd.Penalty{Lower: []float64{0, 0}}),
	} {
		for _, settings := range []*sgd.Settings{nil, {Iterations: 20_000}} {
			result, err := sgd.Optimize(t.Context(), obj, []float64{0, 0}, nil, settings)
			if !errors.Is(err, sgd.ErrNotConverged) || !strings.Contains(err.Error(), cause) || result.Stop != sgd.Stalled {
				t.Errorf("want %q, got %+v, %v", cause, result, err)
			}
		}
	}
}

func TestRoundingThatHidesTheOptimumIsAnError(t *testing.T) {
	h := quartic(1990)
	for i, x := range h.X {
		h.X[i] = append(x, x[0]*x[3])
	}
	if _, err := sgd.Optimize(t.Context(), h, h.Zeros(), nil, nil); err == nil || !strings.Contains(err.Error(), "centre and scale") {
		t.Errorf("a quintic in the calendar year: %v", err)
	}
}

func TestANamedScheduleIsNotJudgedByItsStart(t *testing.T) {
	result, err := sgd.Optimize(t.Context(), poissonOnAge(), []float64{1, 1}, sgd.AdaptiveNorm{Rate: sgd.Constant(1e-3)}, nil)
	if err == nil && result.Loss > -2.866 {
		t.Errorf("F = %g with no error", result.Loss)
	}
}

// elbo is one draw of the divergence of N(θ₀, exp(θ₁)²) from N(3, 2²).
func elbo(grad, theta []float64, r *rand.Rand) float64 {
	spread := math.Exp(theta[1]) * r.NormFloat64()
	z := (theta[0] + spread - 3) / 2
	grad[0] += z / 2
	grad[1] += z/2*spread - 1
	return z*z/2 - theta[1]
}

type keyedELBO struct{ sgd.Objective }

func (keyedELBO) AddBatchGradient(grad, theta []float64, _ []int, key uint64) float64 {
	if grad == nil {
		grad = make([]float64, len(theta))
	}
	return elbo(grad, theta, rand.New(rand.NewPCG(key, 0)))
}

func TestNoiseGetsAStochasticRuleOrIsRefused(t *testing.T) {
	for seed := range uint64(5) {
		r := rand.New(rand.NewPCG(seed, 1))
		own := func(grad, theta []float64, _ int) float64 { return elbo(grad, theta, r) }
		for _, obj := range []sgd.Objective{sgd.Func(1, own), sgd.Func(10, own), keyedELBO{sgd.Func(1, own)}} {
			result := optimize(t, obj, []float64{0, 0}, nil, &sgd.Settings{Iterations: 20_000, Seed: seed})
			if floats.Distance(result.Solution, []float64{3, math.Ln2}, 2) > 0.2 {
				t.Errorf("seed %d: θ = %v", seed, result.Solution)
			}
			for _, settings := range []*sgd.Settings{nil, {Iterations: 100, Tolerance: 0.01}} {
				_, err := sgd.Optimize(t.Context(), obj, []float64{0, 0}, nil, settings)
				if err == nil || !strings.Contains(err.Error(), "noisy") {
					t.Errorf("with %+v: %v", settings, err)
				}
			}
		}
	}
}
