package sgd_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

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
