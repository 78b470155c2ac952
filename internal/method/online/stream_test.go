package online_test

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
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

func TestLinearStreamIsOptimizeHoweverChunked(t *testing.T) {
	const n = 600
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 3))
		classes := sgdtest.Pick(rng, 0, 2, 3)
		data, model := randomData(rng, n, 9, classes), sgd.Linear{Loss: loss.Squared{}, L1: sgdtest.Pick(rng, 0, 0.01), L2: 0.01}
		if model.Classify = classes > 0; model.Classify {
			model.Loss = loss.Logistic{}
		}
		if rng.IntN(2) == 0 {
			data.X = sparse.From(data.X)
		}
		schedule, settings := randomSchedule(rng)
		open := func(s *sgd.Settings) (*linearStream, error) { return model.Stream(data.Layout(), schedule, s) }
		rows := func(from, to int) sgd.Data { return rowRange(data, from, to) }
		whole := feedAll(t, nil, open, settings, false, n, rows)
		if !sameModels(whole, feedAll(t, rng, open, settings, true, n, rows)) {
			t.Fatalf("seed %d, %#v, %+v: the chunks changed the bits", seed, schedule, settings)
		}
		if schedule != nil && settings.ShuffleBuffer == 0 {
			obj := sgdtest.Must(model.Objective(data))(t)
			settings.Epochs, settings.Sampling = 1, sgd.InOrder
			result := optimize(t, obj, obj.Start(0), schedule, &settings)
			if !reflect.DeepEqual(whole.Current(), sgdtest.Must(obj.Model(result.Final))(t)) || !reflect.DeepEqual(whole.Average(), sgdtest.Must(obj.Model(result.Average))(t)) {
				t.Fatalf("seed %d, %#v, %+v: the stream differs from Optimize", seed, schedule, settings)
			}
		}
	}
}

func TestOwnStreamIsOptimizeHoweverChunked(t *testing.T) {
	const n, dim = 600, 12
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 4))
		pairs, start, dense := randomPairs(rng, n, dim), make([]float64, dim), rng.IntN(2) == 0
		rows := func(from, to int) sgd.Objective {
			if dense {
				return struct{ sgd.Objective }{pairs[from:to]}
			}
			return pairs[from:to]
		}
		penalty := sgd.Penalty{L1: 0.01, L2: sgdtest.Pick(rng, 0, 0.01)}
		schedule, settings := randomSchedule(rng)
		open := func(s *sgd.Settings) (*sgd.Stream[sgd.Objective, []float64], error) {
			return sgd.NewStream(sgd.Penalize(rows(0, 0), penalty), start, schedule, s)
		}
		whole := feedAll(t, nil, open, settings, false, n, rows)
		if !sameModels(whole, feedAll(t, rng, open, settings, settings.BatchSize+settings.ShuffleBuffer == 1, n, rows)) {
			t.Fatalf("seed %d, %#v, %+v: the chunks changed the bits", seed, schedule, settings)
		}
		if schedule != nil && settings.ShuffleBuffer == 0 {
			settings.Epochs, settings.Sampling = 1, sgd.InOrder
			result := optimize(t, sgd.Penalize(rows(0, n), penalty), start, schedule, &settings)
			if !slices.Equal(whole.Current(), result.Final) || !slices.Equal(whole.Average(), result.Average) {
				t.Fatalf("seed %d, %#v, %+v: the stream differs from Optimize", seed, schedule, settings)
			}
		}
	}
}

func TestLinearStreamNeedsOnePassAndNoTuning(t *testing.T) {
	const n = 20_000
	rng := rand.New(rand.NewPCG(1, 5))
	x, z := rawColumns(rng, n)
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
			s := sgdtest.Must(c.model.Stream(data.Layout(), nil, nil))(t)
			feed(t, s, sgd.Data{X: x, Y: data.Y})
			if gap := relativeGap(t, c.model, data, s.Average(), truth); !(gap < 0.03) {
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
	s := sgdtest.Must(sgd.LeastSquares{}.Stream(sgd.Layout{Columns: 1}, nil, nil))(t)
	feed(t, s, sgd.Data{X: x, Y: y})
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
		for _, test := range []struct {
			settings sgd.Settings
			within   float64
		}{{sgd.Settings{Epochs: 1}, c.within}, {sgd.Settings{}, 0.01}, {sgd.Settings{Tolerance: 1e-4}, 1e-4}} {
			fitted := sgdtest.Must(sgd.FitChunks(context.Background(), c.model, dataset.Chunks(path, 1000, options), &test.settings))(t)
			gap := relativeGap(t, c.model, sgdtest.Must(dataset.Open(path, options))(t), fitted, c.optimum)
			t.Logf("%s, %T: a gap of %.2g after %v passes", c.file, c.model.Loss, gap, cmp.Or(fitted.Result, &sgd.Result{Passes: 1}).Passes)
			if !(gap < test.within) {
				t.Errorf("want under %v", test.within)
			}
		}
	}
}

