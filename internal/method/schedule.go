package method

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/rule"
)

// A Schedule is an sgd.StepSchedule.
type Schedule struct {
	Name  string
	Start func(dim int) (engine.Stepper, error)

	// Engine is set in place of Start if the steps need more of the objective than a
	// batch's gradient. Its batches bring the rates of Pace.
	Engine func(p *Problem, from loop.Iterates) (loop.Engine, error)
	Pace   rule.Pace
}

// SVRG returns sgd.SVRG. If it is automatic, it finds its own rate.
func SVRG(pace rule.Pace, automatic bool) *Schedule {
	return &Schedule{Name: "sgd.SVRG", Pace: pace, Engine: func(p *Problem, from loop.Iterates) (loop.Engine, error) {
		if automatic && p.Family.Kinked {
			return nil, errKinked("SVRG")
		}
		return engine.NewSVRG(p.Problem, p.terms(), from, automatic)
	}}
}

// SAGA returns sgd.SAGA, as SVRG does.
func SAGA(pace rule.Pace, automatic bool) *Schedule {
	return &Schedule{Name: "sgd.SAGA", Pace: pace, Engine: func(p *Problem, from loop.Iterates) (loop.Engine, error) {
		if p.Family.SAGA == nil {
			return nil, fmt.Errorf("sgd: SAGA needs a *LinearObjective, not a %T; SVRG serves any objective", p.Terms)
		}
		if automatic && p.Family.Kinked {
			return nil, errKinked("SAGA")
		}
		return p.Family.SAGA(p.Problem, from, automatic)
	}}
}

func errKinked(name string) error {
	return fmt.Errorf("sgd: a loss with a kink has no curvature from which to choose %s.Rate; set it, or use a nil schedule", name)
}

// SparseFree returns the rule that needs no tuning for sparse terms. The pace only multiplies its steps.
func SparseFree(pace rule.Pace) *Schedule {
	return &Schedule{Pace: pace, Engine: func(p *Problem, from loop.Iterates) (_ loop.Engine, err error) {
		terms := p.terms()
		if p.Penalty.Shrinks() {
			if _, from.Theta, err = terms.Survey(p.Rows, from.Theta, p.Env.Ctx.Err); err != nil {
				return nil, err
			}
		}
		return engine.NewFree(terms, from), nil
	}}
}

// OnePass is SparseFree for a stream, which has no second look at a row.
func OnePass(pace rule.Pace) *Schedule {
	return &Schedule{Pace: pace, Engine: func(p *Problem, from loop.Iterates) (loop.Engine, error) {
		if p.Family.OnePass != nil {
			return p.Family.OnePass(p.Env, from), nil
		}
		return engine.NewFree(p.terms(), from), nil
	}}
}

// stepper returns a fresh stepper, which has been told any horizon.
func (s *Schedule) stepper(dim, horizon int) (engine.Stepper, error) {
	stepper, err := s.Start(dim)
	if h, ok := stepper.(rule.Horizon); ok && err == nil && horizon > 0 {
		h.SetHorizon(horizon)
	}
	return stepper, err
}

// Separable reports whether the schedule moves each of so many parameters by its own gradient alone.
func (s *Schedule) Separable(dim int) bool {
	if s.Start == nil {
		return false
	}
	stepper, _ := s.Start(dim) // its run will report any error
	_, ok := stepper.(*rule.Stepper)
	return ok
}

// Descent returns the fastest way to take the schedule's steps from the iterates, with
// no Source yet. The horizon is 0 if it is unknown.
func (p *Problem) Descent(
	schedule *Schedule, averager *engine.Averager, horizon, step int, from loop.Iterates,
) (*engine.Descent, error) {
	d := &engine.Descent{Loop: p.Loop, Averager: averager, T: step, Fresh: step}
	from = averager.Begin(from)
	if schedule.Engine == nil {
		return d, p.equip(d, schedule, horizon, from)
	}
	switch s := &p.Settings; {
	case s.Preconditioner != nil:
		return nil, fmt.Errorf("sgd: the schedule %s cannot be used with a Preconditioner", schedule.Name)
	case s.LocalSteps > 0:
		return nil, fmt.Errorf("sgd: the schedule %s cannot be used with Settings.LocalSteps", schedule.Name)
	case p.Env.Group != nil:
		return nil, fmt.Errorf("sgd: the schedule %s cannot be used on a Cluster", schedule.Name)
	}
	pace := schedule.Pace
	pace.SetHorizon(horizon)
	d.Rates = pace.Filler()
	var err error
	d.Fused, err = schedule.Engine(p, from)
	return d, err
}

