package quasi

import (
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/objective"
)

// A verdict is the outcome of an audit. If it is empty, the solver goes on.
type verdict struct {
	optimal bool
	cause   string // of a stall, with advice
	final   bool   // no other method would fare better
}

const (
	// A stalled solver is at an optimum if the audit finds nothing lower, and the gradient is so
	// small that it would take a condition number over stalledCondition to hide a gap.
	stalledCondition = 1e5
	// It is also there if F is down to stalledZero of its unit, as F can rarely show less.
	stalledZero = 1e-13
	// Checks that rest on differences of F take a target as at least leastShare of F, or rounding would decide them.
	leastShare = 1e-8
)

// Why a run has stalled, and what to do about it.
const (
	unbounded = "F falls without limit; check its sign, or add a penalty or bounds"
	noisy     = objective.Noisy + "; fix its draws, or name a schedule and give it Iterations and no Tolerance"
	runsOff   = "F is still falling along a valley in which parameter %d has run off to %.3g; " +
		"centre and scale the inputs, or start nearer the answer"
	cancelling = "the parameters cancel so closely that rounding hides any way down; centre and scale the inputs"
	levelled   = "F is level all around θ, so nothing shows the way down; start nearer the answer"
	kinked     = "F has stopped falling though its gradient is not zero, as at a kink or where rounding hides the way down; " +
		"smooth any kink or state it as a Penalty, and centre and scale the inputs"
)

// judge audits the current point, which is claimed to be an optimum, or at which the solver has
// stalled. If the audit finds a lower point, the solver moves there.
func (s *Solver) judge(claimed, stalled bool) (verdict, error) {
	if s.unbounded() {
		return verdict{cause: unbounded, final: true}, nil
	}
	a, err := s.newAudit(s.target())
	if err != nil {
		return verdict{}, err
	}
	v := a.verdict(claimed, stalled)
	if a.over() && !v.final {
		s.moveTo(a.lowest)
		return verdict{}, a.err
	}
	return v, a.err
}

// verdict makes the searches, and says what follows if they have found nothing lower.
func (a *audit) verdict(claimed, stalled bool) verdict {
	if !claimed && a.varies() {
		return verdict{cause: noisy, final: true}
	}
	var rounding float64
	if stalled {
		rounding = a.rounding()
	}
	size, zero := math.Abs(a.at.value), max(stalledZero*a.unit(), rounding)
	if size <= a.target || stalled && size <= zero {
		a.target = max(a.target, zero/refuting) // only a clearly negative F refutes that
		a.searchLines()
		return verdict{optimal: true}
	}
	if cause := a.checkGradient(!claimed); cause != "" {
		return verdict{cause: cause, final: true}
	}
	level := a.searchLines()
	if j := a.searchBends(); j >= 0 {
		return verdict{cause: fmt.Sprintf(runsOff, j, a.at.theta[j])}
	}

	gain := a.diagonalGain(a.diagonal)
	stationary := stalledCondition*gain <= a.target || gain <= max(stalledZero*size, min(rounding, a.target))
	if stationary && a.linearGain() > a.target { // a difference across a kink shows a curvature that makes any slope look small
		stationary = !a.model.rough() && (a.hasHessian() || !a.nearKink())
	}
	switch {
	case a.over() && stalled && a.model.rough(): // lines only creep from kink to kink
		a.searchKinks()
		return verdict{}
	case a.over():
		return verdict{}
	case a.weakest != nil && a.blur(a.at.theta) > max(refuting*a.target, leastShare*size):
		return verdict{cause: cancelling}
	case level && a.useAllRows != nil: // the curvature may lie in a few rows
		a.useAllRows()
		return verdict{}
	case level && gain <= a.target:
		return verdict{cause: levelled}
	case stationary, claimed && a.hasHessian():
		return verdict{optimal: true}
	case !stalled:
		return verdict{}
	}
	if proved := a.searchKinks(); proved || a.over() {
		return verdict{optimal: proved}
	}
	if gain < a.stallGain/2 { // the gradient still shrinks, though F no longer shows it
		a.stallGain, a.idleSteps = gain, 0
		return verdict{}
	}
	return verdict{cause: kinked}
}

// searchLines makes all searches along straight lines, and reports whether F is level in every parameter.
func (a *audit) searchLines() (level bool) {
	a.searchValleys(a.slope())
	a.searchInflections()
	a.searchSaddle()
	return a.searchPlateaus()
}
