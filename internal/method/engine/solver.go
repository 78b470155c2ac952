package engine

import (
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// Solved is a Solver as a loop.Run. Each of its steps counts with a rate of 1.
type Solved struct {
	solver         loop.Solver
	averager       *Averager
	t              int
	theta, average []float64
}

// NewSolved returns the run. The averager is nil if no average is kept.
func NewSolved(solver loop.Solver, averager *Averager, dim int) *Solved {
	r := &Solved{solver: solver, averager: averager}
	if averager != nil {
		r.theta, r.average = make([]float64, dim), make([]float64, dim)
	}
	return r
}

// Advance implements loop.Run. It takes one step, so ask for one.
func (r *Solved) Advance(int) (loop.Report, error) {
	if r.t++; r.averager != nil {
		r.solver.Read(r.theta)
		simd.Lerp(r.average, r.theta, r.averager.Share(r.t, 1))
	}
	return r.solver.Step()
}

// Read implements loop.Run.
func (r *Solved) Read(theta, average []float64) error {
	r.solver.Read(theta)
	if copy(average, r.average); average != nil && r.averager.Empty() {
		copy(average, theta)
	}
	return nil
}

// State implements loop.Run.
func (r *Solved) State() loop.State {
	state := loop.State{"t": &r.t, "solver": r.solver.State(), "average": r.average}
	if r.averager != nil {
		state["averager"] = r.averager.State()
	}
	return state
}
