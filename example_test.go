package sgd_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/sgd/sgd"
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
