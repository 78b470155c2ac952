// Package rule implements the update rules once. Those that treat each coordinate
// alone work in float32 and float64.
package rule

import (
	"math"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Kind names a rule whose update of one coordinate needs no other coordinate.
type Kind int

const (
	Plain    Kind = iota // θ ← θ − η·g
	Momentum             // Beta1 is γ
	Adaptive             // v ← Beta2·v + Gain·g²; θ ← θ − η·g/(√v + ε)
	Adam
)

// A Spec is a validated rule of some Kind, in no particular precision.
type Spec struct {
	Kind              Kind
	Beta1, Beta2      float64
	Gain              float64
	Epsilon, Decay    float64
	Nesterov, AMSGrad bool
	Lazy              bool // coordinates that a batch does not read are to rest
}

// IsAdaGrad reports whether the rule never forgets a square, and so leaves alone a coordinate with no gradient.
func (s Spec) IsAdaGrad() bool { return s.Kind == Adaptive && s.Beta2 == 1 }

// A Rule is a Spec with the state of one run.
type Rule[T constraints.Float] struct {
	spec       Spec
	m, v, vmax []T
	powers     Powers
	eta        float64
	adam       simd.AdamStep[T]
}

// New returns the rule at the start of a run on dim parameters.
func New[T constraints.Float](spec Spec, dim int) *Rule[T] {
	r := &Rule[T]{spec: spec}
	if spec.Kind == Momentum || spec.Kind == Adam {
		r.m = make([]T, dim)
	}
	if spec.Kind == Adaptive || spec.Kind == Adam {
		r.v = make([]T, dim)
	}
	if spec.AMSGrad {
		r.vmax = make([]T, dim)
	}
	return r
}

// Prepare begins step t, whose rate is eta.
func (r *Rule[T]) Prepare(t int, eta float64) {
	r.eta = eta
	if r.spec.Kind == Adam {
		r.prepareAdam(t)
	}
}

func (r *Rule[T]) prepareAdam(t int) {
	s := &r.spec
	// The bias corrections are folded into the step and ε.
	mean, root := r.powers.Corrections(t, s.Beta1, s.Beta2)
	r.adam = simd.AdamStep[T]{
		Beta1: T(s.Beta1), Gain1: T(1 - s.Beta1),
		Beta2: T(s.Beta2), Gain2: T(1 - s.Beta2),
		Shrink:  T(1 - r.eta*s.Decay),
		Step:    T(r.eta * root / mean),
		Epsilon: T(s.Epsilon * root),
	}
}

// Apply takes the prepared step on the piece of θ that starts at offset.
// Disjoint pieces may be done at once.
func (r *Rule[T]) Apply(theta, grad []T, offset int) {
	switch s := &r.spec; s.Kind {
	case Plain:
		simd.Axpy(T(-r.eta), grad[:len(theta)], theta)
	case Momentum:
		simd.Momentum(theta, grad, r.m[offset:], T(r.eta), T(s.Beta1), s.Nesterov)
	case Adaptive:
		simd.Adaptive(theta, grad, r.v[offset:], T(s.Beta2), T(s.Gain), T(r.eta), T(s.Epsilon))
	case Adam:
		vmax := r.vmax
		if vmax != nil {
			vmax = vmax[offset:]
		}
		simd.Adam(theta, grad, r.m[offset:], r.v[offset:], vmax, &r.adam)
	}
}

// Moments returns the running means of the gradient and of its square. Either may be nil.
func (r *Rule[T]) Moments() (m, v []T) { return r.m, r.v }

// effective says that a steady unit gradient moves coordinate j by step/(√v[j] + epsilon), or by step if v is nil.
func (r *Rule[T]) effective() (step float64, v []T, epsilon float64) {
	switch s := &r.spec; s.Kind {
	case Plain, Momentum:
		return r.eta / (1 - s.Beta1), nil, 0
	case Adaptive:
		return r.eta, r.v, s.Epsilon
	}
	v = r.v
	if r.vmax != nil {
		v = r.vmax
	}
	return r.eta * math.Sqrt(1-r.powers.of[1]), v, float64(r.adam.Epsilon)
}

// StepOf returns how far a steady unit gradient moves coordinate j, under AdaGrad or Adam.
func (r *Rule[T]) StepOf(j int) float64 {
	step, v, epsilon := r.effective()
	return step / (math.Sqrt(float64(v[j])) + epsilon)
}

// State names what a checkpoint saves.
func (r *Rule[T]) State() map[string]any {
	return map[string]any{"m": r.m, "v": r.v, "vmax": r.vmax, "powers": r.powers.State()}
}

// Powers holds Adam's betas to the power t, which a product keeps up cheaply.
type Powers struct {
	t  int
	of [2]float64
}

// Corrections returns 1 − β₁ᵗ and √(1 − β₂ᵗ). They count the steps from their first
// call, as the moments do that they correct.
func (p *Powers) Corrections(t int, beta1, beta2 float64) (mean, root float64) {
	const negligible = 1e-20 // beyond this a power adds nothing, and would turn subnormal
	for k, beta := range [2]float64{beta1, beta2} {
		switch {
		case t == 1 || p.t == 0:
			p.of[k] = beta
		case t != p.t+1:
			p.of[k] = math.Pow(beta, float64(t))
		case p.of[k] > negligible:
			p.of[k] *= beta
		}
	}
	p.t = t
	return 1 - p.of[0], math.Sqrt(1 - p.of[1])
}

// State names what a checkpoint saves.
func (p *Powers) State() map[string]any { return map[string]any{"t": &p.t, "of": p.of[:]} }
