package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
	"github.com/sgd/sgd/internal/objective"
)

// A Stepper is an sgd.Stepper.
type Stepper = rule.Any

// General takes the steps of any stepper on any objective, at O(dim) each.
// A step is a call of Gradient, Average and Step.
type General struct {
	problem  *objective.Problem
	stepper  Stepper
	rule     *rule.Rule[float64] // set if the batches bring the rates and shares
	metric   Metric
	averager *Averager
	proximal rule.Proximal
	watcher  rule.Watcher

	theta, grad, average, before []float64
	correction, drained          []float64 // for local steps
}

// NewGeneral returns the engine, or an error if the stepper, the metric and the
// penalty do not go together. The averager is nil if no average is kept.
func NewGeneral(p *objective.Problem, stepper Stepper, metric Metric, averager *Averager, from loop.Iterates) (*General, error) {
	e := &General{
		problem: p, stepper: stepper, metric: metric, averager: averager,
		theta: slices.Clone(from.Theta), average: slices.Clone(from.Average), grad: make([]float64, p.Dim),
	}
	e.watcher, _ = stepper.(rule.Watcher)
	if s, ok := stepper.(*rule.Stepper); ok {
		e.rule = s.Rule()
	} else if averager != nil {
		e.before = make([]float64, p.Dim)
	}
	proximal, isProximal := stepper.(rule.Proximal)
	var scales []float64
	if isProximal {
		_, scales = proximal.EffectiveStep()
	}
	switch notProximal := rule.Lacking[rule.Proximal](stepper); {
	case scales != nil && metric.inverse != nil:
		return nil, errors.New("sgd: this rule gives each coordinate a step of its own, which may cancel a diagonal Preconditioner; " +
			"leave that out, or use a plain rate, Momentum, AdaptiveNorm or DoG")
	case p.Penalty.Smooth():
		return e, nil
	case notProximal != nil:
		return nil, fmt.Errorf("sgd: an L1 penalty or a constraint needs the size of each step, but %T is not a ProximalStepper",
			notProximal)
	case metric.Preconditioner != nil && metric.inverse == nil:
		return nil, errors.New("sgd: an L1 penalty or a constraint would give a wrong answer under this Preconditioner; " +
			"use a DiagonalPreconditioner or none")
	case p.Penalty.Project != nil && (scales != nil || metric.Preconditioner != nil):
		return nil, errors.New("sgd: Penalty.Project would give a wrong answer under steps that differ by coordinate; " +
			"use a plain rate, Momentum, AdaptiveNorm or DoG, with no Preconditioner")
	}
	if inner, ok := stepper.(rule.InnerProximal); ok {
		inner.SetProx(e.prox)
	} else {
		e.proximal = proximal
	}
	return e, nil
}

// Gradient sets g to the mean gradient of batch k, with that of the penalty's smooth
// part, and preconditions it. It returns the batch's loss, summed over its rows.
func (e *General) Gradient(b *loop.Batches, k int) (loss float64, err error) {
	p, rows, t := e.problem, b.Batch(k), b.T+k
	var key uint64
	if p.Batch != nil {
		key = loop.Key(p.Env.Seed, t)
	}
	clear(e.grad)
	loss = p.Add(e.grad, e.theta, rows, key, b.Lone)
	if b.Lone && p.Env.Ctx.Err() != nil {
		return 0, p.Env.Ctx.Err()
	}
	size := float64(len(rows))
	if b.Pooled > 0 {
		// Shares are rounded, so only the nominal size gives every row the same weight.
		sum, count, err := p.Pool(e.grad, loss, len(rows))
		if err != nil {
			return 0, err
		}
		size = float64(b.Pooled)
		loss = sum * size / max(count, 1)
	}
	if size != 1 {
		simd.Scale(1/size, e.grad)
	}
	if e.correction != nil {
		simd.Axpy(1, e.grad, e.drained)
		simd.Axpy(1, e.correction, e.grad)
	}
	p.Penalty.AddGradient(e.grad, e.theta)
	for _, j := range p.Penalty.Frozen { // which must not count in a norm
		e.grad[j] = 0
	}
	if e.metric.Preconditioner != nil {
		e.metric.Precondition(e.grad, e.theta, t)
	}
	if e.watcher != nil {
		e.watcher.ObserveLoss(loss/size + p.Penalty.Value(e.theta))
	}
	return loss, nil
}

