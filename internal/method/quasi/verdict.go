package quasi

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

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

// judge audits the current point, which is claimed to be an optimum, or at which the solver has
// stalled. If the audit finds a lower point, the solver moves there.
func (s *Solver) judge(claimed, stalled bool) (verdict, error) {
	if s.unbounded() {
		return verdict{cause: "F falls without limit; check its sign, or add a penalty or bounds", final: true}, nil
	}
	a, err := s.newAudit(s.target())
	if err != nil {
		return verdict{}, err
	}
	if !claimed && a.varies() {
		return verdict{cause: objective.Noisy + "; fix its draws, or name a schedule and give it Iterations and no Tolerance", final: true}, a.err
	}
	var rounding float64
	if stalled {
		rounding = a.rounding()
	}
	floor := max(stalledZero*s.unit(), rounding)
	zero := math.Abs(s.at.value) <= a.target || stalled && math.Abs(s.at.value) <= floor
	if zero { // only a clearly negative F refutes that
		a.target = max(a.target, floor/refuting)
	} else {
		if cause := a.checkGradient(!claimed); cause != "" {
			return verdict{cause: cause, final: true}, a.err
		}
	}
	a.searchValleys(a.slope())
	a.searchInflections()
	a.searchSaddle()
	runaway := -1
	if !zero {
		runaway = a.searchBends()
	}
	level := a.searchPlateaus()
	gain := s.diagonalGain(a.diagonal)
	stationary := stalledCondition*gain <= a.target || gain <= max(stalledZero*math.Abs(s.at.value), min(rounding, a.target))
	if stalled && !stationary && !zero && !a.over() {
		stationary = a.searchKinks()
	}
	if a.over() {
		s.moveTo(a.lowest)
		return verdict{}, a.err
	}

	switch {
	case zero:
		return verdict{optimal: true}, nil
	case runaway >= 0:
		return verdict{cause: fmt.Sprintf("F is still falling along a valley in which parameter %d has run off to %.3g; "+
			"centre and scale the inputs, start nearer the answer, or bound it", runaway, s.at.theta[runaway])}, nil
	case a.weakest != nil && a.blur(s.at.theta) > max(refuting*a.target, leastShare*a.height()):
		return verdict{cause: "the parameters cancel so closely that rounding hides any way down; centre and scale the inputs"}, nil
	case level && gain <= a.target:
		return verdict{cause: "F is level all around θ, so nothing shows the way down; start nearer the answer"}, nil
	case stationary, claimed && Small(s.problem):
		return verdict{optimal: true}, nil
	case !stalled:
		return verdict{}, nil
	case gain < s.stallGain/2: // the gradient still shrinks, though F no longer shows it
		s.stallGain, s.idleSteps = gain, 0
		return verdict{}, nil
	}
	return verdict{cause: "F has stopped falling though its gradient is not zero, as at a kink or where rounding hides the way down; " +
		"smooth any kink or state it as a Penalty, and centre and scale the inputs"}, nil
}

// A gradientCheck compares the gradient with differences of F, over moves in each parameter's own scale.
type gradientCheck struct {
	*audit
	base   point
	moves  []float64
	least  float64   // error in a change of F that is more than rounding
	errors []float64 // of the partial derivatives
	wrong  []int
}

// mostWrong is how many wrong partial derivatives are traced before the rest are taken to be like them.
const mostWrong = 32

// checkGradient names a partial derivative that is wrong by enough to hide a gap. If none is, it takes a pass or two.
// Aside makes it look a little way off, as a wrong formula may happen to be right where it is zero.
func (a *audit) checkGradient(aside bool) (cause string) {
	const (
		moveShare  = 1e-4 // of the target, by which all the moves together raise F
		blindShare = 0.01 // of a parameter that the gradient gives no scale for
		asideMoves = 1e3
	)
	dim, target := len(a.start), max(a.target, leastShare*math.Abs(a.at.value))
	rise := moveShare * target / float64(dim)
	c := gradientCheck{audit: a, base: a.at, moves: make([]float64, dim), least: stalledZero * a.height(), errors: make([]float64, dim)}
	for j, d := range a.diagonal {
		move := fine * cmp.Or(a.size(j), 1)
		if d > a.l2(j)*(1+coarse) {
			move = max(math.Sqrt(rise/d), leastMove*math.Abs(a.at.theta[j]))
		}
		c.moves[j] = a.inward(j, a.random()*move)
	}
	if aside && !math.IsInf(a.try(c.moves, asideMoves), 1) {
		c.base = a.probe.clone()
	}
	c.trace(0, dim)
	for j, d := range a.diagonal { // once more for those alone that the gradient leaves out, if any
		c.moves[j] = 0
		if d == 0 && a.at.grad[j] == 0 {
			c.moves[j] = a.inward(j, a.random()*blindShare*max(a.size(j), 1))
		}
	}
	if len(c.wrong) == 0 && floats.Norm(c.moves, 1) > 0 {
		c.trace(0, dim)
	}
	if len(c.wrong) == 0 {
		return ""
	}
	hidden := func(j int) float64 { return c.errors[j] * c.errors[j] / a.diagonal[j] / 2 }
	worst := slices.MaxFunc(c.wrong, func(j, k int) int { return cmp.Compare(hidden(j), hidden(k)) })
	step := floats.MulTo(make([]float64, dim), c.errors, a.free())
	a.solve(step)
	gap := max(hidden(worst), floats.Dot(step, c.errors)/2)
	if len(c.wrong) == mostWrong {
		gap *= float64(dim) / mostWrong
	}
	if gap <= refuting*a.target {
		return ""
	}
	g := c.base.grad[worst]
	return fmt.Sprintf("the gradient is wrong: parameter %d has %.4g, but differences of F give %.4g; mend it, with CheckGradient's help",
		worst, g, g+c.errors[worst])
}

// trace finds the wrong partial derivatives from lo up to hi, by halving.
func (c *gradientCheck) trace(lo, hi int) {
	if len(c.wrong) == mostWrong {
		return
	}
	miss := c.miss(lo, hi)
	switch {
	case miss == 0:
	case hi-lo == 1:
		c.errors[lo], c.wrong = miss/c.moves[lo], append(c.wrong, lo)
	default:
		c.trace(lo, (lo+hi)/2)
		c.trace((lo+hi)/2, hi)
	}
}

// miss returns by how much F's change over the moves from lo up to hi exceeds what the gradient says.
// It is zero unless it recurs on longer stretches, as that of a kink, a bend or rounding does not.
func (c *gradientCheck) miss(lo, hi int) (first float64) {
	const mostChange = 0.2
	direction, move := make([]float64, len(c.moves)), make([]float64, len(c.moves))
	copy(direction[lo:hi], c.moves[lo:hi])
	from, length, penalty := c.base, 0.0, &c.problem.Penalty
	for _, stretch := range []float64{1, 2, 4} {
		length += stretch
		if math.IsInf(c.tryFrom(c.base.theta, direction, length), 1) {
			return 0
		}
		to := c.probe.clone()
		floats.SubTo(move, to.theta, from.theta)
		change := to.value - penalty.Lasso(to.theta) - (from.value - penalty.Lasso(from.theta))
		promised := (floats.Dot(from.grad, move) + floats.Dot(to.grad, move)) / 2
		miss := (change - promised) / stretch
		first = cmp.Or(first, miss)
		// A change of exactly zero is rounding too: F may have fewer digits than θ.
		if math.Abs(miss) <= c.least || promised != 0 && math.Abs(miss/first-1) > mostChange || change == 0 {
			return 0
		}
		from = to
	}
	return first
}
