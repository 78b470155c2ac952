package quasi

import (
	"cmp"
	"math"

	"github.com/sgd/sgd/internal/loop"
)

// withDescent is a Solver with a stochastic run, which does better far from the
// optimum of a large problem and on a rough one. On a large problem that run goes
// first. On a small one it is the second try, if the Solver stalls.
type withDescent struct {
	*Solver
	run         loop.Run
	left, round int // the run's steps: in all, and in one Step
	descending  bool
}

// WithDescent adds a run of so many steps from the solver's start, taken in rounds.
func WithDescent(s *Solver, run loop.Run, steps, round int) loop.Solver {
	return &withDescent{Solver: s, run: run, left: steps, round: round, descending: !Small(s.problem)}
}

func (w *withDescent) Step() (report loop.Report, err error) {
	if w.descending {
		return w.descend()
	}
	if report, err = w.Solver.Step(); report.Stalled && !report.Converged && w.left > 0 {
		report.Stalled, w.descending = false, true
	}
	return report, err
}

// descend takes a round of steps, and hands the solver their end if it is better.
func (w *withDescent) descend() (report loop.Report, err error) {
	if w.passes = 0; math.IsNaN(w.at.value) {
		if err := w.begin(); err != nil {
			return report, err
		}
	}
	stride := 1
	if w.problem.Sparse { // its steps are tiny
		stride = 256
	}
	for end := max(w.left-w.round, 0); w.left > end; {
		steps := min(stride, w.left-end)
		taken, err := w.run.Advance(steps)
		if err := cmp.Or(err, w.problem.Env.Ctx.Err()); err != nil {
			return report, err
		}
		w.left, w.passes = w.left-steps, w.passes+taken.Passes
	}
	t := &w.trial
	if err := w.run.Read(t.theta, nil); err != nil {
		return report, err
	}
	if t.value, err = w.evaluate(t.grad, t.theta, nil); err != nil {
		return report, err
	}
	if !finite(*t) {
		w.left = 0
	} else if t.value < w.at.value {
		w.at, w.trial = w.trial, w.at
		w.steps, w.idleSteps = 0, 0
		w.model.reset()
	}
	w.descending = w.left > 0
	return loop.Report{Passes: w.passes, Loss: w.at.value, Gap: math.NaN()}, nil
}

func (w *withDescent) State() loop.State {
	return loop.State{"solver": w.Solver.State(), "run": w.run.State(), "left": &w.left, "descending": &w.descending}
}
