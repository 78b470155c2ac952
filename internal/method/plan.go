package method

import (
	"cmp"
	"errors"
	"math"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/quasi"
	"github.com/sgd/sgd/internal/objective"
)

// A Plan is what a nil schedule stands for. A checkpoint saves it, so that a resumed run
// makes no trials, and does not change course when a default does.
type Plan struct {
	Rule          int
	Batch, Epochs int // zero leaves them to the settings

	// The rate rises for Warmup steps, and then falls in a straight line to zero.
	Rate, WeightDecay float64
	Warmup            int
}

// The rules of a Plan. Checkpoints hold these numbers.
const (
	Solver = iota
	Adam
	Prodigy
	DoG
	Sparse
)

func (p *Plan) state() loop.State {
	return loop.State{
		"rule": &p.Rule, "batch": &p.Batch, "epochs": &p.Epochs, "rate": &p.Rate, "weight decay": &p.WeightDecay, "warmup": &p.Warmup,
	}
}

// Fill returns the settings with what the plan chose.
func (p Plan) Fill(s Settings) Settings {
	if !s.Budgeted() {
		s.Epochs = p.Epochs
	}
	if s.Order != engine.FullBatch {
		s.BatchSize = cmp.Or(p.Batch, s.BatchSize)
	}
	return s
}

// ErrOwnPreconditioner refuses a preconditioner beside a nil schedule.
var ErrOwnPreconditioner = errors.New("sgd: a nil schedule does its own preconditioning; " +
	"name a schedule, or leave out Settings.Preconditioner")

// noisy reports whether the user's terms draw random numbers, which a solver would take for F itself.
// No tolerance can be checked on those, so it is an error to ask for one.
func (p *Problem) noisy() (bool, error) {
	if p.Family.Plan != nil || p.Family.Solver != nil {
		return false, nil
	}
	if p.Endless { // which has a solver of its own
		return p.Settings.Budgeted() && p.Settings.Tolerance == 0, nil
	}
	noisy, err := p.IsNoisy(p.Start)
	if noisy && (!p.Settings.Budgeted() || p.Settings.Tolerance > 0) {
		return true, errors.New("sgd: " + objective.Noisy +
			"; fix its draws, or set Settings.Iterations and no Tolerance to get a stochastic rule")
	}
	return noisy, err
}

// plan returns the saved plan, or else a new one. There may be no checkpoints.
func (p *Problem) plan(checkpoints *loop.Checkpoints, noisy bool) (plan Plan, err error) {
	s := &p.Settings
	if s.Preconditioner != nil {
		return plan, ErrOwnPreconditioner
	}
	if checkpoints != nil && checkpoints.Read(loop.State{"plan": plan.state()}) {
		return plan, nil
	}
	if p.Family.Plan != nil {
		plan = p.Family.Plan(p.Env.Ctx, s)
		if checkpoints != nil {
			err = p.Env.Ctx.Err() // an unfinished plan must not be saved
		}
		return plan, err
	}
	// Curvature takes many passes to repay its cost, and exact steps many rounds.
	short := s.Epochs > 0 && float64(s.Epochs) < quasi.Passes(p.Problem)
	repays := !s.Budgeted() || quasi.Small(p.Problem) && !short
	if p.Family.Solver != nil || !noisy && s.LocalSteps == 0 && (repays || p.Endless) {
		return Plan{Rule: Solver}, nil
	}
	if checkpoints != nil && checkpoints.Format() == 1 { // whose run made no trials
		return p.tuningFree(), nil
	}
	plan = p.audition(p.tuningFree())
	if checkpoints != nil {
		err = p.Env.Ctx.Err()
	}
	return plan, err
}

// audition returns Adam at a usual rate, unless another rate or the plan does clearly better in a short trial. On a large
// problem that is not convex, the steps that gain soonest saturate or kill units, and Prodigy's never shrink again.
func (p *Problem) audition(plan Plan) Plan {
	const (
		trialShare, leastTrial = 16, 200 // Prodigy needs about so many steps to find its rate
		leastTrials            = 5       // that the run is as long as
		bolder                 = 3       // the ratio of two rates on trial
		clearly                = 0.01    // a share of F, or of its fall if that is less
	)
	if plan.Rule != Prodigy || quasi.Small(p.Problem) || p.Env.Group != nil {
		return plan
	}
	s := plan.Fill(p.Settings)
	epochs := engine.Epochs{Order: s.Order, Rows: p.Total, Batch: min(plan.Batch, p.Total)}
	steps := s.steps(epochs)
	if steps < leastTrials*leastTrial {
		return plan
	}
	trial := max(steps/trialShare, leastTrial)
	first, _ := p.Evaluate(nil, p.Start, p.Sample(trial*epochs.Batch)) // only the context can fail, and the run heeds that
	best, least := plan.adam(1, steps), p.try(plan.adam(1, trial), trial)
	wins := func(value float64) bool { return value+clearly*min(math.Abs(value), math.Abs(first-value)) < least }
	for _, factor := range []float64{bolder, 1.0 / bolder} {
		if value := p.try(plan.adam(factor, trial), trial); wins(value) {
			best, least = plan.adam(factor, steps), value
			break
		}
	}
	if value := p.try(plan, trial); wins(value) {
		best = plan
		best.Rate *= math.Sqrt(float64(trial) / float64(steps)) // as Adam's falls
	}
	return best
}

// adam returns the plan with Adam for its rule, at a multiple of the usual rate for so many steps. The best rate falls
// as the root of a run's length, so a trial is bolder than the run that it stands for. A slow rise spares units.
func (p Plan) adam(factor float64, steps int) Plan {
	const usual, least = 0.3, 0.002 // a peak of 0.01 in 900 steps; and one with the customary mean of 0.001
	p.Rule, p.Rate, p.Warmup = Adam, factor*max(usual/math.Sqrt(float64(steps)), least), steps/2
	return p
}

// try returns F after so many steps of a plan, or +Inf if they fail. The run itself will meet any lasting cause.
func (p *Problem) try(plan Plan, steps int) float64 {
	trial := *p
	trial.Problem = p.Alone()
	trial.Settings = Settings{Iterations: steps, Order: p.Settings.Order, Averager: noAverager}
	_, value, err := trial.Trial(plan)
	if err != nil {
		return math.Inf(1)
	}
	return value
}

// tuningFree returns a plan for any problem.
func (p *Problem) tuningFree() Plan {
	const (
		leastBatches, mostBatch = 64, 32 // in an epoch, and on each rank
		leastEpochs, leastSteps = 20, 4000
	)
	s := &p.Settings
	plan := Plan{Rule: Prodigy, Rate: 1, Batch: min(max(p.Total/leastBatches, 1), mostBatch) * p.Env.Group.Size()}
	switch {
	case p.Penalty.Project != nil: // which needs the same step in every coordinate
		plan.Rule = DoG
	case p.Sparse != nil && p.Env.Group == nil && s.Order != engine.FullBatch:
		plan.Rule, plan.Batch = Sparse, 1
	}
	plan.Batch = cmp.Or(s.BatchSize, plan.Batch)
	if s.Order == engine.FullBatch {
		plan.Batch = p.Total
	}
	plan.Epochs = max(leastEpochs, leastSteps*plan.Batch/p.Total)
	return plan
}
