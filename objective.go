package sgd

import "context"

// An Objective is the function that Optimize minimises:
//
//	F(θ) = (1/n) Σ fᵢ(θ) + J(θ)
//
// J is zero unless it is a PenalizedObjective or comes from Penalize. The other interfaces in this file
// are optional too; they change the speed, never the answer.
type Objective interface {
	// Size returns n, the number of terms.
	Size() int
	// AddGradient adds ∇fᵢ(θ) to grad and returns fᵢ(θ). It must not change theta.
	AddGradient(grad, theta []float64, i int) (loss float64)
}

// A BatchObjective does a whole batch in one call.
type BatchObjective interface {
	Objective
	// AddBatchGradient adds Σ ∇fᵢ(θ) over the rows to grad and returns Σ fᵢ(θ).
	// If grad is nil, only the sum of the losses is wanted.
	//
	// The key seeds any randomness, such as dropout. It comes from the run's seed
	// and the step, and is shared by the parts of a batch, so mix it with the
	// row. A key of 0 asks for F itself: the same value on every call.
	AddBatchGradient(grad, theta []float64, rows []int, key uint64) (loss float64)
}

// A SparseObjective has terms that each depend on few parameters. A step then
// costs time in proportion to those alone, with penalties and averaging.
type SparseObjective interface {
	Objective
	// Support appends to dst the index of every parameter that fᵢ reads.
	Support(dst []int, i int) []int
}

// A SizedObjective knows how many parameters it has, so that a start of the
// wrong length is refused before the first step.
type SizedObjective interface {
	Objective
	Dim() int
}

// A ScheduledObjective names the schedule that Optimize uses in place of nil.
type ScheduledObjective interface {
	Objective
	// DefaultSchedule may also fill in fields that the caller left zero.
	// The settings are the run's own copy.
	DefaultSchedule(ctx context.Context, settings *Settings) (StepSchedule, error)
}
