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
	// learnt reports whether it has taken in any, and reset forgets them.
	learnt() bool
	reset()
	// rough reports whether F was seen to have kinks.
	rough() bool
	// curvature returns what it can tell an audit of the Hessian at the current point.
	curvature() (curvature, error)
	state() loop.State
}

// A point is θ with F and the gradient of its smooth part.
type point struct {
	theta, grad []float64
	value       float64
}

func (p point) clone() point { return point{slices.Clone(p.theta), slices.Clone(p.grad), p.value} }

// A Solver is a loop.Solver for any objective.
type Solver struct {
	problem   *objective.Problem
	model     model
	tolerance float64
	at, trial point
	step      []float64
	start     []float64
	first     float64 // F there
	audited   float64 // F where an audit last found an optimum, or NaN
	gap       float64 // F − F* since then
	stallGain float64 // the diagonal gain at the last stall
	bendsUp   bool    // the last audit saw, without a Hessian, that F does so in every direction
	steps     int
	idleSteps int // in a row, that gained next to nothing
	passes    float64
}

const (
	mostIdleSteps = 50    // L-BFGS can creep for a long while and then pick up
	vanishing     = 1e-20 // an F that has fallen to this share of its unit is on its way to zero

	// An idle step gains less than idleGain of F, and less than idleShare of the tolerance:
	// all the steps that are allowed would not close the gap at that pace.
	idleGain  = 1e-9
	idleShare = 1e-5
	// An idle step gains less than idleNearZero of an F that is all but zero, and less than idleRough of the target among kinks.
	idleNearZero, idleRough = 0.01, 0.1
)

// New returns a Solver that converges at the given relative gap.
func New(p *objective.Problem, start []float64, tolerance float64) *Solver {
	vector := func() []float64 { return make([]float64, p.Dim) }
	s := &Solver{
		problem: p, tolerance: tolerance, step: vector(), start: slices.Clone(start), audited: math.NaN(), stallGain: math.Inf(1),
		at: point{slices.Clone(start), vector(), math.NaN()}, trial: point{theta: vector(), grad: vector()},
	}
	if Small(p) {
		s.model = newNewton(s)
	} else {
		s.model = newLBFGS(s)
	}
	return s
}

// Since tells a Solver that its own start was reached from an earlier one, where F had that value.
func (s *Solver) Since(start []float64, value float64) {
	copy(s.start, start)
	s.first = value
}

// Step implements loop.Solver.
func (s *Solver) Step() (loop.Report, error) {
	report, _, err := s.stepAndJudge()
	return report, err
}

// stepAndJudge takes a step, and has it audited if it claims an optimum or stalls.
func (s *Solver) stepAndJudge() (report loop.Report, v verdict, err error) {
	gap, stalled, err := s.descend()
	if err != nil {
		return report, v, err
	}
	claimed := gap <= s.target() || math.Abs(s.at.value) <= s.target()
	switch {
	case s.audited-s.at.value <= s.target():
		v.optimal = true
	case claimed || stalled:
		v, err = s.judge(claimed, stalled)
		if v.optimal {
			s.audited, s.gap = s.at.value, s.target()
		}
	}
	report = loop.Report{Passes: s.passes, Loss: s.at.value, Gap: math.NaN()}
	switch {
	case v.optimal:
		if gap < s.gap {
			s.gap = gap
		}
		report.Gap, report.Converged, report.Stalled = s.tolerance*min(s.gap/s.target(), 1), true, stalled
	case v.cause != "":
		report.Stalled, report.Cause = true, v.cause
	}
	return report, v, err
}

// descend takes a step. It returns the model's gap, or NaN, and whether more steps would be in vain.
func (s *Solver) descend() (gap float64, stalled bool, err error) {
	s.passes = 0
	if math.IsNaN(s.at.value) {
		if err := s.begin(); err != nil {
			return 0, false, err
		}
	}
	before, target := s.at.value, s.target()
	if gap, err = s.model.propose(s.step, target); err != nil {
		return 0, false, err
	}
	// Among many rows a last step is dear, and the audit looks the same way.
	if gap <= target && math.IsNaN(s.audited) && s.hasHessian() && hessianRows(s.problem) < s.problem.Total {
		return gap, false, nil
	}
	if err := s.lineSearch(); err != nil {
		return 0, false, err
	}
	s.steps++
	s.idleSteps++
	if s.progressed(before) {
		s.idleSteps = 0
	}
	stuck := s.at.value == before
	if stuck && !(gap <= target) && s.model.learnt() { // a fresh model may yet find a way down
		s.model.reset()
		stuck = false
	}
	return gap, stuck || s.idleSteps > mostIdleSteps || s.unbounded(), nil
}

