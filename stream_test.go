package sgd_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/store"
)

type linearStream = sgd.Stream[sgd.Data, *sgd.LinearModel]

func streamRows(data sgd.Data, from, to int) sgd.Data {
	var rows []int
	for i := from; i < to; i++ {
		rows = append(rows, i)
	}
	part, err := dataset.Select(data, rows)
	if err != nil {
		panic(err)
	}
	return part
}

func streamFeed[C, M any](t testing.TB, s *sgd.Stream[C, M], chunk C) {
	t.Helper()
	if err := s.Feed(context.Background(), chunk); err != nil {
		t.Fatal(err)
	}
}

// streamAll feeds n rows in chunks of random sizes, reads the stream between
// them, and now and then replaces it by one resumed from a checkpoint.
func streamAll[C, M any](t *testing.T, rng *rand.Rand, open func(*sgd.Settings) (*sgd.Stream[C, M], error), settings sgd.Settings, resume bool, n int, rows func(from, to int) C) *sgd.Stream[C, M] {
	t.Helper()
	settings.Checkpoint = &store.Checkpoint{Path: filepath.Join(t.TempDir(), "stream")}
	s := stepsMust[*sgd.Stream[C, M]](t)(open(&settings))
	for from := 0; from < n; {
		to := n
		if rng != nil {
			to = min(n, from+1+rng.IntN(stepsPick(rng, 2, 30, n/2)))
			s.Average()
		}
		streamFeed(t, s, rows(from, to))
		if from = to; resume && rng.IntN(4) == 0 {
			if err := s.Checkpoint(fmt.Sprint(to)); err != nil {
				t.Fatal(err)
			}
			if s = stepsMust[*sgd.Stream[C, M]](t)(open(&settings)); s.Position() != fmt.Sprint(to) || s.Rows() != int64(to) {
				t.Fatalf("resumed at %q with %d rows, want %d", s.Position(), s.Rows(), to)
			}
		}
	}
	if err := s.Flush(context.Background()); err != nil {
		t.Fatal(err)
	}
	return s
}

func streamSame[C, M any](a, b *sgd.Stream[C, M]) bool {
	return reflect.DeepEqual(a.Current(), b.Current()) && reflect.DeepEqual(a.Average(), b.Average())
}

func streamSchedule(rng *rand.Rand) (sgd.StepSchedule, sgd.Settings) {
	return stepsPick[sgd.StepSchedule](rng, nil, nil, sgd.RobbinsMonro{Scale: 0.1, Power: 0.6}, sgd.Constant(0.02), sgd.AdaGrad{Rate: sgd.Constant(0.1)}, sgd.Adam{Rate: sgd.Constant(0.01)}, sgd.DoG{}),
		sgd.Settings{BatchSize: stepsPick(rng, 1, 1, 7, 40), ShuffleBuffer: stepsPick(rng, 0, 0, 90), Seed: rng.Uint64(),
			Averaging: stepsPick[sgd.Averaging](rng, sgd.WeightedAverage{}, sgd.ExponentialAverage{Decay: 0.9})}
}

func TestLinearStreamIsOptimizeHoweverChunked(t *testing.T) {
	const n = 600
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 3))
		classes := stepsPick(rng, 0, 2, 3)
		data, model := stepsData(rng, n, 9, classes), sgd.Linear{Loss: loss.Squared{}, L1: stepsPick(rng, 0, 0.01), L2: 0.01}
		if model.Classify = classes > 0; model.Classify {
			model.Loss = loss.Logistic{}
		}
		if rng.IntN(2) == 0 {
			data.X = sparse.From(data.X)
		}
		schedule, settings := streamSchedule(rng)
		open := func(s *sgd.Settings) (*linearStream, error) { return model.Stream(data.Layout(), schedule, s) }
		rows := func(from, to int) sgd.Data { return streamRows(data, from, to) }
		whole := streamAll(t, nil, open, settings, false, n, rows)
		if !streamSame(whole, streamAll(t, rng, open, settings, true, n, rows)) {
			t.Fatalf("seed %d, %#v, %+v: the chunks changed the bits", seed, schedule, settings)
		}
		if schedule != nil && settings.ShuffleBuffer == 0 {
			obj := stepsMust[*sgd.LinearObjective](t)(model.Objective(data))
			settings.Epochs, settings.Sampling = 1, sgd.InOrder
			result := stepsRun(t, obj, obj.Start(0), schedule, settings)
			if !reflect.DeepEqual(whole.Current(), modelOf(t, obj, result.Final)) || !reflect.DeepEqual(whole.Average(), modelOf(t, obj, result.Average)) {
				t.Fatalf("seed %d, %#v, %+v: the stream differs from Optimize", seed, schedule, settings)
			}
		}
	}
}

