// Convergence races batches of 1, batches of 10 and the full gradient on the
// textbook logistic regression (Storvik, 2019), and prints how far F is above its
// optimum against steps and time.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
)

func main() {
	// x ~ N(0, 1) and P(y = 1) = logistic(0.1 + 2x).
	const n = 10_000
	rng := rand.New(rand.NewPCG(1, 2))
	x, y := make([]float64, n), make([]float64, n)
	for i := range n {
		if x[i] = rng.NormFloat64(); rng.Float64() < 1/(1+math.Exp(-0.1-2*x[i])) {
			y[i] = 1
		}
	}
	obj, err := sgd.Logistic{}.Objective(sgd.Data{X: mat.NewDense(n, 1, x), Y: y})
	if err != nil {
		log.Fatal(err)
	}
	ctx, start := context.Background(), []float64{0, 1} // the intercept and the slope
	best, err := sgd.Optimize(ctx, obj, start, nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("optimum: intercept %.3f, slope %.3f\n", best.Solution[0], best.Solution[1])

	for _, batch := range []int{1, 10, n} {
		trace := &sgd.Trace{}
		settings := &sgd.Settings{Iterations: 1000, BatchSize: batch, Observer: trace, ObserveEvery: 10}
		result, err := sgd.Optimize(ctx, obj, start, sgd.RobbinsMonro{Scale: 10}, settings)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("\nbatches of %d: intercept %.3f, slope %.3f\n", batch, result.Final[0], result.Final[1])
		fmt.Printf("%8s %12s %12s %12s\n", "steps", "ms", "final gap", "average gap")
		for _, k := range []int{1, 3, 10, 30, 100} {
			fmt.Printf("%8d %12.3f %12.1e %12.1e\n", trace.Steps[k], 1000*trace.Seconds[k], trace.Final[k]-best.Loss, trace.Average[k]-best.Loss)
		}
	}
}
