package linear

import (
	"cmp"
	"errors"
	"math"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// ScaledHuber is Huber's loss with a Delta that is yet to be found, by FindDelta.
type ScaledHuber struct{ loss.Huber }

const (
	efficientDelta = 1.345  // standard deviations, at which the loss keeps 95% of the efficiency of least squares
	normalMedian   = 0.6745 // of the sizes of standard normal residuals
)

var errNoScale = errors.New("sgd: most rows lie exactly on the fit, so the residuals have no scale " +
	"and there are no standard errors; they need a response without such ties")

// FindDelta gives a ScaledHuber the Delta that the median residual of its own fit calls for, as R's
// rlm does, and moves theta near that fit.
func (o *Objective) FindDelta(env *loop.Env, theta []float64) error {
	const (
		mostRounds = 100
		steady     = 1e-4 // a change of Delta, relative to it, that is far below its own sampling error
		solved     = 1e-7 // a gain, relative to the square of Delta, that moves the residuals by about as little
		rounding   = 1e-9 // of a typical target: residuals that are smaller are those of an exact fit
	)
	s, err := o.newRescaled(o.spreads, o.L1, o.L2, env, theta)
	if err != nil {
		return err
	}
	s.tolerance = resolution // as outliers may be nearly all of F
	centre := s.mean(func(i int) float64 { return s.Y[i] - s.offset(i) })
	size := func(i int) float64 { return math.Abs(s.Y[i]) }
	least := rounding * cmp.Or(s.median(size), s.mean(size), 1)
	delta := max(s.median(func(i int) float64 { return math.Abs(s.Y[i] - s.offset(i) - centre) }), least)
	for range mostRounds {
		if err := s.useDelta(delta); err != nil {
			return err
		}
		s.iterate()
		last := delta
		delta = max(efficientDelta/normalMedian*s.median(func(i int) float64 { return math.Abs(s.at.z[i] - s.Y[i]) }), least)
		if math.Abs(delta-last) <= steady*last && (s.converged || s.newton.gain <= solved*square(delta)) {
			break
		}
	}
	if err := s.useDelta(delta); err != nil {
		return err
	}
	o.Loss, o.Delta, o.scaleless = s.Loss, delta, delta == least
	s.spread(theta, s.basis.restore(s.at.theta)[s.padding():])
	return nil
}

// useDelta has the solver go on from its point with Huber's loss for that Delta.
func (s *Solver) useDelta(delta float64) error {
	l, err := NewLoss(loss.Huber{Delta: delta}, false)
	if err != nil {
		return cmp.Or(s.err, errNotFinite)
	}
	s.Loss, s.lowest, s.idleSteps, s.converged = l, math.Inf(1), 0, false
	s.begin()
	return s.err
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