func TestOwnStreamIsOptimizeHoweverChunked(t *testing.T) {
	const n, dim = 600, 12
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 4))
		pairs, start, dense := newStepsPairs(rng, n, dim), make([]float64, dim), rng.IntN(2) == 0
		rows := func(from, to int) sgd.Objective {
			if dense {
				return struct{ sgd.Objective }{pairs[from:to]}
			}
			return pairs[from:to]
		}
		penalty := sgd.Penalty{L1: 0.01, L2: stepsPick(rng, 0, 0.01)}
		schedule, settings := streamSchedule(rng)
		open := func(s *sgd.Settings) (*sgd.Stream[sgd.Objective, []float64], error) {
			return sgd.NewStream(sgd.Penalize(rows(0, 0), penalty), start, schedule, s)
		}
		whole := streamAll(t, nil, open, settings, false, n, rows)
		if !streamSame(whole, streamAll(t, rng, open, settings, settings.BatchSize+settings.ShuffleBuffer == 1, n, rows)) {
			t.Fatalf("seed %d, %#v, %+v: the chunks changed the bits", seed, schedule, settings)
		}
		if schedule != nil && settings.ShuffleBuffer == 0 {
			settings.Epochs, settings.Sampling = 1, sgd.InOrder
			result := stepsRun(t, sgd.Penalize(rows(0, n), penalty), start, schedule, settings)
			if !slices.Equal(whole.Current(), result.Final) || !slices.Equal(whole.Average(), result.Average) {
				t.Fatalf("seed %d, %#v, %+v: the stream differs from Optimize", seed, schedule, settings)
			}
		}
	}
}

// streamGap returns the relative gap of a model.
func streamGap(t *testing.T, model sgd.Linear, data sgd.Data, fitted *sgd.LinearModel, optimum float64) float64 {
	model.WarmStart = fitted
	obj := stepsMust[*sgd.LinearObjective](t)(model.Objective(data))
	return (sgd.Value(obj, obj.Start(0)) - optimum) / math.Abs(optimum)
}

// streamRaw returns correlated columns in wild units, the last of them a
// Unix time, and the part of the linear predictor that they make.
func streamRaw(rng *rand.Rand, n int) (*mat.Dense, []float64) {
	const d = 6
	x, z := mat.NewDense(n, d+1, nil), make([]float64, n)
	for i := range n {
		var u float64
		for j := range d {
			u = 0.8*u + 0.6*rng.NormFloat64()
			z[i] += u * float64(j%3-1)
			x.Set(i, j, (u+float64(j*j))*math.Pow(1000, float64(j-2)))
		}
		time := rng.Float64()
		x.Set(i, d, 1.7e9+1e5*time)
		z[i] += time
	}
	return x, z
}

func TestLinearStreamNeedsOnePassAndNoTuning(t *testing.T) {
	const n = 20_000
	rng := rand.New(rand.NewPCG(1, 5))
	x, z := streamRaw(rng, n)
	for _, c := range []struct {
		model sgd.Linear
		draw  func(i int) (z, y float64)
	}{
		{sgd.Linear{Loss: loss.Squared{}}, func(i int) (float64, float64) { return 2e5 + 100*z[i], 2e5 + 100*z[i] + 10*rng.NormFloat64() }},
		{sgd.Linear{Loss: loss.Quantile{Tau: 0.5}}, func(i int) (float64, float64) {
			if i == 0 {
				return 1e-6 * z[i], 1e-3 // an outlier
			}
			return 1e-6 * z[i], 1e-6 * (z[i] + rng.NormFloat64())
		}},
		{sgd.Linear{Loss: loss.Poisson{}}, func(i int) (float64, float64) {
			mean := math.Exp(3 + z[i]/3)
			return math.Log(mean), max(0, math.Round(mean+math.Sqrt(mean)*rng.NormFloat64()))
		}},
		{sgd.Linear{Loss: loss.Logistic{}, Classify: true}, func(i int) (float64, float64) {
			return z[i] - 3, math.Copysign(1, 1/(1+math.Exp(3-z[i]))-rng.Float64())
		}},
	} {
		data, truth := sgd.Data{X: x, Y: make([]float64, n), Classes: []float64{-1, 1}}, 0.0
		for i := range n {
			var z float64
			z, data.Y[i] = c.draw(i)
			truth += c.model.Loss.Value(z, data.Y[i]) / n
		}
		for _, x := range []mat.Matrix{x, sparse.From(x)} {
			s := stepsMust[*linearStream](t)(c.model.Stream(data.Layout(), nil, nil))
			streamFeed(t, s, sgd.Data{X: x, Y: data.Y})
			if gap := streamGap(t, c.model, data, s.Average(), truth); !(gap < 0.03) {
				t.Errorf("%T on a %T: %v above the true model's loss", c.model.Loss, x, gap)
			}
		}
	}
}

