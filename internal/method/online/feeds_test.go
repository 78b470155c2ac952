package online_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/store"
)

// readings returns rows of three numbers and a count that is mostly zero, with a target that suits the loss.
func readings(seed uint64, n int, l loss.Loss) sgd.Data {
	rng, x, y := rand.New(rand.NewPCG(seed, 24)), mat.NewDense(n, 4, nil), make([]float64, n)
	for i := range n {
		x.SetRow(i, []float64{rng.NormFloat64(), 50 + rng.NormFloat64(), rng.NormFloat64(), float64(rng.IntN(5) / 4 * (1 + rng.IntN(3)))})
		z := x.At(i, 0) + (x.At(i, 1)-50)/4 + x.At(i, 3)/2
		switch l.(type) {
		case loss.Logistic, loss.Hinge:
			y[i] = math.Copysign(1, 3*z+math.Log(1/rng.Float64()-1))
		case loss.Poisson, loss.Tweedie:
			y[i] = math.Floor(math.Exp(z/2) * (1 + rng.Float64()))
		default:
			y[i] = 100 + 20*z + rng.NormFloat64()
		}
	}
	return sgd.Data{X: x, Y: y}
}

func TestLinearStreamLivesDownWildValues(t *testing.T) {
	const n, target = 20_000, -1
	for _, l := range []loss.Loss{loss.Squared{}, loss.Huber{Delta: 1}, loss.Quantile{Tau: 0.5}, loss.Poisson{}, loss.Logistic{}, loss.Hinge{}} {
		model := sgd.Linear{Loss: l, L2: 1e-6, Classify: l == loss.Logistic{} || l == loss.Hinge{}}
		test := readings(1, 2000, l)
		learn := func(data sgd.Data) *sgd.LinearModel {
			s := sgdtest.Must(model.Stream(data.Layout(), nil, nil))(t) // whose classes are the labels in Y
			feed(t, s, data)
			if err := s.Flush(t.Context()); err != nil {
				t.Error(err)
			}
			return s.Average()
		}
		lossOf := func(m *sgd.LinearModel) (mean float64) {
			for i, y := range test.Y {
				mean += l.Value(m.Intercept[0]+floats.Dot(m.Coef.RawRowView(0), mat.Row(nil, i, test.X)), y)
				if l == (loss.Poisson{}) && y > 0 {
					mean -= l.Value(math.Log(y), y)
				}
			}
			return mean / float64(len(test.Y))
		}
		clean := lossOf(learn(readings(2, n, l)))
		for _, c := range []struct {
			row, rows, column int
			value             float64
		}{
			{0, 1, 0, 999999}, {3, 1, 1, -999999}, {10, 1, 0, 1e12}, {12, 1, 3, 999999}, {500, 1, 0, 999999}, {9000, 1, 1, 1e30},
			{9000, 1, 3, 9999}, {9000, 1, 1, -999}, {9000, 50, 0, 999999}, {n - 1, 1, 0, 999999},
			{0, 1, target, 999999}, {9, 1, target, 999999}, {9000, 1, target, 999999}, {9000, 3, target, 1e20},
			{0, 10, target, 999999}, {1, 4, target, 999999}, {5, 8, target, 1e12}, {20, 10, target, 999999},
			{0, 300, target, 999999}, {200, 50, target, 999999},
			{10_000, 300, target, 999999}, {19_000, 900, target, 9999}, {5000, 3000, target, 999999},
		} {
			if c.column == target && model.Classify {
				continue
			}
			data := readings(2, n, l)
			for i := c.row; i < c.row+c.rows; i++ {
				if c.column == target {
					data.Y[i] = c.value
				} else {
					data.X.(*mat.Dense).Set(i, c.column, c.value)
				}
			}
			if got := lossOf(learn(data)); !(got < 1.1*clean) {
				t.Errorf("%T, %+v: the test loss is %.4g, and %.4g without the wild values", l, c, got, clean)
			}
		}
	}
}

