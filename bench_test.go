package sgd_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

// bowl has two parameters and costs next to nothing, so that the loop is what is timed.
type bowl int

func (b bowl) Size() int { return int(b) }

func (bowl) AddGradient(grad, theta []float64, i int) float64 {
	x, y := theta[0]-float64(i&1), theta[1]+1
	grad[0] += x
	grad[1] += y
	return (x*x + y*y) / 2
}

// benchSteps times one step as one operation.
func benchSteps(b *testing.B, obj sgd.Objective, dim int, schedule sgd.StepSchedule, settings sgd.Settings) {
	settings.Iterations = b.N
	b.ReportAllocs()
	optimize(b, obj, make([]float64, dim), schedule, &settings)
}

func BenchmarkLoop(b *testing.B) {
	for _, n := range []int{1, 1000, 1_000_000} {
		b.Run(fmt.Sprint("rows=", n), func(b *testing.B) { benchSteps(b, bowl(n), 2, sgd.RobbinsMonro{Scale: 1}, sgd.Settings{}) })
	}
	b.Run("objective-alone", func(b *testing.B) { // what to subtract for the loop's own cost
		obj, theta, grad := []sgd.Objective{bowl(1000)}, make([]float64, 2), make([]float64, 2)
		for i := range b.N {
			obj[0].AddGradient(grad, theta, i)
		}
	})
	b.Run("own-schedule", func(b *testing.B) { benchSteps(b, bowl(1000), 2, ownSchedule{sgd.Constant(0.1)}, sgd.Settings{}) })
}

// On 10,000 parameters of which the objective touches two, the rule is what is timed.
func BenchmarkSchedule(b *testing.B) {
	schedules := everySchedule()
	for _, dim := range []int{2, 10_000} {
		for _, name := range slices.Sorted(maps.Keys(schedules)) {
			b.Run(fmt.Sprint(name, "/dim=", dim), func(b *testing.B) { benchSteps(b, bowl(1000), dim, schedules[name], sgd.Settings{}) })
		}
	}
}

func BenchmarkAverage(b *testing.B) {
	for _, averaging := range []sgd.Averaging{sgd.NoAverage{}, sgd.WeightedAverage{}, sgd.UniformAverage{}, sgd.TailAverage{}, sgd.PolynomialAverage{Power: 3}, sgd.ExponentialAverage{Decay: 0.99999}} {
		b.Run(fmt.Sprintf("%T", averaging), func(b *testing.B) {
			benchSteps(b, bowl(1000), 2, sgd.Constant(0.1), sgd.Settings{Averaging: averaging})
		})
	}
}

func BenchmarkPenalty(b *testing.B) {
	const dim = 10_000
	for name, penalty := range map[string]sgd.Penalty{"L2": {L2: 0.1}, "L1": {L1: 0.1}, "box": {Lower: make([]float64, dim)}} {
		for _, schedule := range []sgd.StepSchedule{sgd.Constant(0.1), sgd.Adam{Rate: sgd.Constant(0.1)}} {
			b.Run(fmt.Sprintf("%s/%T", name, schedule), func(b *testing.B) { benchSteps(b, sgd.Penalize(bowl(1000), penalty), dim, schedule, sgd.Settings{}) })
		}
	}
}

func BenchmarkOwnObjective(b *testing.B) {
	for _, shape := range [][2]int{{100, 5}, {10_000, 20}, {100_000, 20}, {10_000, 200}} {
		h := sgdtest.RandomRegression(1, shape[0], shape[1], true)
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(optimize(b, penalizeSlopes(h, 0, 1e-3), h.Zeros(), nil, nil).Passes, "passes")
			}
		})
	}
}

// featureData follows the recipe of bench/peers/features.py.
type featureData struct{ number, label, class, count sgd.Data }

func newFeatureData(n, d int) featureData {
	rng := rand.New(rand.NewPCG(1, 2))
	x, y := mat.NewDense(n, d, nil), make([]float64, n)
	for i := range n {
		shared := rng.NormFloat64()
		for j := range d {
			x.Set(i, j, (shared+rng.NormFloat64())/math.Sqrt2)
			y[i] += x.At(i, j) / float64(j+1) * float64(1-j%2*2)
		}
		y[i] += rng.NormFloat64()
	}
	with := func(f func(y float64) float64) sgd.Data {
		data := sgd.Data{X: x}
		for _, v := range y {
			data.Y = append(data.Y, f(v))
		}
		return data
	}
	return featureData{
		with(func(y float64) float64 { return y }), with(func(y float64) float64 { return max(math.Copysign(1, y), 0) }),
		with(func(y float64) float64 { return min(max(math.Round(y), -2), 2) }), with(func(y float64) float64 { return math.Floor(math.Exp(y / 2)) }),
	}
}

