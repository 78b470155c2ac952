package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
	"github.com/sgd/sgd/internal/objective"
)

// Stepper and the interfaces after it mirror those of package sgd.
type (
	Stepper interface {
		Step(theta, grad []float64, t int) (eta float64)
	}
	proximal interface {
		EffectiveStep() (step float64, scales []float64)
	}
	lossObserver interface{ ObserveLoss(loss float64) }

	// An innerProximal stepper descends on a sequence other than θ, so it has to
	// apply the proximal step itself.
	innerProximal interface {
		SetProx(prox func(z []float64, step float64, scales []float64))
	}
)

// A Metric is the preconditioner Mₜ.
type Metric struct {
	Apply    func(grad, theta []float64, t int) // nil: the identity
	Diagonal []float64                          // Mₜ, if it is diagonal
}

// Dense is the general engine: any objective under any stepper, at O(dim) a step.
type Dense struct {
	problem  *objective.Problem
	stepper  Stepper
	rule     *rule.Rule[float64] // set if the batches bring the rates and shares
	metric   Metric
	averager *Averager
	proximal proximal
	watcher  lossObserver
	plain    bool // the rule is θ ← θ − η·g
	scalar   bool // there are so few parameters that calling a kernel costs more than the work

	theta, grad, average, before, scales []float64
	correction, drained                  []float64 // for local steps
}

// NewDense returns the engine, or an error if the stepper and the metric cannot
// honour the problem's penalty. The averager is nil if no average is kept.
func NewDense(p *objective.Problem, stepper Stepper, metric Metric, averager *Averager, start []float64) (*Dense, error) {
	e := &Dense{problem: p, stepper: stepper, metric: metric, averager: averager, theta: slices.Clone(start), grad: make([]float64, len(start))}
	e.watcher, _ = stepper.(lossObserver)
	if s, ok := stepper.(*rule.Stepper); ok {
		e.rule, e.plain = s.Rule(), s.Kind == rule.Plain
	}
	e.scalar = len(start) <= 8 && p.Batch == nil && p.Penalty.Smooth() && metric.Apply == nil && e.watcher == nil
	if averager != nil {
		e.average = make([]float64, len(start))
	}
	if averager != nil && e.rule == nil {
		e.before = make([]float64, len(start))
	}
	if p.Penalty.Smooth() {
		return e, nil
	}

	var ok bool
	if e.proximal, ok = stepper.(proximal); !ok {
		return nil, fmt.Errorf("sgd: an L1 penalty or a constraint needs the size of each step, but %T is not a ProximalStepper", stepper)
	}
	if metric.Apply != nil && metric.Diagonal == nil {
		return nil, errors.New("sgd: an L1 penalty or a constraint would give a wrong answer under this Preconditioner; use a DiagonalPreconditioner or none")
	}
	if _, scales := e.proximal.EffectiveStep(); p.Penalty.Project != nil && (scales != nil || metric.Apply != nil) {
		return nil, errors.New("sgd: Penalty.Project would give a wrong answer under steps that differ by coordinate; use a plain rate, Momentum, AdaptiveNorm or DoG, with no Preconditioner")
	}
	if inner, ok := stepper.(innerProximal); ok {
		inner.SetProx(e.prox)
		e.proximal = nil
	}
	return e, nil
}

// Steps implements loop.Engine. Only a lone step can be cut short by the context.
func (e *Dense) Steps(b *loop.Batches) (loss float64, err error) {
	if e.scalar && b.Size == 1 && e.correction == nil {
		return e.scalarSteps(b), nil
	}
	steps := b.Len()
	for k := range steps {
		rows := b.Batch(k)
		sum := e.gradient(rows, b.T+k, steps == 1)
		if steps == 1 {
			if err := e.problem.Env.Ctx.Err(); err != nil {
				return 0, err
			}
		}
		e.update(b, k, sum, float64(len(rows)))
		loss += sum
	}
	return loss / float64(len(b.Rows)), nil
}

