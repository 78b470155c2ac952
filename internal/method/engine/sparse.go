package engine

import (
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/lazy"
	"github.com/sgd/sgd/internal/method/rule"
	"github.com/sgd/sgd/internal/objective"
)

// A Mover is the part of a sparse step that changes the batch's own coordinates.
type Mover interface {
	// Move steps theta on the support, given the batch's mean gradient and loss.
	// It may return new factors on L1, as lazy.Vector.Scatter takes them.
	Move(theta, grad []float64, support []int, eta, loss float64) (weight []float64)
	State() loop.State
}

// sparse is an engine whose steps cost time in proportion to the batch's support.
type sparse struct {
	terms  Terms
	mover  Mover
	vector *lazy.Vector

	theta, grad []float64 // up to date on the support alone; grad is zero elsewhere
	support     support
	audit       audit
}

// NewSparse returns an engine that equals the dense one to rounding, or nil if
// coordinates outside the support would not move in a way that it can sum up.
func NewSparse(terms Terms, spec rule.Spec, from loop.Iterates) loop.Engine {
	penalty, dim := terms.Penalty, len(from.Theta)
	for j := range penalty.Lower {
		if terms.penalises(j) && clip(&penalty, j, 0) != 0 {
			return nil // shrinking would leave the box
		}
	}
	switch {
	case penalty.Project != nil:
	case spec.Kind == rule.Plain:
		if vector := lazy.NewWeighted(from, penalty.L1, penalty.L2); vector != nil {
			return NewMoving(terms, &plain{penalty}, vector, dim)
		}
	case spec.IsAdaGrad() && penalty.L2 == nil:
		m := &adaGrad{penalty, spec, make([]float64, dim), slices.Clone(penalty.L1)}
		for j := range m.weight {
			m.weight[j] /= spec.Epsilon
		}
		return NewMoving(terms, m, lazy.NewWeighted(from, m.weight, nil), dim)
	}
	return nil
}

func NewMoving(terms Terms, m Mover, vector *lazy.Vector, dim int) *sparse {
	return &sparse{terms: terms, mover: m, vector: vector,
		theta: make([]float64, dim), grad: make([]float64, dim), support: newSupport(&terms, dim)}
}

func (e *sparse) Steps(b *loop.Batches) (loss float64, err error) {
	for k := range b.Steps {
		if e.terms.Prepare != nil {
			if err := e.terms.Prepare(b, k); err != nil {
				return 0, err
			}
		}
		rows, key := b.Batch(k), loop.Key(e.terms.Seed, b.T+k)
		if err := e.support.find(&e.terms, rows, key); err != nil {
			return 0, err
		}
		support, share := e.support.list, 1/float64(len(rows))
		e.vector.Gather(e.theta, support)
		for at := 0; at < len(support) && e.terms.Penalty.Lower != nil; at++ { // rounding may have crossed a bound
			e.theta[support[at]] = clip(&e.terms.Penalty, support[at], e.theta[support[at]])
		}
		sum := e.terms.AddGradient(e.grad, e.theta, rows, key)
		loss += sum
		if len(rows) > 1 {
			for _, j := range support {
				e.grad[j] *= share
			}
		}
		weight := e.mover.Move(e.theta, e.grad, support, b.Eta[k], sum*share)
		e.vector.Tick(b.Eta[k], Entry(b.Mix, k))
		e.vector.Scatter(e.theta, weight, support)
		for _, j := range support {
			e.grad[j] = 0
		}
		if err := e.audit.after(len(support), e.grad); err != nil {
			return 0, err
		}
	}
	return loss / float64(len(b.Rows)), nil
}

// An audit checks that the objective keeps to its support: after the first step, and then
// whenever that adds little to the work done. It is the coordinates to visit until then.
type audit int

// after takes the gradient once a step has cleared so many coordinates of it.
func (a *audit) after(visited int, grad []float64) error {
	*a -= audit(visited + 1)
	if *a < 0 {
		*a = audit(8 * len(grad))
		if j := slices.IndexFunc(grad, func(g float64) bool { return g != 0 }); j >= 0 {
			return fmt.Errorf("sgd: the gradient of a term has parameter %d, which its Support leaves out", j)
		}
	}
	return nil
}

func (e *sparse) Read(theta, average []float64) { read(e.vector, &e.terms.Penalty, theta, average) }

// read copies out the iterates, which rounding may have taken across a bound.
func read(vector *lazy.Vector, penalty *objective.Penalty, theta, average []float64) {
	vector.Read(theta, average)
	for j := range penalty.Lower {
		theta[j] = clip(penalty, j, theta[j])
		if average != nil {
			average[j] = clip(penalty, j, average[j])
		}
	}
}

func (e *sparse) State() loop.State {
	return loop.State{"vector": e.vector.State(), "rule": e.mover.State()}
}

// plain is θ ← soft(θ − η·(g + L2·θ), η·L1).
type plain struct{ objective.Penalty }

func (m *plain) Move(theta, grad []float64, support []int, eta, _ float64) []float64 {
	for _, j := range support {
		x := theta[j] - eta*(grad[j]+Entry(m.L2, j)*theta[j])
		if m.L1 != nil {
			x = objective.Shrink(x, eta*m.L1[j])
		}
		theta[j] = clip(&m.Penalty, j, x)
	}
	return nil
}

func (*plain) State() loop.State { return loop.State{} }

// adaGrad is the same with the step η/(√Σg² + ε), and no L2. Outside the support
// that step is a fixed multiple of η.
type adaGrad struct {
	objective.Penalty
	spec            rule.Spec
	squares, weight []float64
}

func (m *adaGrad) Move(theta, grad []float64, support []int, eta, _ float64) []float64 {
	for _, j := range support {
		g := grad[j]
		m.squares[j] += m.spec.Gain * g * g
		factor := 1 / (math.Sqrt(m.squares[j]) + m.spec.Epsilon)
		x := theta[j] - eta*factor*g
		if m.L1 != nil {
			m.weight[j] = factor * m.L1[j]
			x = objective.Shrink(x, eta*m.weight[j])
		}
		theta[j] = clip(&m.Penalty, j, x)
	}
	return m.weight
}

func (m *adaGrad) State() loop.State { return loop.State{"squares": m.squares} }