// equip gives d an engine for the schedule's stepper.
func (p *Problem) equip(d *engine.Descent, schedule *Schedule, horizon int, from loop.Iterates) error {
	s := &p.Settings
	metric, err := engine.NewMetric(s.Preconditioner, p.Dim)
	if err != nil {
		return err
	}
	stepper, err := schedule.stepper(from.Width(), horizon)
	if err != nil {
		return err
	}
	rule.RaiseEpsilon(stepper, p.Penalty.L1)
	if unsaved := rule.Lacking[rule.Stateful](stepper); unsaved != nil && s.Checkpoint != nil {
		return fmt.Errorf("sgd: Settings.Checkpoint is set, but the stepper %T cannot be saved: it is not Stateful", unsaved)
	}
	if p.Penalty.L2 != nil && slices.ContainsFunc(rule.Within(stepper)[1:], rule.IsLazy) {
		return errors.New("sgd: inside another rule, Adam.Lazy moves each parameter that has a gradient, and an L2 penalty " +
			"gives one to all; use WeightDecay, or leave out Lazy")
	}
	d.Own, _ = stepper.(rule.Solution)
	if _, wraps := stepper.(rule.Wrapper); wraps && d.Own != nil && d.Own.Solution() == nil {
		d.Own = nil
	}
	if d.Own != nil && s.LocalSteps > 0 {
		return errors.New("sgd: the schedule " + schedule.Name + " cannot be used with Settings.LocalSteps")
	}
	if r, ok := stepper.(*rule.Stepper); ok {
		r.Dim, d.Rates = p.Dim, r.Filler()
		if err := d.Rates(make([]float64, 1), d.T+1); err != nil {
			return err
		}
		if r.Lazy || p.rests(r.Spec) {
			d.Fused, err = p.resting(r.Spec, horizon, d.T, from)
			return err
		}
		d.Fused = p.fused(r.Spec, from)
	}
	if d.Fused != nil {
		return nil
	}
	d.General, err = engine.NewGeneral(p.Problem, stepper, metric, d.Averager, from)
	if err == nil && p.Env.BatchSize == 1 && p.Env.Group == nil && s.LocalSteps == 0 {
		d.Fused = d.General.Scalar()
	}
	return err
}

// rests reports whether the resting engine is the best for a rule that does not ask for it.
func (p *Problem) rests(spec rule.Spec) bool {
	switch {
	case p.Sparse == nil || p.Family.Fused != nil || p.Dense || p.checkResting() != nil:
		return false
	case p.Penalty.Shrinks():
		return spec.IsAdaGrad() && p.Penalty.L2 != nil
	}
	return p.Spans != nil && (spec.Kind == rule.Plain || spec.IsAdaGrad())
}

func (p *Problem) checkResting() error {
	switch s := &p.Settings; {
	case s.Preconditioner != nil || s.LocalSteps > 0 || p.Env.Group != nil || p.Penalty.Project != nil:
		return errors.New("sgd: Adam.Lazy cannot be used with a Preconditioner, a Cluster, LocalSteps or Penalty.Project")
	case p.Spans == nil && p.terms().Support == nil:
		return errors.New("sgd: Adam.Lazy needs to know what a batch reads: " +
			"a SparseObjective, a SpanObjective or a linear model on sparse data")
	}
	return nil
}

// resting returns the engine under which coordinates rest until they are read.
func (p *Problem) resting(spec rule.Spec, horizon, step int, from loop.Iterates) (_ loop.Engine, err error) {
	if err := p.checkResting(); err != nil {
		return nil, err
	}
	terms := p.terms()
	if p.Penalty.Shrinks() && horizon > 0 { // a stream cannot know what is never read
		if from.Theta, err = terms.SettleUnread(p.Rows, from.Theta, p.Env.Ctx.Err); err != nil {
			return nil, err
		}
	}
	return engine.NewResting(terms, spec, step, from), nil
}

// fused returns an engine that beats the general one on this problem, or nil.
func (p *Problem) fused(spec rule.Spec, from loop.Iterates) (fused loop.Engine) {
	switch {
	case p.Settings.Preconditioner != nil || p.Env.Group != nil:
	case p.Family.Fused != nil:
		fused = p.Family.Fused(p.Env, spec, from)
	case p.terms().Support != nil:
		fused = engine.NewSparse(p.terms(), spec, from)
	}
	if _, local := fused.(loop.Local); p.Settings.LocalSteps > 0 && !local {
		return nil
	}
	return fused
}
