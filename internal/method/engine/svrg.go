package engine

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/lazy"
	"github.com/sgd/sgd/internal/objective"
)

// svrg notes the gradients at an anchor, which it renews after every two passes.
type svrg struct {
	Reduced
	engine        *sparse
	problem       *objective.Problem // without the penalty
	anchor, noted []float64
	left          int // rows before the next anchor
}

// NewSVRG returns an engine for the problem, whose terms are given too.
// If it is automatic, it ignores the batches' rates.
func NewSVRG(p *objective.Problem, terms Terms, from loop.Iterates, automatic bool) (loop.Engine, error) {
	step, err := NewReduced(p, &terms, &from, automatic)
	if err != nil {
		return nil, err
	}
	e := &svrg{Reduced: step, problem: p.Alone(), anchor: make([]float64, p.Dim), noted: make([]float64, p.Dim)}
	e.problem.Penalty = objective.Penalty{}
	addGradient := terms.AddGradient
	terms.AddGradient = func(grad, theta []float64, rows []int, _ uint64) float64 {
		addGradient(e.noted, e.anchor, rows, 0)
		loss := addGradient(grad, theta, rows, 0)
		e.subtractNoted(grad, theta, len(rows))
		return loss
	}
	prepare := terms.Prepare
	terms.Prepare = func(b *loop.Batches, k int) (err error) {
		if prepare != nil {
			err = prepare(b, k)
		}
		return cmp.Or(err, e.renew(len(b.Batch(k))), e.Prepare(b, k))
	}
	e.engine = NewMoving(terms, e, lazy.New(from, 0, 0), p.Dim)
	return e.engine, nil
}

// subtractNoted also measures L from the change in the gradient.
func (e *svrg) subtractNoted(grad, theta []float64, rows int) {
	var change, distance, product float64
	for _, j := range e.engine.support.list {
		g, d := grad[j]-e.noted[j], theta[j]-e.anchor[j]
		grad[j], e.noted[j] = g, 0
		change, distance, product = change+g*g, distance+d*d, product+g*d
	}
	var smoothness float64
	if change > 0 && distance > 0 {
		// For a convex term this is at most its L. For others, the product may vanish.
		smoothness = change / max(product, 0.05*math.Sqrt(change)*math.Sqrt(distance)) / float64(rows)
	}
	e.Adapt(smoothness, 0.5, rows)
}

// renew moves the anchor, if that is due before a step on so many rows.
func (e *svrg) renew(rows int) (err error) {
	if e.left <= 0 {
		e.engine.Read(e.anchor, nil)
		_, err = e.problem.Evaluate(e.Mean, e.anchor, nil)
		// The first step is a probe, just long enough to measure L.
		probe := 1e-9 * (1 + floats.Norm(e.anchor, 2)) / cmp.Or(floats.Norm(e.Mean, 2), 1)
		e.left, e.eta = 2*e.problem.Rows, cmp.Or(e.eta, probe)
	}
	e.left -= rows
	return err
}

func (e *svrg) State() loop.State {
	return loop.State{"step": e.Reduced.State(), "anchor": e.anchor, "left": &e.left}
}
