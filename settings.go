package sgd

import (
	"errors"
	"time"
)

// Settings say how Optimize runs. Nil and the zero value are the defaults.
type Settings struct {
	// Iterations and Epochs limit the steps and the passes over the data.
	// Whichever ends first stops the run. With either set and no Tolerance, the
	// whole budget is spent, unless a nil schedule can improve θ no further.
	Iterations, Epochs int

	// BatchSize is the number of rows in a step, over all ranks of a cluster.
	// The default is 1; a nil schedule chooses its own.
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

	// Observer, if set, is called at the start, every ObserveEvery steps and at
	// the end. By default that is every epoch, or every step of a solver.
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

// Result is the outcome of Optimize.
type Result struct {
	Final    []float64 // θ after the last step
	Average  []float64 // η-weighted unless the settings ask for another, or none
	Solution []float64 // the iterate to use: the better of those two, the schedule's own, or the best observed

	Iterations int           // steps taken
	Passes     float64       // rows read by those steps, as a multiple of n
	Loss       float64       // F at Solution; from a sample of the rows if the run made less than one pass
	Gap        float64       // the estimate of (F − F*)/|F*| at Solution, or NaN if it was not checked
	Stop       Stop          // why the run ended
	Elapsed    time.Duration // without the observer's time
}

// Stop is the reason that a run ended.
type Stop string

const (
	Converged   Stop = "converged"    // the gap was checked, and is within the tolerance
	BudgetSpent Stop = "budget spent" // the iterations or epochs ran out
	Stalled     Stop = "stalled"      // F has stopped falling, but the gap is not known to be small
	Stopped     Stop = "stopped"      // the observer returned ErrStop
	Cancelled   Stop = "cancelled"    // the context ended
	Diverged    Stop = "diverged"
	Failed      Stop = "failed" // any other error
)

// With these two errors, and with a context's, Optimize also returns the last good result.
var (
	// ErrDiverged means that F blew up, whether or not it reached infinity.
	ErrDiverged = errors.New("sgd: diverged")
	// ErrNotConverged means that a run with no budget from its caller could not meet its tolerance.
	ErrNotConverged = errors.New("sgd: not converged")
)
