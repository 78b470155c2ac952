// Variational fits a normal distribution to the posterior of a logistic regression, by
// maximising the evidence lower bound. That is a mean over noise, with no finite sum.
//
//	go run ./examples/variational
package main

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/sgd/sgd"
	ad "github.com/sgd/sgd/autodiff"
)

func main() {
	// A made-up trial: of 20 plants at each dose, so many responded.
	doses, responded := ad.Const(-2, -1, 0, 1, 2), ad.Const(2, 5, 12, 17, 19)
	const plants, priorDeviation = 20, 5

	// A draw of the intercept and the slope from the approximate posterior.
	mean, logDeviation := ad.Param("mean", nil, 2), ad.Param("log deviation", nil, 2)
	draw := mean.Add(ad.Exp(logDeviation).Mul(ad.Normal(2)))

	logOdds := draw.At(ad.Const(0)).Add(draw.At(ad.Const(1)).Mul(doses))
	logLikelihood := ad.Sum(responded.Mul(logOdds).Sub(ad.Softplus(logOdds).Scale(plants)))
	logPrior := ad.Sum(ad.Square(draw)).Scale(-0.5 / (priorDeviation * priorDeviation))
	entropy := ad.Sum(logDeviation)

	obj, err := ad.New(ad.Neg(logLikelihood.Add(logPrior).Add(entropy)))
	if err != nil {
		log.Fatal(err)
	}
	result, err := sgd.Optimize(context.Background(), obj, obj.Start(0), nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	fit := obj.Params(result.Solution)
	for j, name := range []string{"intercept", "slope"} {
		fmt.Printf("%-9s %.2f ± %.2f\n", name, fit["mean"][j], math.Exp(fit["log deviation"][j]))
	}
}
