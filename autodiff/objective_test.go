package autodiff_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	. "github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
)

func TestLogisticRegressionEqualsTheBuiltIn(t *testing.T) {
	const n, d, l1 = 700, 4, 0.02
	h := sgdtest.RandomRegression(1, n, d, true)
	x := mat.NewDense(n, d, slices.Concat(h.X...))
	settings := sgd.Settings{Tolerance: 1e-10}
	model := sgdtest.Must(sgd.Logistic{L1: l1}.Objective(sgd.Data{X: x, Y: h.Y}))(t)
	want := sgdtest.Must(sgd.Optimize(t.Context(), model, make([]float64, d+1), nil, &settings))(t)

	fit := func(from, to int, rank sgd.Cluster) ([]float64, error) {
		z := MatMul(Rows(x.Slice(from, to, 0, d)), Param("w", nil, d)).Add(Param("b", nil))
		obj, err := New(Softplus(z).Sub(Column(h.Y[from:to]).Mul(z)))
		if err != nil {
			return nil, err
		}
		scale := slices.Repeat([]float64{1}, obj.Dim())
		obj.Params(scale)["b"][0] = 0
		result, err := sgd.Optimize(t.Context(), sgd.Penalize(obj, sgd.Penalty{L1: l1, Scale: scale}), obj.Start(0), nil,
			&sgd.Settings{Tolerance: 1e-10, Cluster: rank})
		if err != nil {
			return nil, err
		}
		return result.Solution, nil
	}
	sgdtest.Close(t, "θ", sgdtest.Must(fit(0, n, nil))(t), want.Solution, 1e-4)
	sgdtest.Ranks(2, func(rank *sgdtest.Rank) {
		theta, err := fit(300*rank.Rank(), 300+400*rank.Rank(), rank)
		if err != nil {
			t.Error(err)
		}
		sgdtest.Close(t, "θ on a cluster", theta, want.Solution, 1e-4)
	})
}

// words returns a skip-gram model of n random pairs, with five negative samples for each.
func words(tb testing.TB, n, vocabulary, width int) (obj *Objective, centres, contexts []int) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range n {
		centres, contexts = append(centres, rng.IntN(vocabulary)), append(contexts, rng.IntN(vocabulary))
	}
	in, out := Param("in", Random(0.1), vocabulary, width), Param("out", Random(0.1), vocabulary, width)
	centre, negatives := in.At(Column(centres)), out.At(Choice(slices.Repeat([]float64{1}, vocabulary), 5))
	term := Softplus(Neg(MatMul(out.At(Column(contexts)), centre))).Add(Sum(Softplus(MatMul(negatives, centre))))
	return sgdtest.Must(New(term))(tb), centres, contexts
}

func TestSparseStepsEqualDenseOnes(t *testing.T) {
	obj, _, _ := words(t, 400, 60, 5)
	if spans := obj.Spans(nil, []int{0, 1}, 1); len(spans) != 14 || spans[0][1]-spans[0][0] != 5 {
		t.Fatalf("two pairs read %v", spans)
	}
	for _, schedule := range []sgd.StepSchedule{sgd.Constant(0.1), sgd.AdaGrad{Rate: sgd.Constant(0.1), Epsilon: 1e-3}} {
		for _, penalty := range []sgd.Penalty{{}, {L1: 1e-4}} {
			for _, batch := range []int{1, 300} {
				run := func(obj sgd.Objective, start []float64) []float64 {
					settings := sgd.Settings{Epochs: 3, BatchSize: batch, Seed: 5}
					result := sgdtest.Must(sgd.Optimize(t.Context(), sgd.Penalize(obj, penalty), start, schedule, &settings))(t)
					return append(result.Final, result.Average...)
				}
				sgdtest.Close(t, "θ", run(obj, obj.Start(1)), run(struct{ sgd.BatchObjective }{obj}, obj.Start(1)), 1e-9)
			}
		}
	}
}

