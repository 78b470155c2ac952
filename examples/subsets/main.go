// Subsets compares ways to subsample a spatial likelihood. On a simulated field it
// prints the exact log-likelihood that ten runs on random subsets of m sites reach,
// for m = 5, 10 and 20, beside that of ten runs of the default.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
)

var (
	n     = flag.Uint("sites", 1000, "the number of sites")
	steps = flag.Int("steps", 2000, "the number of subsets in a run")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	random, sites := rand.New(rand.NewPCG(1, 1)), mat.NewDense(max(int(*n), 1), 2, nil)
	sites.Apply(func(_, _ int, _ float64) float64 { return 100 * random.Float64() }, sites)
	truth := &sgd.GeostatModel{Beta: []float64{1}, Variance: 1, Range: 25, Nugget: 1}
	y, err := truth.Simulate(ctx, sites, nil, 1)
	if err != nil {
		return err
	}
	data := sgd.Data{Y: y}

	fmt.Printf("%-16s %10s %10s %10s %8s\n", "exact log-lik.", "worst", "mean", "best", "spread")
	for _, m := range []int{5, 10, 20} {
		obj, err := sgd.Geostat{Likelihood: sgd.RandomSubsets, SubsetSize: m}.Objective(sites, data)
		if err != nil {
			return err
		}
		err = report(ctx, fmt.Sprint("subsets of ", m), func(seed uint64) (*sgd.GeostatModel, error) {
			settings := &sgd.Settings{Iterations: *steps, Seed: seed, Preconditioner: obj.Fisher()}
			result, err := sgd.Optimize(ctx, obj, obj.Start(seed), sgd.RobbinsMonro{Scale: 2, Offset: 20}, settings)
			if err != nil {
				return nil, err
			}
			return obj.Model(result.Solution)
		})
		if err != nil {
			return err
		}
	}
	return report(ctx, "the default", func(seed uint64) (*sgd.GeostatModel, error) {
		return sgd.Geostat{}.Fit(ctx, sites, data, &sgd.Settings{Seed: seed})
	})
}

// report prints one line on the models of ten seeds.
func report(ctx context.Context, name string, fit func(seed uint64) (*sgd.GeostatModel, error)) error {
	values := make([]float64, 10)
	for seed := range values {
		model, err := fit(uint64(seed))
		if err != nil {
			return err
		}
		if values[seed], err = model.ExactLogLikelihood(ctx); err != nil {
			return err
		}
	}
	mean, spread := stat.MeanStdDev(values, nil)
	fmt.Printf("%-16s %10.2f %10.2f %10.2f %8.2f\n", name, slices.Min(values), mean, slices.Max(values), spread)
	return nil
}
