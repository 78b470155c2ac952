package linear

import (
	"cmp"
	"errors"
	"math"

	"github.com/sgd/sgd/loss"
)

// ScaledHuber is Huber's loss with a Delta that is yet to be found, by FindUnknown.
type ScaledHuber struct{ loss.Huber }

const (
	efficientDelta = 1.345  // standard deviations, at which the loss keeps 95% of the efficiency of least squares
	normalMedian   = 0.6745 // of the sizes of standard normal residuals
)

var errNoScale = errors.New("sgd: most rows lie exactly on the fit, so the residuals have no scale " +
	"and there are no standard errors; they need a response without such ties")

func (ScaledHuber) with(delta float64) loss.Loss { return loss.Huber{Delta: delta} }

// estimator takes the Delta that the median residual calls for, as R's rlm does.
func (ScaledHuber) estimator(o *Objective, s *Solver) (float64, func(float64) (float64, bool)) {
	const (
		steady   = 1e-4 // a change of Delta, relative to it, that is far below its own sampling error
		solved   = 1e-7 // a gain, relative to the square of Delta, that moves the residuals by about as little
		rounding = 1e-9 // of a typical target: residuals that are smaller are those of an exact fit
	)
	centre := s.mean(func(i int) float64 { return s.Y[i] - s.offset(i) })
	size := func(i int) float64 { return math.Abs(s.Y[i]) }
	least := rounding * cmp.Or(s.median(size), s.mean(size), 1)
	first := max(s.median(func(i int) float64 { return math.Abs(s.Y[i] - s.offset(i) - centre) }), least)
	return first, func(last float64) (float64, bool) {
		delta := max(efficientDelta/normalMedian*s.median(func(i int) float64 { return math.Abs(s.at.z[i] - s.Y[i]) }), least)
		o.scaleless = delta == least
		return delta, math.Abs(delta-last) <= steady*last && (s.converged || s.newton.gain <= solved*square(delta))
	}
}

// followResidual moves a stream's Delta towards the one that its median residual calls for, as FindUnknown does.
// Each row nudges it up or down by a factor, so it needs no memory, and no outlier counts for more than another row.
func (m *onePass) followResidual(residual, weight float64) {
	const (
		pace, early = 8, 16      // the nudge is pace/(rows + early), with which Delta keeps up as the residuals fall
		leastNudge  = 1.0 / 2048 // lets it follow a drift, and keeps it steady to about 2%
		mostNudge   = 0.5
	)
	p := m.p
	factor := 1 + min(weight*max(pace/(m.limit.rows+early), leastNudge), mostNudge)
	if efficientDelta/normalMedian*math.Abs(residual) > p.Delta {
		p.Delta *= factor
	} else if residual != 0 { // or an exact fit would take it to zero
		p.Delta /= factor
	}
}

// median returns the weighted median of f, which is not negative.
func (s *shard) median(f func(i int) float64) float64 {
	const (
		manyRows = 10_000 // among which the two middle values are as good as equal
		nudge    = 1e-9   // less than a row's share, and more than the rounding error of a sum of them
	)
	lower := s.percentile(0.5-nudge, f)
	if s.n > manyRows {
		return lower
	}
	return (lower + s.percentile(0.5+nudge, f)) / 2
}
