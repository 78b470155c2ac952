// Package loop holds the Supervisor, which owns budgets, stopping, divergence,
// observers and checkpoints for runs and streams alike, and its contracts with
// the code that takes the steps. An Engine or a Solver only moves θ.
package loop

import (
	"cmp"
	"context"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/parallel"
)

// Env is what one run lends to its Engine or Solver.
type Env struct {
	Ctx       context.Context // work longer than about 20 ms polls it and returns its error
	Pool      *parallel.Pool  // no result may depend on its size
	Group     *cluster.Group  // nil on one machine
	Seed      uint64
	BatchSize int // a Solver gets 0 unless the caller chose one

	// Tolerance is the relative gap at which a Solver reports convergence.
	// Zero asks for the Solver's own default.
	Tolerance float64
}

// A Method is what a Supervisor watches: an Engine with its batches, or a Solver.
type Method interface {
	// Advance takes so many steps.
	Advance(steps int) (Report, error)

	// Read copies out θ and, unless average is nil, the running average.
	// All ranks call it together.
	Read(theta, average []float64) error

	// Answer returns the schedule's own solution, or nil if it has none.
	Answer() []float64

	State() State
}

// An Objective is F as a Supervisor sees it. All ranks call its methods together.
type Objective interface {
	// Evaluate returns F(θ) on those rows, or on all if they are nil. grad may be nil.
	Evaluate(grad, theta []float64, rows []int) (float64, error)
	// EvaluateEach returns F(θ) on each of those rows alone, which are this rank's.
	EvaluateEach(theta []float64, rows []int) []float64
	// Sample returns about m rows, or nil if that would be all.
	Sample(m int) []int
	// CheckRows names a row whose loss or gradient is not finite at the start.
	CheckRows(start []float64) error
}

// A Mover holds the iterates of a named schedule. Its bits depend on the batches
// alone: not on how they are split into stretches, nor on calls of Read and State.
type Mover interface {
	// Read copies out θ and, unless average is nil, the running average.
	Read(theta, average []float64)

	State() State
}

// An Engine takes the gradient, the average and the step in one go.
type Engine interface {
	Mover

	// Steps takes one step for each batch, and returns the mean of fᵢ over
	// their rows, each at the θ where its gradient was taken. The mean only
	// feeds progress reports and the check for divergence, so an estimate serves.
	Steps(b *Batches) (loss float64, err error)
}

// A Local Mover can take a cluster's local steps.
type Local interface {
	Mover

	// Write replaces θ, and sets a vector to add to the gradient of every
	// later batch. The first call precedes any step and any call of State.
	Write(theta, correction []float64)

	// Drain copies out the sum of the batch gradients since the last call of
	// Write, without the correction and the penalty.
	Drain(sum []float64)
}

// Iterates are θ and its running average. A method starts from them, and does not change them.
type Iterates struct {
	Theta   []float64
	Average []float64 // nil if none is kept, and zeros before any step has had a share
	// Omitted counts further parameters, which are zero and which no row has read. No bit of a step depends on how many are.
	Omitted int
}

// After returns the iterates without their first n parameters.
func (it Iterates) After(n int) Iterates {
	it.Theta = it.Theta[n:]
	if it.Average != nil {
		it.Average = it.Average[n:]
	}
	return it
}

// Width returns the number of parameters, with those that are omitted.
func (it Iterates) Width() int { return len(it.Theta) + it.Omitted }

// Batches is a stretch of consecutive steps.
type Batches struct {
	Rows  []int // step k uses Rows[k·Size:], at most Size of them
	Size  int
	T     int // the number of the first step, counted from 1
	Steps int

	// Pooled, if set, is the size of the one batch that these rows are a rank's share of.
	Pooled int
	// Lone is set for a stretch of one step, which may be long, and so heeds the context.
	Lone bool

	// Eta holds each step's rate, if the schedule is a rule.Spec.
	Eta []float64

	// Mix holds each step's share of the average, or is nil if none is kept.
	// Before step k moves θ: average ← average + Mix[k]·(θ − average).
	// A share of 1, which starts the average afresh, is rare. It starts at zero.
	Mix []float64
}

// Count returns the number of rows, on all ranks if they are pooled.
func (b *Batches) Count() int { return cmp.Or(b.Pooled, len(b.Rows)) }

// Batch returns the rows of step k.
func (b *Batches) Batch(k int) []int { return b.Rows[k*b.Size : min((k+1)*b.Size, len(b.Rows))] }

// A Solver chooses its own batches and step lengths, and knows how far it is
// from the optimum. On a cluster, all ranks return the same Report and θ.
type Solver interface {
	// Step does one outer iteration, of up to a pass or two over the data.
	// It may be called again after it has converged. After an error, Read
	// still gives the last good θ.
	Step() (Report, error)

	// Read copies out the best θ so far. Unless an average is kept or an
	// observer is set, it is called only at the end.
	Read(theta []float64)

	State() State
}

// Report is the outcome of some steps.
type Report struct {
	Passes    float64 // rows read in this step, as a share of all rows
	Loss      float64 // F at the θ that Read gives, or NaN if unknown
	Gap       float64 // (F − F*)/|F*| at that θ, or NaN if unknown
	Converged bool    // the gap was checked, and is within the tolerance
	Stalled   bool    // further steps cannot improve θ
	Cause     string  // of a stall short of the optimum, with advice, if it is known
}

// State names the live variables that a checkpoint saves and, in a fresh value
// made from the same arguments, overwrites. A value is a pointer to an int, a
// uint64, a float64 or a bool; a slice of float64, float32, int, int32 or byte,
// whose length is fixed; a pointer to such a slice, whose length is not;
// Records, or another State.
//
// A method whose names or sizes have changed since a checkpoint starts afresh from
// its θ, so a variable that changes its meaning must change its name. A stream
// would forget what it has learnt, so its engines need a migration instead.
type State = map[string]any

// StateOf returns the state of v if it is an sgd.Stateful, and otherwise nil.
func StateOf(v any) State {
	if s, ok := v.(interface{ State() State }); ok && !check.IsNil(v) {
		return s.State()
	}
	return nil
}

// Key returns the random key of step t. It is never zero.
func Key(seed uint64, t int) uint64 { return Hash(Hash(seed)+uint64(t)*Stride) | 1 }

// Stride is how far SplitMix64's counter moves from one number to the next.
const Stride = 0x9e3779b97f4a7c15

// Hash is the output function of SplitMix64 (Steele, Lea and Flood, 2014).
func Hash(x uint64) uint64 {
	x += Stride
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
