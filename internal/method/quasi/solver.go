// Package quasi minimises any objective by quasi-Newton steps on full gradients,
// and checks how far it is from the optimum before it says that it is there.
package quasi

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// Small reports whether the problem's Hessian is worth keeping whole.
func Small(p *objective.Problem) bool { return p.Dim <= 500 && p.Penalty.Project == nil }

// Passes returns about the least number of passes in which a Solver gets anywhere.
func Passes(p *objective.Problem) float64 { return 20 + 3*hessianPasses(p) }

// A model is a guess at the curvature of F.
type model interface {
	// propose sets the step to try from the current point, and returns the gap F − F*
	// if it can vouch for that, or else NaN. Target is the gap that would do.
	propose(step []float64, target float64) (gap float64, err error)
	// confine moves a trial point to where the proposed step may lead.
	confine(theta []float64)
	// learn takes in a step s that changed the gradient by y.
	learn(s, y []float64)
	// reset forgets what was learnt, and reports whether there was anything.
	reset() bool
	state() loop.State
}

// A point is θ with F and the gradient of its smooth part.
type point struct {
	theta, grad []float64
	value       float64
}

// A Solver is a loop.Solver for any objective.
type Solver struct {
	problem   *objective.Problem
	model     model
	tolerance float64
	at, trial point
	step      []float64
	first     float64 // F at the start
	steps     int
	idleSteps int // in a row, that gained next to nothing
	passes    float64
}

const (
	mostSteps     = 1000  // a smooth problem needs far fewer
	mostIdleSteps = 50    // L-BFGS can creep for a long while and then pick up
	vanishing     = 1e-20 // an F that has fallen to this share of its first value is on its way to zero

	// An idle step gains less than idleGain of F, and less than idleShare of the tolerance:
	// all the steps that are allowed would not close the gap at that pace.
	idleGain  = 1e-9
	idleShare = 1e-5
)

// New returns a Solver that converges at the given relative gap.
func New(p *objective.Problem, start []float64, tolerance float64) *Solver {
	vector := func() []float64 { return make([]float64, p.Dim) }
	s := &Solver{
		problem: p, tolerance: tolerance, step: vector(),
		at: point{slices.Clone(start), vector(), math.NaN()}, trial: point{theta: vector(), grad: vector()},
	}
	if Small(p) {
		s.model = newNewton(s)
	} else {
		s.model = newLBFGS(s)
	}
	return s
}

// Step implements loop.Solver.
func (s *Solver) Step() (report loop.Report, err error) {
	s.passes = 0
	if math.IsNaN(s.at.value) {
		if err := s.begin(); err != nil {
			return report, err
		}
	}
	before, scale := s.at.value, max(math.Abs(s.at.value), vanishing*math.Abs(s.first))
	target := s.tolerance * scale
	gap, err := s.model.propose(s.step, target)
	if err != nil {
		return report, err
	}
	if err := s.lineSearch(); err != nil {
		return report, err
	}
	s.steps++
	s.idleSteps++
	if before-s.at.value > min(idleGain, s.tolerance*idleShare)*scale {
		s.idleSteps = 0
	}
	converged, stuck := gap <= target, s.at.value == before
	if stuck && !converged {
		stuck = !s.model.reset() // a fresh model may yet find a way down
	}
	stalled := stuck || s.idleSteps > mostIdleSteps || s.steps >= mostSteps
	return loop.Report{Passes: s.passes, Loss: s.at.value, Gap: gap / cmp.Or(scale, 1), Converged: converged, Stalled: stalled}, nil
}

// begin evaluates the start.
func (s *Solver) begin() error {
	value, err := s.evaluate(s.at.grad, s.at.theta, nil)
	if err != nil {
		return err
	}
	s.at.value, s.first = value, value
	if !finite(s.at) {
		return cmp.Or(s.problem.CheckRows(s.at.theta), errors.New("sgd: F or its gradient overflows at the start"))
	}
	return nil
}

