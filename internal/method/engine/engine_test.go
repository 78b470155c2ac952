package engine_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

// batchRecorder notes the batch of each step, which has a key other than 0.
type batchRecorder struct {
	sgdtest.Points
	batches [][]int
}

func (r *batchRecorder) AddBatchGradient(grad, theta []float64, rows []int, key uint64) float64 {
	if key != 0 {
		r.batches = append(r.batches, slices.Clone(rows))
	}
	return 0
}

func drawBatches(t testing.TB, n int, schedule sgd.StepSchedule, settings sgd.Settings) [][]int {
	recorder := &batchRecorder{Points: make(sgdtest.Points, n)}
	optimize(t, recorder, []float64{0}, schedule, &settings)
	return recorder.batches
}

func TestSampling(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		n, size := rapid.IntRange(1, 60).Draw(r, "n"), rapid.IntRange(1, 70).Draw(r, "size")
		settings := sgd.Settings{Epochs: 3, BatchSize: size, Seed: rapid.Uint64().Draw(r, "seed")}
		all := make([]int, n)
		for i := range all {
			all[i] = i
		}
		shuffled := drawBatches(t, n, sgd.Constant(1), settings)
		if other := drawBatches(t, n, sgd.DoG{}, settings); !slices.EqualFunc(shuffled, other, slices.Equal) {
			r.Fatalf("two schedules got %v and %v", shuffled, other)
		}
		rows := slices.Concat(shuffled...)
		for epoch := range slices.Chunk(rows, n) {
			if !slices.Equal(slices.Sorted(slices.Values(epoch)), all) || len(shuffled) != 3*((n+size-1)/size) {
				r.Fatalf("shuffled batches are %v", shuffled)
			}
		}
		if n > 20 && slices.Equal(rows[:n], rows[n:2*n]) {
			r.Fatal("two epochs have one order")
		}
		settings.Sampling = sgd.InOrder
		if got := drawBatches(t, n, sgd.Constant(1), settings); !slices.EqualFunc(got, slices.Repeat(slices.Collect(slices.Chunk(all, size)), 3), slices.Equal) {
			r.Fatalf("batches in order are %v", got)
		}
		settings.Sampling = sgd.Independent
		for _, batch := range drawBatches(t, n, sgd.Constant(1), settings) {
			if len(batch) != size {
				r.Fatalf("an independent batch is %v", batch)
			}
		}
		settings.Sampling, settings.BatchSize = sgd.FullBatch, 0
		if got := drawBatches(t, n, sgd.Constant(1), settings); !slices.EqualFunc(got, [][]int{all, all, all}, slices.Equal) {
			r.Fatalf("full batches are %v", got)
		}
	})
}

func TestDrawsAreUniform(t *testing.T) {
	for sampling, outcomes := range map[sgd.Sampling]int{sgd.Shuffled: 24, sgd.Independent: 256} {
		const draws = 25_600
		counts := map[[4]int]float64{}
		for _, batch := range drawBatches(t, 4, sgd.Constant(1), sgd.Settings{Iterations: draws, BatchSize: 4, Sampling: sampling}) {
			counts[[4]int(batch)]++
		}
		chi2, expected := 0.0, draws/float64(outcomes)
		for _, count := range counts {
			chi2 += (count - expected) * (count - expected) / expected
		}
		if k := float64(outcomes - 1); len(counts) != outcomes || chi2 > k+5*math.Sqrt(2*k) {
			t.Errorf("sampling %d: %d outcomes, χ² = %.1f", sampling, len(counts), chi2)
		}
	}
}

func TestShortBatchHasItsOwnMean(t *testing.T) {
	result := optimize(t, sgdtest.Points{{1}, {3}, {8}}, []float64{0}, sgd.Constant(1), &sgd.Settings{Epochs: 1, BatchSize: 2, Sampling: sgd.InOrder})
	sgdtest.Close(t, "Final, Average, Passes", []float64{result.Final[0], result.Average[0], result.Passes}, []float64{8, 1, 1}, 1e-15)
}

// textbook has x ~ N(0, 1) and P(y = 1) = logistic(0.1 + 2x).
func textbook(seed uint64, n int) sgdtest.Regression {
	rng := rand.New(rand.NewPCG(seed, 2))
	h := sgdtest.Regression{X: make([][]float64, n), Y: make([]float64, n), Loss: sgdtest.Logistic}
	for i := range n {
		h.X[i] = []float64{rng.NormFloat64()}
		if rng.Float64() < 1/(1+math.Exp(-0.1-2*h.X[i][0])) {
			h.Y[i] = 1
		}
	}
	return h
}

func TestTextbookCaseNeverDiverges(t *testing.T) {
	obj := textbook(1, 10_000)
	for seed := range uint64(100) {
		for _, settings := range []sgd.Settings{{Iterations: 1000}, {Iterations: 1000, BatchSize: 10}, {Iterations: 1 + int(seed%7)}} {
			settings.Seed = seed
			result := optimize(t, obj, []float64{0, 1}, sgd.RobbinsMonro{Scale: 10}, &settings)
			if settings.BatchSize == 10 && floats.Distance(result.Final, []float64{0.1, 2}, 2) > 0.5 {
				t.Errorf("seed %d ends at %v", seed, result.Final)
			}
		}
	}
}

func TestPreconditioners(t *testing.T) {
	hessian := mat.NewSymDense(2, []float64{100, 9, 9, 1})
	optimum := mat.NewVecDense(2, []float64{1, -2})
	obj := sgd.Func(1, func(grad, theta []float64, _ int) float64 {
		var e, g mat.VecDense
		e.SubVec(mat.NewVecDense(2, theta), optimum)
		g.MulVec(hessian, &e)
		floats.Add(grad, g.RawVector().Data)
		return mat.Dot(&e, &g) / 2
	})
	dense, err := sgd.NewDensePreconditioner(hessian)
	if err != nil {
		t.Fatal(err)
	}
	result := optimize(t, obj, []float64{0, 0}, sgd.Constant(1), &sgd.Settings{Iterations: 1, Preconditioner: dense})
	sgdtest.Close(t, "one Newton step", result.Final, []float64{1, -2}, 1e-13)
	result = optimize(t, obj, []float64{0, 0}, sgd.Constant(1), &sgd.Settings{Iterations: 1, Preconditioner: sgd.DiagonalPreconditioner{100, 1}})
	sgdtest.Close(t, "one Jacobi step", result.Final, []float64{0.82, 7}, 1e-13)
	if _, err := sgd.NewDensePreconditioner(mat.NewSymDense(2, []float64{1, 2, 2, 1})); err == nil {
		t.Error("an indefinite matrix was accepted")
	}
}
