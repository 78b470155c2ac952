package linear

import (
	"math"

	"github.com/sgd/sgd/loss"
)

// kinks smooths a kinked loss ℓ by the method of multipliers. With ℓ* its
// conjugate, μ the width and α₀ a row's multiplier, the smooth loss is
//
//	max over α of α·z − ℓ*(α) − μ/2·(α − α₀)²
//
// Its slope is that α, which is feasible for the dual problem and becomes the next α₀.
type kinks struct {
	loss       loss.Kinked
	scale      float64   // of the residuals
	sharpness  float64   // 1/μ; at zero the slopes are the multipliers
	stiffness  float64   // see ascent
	spread     []float64 // each column's mean square about its centre
	multiplier []float64 // for each row and output
}

// smoothSlope returns the slope at z of the smooth loss whose width is 1/sharpness, and ℓ* of that slope.
func smoothSlope(shape loss.Shape, z, multiplier, sharpness float64) (slope, conjugate float64) {
	down := max(min(multiplier+(z-shape.From)*sharpness, 0), shape.Left)
	up := min(max(multiplier+(z-shape.To)*sharpness, 0), shape.Right)
	return down + up, down*shape.From + up*shape.To
}

// smoothLosses is losses with any kink smoothed. It then also returns the weighted
// sums of ℓ(z) and of ℓ(z) + ℓ*(α) − α·z, the rows' share of the duality gap.
func (s *Solver) smoothLosses(b block, curvature, z []float64) (exact, excess float64) {
	k := s.kinks
	if k == nil {
		s.losses(b, curvature, z)
		return 0, 0
	}
	y, multipliers, width := s.targets(b), b.of(k.multiplier, s.Outputs), 1/max(k.sharpness, 1e-250)
	for r := range b.hi - b.lo {
		weight := s.Weight(b.lo + r)
		for at := r * s.Outputs; at < (r+1)*s.Outputs; at++ {
			shape, z, multiplier := k.loss.Shape(y[at]), z[at], multipliers[at]
			slope, conjugate := smoothSlope(shape, z, multiplier, k.sharpness)
			value, dual := shape.Value(z), slope*z-conjugate
			b.value[at], b.slope[at], curvature[at] = dual-width/2*(slope-multiplier)*(slope-multiplier), slope, 0
			if shape.Left < slope && slope < shape.Right && (slope != 0 || shape.From == shape.To) {
				curvature[at] = k.sharpness
			}
			exact += weight * value
			excess += weight * (value - dual)
		}
	}
	return exact, excess
}

// sharpen moves on to a smooth loss that is closer to the kinked one.
func (s *Solver) sharpen(factor float64) error {
	err := s.sweep(nil, len(s.Y), 0, func(_ []float64, b block) {
		z := b.of(s.at.z, s.Outputs)
		s.smoothLosses(b, b.curvature, z)
		copy(b.of(s.kinks.multiplier, s.Outputs), b.slope)
	})
	if err != nil {
		return err
	}
	s.kinks.sharpness, s.lowest = s.kinks.sharpness*factor, math.Inf(1)
	if s.kinks.sharpness*s.kinks.scale > 1e14 { // the kink is now as sharp as rounding allows
		s.idle = maxIdle
	}
	return s.evaluate(s.at)
}

// iterateKinked takes a step on the smooth loss. Once smoothing is most of the gap it
// sharpens the loss, and once the gap may have closed it checks.
func (s *Solver) iterateKinked() error {
	if s.converged = s.gap() <= s.tolerance; s.at.exact == 0 {
		s.idle = maxIdle
		return nil
	}
	var p proposal
	var err error
	switch {
	case s.ascending():
		err = s.ascend()
	case s.kinks.sharpness == 0:
		s.kinks.sharpness = 1 / s.kinks.scale
		return s.evaluate(s.at)
	default:
		if p, err = s.propose(0); err == nil {
			err = s.advance(p)
		}
	}
	if err != nil {
		return err
	}
	target := s.tolerance * s.scale()
	if s.converged {
		target = s.gap() * s.scale() / 4
	}
	switch {
	case s.at.excess > target/2 && p.gain <= s.at.excess/4 && s.kinks.sharpness > 0:
		return s.sharpen(3)
	case s.at.excess <= target && p.gain <= target:
		bound, err := s.dualBound()
		s.bound = max(s.bound, bound)
		s.converged = s.gap() <= s.tolerance
		return err
	}
	return nil
}
