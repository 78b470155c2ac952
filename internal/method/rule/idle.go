package rule

import (
	"math"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Idle lets pieces of θ whose gradient is zero sit out the steps of Adam, and catch up in one go.
// Their moments only decay meanwhile, so all those steps have one direction. The result is exact
// where √v is far above or far below ε, and within a few percent of that movement in between.
type Idle[T constraints.Float] struct {
	rule *Rule[T]

	// Each has an element for every count of steps that a piece may have taken, up to the latest.
	// It sums up the steps since then.
	beta1, beta2, shrink []float64
	step                 []float64 // multiplies m/√v, if ε is negligible
	stepOverEpsilon      []float64 // multiplies m, if √v is
}

// Idle returns nil unless the rule is an Adam whose idle steps die out.
func (r *Rule[T]) Idle() *Idle[T] {
	if s := &r.spec; s.Kind != Adam || s.AMSGrad || s.Beta2 <= s.Beta1 {
		return nil
	}
	idle := &Idle[T]{rule: r}
	idle.Reset()
	return idle
}

// Reset starts the count of steps again. All pieces must have caught up.
func (d *Idle[T]) Reset() {
	d.beta1, d.beta2, d.shrink = append(d.beta1[:0], 1), append(d.beta2[:0], 1), append(d.shrink[:0], 1)
	d.step, d.stepOverEpsilon = append(d.step[:0], 0), append(d.stepOverEpsilon[:0], 0)
}

// Steps returns the count.
func (d *Idle[T]) Steps() int { return len(d.step) - 1 }

// Record counts the step that the rule has prepared.
func (d *Idle[T]) Record() {
	const negligible = 1e-30 // a smaller factor is zero, before it turns subnormal
	times := func(x float64, factor T) float64 {
		if product := x * float64(factor); math.Abs(product) > negligible {
			return product
		}
		return 0
	}
	c := &d.rule.adam
	for k := range d.step {
		d.beta1[k], d.beta2[k], d.shrink[k] = times(d.beta1[k], c.Beta1), times(d.beta2[k], c.Beta2), times(d.shrink[k], c.Shrink)
		d.step[k], d.stepOverEpsilon[k] = times(d.step[k], c.Shrink), times(d.stepOverEpsilon[k], c.Shrink)
		if move := float64(c.Step) * d.beta1[k]; move > 0 {
			d.step[k] += move / math.Sqrt(d.beta2[k])
			d.stepOverEpsilon[k] += move / float64(c.Epsilon)
		}
	}
	d.beta1, d.beta2, d.shrink = append(d.beta1, 1), append(d.beta2, 1), append(d.shrink, 1)
	d.step, d.stepOverEpsilon = append(d.step, 0), append(d.stepOverEpsilon, 0)
}

// CatchUp takes the steps that were missed by the piece of θ that starts at offset, and has taken so many.
func (d *Idle[T]) CatchUp(theta []T, offset, taken int) {
	d.coast(theta, d.rule.m[offset:], d.rule.v[offset:], taken)
}

// Peek is CatchUp for a copy of the piece. It changes no state, and needs room for two more copies.
func (d *Idle[T]) Peek(theta, room []T, offset, taken int) {
	m, v := room[:len(theta)], room[len(theta):][:len(theta)]
	copy(m, d.rule.m[offset:])
	copy(v, d.rule.v[offset:])
	d.coast(theta, m, v, taken)
}

func (d *Idle[T]) coast(theta, m, v []T, k int) {
	epsilon := 1.0
	if d.step[k] > 0 && d.stepOverEpsilon[k] > 0 {
		epsilon = d.step[k] / d.stepOverEpsilon[k]
	}
	simd.Coast(theta, m, v, T(d.beta1[k]), T(d.beta2[k]), T(d.shrink[k]), T(d.step[k]), T(epsilon))
}

// Prefetch starts loading the moments of n parameters from offset on.
func (d *Idle[T]) Prefetch(offset, n int) {
	simd.Prefetch(d.rule.m[offset:][:n])
	simd.Prefetch(d.rule.v[offset:][:n])
}

// State names what a checkpoint saves.
func (d *Idle[T]) State() map[string]any {
	return map[string]any{
		"beta1": &d.beta1, "beta2": &d.beta2, "shrink": &d.shrink, "step": &d.step, "step over epsilon": &d.stepOverEpsilon,
	}
}
