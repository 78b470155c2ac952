package rule

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
)

// The steppers here look at the whole gradient. Their formulas are in package sgd.

// AdaptiveNorm is the stepper of sgd.AdaptiveNorm.
type AdaptiveNorm struct {
	Pace
	Epsilon float64

	eta float64
}

func (s *AdaptiveNorm) Step(theta, grad []float64, t int) float64 {
	s.eta = s.Rate.At(t) / math.Sqrt(simd.Dot(grad, grad)+s.Epsilon)
	simd.Axpy(-s.eta, grad, theta)
	return s.eta
}

func (s *AdaptiveNorm) EffectiveStep() (float64, []float64) { return s.eta, nil }
func (s *AdaptiveNorm) State() map[string]any               { return nil }

// DoG is the stepper of sgd.DoG.
type DoG struct {
	Pace
	firstDistance, distance, sum, eta float64
	start, moved                      []float64
}

// NewDoG returns the stepper for dim parameters.
func NewDoG(dim int, pace Pace, distance, epsilon float64) *DoG {
	return &DoG{Pace: pace, firstDistance: distance, sum: epsilon, start: make([]float64, dim), moved: make([]float64, dim)}
}

func (s *DoG) Step(theta, grad []float64, t int) float64 {
	if s.distance == 0 {
		copy(s.start, theta)
		s.distance = s.firstDistance * (1 + floats.Norm(theta, 2))
	}
	floats.SubTo(s.moved, theta, s.start)
	s.distance = max(s.distance, math.Sqrt(simd.Dot(s.moved, s.moved)))
	s.sum += simd.Dot(grad, grad)
	s.eta = s.Rate.At(t) * s.distance / math.Sqrt(s.sum)
	simd.Axpy(-s.eta, grad, theta)
	return s.eta
}

func (s *DoG) EffectiveStep() (float64, []float64) { return s.eta, nil }

func (s *DoG) State() map[string]any {
	return map[string]any{"distance": &s.distance, "sum": &s.sum, "start": s.start}
}

// Prodigy is the stepper of sgd.Prodigy, with the letters of its paper.
type Prodigy struct {
	Pace
	betas                   [2]float64
	epsilon, d, r           float64
	started                 bool
	powers                  Powers
	m, v, s, start, scratch []float64
	adam                    simd.AdamStep[float64]
}

// NewProdigy returns the stepper for dim parameters.
func NewProdigy(dim int, pace Pace, betas [2]float64, distance, epsilon float64) *Prodigy {
	vector := func() []float64 { return make([]float64, dim) }
	return &Prodigy{
		Pace: pace, betas: betas, epsilon: epsilon, d: distance,
		m: vector(), v: vector(), s: vector(), start: vector(), scratch: vector(),
	}
}

func (p *Prodigy) Step(theta, grad []float64, t int) float64 {
	if !p.started {
		copy(p.start, theta)
		p.started = true
	}
	d, b1, b2 := p.d, p.betas[0], p.betas[1]
	eta := d * p.Rate.At(t)
	mean, root := p.powers.Corrections(t, b1, b2)
	step := eta * root / mean

	fade := math.Sqrt(b2)
	p.r = fade*p.r + d*step*simd.Dot(grad, floats.SubTo(p.scratch, p.start, theta))
	simd.Scale(fade, p.s)
	simd.Axpy(d*step, grad, p.s)
	if norm := floats.Norm(p.s, 1); norm > 0 {
		p.d = max(d, p.r/norm)
	}

	p.adam = simd.AdamStep[float64]{
		Beta1: b1, Gain1: (1 - b1) * d, Beta2: b2, Gain2: (1 - b2) * d * d, Shrink: 1, Step: step, Epsilon: p.d * p.epsilon,
	}
	simd.Adam(theta, grad, p.m, p.v, nil, &p.adam)
	return eta
}

func (p *Prodigy) EffectiveStep() (float64, []float64) {
	return p.adam.Step * p.d, inverseRoots(p.scratch, p.v, p.adam.Epsilon)
}

func (p *Prodigy) State() map[string]any {
	return map[string]any{
		"d": &p.d, "r": &p.r, "started": &p.started, "powers": p.powers.State(), "m": p.m, "v": p.v, "s": p.s, "start": p.start,
	}
}

// ScheduleFree is the stepper of sgd.ScheduleFree.
type ScheduleFree struct {
	Pace
	spec                 Spec // of the steps on z: Plain or Adaptive
	total, step, epsilon float64
	powers               Powers
	x, z, v, scales      []float64
	prox                 func(z []float64, step float64, scales []float64)
}

// NewScheduleFree returns the stepper for dim parameters.
func NewScheduleFree(dim int, pace Pace, spec Spec) *ScheduleFree {
	s := &ScheduleFree{Pace: pace, spec: spec, x: make([]float64, dim), z: make([]float64, dim)}
	if spec.Kind == Adaptive {
		s.v = make([]float64, dim)
	}
	return s
}

func (s *ScheduleFree) Step(theta, grad []float64, t int) float64 {
	if s.total == 0 {
		copy(s.x, theta)
		copy(s.z, theta)
	}
	eta, spec := s.Rate.At(t), &s.spec
	s.step = eta
	if eta == 0 {
		return 0
	}
	if spec.Decay > 0 {
		simd.Axpy(-eta*spec.Decay, theta, s.z)
	}
	if s.v == nil {
		simd.Axpy(-eta, grad, s.z)
	} else {
		_, root := s.powers.Corrections(t, spec.Beta1, spec.Beta2)
		s.step, s.epsilon = eta*root, spec.Epsilon*root
		simd.Adaptive(s.z, grad, s.v, spec.Beta2, 1-spec.Beta2, s.step, s.epsilon)
	}
	if s.prox != nil {
		step, scales := s.EffectiveStep()
		s.prox(s.z, step, scales)
	}
	s.total += eta * eta
	simd.Lerp(s.x, s.z, eta*eta/s.total)
	copy(theta, s.x)
	simd.Lerp(theta, s.z, 1-spec.Beta1)
	return eta
}

func (s *ScheduleFree) EffectiveStep() (float64, []float64) {
	if s.v != nil {
		s.scales = inverseRoots(s.scales, s.v, s.epsilon)
	}
	return s.step, s.scales
}

func (s *ScheduleFree) SetProx(prox func([]float64, float64, []float64)) { s.prox = prox }
func (s *ScheduleFree) Solution() []float64                              { return s.x }

func (s *ScheduleFree) State() map[string]any {
	return map[string]any{"total": &s.total, "powers": s.powers.State(), "x": s.x, "z": s.z, "v": s.v}
}
