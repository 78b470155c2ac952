package sgd_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/sgd/sgd"
)

// points is the objective with fᵢ(θ) = ½‖θ − xᵢ‖², whose optimum is their mean.
type points [][]float64

func (p points) Size() int { return len(p) }

func (p points) AddGradient(grad, theta []float64, i int) (loss float64) {
	for j, x := range p[i] {
		grad[j] += theta[j] - x
		loss += (theta[j] - x) * (theta[j] - x) / 2
	}
	return loss
}

func (p points) mean() []float64 {
	mean := make([]float64, len(p[0]))
	for _, x := range p {
		floats.AddScaled(mean, 1/float64(len(p)), x)
	}
	return mean
}

func randomPoints(seed uint64, n, dim int) points {
	rng := rand.New(rand.NewPCG(seed, 1))
	p := make(points, n)
	for i := range p {
		for j := range dim {
			p[i] = append(p[i], float64(j+1)+rng.NormFloat64())
		}
	}
	return p
}

// byHand is a linear model as a user would write it, with the intercept first.
type byHand struct {
	x    [][]float64
	y    []float64
	loss func(z, y float64) (value, slope float64)
}

func (h byHand) Size() int { return len(h.y) }

func (h byHand) AddGradient(grad, theta []float64, i int) float64 {
	value, slope := h.loss(theta[0]+floats.Dot(theta[1:], h.x[i]), h.y[i])
	grad[0] += slope
	floats.AddScaled(grad[1:], slope, h.x[i])
	return value
}

func (h byHand) zeros() []float64 { return make([]float64, len(h.x[0])+1) }

func logisticByHand(z, y float64) (value, slope float64) {
	return max(z, 0) + math.Log1p(math.Exp(-math.Abs(z))) - y*z, 1/(1+math.Exp(-z)) - y
}

func squaredByHand(z, y float64) (value, slope float64) { return (z - y) * (z - y) / 2, z - y }

// textbook has x ~ N(0, 1) and P(y = 1) = logistic(0.1 + 2x).
func textbook(seed uint64, n int) byHand {
	rng := rand.New(rand.NewPCG(seed, 2))
	h := byHand{make([][]float64, n), make([]float64, n), logisticByHand}
	for i := range n {
		h.x[i] = []float64{rng.NormFloat64()}
		if rng.Float64() < 1/(1+math.Exp(-0.1-2*h.x[i][0])) {
			h.y[i] = 1
		}
	}
	return h
}