// Rare large targets are no fault of the feed: they make up the mean.
func TestLinearStreamCountsRareLargeTargets(t *testing.T) {
	const n = 200_000
	rng, x, y := rand.New(rand.NewPCG(1, 25)), mat.NewDense(n, 1, nil), make([]float64, n)
	for i := range n {
		x.Set(i, 0, rng.NormFloat64())
		if y[i] = rng.NormFloat64(); i%2000 == 1000 {
			y[i] += 2000
		}
	}
	s := sgdtest.Must(sgd.LeastSquares{}.Stream(sgd.Layout{Columns: 1}, nil, nil))(t)
	feed(t, s, sgd.Data{X: x, Y: y})
	if mean := s.Average().Intercept[0]; math.Abs(mean-1) > 0.2 {
		t.Errorf("the mean is %v, want 1", mean)
	}
}

// Far targets that come with a flag are its effect, unless they are one code.
func TestLinearStreamLearnsTheFarEffectOfAColumn(t *testing.T) {
	const n = 30_000
	for _, c := range []struct {
		loss         loss.Loss
		effect, want float64
		coded        bool
	}{{loss.Squared{}, 100, 100, false}, {loss.Poisson{}, 5, 5, false}, {loss.Squared{}, 999999, 0, true}} {
		rng, x, y := rand.New(rand.NewPCG(1, 27)), mat.NewDense(n, 2, nil), make([]float64, n)
		for i := range n {
			flag := float64(i % 5000 / 4800)
			x.SetRow(i, []float64{rng.NormFloat64(), flag})
			y[i] = x.At(i, 0)/2 + c.effect*flag + rng.NormFloat64()/4
			if c.loss == (loss.Poisson{}) {
				y[i] = math.Round(math.Exp(y[i]))
			} else if c.coded && flag > 0 {
				y[i] = c.effect
			}
		}
		for _, x := range []mat.Matrix{x, sparse.From(x)} {
			s := sgdtest.Must(sgd.Linear{Loss: c.loss}.Stream(sgd.Layout{Columns: 2}, nil, nil))(t)
			feed(t, s, sgd.Data{X: x, Y: y})
			if got := s.Average().Coef.At(0, 1); !(math.Abs(got-c.want) < 0.05*c.effect) {
				t.Errorf("%+v, %T: the flag's coefficient is %v", c, x, got)
			}
		}
	}
}

// Far targets that keep coming are data, as they are to Fit, and are forgotten once they stop.
func TestLinearStreamFollowsFarTargetsWhileTheyLast(t *testing.T) {
	const n = 40_000
	for _, l := range []loss.Loss{loss.Squared{}, loss.Huber{Delta: 1}, loss.Poisson{}, loss.Tweedie{Power: 1.5}} {
		for name, c := range map[string]struct {
			from, to, every, judgedFrom int
			change                      func(y float64) float64
		}{
			"a heavy tail":      {150, n, 200, 0, func(float64) float64 { return 999999 }},
			"a tail that stops": {150, n / 4, 200, n / 4, func(float64) float64 { return 999999 }},
			"a tail that comes": {n / 2, n, 200, n / 2, func(float64) float64 { return 999999 }},
			"a new level":       {n / 2, n, 1, n / 2, func(y float64) float64 { return y + 1000 }},
			"a new unit":        {n / 2, n, 1, n / 2, func(y float64) float64 { return y * 1000 }},
		} {
			model, data := sgd.Linear{Loss: l}, readings(2, n, l)
			for i := c.from; i < c.to; i += c.every {
				data.Y[i] = c.change(data.Y[i])
			}
			s := sgdtest.Must(model.Stream(data.Layout(), nil, nil))(t)
			feed(t, s, data)
			judged := rowRange(data, c.judgedFrom, n)
			deviance := func(m *sgd.LinearModel) float64 {
				return score.Deviance(judged.Y, sgdtest.Must(m.Predict(judged.X))(t), l)
			}
			if ratio := deviance(s.Average()) / deviance(sgdtest.Must(model.Fit(t.Context(), judged, nil))(t)); !(ratio < 1.15) {
				t.Errorf("%T, %s: the deviance is %.3g times the least", l, name, ratio)
			}
		}
	}
}