// gradient sets grad to the sum over the rows, and returns the sum of their losses.
func (e *Dense) gradient(rows []int, t int, polls bool) float64 {
	var key uint64
	if p := e.problem; p.Batch != nil {
		key = loop.Key(p.Env.Seed, t)
	}
	clear(e.grad)
	return e.problem.Add(e.grad, e.theta, rows, key, polls)
}

// update takes step k from the sums of the gradient and the loss over count rows.
func (e *Dense) update(b *loop.Batches, k int, loss, count float64) {
	t, penalty := b.T+k, &e.problem.Penalty
	if count != 1 {
		simd.Scale(1/count, e.grad)
	}
	if e.correction != nil {
		simd.Axpy(1, e.grad, e.drained)
		simd.Axpy(1, e.correction, e.grad)
	}
	penalty.AddGradient(e.grad, e.theta)
	if e.metric.Apply != nil {
		e.metric.Apply(e.grad, e.theta, t)
	}
	if e.watcher != nil {
		e.watcher.ObserveLoss(loss/count + penalty.Value(e.theta))
	}
	e.move(b, k)
	if e.proximal != nil {
		step, scales := e.proximal.EffectiveStep()
		e.prox(e.theta, step, scales)
	}
}

func (e *Dense) prox(theta []float64, step float64, scales []float64) {
	if e.metric.Diagonal != nil {
		e.scales = e.scales[:0]
		for j, m := range e.metric.Diagonal {
			if scales != nil {
				m /= scales[j]
			}
			e.scales = append(e.scales, 1/m)
		}
		scales = e.scales
	}
	e.problem.Penalty.Prox(theta, step, scales)
}

// scalarSteps is Steps for batches of 1.
func (e *Dense) scalarSteps(b *loop.Batches) (loss float64) {
	clear(e.grad)
	for k, i := range b.Rows {
		loss += e.problem.Terms.AddGradient(e.grad, e.theta, i)
		for j, l2 := range e.problem.Penalty.L2 {
			e.grad[j] += l2 * e.theta[j]
		}
		if !e.plain {
			e.move(b, k)
			clear(e.grad)
			continue
		}
		theta, average, eta := e.theta, e.average, b.Eta[k]
		grad := e.grad[:len(theta)]
		for j, x := range theta {
			theta[j], grad[j] = x-eta*grad[j], 0
			if j < len(average) {
				average[j] += b.Mix[k] * (x - average[j])
			}
		}
	}
	return loss / float64(len(b.Rows))
}

// move averages θ and hands the gradient to the stepper.
func (e *Dense) move(b *loop.Batches, k int) {
	t := b.T + k
	if e.rule != nil {
		if e.average != nil {
			e.mix(e.theta, b.Mix[k])
		}
		e.rule.Prepare(t, b.Eta[k])
		e.rule.Apply(e.theta, e.grad, 0)
		return
	}
	copy(e.before, e.theta)
	if eta := e.stepper.Step(e.theta, e.grad, t); e.average != nil {
		e.mix(e.before, e.averager.Share(t, eta))
	}
}

func (e *Dense) mix(theta []float64, share float64) {
	if !e.scalar {
		simd.Lerp(e.average, theta, share)
		return
	}
	for j, x := range theta {
		e.average[j] += share * (x - e.average[j])
	}
}

// Read implements loop.Engine.
func (e *Dense) Read(theta, average []float64) {
	copy(theta, e.theta)
	copy(average, e.average)
}

// Write implements loop.LocalEngine.
func (e *Dense) Write(theta, correction []float64) {
	copy(e.theta, theta)
	e.correction = append(e.correction[:0], correction...)
	e.drained = append(e.drained[:0], make([]float64, len(theta))...)
}

// Drain implements loop.LocalEngine.
func (e *Dense) Drain(sum []float64) { copy(sum, e.drained) }

// State implements loop.Engine.
func (e *Dense) State() loop.State {
	state := loop.State{"theta": e.theta, "average": e.average, "correction": e.correction, "drained": e.drained}
	if s, ok := e.stepper.(interface{ State() loop.State }); ok {
		state["stepper"] = s.State()
	}
	return state
}