func TestOwnStreamIgnoresUnits(t *testing.T) {
	truth := []float64{0.5, 2, -1}
	for _, scales := range [][]float64{{1, 1, 1}, {1, 1e-6, 1e9}} {
		s := sgdtest.Must(sgd.NewStream(sgdtest.Regression{}, make([]float64, 3), nil, nil))(t)
		feed[sgd.Objective](t, s, simulateLogistic(rand.New(rand.NewPCG(1, 6)), 20_000, truth, scales))
		if got := floats.MulTo(make([]float64, 3), s.Average(), scales); floats.Distance(got, truth, 2) > 0.1 {
			t.Errorf("scales %v: got %v, want %v", scales, got, truth)
		}
	}
}

func TestStreamGoesOnFromAModel(t *testing.T) {
	data, model := randomData(rand.New(rand.NewPCG(1, 7)), 20_000, 30, 2), sgd.Linear{Loss: loss.Logistic{}, Classify: true}
	s := sgdtest.Must(model.Stream(data.Layout(), nil, nil))(t)
	feed(t, s, data)
	model.WarmStart = s.Average()
	s = sgdtest.Must(model.Stream(sgd.Layout{}, nil, nil))(t)
	if !reflect.DeepEqual(s.Average(), model.WarmStart) {
		t.Error("the stream does not start at the model")
	}
	before := 1 + relativeGap(t, model, data, model.WarmStart, 1)
	feed(t, s, rowRange(data, 0, 300))
	if gap := relativeGap(t, model, data, s.Current(), before); gap > 0.02 || gap == 0 {
		t.Errorf("300 more rows changed the loss by %v", gap)
	}
}

func TestStreamWeightsEqualRepeats(t *testing.T) {
	data, model := randomData(rand.New(rand.NewPCG(1, 8)), 10_000, 5, 0), sgd.Linear{Loss: loss.Squared{}, L2: 0.5}
	for _, y := range data.Y {
		data.Weights = append(data.Weights, 100*min(y, 3))
	}
	s := sgdtest.Must(model.Stream(data.Layout(), nil, nil))(t)
	feed(t, s, data)
	obj := sgdtest.Must(model.Objective(data))(t)
	if gap := relativeGap(t, model, data, s.Average(), optimize(t, obj, obj.Start(0), sgd.SAGA{}, &sgd.Settings{Epochs: 10}).Loss); gap > 0.005 {
		t.Errorf("the gap is %v", gap)
	}
}

func TestRejectedChunkChangesNothing(t *testing.T) {
	ctx, model := context.Background(), sgd.Linear{Loss: loss.Logistic{}, Classify: true}
	data := randomData(rand.New(rand.NewPCG(1, 9)), 50, 2, 2)
	data.Schema = &sgd.Schema{Columns: []sgd.Column{{Name: "a"}, {Name: "b"}}}
	open := func() *linearStream {
		return sgdtest.Must(model.Stream(data.Layout(), nil, &sgd.Settings{BatchSize: 3}))(t)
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
		wantError(t, tried.Feed(ctx, bad), want)
		feed(t, tried, sgd.Data{})
		feed(t, tried, data)
		feed(t, clean, data)
	}
	if !sameModels(clean, tried) || clean.Rows() != tried.Rows() {
		t.Error("the rejected chunks left a trace")
	}

	own := sgdtest.Must(sgd.NewStream(pairRows{}, []float64{0, 0}, nil, &sgd.Settings{BatchSize: 2}))(t)
	wantError(t, own.Feed(ctx, pairRows{{0, 1, 1}, {0, 1, 1}, {0, 1, math.NaN()}}), "row 2")
	wantError(t, own.Feed(ctx, sgdtest.Regression{}), "stream is of")
	wantError(t, own.Feed(ctx, nil), "nil")
	wantError(t, own.Feed(ctx, sgd.Penalize(pairRows{}, sgd.Penalty{L2: 1})), "penalty")
	reused := pairRows{{0, 1, 1}}
	feed[sgd.Objective](t, own, reused)
	reused[0].y = 2
	wantError(t, own.Feed(ctx, reused), "changed while")
	if own.Rows() != 1 || !slices.Equal(own.Current(), []float64{0, 0}) {
		t.Errorf("%d rows gave %v", own.Rows(), own.Current())
	}
}

func TestStreamRefuses(t *testing.T) {
	model, layout := sgd.Linear{Loss: loss.Logistic{}, Classify: true}, sgd.Layout{Columns: 2, Classes: []float64{0, 1}}
	checkpoint := &store.Checkpoint{Path: filepath.Join(t.TempDir(), "stream")}
	if err := sgdtest.Must(model.Stream(layout, nil, &sgd.Settings{Checkpoint: checkpoint}))(t).Checkpoint("start"); err != nil {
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
		wantError(t, err, want)
	}
}

