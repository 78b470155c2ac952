package sgd_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
)

// stepsData returns rows in which about a third of the values are not zero, and
// the last column always is. The target is a label below classes or, for 0, a count.
func stepsData(rng *rand.Rand, n, d, classes int) sgd.Data {
	x, y := mat.NewDense(n, d, nil), make([]float64, n)
	for i := range n {
		z := 0.5 * rng.NormFloat64()
		for j := range d - 1 {
			if rng.IntN(3) == 0 {
				x.Set(i, j, rng.NormFloat64())
				z += x.At(i, j) * float64(j%3-1) / math.Sqrt(float64(d))
			}
		}
		if y[i] = math.Floor(math.Exp(z)); classes > 0 {
			y[i] = min(y[i], float64(classes-1))
		}
	}
	data := sgd.Data{X: x, Y: y}
	for k := range classes {
		data.Classes = append(data.Classes, float64(k))
	}
	return data
}

// stepsPlain hides all of an objective but its terms and its penalty.
type stepsPlain struct{ sgd.PenalizedObjective }

func stepsPick[T any](rng *rand.Rand, values ...T) T { return values[rng.IntN(len(values))] }

func stepsMust[T any](t testing.TB) func(T, error) T {
	return func(v T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func stepsRun(t testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings sgd.Settings) *sgd.Result {
	t.Helper()
	return stepsMust[*sgd.Result](t)(sgd.Optimize(context.Background(), obj, start, schedule, &settings))
}

// stepsCompare checks a fast path against the plain one, and that looking at it
// along the way changes no bit.
func stepsCompare(t *testing.T, rng *rand.Rand, fast, plain sgd.Objective, start []float64) *sgd.Result {
	t.Helper()
	schedule := stepsPick[sgd.StepSchedule](rng, sgd.Constant(0.02), sgd.RobbinsMonro{Scale: 0.2, Offset: 20, Power: 0.6}, sgd.AdaGrad{Rate: sgd.Constant(0.05)})
	settings := sgd.Settings{Epochs: 6, BatchSize: stepsPick(rng, 1, 1, 1, 7), Seed: rng.Uint64(), Sampling: stepsPick(rng, sgd.Shuffled, sgd.Independent),
		Averaging: stepsPick[sgd.Averaging](rng, nil, sgd.NoAverage{}, sgd.NoAverage{}, sgd.TailAverage{}, sgd.ExponentialAverage{Decay: 0.5})}
	got, want := stepsRun(t, fast, start, schedule, settings), stepsRun(t, plain, start, schedule, settings)
	sameZeros := slices.EqualFunc(got.Final, want.Final, func(a, b float64) bool { return (a == 0) == (b == 0) })
	if !floats.EqualApprox(got.Final, want.Final, 1e-9) || !floats.EqualApprox(got.Average, want.Average, 1e-9) || !sameZeros {
		t.Fatalf("%#v, %+v:\ngot  %v, %v\nwant %v, %v", schedule, settings, got.Final, got.Average, want.Final, want.Average)
	}
	settings.Observer, settings.ObserveEvery = sgd.ObserverFunc(func(*sgd.Snapshot) error { return nil }), 1+rng.IntN(20)
	if seen := stepsRun(t, fast, start, schedule, settings); !slices.Equal(seen.Final, got.Final) || !slices.Equal(seen.Average, got.Average) {
		t.Fatalf("%#v, %+v: an observer changed the bits", schedule, settings)
	}
	return got
}

func TestFusedStepsEqualPlainOnes(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 1))
		model := stepsPick(rng, sgd.Linear{Loss: loss.Logistic{}, Classify: true}, sgd.Linear{Loss: loss.Logistic{}, Classify: true},
			sgd.Linear{Loss: loss.Hinge{}, Classify: true, L2: 1e-3}, sgd.Linear{Loss: loss.Huber{Delta: 1}}, sgd.Linear{Loss: loss.Poisson{}})
		model.L1, model.L2, model.NoIntercept = stepsPick(rng, 0, 0, 0.02), model.L2+stepsPick(rng, 0, 0.01, 5), rng.IntN(4) == 0
		const n = 100
		classes := 0
		if model.Classify {
			classes = stepsPick(rng, 2, 2, 3)
		}
		data := stepsData(rng, n, 2+rng.IntN(20), classes)
		if rng.IntN(2) == 0 {
			data.X = sparse.From(data.X)
		}
		for i := range stepsPick(rng, 0, n) {
			if data.Weights = append(data.Weights, float64(i%3)); classes < 3 {
				data.Offset = append(data.Offset, rng.Float64()/2)
			}
		}
		obj := stepsMust[*sgd.LinearObjective](t)(model.Objective(data))
		start := obj.Start(0)
		for j := range start {
			start[j] = rng.NormFloat64() / 10
		}
		stepsCompare(t, rng, obj, stepsPlain{obj}, start)
	}
}

