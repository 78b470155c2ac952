package engine_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

// jittered is pairRows, but for a key that may move a up by one.
type jittered struct{ pairs pairRows }

func (j jittered) row(i int, key uint64) pairRows {
	row := slices.Clone(j.pairs[i : i+1])
	row[0].a += int(key >> (i % 64) & 1)
	return row
}

func (j jittered) Size() int { return len(j.pairs) }
func (j jittered) AddGradient(grad, theta []float64, i int) float64 {
	return j.pairs.AddGradient(grad, theta, i)
}

func (j jittered) AddBatchGradient(grad, theta []float64, rows []int, key uint64) (loss float64) {
	if grad == nil {
		grad = make([]float64, len(theta))
	}
	for _, i := range rows {
		loss += j.row(i, key).AddGradient(grad, theta, 0)
	}
	return loss
}

func (j jittered) Spans(dst [][2]int, rows []int, key uint64) [][2]int {
	for _, i := range rows {
		row := j.row(i, key)[0]
		dst = append(dst, [2]int{row.a, row.a + 1}, [2]int{max(row.b-i%4, 0), row.b + 1})
	}
	return dst
}

// spanned has each term pull the parameters of its spans towards 1.
type spanned [][][2]int

func (s spanned) Size() int { return len(s) }

func (s spanned) AddGradient(grad, theta []float64, i int) (loss float64) {
	for _, span := range s[i] {
		for j := max(span[0], 0); j < min(span[1], len(theta)); j++ {
			grad[j] += theta[j] - 1
			loss += (theta[j] - 1) * (theta[j] - 1) / 2
		}
	}
	return loss
}

func (s spanned) Spans(dst [][2]int, rows []int, _ uint64) [][2]int {
	for _, i := range rows {
		dst = append(dst, s[i]...)
	}
	return dst
}

var lazyAdam = sgd.Adam{Rate: sgd.Constant(0.01), Lazy: true}

func TestLazyAdamFollowsItsFormula(t *testing.T) {
	const dim, n, batch = 1024, 60, 3
	rng, terms := rand.New(rand.NewPCG(1, 2)), make(spanned, n)
	for i := range terms {
		for range 3 { // they overlap, cross words of 64, and may be empty
			from := sgdtest.Pick(rng, rng.IntN(dim), rng.IntN(dim/64)*64)
			terms[i] = append(terms[i], [2]int{from, min(from+sgdtest.Pick(rng, 0, 1, 64, rng.IntN(200)), dim)})
		}
	}
	theta, m, v := make([]float64, dim), make([]float64, dim), make([]float64, dim)
	got := optimize(t, terms, theta, lazyAdam, &sgd.Settings{Epochs: 1, BatchSize: batch, Sampling: sgd.InOrder})
	for step := 1; step <= n/batch; step++ {
		grad := make([]float64, dim)
		for k := range batch {
			terms.AddGradient(grad, theta, (step-1)*batch+k)
		}
		for j, g := range grad {
			if g /= batch; g != 0 {
				m[j], v[j] = 0.9*m[j]+0.1*g, 0.999*v[j]+0.001*g*g
				theta[j] -= 0.01 * m[j] / (1 - math.Pow(0.9, float64(step))) / (math.Sqrt(v[j]/(1-math.Pow(0.999, float64(step)))) + 1e-8)
			}
		}
	}
	sgdtest.Close(t, "θ", got.Final, theta, 1e-12)
}

func TestDeferredPenaltiesLeadToTheOptimum(t *testing.T) {
	const dim = 300
	pairs, start := randomPairs(rand.New(rand.NewPCG(3, 4)), 1500, dim-1), slices.Repeat([]float64{1}, dim)
	lower := slices.Repeat([]float64{-0.1}, dim)
	for _, penalty := range []sgd.Penalty{{L2: 1e-2}, {L2: 1e-3, L1: 3e-3}, {L2: 1e-2, Lower: lower}} {
		obj := sgd.Penalize(pairs, penalty)
		best := optimize(t, obj, start, sgd.SVRG{}, &sgd.Settings{Epochs: 100}).Loss
		for _, schedule := range []sgd.StepSchedule{sgd.AdaGrad{Rate: sgd.Constant(0.3)}, lazyAdam} {
			result := optimize(t, obj, start, schedule, &sgd.Settings{Epochs: 100, BatchSize: 4, Averaging: sgd.TailAverage{}})
			if gap := result.Loss/best - 1; !(gap < 2e-3) || result.Solution[dim-1] != 0 {
				t.Errorf("%T, L1 %v: the gap is %v, and the unread parameter %v", schedule, penalty.L1, gap, result.Solution[dim-1])
			}
		}
	}
}

