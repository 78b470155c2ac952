package linear

import (
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
)

// move takes the step, or the multiple of it that a line search prefers, and
// returns that multiple. Newton's step is usually right, so it is tried first;
// the search needs only the predictors at both ends, and never reads X.
func (s *Solver) move() (length float64, err error) {
	if s.trial == nil {
		s.trial = s.newPoint()
	}
	from, to := s.at, s.trial
	evaluate := func(length float64) error {
		copy(to.theta, from.theta)
		simd.Axpy(length, s.step, to.theta)
		return s.evaluate(to)
	}
	if err := evaluate(1); err != nil {
		return 0, err
	}
	start := simd.Dot(from.grad, s.step) + s.l1Slope(0)
	end := simd.Dot(to.grad, s.step) + s.l1Slope(1)
	risen := func() bool { return !(to.value <= from.value+1e-9*s.scale()) } // by more than rounding in z explains
	length = 1
	switch {
	case !(start < 0):
		return 0, nil
	case !risen() && math.Abs(end) <= -start/3:
	case s.L1 > 0 && (end <= 0 || to.value < from.value+start/10): // only the whole step gives exact zeros
	default:
		if length, err = s.search(start, end); err != nil || length == 0 {
			return 0, err
		}
		if err := evaluate(length); err != nil {
			return 0, err
		}
	}
	if risen() || !to.finite() {
		return 0, nil
	}
	s.at, s.trial = to, from
	return length, nil
}

// search returns a length at which F has fallen and its slope along the step is
// small, given the slopes at the lengths 0 and 1. It returns 0 if it finds none.
func (s *Solver) search(start, end float64) (float64, error) {
	lo, hi, below, above := 0.0, math.Inf(1), start, math.NaN()
	length, slope := 1.0, end
	for range 100 {
		if slope <= 0 {
			lo, below = length, slope
		} else {
			hi, above = length, slope
		}
		switch share := below / (below - above); {
		case math.IsInf(hi, 1):
			length *= 2
		case lo > 0 && hi > 100*lo:
			length = math.Sqrt(lo) * math.Sqrt(hi)
		case share > 0.1:
			length = lo + (hi-lo)*min(share, 0.9)
		case lo == 0 && hi < 1e-3: // a nearly flat start makes the step vast
			length = max(hi*hi, 1e-300)
		default:
			length = lo + (hi-lo)/10
		}
		value, along, err := s.along(length)
		if slope = along; err != nil || math.Abs(slope) <= -start/20 && (slope <= 0 || value <= s.at.value) {
			return length, err
		}
		if hi-lo < 1e-3*lo || lo > 1000 {
			break
		}
	}
	return lo, nil
}

// along returns F and its slope at that multiple of the step, from the predictors
// at the current point and at the end of the step.
func (s *Solver) along(length float64) (value, slope float64, err error) {
	outputs, sums := s.Outputs, make([]float64, 2)
	err = s.sweep(sums, len(s.Y), 16*float64(outputs), func(sum []float64, b block) {
		from, to := b.of(s.at.z, outputs), b.of(s.trial.z, outputs)
		z := b.z[:len(from)]
		copy(z, from)
		simd.Lerp(z, to, length)
		s.smoothLosses(b, b.curvature[:len(z)], z)
		copy(z, to)
		simd.Axpy(-1, from, z)
		sum[0] += simd.Sum(s.weigh(b, b.value))
		sum[1] += simd.Dot(s.weigh(b, b.slope), z)
	})
	theta := s.trial.theta
	copy(theta, s.at.theta)
	simd.Axpy(length, s.step, theta)
	return sums[0] + s.penalty(theta), sums[1] + s.L2*simd.Dot(theta[outputs:], s.step[outputs:]) + s.l1Slope(length), err
}

// l1Slope returns the slope of the L1 penalty along the step: on arriving at that
// length or, for a length of 0, on leaving.
func (s *Solver) l1Slope(length float64) (slope float64) {
	for at := s.Outputs; at < len(s.step) && s.L1 > 0; at++ {
		switch step, theta := s.step[at], s.at.theta[at]; {
		case theta == 0:
			slope += math.Abs(step)
		case theta+length*step == 0:
			slope -= math.Abs(step)
		default:
			slope += step * sign(theta+length*step)
		}
	}
	return s.L1 * slope
}
