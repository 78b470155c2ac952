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

// audition returns the plan, or else Adam at a usual rate if that does better in a short trial. On a large problem
// that is not convex, Prodigy's step can grow until units saturate or die, and it never shrinks again.
func (p *Problem) audition(plan Plan) Plan {
	const (
		trialShare, leastTrial = 16, 200 // Prodigy needs about so many steps to find its rate
		leastTrials            = 5       // that the run is as long as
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
	best, least := plan, p.try(plan, trial)
	for _, rate := range []float64{0.01, 0.002} { // the second has the customary mean of 0.001
		adam := Plan{Rule: Adam, Batch: plan.Batch, Epochs: plan.Epochs, Rate: rate, Warmup: trial / 2} // a slow rise spares units
		if value := p.try(adam, trial); value < least {
			best, least = adam, value
			best.Warmup = steps / 2
		}
	}
	return best
}

// try returns F after so many steps of a plan, or +Inf if they fail. The run itself will meet any lasting cause.
func (p *Problem) try(plan Plan, steps int) float64 {
	trial := *p
	trial.Problem = p.Alone()
	trial.Settings = Settings{Iterations: steps, Order: p.Settings.Order, Averager: noAverager}
	run := trial.planned(plan)
	if run.complete() != nil {
		return math.Inf(1)
	}
	return run.Report.Loss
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
