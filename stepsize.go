package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/rule"
)

// A StepSchedule turns gradients into steps. It is an immutable value; the state
// of one run lives in the Stepper that Start returns for dim parameters.
type StepSchedule interface {
	Start(dim int) (Stepper, error)
}

// A Stepper takes the steps of one run. As the built-in ones do, it may also be [Stateful], or a
// [HorizonStepper], [LossStepper], [ProximalStepper] or [SolutionStepper]. A [WrapperStepper] passes those calls on.
type Stepper interface {
	// Step moves theta and returns ηₜ, the step's weight in the average.
	// t counts from 1, and grad is the mean over the batch.
	Step(theta, grad []float64, t int) (eta float64)
}

// A HorizonStepper needs the length of the run, as a decay with no Steps does.
type HorizonStepper interface {
	Stepper
	// SetHorizon is given the most steps that the run can take, before the first. A stream does not call it.
	SetHorizon(steps int)
}

// A LossStepper is given F on each batch, before that batch's step.
type LossStepper interface {
	Stepper
	ObserveLoss(loss float64)
}

// A SolutionStepper has an answer other than θ, which becomes Result.Solution.
type SolutionStepper interface {
	Stepper
	Solution() []float64
}

// A ProximalStepper can be used with an L1 penalty or a constraint.
type ProximalStepper interface {
	Stepper
	// EffectiveStep says how far the last step would move coordinate j under a
	// steady unit gradient: step·scales[j]. The scales are nil, also before the
	// first step, if all coordinates move alike.
	EffectiveStep() (step float64, scales []float64)
}

// An InnerProximalStepper descends on a sequence z other than θ, so it applies the
// L1 penalty and the constraints itself.
type InnerProximalStepper interface {
	ProximalStepper
	// SetProx is given the function to call after each move of z, with the effective step.
	SetProx(prox func(z []float64, step float64, scales []float64))
}

// A WrapperStepper passes calls on to others. It counts as Stateful, or as a ProximalStepper,
// only if they all are. Its Solution is nil if they have none.
type WrapperStepper interface {
	Stepper
	Wrapped() []any // the Steppers
}

// Clip limits the gradient, which includes that of an L2 penalty, before Rule sees it:
//
//	gⱼ ← min(max(gⱼ, −Value), Value)
//	g  ← g·min(1, Norm/‖g‖)
//
// It tames rare, huge gradients. Limits that bind on most batches give their rows less
// weight, and so move the answer; on full batches they do not.
type Clip struct {
	Rule        StepSchedule // required
	Norm, Value float64      // zero for no limit; one is required
}

// Start implements StepSchedule.
func (c Clip) Start(dim int) (Stepper, error) {
	inner, err := startInner("Clip.Rule", c.Rule, dim)
	if err := cmp.Or(err, check.Size("Clip.Norm", c.Norm), check.Size("Clip.Value", c.Value),
		check.That(c.Norm > 0 || c.Value > 0, "Clip.Norm", c.Norm, "positive, unless Value is")); err != nil {
		return nil, err
	}
	return rule.NewClip(inner, dim, c.Norm, c.Value), nil
}

// Grouped gives parameters rules of their own, and so their own rates and WeightDecay. Each rule
// sees only its group. Its ηₜ, for the average, is the largest. To hold parameters still, see Penalty.Frozen.
type Grouped struct {
	Groups []Group
	Rest   StepSchedule // for the parameters in no group; required if there are any
}

// A Group is some parameters, by their indices in θ, with their rule.
type Group struct {
	Params []int
	Rule   StepSchedule
}

// Start implements StepSchedule.
func (g Grouped) Start(dim int) (Stepper, error) {
	var params [][]int
	for _, group := range g.Groups {
		params = append(params, group.Params)
	}
	rest, err := rule.Rest(params, dim)
	if err != nil {
		return nil, err
	}
	stepper := rule.NewGroups(dim)
	for k, group := range g.Groups {
		inner, err := startInner(fmt.Sprintf("Grouped.Groups[%d].Rule", k), group.Rule, len(group.Params))
		if err != nil {
			return nil, err
		}
		stepper.Add(inner, group.Params)
	}
	if rest != nil {
		inner, err := startInner("Grouped.Rest", g.Rest, len(rest))
		if err != nil {
			return nil, err
		}
		stepper.Add(inner, rest)
	}
	return stepper, nil
}

