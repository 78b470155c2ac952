package linear_test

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
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
)

// randomData returns rows in which about a third of the values are not zero, and
// the last column always is. The target is a label below classes or, for 0, a count.
func randomData(rng *rand.Rand, n, d, classes int) sgd.Data {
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

// plainObjective hides all of an objective but its terms and its penalty.
type plainObjective struct{ sgd.PenalizedObjective }

// wantSameSteps checks a fast path against the plain one, and that looking at it
// along the way changes no bit.
func wantSameSteps(t *testing.T, rng *rand.Rand, fast, plain sgd.Objective, start []float64) *sgd.Result {
	t.Helper()
	schedule := sgdtest.Pick[sgd.StepSchedule](rng, sgd.Constant(0.02), sgd.RobbinsMonro{Scale: 0.2, Offset: 20, Power: 0.6}, sgd.AdaGrad{Rate: sgd.Constant(0.05)})
	settings := sgd.Settings{Epochs: 6, BatchSize: sgdtest.Pick(rng, 1, 1, 1, 7), Seed: rng.Uint64(), Sampling: sgdtest.Pick(rng, sgd.Shuffled, sgd.Independent),
		Averaging: sgdtest.Pick[sgd.Averaging](rng, nil, sgd.NoAverage{}, sgd.NoAverage{}, sgd.TailAverage{}, sgd.ExponentialAverage{Decay: 0.5})}
	got, want := optimize(t, fast, start, schedule, &settings), optimize(t, plain, start, schedule, &settings)
	sameZeros := slices.EqualFunc(got.Final, want.Final, func(a, b float64) bool { return (a == 0) == (b == 0) })
	if !floats.EqualApprox(got.Final, want.Final, 1e-9) || !floats.EqualApprox(got.Average, want.Average, 1e-9) || !sameZeros {
		t.Fatalf("%#v, %+v:\ngot  %v, %v\nwant %v, %v", schedule, settings, got.Final, got.Average, want.Final, want.Average)
	}
	settings.Observer, settings.ObserveEvery = sgd.ObserverFunc(func(*sgd.Snapshot) error { return nil }), 1+rng.IntN(20)
	if seen := optimize(t, fast, start, schedule, &settings); !slices.Equal(seen.Final, got.Final) || !slices.Equal(seen.Average, got.Average) {
		t.Fatalf("%#v, %+v: an observer changed the bits", schedule, settings)
	}
	return got
}

func TestFusedStepsEqualPlainOnes(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 1))
		model := sgdtest.Pick(rng, sgd.Linear{Loss: loss.Logistic{}, Classify: true}, sgd.Linear{Loss: loss.Logistic{}, Classify: true},
			sgd.Linear{Loss: loss.Hinge{}, Classify: true, L2: 1e-3}, sgd.Linear{Loss: loss.Huber{Delta: 1}}, sgd.Linear{Loss: loss.Poisson{}})
		model.L1, model.L2, model.NoIntercept = sgdtest.Pick(rng, 0, 0, 0.02), model.L2+sgdtest.Pick(rng, 0, 0.01, 5), rng.IntN(4) == 0
		const n = 100
		classes := 0
		if model.Classify {
			classes = sgdtest.Pick(rng, 2, 2, 3)
		}
		data := randomData(rng, n, 2+rng.IntN(20), classes)
		if rng.IntN(2) == 0 {
			data.X = sparse.From(data.X)
		}
		for i := range sgdtest.Pick(rng, 0, n) {
			if data.Weights = append(data.Weights, float64(i%3)); classes < 3 {
				data.Offset = append(data.Offset, rng.Float64()/2)
			}
		}
		obj := sgdtest.Must(model.Objective(data))(t)
		start := obj.Start(0)
		for j := range start {
			start[j] = rng.NormFloat64() / 10
		}
		wantSameSteps(t, rng, obj, plainObjective{obj}, start)
	}
}

func TestVarianceReductionReachesTheOptimum(t *testing.T) {
	descent, long := sgd.Momentum{Rate: sgd.Constant(0.2), Gamma: 0.7}, &sgd.Settings{Iterations: 700, Sampling: sgd.FullBatch}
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
		data := randomData(rng, 150, 8, c.classes)
		dense := sgdtest.Must(c.model.Objective(data))(t)
		data.X = sparse.From(data.X)
		csr := sgdtest.Must(c.model.Objective(data))(t)
		want, start := optimize(t, dense, make([]float64, dense.Dim()), descent, long).Final, slices.Repeat([]float64{0.1}, dense.Dim())
		for name, obj := range map[string]sgd.Objective{"dense": dense, "sparse": csr, "own": plainObjective{dense}} {
			for _, schedule := range []sgd.StepSchedule{sgd.SVRG{}, sgd.SAGA{}, sgd.SVRG{Rate: sgd.Constant(0.03)}, sgd.SAGA{Rate: sgd.Constant(0.03)}} {
				if _, saga := schedule.(sgd.SAGA); saga && name == "own" {
					continue
				}
				batch := sgdtest.Pick(rng, 1, 3)
				got := optimize(t, obj, start, schedule, &sgd.Settings{Epochs: 60 * batch, BatchSize: batch}).Final
				sameZeros := slices.EqualFunc(got, want, func(a, b float64) bool { return c.model.L1 == 0 || (a == 0) == (b == 0) })
				if !floats.EqualApprox(got, want, 1e-4) || !sameZeros {
					t.Errorf("%T, %s, %#v, batches of %d:\ngot  %v\nwant %v", c.model.Loss, name, schedule, batch, got, want)
				}
			}
		}
	}
}

func TestVarianceReductionRefuses(t *testing.T) {
	svm := sgdtest.Must(sgd.SVM{L2: 1}.Objective(randomData(rand.New(rand.NewPCG(1, 1)), 20, 2, 2)))(t)
	for _, c := range []struct {
		obj      sgd.Objective
		schedule sgd.StepSchedule
		want     string
	}{
		{svm, sgd.SAGA{}, "SAGA.Rate"},
		{plainObjective{svm}, sgd.SAGA{}, "SVRG serves any"},
		{svm, sgd.SVRG{Rate: sgd.Constant(-1)}, "Constant"},
	} {
		if _, err := sgd.Optimize(context.Background(), c.obj, svm.Start(0), c.schedule, nil); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%#v: got %v, want %q", c.schedule, err, c.want)
		}
	}
}