// evaluate is Problem.Evaluate, counted. Rows are nil or the sample for a Hessian.
func (s *Solver) evaluate(grad, theta []float64, rows []int) (float64, error) {
	if rows == nil {
		s.passes++
	} else {
		s.passes += hessianPasses(s.problem) / float64(s.problem.Dim)
	}
	return s.problem.Evaluate(grad, theta, rows)
}

func finite(p point) bool {
	return math.Abs(p.value) <= math.MaxFloat64 && table.FirstNonFinite(p.grad) < 0 && table.FirstNonFinite(p.theta) < 0
}

// Read implements loop.Solver.
func (s *Solver) Read(theta []float64) { copy(theta, s.at.theta) }

// State implements loop.Solver.
func (s *Solver) State() loop.State {
	return loop.State{
		"theta": s.at.theta, "grad": s.at.grad, "value": &s.at.value, "first": &s.first,
		"steps": &s.steps, "crawling": &s.idleSteps, "model": s.model.state(),
	}
}

// pseudoGradient returns the least steep slope of F in parameter j at the current
// point, allowing for the kink of an L1 penalty and for bounds.
func (s *Solver) pseudoGradient(j int) float64 {
	penalty, x, g := &s.problem.Penalty, s.at.theta[j], s.at.grad[j]
	if penalty.L1 != nil && x == 0 {
		g = objective.Shrink(g, penalty.L1[j])
	} else if penalty.L1 != nil {
		g += math.Copysign(penalty.L1[j], x)
	}
	if penalty.Lower != nil && (x <= penalty.Lower[j] && g > 0 || x >= penalty.Upper[j] && g < 0) {
		return 0
	}
	return g
}

// l2 returns the L2 penalty of parameter j.
func (s *Solver) l2(j int) float64 {
	if s.problem.Penalty.L2 == nil {
		return 0
	}
	return s.problem.Penalty.L2[j]
}

const (
	armijo     = 1e-4  // F must fall by this share of what the slope promises
	wolfe      = 0.1   // and the slope should flatten by this share: Wolfe's c₂ is 0.9
	growth     = 4     // of a step after which it has not
	mostTrials = 40    // enough to grow or shrink a step by twelve digits
	lastDigit  = 1e-16 // a smaller share of F is lost in rounding
)

// lineSearch moves along the step, if F falls there, and lets the model learn from the move.
// It backtracks until Armijo's condition holds, or reaches out until Wolfe's does too.
func (s *Solver) lineSearch() (err error) {
	penalty, trial := &s.problem.Penalty, &s.trial
	origin := point{slices.Clone(s.at.theta), slices.Clone(s.at.grad), s.at.value}
	move, length := make([]float64, len(s.step)), 1.0
	for range mostTrials {
		floats.AddScaledTo(trial.theta, origin.theta, length, s.step)
		s.model.confine(trial.theta)
		floats.SubTo(move, trial.theta, origin.theta)
		slope := floats.Dot(origin.grad, move)
		promised := slope + penalty.Lasso(trial.theta) - penalty.Lasso(origin.theta)
		if math.Abs(promised) <= lastDigit*math.Abs(origin.value) || slices.Equal(trial.theta, s.at.theta) {
			break
		}
		if trial.value, err = s.evaluate(trial.grad, trial.theta, nil); err != nil {
			return err
		}
		if finite(*trial) && trial.value < s.at.value && trial.value <= origin.value+armijo*promised {
			s.at, s.trial = s.trial, s.at
			if steep := floats.Dot(s.at.grad, move)-slope < -wolfe*promised; !steep || length < 1 {
				break
			}
			length *= growth
		} else if length <= 1 {
			length *= backtrack(promised, trial.value-origin.value)
		} else {
			break
		}
	}
	if s.at.value < origin.value {
		floats.SubTo(move, s.at.theta, origin.theta)
		s.model.learn(move, floats.SubTo(origin.grad, s.at.grad, origin.grad))
	}
	return nil
}

// backtrack returns the share of a failed step to try next: where the parabola
// through the promised and the actual change in F is least.
func backtrack(promised, actual float64) float64 {
	const least, most = 0.01, 0.5 // the parabola is a poor guide beyond these
	if share := -promised / (2 * (actual - promised)); share > least {
		return min(share, most)
	}
	return least
}