// Dense rows take other steps than sparse ones, once there have been many.
func TestDenseStreamLearnsAsASparseOneDoes(t *testing.T) {
	const n = 6000
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 31))
		classes := sgdtest.Pick(rng, 0, 2, 3)
		data, model := randomData(rng, n, 11, classes), sgd.Linear{Loss: loss.Squared{}, Classify: classes > 0}
		model.L1, model.L2, model.NoIntercept = sgdtest.Pick(rng, 0, 0.01), sgdtest.Pick(rng, 0, 0.1), rng.IntN(4) == 0
		if model.Classify {
			model.Loss = loss.Logistic{}
		}
		x := data.X.(*mat.Dense)
		for i := range n {
			x.Set(i, 0, 1e3*(5+x.At(i, 0)))
			x.Set(i, 1, float64(i/(n-100))) // which comes late
		}
		x.Set(n/2, 0, 1e9)
		learn := func(data sgd.Data, rng *rand.Rand) *linearStream {
			open := func(s *sgd.Settings) (*linearStream, error) { return model.Stream(data.Layout(), nil, s) }
			return feedAll(t, rng, open, sgd.Settings{}, rng != nil, n, func(from, to int) sgd.Data { return rowRange(data, from, to) })
		}
		whole, thin := learn(data, nil), data
		if !sameModels(whole, learn(data, rng)) {
			t.Errorf("seed %d: chunks and restarts changed the bits", seed)
		}
		thin.X = sparse.From(x)
		want := learn(thin, nil).Average()
		x.Set(n/2, 0, 5e3)
		if gap := relativeGap(t, model, data, whole.Average(), 1+relativeGap(t, model, data, want, 1)); !(math.Abs(gap) < 2e-3) {
			t.Errorf("seed %d, %+v: F differs by %v", seed, model, gap)
		}
	}
}

// spread returns the data with column j moved to j·stride.
func spread(t *testing.T, data sgd.Data, stride int) sgd.Data {
	rows, columns := data.X.Dims()
	starts, indices, values := sparse.From(data.X).Raw()
	indices = slices.Clone(indices)
	for at := range indices {
		indices[at] *= int32(stride)
	}
	data.X = sgdtest.Must(sparse.NewCSR(rows, columns*stride, starts, indices, values))(t)
	return data
}

// A named schedule leaves out the unused columns too, and still has the bits of Optimize.
func TestNamedScheduleOnAWideHash(t *testing.T) {
	const n, columns, stride = 400, 700, 800
	rng, x, y := rand.New(rand.NewPCG(1, 29)), mat.NewDense(n, columns, nil), make([]float64, n)
	for i := range n {
		y[i] = float64(i % 2)
		for _, j := range []int{i % 2, rng.IntN(columns), rng.IntN(columns), rng.IntN(columns)} {
			x.Set(i, j, rng.Float64())
		}
	}
	data, rate := spread(t, sgd.Data{X: x, Y: y}, stride), sgd.Constant(0.1)
	for _, c := range []struct {
		model    sgd.Logistic
		schedule sgd.StepSchedule
		batch    int
	}{
		{sgd.Logistic{L2: 0.01}, rate, 1}, {sgd.Logistic{L1: 0.01}, rate, 1}, {sgd.Logistic{L1: 0.01, L2: 0.01}, rate, 10},
		{sgd.Logistic{L1: 0.01}, sgd.AdaGrad{Rate: rate}, 1}, {sgd.Logistic{L2: 0.01}, sgd.Adam{Rate: rate}, 20},
		{sgd.Logistic{}, sgd.Adam{Rate: rate, Lazy: true}, 4},
	} {
		settings := sgd.Settings{BatchSize: c.batch, Averaging: sgd.WeightedAverage{}, Sampling: sgd.InOrder}
		open := func(s *sgd.Settings) (*linearStream, error) { return c.model.Stream(data.Layout(), c.schedule, s) }
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		feed(t, sgdtest.Must(open(&settings))(t), data)
		runtime.ReadMemStats(&after)
		if used, oneTheta := after.TotalAlloc-before.TotalAlloc, uint64(8*columns*stride); used > oneTheta {
			t.Errorf("%+v: the stream took %d bytes, where one whole θ has %d", c, used, oneTheta)
		}
		s := feedAll(t, rng, open, settings, true, n, func(from, to int) sgd.Data { return rowRange(data, from, to) })
		obj := sgdtest.Must(c.model.Objective(data))(t)
		settings.Epochs = 1
		want := sgdtest.Must(obj.Model(optimize(t, obj, obj.Start(0), c.schedule, &settings).Average))(t)
		if !slices.Equal(s.Average().Coef.RawMatrix().Data, want.Coef.RawMatrix().Data) {
			t.Errorf("%+v: the stream differs from Optimize", c)
		}
	}
}

