package quasi_test

import (
	"cmp"
	"errors"
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	gonum "gonum.org/v1/gonum/optimize"
	"gonum.org/v1/gonum/optimize/convex/lp"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

var (
	problems  = flag.Int("problems", 6, "how many random problems of each family test the promise")
	firstSeed = flag.Uint64("first", 0, "the seed of the first of them")
)

// A hostile problem has a least F that is known by other means than the library's.
type hostile struct {
	obj      sgd.Objective
	start    []float64
	least    float64 // NaN if F has many minima: then gonum must find nothing lower near the answer
	schedule sgd.StepSchedule
	mayFail  bool // an error is a fair answer even at the optimum
}

// A nil error means that no independent method does better, and a solved problem is no error.
func TestPromise(t *testing.T) {
	families := map[string]func(r *rand.Rand) hostile{
		"regression": randomRegression, "wells": randomWells, "saddle": randomSaddle, "curve": randomCurve,
		"median": randomMedian, "ball": randomBall, "wrong-gradient": randomWrongGradient, "named": randomNamed,
		"tube": randomTube, "large-kinked": randomLargeKinked, "tall": randomTall, "middling": randomMiddling,
		"penalised": func(r *rand.Rand) hostile { return randomPenalised(r, 1+r.IntN(30)) },
		"large":     func(r *rand.Rand) hostile { return randomPenalised(r, 501+r.IntN(200)) },
	}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		t.Run(name, func(t *testing.T) {
			var falseClaims, falseAlarms, unsolved int
			for seed := *firstSeed; seed < *firstSeed+uint64(*problems); seed++ {
				h := families[name](rand.New(rand.NewPCG(seed, 12)))
				result, err := sgd.Optimize(t.Context(), h.obj, h.start, h.schedule, nil)
				if err != nil && !errors.Is(err, sgd.ErrNotConverged) && !errors.Is(err, sgd.ErrDiverged) {
					t.Fatalf("seed %d: %v", seed, err)
				}
				if err != nil && !h.mayFail && strings.Contains(err.Error(), "gradient is wrong") {
					t.Errorf("seed %d: %v", seed, err)
				}
				got, least := sgd.Value(h.obj, result.Solution), h.least
				if math.IsNaN(least) {
					least = polish(h.obj, result.Solution, 1e-3*floats.Norm(result.Solution, 2))
				}
				switch gap := (got - least) / (math.Abs(least) + 1e-6); {
				case err == nil && !(gap <= 2e-4):
					falseClaims++
					t.Errorf("seed %d: F = %g with no error after %d steps, want %g", seed, got, result.Iterations, least)
				case err != nil && gap <= 1e-6 && !h.mayFail && !(math.IsNaN(h.least) && ranOff(err)):
					falseAlarms++
					t.Logf("seed %d: a false alarm at F = %g: %v", seed, got, err)
				case err != nil:
					unsolved++
					if !h.mayFail && h.schedule == nil {
						t.Logf("seed %d: F = %g for %g: %v", seed, got, least, err)
					}
				}
			}
			t.Logf("of %d: %d false claims, %d false alarms, %d fair errors", *problems, falseClaims, falseAlarms, unsolved)
			if falseAlarms > *problems/50 {
				t.Error("over 2% are false alarms")
			}
		})
	}
}

// A narrow peak between two points can widen only along a valley that bends sharply.
func TestAPeakBetweenTwoPointsIsNoOptimum(t *testing.T) {
	h := randomCurve(rand.New(rand.NewPCG(1000252, 12)))
	if result, err := sgd.Optimize(t.Context(), h.obj, h.start, nil, nil); err == nil && result.Loss > 1e-6 {
		t.Errorf("F = %g with no error", result.Loss)
	}
}

