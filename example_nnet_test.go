package sgd_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/score"
)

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
