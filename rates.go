package sgd

import (
	"cmp"
	"errors"
	"math"

	"github.com/sgd/sgd/internal/check"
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

// A HorizonRate depends on the length of the run, such as a decay with no Steps. Until
// it is told, its At gives NaN. A Rate that wraps another must pass the call on.
type HorizonRate interface {
	Rate
	// Over returns the rate in a run of at most so many steps.
	Over(steps int) Rate
}

// A BulkRate gives many rates at once, for less than the cost of calling At for each.
type BulkRate interface {
	Rate
	// Fill sets eta to the rates from step t on.
	Fill(eta []float64, t int)
}

// over returns the rate in a run of so many steps, which are 0 if they are unknown.
func over(rate Rate, steps int) Rate {
	if r, ok := check.Own[HorizonRate](rate); ok && steps > 0 {
		return r.Over(steps)
	}
	return rate
}

func pace(rate Rate) rule.Pace {
	return rule.Pace{Rate: rate, Over: func(steps int) rule.Rate { return over(rate, steps) }}
}

func startRate(rate Rate, dim int, checks ...error) (Stepper, error) {
	return startRule(rule.Spec{}, rate, dim, checks...)
}

func checkRate(field string, rate Rate) error {
	if check.IsNil(rate) {
		return errors.New("sgd: " + field + " is required; for example sgd.Constant(0.01)")
	}
	_, err := rate.Start(1)
	return err
}

// Constant is a fixed, positive rate. The iterates do not settle but wander around
// the optimum, so use their average.
type Constant float64

// At implements Rate.
func (c Constant) At(int) float64 { return float64(c) }

// Fill implements BulkRate.
func (c Constant) Fill(eta []float64, _ int) {
	for k := range eta {
		eta[k] = float64(c)
	}
}

// Start implements StepSchedule.
func (c Constant) Start(dim int) (Stepper, error) {
	return startRate(c, dim, check.Positive("the Constant rate", float64(c)))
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

// Fill implements BulkRate.
func (r RobbinsMonro) Fill(eta []float64, t int) {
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
	return startRate(r, dim, check.Positive("RobbinsMonro.Scale", r.Scale), check.Size("RobbinsMonro.Offset", r.Offset),
		check.That(r.Power >= 0 && r.Power <= 1, "RobbinsMonro.Power", r.Power,
			"in (0, 1], or the steps cannot add up to reach the optimum"))
}

// LinearDecay falls in a straight line from From at step 1, and stays at To after
// Steps steps. Decay to zero is a sound choice for any rule.
type LinearDecay struct {
	From, To float64
	Steps    int // default: the run's budget
}

// At implements Rate.
func (l LinearDecay) At(t int) float64 { return l.To + (l.From-l.To)*(1-progress(t, l.Steps)) }

// Over implements HorizonRate.
func (l LinearDecay) Over(steps int) Rate { return LinearDecay{l.From, l.To, cmp.Or(l.Steps, steps)} }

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

// Over implements HorizonRate.
func (c CosineDecay) Over(steps int) Rate { return CosineDecay{c.From, c.To, cmp.Or(c.Steps, steps)} }

// Start implements StepSchedule.
func (c CosineDecay) Start(dim int) (Stepper, error) {
	return startRate(c, dim, checkDecay("CosineDecay", LinearDecay(c)))
}

func checkDecay(name string, d LinearDecay) error {
	return cmp.Or(check.Positive(name+".From", d.From), check.Size(name+".To", d.To), check.Size(name+".Steps", d.Steps))
}

// progress returns the share of so many steps that lies before step t, or NaN if they are 0.
func progress(t, steps int) float64 { return float64(min(t-1, steps)) / float64(steps) }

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
	return startRate(s, dim, check.Positive("StepDecay.From", s.From),
		check.That(s.Factor > 0 && s.Factor <= 1, "StepDecay.Factor", s.Factor, "in (0, 1]"),
		check.That(s.Every > 0, "StepDecay.Every", s.Every, "positive"))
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

// Over implements HorizonRate.
func (w Warmup) Over(steps int) Rate {
	return Warmup{over(w.Rate, max(steps-w.Steps, 1)), w.Steps, w.From}
}

// Start implements StepSchedule.
func (w Warmup) Start(dim int) (Stepper, error) {
	return startRate(w, dim, checkRate("Warmup.Rate", w.Rate), check.Size("Warmup.Steps", w.Steps),
		check.Size("Warmup.From", w.From))
}

// RateFunc is any function of t as a Rate.
type RateFunc func(t int) float64

// At implements Rate.
func (f RateFunc) At(t int) float64 { return f(t) }

// Start implements StepSchedule.
func (f RateFunc) Start(dim int) (Stepper, error) {
	return startRate(f, dim, check.That(f != nil, "the RateFunc", "nil", "a function"))
}