// These problems stall against a kink, across which differences show a vast curvature.
func TestAKinkIsNoOptimum(t *testing.T) {
	for _, seed := range []uint64{9, 24, 172} {
		h := randomLargeKinked(rand.New(rand.NewPCG(seed, 12)))
		if result, err := sgd.Optimize(t.Context(), h.obj, h.start, nil, nil); err == nil && !(result.Loss <= (1+2e-4)*h.least) {
			t.Errorf("seed %d: F = %g with no error, want %g", seed, result.Loss, h.least)
		}
	}
	for _, seed := range []uint64{8, 16, 30, 36} {
		h := randomTube(rand.New(rand.NewPCG(seed, 12)))
		result := sgdtest.Must(sgd.Optimize(t.Context(), h.obj, h.start, nil, nil))(t)
		if !(result.Loss <= (1+2e-4)*h.least) {
			t.Errorf("seed %d: F = %g, want %g", seed, result.Loss, h.least)
		}
	}
}

// ranOff reports whether the error says that F has no minimum where it is heading, which polish cannot tell.
func ranOff(err error) bool {
	return strings.Contains(err.Error(), "still falling")
}

// polish returns the F that gonum's BFGS reaches from theta, with a first step of that length.
func polish(obj sgd.Objective, theta []float64, length float64) float64 {
	f, grad, _ := sgd.FuncAndGrad(obj, len(theta))
	at := func(z []float64) []float64 { return floats.AddScaledTo(make([]float64, len(z)), theta, length, z) }
	problem := gonum.Problem{
		Func: func(z []float64) float64 { return f(at(z)) },
		Grad: func(g, z []float64) { grad(g, at(z)); floats.Scale(length, g) },
	}
	result, _ := gonum.Minimize(problem, make([]float64, len(theta)), &gonum.Settings{MajorIterations: 500}, &gonum.BFGS{})
	return min(result.F, f(theta))
}

// magnitude returns a number from 10^lo to 10^hi.
func magnitude(r *rand.Rand, lo, hi float64) float64 { return math.Pow(10, lo+(hi-lo)*r.Float64()) }

func draw(n int, f func() float64) []float64 {
	x := make([]float64, n)
	for j := range x {
		x[j] = f()
	}
	return x
}

// inUnits returns the problem with each parameter, and F, in random units.
func (h hostile) inUnits(r *rand.Rand) hostile {
	digits := sgdtest.Pick(r, 0.0, 2, 6)
	units, height := draw(len(h.start), func() float64 { return magnitude(r, -digits, digits) }), magnitude(r, -digits/2, digits)
	inner, x, g := h.obj, make([]float64, len(units)), make([]float64, len(units))
	h.obj = sgd.Func(inner.Size(), func(grad, theta []float64, i int) float64 {
		clear(g)
		value := inner.AddGradient(g, floats.MulTo(x, theta, units), i)
		floats.AddScaled(grad, height, floats.MulTo(g, g, units))
		return height * value
	})
	floats.Div(h.start, units)
	h.least *= height
	return h
}

func poisson(z, y float64) (value, slope float64) { return math.Exp(z) - y*z, math.Exp(z) - y }

func huber(z, y float64) (value, slope float64) {
	slope = min(max(z-y, -1), 1)
	return slope * (z - y - slope/2), slope
}

// plainRegression has standard columns, on which gonum finds the optimum.
func plainRegression(r *rand.Rand) (h sgdtest.Regression, least float64) {
	h = regressionOf(r, 60, 60)
	return h, polish(h, h.Zeros(), 1)
}

func regressionOf(r *rand.Rand, leastRows, moreRows int) (h sgdtest.Regression) {
	d, kind := 1+r.IntN(6), r.IntN(4)
	h.Loss = []func(z, y float64) (float64, float64){sgdtest.Squared, huber, sgdtest.Logistic, poisson}[kind]
	for range leastRows + r.IntN(moreRows) {
		x := draw(d, r.NormFloat64)
		z := (x[0]-x[d/2]/2)/2 + r.NormFloat64()
		h.X, h.Y = append(h.X, x), append(h.Y, []float64{z, 5 * z, max(math.Copysign(1, z), 0), math.Round(math.Exp(1 + z/2))}[kind])
	}
	return h
}

