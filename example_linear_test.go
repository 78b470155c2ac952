package sgd_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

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
