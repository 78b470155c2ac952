package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/method/rule"
)

// A StepSchedule turns gradients into steps. It is an immutable value; the state
// of one run lives in the Stepper that Start returns for dim parameters.
type StepSchedule interface {
	Start(dim int) (Stepper, error)
}

// A Stepper takes the steps of one run. It may also be a ProximalStepper or
// Stateful, and Optimize calls any of these methods that it has:
//
//	SetHorizon(steps int)     // before the first step, with the most steps that the run can take
//	ObserveLoss(loss float64) // before each step, with F on its batch
//	Solution() []float64      // at the end, for an answer other than θ
type Stepper interface {
	// Step moves theta and returns ηₜ, the step's weight in the average.
	// t counts from 1, and grad is the mean over the batch.
	Step(theta, grad []float64, t int) (eta float64)
}

// A ProximalStepper can be used with an L1 penalty or a constraint.
type ProximalStepper interface {
	Stepper
	// EffectiveStep says how far the last step would move coordinate j under a
	// steady unit gradient: step·scales[j]. The scales are nil, also before the
	// first step, if all coordinates move alike.
	EffectiveStep() (step float64, scales []float64)
}

// Momentum is the heavy-ball rule (Polyak, 1964):
//
//	v ← γ·v + ηₜ·g
//	θ ← θ − v
//
// It helps most in long, narrow valleys. Start with γ = 0.9. The rate is inside
// v; PyTorch keeps it outside, which is the same only at a constant rate.
type Momentum struct {
	Rate     Rate    // ηₜ; required
	Gamma    float64 // γ, in [0, 1)
	Nesterov bool    // look ahead: θ ← θ − (γ·v + ηₜ·g), with the new v
}

// Start implements StepSchedule.
func (m Momentum) Start(dim int) (Stepper, error) {
	return startRule(rule.Spec{Kind: rule.Momentum, Rate: m.Rate, Beta1: m.Gamma, Nesterov: m.Nesterov}, dim,
		checkRate("Momentum.Rate", m.Rate), checkFraction("Momentum.Gamma", m.Gamma))
}

// AdaptiveNorm takes steps of a set length, whatever the gradient's:
//
//	θ ← θ − αₜ·g/√(‖g‖² + ε)
//
// Its ηₜ, for the average, is the whole factor of g. Small batches change what it
// minimises: with batches of 1 it finds something like a median.
type AdaptiveNorm struct {
	Rate    Rate    // αₜ; required
	Epsilon float64 // ε; default 1e-8
}

// Start implements StepSchedule.
func (a AdaptiveNorm) Start(int) (Stepper, error) {
	if err := cmp.Or(checkRate("AdaptiveNorm.Rate", a.Rate), checkSize("AdaptiveNorm.Epsilon", a.Epsilon)); err != nil {
		return nil, err
	}
	return &normStepper{paced: paced{a.Rate}, epsilon: cmp.Or(a.Epsilon, defaultEpsilon)}, nil
}

type normStepper struct {
	paced
	epsilon, eta float64
}

func (s *normStepper) Step(theta, grad []float64, t int) float64 {
	s.eta = s.rate.At(t) / math.Sqrt(simd.Dot(grad, grad)+s.epsilon)
	simd.Axpy(-s.eta, grad, theta)
	return s.eta
}

func (s *normStepper) EffectiveStep() (float64, []float64) { return s.eta, nil }
func (s *normStepper) State() State                        { return nil }

const defaultEpsilon = 1e-8

// startRule returns the stepper of a coordinate-wise rule, or the first failed check.
func startRule(spec rule.Spec, dim int, checks ...error) (Stepper, error) {
	if err := cmp.Or(checks...); err != nil {
		return nil, err
	}
	return &rule.Stepper{Spec: spec, Dim: dim}, nil
}

func checkRate(field string, rate Rate) error {
	if isNil(rate) {
		return errors.New("sgd: " + field + " is required; for example sgd.Constant(0.01)")
	}
	_, err := rate.Start(1)
	return err
}

func checkFraction(field string, v float64) error {
	return require(v >= 0 && v < 1, field, v, "in [0, 1)")
}

func checkPositive(field string, v float64) error {
	return require(v > 0 && v <= math.MaxFloat64, field, v, "positive and finite")
}

func checkSize[T int | float64](field string, v T) error {
	return require(v >= 0 && float64(v) <= math.MaxFloat64, field, v, "finite and not negative")
}

// require returns an error that names the field, unless ok.
func require[T any](ok bool, field string, v T, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("sgd: %s is %v; it must be %s", field, v, want)
}
