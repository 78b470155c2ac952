package engine

import (
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// Averaging is sgd.Averaging.
type Averaging interface {
	Share(t int, eta, total float64) float64
}

// An Averager hands out the shares of a running average. It is nil if none is kept.
type Averager struct {
	Averaging Averaging // nil: weighted by η
	total     float64
	started   bool
}

// Share returns the share of step t, whose rate is eta.
func (a *Averager) Share(t int, eta float64) (share float64) {
	a.total += eta
	if a.Averaging != nil {
		share = a.Averaging.Share(t, eta, a.total)
	} else if eta > 0 {
		share = eta / a.total
	}
	if !a.started && share > 0 {
		a.started, share = true, 1
	}
	return share
}

// shares is Share for the steps from t on.
func (a *Averager) shares(mix, eta []float64, t int) {
	if a.Averaging != nil || !a.started {
		for k, eta := range eta {
			mix[k] = a.Share(t+k, eta)
		}
		return
	}
	total := a.total
	for k, eta := range eta {
		total += eta
		mix[k] = eta / total
	}
	a.total = total
}

// Begin returns the iterates that an engine starts from, given those of the run.
func (a *Averager) Begin(from loop.Iterates) loop.Iterates {
	if a != nil && !a.started {
		from.Average = make([]float64, len(from.Theta))
	}
	return from
}

// complete makes θ the average, until a step has had a share in it.
func (a *Averager) complete(theta, average []float64) {
	if a != nil && !a.started {
		copy(average, theta)
	}
}

// State names what a checkpoint saves.
func (a *Averager) State() loop.State {
	if a == nil {
		return nil
	}
	return loop.State{"total": &a.total, "started": &a.started}
}

// Solved is a Solver as a loop.Method. Each of its steps counts with a rate of 1.
type Solved struct {
	solver         loop.Solver
	averager       *Averager
	t              int
	theta, average []float64
}

// NewSolved returns the method at a step. It keeps the average that it is given.
func NewSolved(solver loop.Solver, averager *Averager, step int, average []float64) *Solved {
	return &Solved{solver: solver, averager: averager, t: step, theta: make([]float64, len(average)), average: average}
}

// Advance implements loop.Method. It takes one step, so ask for one.
func (s *Solved) Advance(int) (loop.Report, error) {
	s.t++
	if s.averager != nil {
		s.solver.Read(s.theta)
		simd.Lerp(s.average, s.theta, s.averager.Share(s.t, 1))
	}
	return s.solver.Step()
}

// Read implements loop.Method.
func (s *Solved) Read(theta, average []float64) error {
	s.solver.Read(theta)
	copy(average, s.average)
	s.averager.complete(theta, average)
	return nil
}

// Answer implements loop.Method.
func (*Solved) Answer() []float64 { return nil }

// State implements loop.Method.
func (s *Solved) State() loop.State {
	return loop.State{"t": &s.t, "solver": s.solver.State(), "average": s.average}
}
