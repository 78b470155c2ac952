package quasi

import (
	"cmp"
	"math"

	"github.com/sgd/sgd/internal/loop"
)

// withDescent is a Solver with a stochastic run, which does better far from the
// optimum of a large problem and on a rough one. On a large problem that run goes
// first. On a small one, or on one term, it is the second try, if the Solver stalls.
type withDescent struct {
	*Solver
	run         loop.Method
	runPasses   func(t int) float64
	left, round int // the run's steps: in all, and in one Step
	descending  bool
}

// WithDescent adds a run of so many steps from the solver's start, taken in rounds.
// Passes gives those of its first t steps.
func WithDescent(s *Solver, run loop.Method, passes func(t int) float64, steps, round int) loop.Solver {
	first := !Small(s.problem) && s.problem.Total > 1
	return &withDescent{Solver: s, run: run, runPasses: passes, left: steps, round: round, descending: first}
}

func (w *withDescent) Step() (loop.Report, error) {
	if w.descending {
		return w.runRound()
	}
	report, v, err := w.stepAndJudge()
	if report.Stalled && !report.Converged && !v.final && w.left > 0 {
		report.Stalled, w.descending = false, true
	}
	return report, err
}

// runRound takes a round of steps, and hands the solver their end if it is better.
func (w *withDescent) runRound() (report loop.Report, err error) {
	w.passes = 0
	if math.IsNaN(w.at.value) {
		if err := w.begin(); err != nil {
			return report, err
		}
	}
	stride := 1
	if w.problem.Sparse != nil { // its steps are tiny
		stride = 256
	}
	for end := max(w.left-w.round, 0); w.left > end; {
		steps := min(stride, w.left-end)
		_, err := w.run.Advance(steps)
		if err := cmp.Or(err, w.problem.Env.Ctx.Err()); err != nil {
			return report, err
		}
		w.passes += w.runPasses(w.left) - w.runPasses(w.left-steps)
		w.left -= steps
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
		w.moveTo(*t)
	}
	w.descending = w.left > 0
	return loop.Report{Passes: w.passes, Loss: w.at.value, Gap: math.NaN()}, nil
}

func (w *withDescent) State() loop.State {
	return loop.State{"solver": w.Solver.State(), "run": w.run.State(), "left": &w.left, "descending": &w.descending}
}
