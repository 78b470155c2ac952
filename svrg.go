package sgd

import (
	"fmt"

	"github.com/sgd/sgd/internal/loop"
	descent "github.com/sgd/sgd/internal/method/engine"
	lin "github.com/sgd/sgd/internal/model/linear"
)

// SVRG is the stochastic variance-reduced gradient (Johnson and Zhang, 2013).
// Every two epochs it takes the full gradient at an anchor θ̃, and then steps by
//
//	θ ← θ − ηₜ·(gₜ(θ) − gₜ(θ̃) + ∇F(θ̃))
//
// The noise vanishes near the optimum, so a constant rate converges, and linearly
// if F is strongly convex. The fᵢ must be smooth. An epoch costs two and a half
// passes, which Result.Passes counts as one.
type SVRG struct {
	Rate Rate // ηₜ; default 1/(2L), where L is measured from the gradients as the run goes
}

// Start returns an error: only Optimize can run SVRG.
func (SVRG) Start(int) (Stepper, error) { return nil, errNoStepper }

func (s SVRG) engine(p *problem, start []float64, average bool) (loop.Engine, Rate, error) {
	rate, err := optionalRate("SVRG.Rate", s.Rate, p)
	if err != nil {
		return nil, nil, err
	}
	engine, err := descent.NewSVRG(p.Problem, p.terms(), from(start, average), s.Rate == nil)
	return engine, rate, err
}

// SAGA (Defazio, Bach and Lacoste-Julien, 2014) is like SVRG, but remembers each
// row's latest gradient ĝᵢ in place of an anchor:
//
//	θ ← θ − ηₜ·(gᵢ(θ) − ĝᵢ + mean ĝ)
//
// It serves a LinearObjective, where that takes one number for each row and output.
type SAGA struct {
	Rate Rate // ηₜ; default 1/(3L), where L is measured from the rows as the run goes
}

// Start returns an error: only Optimize can run SAGA.
func (SAGA) Start(int) (Stepper, error) { return nil, errNoStepper }

func (s SAGA) engine(p *problem, start []float64, average bool) (loop.Engine, Rate, error) {
	linear, ok := p.obj.(*LinearObjective)
	if !ok {
		return nil, nil, fmt.Errorf("sgd: SAGA needs a *LinearObjective, not a %T; SVRG serves any objective", p.obj)
	}
	rate, err := optionalRate("SAGA.Rate", s.Rate, p)
	if err != nil {
		return nil, nil, err
	}
	engine, err := lin.NewSAGA(p.Problem, &linear.problem, from(start, average), s.Rate == nil)
	return engine, rate, err
}

// optionalRate checks the rate of SVRG or SAGA. In place of nil, it returns one that weighs all steps alike.
func optionalRate(field string, rate Rate, p *problem) (Rate, error) {
	if rate != nil {
		return rate, checkRate(field, rate)
	}
	if linear, ok := p.obj.(*LinearObjective); ok {
		if linear.problem.Loss.Kinked() {
			return nil, fmt.Errorf("sgd: a loss with a kink has no curvature from which to choose %s; set it, or use a nil schedule", field)
		}
	}
	return Constant(1), nil
}
