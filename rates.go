package sgd

import (
	"cmp"
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/method/rule"
)

// A Rate is a step size ηₜ, for t counted from 1. Alone it is plain SGD,
//
//	θ ← θ − ηₜ·g
//
// and inside a rule such as Adam it sets the pace.
type Rate interface {
	StepSchedule
	At(t int) float64
}

func startRate(rate Rate, dim int, checks ...error) (Stepper, error) {
	return startRule(rule.Spec{Rate: rate}, dim, checks...)
}

// Constant is a fixed, positive rate. The iterates do not settle but wander around
// the optimum, so use their average.
type Constant float64

// At implements Rate.
func (c Constant) At(int) float64 { return float64(c) }

// Start implements StepSchedule.
func (c Constant) Start(dim int) (Stepper, error) {
	return startRate(c, dim, checkPositive("the Constant rate", float64(c)))
}

// RobbinsMonro is the falling rate of Robbins and Monro (1951):
//
//	ηₜ = Scale/(t + Offset)^Power
//
// The iterates converge for ½ < Power ≤ 1. With Power 1 their mean squared error
// falls like 1/t, if Scale times the least curvature of F is 1 or more.
type RobbinsMonro struct {
	Scale  float64 // positive
	Offset float64 // not negative; it tames the first steps
	Power  float64 // in (0, 1]; default 1
}

// At implements Rate.
func (r RobbinsMonro) At(t int) float64 {
	return r.Scale / math.Pow(float64(t)+r.Offset, cmp.Or(r.Power, 1))
}

func (r RobbinsMonro) fill(eta []float64, t int) {
	if cmp.Or(r.Power, 1) == 1 {
		for k := range eta {
			eta[k] = r.Scale / (float64(t+k) + r.Offset)
		}
		return
	}
	for k := range eta {
		eta[k] = float64(t+k) + r.Offset
	}
	simd.Log(eta, eta)
	simd.Scale(-r.Power, eta)
	simd.Exp(eta, eta)
	simd.Scale(r.Scale, eta)
}

// Start implements StepSchedule.
func (r RobbinsMonro) Start(dim int) (Stepper, error) {
	return startRate(r, dim, checkPositive("RobbinsMonro.Scale", r.Scale), checkSize("RobbinsMonro.Offset", r.Offset),
		require(r.Power >= 0 && r.Power <= 1, "RobbinsMonro.Power", r.Power, "in (0, 1], or the steps cannot add up to reach the optimum"))
}

// LinearDecay falls in a straight line from From at step 1, and stays at To after
// Steps steps. Decay to zero is a sound choice for any rule.
type LinearDecay struct {
	From, To float64
	Steps    int // default: the run's budget
}

// At implements Rate.
func (l LinearDecay) At(t int) float64 { return l.To + (l.From-l.To)*(1-progress(t, l.Steps)) }

// Start implements StepSchedule.
func (l LinearDecay) Start(dim int) (Stepper, error) {
	return startRate(l, dim, checkDecay("LinearDecay", l))
}

// CosineDecay is like LinearDecay, but follows half a cosine wave (Loshchilov and
// Hutter, 2017).
type CosineDecay struct {
	From, To float64
	Steps    int // default: the run's budget
}

// At implements Rate.
func (c CosineDecay) At(t int) float64 {
	return c.To + (c.From-c.To)*(1+math.Cos(math.Pi*progress(t, c.Steps)))/2
}

// Start implements StepSchedule.
func (c CosineDecay) Start(dim int) (Stepper, error) {
	return startRate(c, dim, checkDecay("CosineDecay", LinearDecay(c)))
}

func checkDecay(name string, d LinearDecay) error {
	return cmp.Or(checkPositive(name+".From", d.From), checkSize(name+".To", d.To), checkSize(name+".Steps", d.Steps))
}

// progress returns the share of so many steps that lies before step t.
func progress(t, steps int) float64 {
	if steps == 0 {
		return 0
	}
	return float64(min(t-1, steps)) / float64(steps)
}

// StepDecay starts at From, and is multiplied by Factor after every Every steps.
type StepDecay struct {
	From   float64
	Factor float64 // in (0, 1]
	Every  int     // positive
}

// At implements Rate.
func (s StepDecay) At(t int) float64 {
	return s.From * math.Pow(s.Factor, float64((t-1)/max(s.Every, 1)))
}

// Start implements StepSchedule.
func (s StepDecay) Start(dim int) (Stepper, error) {
	return startRate(s, dim, checkPositive("StepDecay.From", s.From),
		require(s.Factor > 0 && s.Factor <= 1, "StepDecay.Factor", s.Factor, "in (0, 1]"),
		require(s.Every > 0, "StepDecay.Every", s.Every, "positive"))
}

// Warmup rises in a straight line from From for Steps steps, and then follows
// Rate from its beginning.
type Warmup struct {
	Rate  Rate // required
	Steps int
	From  float64
}

// At implements Rate.
func (w Warmup) At(t int) float64 {
	if t > w.Steps {
		return w.Rate.At(t - w.Steps)
	}
	return w.From + (w.Rate.At(1)-w.From)*progress(t, w.Steps)
}

// Start implements StepSchedule.
func (w Warmup) Start(dim int) (Stepper, error) {
	return startRate(w, dim, checkRate("Warmup.Rate", w.Rate), checkSize("Warmup.Steps", w.Steps), checkSize("Warmup.From", w.From))
}

// RateFunc is any function of t as a Rate.
type RateFunc func(t int) float64

// At implements Rate.
func (f RateFunc) At(t int) float64 { return f(t) }

// Start implements StepSchedule.
func (f RateFunc) Start(dim int) (Stepper, error) {
	return startRate(f, dim, require(f != nil, "the RateFunc", "nil", "a function"))
}

// over returns the rate with any decay that has no length spread over the horizon.
func over(rate Rate, horizon int) Rate {
	switch r := byValue(rate).(type) {
	case LinearDecay:
		r.Steps = cmp.Or(r.Steps, horizon)
		return r
	case CosineDecay:
		r.Steps = cmp.Or(r.Steps, horizon)
		return r
	case Warmup:
		r.Rate = over(r.Rate, max(horizon-r.Steps, min(horizon, 1)))
		return r
	}
	return rate
}

// bulk returns a function that fills eta with the rates from step t on, which for
// the commonest rates is much cheaper than calling At for each.
func bulk(rate Rate) func(eta []float64, t int) error {
	return func(eta []float64, t int) error {
		switch r := rate.(type) {
		case Constant:
			for k := range eta {
				eta[k] = float64(r)
			}
		case RobbinsMonro:
			r.fill(eta, t)
		default:
			for k := range eta {
				if eta[k] = r.At(t + k); !(eta[k] >= 0 && eta[k] <= math.MaxFloat64) {
					return checkSize(fmt.Sprint("the rate at step ", t+k), eta[k])
				}
			}
		}
		return nil
	}
}

// paced is the part of a stepper that follows a Rate.
type paced struct{ rate Rate }

func (p *paced) SetHorizon(steps int) { p.rate = over(p.rate, steps) }
