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
	crawling  int // steps in a row that gained next to nothing
	passes    float64
}

const mostSteps = 1000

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
		s.model = newLimited(s)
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
	// An F that has fallen by twenty digits is on its way to zero.
	scale := max(math.Abs(s.at.value), 1e-20*math.Abs(s.first))
	gap, err := s.model.propose(s.step, s.tolerance*scale)
	if err != nil {
		return report, err
	}
	before := s.at.value
	if err := s.search(); err != nil {
		return report, err
	}
	if s.steps, s.crawling = s.steps+1, s.crawling+1; before-s.at.value > min(1e-9, s.tolerance*1e-5)*scale {
		s.crawling = 0
	}
	report = loop.Report{Passes: s.passes, Loss: s.at.value, Gap: gap / cmp.Or(scale, 1), Converged: gap <= s.tolerance*scale}
	report.Stalled = s.at.value == before && (report.Converged || !s.model.reset()) || s.crawling > 50 || s.steps >= mostSteps
	return report, nil
}

func (s *Solver) begin() (err error) {
	if s.at.value, err = s.evaluate(s.at.grad, s.at.theta, nil); err != nil {
		s.at.value = math.NaN()
		return err
	}
	if s.first = s.at.value; !finite(s.at) {
		return cmp.Or(s.problem.CheckRows(s.at.theta), errors.New("sgd: F or its gradient overflows at the start"))
	}
	return nil
}

// search moves along the step, if F falls there. It backs off until F falls by a
// fair share of what the slope promises, or reaches out while the slope stays steep.
func (s *Solver) search() error {
	penalty := &s.problem.Penalty
	origin := point{slices.Clone(s.at.theta), slices.Clone(s.at.grad), s.at.value}
	moved, change := make([]float64, len(s.step)), make([]float64, len(s.step))
	for length, tries := 1.0, 0; tries < 40; tries++ {
		t := &s.trial
		s.model.confine(floats.AddScaledTo(t.theta, origin.theta, length, s.step))
		floats.SubTo(moved, t.theta, origin.theta)
		slope := floats.Dot(origin.grad, moved)
		promised := slope + penalty.Lasso(t.theta) - penalty.Lasso(origin.theta)
		if math.Abs(promised) <= 1e-16*math.Abs(origin.value) || slices.Equal(t.theta, s.at.theta) {
			break
		}
		var err error
		if t.value, err = s.evaluate(t.grad, t.theta, nil); err != nil {
			return err
		}
		if finite(*t) && t.value < s.at.value && t.value <= origin.value+1e-4*promised {
			s.at, s.trial = s.trial, s.at
			if steep := floats.Dot(s.at.grad, moved)-slope < -0.1*promised; !steep || length < 1 {
				break
			}
			length *= 4
		} else if length > 1 {
			break
		} else if parabola := -promised / (2 * (t.value - origin.value - promised)); parabola > 0.01 {
			length *= min(parabola, 0.5)
		} else {
			length *= 0.01
		}
	}
	if s.at.value < origin.value {
		s.model.learn(floats.SubTo(moved, s.at.theta, origin.theta), floats.SubTo(change, s.at.grad, origin.grad))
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
		"steps": &s.steps, "crawling": &s.crawling, "model": s.model.state(),
	}
}

// downhill returns the least steep slope of F in parameter j, allowing for the kink
// of an L1 penalty and for bounds, given the slope g of the smooth part at x.
func downhill(penalty *objective.Penalty, j int, x, g float64) float64 {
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
