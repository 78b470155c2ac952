package quasi

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A gradientCheck compares the gradient with differences of F, over moves in each parameter's own scale.
type gradientCheck struct {
	*audit
	base   point
	moves  []float64
	errors []float64 // of the partial derivatives
	wrong  []int
}

// mostWrong is how many wrong partial derivatives are traced before the rest are taken to be like them.
const mostWrong = 32

// checkGradient names a partial derivative that is wrong by enough to hide a gap. If none is, it takes a pass or two.
// Aside makes it look a little way off, as a wrong formula may happen to be right where it is zero.
func (a *audit) checkGradient(aside bool) (cause string) {
	const (
		moveShare   = 1e-4 // of the target, by which all the moves together raise F
		blindShare  = 0.01 // of a parameter that the gradient gives no scale for
		asideMargin = 100
		asideMoves  = 1e3 // so many moves raise F by 100 targets
	)
	dim, target := len(a.start), max(a.target, leastShare*math.Abs(a.at.value))
	rise := moveShare * target / float64(dim)
	c := gradientCheck{audit: a, base: a.at, moves: make([]float64, dim), errors: make([]float64, dim)}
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
	if aside { // the solver has stalled, and its model may be too wrong to weigh the error
		gap *= asideMargin
	}
	if gap <= refuting*a.target {
		return ""
	}
	g := c.base.grad[worst]
	return fmt.Sprintf("the gradient is wrong: parameter %d has %.4g, but differences of F give %.4g; CheckGradient names the row",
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
		before, after := floats.Dot(from.grad, move), floats.Dot(to.grad, move)
		if c.model.rough() && before < change && change < after { // as kinks on the way explain
			return 0
		}
		promised := (before + after) / 2
		miss := (change - promised) / stretch
		first = cmp.Or(first, miss)
		// A change of exactly zero is rounding too: F may have fewer digits than θ.
		if math.Abs(miss) <= stalledZero*c.height() || promised != 0 && math.Abs(miss/first-1) > mostChange || change == 0 {
			return 0
		}
		from = to
	}
	return first
}