func startInner(field string, schedule StepSchedule, dim int) (Stepper, error) {
	if check.IsNil(schedule) {
		return nil, check.That(false, field, "nil", "a schedule")
	}
	return steppedBy(schedule).Start(dim)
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
	return startRule(rule.Spec{Kind: rule.Momentum, Beta1: m.Gamma, Nesterov: m.Nesterov}, m.Rate, dim,
		checkRate("Momentum.Rate", m.Rate), check.Fraction("Momentum.Gamma", m.Gamma))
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
	if err := cmp.Or(checkRate("AdaptiveNorm.Rate", a.Rate), check.Size("AdaptiveNorm.Epsilon", a.Epsilon)); err != nil {
		return nil, err
	}
	return &rule.AdaptiveNorm{Pace: pace(a.Rate), Epsilon: cmp.Or(a.Epsilon, defaultEpsilon)}, nil
}

// AdaGrad gives each coordinate a step that falls with the gradients it has seen
// (Duchi, Hazan and Singer, 2011):
//
//	v ← v + g²
//	θ ← θ − ηₜ·g/(√v + ε)
//
// It suits sparse data, where rare features keep a large step. On a sparse objective of
// your own, a parameter pays an L2 penalty when it is next read, as under Adam.Lazy.
type AdaGrad struct {
	Rate    Rate    // ηₜ; required
	Epsilon float64 // ε; default 1e-8
}

// Start implements StepSchedule.
func (a AdaGrad) Start(dim int) (Stepper, error) {
	spec := rule.Spec{Kind: rule.Adaptive, Beta2: 1, Gain: 1, Epsilon: cmp.Or(a.Epsilon, defaultEpsilon)}
	return startRule(spec, a.Rate, dim, checkRate("AdaGrad.Rate", a.Rate), check.Size("AdaGrad.Epsilon", a.Epsilon))
}

// RMSProp is AdaGrad with a fading memory (Tieleman and Hinton, 2012):
//
//	v ← β·v + (1 − β)·g²
//	θ ← θ − ηₜ·g/(√v + ε)
type RMSProp struct {
	Rate    Rate    // ηₜ; required
	Beta    float64 // β, in (0, 1); default 0.99
	Epsilon float64 // ε; default 1e-8
}

// Start implements StepSchedule.
func (r RMSProp) Start(dim int) (Stepper, error) {
	beta := cmp.Or(r.Beta, 0.99)
	spec := rule.Spec{Kind: rule.Adaptive, Beta2: beta, Gain: 1 - beta, Epsilon: cmp.Or(r.Epsilon, defaultEpsilon)}
	return startRule(spec, r.Rate, dim,
		checkRate("RMSProp.Rate", r.Rate), check.Fraction("RMSProp.Beta", r.Beta), check.Size("RMSProp.Epsilon", r.Epsilon))
}

// Adam divides a running mean of the gradient by its running root mean square
// (Kingma and Ba, 2015):
//
//	m ← β₁·m + (1 − β₁)·g
//	v ← β₂·v + (1 − β₂)·g²
//	θ ← θ − ηₜ·m̂/(√v̂ + ε)     m̂ = m/(1 − β₁ᵗ), v̂ = v/(1 − β₂ᵗ)
//
// Start with a rate of 0.001.
type Adam struct {
	Rate    Rate       // ηₜ; required
	Betas   [2]float64 // each in [0, 1); default (0.9, 0.999)
	Epsilon float64    // ε; default 1e-8

	// WeightDecay first multiplies θ by 1 − ηₜ·WeightDecay, as in AdamW (Loshchilov
	// and Hutter, 2019). Unlike an L2 penalty it is no part of F, so the run no
	// longer minimises F.
	WeightDecay float64

	// AMSGrad uses the largest v so far (Reddi, Kale and Kumar, 2018).
	AMSGrad bool

	// Lazy moves only the parameters that a batch reads, with their m and v, so a step on a
	// sparse objective costs only those. They pay the penalty of the steps that they sat out
	// when they are next read. WeightDecay applies only then, and once. Inside another rule
	// or your own loop, it moves those whose gradient is not zero, and a step costs all of θ.
	Lazy bool
}

