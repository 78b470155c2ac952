package engine_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// pairRows is a sparse least-squares problem whose term i is (θ[a] − 2·θ[b] − y)²/2.
type pairRows []struct {
	a, b int
	y    float64
}

func (p pairRows) Size() int                      { return len(p) }
func (p pairRows) Support(dst []int, i int) []int { return append(dst, p[i].a, p[i].b) }

func (p pairRows) AddGradient(grad, theta []float64, i int) float64 {
	r := theta[p[i].a] - 2*theta[p[i].b] - p[i].y
	grad[p[i].a] += r
	grad[p[i].b] -= 2 * r
	return r * r / 2
}

func randomPairs(rng *rand.Rand, n, dim int) pairRows {
	pairs := make(pairRows, n)
	for i := range pairs {
		p := &pairs[i]
		p.a, p.b = rng.IntN(dim), rng.IntN(dim)
		p.y = float64(p.a%3-2*(p.b%3)) + rng.NormFloat64()/2
	}
	return pairs
}

// wantSameSteps checks a fast path against the plain one, and that looking at it
// along the way changes no bit.
func wantSameSteps(t *testing.T, rng *rand.Rand, fast, plain sgd.Objective, start []float64, adaGrad bool) *sgd.Result {
	t.Helper()
	schedule := sgdtest.Pick[sgd.StepSchedule](rng, sgd.Constant(0.02), sgd.RobbinsMonro{Scale: 0.2, Offset: 20, Power: 0.6})
	if adaGrad && rng.IntN(2) == 0 {
		schedule = sgd.AdaGrad{Rate: sgd.Constant(0.05)}
	}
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

func TestSparseStepsEqualPlainOnes(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 2))
		const dim = 70
		pairs, start := randomPairs(rng, 100, dim-2), make([]float64, dim)
		penalty := sgd.Penalty{L1: sgdtest.Pick(rng, 0, 0.01, 0.1), L2: sgdtest.Pick(rng, 0, 0, 0.01, 5)}
		scaled, lower := rng.IntN(2) == 0, sgdtest.Pick(rng, math.Inf(-1), math.Inf(-1), -0.2, 0, 0.1)
		for j := range start {
			if start[j] = rng.NormFloat64(); scaled {
				penalty.Scale = append(penalty.Scale, sgdtest.Pick(rng, 0, 1, 2.5))
			}
			if lower > -1 {
				penalty.Lower = append(penalty.Lower, lower)
			}
		}
		fast, plain := sgd.Objective(pairs), sgd.Objective(struct{ sgd.Objective }{pairs})
		if seed%2 == 0 {
			fast, plain = jittered{pairs}, struct{ sgd.BatchObjective }{jittered{pairs}}
		}
		got := wantSameSteps(t, rng, sgd.Penalize(fast, penalty), sgd.Penalize(plain, penalty), start, penalty.L2 == 0)
		if least := slices.Min(slices.Concat(got.Final, got.Average)); least < lower {
			t.Fatalf("%v is below the bound %v", least, lower)
		}
	}
}

// spy fails a step that had the whole of θ ready for it.
type spy struct {
	pairRows
	whole *int
}

func (s spy) AddGradient(grad, theta []float64, i int) float64 {
	if theta[len(theta)-1] != 0 {
		*s.whole++
	}
	return s.pairRows.AddGradient(grad, theta, i)
}

func TestSparseStepsTouchOnlyTheSupport(t *testing.T) {
	const n, dim, epochs = 1000, 5000, 9
	pairs, start := randomPairs(rand.New(rand.NewPCG(1, 2)), n, dim-1), slices.Repeat([]float64{1}, dim)
	scale := slices.Repeat([]float64{1}, dim)
	scale[dim-1] = 0
	for _, schedule := range []sgd.StepSchedule{nil, sgd.Constant(0.01), sgd.AdaGrad{Rate: sgd.Constant(0.1)}} {
		var whole int
		optimize(t, sgd.Penalize(spy{pairs, &whole}, sgd.Penalty{L1: 1e-4, Scale: scale}), start, schedule, &sgd.Settings{Epochs: epochs})
		if whole > n*epochs/2 { // those are the loop's own evaluations
			t.Errorf("%T: %d of %d steps were dense", schedule, whole, n*epochs)
		}
	}
}

type misreported struct {
	pairRows
	support []int
}

func (s misreported) Support([]int, int) []int { return s.support }

func TestWrongSupportIsAnError(t *testing.T) {
	pairs := pairRows{{0, 1, 5}}
	for want, support := range map[string][]int{"leaves out": {0}, "parameter 7": {0, 1, 7}, "parameter -1": {-1}} {
		_, err := sgd.Optimize(context.Background(), misreported{pairs, support}, []float64{0, 0}, sgd.Constant(0.1), &sgd.Settings{Epochs: 2})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("support %v: got %v, want %q", support, err, want)
		}
	}
}

func TestSparseDefaultNearsTheOptimumInAnyUnits(t *testing.T) {
	const dim = 600
	pairs := randomPairs(rand.New(rand.NewPCG(3, 4)), 3000, dim-1)
	penalty := sgd.Penalty{L2: 1e-3}
	best := optimize(t, sgd.Penalize(pairs, penalty), make([]float64, dim), sgd.SVRG{}, &sgd.Settings{Epochs: 60}).Loss
	for _, unit := range []float64{1, 1e-6, 1e6} {
		scaled, start := slices.Clone(pairs), make([]float64, dim)
		for i := range scaled {
			scaled[i].y *= unit
		}
		start[dim-1] = unit // no term reads it
		result := optimize(t, sgd.Penalize(scaled, penalty), start, nil, &sgd.Settings{Epochs: 30})
		if gap := result.Loss/(unit*unit)/best - 1; !(gap < 0.01) || result.Solution[dim-1] != 0 {
			t.Errorf("unit %v: the gap is %v, and the unread parameter %v", unit, gap, result.Solution[dim-1])
		}
	}
}

func BenchmarkSparseObjective(b *testing.B) {
	const n, dim, epochs = 200_000, 100_000, 5
	obj := sgd.Penalize(randomPairs(rand.New(rand.NewPCG(1, 2)), n, dim), sgd.Penalty{L1: 1e-6, L2: 1e-6})
	for name, schedule := range map[string]sgd.StepSchedule{"plain": sgd.Constant(0.01), "nil": nil} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				optimize(b, obj, make([]float64, dim), schedule, &sgd.Settings{Epochs: epochs})
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*epochs*n), "ns/row")
		})
	}
}