func TestDivergedStreamKeepsItsLastGoodModel(t *testing.T) {
	data, model := randomData(rand.New(rand.NewPCG(1, 10)), 3000, 5, 0), sgd.Linear{Loss: loss.Squared{}}
	s := sgdtest.Must(model.Stream(data.Layout(), sgd.Constant(0.01), nil))(t)
	feed(t, s, data)
	good, wild := 1+relativeGap(t, model, data, s.Average(), 1), rowRange(data, 0, 200)
	wild.X.(*mat.Dense).Scale(40, wild.X)
	for _, chunk := range []sgd.Data{wild, data} {
		if err := s.Feed(context.Background(), chunk); !errors.Is(err, sgd.ErrDiverged) {
			t.Errorf("got %v, want ErrDiverged", err)
		}
	}
	if gap := relativeGap(t, model, data, s.Average(), good); !(gap < 0.1) {
		t.Errorf("the model is %v worse than before", gap)
	}
}

func TestStreamCanBeReadAndCancelledWhileItIsFed(t *testing.T) {
	const n = 3000
	data, model := randomData(rand.New(rand.NewPCG(1, 11)), n, 5, 2), sgd.Linear{Loss: loss.Logistic{}, Classify: true}
	open := func() *linearStream {
		return sgdtest.Must(model.Stream(data.Layout(), nil, &sgd.Settings{ShuffleBuffer: 500}))(t)
	}
	calm, busy := open(), open()
	feed(t, calm, data)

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
		if err := busy.Feed(cancelAfter{ctx, new(6)}, rowRange(data, int(busy.Rows()), n)); err != nil && !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	err := busy.Flush(ctx)
	stop()
	if readers.Wait(); err != nil || cancelled < 2 || !sameModels(calm, busy) {
		t.Errorf("after %d cancellations: error %v, same bits %v", cancelled, err, sameModels(calm, busy))
	}
}

func TestExponentialAverageFollowsAChange(t *testing.T) {
	rng, ones := rand.New(rand.NewPCG(1, 12)), []float64{1, 1, 1}
	old, changed := []float64{0, 2, -1}, []float64{0, -2, 1}
	distance := func(averaging sgd.Averaging) float64 {
		s := sgdtest.Must(sgd.NewStream(sgdtest.Regression{}, make([]float64, 3), sgd.Constant(0.05), &sgd.Settings{Averaging: averaging}))(t)
		feed[sgd.Objective](t, s, simulateLogistic(rng, 8000, old, ones))
		feed[sgd.Objective](t, s, simulateLogistic(rng, 4000, changed, ones))
		return floats.Distance(s.Average(), changed, 2)
	}
	if fresh, stale := distance(sgd.ExponentialAverage{Decay: 0.998}), distance(sgd.WeightedAverage{}); fresh > 0.4 || stale < 2 {
		t.Errorf("the exponential average is %v away, and the weighted one %v", fresh, stale)
	}
}

// alwaysDue is a checkpoint that is always due.
type alwaysDue struct{ *store.Checkpoint }

func (alwaysDue) Due(int) bool { return true }

func TestFitChunksResumesAndShuffles(t *testing.T) {
	const n, size = 2000, 250
	data := randomData(rand.New(rand.NewPCG(1, 13)), n, 12, 2)
	order := make([]int, n)
	floats.Argsort(slices.Clone(data.Y), order)
	data = sgdtest.Must(dataset.Select(data, order))(t)
	errCut := errors.New("cut")
	chunks := func(budget int) iter.Seq2[sgd.Data, error] {
		return func(yield func(sgd.Data, error) bool) {
			for from := 0; from < n; from += size {
				if budget--; budget == 0 {
					yield(sgd.Data{}, errCut)
				}
				if budget == 0 || !yield(rowRange(data, from, from+size), nil) {
					return
				}
			}
		}
	}
	model, settings := sgd.Linear{Loss: loss.Logistic{}, Classify: true}, sgd.Settings{Epochs: 4}
	want := sgdtest.Must(sgd.FitChunks(context.Background(), model, chunks(-1), &settings))(t)
	if accuracy := score.Accuracy(data.Y, sgdtest.Must(want.Predict(data.X))(t)); accuracy < 0.68 {
		t.Errorf("on rows sorted by label, the accuracy is %v", accuracy)
	}
	settings.Checkpoint = alwaysDue{&store.Checkpoint{Path: filepath.Join(t.TempDir(), "fit")}}
	for _, budget := range []int{3, 13, 12} {
		if got, err := sgd.FitChunks(context.Background(), model, chunks(budget), &settings); got == nil || !errors.Is(err, errCut) {
			t.Fatalf("got %v, %v", got, err)
		}
	}
	if _, err := sgd.FitChunks(cancelAfter{context.Background(), new(22)}, model, chunks(-1), &settings); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	for range 2 {
		if got := sgdtest.Must(sgd.FitChunks(context.Background(), model, chunks(-1), &settings))(t); !reflect.DeepEqual(got, want) {
			t.Error("the resumed fit has other bits")
		}
	}
}