// Average gives θ its share of the average. If the share depends on a rate that only
// the step will tell, it sets θ aside for Step.
func (e *General) Average(b *loop.Batches, k int) {
	if e.before != nil {
		copy(e.before, e.theta)
	} else if e.average != nil {
		e.mix(e.theta, b.Mix[k])
	}
}

// Step lets the stepper move θ by g, and applies any L1 penalty and constraints.
func (e *General) Step(b *loop.Batches, k int) error {
	t := b.T + k
	if e.rule != nil {
		e.rule.Prepare(t, b.Eta[k])
		e.rule.Apply(e.theta, e.grad, 0)
	} else {
		eta := e.stepper.Step(e.theta, e.grad, t)
		if math.IsNaN(eta) && t == 1 && table.FirstNonFinite(e.grad) < 0 { // later, it would be a blow-up
			return rule.CheckRate(eta, t)
		}
		if e.before != nil {
			e.mix(e.before, e.averager.Share(t, eta))
		}
	}
	if e.proximal != nil {
		step, scales := e.proximal.EffectiveStep()
		e.prox(e.theta, step, scales)
	}
	return nil
}

func (e *General) prox(theta []float64, step float64, scales []float64) {
	if scales == nil {
		scales = e.metric.inverse
	}
	e.problem.Penalty.Prox(theta, step, scales)
}

// fewParameters are so few that calling a kernel costs more than the work.
const fewParameters = 8

func (e *General) mix(theta []float64, share float64) {
	if len(theta) > fewParameters {
		simd.Lerp(e.average, theta, share)
		return
	}
	for j, x := range theta {
		e.average[j] += share * (x - e.average[j])
	}
}

// Read implements loop.Mover.
func (e *General) Read(theta, average []float64) {
	copy(theta, e.theta)
	copy(average, e.average)
}

// Write implements loop.Local.
func (e *General) Write(theta, correction []float64) {
	copy(e.theta, theta)
	e.correction = append(e.correction[:0], correction...)
	e.drained = append(e.drained[:0], make([]float64, len(theta))...)
}

// Drain implements loop.Local.
func (e *General) Drain(sum []float64) { copy(sum, e.drained) }

// State implements loop.Mover.
func (e *General) State() loop.State {
	return loop.State{
		"theta": e.theta, "average": e.average, "correction": e.correction, "drained": e.drained, "stepper": loop.StateOf(e.stepper),
	}
}

// WasGeneral reports whether a checkpoint, of format 1 or later, holds that state. A run then
// stays with this engine, since a faster one would have to start its rule afresh.
func WasGeneral(c *loop.Checkpoints) bool {
	state := loop.State{"engine": loop.State{"drained": new([]float64)}}
	return c.Read(loop.State{"method": state}) || c.Read(loop.State{"private": state})
}

// Scalar returns the same steps with less overhead, for batches of 1 on one machine.
// It is nil unless the problem is small and plain.
func (e *General) Scalar() loop.Engine {
	p := e.problem
	if p.Dim > fewParameters || p.Batch != nil || !p.Penalty.Smooth() || e.metric.Preconditioner != nil || e.watcher != nil {
		return nil
	}
	s, ok := e.stepper.(*rule.Stepper)
	return &scalar{e, ok && s.Kind == rule.Plain}
}

type scalar struct {
	*General
	plain bool // the rule is θ ← θ − η·g
}

func (e *scalar) Steps(b *loop.Batches) (loss float64, err error) {
	terms, l2, theta, average := e.problem.Terms, e.problem.Penalty.L2, e.theta, e.average
	grad := e.grad[:len(theta)]
	clear(grad)
	for k, i := range b.Rows {
		loss += terms.AddGradient(grad, theta, i)
		for j, l2 := range l2 {
			grad[j] += l2 * theta[j]
		}
		if !e.plain {
			e.Average(b, k)
			if err := e.Step(b, k); err != nil {
				return 0, err
			}
			clear(grad)
			continue
		}
		eta := b.Eta[k]
		for j, x := range theta {
			theta[j], grad[j] = x-eta*grad[j], 0
			if j < len(average) {
				average[j] += b.Mix[k] * (x - average[j])
			}
		}
	}
	return loss / float64(len(b.Rows)), nil
}
