// Logistic fits a logistic regression twice: with no tuning, which reaches the
// optimum, and by a few epochs of plain stochastic steps. It prints the quality of
// each answer, with both the final and the averaged iterate of those steps.
//
//	go run ./examples/logistic
//	go run ./examples/logistic -data a9a.gz -test a9a.t.gz
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/score"
)

var (
	path     = flag.String("data", "", "the training file (default: a sample of tumours)")
	testPath = flag.String("test", "", "the test file (default: a fifth of the rows are held out)")
	target   = flag.String("target", "", "the label's column in a table, by name or position")
	l2       = flag.Float64("l2", 1e-4, "the L2 penalty")
	epochs   = flag.Int("epochs", 20, "passes of plain steps over the data")
	rate     = flag.Float64("rate", 0.002, "the step size of the plain steps")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

// run prints what it has even after Ctrl-C, as a fit then returns its best model so far.
func run(ctx context.Context) error {
	train, test, err := read()
	if err != nil {
		return err
	}
	logistic := sgd.Logistic{L2: *l2}
	obj, err := logistic.Objective(train)
	if err != nil {
		return err
	}
	report := func(name string, theta []float64, passes float64) error {
		model, err := obj.Model(theta)
		if err != nil {
			return err
		}
		predicted, err := model.Predict(test.X)
		if err == nil {
			fmt.Printf("%-16s %6.1f %10.6f %10.2f%%\n", name, passes, sgd.Value(obj, theta), 100*(1-score.Accuracy(test.Y, predicted)))
		}
		return err
	}
	fmt.Printf("%d training rows, %d test rows\n\n%-16s %6s %10s %11s\n", len(train.Y), len(test.Y), "", "passes", "F", "test error")

	model, err := logistic.Fit(ctx, train, nil)
	if model == nil {
		return err
	}
	if err := cmp.Or(report("Fit", model.Result.Solution, model.Result.Passes), err); err != nil {
		return err
	}

	schedule := sgd.Adam{Rate: sgd.Constant(*rate)}
	plain, err := sgd.Optimize(ctx, obj, obj.Start(0), schedule, &sgd.Settings{Epochs: *epochs, BatchSize: 10})
	if plain == nil {
		return err
	}
	return cmp.Or(report("Adam, final", plain.Final, plain.Passes), report("Adam, averaged", plain.Average, plain.Passes), err)
}

func read() (train, test sgd.Data, err error) {
	if train, err = open(*path, &dataset.Options{Target: *target}); err != nil {
		return train, test, err
	}
	if *testPath == "" {
		return dataset.Split(train, 0.2, 0)
	}
	test, err = dataset.Open(*testPath, &dataset.Options{Schema: train.Schema})
	return train, test, err
}

// open reads a file, or else the sample.
func open(path string, options *dataset.Options) (sgd.Data, error) {
	if path == "" {
		return sample.BreastCancer(options)
	}
	return dataset.Open(path, options)
}