func TestWorkersAndCheckpointsKeepTheBits(t *testing.T) {
	obj, _, _ := words(t, 2000, 60, 5)
	for _, schedule := range []sgd.StepSchedule{nil, sgd.Adam{Rate: sgd.Constant(0.01)},
		sgd.Adam{Rate: sgd.Constant(0.01), Lazy: true}} {
		run := func(workers int, saved sgd.Checkpointer) []float64 {
			settings := sgd.Settings{Epochs: 3, BatchSize: 600, Workers: workers, Checkpoint: saved}
			return sgdtest.Must(sgd.Optimize(t.Context(), obj, obj.Start(1), schedule, &settings))(t).Final
		}
		saved := new(sgdtest.Checkpoints)
		want := run(1, saved)
		saved.Saved[0] = saved.Saved[0][:len(saved.Saved[0])/2]
		if !slices.Equal(run(0, nil), want) || !slices.Equal(run(3, saved), want) {
			t.Errorf("%+v: the bits differ", schedule)
		}
	}
}

func TestAllCoresByDefault(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var inside atomic.Int32
	var overlapped atomic.Bool
	slow := func(x float64) float64 {
		overlapped.CompareAndSwap(false, inside.Add(1) > 1)
		if !overlapped.Load() {
			time.Sleep(time.Millisecond)
		}
		inside.Add(-1)
		return x
	}
	obj := sgdtest.Must(New(Square(Param("b", nil).Sub(Map(Column(make([]int, 1000)), slow, nil)))))(t)
	if sgd.Value(obj, obj.Start(0)); !overlapped.Load() {
		t.Error("no two calls overlapped")
	}
}