// stepsPairs is a sparse least-squares problem whose term i is (θ[a] − 2·θ[b] − y)²/2.
type stepsPairs []struct {
	a, b int
	y    float64
}

func newStepsPairs(rng *rand.Rand, n, dim int) stepsPairs {
	pairs := make(stepsPairs, n)
	for i := range pairs {
		p := &pairs[i]
		p.a, p.b = rng.IntN(dim), rng.IntN(dim)
		p.y = float64(p.a%3-2*(p.b%3)) + rng.NormFloat64()/2
	}
	return pairs
}

func (p stepsPairs) Size() int                      { return len(p) }
func (p stepsPairs) Support(dst []int, i int) []int { return append(dst, p[i].a, p[i].b) }

func (p stepsPairs) AddGradient(grad, theta []float64, i int) float64 {
	r := theta[p[i].a] - 2*theta[p[i].b] - p[i].y
	grad[p[i].a] += r
	grad[p[i].b] -= 2 * r
	return r * r / 2
}

func TestSparseStepsEqualPlainOnes(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 2))
		const dim = 30
		pairs, start := newStepsPairs(rng, 100, dim-2), make([]float64, dim)
		penalty := sgd.Penalty{L1: stepsPick(rng, 0, 0.01, 0.1), L2: stepsPick(rng, 0, 0, 0.01, 5)}
		scaled, lower := rng.IntN(2) == 0, stepsPick(rng, math.Inf(-1), math.Inf(-1), -0.2, 0, 0.1)
		for j := range start {
			if start[j] = rng.NormFloat64(); scaled {
				penalty.Scale = append(penalty.Scale, stepsPick(rng, 0, 1, 2.5))
			}
			if lower > -1 {
				penalty.Lower = append(penalty.Lower, lower)
			}
		}
		got := stepsCompare(t, rng, sgd.Penalize(pairs, penalty), sgd.Penalize(struct{ sgd.Objective }{pairs}, penalty), start)
		if least := slices.Min(slices.Concat(got.Final, got.Average)); least < lower {
			t.Fatalf("%v is below the bound %v", least, lower)
		}
	}
}

// stepsSpy fails a step that had the whole of θ ready for it.
type stepsSpy struct {
	stepsPairs
	whole *int
}

func (s stepsSpy) AddGradient(grad, theta []float64, i int) float64 {
	if theta[len(theta)-1] != 0 {
		*s.whole++
	}
	return s.stepsPairs.AddGradient(grad, theta, i)
}

func TestSparseStepsTouchOnlyTheSupport(t *testing.T) {
	const n, dim, epochs = 1000, 5000, 9
	pairs, start := newStepsPairs(rand.New(rand.NewPCG(1, 2)), n, dim-1), slices.Repeat([]float64{1}, dim)
	scale := slices.Repeat([]float64{1}, dim)
	scale[dim-1] = 0
	for _, schedule := range []sgd.StepSchedule{nil, sgd.Constant(0.01), sgd.AdaGrad{Rate: sgd.Constant(0.1)}} {
		var whole int
		stepsRun(t, sgd.Penalize(stepsSpy{pairs, &whole}, sgd.Penalty{L1: 1e-4, Scale: scale}), start, schedule, sgd.Settings{Epochs: epochs})
		if whole > n*epochs/2 { // those are the loop's own evaluations
			t.Errorf("%T: %d of %d steps were dense", schedule, whole, n*epochs)
		}
	}
}

type stepsMisreported struct {
	stepsPairs
	support []int
}

func (s stepsMisreported) Support([]int, int) []int { return s.support }

func TestWrongSupportIsAnError(t *testing.T) {
	pairs := stepsPairs{{0, 1, 5}}
	for want, support := range map[string][]int{"leaves out": {0}, "parameter 7": {0, 1, 7}, "parameter -1": {-1}} {
		_, err := sgd.Optimize(context.Background(), stepsMisreported{pairs, support}, []float64{0, 0}, sgd.Constant(0.1), &sgd.Settings{Epochs: 2})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("support %v: got %v, want %q", support, err, want)
		}
	}
}

// stepsOptimum runs gradient descent for long enough to end at the optimum of a mild problem.
func stepsOptimum(t *testing.T, obj sgd.Objective, dim int) []float64 {
	return stepsRun(t, obj, make([]float64, dim), sgd.Momentum{Rate: sgd.Constant(0.2), Gamma: 0.7}, sgd.Settings{Iterations: 700, Sampling: sgd.FullBatch}).Final
}