// Start implements StepSchedule.
func (a Adam) Start(dim int) (Stepper, error) {
	betas := cmp.Or(a.Betas, defaultBetas)
	spec := rule.Spec{
		Kind: rule.Adam, Beta1: betas[0], Beta2: betas[1],
		Epsilon: cmp.Or(a.Epsilon, defaultEpsilon), Decay: a.WeightDecay, AMSGrad: a.AMSGrad, Lazy: a.Lazy,
	}
	return startRule(spec, a.Rate, dim,
		checkRate("Adam.Rate", a.Rate), checkMoments("Adam", a.Betas, a.Epsilon), check.Size("Adam.WeightDecay", a.WeightDecay))
}

// DoG, distance over gradients, needs no step size (Ivgi, Hinder and Carmon, 2023):
//
//	r ← max(r, ‖θ − θ₁‖)
//	s ← s + ‖g‖²
//	θ ← θ − αₜ·r·g/√(s + ε)
//
// Its ηₜ is the whole factor of g. It does best with a PolynomialAverage.
type DoG struct {
	Rate     Rate    // αₜ; default 1
	Distance float64 // r starts at Distance·(1 + ‖θ₁‖); default 1e-6
	Epsilon  float64 // ε; default 1e-8
}

// Start implements StepSchedule.
func (d DoG) Start(dim int) (Stepper, error) {
	rate := cmp.Or[Rate](d.Rate, Constant(1))
	if err := cmp.Or(checkRate("DoG.Rate", rate), check.Size("DoG.Distance", d.Distance),
		check.Size("DoG.Epsilon", d.Epsilon)); err != nil {
		return nil, err
	}
	return rule.NewDoG(dim, pace(rate), cmp.Or(d.Distance, defaultDistance), cmp.Or(d.Epsilon, defaultEpsilon)), nil
}

// Prodigy is Adam with a step size that finds itself (Mishchenko and Defazio, 2024).
// It keeps d, a rising lower bound on the distance from θ₁ to the optimum, and
// steps at the rate ηₜ = αₜ·d. Leave Rate at 1, or let it decay from 1.
type Prodigy struct {
	Rate     Rate       // αₜ; default 1
	Betas    [2]float64 // each in [0, 1); default (0.9, 0.999)
	Distance float64    // the first d; default 1e-6
	Epsilon  float64    // default 1e-8
}

// Start implements StepSchedule.
func (p Prodigy) Start(dim int) (Stepper, error) {
	rate := cmp.Or[Rate](p.Rate, Constant(1))
	err := cmp.Or(checkRate("Prodigy.Rate", rate), checkMoments("Prodigy", p.Betas, p.Epsilon),
		check.Size("Prodigy.Distance", p.Distance))
	if err != nil {
		return nil, err
	}
	distance, epsilon := cmp.Or(p.Distance, defaultDistance), cmp.Or(p.Epsilon, defaultEpsilon)
	return rule.NewProdigy(dim, pace(rate), cmp.Or(p.Betas, defaultBetas), distance, epsilon), nil
}

// ScheduleFree does as well as a decaying rate without knowing how long the run
// will be (Defazio et al., 2024). It descends on z, keeps an average x of it, and
// takes gradients between the two:
//
//	z ← z − ηₜ·g
//	x ← x + (z − x)·ηₜ²/Ση²
//	θ = β₁·x + (1 − β₁)·z
//
// Its answer, Result.Solution, is x. Use a constant rate, perhaps after a Warmup.
type ScheduleFree struct {
	Rate  Rate       // ηₜ; required
	Betas [2]float64 // each in [0, 1); default (0.9, 0.999)

	// Adaptive divides g by Adam's √v̂ + ε, with β₂.
	Adaptive bool
	Epsilon  float64 // ε; default 1e-8

	// WeightDecay also takes ηₜ·WeightDecay·θ from z. It is no part of F.
	WeightDecay float64
}

// Start implements StepSchedule.
func (f ScheduleFree) Start(dim int) (Stepper, error) {
	err := cmp.Or(checkRate("ScheduleFree.Rate", f.Rate), checkMoments("ScheduleFree", f.Betas, f.Epsilon),
		check.Size("ScheduleFree.WeightDecay", f.WeightDecay))
	if err != nil {
		return nil, err
	}
	betas := cmp.Or(f.Betas, defaultBetas)
	spec := rule.Spec{Beta1: betas[0], Beta2: betas[1], Epsilon: cmp.Or(f.Epsilon, defaultEpsilon), Decay: f.WeightDecay}
	if f.Adaptive {
		spec.Kind = rule.Adaptive
	}
	return rule.NewScheduleFree(dim, pace(f.Rate), spec), nil
}

