// Cluster fits a logistic regression on several machines, each of which reads its
// own share of one file.
//
//	go build -tags mpi -o cluster ./examples/cluster
//	mpirun -np 2 ./cluster
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/mpi"
	"github.com/sgd/sgd/store"
)

var (
	path       = flag.String("data", "", "a table or LIBSVM file that every rank can read (default: a sample of tumours)")
	target     = flag.String("target", "diagnosis", "the column of labels; empty for LIBSVM")
	l2         = flag.Float64("l2", 1e-3, "the L2 penalty")
	checkpoint = flag.String("checkpoint", "", "a file to save the run in, and to resume it from")
	out        = flag.String("out", "", "a file to save the model in")
)

func main() {
	flag.Parse()
	if err := mpi.Run(job); err != nil {
		log.Fatal(err)
	}
}

// job runs on every rank.
func job(cluster sgd.Cluster) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	shard, err := open(*path, &dataset.Options{Target: *target, Cluster: cluster})
	if err != nil {
		return err
	}
	settings := &sgd.Settings{Cluster: cluster}
	if *checkpoint != "" {
		settings.Checkpoint = &store.Checkpoint{Path: *checkpoint}
	}
	model, err := sgd.Logistic{L2: *l2}.Fit(ctx, shard, settings)
	if err != nil || cluster.Rank() != 0 {
		return err
	}

	// Every rank has the same model, so one reports it.
	result := model.Result
	fmt.Printf("%d ranks: F = %.8f, %s after %.1f passes\n", cluster.Size(), result.Loss, result.Stop, result.Passes)
	if *out != "" {
		return store.Save(*out, model)
	}
	return nil
}

// open reads a file, or else the sample.
func open(path string, options *dataset.Options) (sgd.Data, error) {
	if path == "" {
		return sample.BreastCancer(options)
	}
	return dataset.Open(path, options)
}