func TestLinearStreamOnAWideHash(t *testing.T) {
	const n, columns, stride = 600, 1100, 1000
	rng := rand.New(rand.NewPCG(1, 26))
	x, y := mat.NewDense(n, columns, nil), make([]float64, n)
	for i := range n {
		y[i] = float64(i % 3)
		x.Set(i, i%3, 1)
		x.Set(i, 3+rng.IntN(columns-3), 1)
		x.Set(i, 3+rng.IntN(columns-3), rng.Float64())
	}
	narrow, model := sgd.Data{X: sparse.From(x), Y: y}, sgd.Logistic{L2: 1e-4}
	wide := spread(t, narrow, stride)
	learn := func(model sgd.Logistic, data sgd.Data, rng *rand.Rand) *linearStream {
		open := func(s *sgd.Settings) (*linearStream, error) { return model.Stream(data.Layout(), nil, s) }
		return feedAll(t, rng, open, sgd.Settings{ShuffleBuffer: 50}, rng != nil, n, func(from, to int) sgd.Data { return rowRange(data, from, to) })
	}
	same := func(what string, got, want *sgd.LinearModel) {
		sgdtest.Close(t, what, sgdtest.Must(got.Scores(wide.X))(t).RawMatrix().Data, sgdtest.Must(want.Scores(narrow.X))(t).RawMatrix().Data, 1e-6)
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	whole := learn(model, wide, nil)
	runtime.ReadMemStats(&after)
	if used, oneTheta := after.TotalAlloc-before.TotalAlloc, uint64(8*3*columns*stride); used > oneTheta {
		t.Errorf("the stream took %d bytes, where one whole θ has %d", used, oneTheta)
	}
	got, want := whole.Average(), learn(model, narrow, nil).Average()
	same("the scores", got, want)
	if !reflect.DeepEqual(got.Coef.RawMatrix().Data, learn(model, wide, rng).Average().Coef.RawMatrix().Data) {
		t.Error("chunks and restarts changed the bits")
	}
	same("the scores from a warm start",
		learn(sgd.Logistic{WarmStart: got}, wide, nil).Average(), learn(sgd.Logistic{WarmStart: want}, narrow, nil).Average())
	fitted := sgdtest.Must(sgd.FitChunks(t.Context(), model, inChunks(wide, 100), &sgd.Settings{Tolerance: 1e-6}))(t)
	best := sgdtest.Must(model.Fit(t.Context(), narrow, nil))(t).Result.Loss
	if gap := relativeGap(t, sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: model.L2}, wide, fitted, best); !(gap < 1e-6) {
		t.Errorf("FitChunks has a gap of %v", gap)
	}
}