// SVRG is the stochastic variance-reduced gradient (Johnson and Zhang, 2013).
// Every two epochs it takes the full gradient at an anchor θ̃, and then steps by
//
//	θ ← θ − ηₜ·(gₜ(θ) − gₜ(θ̃) + ∇F(θ̃))
//
// The noise vanishes near the optimum, so a constant rate converges, and linearly
// if F is strongly convex. The fᵢ must be smooth. An epoch costs two and a half
// passes, which Result.Passes counts as one.
type SVRG struct {
	Rate Rate // ηₜ; default 1/(2L), where L is measured from the gradients as the run goes
}

// Start returns an error: only Optimize can run SVRG.
func (SVRG) Start(int) (Stepper, error) { return nil, errNoStepper }

func (s SVRG) engine() (*method.Schedule, error) {
	rate := cmp.Or[Rate](s.Rate, Constant(1))
	return method.SVRG(pace(rate), s.Rate == nil), checkRate("SVRG.Rate", rate)
}

// SAGA (Defazio, Bach and Lacoste-Julien, 2014) is like SVRG, but remembers each
// row's latest gradient ĝᵢ in place of an anchor:
//
//	θ ← θ − ηₜ·(gᵢ(θ) − ĝᵢ + mean ĝ)
//
// It serves a LinearObjective, where that takes one number for each row and output.
type SAGA struct {
	Rate Rate // ηₜ; default 1/(3L), where L is measured from the rows as the run goes
}

// Start returns an error: only Optimize can run SAGA.
func (SAGA) Start(int) (Stepper, error) { return nil, errNoStepper }

func (s SAGA) engine() (*method.Schedule, error) {
	rate := cmp.Or[Rate](s.Rate, Constant(1))
	return method.SAGA(pace(rate), s.Rate == nil), checkRate("SAGA.Rate", rate)
}

var errNoStepper = errors.New("sgd: this schedule needs the objective itself, so it has no Stepper; pass it to Optimize")

const defaultEpsilon, defaultDistance = 1e-8, 1e-6

var defaultBetas = [2]float64{0.9, 0.999}

func checkMoments(name string, betas [2]float64, epsilon float64) error {
	return cmp.Or(check.Fraction(name+".Betas[0]", betas[0]), check.Fraction(name+".Betas[1]", betas[1]),
		check.Size(name+".Epsilon", epsilon))
}

// startRule returns the stepper of a coordinate-wise rule, or the first failed check.
func startRule(spec rule.Spec, rate Rate, dim int, checks ...error) (Stepper, error) {
	if err := cmp.Or(checks...); err != nil {
		return nil, err
	}
	return &rule.Stepper{Spec: spec, Pace: pace(rate), Dim: dim}, nil
}

// scheduleOf returns a schedule, which may be nil, as package method takes it.
func scheduleOf(schedule StepSchedule) (*method.Schedule, error) {
	if check.IsNil(schedule) {
		return nil, nil
	}
	if own, ok := schedule.(interface {
		engine() (*method.Schedule, error)
	}); ok {
		return own.engine()
	}
	return steppedBy(schedule), nil
}

func steppedBy(schedule StepSchedule) *method.Schedule {
	return &method.Schedule{Name: reflect.TypeOf(schedule).String(), Start: func(dim int) (engine.Stepper, error) {
		stepper, err := schedule.Start(dim)
		if err == nil && stepper == nil {
			err = fmt.Errorf("sgd: %T.Start returned no Stepper", schedule)
		}
		// A Rate that embeds another inherits a Start that knows nothing of its own At.
		if builtin, ok := stepper.(*rule.Stepper); ok && check.Inherits[Rate](schedule) {
			builtin.Pace = pace(schedule.(Rate))
		}
		return stepper, err
	}}
}

// planned returns the schedule of a plan.
func planned(plan method.Plan) *method.Schedule {
	decay := LinearDecay{From: plan.Rate}
	switch plan.Rule {
	case method.Sparse:
		return method.SparseFree(pace(decay))
	case method.DoG:
		return steppedBy(DoG{Rate: decay})
	case method.Prodigy:
		return steppedBy(Prodigy{Rate: decay})
	}
	return steppedBy(plannedAdam(plan))
}

func plannedAdam(plan method.Plan) Adam {
	return Adam{Rate: Warmup{Rate: LinearDecay{From: plan.Rate}, Steps: plan.Warmup}, WeightDecay: plan.WeightDecay}
}
