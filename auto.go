package sgd

import (
	"cmp"
	"context"
	"errors"

	"github.com/sgd/sgd/internal/loop"
	descent "github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/quasi"
)

var errOwnPreconditioner = errors.New("sgd: a nil schedule does its own preconditioning; name a schedule, or leave out Settings.Preconditioner")

// defaultSchedule returns what a nil schedule stands for, which is nil again for a
// solver. It may fill in settings that are zero.
func (p *problem) defaultSchedule(s *Settings) (StepSchedule, error) {
	if own, ok := p.obj.(ScheduledObjective); ok {
		schedule, err := own.DefaultSchedule(p.Env.Ctx, s)
		if err != nil || schedule != nil {
			return schedule, cmp.Or(err, s.check())
		}
	}
	_, solved := p.fast.(solvedObjective)
	if s.Preconditioner != nil {
		return nil, errOwnPreconditioner
	}
	// Curvature takes many passes to repay its cost, and exact steps many rounds.
	short := s.Epochs > 0 && float64(s.Epochs) < quasi.Passes(p.Problem)
	if solved || s.LocalSteps == 0 && (!s.budgeted() || quasi.Small(p.Problem) && !short) {
		return nil, nil
	}
	return p.tuningFree(s), nil
}

// tuningFree returns a rule for any problem, and fills in the settings that it needs.
func (p *problem) tuningFree(s *Settings) StepSchedule {
	sparse := p.Sparse && p.Penalty.Project == nil && p.Env.Group == nil && s.Sampling != FullBatch
	if sparse {
		s.BatchSize = cmp.Or(s.BatchSize, 1)
	} else if s.Sampling != FullBatch {
		s.BatchSize = cmp.Or(s.BatchSize, min(max(p.Total/64, 1), 32)*p.Env.Group.Size())
	}
	if !s.budgeted() {
		const leastEpochs, leastSteps = 20, 4000
		s.Epochs = max(leastEpochs, leastSteps*cmp.Or(s.BatchSize, p.Total)/p.Total)
	}
	decay := LinearDecay{From: 1}
	if sparse {
		return ownEngine{sparseFree, decay}
	}
	if p.Penalty.Project != nil {
		return DoG{Rate: decay}
	}
	return Prodigy{Rate: decay}
}

// solverMethod returns the objective's own solver, or else the general one.
func (p *problem) solverMethod(start []float64, s *Settings) (m method, err error) {
	m = method{solver: true, budget: cmp.Or(s.Iterations, mostSolverSteps)}
	if m.averager, err = newAverager(s.Averaging, s.Iterations); err != nil {
		return m, err
	}
	solver, err := p.solver(start)
	if err != nil {
		return m, err
	}
	if general, ok := solver.(*quasi.Solver); ok {
		rough := Settings{BatchSize: s.BatchSize, Sampling: s.Sampling, Averaging: NoAverage{}}
		stochastic, err := p.plainMethod(start, p.tuningFree(&rough), &rough)
		if err != nil {
			return m, err
		}
		solver = quasi.WithDescent(general, stochastic.Run, stochastic.budget, max(stochastic.epochs.Steps(1), stochastic.budget/100))
	}
	m.Run = descent.NewSolved(solver, m.averager, p.Dim)
	return m, nil
}

// solver returns a method that can tell how far it is from the optimum.
func (p *problem) solver(start []float64) (loop.Solver, error) {
	if own, ok := p.fast.(solvedObjective); ok {
		return own.solver(p.Env, start)
	}
	return quasi.New(p.Problem, start, cmp.Or(p.Env.Tolerance, defaultTolerance)), nil
}

// fit is the call of Optimize in a model's Fit. It keeps no average unless asked to.
func fit(ctx context.Context, obj interface {
	Objective
	Start(seed uint64) []float64
}, settings *Settings) (*Result, error) {
	s := *cmp.Or(settings, &Settings{})
	if s.Averaging == nil {
		s.Averaging = NoAverage{}
	}
	return Optimize(ctx, obj, obj.Start(s.Seed), nil, &s)
}
