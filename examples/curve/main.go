// Curve fits a nonlinear model by least squares, and prints its standard errors.
//
//	go run ./examples/curve
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/autodiff"
)

func main() {
	// Simulated rates of a reaction that tops out at 200, and is at half of that at a dose of 0.06.
	rng := rand.New(rand.NewPCG(1, 2))
	var doses, rates []float64
	for dose := 0.01; dose < 2; dose *= 1.2 {
		doses, rates = append(doses, dose), append(rates, 200*dose/(0.06+dose)+8*rng.NormFloat64())
	}

	obj, err := autodiff.Parse("pow(rate - top*dose/(half+dose), 2)",
		map[string][]float64{"dose": doses, "rate": rates}, map[string]float64{"top": 100, "half": 1})
	if err != nil {
		log.Fatal(err)
	}
	fit, err := sgd.Infer(context.Background(), obj, obj.Start(0), sgd.SquaredResiduals, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fit)
	fmt.Printf("If the noise may differ by dose:\n%v", fit.Sandwich)
}