func TestLinearStreamSurvivesALeapInScale(t *testing.T) {
	const n = 20_000
	rng := rand.New(rand.NewPCG(1, 20))
	x, y := mat.NewDense(n, 1, nil), make([]float64, n)
	for i := range n {
		if x.Set(i, 0, 1e-6*rng.NormFloat64()); i > 3000 {
			x.Set(i, 0, 1e3*rng.NormFloat64())
		}
		y[i] = 5 + x.At(i, 0)/1e3 + rng.NormFloat64()
	}
	s := stepsMust[*linearStream](t)(sgd.LeastSquares{}.Stream(sgd.Layout{Columns: 1}, nil, nil))
	streamFeed(t, s, sgd.Data{X: x, Y: y})
	if m := s.Average(); math.Abs(m.Coef.At(0, 0)*1e3-1) > 0.05 || math.Abs(m.Intercept[0]-5) > 0.05 {
		t.Errorf("got the slope %v and the intercept %v", m.Coef.At(0, 0), m.Intercept[0])
	}
}

func TestLinearStreamOnRealTables(t *testing.T) {
	for _, c := range []struct {
		file, target    string
		model           sgd.Linear
		optimum, within float64
	}{
		{"a9a.gz", "", sgd.Linear{Loss: loss.Logistic{}, Classify: true}, 0.324413044112, 0.01},
		{"a9a.gz", "", sgd.Linear{Loss: loss.Hinge{}, Classify: true}, 0.3517212194181, 0.01},
		{"housing.csv.gz", "median_house_value", sgd.Linear{Loss: loss.Squared{}}, 2356391279.197, 0.01},
		{"randhie.csv.gz", "mdvis", sgd.Linear{Loss: loss.Poisson{}}, -0.355178590872, 0.02},
		{"bank-additional.csv.gz", "y", sgd.Linear{Loss: loss.Logistic{}, Classify: true}, 0.1944860879779, 0.04},
		{"winequality-white.csv.gz", "quality", sgd.Linear{Loss: loss.Logistic{}, Classify: true}, 1.098046218842, 0.01},
	} {
		path, options := sgdtest.Path(t, "linear/"+c.file), &dataset.Options{Target: c.target, Missing: dataset.DropMissing}
		c.model.L2 = 1e-4
		fitted := stepsMust[*sgd.LinearModel](t)(sgd.FitChunks(context.Background(), c.model, dataset.Chunks(path, 1000, options), nil))
		gap := streamGap(t, c.model, stepsMust[sgd.Data](t)(dataset.Open(path, options)), fitted, c.optimum)
		if t.Logf("%s, %T: a gap of %.2g", c.file, c.model.Loss, gap); !(gap < c.within) {
			t.Errorf("want under %v", c.within)
		}
	}
}

// streamLogistic is logistic regression as a user would write it.
type streamLogistic struct {
	x [][]float64
	y []float64
}

func (l streamLogistic) Size() int { return len(l.y) }

func (l streamLogistic) AddGradient(grad, theta []float64, i int) float64 {
	z := floats.Dot(l.x[i], theta)
	floats.AddScaled(grad, loss.Logistic{}.Slope(z, l.y[i]), l.x[i])
	return loss.Logistic{}.Value(z, l.y[i])
}

func newStreamLogistic(rng *rand.Rand, n int, truth, scales []float64) (l streamLogistic) {
	for range n {
		x := []float64{1, rng.NormFloat64(), rng.NormFloat64()}
		x[2] += x[1] / 2
		l.y = append(l.y, math.Copysign(1, 1/(1+math.Exp(-floats.Dot(x, truth)))-rng.Float64()))
		l.x = append(l.x, floats.MulTo(x, x, scales))
	}
	return l
}