func mustOptimize(t testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	t.Helper()
	result, err := sgd.Optimize(t.Context(), obj, start, schedule, settings)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantClose(t testing.TB, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || !floats.EqualApprox(got, want, tolerance) {
		t.Errorf("%s = %v, want %v within %g", what, got, want, tolerance)
	}
}

func wantSameRun(t testing.TB, got, want *sgd.Result) {
	t.Helper()
	if !slices.Equal(got.Final, want.Final) || !slices.Equal(got.Average, want.Average) || !slices.Equal(got.Solution, want.Solution) || got.Iterations != want.Iterations {
		t.Errorf("runs differ:\n got %+v\nwant %+v", got, want)
	}
}

func TestAverages(t *testing.T) {
	const steps = 50
	rate := sgd.RobbinsMonro{Scale: 0.7, Offset: 1, Power: 0.6}
	for _, test := range []struct {
		averaging sgd.Averaging
		weight    func(t int) float64
	}{
		{nil, rate.At},
		{sgd.WeightedAverage{}, rate.At},
		{sgd.UniformAverage{}, func(int) float64 { return 1 }},
		{sgd.TailAverage{From: 41}, func(t int) float64 { return float64(t / 41) }},
		{&sgd.TailAverage{}, func(t int) float64 { return float64(t / 26) }},
		{sgd.PolynomialAverage{Power: 2}, func(t int) float64 { return float64(t * (t + 1)) }},
		{sgd.ExponentialAverage{Decay: 0.9}, func(t int) float64 { return math.Pow(0.9, -float64(t)) }},
	} {
		for _, dim := range []int{2, 20} {
			for _, schedule := range []sgd.StepSchedule{rate, ownSchedule{rate}} {
				obj := randomPoints(1, 7, dim)
				theta, average, total := make([]float64, dim), make([]float64, dim), 0.0
				for step := 1; step <= steps; step++ {
					floats.AddScaled(average, test.weight(step), theta)
					total += test.weight(step)
					grad := make([]float64, dim)
					obj.AddGradient(grad, theta, (step-1)%7)
					floats.AddScaled(theta, -rate.At(step), grad)
				}
				floats.Scale(1/total, average)
				result := mustOptimize(t, obj, make([]float64, dim), schedule, &sgd.Settings{Iterations: steps, Sampling: sgd.InOrder, Averaging: test.averaging})
				wantClose(t, "Final", result.Final, theta, 1e-13)
				wantClose(t, fmt.Sprintf("%#v", test.averaging), result.Average, average, 1e-13)
			}
		}
	}
	if result := mustOptimize(t, randomPoints(1, 7, 1), []float64{0}, rate, &sgd.Settings{Iterations: 5, Averaging: sgd.NoAverage{}}); result.Average != nil {
		t.Errorf("NoAverage gave %v", result.Average)
	}
}

// ownSchedule is plain SGD as a user would write it, with no optional method.
type ownSchedule struct{ rate sgd.Rate }

func (s ownSchedule) Start(int) (sgd.Stepper, error) { return s, nil }

func (s ownSchedule) Step(theta, grad []float64, t int) float64 {
	floats.AddScaled(theta, -s.rate.At(t), grad)
	return s.rate.At(t)
}

// batchRecorder notes the batch of each step, which has a key other than 0.
type batchRecorder struct {
	points
	batches [][]int
}

func (r *batchRecorder) AddBatchGradient(grad, theta []float64, rows []int, key uint64) float64 {
	if key != 0 {
		r.batches = append(r.batches, slices.Clone(rows))
	}
	return 0
}

func drawBatches(t testing.TB, n int, schedule sgd.StepSchedule, settings sgd.Settings) [][]int {
	recorder := &batchRecorder{points: make(points, n)}
	mustOptimize(t, recorder, []float64{0}, schedule, &settings)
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
	result := mustOptimize(t, points{{1}, {3}, {8}}, []float64{0}, sgd.Constant(1), &sgd.Settings{Epochs: 1, BatchSize: 2, Sampling: sgd.InOrder})
	wantClose(t, "Final, Average, Passes", []float64{result.Final[0], result.Average[0], result.Passes}, []float64{8, 1, 1}, 1e-15)
}

// With fᵢ = |θ − xᵢ| subgradients are no longer than 1, and the optimum is the median.
func TestBoundOnTheWeightedAverage(t *testing.T) {
	x := slices.Sorted(slices.Values(slices.Concat(randomPoints(3, 101, 1)...)))
	obj := sgd.Func(len(x), func(grad, theta []float64, i int) float64 {
		grad[0] += math.Copysign(1, theta[0]-x[i])
		return math.Abs(theta[0] - x[i])
	})
	const start, seeds = 6.0, 100
	for _, rate := range []sgd.Rate{sgd.Constant(0.05), sgd.RobbinsMonro{Scale: 2, Power: 0.5}, sgd.RobbinsMonro{Scale: 3}} {
		for _, steps := range []int{10, 300, 3000} {
			var sum, squares, excess float64
			for step := 1; step <= steps; step++ {
				sum, squares = sum+rate.At(step), squares+rate.At(step)*rate.At(step)
			}
			for seed := range uint64(seeds) {
				result := mustOptimize(t, obj, []float64{start}, rate, &sgd.Settings{Iterations: steps, Sampling: sgd.Independent, Seed: seed})
				excess += (sgd.Value(obj, result.Average) - sgd.Value(obj, x[50:51])) / seeds
			}
			if bound := ((start-x[50])*(start-x[50]) + squares) / (2 * sum); excess > bound || excess <= 0 {
				t.Errorf("%#v, %d steps: F − F* = %.4g, bound %.4g", rate, steps, excess, bound)
			}
		}
	}
}

func TestFinalErrorFallsLikeOneOverT(t *testing.T) {
	obj := randomPoints(4, 200, 2)
	var logT, logError []float64
	for _, steps := range []int{100, 1000, 10_000} {
		var sum float64
		for seed := range uint64(200) {
			result := mustOptimize(t, obj, []float64{5, -5}, sgd.RobbinsMonro{Scale: 2}, &sgd.Settings{Iterations: steps, Sampling: sgd.Independent, Seed: seed})
			sum += math.Pow(floats.Distance(result.Final, obj.mean(), 2), 2)
		}
		logT, logError = append(logT, math.Log(float64(steps))), append(logError, math.Log(sum))
	}
	if _, slope := stat.LinearRegression(logT, logError, nil, false); math.Abs(slope+1) > 0.08 {
		t.Errorf("the mean squared error falls like t^%.3f", slope)
	}
}

func TestTextbookCaseNeverDiverges(t *testing.T) {
	obj := textbook(1, 10_000)
	for seed := range uint64(100) {
		for _, settings := range []sgd.Settings{{Iterations: 1000}, {Iterations: 1000, BatchSize: 10}, {Iterations: 1 + int(seed%7)}} {
			settings.Seed = seed
			result := mustOptimize(t, obj, []float64{0, 1}, sgd.RobbinsMonro{Scale: 10}, &settings)
			if settings.BatchSize == 10 && floats.Distance(result.Final, []float64{0.1, 2}, 2) > 0.5 {
				t.Errorf("seed %d ends at %v", seed, result.Final)
			}
		}
	}
}

func TestDivergence(t *testing.T) {
	tiny := points{{1e-9}, {3e-9}}
	for name, test := range map[string]struct {
		obj      sgd.Objective
		schedule sgd.StepSchedule
		steps    int
	}{
		"to infinity":        {randomPoints(1, 50, 1), sgd.Constant(3), 5000},
		"finite":             {randomPoints(1, 50, 1), sgd.Constant(2.2), 100},
		"in the last step":   {randomPoints(1, 50, 1), sgd.Constant(1e6), 1},
		"at a tiny scale":    {tiny, sgd.Constant(2.2), 60},
		"with momentum":      {randomPoints(1, 50, 1), sgd.Momentum{Rate: sgd.Constant(5), Gamma: 0.9}, 300},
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
	obj := randomPoints(1, 50, 1)
	result, err := sgd.Optimize(t.Context(), obj, []float64{9}, late, &sgd.Settings{Iterations: 5000})
	if !errors.Is(err, sgd.ErrDiverged) {
		t.Fatal(err)
	}
	wantClose(t, "the solution before a late blow-up", result.Solution, obj.mean(), 0.2)

	// One step throws a variance so far that its gradient vanishes, while F rises like its logarithm.
	variance := sgd.Func(1, func(g, v []float64, _ int) float64 {
		g[0] += 1/v[0] - 2/(v[0]*v[0])
		return math.Log(v[0]) + 2/v[0]
	})
	if result, err := sgd.Optimize(t.Context(), variance, []float64{1}, sgd.Constant(1e6), &sgd.Settings{Iterations: 100}); !errors.Is(err, sgd.ErrDiverged) {
		t.Errorf("a variance that ran off gave %+v, %v", result, err)
	}

	// Wandering away from an exact optimum is no blow-up.
	mustOptimize(t, points{{3}}, []float64{3 + 1e-12}, sgd.Adam{Rate: sgd.Constant(0.1), Epsilon: 1e-20}, &sgd.Settings{Iterations: 3})
}

func TestStopping(t *testing.T) {
	obj, start := randomPoints(5, 100, 3), make([]float64, 3)
	optimum := sgd.Value(obj, obj.mean())
	for _, test := range []struct {
		settings sgd.Settings
		steps    int
	}{{sgd.Settings{Iterations: 70, Epochs: 2}, 70}, {sgd.Settings{Iterations: 700, Epochs: 2, BatchSize: 30}, 8}, {sgd.Settings{Epochs: math.MaxInt, Iterations: 3}, 3}} {
		if result := mustOptimize(t, obj, start, sgd.Constant(0.1), &test.settings); result.Iterations != test.steps || result.Stop != sgd.BudgetSpent {
			t.Errorf("%+v: got %+v", test.settings, result)
		}
	}
	for _, tolerance := range []float64{0, 1e-2, 1e-6} {
		result := mustOptimize(t, obj, start, sgd.RobbinsMonro{Scale: 1.5}, &sgd.Settings{Tolerance: tolerance})
		if tolerance == 0 {
			tolerance = 1e-4
		}
		if gap := sgd.Value(obj, result.Solution)/optimum - 1; gap > tolerance || result.Stop != sgd.Converged || math.Abs(gap-result.Gap) > tolerance/5 {
			t.Errorf("tolerance %g: the gap is %g in %+v", tolerance, gap, result)
		}
	}
	if result := mustOptimize(t, points{{3}}, []float64{0}, sgd.Constant(0.1), nil); result.Stop != sgd.Converged || math.Abs(result.Solution[0]-3) > 1e-4 {
		t.Errorf("with F* = 0: %+v", result)
	}

	// A rate so small that F hardly moves has not converged.
	if result, err := sgd.Optimize(t.Context(), obj, start, sgd.Constant(1e-13), nil); !errors.Is(err, sgd.ErrNotConverged) || result.Gap < 1 {
		t.Errorf("a tiny rate gave %+v, %v", result, err)
	}
	if result := mustOptimize(t, obj, start, sgd.Constant(1e-13), &sgd.Settings{Epochs: 30, Tolerance: 1e-3}); result.Stop != sgd.BudgetSpent {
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
			return points{{1}}.AddGradient(grad, theta, 0)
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

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if r := recover(); r != "row 900" {
			t.Errorf("recovered %v", r)
		}
	}()
	obj := sgd.Func(1000, func(_, _ []float64, i int) float64 {
		if i == 900 {
			panic("row 900")
		}
		return 0
	})
	mustOptimize(t, obj, []float64{0}, sgd.Constant(1), &sgd.Settings{Iterations: 1, Sampling: sgd.FullBatch, Workers: 4})
}

func TestAnyWorkerCountGivesTheSameBits(t *testing.T) {
	obj := textbook(2, 3000)
	rapid.Check(t, func(r *rapid.T) {
		settings := sgd.Settings{Iterations: 4, BatchSize: rapid.IntRange(1, 3000).Draw(r, "batch")}
		schedule := rapid.SampledFrom([]sgd.StepSchedule{sgd.Constant(0.5), sgd.Prodigy{}}).Draw(r, "schedule")
		want := mustOptimize(t, obj, obj.zeros(), schedule, &settings)
		settings.Workers = rapid.IntRange(2, 7).Draw(r, "workers")
		wantSameRun(t, mustOptimize(t, obj, obj.zeros(), schedule, &settings), want)
	})
	wantSameRun(t, mustOptimize(t, obj, obj.zeros(), nil, &sgd.Settings{Workers: 3}), mustOptimize(t, obj, obj.zeros(), nil, nil))
}

func TestStepsDoNotAllocate(t *testing.T) {
	obj := sgd.Penalize(randomPoints(1, 640, 12), sgd.Penalty{L1: 0.1, L2: 0.1})
	for name, schedule := range everySchedule() {
		allocations := func(steps int) float64 {
			return testing.AllocsPerRun(2, func() {
				mustOptimize(t, obj, make([]float64, 12), schedule, &sgd.Settings{Iterations: steps, BatchSize: 20})
			})
		}
		if short, long := allocations(400), allocations(1200); long > short+20 {
			t.Errorf("%s: %v allocations in 400 steps, %v in 1200", name, short, long)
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
	result := mustOptimize(t, obj, []float64{0, 0}, sgd.Constant(1), &sgd.Settings{Iterations: 1, Preconditioner: dense})
	wantClose(t, "one Newton step", result.Final, []float64{1, -2}, 1e-13)
	result = mustOptimize(t, obj, []float64{0, 0}, sgd.Constant(1), &sgd.Settings{Iterations: 1, Preconditioner: sgd.DiagonalPreconditioner{100, 1}})
	wantClose(t, "one Jacobi step", result.Final, []float64{0.82, 7}, 1e-13)
	if _, err := sgd.NewDensePreconditioner(mat.NewSymDense(2, []float64{1, 2, 2, 1})); err == nil {
		t.Error("an indefinite matrix was accepted")
	}
}

func TestInputsAreNotChanged(t *testing.T) {
	start, settings := []float64{7, 7}, sgd.Settings{}
	mustOptimize(t, sgd.Penalize(randomPoints(1, 9, 2), sgd.Penalty{Upper: []float64{0, 0}}), start, nil, &settings)
	if start[0] != 7 || fmt.Sprint(settings) != fmt.Sprint(sgd.Settings{}) {
		t.Errorf("start %v, settings %+v", start, settings)
	}
}

func TestBadInput(t *testing.T) {
	good, nan := points{{1, 2}, {3, 4}}, math.NaN()
	dense, _ := sgd.NewDensePreconditioner(mat.NewSymDense(2, []float64{2, 1, 1, 2}))
	project := sgd.Penalize(good, sgd.Penalty{Project: func([]float64) {}})
	rate := sgd.Constant(0.1)
	for _, test := range []struct {
		want     string
		obj      sgd.Objective
		start    []float64
		schedule sgd.StepSchedule
		settings sgd.Settings
	}{
		{want: "objective is nil", obj: (*byHand)(nil)},
		{want: "objective is nil", obj: sgd.Penalize(nil, sgd.Penalty{})},
		{want: "no rows", obj: points{}},
		{want: "θ is empty", start: []float64{}},
		{want: "NaN in parameter 1", start: []float64{0, nan}},
		{want: "row 2 has NaN in parameter 1", obj: append(good, []float64{1, nan})},
		{want: "row 2 has -Inf in parameter 0", obj: append(good, []float64{math.Inf(1), 1}), schedule: rate},
		{want: "Settings.Epochs is -1", settings: sgd.Settings{Epochs: -1}},
		{want: "Settings.Tolerance is NaN", settings: sgd.Settings{Tolerance: nan}},
		{want: "Settings.Sampling is 9", settings: sgd.Settings{Sampling: 9}},
		{want: "Settings.BatchSize", settings: sgd.Settings{Sampling: sgd.FullBatch, BatchSize: 1}},
		{want: "Settings.LocalSteps", settings: sgd.Settings{LocalSteps: 3}},
		{want: "ExponentialAverage.Decay", settings: sgd.Settings{Averaging: sgd.ExponentialAverage{}}},
		{want: "Constant rate is 0", schedule: sgd.Constant(0)},
		{want: "RobbinsMonro.Power", schedule: sgd.RobbinsMonro{Scale: 1, Power: 2}},
		{want: "Momentum.Rate is required", schedule: sgd.Momentum{}},
		{want: "Momentum.Gamma is 1", schedule: sgd.Momentum{Rate: rate, Gamma: 1}},
		{want: "Adam.Betas[1]", schedule: sgd.Adam{Rate: rate, Betas: [2]float64{0.9, 1}}},
		{want: "CosineDecay.From", schedule: sgd.Prodigy{Rate: sgd.Warmup{Rate: sgd.CosineDecay{}}}},
		{want: "rate at step 3 is -1", schedule: sgd.RateFunc(func(t int) float64 { return float64(2 - t) })},
		{want: "Penalty.L2 is -1", obj: sgd.Penalize(good, sgd.Penalty{L2: -1})},
		{want: "Penalty.Scale has 1 values for 2", obj: sgd.Penalize(good, sgd.Penalty{Scale: []float64{1}})},
		{want: "leave parameter 1 no value", obj: sgd.Penalize(good, sgd.Penalty{Lower: []float64{0, 2}, Upper: []float64{1, 1}})},
		{want: "cannot be combined", obj: sgd.Penalize(project, sgd.Penalty{L1: 1})},
		{want: "differ by coordinate", obj: project, schedule: sgd.Adam{Rate: rate}},
		{want: "not a ProximalStepper", obj: project, schedule: ownSchedule{rate}},
		{want: "use a DiagonalPreconditioner", obj: sgd.Penalize(good, sgd.Penalty{L1: 1}), schedule: rate, settings: sgd.Settings{Preconditioner: dense}},
		{want: "is for 1 parameters", schedule: rate, settings: sgd.Settings{Preconditioner: sgd.DiagonalPreconditioner{1}}},
		{want: "DiagonalPreconditioner[1] is 0", schedule: rate, settings: sgd.Settings{Preconditioner: sgd.DiagonalPreconditioner{1, 0}}},
	} {
		if test.obj == nil {
			test.obj = good
		}
		if test.start == nil {
			test.start = []float64{0, 0}
		}
		if _, err := sgd.Optimize(t.Context(), test.obj, test.start, test.schedule, &test.settings); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error with %q", err, test.want)
		}
	}
	if _, err := sgd.Optimize(t.Context(), nil, []float64{0}, nil, nil); err == nil || !math.IsNaN(sgd.Value(nil, []float64{0})) {
		t.Error("a nil objective was accepted")
	}
}

func modelOf[Model any](t testing.TB, obj interface {
	Model(theta []float64) (Model, error)
}, theta []float64) Model {
	t.Helper()
	model, err := obj.Model(theta)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func TestModelOfABadTheta(t *testing.T) {
	data := sgd.Data{X: mat.NewDense(3, 1, []float64{1, 2, 4}), Y: []float64{1, 2, 3}}
	line, _ := sgd.LeastSquares{}.Objective(data)
	net, _ := sgd.Network{Hidden: []int{}}.Objective(data)
	for want, theta := range map[string][]float64{"θ has 1 values": {1}, "NaN in parameter 1": {0, math.NaN()}} {
		_, lineErr := line.Model(theta)
		_, netErr := net.Model(theta)
		if !strings.Contains(fmt.Sprint(lineErr), want) || !strings.Contains(fmt.Sprint(netErr), want) {
			t.Errorf("got %v and %v, want errors with %q", lineErr, netErr, want)
		}
	}
}
