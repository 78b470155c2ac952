package quasi

import (
	"math"

	"github.com/sgd/sgd/internal/loop"
)

// withScout sends L-BFGS ahead of a solver whose Hessians are dear, for as many passes as one of those takes.
// Its optimum stands only if the audit has seen that F bends up in every direction, which is what a Hessian
// would be for. In any other case the solver goes on from there, and has the last word.
type withScout struct {
	loop.Solver
	general, scout *Solver
	left           float64 // of the scout's passes
}

// WithScout returns a solver that is built on general, with L-BFGS before it if that may spare passes.
func WithScout(solver loop.Solver, general *Solver) loop.Solver {
	const leastPasses = 64 // about what L-BFGS and its audit take on an easy problem
	p := general.problem
	if !Small(p) || hessianPasses(p) < leastPasses {
		return solver
	}
	scout := New(p, general.start, general.tolerance)
	scout.model = newLBFGS(scout)
	return &withScout{solver, general, scout, hessianPasses(p)}
}

func (w *withScout) Step() (loop.Report, error) {
	if w.left <= 0 {
		return w.Solver.Step()
	}
	report, v, err := w.scout.stepAndJudge()
	if err != nil || v.optimal && w.scout.bendsUp {
		return report, err
	}
	w.left -= report.Passes
	if v.optimal || report.Stalled {
		w.left = 0
	}
	if w.left <= 0 {
		w.general.Since(w.scout.start, w.scout.first)
		w.general.moveTo(w.scout.at)
	}
	return loop.Report{Passes: report.Passes, Loss: report.Loss, Gap: math.NaN()}, nil
}

func (w *withScout) Read(theta []float64) {
	if w.left > 0 {
		w.scout.Read(theta)
	} else {
		w.Solver.Read(theta)
	}
}

func (w *withScout) State() loop.State {
	return loop.State{"after": w.Solver.State(), "scout": w.scout.State(), "bends up": &w.scout.bendsUp, "left": &w.left}
}