func TestOwnStreamIgnoresUnits(t *testing.T) {
	truth := []float64{0.5, 2, -1}
	for _, scales := range [][]float64{{1, 1, 1}, {1, 1e-6, 1e9}} {
		s := stepsMust[*sgd.Stream[sgd.Objective, []float64]](t)(sgd.NewStream(streamLogistic{}, make([]float64, 3), nil, nil))
		streamFeed[sgd.Objective](t, s, newStreamLogistic(rand.New(rand.NewPCG(1, 6)), 20_000, truth, scales))
		if got := floats.MulTo(make([]float64, 3), s.Average(), scales); floats.Distance(got, truth, 2) > 0.1 {
			t.Errorf("scales %v: got %v, want %v", scales, got, truth)
		}
	}
}

func TestStreamGoesOnFromAModel(t *testing.T) {
	data, model := stepsData(rand.New(rand.NewPCG(1, 7)), 20_000, 30, 2), sgd.Linear{Loss: loss.Logistic{}, Classify: true}
	s := stepsMust[*linearStream](t)(model.Stream(data.Layout(), nil, nil))
	streamFeed(t, s, data)
	model.WarmStart = s.Average()
	s = stepsMust[*linearStream](t)(model.Stream(sgd.Layout{}, nil, nil))
	if !reflect.DeepEqual(s.Average(), model.WarmStart) {
		t.Error("the stream does not start at the model")
	}
	before := 1 + streamGap(t, model, data, model.WarmStart, 1)
	streamFeed(t, s, streamRows(data, 0, 300))
	if gap := streamGap(t, model, data, s.Current(), before); gap > 0.02 || gap == 0 {
		t.Errorf("300 more rows changed the loss by %v", gap)
	}
}

func TestStreamWeightsEqualRepeats(t *testing.T) {
	data, model := stepsData(rand.New(rand.NewPCG(1, 8)), 10_000, 5, 0), sgd.Linear{Loss: loss.Squared{}, L2: 0.5}
	for _, y := range data.Y {
		data.Weights = append(data.Weights, 100*min(y, 3))
	}
	s := stepsMust[*linearStream](t)(model.Stream(data.Layout(), nil, nil))
	streamFeed(t, s, data)
	obj := stepsMust[*sgd.LinearObjective](t)(model.Objective(data))
	if gap := streamGap(t, model, data, s.Average(), stepsRun(t, obj, obj.Start(0), sgd.SAGA{}, sgd.Settings{Epochs: 10}).Loss); gap > 0.005 {
		t.Errorf("the gap is %v", gap)
	}
}

