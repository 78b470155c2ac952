package sgd

import (
	"cmp"
)

// Settings say how Optimize runs. Nil and the zero value are the defaults.
type Settings struct {
	// Iterations and Epochs limit the steps and the passes over the data.
	// Whichever ends first stops the run. With either set and no Tolerance, the
	// whole budget is spent, unless a nil schedule can improve θ no further.
	Iterations, Epochs int

	// BatchSize is the number of rows in a step, over all ranks of a cluster.
	// The default is 1 for each rank; a nil schedule chooses its own.
	BatchSize int

	// Workers is the number of goroutines, and never changes the result. By
	// default built-in objectives use all cores where that pays, and any other
	// objective is called from one goroutine.
	Workers int

	// Tolerance stops the run at this relative gap, (F − F*)/|F*|. Without a
	// budget the default is 1e-4, unless the model's Fit states another.
	Tolerance float64

	Seed           uint64
	Sampling       Sampling       // default Shuffled
	Averaging      Averaging      // default WeightedAverage
	Preconditioner Preconditioner // Mₜ; default the identity

	// ShuffleBuffer is the number of rows that a stream gathers and shuffles before
	// it learns from them. By default it takes them as they come.
	ShuffleBuffer int

	// Observer, if set, is called at the start, every ObserveEvery steps, after the
	// last step, and once more with Snapshot.Done. The default is every epoch, or
	// every step of a solver.
	Observer     Observer
	ObserveEvery int

	// Checkpoint, if set, saves the run as it goes, and resumes a saved one.
	Checkpoint Checkpointer

	// Cluster, if set, makes the objective one rank's shard of the terms.
	// Each batch is summed over the ranks, unless LocalSteps is positive: then
	// the ranks take that many steps alone between averages of their iterates.
	Cluster    Cluster
	LocalSteps int
}

func (s *Settings) check() error {
	return cmp.Or(
		checkSize("Settings.Iterations", s.Iterations), checkSize("Settings.Epochs", s.Epochs),
		checkSize("Settings.BatchSize", s.BatchSize), checkSize("Settings.Workers", s.Workers),
		checkSize("Settings.Tolerance", s.Tolerance), checkSize("Settings.ObserveEvery", s.ObserveEvery),
		checkSize("Settings.LocalSteps", s.LocalSteps), checkSize("Settings.ShuffleBuffer", s.ShuffleBuffer),
		require(s.Sampling >= Shuffled && s.Sampling <= FullBatch, "Settings.Sampling", s.Sampling, "Shuffled, Independent, InOrder or FullBatch"),
		require(s.Sampling != FullBatch || s.BatchSize == 0, "Settings.BatchSize", s.BatchSize, "left out with FullBatch sampling"),
		require(s.LocalSteps == 0 || s.Cluster != nil, "Settings.LocalSteps", s.LocalSteps, "left out without a Cluster"),
	)
}

func (s *Settings) budgeted() bool { return s.Iterations > 0 || s.Epochs > 0 }

// Sampling is the way that rows are drawn into batches. The same seed gives the
// same batches under any schedule but nil.
type Sampling int

const (
	Shuffled    Sampling = iota // a fresh shuffle each epoch; a short last batch is used, with its own mean
	Independent                 // uniform draws, with replacement
	InOrder                     // the order of the rows
	FullBatch                   // all rows in every step: gradient descent
)