func TestHuberStreamFindsDeltaInAnyUnit(t *testing.T) {
	const n = 20_000
	for _, c := range []struct{ unit, slope float64 }{{1e-4, 1}, {1, 1}, {1e6, 1}, {1e-2, 10}} {
		rng, x, y := rand.New(rand.NewPCG(1, 33)), mat.NewDense(n, 1, nil), make([]float64, n)
		for i := range n {
			x.Set(i, 0, rng.NormFloat64())
			y[i] = c.unit * (c.slope*x.At(i, 0) + rng.NormFloat64()/3 + float64(20*(rng.IntN(10)/9)))
		}
		want := sgdtest.Must(sgd.Huber{}.Fit(t.Context(), sgd.Data{X: x, Y: y}, nil))(t)
		for _, x := range []mat.Matrix{x, sparse.From(x)} {
			for _, start := range []*sgd.LinearModel{nil, want} {
				s := sgdtest.Must(sgd.Huber{WarmStart: start}.Stream(sgd.Layout{Columns: 1}, nil, nil))(t)
				feed(t, s, sgd.Data{X: x, Y: y})
				got := s.Average()
				miss := math.Hypot(got.Intercept[0]-want.Intercept[0], got.Coef.At(0, 0)-want.Coef.At(0, 0)) / c.unit
				if ratio := got.Delta / want.Delta; !(miss < 0.02 && ratio > 0.8 && ratio < 1.25) {
					t.Errorf("%+v, %T, warm %v: θ is %.3g units from that of Fit, and Delta %.3g times its", c, x, start != nil, miss, ratio)
				}
			}
		}
	}
	named := sgdtest.Must(sgd.Huber{}.Stream(sgd.Layout{Columns: 1}, sgd.Constant(0.1), nil))(t)
	feed(t, named, sgd.Data{X: mat.NewDense(1, 1, nil), Y: []float64{50}})
	sgdtest.Must(0, named.Flush(t.Context()))(t)
	if got := named.Current().Intercept[0]; got != 0.1 {
		t.Errorf("a step at the rate 0.1 moved by %v, so Delta is not 1", got)
	}
}

func TestLinearStreamKeepsTheMeanOfAHeavyTail(t *testing.T) {
	const n, feeds = 20_000, 30
	for _, l := range []loss.Loss{loss.Squared{}, loss.Tweedie{Power: 1.5}} {
		ratio := 0.0
		for seed := range uint64(feeds) {
			rng, x, y := rand.New(rand.NewPCG(seed, 34)), mat.NewDense(n, 1, nil), make([]float64, n)
			for i := range y {
				y[i] = math.Exp(2 * rng.NormFloat64())
			}
			s := sgdtest.Must(sgd.Linear{Loss: l}.Stream(sgd.Layout{Columns: 1}, nil, nil))(t)
			feed(t, s, sgd.Data{X: x, Y: y})
			ratio += sgdtest.Must(s.Average().PredictRow([]float64{0}))(t) / (floats.Sum(y) / n) / feeds
		}
		if math.Abs(ratio-1) > 0.025 {
			t.Errorf("%T: the prediction is %.3f times the mean", l, ratio)
		}
	}
}

func TestLinearStreamCountsWhatItDiscounts(t *testing.T) {
	data := readings(2, 20_000, loss.Squared{})
	settings := &sgd.Settings{Checkpoint: &store.Checkpoint{Path: filepath.Join(t.TempDir(), "stream")}}
	open := func() *sgd.Stream[sgd.Data, *sgd.LinearModel] {
		return sgdtest.Must(sgd.LeastSquares{}.Stream(data.Layout(), nil, settings))(t)
	}
	s := open()
	if feed(t, s, data); s.Average().Discounted != 0 {
		t.Errorf("of clean rows, %d were discounted", s.Average().Discounted)
	}
	data.Y[1000], data.Y[2000], data.Y[3000] = 999999, 999999, 999999
	data.X.(*mat.Dense).Set(4000, 0, 1e12)
	feed(t, s, data)
	if err := s.Checkpoint(""); err != nil {
		t.Fatal(err)
	}
	if model := open().Average(); model.Discounted != 4 || !strings.Contains(model.String(), "Discounted as wild: 4 rows") {
		t.Errorf("got %d in\n%v", model.Discounted, model)
	}
	if model := sgdtest.Must(sgd.FitChunks(t.Context(), sgd.LeastSquares{}, inChunks(data, 1000), nil))(t); model.Discounted != 0 {
		t.Errorf("at the optimum, %d rows are discounted", model.Discounted)
	}
}
