package sgd

import (
	"cmp"
	"math"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/method/engine"
)

// An Averaging weighs the points θₜ at which the gradients were taken:
//
//	average ← average + share·(θₜ − average)
type Averaging interface {
	// Share returns a number in [0, 1] for step t, whose rate is eta; total is the
	// sum of the rates up to and including it. The first share above 0 counts as 1.
	Share(t int, eta, total float64) float64
}

// A HorizonAveraging depends on the length of the run, such as a TailAverage with no From.
// Until it is told, its Share gives NaN. An Averaging that wraps another must pass the call on.
type HorizonAveraging interface {
	Averaging
	// Over returns the averaging in a run of at most so many steps.
	Over(steps int) Averaging
}

// WeightedAverage is Σ ηₜθₜ / Σ ηₜ, the default. For a convex F with subgradients
// no longer than L, independent draws and R = ‖θ₁ − θ*‖,
//
//	E F(average) − F* ≤ (R² + L²·Σηₜ²) / (2·Σηₜ)
//
// Under ηₜ = a/t it forgets its start only like 1/log t.
type WeightedAverage struct{}

// Share implements Averaging.
func (WeightedAverage) Share(_ int, eta, total float64) float64 { return eta / cmp.Or(total, 1) }

// UniformAverage weighs all steps alike (Ruppert, 1988; Polyak and Juditsky, 1992).
type UniformAverage struct{}

// Share implements Averaging.
func (UniformAverage) Share(t int, _, _ float64) float64 { return 1 / float64(t) }

// TailAverage weighs the later steps alike, and leaves out the earlier ones.
type TailAverage struct {
	From int // the first step that counts; default: halfway through the run's budget
}

// Share implements Averaging.
func (a TailAverage) Share(t int, _, _ float64) float64 {
	switch {
	case a.From == 0:
		return math.NaN()
	case t < a.From:
		return 0
	}
	return 1 / float64(t-a.From+1)
}

func (a TailAverage) check() error { return check.Size("TailAverage.From", a.From) }

// Over implements HorizonAveraging.
func (a TailAverage) Over(steps int) Averaging { return TailAverage{From: cmp.Or(a.From, steps/2+1)} }

// PolynomialAverage weighs step t roughly as t^Power (Shamir and Zhang, 2013).
// It forgets the start without knowing how long the run will be.
type PolynomialAverage struct {
	Power float64 // not negative; 3 is usual, and 0 is the uniform average
}

// Share implements Averaging.
func (a PolynomialAverage) Share(t int, _, _ float64) float64 {
	return (a.Power + 1) / (float64(t) + a.Power)
}

func (a PolynomialAverage) check() error { return check.Size("PolynomialAverage.Power", a.Power) }

// ExponentialAverage weighs a step of age k as Decay^k. It remembers about
// 1/(1 − Decay) steps, and so follows an optimum that moves.
type ExponentialAverage struct {
	Decay float64 // in (0, 1)
}

// Share implements Averaging.
func (a ExponentialAverage) Share(t int, _, _ float64) float64 {
	if (1-a.Decay)*float64(t) > 40 { // Decay^t is below the last bit
		return 1 - a.Decay
	}
	return (1 - a.Decay) / (1 - math.Exp(float64(t)*math.Log(a.Decay)))
}

func (a ExponentialAverage) check() error {
	return check.That(a.Decay > 0 && a.Decay < 1, "ExponentialAverage.Decay", a.Decay, "in (0, 1)")
}

// NoAverage saves the time and memory of an average. Result.Average is nil.
type NoAverage struct{}

// Share implements Averaging.
func (NoAverage) Share(int, float64, float64) float64 { return 0 }

func (NoAverage) skipped() {}

func averagingOver(averaging Averaging, steps int) Averaging {
	if a, ok := check.Own[HorizonAveraging](averaging); ok {
		return a.Over(steps)
	}
	return averaging
}

func checkAveraging(averaging Averaging) error {
	if a, ok := averaging.(interface{ check() error }); ok && a.check() != nil {
		return a.check()
	}
	return check.That(!awaitsHorizon(averagingOver(averaging, 1)), "TailAverage.From", 0,
		"set inside a wrapper that does not pass on Over")
}

func awaitsHorizon(averaging Averaging) bool {
	return averaging != nil && math.IsNaN(averaging.Share(1, 1, 1))
}

// newAverager returns the averager of a run of horizon steps, or nil for none.
func newAverager(averaging Averaging, horizon int) *engine.Averager {
	if _, none := check.Own[interface{ skipped() }](averaging); none {
		return nil
	}
	averaging = averagingOver(averaging, horizon)
	if averaging == (WeightedAverage{}) { // the averager's own default, which it computes in bulk
		averaging = nil
	}
	return &engine.Averager{Averaging: averaging}
}
