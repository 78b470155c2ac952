// Inference fits a regression with no penalty, and prints its summary with
// model-based and sandwich standard errors.
//
//	go run ./examples/inference
//	go run ./examples/inference -data randhie.csv -target mdvis -model poisson
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
)

var (
	path    = flag.String("data", "", "the table (default: a sample of tumours)")
	target  = flag.String("target", "", "the response's column, by name or position")
	columns = flag.String("columns", "", "the inputs, separated by commas (default: all other columns)")
	name    = flag.String("model", "logistic", "logistic, poisson, squares or median")
)

var models = map[string]func(context.Context, sgd.Data, *sgd.Settings) (*sgd.Inference, error){
	"logistic": sgd.Logistic{}.Infer,
	"poisson":  sgd.Poisson{}.Infer,
	"squares":  sgd.LeastSquares{}.Infer,
	"median":   sgd.Quantile{Tau: 0.5}.Infer,
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *path == "" { // with all thirty of its columns, the sample is separable
		*columns = cmp.Or(*columns, "mean_radius,mean_texture,mean_smoothness,mean_concavity,mean_symmetry")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	infer, ok := models[*name]
	if !ok {
		return fmt.Errorf("-model is %q, but must be logistic, poisson, squares or median", *name)
	}
	options := &dataset.Options{Target: *target, Reference: true}
	if *columns != "" {
		options.Columns = strings.Split(*columns, ",")
	}
	data, err := open(*path, options)
	if err != nil {
		return err
	}
	fit, err := infer(ctx, data, nil)
	if err != nil {
		return err
	}
	fmt.Printf("%v\nWith sandwich standard errors:\n%v", fit, fit.Sandwich)
	return nil
}

// open reads a file, or else the sample.
func open(path string, options *dataset.Options) (sgd.Data, error) {
	if path == "" {
		return sample.BreastCancer(options)
	}
	return dataset.Open(path, options)
}