// randomRegression mixes, shifts and repeats the columns, which leaves the least F as it was, and starts far off.
func randomRegression(r *rand.Rand) hostile {
	h, least := plainRegression(r)
	d := len(h.X[0])
	shifts := draw(d, func() float64 { return sgdtest.Pick(r, 0, magnitude(r, 0, 6)) })
	own, repeated := sgdtest.Pick(r, 1, magnitude(r, -6, 0)), r.IntN(4) == 0
	for i, x := range h.X {
		if d > 1 {
			x[1] = x[0] + own*x[1]
		}
		floats.Add(x, shifts)
		if repeated {
			h.X[i] = append(x, x[0], 0)
		}
	}
	far := sgdtest.Pick(r, 0, 1, 100.0) / (1 + floats.Sum(shifts))
	start := draw(len(h.Zeros()), func() float64 { return far * (2*r.Float64() - 1) / 2 })
	return hostile{obj: h, start: start, least: least}.inUnits(r)
}

// randomPenalised is a quadratic on a chain, built around its optimum under an L1 or bounds.
func randomPenalised(r *rand.Rand, dim int) hostile {
	digits, coupling, offset := sgdtest.Pick(r, 0.0, 1, 4), magnitude(r, -1, 4), sgdtest.Pick(r, 0, 1, -100.0)
	units := draw(dim, func() float64 { return magnitude(r, -digits, digits) })
	best, pull, kind := draw(dim, r.NormFloat64), make([]float64, dim), r.IntN(3)
	penalty := []sgd.Penalty{{}, {L1: 1, Scale: units}, {Lower: make([]float64, dim)}}[kind]
	for j, x := range best {
		switch {
		case kind == 1 && r.IntN(2) == 0:
			best[j], pull[j] = 0, 2*r.Float64()-1
		case kind == 1:
			pull[j] = -math.Copysign(1, x)
		case kind == 2 && x < 0:
			best[j], pull[j] = 0, r.Float64()
		}
	}
	obj := sgd.Penalize(sgd.Func(dim, func(grad, theta []float64, j int) float64 {
		k := (j + 1) % dim
		a, n := theta[j]*units[j]-best[j], float64(dim)
		b := a - (theta[k]*units[k] - best[k])
		grad[j] += (a + coupling*b + n*pull[j]) * units[j]
		grad[k] -= coupling * b * units[k]
		return (a*a+coupling*b*b)/2 + n*pull[j]*a + offset
	}), penalty)
	return hostile{obj: obj, start: make([]float64, dim), least: sgd.Value(obj, floats.DivTo(make([]float64, dim), best, units))}
}

// randomWells adds functions of one parameter each, with one minimum beside plateaus, walls or an inflection.
func randomWells(r *rand.Rand) hostile {
	shapes := []func(x float64) (value, slope float64){
		func(x float64) (float64, float64) { return 1 - math.Exp(-x*x/8), x / 4 * math.Exp(-x*x/8) },
		func(x float64) (float64, float64) { return x * x / (1 + x*x), 2 * x / (1 + x*x) / (1 + x*x) },
		func(x float64) (float64, float64) {
			return math.Pow(math.Expm1(-x), 2), -2 * math.Expm1(-x) * math.Exp(-x)
		},
		func(x float64) (float64, float64) { return math.Expm1(x) - x, math.Expm1(x) },
		func(x float64) (float64, float64) { return x * x * (6 - 8*x + 3*x*x), 12 * x * (x - 1) * (x - 1) },
		func(x float64) (float64, float64) { return x * x * x * x, 4 * x * x * x },
	}
	dim, least := 1+r.IntN(6), sgdtest.Pick(r, 0, 1, -1.0)
	centres, kinds := draw(dim, func() float64 { return 10 * r.NormFloat64() }), draw(dim, r.Float64)
	start := draw(dim, func() float64 { return sgdtest.Pick(r, -1, 1.0) * magnitude(r, 0, 1.5) })
	floats.Add(start, centres)
	return hostile{start: start, least: least, obj: sgd.Func(dim, func(grad, theta []float64, j int) float64 {
		value, slope := shapes[int(kinds[j]*float64(len(shapes)))](theta[j] - centres[j])
		grad[j] += slope
		return value + least
	})}.inUnits(r)
}