// BenchmarkFeature times what has no benchmark against a peer elsewhere.
func BenchmarkFeature(b *testing.B) {
	ctx := context.Background()
	run := func(name string, n, d int, f func() (any, error)) {
		b.Run(fmt.Sprintf("%s/%dx%d", name, n, d), func(b *testing.B) {
			for b.Loop() {
				if _, err := f(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	for _, shape := range [][2]int{{100, 5}, {10_000, 20}, {100_000, 20}, {200, 5000}} {
		n, d := shape[0], shape[1]
		data := newFeatureData(n, d)
		run("ridge", n, d, func() (any, error) { return sgd.LeastSquares{L2: 0.01}.Fit(ctx, data.number, nil) })
		run("lasso", n, d, func() (any, error) { return sgd.LeastSquares{L1: 0.05}.Fit(ctx, data.number, nil) })
		run("svm", n, d, func() (any, error) { return sgd.SVM{L2: 0.01}.Fit(ctx, data.label, nil) })
		if d > n {
			continue
		}
		byColumns := sgd.Data{X: mat.DenseCopyOf(data.number.X.T()).T(), Y: data.number.Y}
		own := sgdtest.Regression{Y: data.label.Y, Loss: sgdtest.Logistic}
		for i := range n {
			own.X = append(own.X, mat.Row(nil, i, data.label.X))
		}
		run("ridge-transposed", n, d, func() (any, error) { return sgd.LeastSquares{L2: 0.01}.Fit(ctx, byColumns, nil) })
		run("multinomial", n, d, func() (any, error) { return sgd.Logistic{L2: 0.01}.Fit(ctx, data.class, nil) })
		run("poisson", n, d, func() (any, error) { return sgd.Poisson{L2: 0.01}.Fit(ctx, data.count, nil) })
		run("quantile", n, d, func() (any, error) { return sgd.Quantile{Tau: 0.9}.Fit(ctx, data.number, nil) })
		run("intervals", n, d, func() (any, error) { return sgd.Logistic{}.Infer(ctx, data.label, nil) })
		run("own-objective", n, d, func() (any, error) { return sgd.Optimize(ctx, penalizeSlopes(own, 0, 0.01), own.Zeros(), nil, nil) })
		run("own-objective-autodiff", n, d, func() (any, error) {
			z := autodiff.MatMul(autodiff.Rows(data.label.X), autodiff.Param("w", nil, d)).Add(autodiff.Param("b", nil))
			obj := sgdtest.Must(autodiff.New(autodiff.Softplus(z).Sub(autodiff.Column(own.Y).Mul(z))))(b)
			scale := append([]float64{0}, slices.Repeat([]float64{1}, d)...)
			return sgd.Optimize(ctx, sgd.Penalize(obj, sgd.Penalty{L2: 0.01, Scale: scale}), obj.Start(0), nil, nil)
		})
	}

	for _, n := range []int{1, 10_000} {
		const d = 100
		train, data := newFeatureData(1000, d).label, newFeatureData(n, d).label
		linear := sgdtest.Must(sgd.Logistic{L2: 0.01}.Fit(ctx, train, nil))(b)
		run("predict-linear", n, d, func() (any, error) { return linear.Predict(data.X) })
		for _, name := range []string{"predict-net", "predict-net-embedded"} { // the first is the peer's net
			network := sgd.Network{Hidden: []int{128}, Classify: true, PlainInputs: name == "predict-net"}
			net := sgdtest.Must(network.Fit(ctx, train, &sgd.Settings{Epochs: 1}))(b)
			run(name, n, d, func() (any, error) { return net.Predict(data.X) })
		}
		for name, schedule := range map[string]sgd.StepSchedule{"stream-nil": nil, "stream-plain": sgd.Constant(0.01)} {
			stream := sgdtest.Must(sgd.Logistic{L2: 0.01}.Stream(sgd.Layout{Columns: d, Classes: []float64{0, 1}}, schedule, nil))(b)
			run(name, n, d, func() (any, error) { return nil, stream.Feed(ctx, data) })
		}
	}

	for _, d := range []int{10_000, 1_000_000} {
		model := &sgd.LinearModel{Coef: mat.NewDense(1, d, newFeatureData(d, 1).number.Y), Intercept: []float64{0}}
		run("save-and-load", 1, d, func() (any, error) {
			var file bytes.Buffer
			if err := store.Write(&file, model); err != nil {
				return nil, err
			}
			return store.Read[*sgd.LinearModel](&file)
		})
		rate := sgd.Constant(0.01)
		for _, rule := range []struct {
			name     string
			schedule sgd.StepSchedule
		}{{"momentum", sgd.Momentum{Rate: rate, Gamma: 0.9}}, {"adagrad", sgd.AdaGrad{Rate: rate}}, {"rmsprop", sgd.RMSProp{Rate: rate}}, {"adam", sgd.Adam{Rate: rate}}} {
			stepper, t := sgdtest.Must(rule.schedule.Start(d))(b), 0
			theta, grad := make([]float64, d), mat.Col(nil, 0, newFeatureData(d, 1).number.X)
			run("step-"+rule.name, 1, d, func() (any, error) { t++; stepper.Step(theta, grad, t); return nil, nil })
		}
	}
}
