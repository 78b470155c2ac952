package sgd_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/store"
)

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
		own := byHand{y: data.label.Y, loss: logisticByHand}
		for i := range n {
			own.x = append(own.x, mat.Row(nil, i, data.label.X))
		}
		run("ridge-transposed", n, d, func() (any, error) { return sgd.LeastSquares{L2: 0.01}.Fit(ctx, byColumns, nil) })
		run("multinomial", n, d, func() (any, error) { return sgd.Logistic{L2: 0.01}.Fit(ctx, data.class, nil) })
		run("poisson", n, d, func() (any, error) { return sgd.Poisson{L2: 0.01}.Fit(ctx, data.count, nil) })
		run("quantile", n, d, func() (any, error) { return sgd.Quantile{Tau: 0.9}.Fit(ctx, data.number, nil) })
		run("intervals", n, d, func() (any, error) { return sgd.Logistic{}.Infer(ctx, data.label, nil) })
		run("own-objective", n, d, func() (any, error) { return sgd.Optimize(ctx, own.penalizeSlopes(0, 0.01), own.zeros(), nil, nil) })
	}

	for _, n := range []int{1, 10_000} {
		const d = 100
		train, data := newFeatureData(1000, d).label, newFeatureData(n, d).label
		linear := stepsMust[*sgd.LinearModel](b)(sgd.Logistic{L2: 0.01}.Fit(ctx, train, nil))
		net := stepsMust[*sgd.NetworkModel](b)(sgd.Network{Hidden: []int{128}, Classify: true}.Fit(ctx, train, &sgd.Settings{Epochs: 1}))
		run("predict-linear", n, d, func() (any, error) { return linear.Predict(data.X) })
		run("predict-net", n, d, func() (any, error) { return net.Predict(data.X) })
		for name, schedule := range map[string]sgd.StepSchedule{"stream-nil": nil, "stream-plain": sgd.Constant(0.01)} {
			stream := stepsMust[*linearStream](b)(sgd.Logistic{L2: 0.01}.Stream(sgd.Layout{Columns: d, Classes: []float64{0, 1}}, schedule, nil))
			run(name, n, d, func() (any, error) { return nil, stream.Feed(ctx, data) })
		}
	}

	for _, d := range []int{10_000, 1_000_000} {
		model := &sgd.LinearModel{Coef: mat.NewDense(1, d, nil), Intercept: []float64{0}}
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
			stepper, t := stepsMust[sgd.Stepper](b)(rule.schedule.Start(d)), 0
			theta, grad := make([]float64, d), mat.Col(nil, 0, newFeatureData(d, 1).number.X)
			run("step-"+rule.name, 1, d, func() (any, error) { t++; stepper.Step(theta, grad, t); return nil, nil })
		}
	}
}