func TestSparseDefaultNearsTheOptimumInAnyUnits(t *testing.T) {
	const dim = 600
	pairs := newStepsPairs(rand.New(rand.NewPCG(3, 4)), 3000, dim-1)
	penalty := sgd.Penalty{L2: 1e-3}
	best := stepsRun(t, sgd.Penalize(pairs, penalty), make([]float64, dim), sgd.SVRG{}, sgd.Settings{Epochs: 60}).Loss
	for _, unit := range []float64{1, 1e-6, 1e6} {
		scaled, start := slices.Clone(pairs), make([]float64, dim)
		for i := range scaled {
			scaled[i].y *= unit
		}
		start[dim-1] = unit // no term reads it
		result := stepsRun(t, sgd.Penalize(scaled, penalty), start, nil, sgd.Settings{Epochs: 30})
		if gap := result.Loss/(unit*unit)/best - 1; !(gap < 0.01) || result.Solution[dim-1] != 0 {
			t.Errorf("unit %v: the gap is %v, and the unread parameter %v", unit, gap, result.Solution[dim-1])
		}
	}
}

func TestVarianceReductionReachesTheOptimum(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for _, c := range []struct {
		model   sgd.Linear
		classes int
	}{
		{sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: 0.05}, 2},
		{sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: 0.05, NoIntercept: true}, 3},
		{sgd.Linear{Loss: loss.Squared{}, L1: 0.1, L2: 0.01}, 0},
		{sgd.Linear{Loss: loss.Huber{Delta: 1}, L2: 0.05}, 0},
		{sgd.Linear{Loss: loss.Poisson{}, L2: 0.05}, 0},
	} {
		data := stepsData(rng, 150, 8, c.classes)
		dense := stepsMust[*sgd.LinearObjective](t)(c.model.Objective(data))
		data.X = sparse.From(data.X)
		csr := stepsMust[*sgd.LinearObjective](t)(c.model.Objective(data))
		want, start := stepsOptimum(t, dense, dense.Dim()), slices.Repeat([]float64{0.1}, dense.Dim())
		for name, obj := range map[string]sgd.Objective{"dense": dense, "sparse": csr, "own": stepsPlain{dense}} {
			for _, schedule := range []sgd.StepSchedule{sgd.SVRG{}, sgd.SAGA{}, sgd.SVRG{Rate: sgd.Constant(0.03)}, sgd.SAGA{Rate: sgd.Constant(0.03)}} {
				if _, saga := schedule.(sgd.SAGA); saga && name == "own" {
					continue
				}
				batch := stepsPick(rng, 1, 3)
				got := stepsRun(t, obj, start, schedule, sgd.Settings{Epochs: 60 * batch, BatchSize: batch}).Final
				sameZeros := slices.EqualFunc(got, want, func(a, b float64) bool { return c.model.L1 == 0 || (a == 0) == (b == 0) })
				if !floats.EqualApprox(got, want, 1e-4) || !sameZeros {
					t.Errorf("%T, %s, %#v, batches of %d:\ngot  %v\nwant %v", c.model.Loss, name, schedule, batch, got, want)
				}
			}
		}
	}
}

func TestSVRGKeepsConstraints(t *testing.T) {
	const dim = 6
	pairs := newStepsPairs(rand.New(rand.NewPCG(7, 8)), 60, dim)
	ball := func(theta []float64) { floats.Scale(1/max(floats.Norm(theta, 2), 1), theta) }
	for _, penalty := range []sgd.Penalty{{Upper: slices.Repeat([]float64{0.5}, dim), L1: 0.1}, {Project: ball, L2: 0.1}} {
		obj := sgd.Penalize(pairs, penalty)
		for _, sampling := range []sgd.Sampling{sgd.Shuffled, sgd.FullBatch} {
			got := stepsRun(t, obj, make([]float64, dim), sgd.SVRG{}, sgd.Settings{Epochs: 400, Sampling: sampling}).Final
			if want := stepsOptimum(t, obj, dim); !floats.EqualApprox(got, want, 1e-6) {
				t.Errorf("%+v, sampling %v: got %v, want %v", penalty, sampling, got, want)
			}
		}
	}
}

func TestVarianceReductionRefuses(t *testing.T) {
	svm := stepsMust[*sgd.LinearObjective](t)(sgd.SVM{L2: 1}.Objective(stepsData(rand.New(rand.NewPCG(1, 1)), 20, 2, 2)))
	for _, c := range []struct {
		obj      sgd.Objective
		schedule sgd.StepSchedule
		want     string
	}{
		{svm, sgd.SAGA{}, "SAGA.Rate"},
		{stepsPlain{svm}, sgd.SAGA{}, "SVRG serves any"},
		{svm, sgd.SVRG{Rate: sgd.Constant(-1)}, "Constant"},
	} {
		if _, err := sgd.Optimize(context.Background(), c.obj, svm.Start(0), c.schedule, nil); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%#v: got %v, want %q", c.schedule, err, c.want)
		}
	}
}