func streamWantError(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestRejectedChunkChangesNothing(t *testing.T) {
	ctx, model := context.Background(), sgd.Linear{Loss: loss.Logistic{}, Classify: true}
	data := stepsData(rand.New(rand.NewPCG(1, 9)), 50, 2, 2)
	data.Schema = &sgd.Schema{Columns: []sgd.Column{{Name: "a"}, {Name: "b"}}}
	open := func() *linearStream {
		return stepsMust[*linearStream](t)(model.Stream(data.Layout(), nil, &sgd.Settings{BatchSize: 3}))
	}
	clean, tried, x := open(), open(), mat.NewDense(2, 2, []float64{1, 2, 3, 4})
	for want, bad := range map[string]sgd.Data{
		"row 1, column 0": {X: mat.NewDense(2, 2, []float64{1, 2, math.NaN(), 4}), Y: []float64{0, 1}},
		"1e+200":          {X: mat.NewDense(2, 2, []float64{1, 2, 1e200, 4}), Y: []float64{0, 1}},
		"3 columns":       {X: mat.NewDense(1, 3, nil), Y: []float64{0}},
		"label 2":         {X: x, Y: []float64{0, 2}},
		"Data.Y":          {X: x, Y: []float64{0}},
		"negative weight": {X: x, Y: []float64{0, 1}, Weights: []float64{1, -1}},
		"Schema":          {X: x, Y: []float64{0, 1}, Schema: &sgd.Schema{Columns: []sgd.Column{{Name: "b"}, {Name: "a"}}}},
	} {
		streamWantError(t, tried.Feed(ctx, bad), want)
		streamFeed(t, tried, sgd.Data{})
		streamFeed(t, tried, data)
		streamFeed(t, clean, data)
	}
	if !streamSame(clean, tried) || clean.Rows() != tried.Rows() {
		t.Error("the rejected chunks left a trace")
	}

	own := stepsMust[*sgd.Stream[sgd.Objective, []float64]](t)(sgd.NewStream(stepsPairs{}, []float64{0, 0}, nil, &sgd.Settings{BatchSize: 2}))
	streamWantError(t, own.Feed(ctx, stepsPairs{{0, 1, 1}, {0, 1, 1}, {0, 1, math.NaN()}}), "row 2")
	streamWantError(t, own.Feed(ctx, streamLogistic{}), "stream is of")
	streamWantError(t, own.Feed(ctx, nil), "nil")
	streamWantError(t, own.Feed(ctx, sgd.Penalize(stepsPairs{}, sgd.Penalty{L2: 1})), "penalty")
	reused := stepsPairs{{0, 1, 1}}
	streamFeed[sgd.Objective](t, own, reused)
	reused[0].y = 2
	streamWantError(t, own.Feed(ctx, reused), "changed while")
	if own.Rows() != 1 || !slices.Equal(own.Current(), []float64{0, 0}) {
		t.Errorf("%d rows gave %v", own.Rows(), own.Current())
	}
}

func TestStreamRefuses(t *testing.T) {
	model, layout := sgd.Linear{Loss: loss.Logistic{}, Classify: true}, sgd.Layout{Columns: 2, Classes: []float64{0, 1}}
	checkpoint := &store.Checkpoint{Path: filepath.Join(t.TempDir(), "stream")}
	if err := stepsMust[*linearStream](t)(model.Stream(layout, nil, &sgd.Settings{Checkpoint: checkpoint})).Checkpoint("start"); err != nil {
		t.Fatal(err)
	}
	for want, c := range map[string]struct {
		layout   sgd.Layout
		schedule sgd.StepSchedule
		settings sgd.Settings
	}{
		"Layout.Columns":   {layout: sgd.Layout{Classes: layout.Classes}},
		"Layout.Classes":   {layout: sgd.Layout{Columns: 2}},
		"ascending":        {layout: sgd.Layout{Columns: 2, Classes: []float64{1, 0}}},
		"all the rows":     {layout, sgd.SVRG{}, sgd.Settings{}},
		"Steps":            {layout, sgd.Adam{Rate: sgd.LinearDecay{From: 1}}, sgd.Settings{}},
		"Settings.Epochs":  {layout, nil, sgd.Settings{Epochs: 2}},
		"TailAverage.From": {layout, nil, sgd.Settings{Averaging: sgd.TailAverage{}}},
		"its schedule":     {layout, sgd.Constant(1), sgd.Settings{Checkpoint: checkpoint}},
		"model":            {sgd.Layout{Columns: 2, Classes: []float64{0, 2}}, nil, sgd.Settings{Checkpoint: checkpoint}},
	} {
		_, err := model.Stream(c.layout, c.schedule, &c.settings)
		streamWantError(t, err, want)
	}
}

func TestDivergedStreamKeepsItsLastGoodModel(t *testing.T) {
	data, model := stepsData(rand.New(rand.NewPCG(1, 10)), 3000, 5, 0), sgd.Linear{Loss: loss.Squared{}}
	s := stepsMust[*linearStream](t)(model.Stream(data.Layout(), sgd.Constant(0.01), nil))
	streamFeed(t, s, data)
	good, wild := 1+streamGap(t, model, data, s.Average(), 1), streamRows(data, 0, 200)
	wild.X.(*mat.Dense).Scale(40, wild.X)
	for _, chunk := range []sgd.Data{wild, data} {
		if err := s.Feed(context.Background(), chunk); !errors.Is(err, sgd.ErrDiverged) {
			t.Errorf("got %v, want ErrDiverged", err)
		}
	}
	if gap := streamGap(t, model, data, s.Average(), good); !(gap < 0.1) {
		t.Errorf("the model is %v worse than before", gap)
	}
}

// streamCancelAfter is a context that ends at one of its checks.
type streamCancelAfter struct {
	context.Context
	checks *int
}

func (c streamCancelAfter) Err() error {
	if *c.checks--; *c.checks < 0 {
		return context.Canceled
	}
	return nil
}

func TestStreamCanBeReadAndCancelledWhileItIsFed(t *testing.T) {
	const n = 3000
	data, model := stepsData(rand.New(rand.NewPCG(1, 11)), n, 5, 2), sgd.Linear{Loss: loss.Logistic{}, Classify: true}
	open := func() *linearStream {
		return stepsMust[*linearStream](t)(model.Stream(data.Layout(), nil, &sgd.Settings{ShuffleBuffer: 500}))
	}
	calm, busy := open(), open()
	streamFeed(t, calm, data)

	ctx, stop := context.WithCancel(context.Background())
	var readers sync.WaitGroup
	readers.Go(func() {
		for ctx.Err() == nil {
			if _, err := busy.Average().Predict(data.X); err != nil {
				t.Error(err)
			}
			runtime.Gosched()
		}
	})
	cancelled := 0
	for ; busy.Rows() < n; cancelled++ {
		if err := busy.Feed(streamCancelAfter{ctx, new(6)}, streamRows(data, int(busy.Rows()), n)); err != nil && !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	err := busy.Flush(ctx)
	stop()
	if readers.Wait(); err != nil || cancelled < 2 || !streamSame(calm, busy) {
		t.Errorf("after %d cancellations: error %v, same bits %v", cancelled, err, streamSame(calm, busy))
	}
}

func TestExponentialAverageFollowsAChange(t *testing.T) {
	rng, ones := rand.New(rand.NewPCG(1, 12)), []float64{1, 1, 1}
	old, changed := []float64{0, 2, -1}, []float64{0, -2, 1}
	distance := func(averaging sgd.Averaging) float64 {
		s := stepsMust[*sgd.Stream[sgd.Objective, []float64]](t)(sgd.NewStream(streamLogistic{}, make([]float64, 3), sgd.Constant(0.05), &sgd.Settings{Averaging: averaging}))
		streamFeed[sgd.Objective](t, s, newStreamLogistic(rng, 8000, old, ones))
		streamFeed[sgd.Objective](t, s, newStreamLogistic(rng, 4000, changed, ones))
		return floats.Distance(s.Average(), changed, 2)
	}
	if fresh, stale := distance(sgd.ExponentialAverage{Decay: 0.998}), distance(sgd.WeightedAverage{}); fresh > 0.4 || stale < 2 {
		t.Errorf("the exponential average is %v away, and the weighted one %v", fresh, stale)
	}
}

// streamAlways is a checkpoint that is always due.
type streamAlways struct{ *store.Checkpoint }

func (streamAlways) Due(int) bool { return true }

func TestFitChunksResumesAndShuffles(t *testing.T) {
	const n, size = 2000, 250
	data := stepsData(rand.New(rand.NewPCG(1, 13)), n, 12, 2)
	order := make([]int, n)
	floats.Argsort(slices.Clone(data.Y), order)
	data = stepsMust[sgd.Data](t)(dataset.Select(data, order))
	errCut := errors.New("cut")
	chunks := func(budget int) iter.Seq2[sgd.Data, error] {
		return func(yield func(sgd.Data, error) bool) {
			for from := 0; from < n; from += size {
				if budget--; budget == 0 {
					yield(sgd.Data{}, errCut)
				}
				if budget == 0 || !yield(streamRows(data, from, from+size), nil) {
					return
				}
			}
		}
	}
	model, settings := sgd.Linear{Loss: loss.Logistic{}, Classify: true}, sgd.Settings{Epochs: 4}
	want := stepsMust[*sgd.LinearModel](t)(sgd.FitChunks(context.Background(), model, chunks(-1), &settings))
	if accuracy := score.Accuracy(data.Y, stepsMust[[]float64](t)(want.Predict(data.X))); accuracy < 0.68 {
		t.Errorf("on rows sorted by label, the accuracy is %v", accuracy)
	}
	settings.Checkpoint = streamAlways{&store.Checkpoint{Path: filepath.Join(t.TempDir(), "fit")}}
	for _, budget := range []int{3, 13, 12} {
		if got, err := sgd.FitChunks(context.Background(), model, chunks(budget), &settings); got == nil || !errors.Is(err, errCut) {
			t.Fatalf("got %v, %v", got, err)
		}
	}
	if _, err := sgd.FitChunks(streamCancelAfter{context.Background(), new(22)}, model, chunks(-1), &settings); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	for range 2 {
		if got := stepsMust[*sgd.LinearModel](t)(sgd.FitChunks(context.Background(), model, chunks(-1), &settings)); !reflect.DeepEqual(got, want) {
			t.Error("the resumed fit has other bits")
		}
	}
}

func TestFitChunksReportsAnOrderBeyondItsBuffer(t *testing.T) {
	const n = 20_000
	data := stepsData(rand.New(rand.NewPCG(1, 19)), n, 12, 2)
	order := make([]int, n)
	floats.Argsort(slices.Clone(data.Y), order)
	for want, data := range map[error]sgd.Data{nil: data, sgd.ErrNotConverged: stepsMust[sgd.Data](t)(dataset.Select(data, order))} {
		chunks, settings := func(yield func(sgd.Data, error) bool) { yield(data, nil) }, &sgd.Settings{ShuffleBuffer: 2000}
		_, linearErr := sgd.FitChunks(context.Background(), sgd.Logistic{}, chunks, settings)
		_, networkErr := sgd.FitChunks(context.Background(), sgd.Network{Hidden: []int{8}, Classify: true}, chunks, settings)
		if !errors.Is(linearErr, want) || !errors.Is(networkErr, want) {
			t.Errorf("got %v and %v, want %v", linearErr, networkErr, want)
		}
	}
}

type networkStream = sgd.Stream[sgd.Data, *sgd.NetworkModel]

func TestNetworkStreamHoweverChunked(t *testing.T) {
	const n = 1300
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 15))
		classes := stepsPick(rng, 0, 3)
		data, model := stepsData(rng, n, 6, classes), sgd.Network{Hidden: []int{5}, Classify: classes > 0, Dropout: stepsPick(rng, 0, 0.2)}
		data.X.(*mat.Dense).Set(1200, 5, 1e6) // which widens a scale
		if rng.IntN(2) == 0 {
			data.X = sparse.From(data.X)
		}
		schedule, settings := streamSchedule(rng)
		open := func(s *sgd.Settings) (*networkStream, error) { return model.Stream(data.Layout(), schedule, s) }
		rows := func(from, to int) sgd.Data { return streamRows(data, from, to) }
		if !streamSame(streamAll(t, nil, open, settings, false, n, rows), streamAll(t, rng, open, settings, true, n, rows)) {
			t.Fatalf("seed %d, %#v, %+v: the chunks changed the bits", seed, schedule, settings)
		}
	}
}

