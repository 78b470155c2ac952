package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Armijo's condition asks F to fall by a share of what its first slope promises.
// Wolfe's asks the slope to shrink to a share of the first.
const (
	armijo      = 0.1
	wolfe       = 1.0 / 3  // for the whole step, which needs no further pass
	strictWolfe = 1.0 / 20 // for any other, which needs one and may as well be good
	zRounding   = 1e-9     // a rise in F, relative to F, that rounding in z can explain
)

// lineSearch takes the step or a better multiple of it, and returns that multiple,
// or 0 if it did not move. Newton's step is usually right, so it is tried first.
func (n *newton) lineSearch() (length float64) {
	length = 1
	from, to := n.at, n.placeTrial(length)
	risen := func() bool { return !(to.value <= from.value+zRounding*n.scale()) }

	n.evaluate(to)
	start := simd.Dot(from.grad, n.step) + n.l1Slope(0)
	end := simd.Dot(to.grad, n.step) + n.l1Slope(1)
	if !(start < 0) {
		return 0
	}
	flat := !risen() && math.Abs(end) <= -wolfe*start
	// Only the whole step gives exact zeros, so where coefficients can rest any good fall will do.
	fallen := n.rests() && (end <= 0 || to.value < from.value+armijo*start)
	if !flat && !fallen && !n.direct.expands() {
		length = n.findLength(start, end)
		if length == 0 {
			return 0
		}
		n.evaluate(n.placeTrial(length))
	}
	if risen() || !to.finite() || n.err != nil {
		return 0
	}
	n.at, n.trial = to, from
	return length
}

// placeTrial puts the trial point's θ at that multiple of the step.
func (n *newton) placeTrial(length float64) *point {
	if n.trial == nil {
		n.trial = n.newPoint()
	}
	copy(n.trial.theta, n.at.theta)
	simd.Axpy(length, n.step, n.trial.theta)
	for at := 0; at < len(n.step) && n.bounded(); at++ { // rounding may have crossed a bound, or stopped short of it
		from, move := n.at.theta[at], length*n.step[at]
		if lower, upper := n.bounds(at); move <= lower-from || n.trial.theta[at] < lower {
			n.trial.theta[at] = lower
		} else if move >= upper-from || n.trial.theta[at] > upper {
			n.trial.theta[at] = upper
		}
	}
	return n.trial
}

// findLength returns a length at which F has fallen and meets Wolfe's condition,
// given the slopes at the lengths 0 and 1. It returns 0 if it finds none.
func (n *newton) findLength(start, end float64) float64 {
	const (
		maxTrials = 100  // far more than any but a hopeless step takes
		narrow    = 1e-3 // a bracket of this relative width holds nothing better
		longest   = 1000 // F may fall for ever
	)
	b := bracket{hi: math.Inf(1), loSlope: start, hiSlope: math.NaN()}
	length, slope := 1.0, end
	for trial := 0; trial < maxTrials && n.err == nil; trial++ {
		if slope <= 0 {
			b.lo, b.loSlope = length, slope
		} else {
			b.hi, b.hiSlope = length, slope
		}
		length = b.next()
		var value float64
		value, slope = n.along(length)
		if math.Abs(slope) <= -strictWolfe*start && (slope <= 0 || value <= n.at.value) {
			return length
		}
		if b.hi-b.lo < narrow*b.lo || b.lo > longest {
			break
		}
	}
	return b.lo
}

// A bracket is two lengths between which the slope changes its sign.
type bracket struct{ lo, hi, loSlope, hiSlope float64 }

// next returns the length to try: where it can, the root of the secant through the two slopes.
func (b *bracket) next() float64 {
	const (
		parts = 10.0 // the trial stays one such part of the bracket from its ends, so that it shrinks
		wide  = 100  // ends so many times apart are bisected in their logarithms
		vast  = 1e-3 // a step that overshoots even at this length came from a nearly flat start
	)
	switch share := b.loSlope / (b.loSlope - b.hiSlope); {
	case math.IsInf(b.hi, 1):
		return 2 * b.lo
	case b.lo > 0 && b.hi > wide*b.lo:
		return math.Sqrt(b.lo) * math.Sqrt(b.hi)
	case share > 1/parts:
		return b.lo + (b.hi-b.lo)*min(share, 1-1/parts)
	case b.lo == 0 && b.hi < vast:
		return max(b.hi*b.hi, tiny)
	}
	return b.lo + (b.hi-b.lo)/parts
}

// along returns F and its slope at that multiple of the step. It needs only the
// predictors at both ends of the step, and never reads X.
func (n *newton) along(length float64) (value, slope float64) {
	outputs, sums := n.Outputs, make([]float64, 2)
	n.reduce(sums, len(n.Y), rowWork*float64(outputs), func(sum []float64, b block) {
		from, to := b.of(n.at.z, outputs), b.of(n.trial.z, outputs)
		z := b.z[:len(from)]
		copy(z, from)
		simd.Lerp(z, to, length)
		n.method.losses(b, b.curvature[:len(z)], z)
		floats.SubTo(z, to, from)
		sum[0] += simd.Sum(n.weigh(b, b.value))
		sum[1] += simd.Dot(n.weigh(b, b.slope), z)
	})
	theta := n.placeTrial(length).theta
	return sums[0] + n.penalty(theta), sums[1] + n.ridgeProduct(theta, n.step) + n.l1Slope(length)
}

// l1Slope returns the slope of the L1 penalty along the step: on arriving at that
// length or, for a length of 0, on leaving.
func (n *newton) l1Slope(length float64) (slope float64) {
	if n.L1 == 0 {
		return 0
	}
	for at := n.Outputs; at < len(n.step); at++ {
		switch theta, step := n.at.theta[at], n.l1(at)*n.step[at]; {
		case theta == 0:
			slope += math.Abs(step)
		case theta+length*n.step[at] == 0:
			slope -= math.Abs(step)
		default:
			slope += step * sign(theta+length*n.step[at])
		}
	}
	return slope
}
