package engine

import (
	"cmp"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/lazy"
	"github.com/sgd/sgd/internal/method/rule"
	"github.com/sgd/sgd/internal/objective"
)

// resting applies a rule to the spans that a batch reads, in place. The other coordinates rest,
// and so does their state. When one is next read, it pays the penalty of every step since the last time.
type resting struct {
	terms  Terms
	rule   *rule.Rule[float64]
	vector *lazy.Vector // with no penalty, so that it holds θ itself

	grad  []float64 // zero between steps
	paid  []float64 // the step up to which each coordinate has paid; nil without a penalty
	cover *cover
	spans [2][]Span // of this step and the next
	audit audit
}

// NewResting returns that engine, for a penalty with no projection. It equals the dense one
// for a plain rate and for AdaGrad, if there is no L1 or L2. Its first step follows the given one.
func NewResting(terms Terms, spec rule.Spec, step int, from loop.Iterates) loop.Engine {
	dim := len(from.Theta)
	e := &resting{
		terms: terms, rule: rule.New[float64](spec, dim), vector: lazy.New(from, 0, 0),
		grad: make([]float64, dim), cover: newCover(dim),
	}
	if terms.Penalty.Shrinks() {
		e.paid = slices.Repeat([]float64{float64(step)}, dim)
	}
	return e
}

func (e *resting) Steps(b *loop.Batches) (loss float64, err error) {
	if err := e.lookAhead(b, 0); err != nil {
		return 0, err
	}
	for k := range b.Steps {
		e.spans[0], e.spans[1] = e.spans[1], e.spans[0]
		if err := e.lookAhead(b, k+1); err != nil {
			return 0, err
		}
		if e.terms.Prepare != nil {
			if err := e.terms.Prepare(b, k); err != nil {
				return 0, err
			}
		}
		rows, t := b.Batch(k), b.T+k
		theta, _, _, _ := e.vector.Raw()
		loss += e.terms.AddGradient(e.grad, theta, rows, loop.Key(e.terms.Seed, t))
		e.vector.Tick(0, Entry(b.Mix, k))
		e.rule.Prepare(t, b.Eta[k])
		if err := e.audit.after(e.move(len(rows), float64(t)), e.grad); err != nil {
			return 0, err
		}
	}
	return loss / float64(len(b.Rows)), nil
}

// A step waits mostly for memory. So it asks early for the start of so many spans, and no more of each than so much.
const spansAhead, lengthAhead = 16, 128

// lookAhead finds the spans of step k, if there is one.
func (e *resting) lookAhead(b *loop.Batches, k int) (err error) {
	if k == b.Steps {
		return nil
	}
	e.spans[1], err = e.cover.find(e.spans[1][:0], &e.terms, b.Batch(k), loop.Key(e.terms.Seed, b.T+k))
	for _, s := range e.spans[1][:min(len(e.spans[1]), spansAhead)] {
		e.prefetch(s)
	}
	return err
}

func (e *resting) prefetch(s Span) {
	theta, rest, _, _ := e.vector.Raw()
	m, v := e.rule.Moments()
	for _, x := range [...][]float64{theta, e.grad, rest, m, v, e.paid, e.terms.Penalty.L2} {
		if x != nil {
			simd.Prefetch(x[s[0]:min(s[1], s[0]+lengthAhead)])
		}
	}
}

// move takes step t, given the gradient summed over so many rows. It returns the number of coordinates.
func (e *resting) move(rows int, t float64) (moved int) {
	all, rest, _, share := e.vector.Raw()
	spans, penalty := e.spans[0], &e.terms.Penalty
	for k, s := range spans {
		if k+spansAhead < len(spans) {
			e.prefetch(spans[k+spansAhead])
		}
		first, theta, grad := s[0], all[s[0]:s[1]], e.grad[s[0]:s[1]]
		if rows > 1 {
			simd.Scale(1/float64(rows), grad)
		}
		if rest != nil {
			simd.Axpy(share, theta, rest[first:])
		}
		if e.paid == nil {
			e.rule.Apply(theta, grad, first)
		} else {
			e.applyAndPay(theta, grad, first, t)
		}
		if penalty.Lower != nil {
			simd.Clamp(theta, penalty.Lower[first:], penalty.Upper[first:])
		}
		if rest != nil {
			simd.Axpy(-share, theta, rest[first:])
		}
		clear(grad)
		moved += len(grad)
	}
	return moved
}

// applyAndPay takes step t on a span, with the penalty of each step since the last that paid.
func (e *resting) applyAndPay(theta, grad []float64, first int, t float64) {
	paid, l1, l2 := e.paid[first:][:len(theta)], e.terms.Penalty.L1, e.terms.Penalty.L2
	if l2 != nil {
		for j, l2 := range l2[first:][:len(theta)] {
			grad[j] += (t - paid[j]) * l2 * theta[j]
		}
	}
	e.rule.Apply(theta, grad, first)
	if l1 != nil {
		for j, l1 := range l1[first:][:len(theta)] {
			theta[j] = objective.Shrink(theta[j], (t-paid[j])*l1*e.rule.StepOf(first+j))
		}
	}
	for j := range paid {
		paid[j] = t
	}
}

func (e *resting) Read(theta, average []float64) { read(e.vector, &e.terms.Penalty, theta, average) }

func (e *resting) State() loop.State {
	return loop.State{"vector": e.vector.State(), "moments": e.rule.State(), "paid": e.paid}
}

// SettleUnread returns a copy of start in which the parameters that none of the n terms reads have their best values.
// A resting engine would never move them.
func (t *Terms) SettleUnread(n int, start []float64, cancelled func() error) ([]float64, error) {
	const chunk = 1024
	c, rows := newCover(len(start)), make([]int, 0, chunk)
	for first := 0; first < n; first += chunk {
		rows = rows[:0]
		for i := first; i < min(first+chunk, n); i++ {
			rows = append(rows, i)
		}
		if err := cmp.Or(c.mark(t, rows, 0), cancelled()); err != nil {
			return nil, err
		}
	}
	return t.settled(start, c.has), nil
}