func TestNetworkStreamIsOptimize(t *testing.T) {
	data, model := stepsData(rand.New(rand.NewPCG(1, 16)), 500, 6, 2), sgd.Network{Hidden: []int{5}, Classify: true, HiddenL2: 0.01}
	obj := stepsMust[*sgd.NetworkObjective](t)(model.Objective(data))
	model.WarmStart = modelOf(t, obj, obj.Start(0))
	adam, settings := sgd.Adam{Rate: sgd.Constant(0.01)}, sgd.Settings{BatchSize: 7, Sampling: sgd.InOrder}
	s := streamAll(t, rand.New(rand.NewPCG(1, 1)), func(s *sgd.Settings) (*networkStream, error) { return model.Stream(sgd.Layout{}, adam, s) },
		settings, true, 500, func(from, to int) sgd.Data { return streamRows(data, from, to) })
	settings.Epochs = 1
	if !reflect.DeepEqual(s.Current(), modelOf(t, obj, stepsRun(t, obj, obj.Start(0), adam, settings).Final)) {
		t.Error("the stream differs from Optimize")
	}
}

func TestNetworkStreamNeedsOnePassAndNoTuning(t *testing.T) {
	const n = 30_000
	rng := rand.New(rand.NewPCG(1, 17))
	x, z := streamRaw(rng, n)
	y, truth := make([]float64, n), make([]float64, n)
	for i := range n {
		truth[i] = 2e5 + 100*math.Abs(z[i])
		if y[i] = truth[i] + 10*rng.NormFloat64(); i < 2000 {
			x.Set(i, 4, 0) // the column, which is noise, appears late
		} else {
			x.Set(i, 4, 1e9*rng.NormFloat64())
		}
	}
	s := stepsMust[*networkStream](t)(sgd.Network{Hidden: []int{32}}.Stream(sgd.Layout{Columns: 7}, nil, nil))
	streamFeed(t, s, sgd.Data{X: x, Y: y})
	if rmse := score.RMSE(truth, stepsMust[[]float64](t)(s.Average().Predict(x))); !(rmse < 15) {
		t.Errorf("the error is %v", rmse)
	}
}