// progressed reports whether the step from that F was not idle.
func (s *Solver) progressed(before float64) bool {
	if math.Abs(before) <= stalledZero*s.unit() {
		return before-s.at.value > idleNearZero*math.Abs(before)
	}
	if s.model.rough() { // it would creep from kink to kink, and the audit does better
		return before-s.at.value > idleRough*s.target()
	}
	return before-s.at.value > min(idleGain, idleShare*s.tolerance)*math.Abs(before)
}

func (s *Solver) hasHessian() bool {
	_, ok := s.model.(*newton)
	return ok
}

func (s *Solver) unbounded() bool { return s.at.value < -huge }

// unit returns the size beside which F may count as zero. A start can be worse by any factor, so it is at most 1.
func (s *Solver) unit() float64 { return min(cmp.Or(math.Abs(s.first), 1), 1) }

// target returns the gap F − F* that would do.
func (s *Solver) target() float64 { return max(s.tolerance*math.Abs(s.at.value), vanishing*s.unit()) }

// height returns the size of F, which is never zero.
func (s *Solver) height() float64 { return cmp.Or(math.Abs(s.at.value), s.unit()) }

// moveTo goes on from a point that was found by other means.
func (s *Solver) moveTo(p point) {
	copy(s.at.theta, p.theta)
	copy(s.at.grad, p.grad)
	s.at.value, s.idleSteps = p.value, 0
	s.model.reset()
}

// begin evaluates the start.
func (s *Solver) begin() error {
	value, err := s.evaluate(s.at.grad, s.at.theta, nil)
	if err != nil {
		return err
	}
	s.at.value, s.first = value, cmp.Or(s.first, value)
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
		"theta": s.at.theta, "grad": s.at.grad, "value": &s.at.value, "start": s.start, "first": &s.first,
		"audited": &s.audited, "gap": &s.gap, "stall gain": &s.stallGain,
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

// slope returns the pseudo-gradient.
func (s *Solver) slope() []float64 {
	slope := make([]float64, s.problem.Dim)
	for j := range slope {
		slope[j] = s.pseudoGradient(j)
	}
	return slope
}

// free returns 0 for each parameter that an L1 penalty or a bound holds where it is, and 1 for the others.
func (s *Solver) free() []float64 {
	penalty, free := &s.problem.Penalty, make([]float64, s.problem.Dim)
	for j, x := range s.at.theta {
		kink := penalty.L1 != nil && penalty.L1[j] > 0 && x == 0
		bound := penalty.Lower != nil && (x <= penalty.Lower[j] || x >= penalty.Upper[j])
		if held := s.pseudoGradient(j) == 0 && (kink || bound && s.at.grad[j] != 0); !held {
			free[j] = 1
		}
	}
	return free
}

// size returns how large parameter j has been.
func (s *Solver) size(j int) float64 { return max(math.Abs(s.at.theta[j]), math.Abs(s.start[j])) }

// diagonalGain returns what a step promises in which each parameter has its own curvature.
// A projection needs the same step in all, so there they have the largest.
func (s *Solver) diagonalGain(diagonal []float64) (gain float64) {
	if most := slices.Max(diagonal); s.problem.Penalty.Project != nil {
		most = cmp.Or(most, 1)
		floats.AddScaledTo(s.trial.theta, s.at.theta, -1/most, s.at.grad)
		s.problem.Penalty.Project(s.trial.theta)
		return most * math.Pow(floats.Distance(s.trial.theta, s.at.theta, 2), 2) / 2
	}
	for j, slope := range s.slope() {
		if diagonal[j] > 0 {
			gain += slope * slope / diagonal[j] / 2
		} else {
			gain += math.Abs(slope) * cmp.Or(s.size(j), 1)
		}
	}
	return gain
}

// linearGain returns what the slopes promise with no curvature, if each parameter moves by its own size.
func (s *Solver) linearGain() (gain float64) {
	for j, slope := range s.slope() {
		gain += math.Abs(slope) * s.size(j)
	}
	return gain
}

// inward returns a move of parameter j, reversed if the bounds leave more room that way and too little this way.
func (s *Solver) inward(j int, move float64) float64 {
	penalty := &s.problem.Penalty
	if penalty.Lower == nil {
		return move
	}
	ahead, behind := penalty.Upper[j]-s.at.theta[j], s.at.theta[j]-penalty.Lower[j]
	if move < 0 {
		ahead, behind = behind, ahead
	}
	if ahead < math.Abs(move) && ahead < behind {
		return -move
	}
	return move
}

// l2 returns the L2 penalty of parameter j.
func (s *Solver) l2(j int) float64 {
	if s.problem.Penalty.L2 == nil {
		return 0
	}
	return s.problem.Penalty.L2[j]
}