func TestAdaGradWithAnL2LeavesTheRestAlone(t *testing.T) {
	pairs := pairRows{{0, 1, 5}, {2, 3, 5}}
	result := optimize(t, sgd.Penalize(pairs, sgd.Penalty{L2: 1}), []float64{1, 1, 1, 1}, sgd.AdaGrad{Rate: sgd.Constant(0.1)},
		&sgd.Settings{Iterations: 1, Sampling: sgd.InOrder})
	sgdtest.Close(t, "θ", result.Final, []float64{1.1, 0.9, 1, 1}, 1e-8)
}

func TestRestingStepsResume(t *testing.T) {
	pairs, start := randomPairs(rand.New(rand.NewPCG(3, 4)), 50, 40), make([]float64, 41)
	penalty, adaGrad := sgd.Penalty{L2: 0.01}, sgd.AdaGrad{Rate: sgd.Constant(0.1)}
	for name, c := range map[string]struct {
		before, after sgd.Objective
		schedule      sgd.StepSchedule
	}{
		"lazy Adam": {jittered{pairs}, jittered{pairs}, lazyAdam}, "AdaGrad": {pairs, pairs, adaGrad},
		"AdaGrad that was dense": {struct{ sgd.Objective }{pairs}, pairs, adaGrad},
	} {
		saved := new(sgdtest.Checkpoints)
		want := optimize(t, sgd.Penalize(c.before, penalty), start, c.schedule, &sgd.Settings{Epochs: 4, Checkpoint: saved})
		saved.Saved[0] = saved.Saved[0][:len(saved.Saved[0])/2]
		got := optimize(t, sgd.Penalize(c.after, penalty), start, c.schedule, &sgd.Settings{Epochs: 4, Checkpoint: saved})
		if !slices.Equal(got.Final, want.Final) || !slices.Equal(got.Average, want.Average) {
			t.Errorf("%s: resumed to %v, want %v", name, got.Final, want.Final)
		}
	}
}

func TestLazyAdamRefuses(t *testing.T) {
	pairs := pairRows{{0, 1, 5}}
	for want, obj := range map[string]sgd.Objective{
		"what a batch reads": struct{ sgd.Objective }{pairs}, "Project": sgd.Penalize(pairs, sgd.Penalty{Project: func([]float64) {}}),
		"from 1 up to 3": spanned{{{1, 3}}}, "from -1": spanned{{{-1, 1}}}, "leaves out": misreported{pairs, []int{0}},
	} {
		_, err := sgd.Optimize(t.Context(), obj, []float64{0, 0}, lazyAdam, &sgd.Settings{Epochs: 2})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLazyAdamOnASparseLinearModel(t *testing.T) {
	const n, d = 1500, 100
	rng, x, y := rand.New(rand.NewPCG(1, 2)), mat.NewDense(n, d, nil), make([]float64, n)
	for i := range n {
		j := rng.IntN(d / 2)
		x.Set(i, 2*j, 1)
		y[i] = float64(rng.IntN(2+j%3) / 2)
	}
	model, data := sgd.Logistic{L2: 1e-3}, sgd.Data{X: sparse.From(x), Y: y}
	obj := sgdtest.Must(model.Objective(data))(t)
	best := optimize(t, obj, obj.Start(0), nil, nil).Loss
	if got := optimize(t, obj, obj.Start(0), lazyAdam, &sgd.Settings{Epochs: 60, BatchSize: 8}).Loss; !(got/best-1 < 2e-3) {
		t.Errorf("F is %v, want %v", got, best)
	}
}
