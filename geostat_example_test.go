package sgd_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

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
