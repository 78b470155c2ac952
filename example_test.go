package sgd_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/score"
)

// Fit a line through four points by least squares, with no tuning.
func ExampleOptimize() {
	x, y := []float64{1, 2, 3, 4}, []float64{3.1, 4.9, 7.2, 8.8}
	line := sgd.Func(len(x), func(grad, theta []float64, i int) float64 {
		residual := theta[0] + theta[1]*x[i] - y[i]
		grad[0] += residual
		grad[1] += residual * x[i]
		return residual * residual / 2
	})
	result, err := sgd.Optimize(context.Background(), line, []float64{0, 0}, nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f, %s\n", result.Solution, result.Stop)
	// Output: [1.15 1.94], converged
}

// centre has fᵢ(θ) = ½(θ − i)² for i from 0 to 6, so its optimum is 3.
var centre = sgd.Func(7, func(grad, theta []float64, i int) float64 {
	grad[0] += theta[0] - float64(i)
	return math.Pow(theta[0]-float64(i), 2) / 2
})

// findCentre prints the solution that a schedule reaches from 0.
func findCentre(schedule sgd.StepSchedule) {
	result, err := sgd.Optimize(context.Background(), centre, []float64{0}, schedule, &sgd.Settings{Epochs: 500})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f\n", result.Solution)
}

// At a constant rate the final iterate wanders, and the average settles.
func ExampleConstant() {
	settings := &sgd.Settings{Epochs: 500, Sampling: sgd.InOrder, Averaging: sgd.TailAverage{}}
	result, err := sgd.Optimize(context.Background(), centre, []float64{0}, sgd.Constant(0.2), settings)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("final %.2f, average %.2f\n", result.Final, result.Average)
	// Output: final [3.86], average [3.00]
}

func ExampleRobbinsMonro() {
	findCentre(sgd.RobbinsMonro{Scale: 1})
	// Output: [3.0]
}

func ExampleWarmup() {
	rate := sgd.Warmup{Steps: 2, Rate: sgd.CosineDecay{From: 1, Steps: 4}}
	for t := 1; t <= 7; t++ {
		fmt.Printf("%.2f ", rate.At(t))
	}
	// Output: 0.00 0.50 1.00 0.85 0.50 0.15 0.00
}

func ExampleMomentum() {
	findCentre(sgd.Momentum{Rate: sgd.LinearDecay{From: 0.01}, Gamma: 0.9})
	// Output: [3.0]
}

// With batches of 1 the adaptive norm finds the median, which here is the mean too.
func ExampleAdaptiveNorm() {
	findCentre(sgd.AdaptiveNorm{Rate: sgd.LinearDecay{From: 0.1}})
	// Output: [3.0]
}

func ExampleAdaGrad() {
	findCentre(sgd.AdaGrad{Rate: sgd.Constant(1)})
	// Output: [3.0]
}

func ExampleRMSProp() {
	findCentre(sgd.RMSProp{Rate: sgd.LinearDecay{From: 0.05}})
	// Output: [3.0]
}

func ExampleAdam() {
	findCentre(sgd.Adam{Rate: sgd.Warmup{Steps: 100, Rate: sgd.CosineDecay{From: 0.05}}})
	// Output: [3.0]
}

func ExampleDoG() {
	findCentre(sgd.DoG{})
	// Output: [3.0]
}

func ExampleProdigy() {
	findCentre(sgd.Prodigy{Rate: sgd.LinearDecay{From: 1}})
	// Output: [3.0]
}

func ExampleScheduleFree() {
	findCentre(sgd.ScheduleFree{Rate: sgd.Constant(0.1)})
	// Output: [3.0]
}

func ExamplePenalize() {
	for _, penalty := range []sgd.Penalty{{L2: 1}, {L1: 1}, {L1: 4}, {Upper: []float64{2.5}}} {
		result, err := sgd.Optimize(context.Background(), sgd.Penalize(centre, penalty), []float64{0}, nil, nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.3g ", result.Solution)
	}
	// Output: [1.5] [2] [0] [2.5]
}

func ExampleTrace() {
	trace := &sgd.Trace{}
	settings := &sgd.Settings{Iterations: 3, Sampling: sgd.FullBatch, Observer: trace}
	if _, err := sgd.Optimize(context.Background(), centre, []float64{0}, sgd.Constant(0.5), settings); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v %.2f\n", trace.Steps, trace.Final)
	// Output: [0 1 2 3] [6.50 3.12 2.28 2.07]
}

func ExampleCheckGradient() {
	square := sgd.Func(1, func(grad, theta []float64, _ int) float64 {
		grad[0] += theta[0] // the factor 2 is missing
		return theta[0] * theta[0]
	})
	fmt.Println(sgd.CheckGradient(square, []float64{3}))
	// Output: sgd: in row 0, parameter 0 has the gradient 3, but differences of the loss give 6
}

func ExampleLogistic() {
	data, err := dataset.Open("testdata/breast_cancer.csv", &dataset.Options{Target: "diagnosis"})
	if err != nil {
		log.Fatal(err)
	}
	model, err := sgd.Logistic{L2: 1e-4}.Fit(context.Background(), data, nil)
	if err != nil {
		log.Fatal(err)
	}
	probabilities, err := model.Probabilities(data.X)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s at F = %.5f\n", model.Result.Stop, model.Result.Loss)
	fmt.Printf("row 13 is %s with probability %.1f\n", data.Schema.Label(1), probabilities.At(13, 1))
	// Output:
	// converged at F = 0.07577
	// row 13 is malignant with probability 0.4
}

// An L1 penalty sets the coefficients of useless columns to exactly zero.
func ExampleLeastSquares() {
	data := sgd.Data{
		X: mat.NewDense(5, 2, []float64{1, 3, 2, 1, 3, 4, 4, 1, 5, 5}),
		Y: []float64{2.1, 3.9, 6.0, 8.1, 9.9},
	}
	model, err := sgd.LeastSquares{L1: 0.1}.Fit(context.Background(), data, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f %.2f\n", model.Intercept, model.Coef.RawRowView(0))
	// Output:
	// [0.21] [1.93 0.00]
}

// Counts of three outcomes in three groups (Dobson, 1990).
func ExamplePoisson_Infer() {
	data := sgd.Data{
		X: mat.NewDense(9, 2, []float64{0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1}),
		Y: []float64{18, 17, 15, 20, 10, 20, 25, 13, 12},
	}
	fit, err := sgd.Poisson{}.Infer(context.Background(), data, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(fit)
	// Output:
	// Coefficients:
	//              Estimate  Std. Error  z value  Pr(>|z|)     2.5 %     97.5 %
	// (Intercept)    3.0445     0.12599    24.17    <2e-16    2.7976     3.2915 ***
	// x0           -0.45426     0.20217    -2.25    0.0246   -0.8505  -0.058008 *
	// x1           -0.29299     0.19274    -1.52     0.128  -0.67076   0.084781
	// ---
	// Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1
	//
	// 9 rows, 3 parameters, dispersion 1
	// Null deviance: 10.58145
	// Residual deviance: 5.129141 on 6 degrees of freedom
	// Log-likelihood: -23.38066, AIC: 52.76132
}

// expectile is least squares that minds a low prediction nine times as much as a high one.
type expectile struct{}

func (l expectile) Value(z, y float64) float64 { return l.Slope(z, y) * (z - y) / 2 }
func (l expectile) Slope(z, y float64) float64 { return l.Curvature(z, y) * (z - y) }

func (expectile) Curvature(z, y float64) float64 {
	if z < y {
		return 0.9
	}
	return 0.1
}

func ExampleLinear() {
	data := sgd.Data{X: mat.NewDense(4, 1, []float64{0, 0, 1, 1}), Y: []float64{0, 10, 0, 20}}
	model, err := sgd.Linear{Loss: expectile{}}.Fit(context.Background(), data, nil)
	if err != nil {
		log.Fatal(err)
	}
	predicted, err := model.Predict(data.X)
	fmt.Printf("%.1f %v\n", predicted, err)
	// Output: [9.0 9.0 18.0 18.0] <nil>
}

func ExampleNetwork() {
	x, y := mat.NewDense(200, 1, nil), make([]float64, 200)
	for i := range y {
		x.Set(i, 0, float64(i))
		y[i] = 100 + 5*math.Sin(float64(i)/30)
	}
	model, err := sgd.Network{Hidden: []int{32}}.Fit(context.Background(), sgd.Data{X: x, Y: y}, nil)
	if err != nil {
		log.Fatal(err)
	}
	peak, err := model.PredictRow([]float64{47})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f\n", peak)
	// Output: 105
}

// A schedule of one's own, stopped early by rows that it does not train on.
func ExampleNetwork_Objective() {
	data, err := dataset.Open("testdata/digits.csv", &dataset.Options{Target: "digit"})
	if err != nil {
		log.Fatal(err)
	}
	train, held, err := dataset.Split(data, 0.2, 0)
	if err != nil {
		log.Fatal(err)
	}
	obj, err := sgd.Network{Hidden: []int{32}, Classify: true, Dropout: 0.1}.Objective(train)
	if err != nil {
		log.Fatal(err)
	}
	stopping := &sgd.EarlyStopping{Loss: func(theta []float64) (float64, error) {
		model, err := obj.Model(theta)
		if err != nil {
			return 0, err
		}
		predicted, err := model.Predict(held.X)
		if err != nil {
			return 0, err
		}
		return 1 - score.Accuracy(held.Y, predicted), nil
	}}
	result, err := sgd.Optimize(context.Background(), obj, obj.Start(0), sgd.Momentum{Rate: sgd.Constant(0.05), Gamma: 0.9},
		&sgd.Settings{Epochs: 100, BatchSize: 32, Observer: stopping})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Stop, stopping.Best < 0.06)
	// Output: stopped true
}

func ExampleGeostat_Fit() {
	file, err := dataset.Open("testdata/precipitation.csv", &dataset.Options{Target: "anomaly", Columns: []string{"lon", "lat"}})
	if err != nil {
		log.Fatal(err)
	}
	model, err := sgd.Geostat{}.Fit(context.Background(), file.X, sgd.Data{Y: file.Y}, nil)
	if err != nil {
		log.Fatal(err)
	}
	denver := mat.NewDense(1, 2, []float64{-105, 39.7})
	mean, variance, err := model.Predict(denver, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("range %.0f ± %.0f degrees, nugget %.3f\n", model.Range, model.StdErr["Range"], model.Nugget)
	fmt.Printf("anomaly %.1f, variance %.2f\n", mean[0], variance[0])
	// Output:
	// range 5 ± 1 degrees, nugget 0.025
	// anomaly 0.4, variance 0.02
}

func ExampleGeostatObjective_Fisher() {
	file, err := dataset.Open("testdata/precipitation.csv", &dataset.Options{Target: "anomaly", Columns: []string{"lon", "lat"}})
	if err != nil {
		log.Fatal(err)
	}
	obj, err := sgd.Geostat{Likelihood: sgd.RandomSubsets, SubsetSize: 20}.Objective(file.X, sgd.Data{Y: file.Y})
	if err != nil {
		log.Fatal(err)
	}
	result, err := sgd.Optimize(context.Background(), obj, obj.Start(0), sgd.RobbinsMonro{Scale: 2, Offset: 20},
		&sgd.Settings{Iterations: 2000, Preconditioner: obj.Fisher()})
	if err != nil {
		log.Fatal(err)
	}
	model, err := obj.Model(result.Solution)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("range %.0f degrees\n", model.Range)
	// Output: range 3 degrees
}

func ExampleStream() {
	stream, err := sgd.LeastSquares{}.Stream(sgd.Layout{Columns: 1}, nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		area := 50 + 100*rng.Float64()
		price := 20_000 + 3000*area + 1000*rng.NormFloat64()
		row := sgd.Data{X: mat.NewDense(1, 1, []float64{area}), Y: []float64{price}}
		if err := stream.Feed(context.Background(), row); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.3g a square metre\n", stream.Average().Coef.At(0, 0))
	// Output: 3e+03 a square metre
}

// samples is an objective whose minimum is their mean.
type samples []float64

func (s samples) Size() int { return len(s) }

func (s samples) AddGradient(grad, theta []float64, i int) float64 {
	residual := theta[0] - s[i]
	grad[0] += residual
	return residual * residual / 2
}

func ExampleNewStream() {
	stream, err := sgd.NewStream(samples{}, []float64{0}, sgd.RobbinsMonro{Scale: 1}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, chunk := range []samples{{1, 2}, {3}, {4, 5, 6}} {
		if err := stream.Feed(context.Background(), chunk); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.1f\n", stream.Current())
	}
	// Output:
	// [1.5]
	// [2.0]
	// [3.5]
}

func ExampleFitChunks() {
	chunks := dataset.Chunks("testdata/digits.csv", 100, &dataset.Options{Target: "-1"})
	model, err := sgd.FitChunks(context.Background(), sgd.Logistic{L2: 1e-4}, chunks, &sgd.Settings{Epochs: 2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Coef.Dims())
	// Output: 10 64
}

func ExampleRandomScaling() {
	rng, waits := rand.New(rand.NewPCG(1, 2)), make(samples, 100_000)
	for i := range waits {
		waits[i] = 7 * rng.ExpFloat64()
	}
	intervals, err := sgd.RandomScaling(context.Background(), waits, []float64{0}, nil, 0.95, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the mean is between %.2f and %.2f\n", intervals.Lower[0], intervals.Upper[0])
	// Output: the mean is between 6.99 and 7.05
}

func ExampleSVRG() {
	result, err := sgd.Optimize(context.Background(), samples{1, 2, 3, 10}, []float64{0}, sgd.SVRG{}, &sgd.Settings{Epochs: 30})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.9f\n", result.Final)
	// Output: [4.000000000]
}

func ExampleSAGA() {
	line := sgd.Data{X: mat.NewDense(4, 1, []float64{-1, 0, 1, 2}), Y: []float64{0, 0, 4, 4}}
	obj, err := sgd.LeastSquares{}.Objective(line)
	if err != nil {
		log.Fatal(err)
	}
	result, err := sgd.Optimize(context.Background(), obj, obj.Start(0), sgd.SAGA{}, &sgd.Settings{Epochs: 200})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.6f\n", result.Final)
	// Output: [1.200000 1.600000]
}