// randomSaddle factorises a matrix from a start whose factors are alike. Singular values give the optimum.
func randomSaddle(r *rand.Rand) hostile {
	m, n, rank := sgdtest.Pick(r, 4, 8, 12, 260), 4+r.IntN(3), 1+r.IntN(3)
	a := mat.NewDense(m, n, draw(m*n, r.NormFloat64))
	var svd mat.SVD
	svd.Factorize(a, mat.SVDNone)
	rest := svd.Values(nil)[rank:]
	start := slices.Repeat([]float64{sgdtest.Pick(r, 0, 0.1, 1)}, (m+n)*rank)
	least := floats.Dot(rest, rest) / float64(m)
	return hostile{start: start, least: least, obj: sgd.Func(m, func(grad, theta []float64, i int) (sum float64) {
		for j, y := range a.RawRowView(i) {
			u, v := theta[i*rank:][:rank], theta[(m+j)*rank:][:rank]
			residual := floats.Dot(u, v) - y
			floats.AddScaled(grad[i*rank:][:rank], 2*residual, v)
			floats.AddScaled(grad[(m+j)*rank:][:rank], 2*residual, u)
			sum += residual * residual
		}
		return sum
	})}
}

// randomCurve fits a growth, decay or peak to noisy points, from a start that is off by up to ten times.
func randomCurve(r *rand.Rand) hostile {
	kind := r.IntN(4)
	f := nistCurves()[[]string{"BoxBOD Misra1a", "Rat42", "MGH17", "Eckerle4"}[kind]]
	truth := [][]complex128{{200, 0.4}, {70, 3, 0.7}, {1, 2, -1.5, 0.3, 1.5}, {2, 1.5, 5}}[kind]
	rows, noise := make([][3]float64, 20), magnitude(r, -5, -1)
	for i := range rows {
		x := float64(i+1) / 2
		rows[i] = [3]float64{real(f(truth, complex(x, 0), 0)) * (1 + noise*r.NormFloat64()), x}
	}
	var start []float64
	for _, b := range truth {
		start = append(start, real(b)*magnitude(r, -1, 1))
	}
	return hostile{obj: f.leastSquares(rows, false), start: start, least: math.NaN()}
}

// randomMedian is a median regression, whose optimum a linear program finds.
func randomMedian(r *rand.Rand) hostile {
	h := sgdtest.Regression{Loss: func(z, y float64) (float64, float64) { return math.Abs(z - y), math.Copysign(1, z-y) }}
	n, d := 15+r.IntN(30), 1+r.IntN(6)
	shifts := draw(d, func() float64 { return sgdtest.Pick(r, 0, magnitude(r, -1, 3)) })
	columns := n + d + 1 // the positive parts of the residuals and of θ; their negative parts follow
	a, cost, basis := mat.NewDense(n, 2*columns, nil), make([]float64, 2*columns), make([]int, n)
	for i := range n {
		x, row := draw(d, r.NormFloat64), a.RawRowView(i)
		y := x[0] + r.NormFloat64()
		row[i], row[n], cost[i], cost[columns+i], basis[i] = 1, 1, 1, 1, i
		if y < 0 {
			basis[i] += columns
		}
		copy(row[n+1:], x)
		floats.ScaleTo(row[columns:], -1, row[:columns])
		h.X, h.Y = append(h.X, floats.AddTo(x, x, shifts)), append(h.Y, y)
	}
	least, _, err := lp.Simplex(cost, a, h.Y, 1e-10, basis)
	if err != nil {
		return randomMedian(r)
	}
	return hostile{obj: h, start: h.Zeros(), least: least / float64(n)}.inUnits(r)
}

