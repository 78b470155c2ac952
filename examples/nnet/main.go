// Nnet trains a neural network to classify the rows of a file, and prints its
// test error and confusion table. For the ZIP-code digits, whose label comes first:
//
//	go run ./examples/nnet -data zip.train.gz -test zip.test.gz -target 1
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/score"
)

var (
	path     = flag.String("data", "", "the training file (default: a sample of digits)")
	testPath = flag.String("test", "", "the test file (default: a fifth of the rows are held out)")
	target   = flag.String("target", "digit", "the label's column, by name or position")
	hidden   = flag.String("hidden", "128", "the units in each hidden layer, such as 15,15,15")
	epochs   = flag.Int("epochs", 0, "passes over the data (default: chosen from the data)")
	seed     = flag.Uint64("seed", 0, "the random seed")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	net := sgd.Network{Classify: true}
	for field := range strings.SplitSeq(*hidden, ",") {
		units, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil {
			return fmt.Errorf("-hidden: %w", err)
		}
		net.Hidden = append(net.Hidden, units)
	}
	train, test, err := read()
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	model, err := net.Fit(ctx, train, &sgd.Settings{Epochs: *epochs, Seed: *seed})
	if errors.Is(err, context.Canceled) && model != nil {
		fmt.Println("interrupted; this is the model so far")
	} else if err != nil {
		return err
	}

	predicted, err := model.Predict(test.X)
	if err != nil {
		return err
	}
	fmt.Printf("trained on %d rows for %.0f epochs\n", len(train.Y), model.Result.Passes)
	fmt.Printf("test error: %.2f%% of %d rows\n\n", 100*(1-score.Accuracy(test.Y, predicted)), len(test.Y))
	fmt.Println(score.NewConfusion(test.Y, predicted, train.Schema.Label))
	return nil
}

func read() (train, test sgd.Data, err error) {
	if train, err = open(*path, &dataset.Options{Target: *target}); err != nil {
		return train, test, err
	}
	if *testPath == "" {
		return dataset.Split(train, 0.2, *seed)
	}
	test, err = dataset.Open(*testPath, &dataset.Options{Schema: train.Schema})
	if err == nil && test.Y == nil {
		err = fmt.Errorf("%s has no labels", *testPath)
	}
	return train, test, err
}

// open reads a file, or else the sample.
func open(path string, options *dataset.Options) (sgd.Data, error) {
	if path == "" {
		return sample.Digits(options)
	}
	return dataset.Open(path, options)
}