func TestAStepDoesNotAllocate(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties a sync.Pool at random")
	}
	for name, build := range operations() {
		l := &leaves{Rand: rand.New(rand.NewPCG(1, 1)), width: 3}
		obj := sgdtest.Must(New(Sum(build(l)).Add(l.data())))(t)
		theta, grad, batch, spans := obj.Start(0), make([]float64, obj.Dim()), []int{1, 2}, make([][2]int, 100)
		if n := testing.AllocsPerRun(20, func() {
			obj.AddBatchGradient(grad, theta, batch, 1)
			obj.AddGradient(grad, theta, 0)
			obj.Spans(spans[:0], batch, 1)
		}); n > 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func TestNamesAndEval(t *testing.T) {
	w, b := Param("w", Values(1, 2, 3, 4), 2, 2), Param("b", Values(10), 2)
	predict := func(index []int) *Expr { return w.At(Column(index)).Add(b) }
	obj := sgdtest.Must(New(Sum(predict([]int{0})).Add(Param("s", Random(1)))))(t)
	if got := strings.Join(obj.Names(), " "); got != "b[0] b[1] s w[0,0] w[0,1] w[1,0] w[1,1]" {
		t.Error("the names are", got)
	}
	theta := obj.Start(1)
	if !slices.Equal(theta, obj.Start(1)) || slices.Equal(theta, obj.Start(2)) || obj.Params(theta[1:]) != nil {
		t.Error("a start must depend on its seed alone, and a short θ has no parameters")
	}
	got := sgdtest.Must(obj.Eval(predict(slices.Repeat([]int{1, 0, 0}, 200)), theta))(t)
	sgdtest.Close(t, "the predictions", got.RawMatrix().Data, slices.Repeat([]float64{13, 14, 11, 12, 11, 12}, 200), 0)
	for want, x := range map[string]*Expr{`no parameter "c"`: Param("c", nil), "shape [3]": Param("b", nil, 3),
		"no rows": predict(nil)} {
		if _, err := obj.Eval(x, theta); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParse(t *testing.T) {
	const a, b, x = 0.5, 2.0, 3.0
	columns, start := map[string][]float64{"x": {x}, "unused": nil}, map[string]float64{"b": b, "a": a}
	for term, want := range map[string]float64{
		"a - b - x": a - b - x, "-a*b/x + 1/2": -a*b/x + 0.5, "pow(x - a*(1-exp(-b*x)), 2)": math.Pow(x-a*(1-math.Exp(-b*x)), 2),
		"a\n+ pow(x, b) + 010 + 1_0 + 0x10 + 1e-1": a + 9 + 36.1, "max(a, b, x) + min(a, b)": x + a,
		"log10(a) + log2(b)":                            math.Log10(a) + 1,
		"where(x > 1 && !(x >= 4) || x == 7, a, b) * b": a * b, "(x != 3) + (x <= 3) + (a < b)": 2, "a*cos(pi*b)": a,
		"logsumexp(a, b)": math.Log(math.Exp(a) + math.Exp(b)), "lgamma(x + b) + erf(a)": math.Log(24) + math.Erf(a),
		"sin(a) + 2*tan(b) + 3*atan(x) + 4*asin(a) + 5*acos(a)": math.Sin(a) + 2*math.Tan(b) + 3*math.Atan(x) +
			4*math.Asin(a) + 5*math.Acos(a),
		"sinh(a) + 2*cosh(b) + 3*expm1(a) + 4*log1p(b) + sqrt(x)": math.Sinh(a) + 2*math.Cosh(b) + 3*math.Expm1(a) +
			4*math.Log1p(b) + math.Sqrt(x),
		"abs(a - b) + relu(a - x) + square(b)": 5.5,
	} {
		obj := sgdtest.Must(Parse(term, columns, start))(t)
		sgdtest.Close(t, term, append(obj.Start(0), sgd.Value(obj, obj.Start(0))), []float64{a, b, want}, 1e-14)
		if err := sgd.CheckGradient(obj, obj.Start(0)); err != nil {
			t.Error(term, err)
		}
	}
}

func TestParseNamesMistakes(t *testing.T) {
	columns := map[string][]float64{"x": {1, 2}, "short": {1}, "gap": {0, math.NaN()}, "c": {1, 2}}
	for term, want := range map[string]string{
		"": "not an expression", "b*(x": "not an expression", "b*z": "z is neither", "x": `"b" has a start`, "b + x^2": "pow(x, y)",
		"b**2": "pow(x, y)", "ln(b)": "ln is not a function", "math.Exp(b)": "those are abs", "pow(b)": "number of arguments",
		"b % 2": "cannot hold b % 2", `b + "x"`: "cannot hold", "b + 2i": "cannot hold", "b + 1e999": "cannot hold",
		"b + x[0]": "cannot hold", "b * (0 < x < 2)": "join them with &&",
		"-(b + z)": "z is neither", "b + x + short": "short has 1 rows, but x has 2", "b*gap": "gap has NaN in row 1",
	} {
		if _, err := Parse(term, columns, map[string]float64{"b": 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", term, err, want)
		}
	}
	for name, want := range map[string]string{"c": "both", "d": "starts at NaN"} {
		if _, err := Parse(name, columns, map[string]float64{name: math.NaN()}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStreamOfTables(t *testing.T) {
	index, y := []int{3, 1, 3, 0, 2, 1}, []float64{1, 2, 3, 4, 5, 6}
	chunk := func(from, to int) *Objective {
		return sgdtest.Must(New(Square(Param("table", nil, 20).At(Column(index[from:to])).Sub(Column(y[from:to])))))(t)
	}
	lazy, start := sgd.Adam{Rate: sgd.Constant(0.1), Lazy: true}, make([]float64, 20)
	stream := sgdtest.Must(sgd.NewStream(chunk(0, 0), start, lazy, &sgd.Settings{BatchSize: 1, ShuffleBuffer: 1}))(t)
	for from := 0; from < len(y); from += 2 {
		sgdtest.Must(from, stream.Feed(t.Context(), chunk(from, from+2)))(t)
	}
	once := sgd.Settings{Epochs: 1, Sampling: sgd.InOrder}
	want := sgdtest.Must(sgd.Optimize(t.Context(), chunk(0, len(y)), start, lazy, &once))(t)
	sgdtest.Close(t, "θ", stream.Current(), want.Final, 1e-12)
}