func randomTube(r *rand.Rand) hostile {
	h, penalty := tube(r)
	h.obj = sgd.Penalize(h.obj, penalty)
	return h
}

// tube is the least L1 that keeps nearly all residuals within a tube, on columns that rise together far from zero.
// As max(0, |r| − 1) is (|r − 1| + |r + 1|)/2 − 1, it is a median regression on each row twice.
func tube(r *rand.Rand) (hostile, sgd.Penalty) {
	h := sgdtest.Regression{Loss: func(z, y float64) (float64, float64) {
		beyond := z - y - min(max(z-y, -1), 1)
		return math.Abs(beyond), float64(cmp.Compare(beyond, 0))
	}}
	n, d, l1 := 10+r.IntN(10), 2+r.IntN(5), magnitude(r, -3, -1)
	units, shifts := draw(d, func() float64 { return magnitude(r, 0, 2) }), draw(d, func() float64 { return magnitude(r, 1, 3.3) })
	columns := 2*n + 1 + d
	a, targets, basis := mat.NewDense(2*n, 2*columns, nil), make([]float64, 2*n), make([]int, 2*n)
	for i := range n {
		trend := r.NormFloat64()
		x, y := draw(d, func() float64 { return trend + r.NormFloat64()/5 }), 3*trend+r.NormFloat64()/3
		floats.Mul(x, units)
		for k := 2 * i; k < 2*i+2; k++ {
			row := a.RawRowView(k)
			row[k], row[2*n], targets[k], basis[k] = 1, 1, y+float64(2*(k%2)-1), k
			if targets[k] < 0 {
				basis[k] += columns
			}
			copy(row[2*n+1:], x)
			floats.ScaleTo(row[columns:], -1, row[:columns])
		}
		h.X, h.Y = append(h.X, floats.AddTo(x, x, shifts)), append(h.Y, y+60)
	}
	cost := slices.Concat(slices.Repeat([]float64{0.5 / float64(n)}, 2*n), []float64{0}, slices.Repeat([]float64{l1}, d))
	least, _, err := lp.Simplex(slices.Repeat(cost, 2), a, targets, 1e-12, basis)
	if err != nil {
		return tube(r)
	}
	scale := append([]float64{0}, slices.Repeat([]float64{1}, d)...)
	return hostile{obj: h, start: h.Zeros(), least: least - 1}, sgd.Penalty{L1: l1, Scale: scale}
}

// randomLargeKinked adds 500 parameters to a problem with kinks, each in a bowl of its own.
func randomLargeKinked(r *rand.Rand) hostile {
	h, penalty := tube(r)
	h = h.withBowls(draw(500, r.NormFloat64))
	penalty.Scale = append(penalty.Scale, make([]float64, 500)...)
	h.obj = sgd.Penalize(h.obj, penalty)
	h.mayFail = true
	return h
}

// randomMiddling has enough parameters for L-BFGS to go first. Most are in bowls of their own, beside a small problem.
func randomMiddling(r *rand.Rand) hostile {
	more := 64 + r.IntN(100)
	if r.IntN(5) == 0 {
		return randomPenalised(r, more)
	}
	h := sgdtest.Pick(r, randomRegression, randomWells, randomSaddle)(r)
	return h.withBowls(draw(more, r.NormFloat64))
}

