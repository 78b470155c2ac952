package rule

import (
	"github.com/sgd/sgd/internal/compute/simd"
)

// A Stepper is a Spec as an sgd.Stepper. It allocates its state on first use, as
// an engine may want only the Spec.
type Stepper struct {
	Spec
	Pace
	Dim    int
	rule   *Rule[float64]
	scales []float64
}

// Rule returns the stepper's rule.
func (s *Stepper) Rule() *Rule[float64] {
	if s.rule == nil {
		s.rule = New[float64](s.Spec, s.Dim)
	}
	return s.rule
}

// Step takes step t and returns its rate.
func (s *Stepper) Step(theta, grad []float64, t int) float64 {
	r := s.Rule()
	r.Prepare(t, s.Rate.At(t))
	if !s.Lazy {
		r.Apply(theta, grad, 0)
		return r.eta
	}
	first := 0 // of a run of parameters that the batch has read, as only their gradient tells
	for j := range len(grad) + 1 {
		if j < len(grad) && grad[j] != 0 {
			continue
		}
		if first < j {
			r.Apply(theta[first:j], grad[first:j], first)
		}
		first = j + 1
	}
	return r.eta
}

// IsLazy reports whether a stepper is lazy Adam.
func IsLazy(stepper any) bool {
	s, ok := stepper.(*Stepper)
	return ok && s.Lazy
}

// EffectiveStep returns how far a steady unit gradient moves each coordinate.
func (s *Stepper) EffectiveStep() (step float64, scales []float64) {
	step, v, epsilon := s.Rule().effective()
	if v == nil {
		return step, nil
	}
	s.scales = inverseRoots(s.scales, v, epsilon)
	return step, s.scales
}

// State names what a checkpoint saves.
func (s *Stepper) State() map[string]any { return s.Rule().State() }

// inverseRoots returns 1/(√v + epsilon), in dst unless that is nil.
func inverseRoots(dst, v []float64, epsilon float64) []float64 {
	if dst == nil {
		dst = make([]float64, len(v))
	}
	simd.InverseRoots(dst, v, epsilon)
	return dst
}