func TestFitChunksReportsAnOrderBeyondItsBuffer(t *testing.T) {
	const n = 20_000
	data := randomData(rand.New(rand.NewPCG(1, 19)), n, 12, 2)
	order := make([]int, n)
	floats.Argsort(slices.Clone(data.Y), order)
	for want, data := range map[error]sgd.Data{nil: data, sgd.ErrNotConverged: sgdtest.Must(dataset.Select(data, order))(t)} {
		chunks, settings := func(yield func(sgd.Data, error) bool) { yield(data, nil) }, &sgd.Settings{ShuffleBuffer: 2000, Epochs: 1}
		_, linearErr := sgd.FitChunks(context.Background(), sgd.Logistic{}, chunks, settings)
		_, networkErr := sgd.FitChunks(context.Background(), sgd.Network{Hidden: []int{8}, Classify: true}, chunks, settings)
		if !errors.Is(linearErr, want) || !errors.Is(networkErr, want) {
			t.Errorf("got %v and %v, want %v", linearErr, networkErr, want)
		}
	}
}

func TestNetworkStreamHoweverChunked(t *testing.T) {
	const n = 1300
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 15))
		classes := sgdtest.Pick(rng, 0, 3)
		data, model := randomData(rng, n, 6, classes), sgd.Network{Hidden: []int{5}, Classify: classes > 0, Dropout: sgdtest.Pick(rng, 0, 0.2)}
		data.X.(*mat.Dense).Set(1200, 5, 1e6) // which widens a scale
		if rng.IntN(2) == 0 {
			data.X = sparse.From(data.X)
		}
		schedule, settings := randomSchedule(rng)
		open := func(s *sgd.Settings) (*networkStream, error) { return model.Stream(data.Layout(), schedule, s) }
		rows := func(from, to int) sgd.Data { return rowRange(data, from, to) }
		if !sameModels(feedAll(t, nil, open, settings, false, n, rows), feedAll(t, rng, open, settings, true, n, rows)) {
			t.Fatalf("seed %d, %#v, %+v: the chunks changed the bits", seed, schedule, settings)
		}
	}
}

func TestNetworkStreamIsOptimize(t *testing.T) {
	data, model := randomData(rand.New(rand.NewPCG(1, 16)), 500, 6, 2), sgd.Network{Hidden: []int{5}, Classify: true, HiddenL2: 0.01}
	obj := sgdtest.Must(model.Objective(data))(t)
	model.WarmStart = sgdtest.Must(obj.Model(obj.Start(0)))(t)
	obj = sgdtest.Must(model.Objective(data))(t)
	adam, settings := sgd.Adam{Rate: sgd.Constant(0.01)}, sgd.Settings{BatchSize: 7, Sampling: sgd.InOrder}
	s := feedAll(t, rand.New(rand.NewPCG(1, 1)), func(s *sgd.Settings) (*networkStream, error) { return model.Stream(sgd.Layout{}, adam, s) },
		settings, true, 500, func(from, to int) sgd.Data { return rowRange(data, from, to) })
	settings.Epochs = 1
	if !reflect.DeepEqual(s.Current(), sgdtest.Must(obj.Model(optimize(t, obj, obj.Start(0), adam, &settings).Final))(t)) {
		t.Error("the stream differs from Optimize")
	}
}

func TestNetworkStreamNeedsOnePassAndNoTuning(t *testing.T) {
	const n = 30_000
	rng := rand.New(rand.NewPCG(1, 17))
	x, z := rawColumns(rng, n)
	y, truth := make([]float64, n), make([]float64, n)
	for i := range n {
		truth[i] = 2e5 + 100*math.Abs(z[i])
		if y[i] = truth[i] + 10*rng.NormFloat64(); i < 2000 {
			x.Set(i, 4, 0) // the column, which is noise, appears late
		} else {
			x.Set(i, 4, 1e9*rng.NormFloat64())
		}
	}
	s := sgdtest.Must(sgd.Network{Hidden: []int{32}}.Stream(sgd.Layout{Columns: 7}, nil, nil))(t)
	feed(t, s, sgd.Data{X: x, Y: y})
	if rmse := score.RMSE(truth, sgdtest.Must(s.Average().Predict(x))(t)); !(rmse < 15) {
		t.Errorf("the error is %v", rmse)
	}
}