// withBowls returns the problem as one term, with a further parameter for each centre. The least F stays as it was.
func (h hostile) withBowls(centres []float64) hostile {
	inner, dim := h.obj, len(h.start)
	h.start = append(h.start, make([]float64, len(centres))...)
	h.obj = sgd.Func(1, func(grad, theta []float64, _ int) (sum float64) {
		for i := range inner.Size() {
			sum += inner.AddGradient(grad[:dim], theta[:dim], i)
		}
		floats.Scale(1/float64(inner.Size()), grad[:dim])
		floats.SubTo(grad[dim:], theta[dim:], centres)
		return sum/float64(inner.Size()) + floats.Dot(grad[dim:], grad[dim:])/2
	})
	return h
}

// randomTall has so many rows that a Hessian sees only a sample, which may miss a rare column or hold a far-out row.
func randomTall(r *rand.Rand) hostile {
	h := regressionOf(r, 2000, 6000)
	last, share, far := len(h.X[0])-1, magnitude(r, -3, -1), sgdtest.Pick(r, 1, 5, 30.0)
	usual := sgdtest.Pick(r, 0, 0.01, 1)
	for _, x := range h.X {
		if r.Float64() < share {
			x[last] *= far
		} else {
			x[last] *= usual
		}
	}
	least, mix := polish(h, h.Zeros(), 0.1), sgdtest.Pick(r, 0, 1, 100.0)
	for _, x := range h.X {
		x[last] += mix * x[0]
	}
	return hostile{obj: h, start: h.Zeros(), least: least}.inUnits(r)
}

// randomBall is a quadratic within the unit ball, built around its optimum on the surface.
func randomBall(r *rand.Rand) hostile {
	dim, digits, push := 2+r.IntN(10), sgdtest.Pick(r, 0.0, 2, 4), magnitude(r, -2, 2)
	best, curvatures := draw(dim, r.NormFloat64), draw(dim, func() float64 { return magnitude(r, 0, digits) })
	floats.Scale(1/floats.Norm(best, 2), best)
	obj := sgd.Penalize(sgd.Func(dim, func(grad, theta []float64, j int) float64 {
		d := theta[j] - best[j]
		grad[j] += curvatures[j]*d - push*best[j]
		return curvatures[j]*d*d/2 - push*best[j]*theta[j]
	}), sgd.Penalty{Project: func(theta []float64) { floats.Scale(1/max(floats.Norm(theta, 2), 1), theta) }})
	return hostile{obj: obj, start: make([]float64, dim), least: sgd.Value(obj, best)}
}

// randomWrongGradient leaves out one partial derivative, negates it, or leaves it out of some rows.
func randomWrongGradient(r *rand.Rand) hostile {
	h := randomRegression(r)
	if r.IntN(20) == 0 {
		h = randomPenalised(r, 600)
		for !isSmooth(h) {
			h = randomPenalised(r, 600)
		}
	}
	inner, j, factor, every := h.obj, r.IntN(len(h.start)), sgdtest.Pick(r, 0, -1.0), sgdtest.Pick(r, 1, 1, 3)
	h.mayFail, h.obj = true, sgd.Func(inner.Size(), func(grad, theta []float64, i int) float64 {
		before := grad[j]
		value := inner.AddGradient(grad, theta, i)
		if i%every == 0 {
			grad[j] = before + factor*(grad[j]-before)
		}
		return value
	})
	return h
}

func isSmooth(h hostile) bool {
	_, _, err := sgd.FuncAndGrad(h.obj, len(h.start))
	return err == nil
}

// randomNamed leaves a named schedule to its default tolerance.
func randomNamed(r *rand.Rand) hostile {
	h := sgdtest.Pick(r, randomWells, randomWells, func(r *rand.Rand) hostile {
		h, least := plainRegression(r)
		return hostile{obj: h, start: draw(len(h.Zeros()), func() float64 { return 3 * r.NormFloat64() }), least: least}
	})(r)
	h.schedule = sgdtest.Pick[sgd.StepSchedule](r, sgd.AdaGrad{Rate: sgd.Constant(1)}, sgd.RobbinsMonro{Scale: 1}, sgd.DoG{})
	return h
}
