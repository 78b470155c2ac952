package linear

import (
	"math"

	"github.com/sgd/sgd/internal/simd"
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
	s.kinks.sharpness *= factor
	return s.evaluate(s.at)
}

// feasible is how far Xᵀα may miss the dual's constraints, as a share of the size
// of its terms, and still be taken to meet them.
const feasible = 1e-8

// dualBound returns a lower bound on F*: the dual objective at the slopes α of the
// current point, after they have been shrunk to meet the dual's constraints.
func (s *Solver) dualBound() (float64, error) {
	outputs, dim, theta := s.Outputs, s.dim(), s.at.theta
	// A free intercept needs Σα = 0, so the heavier sign is scaled down.
	sides := make([]float64, 2*outputs)
	side := func(at int, slope float64) int { return at%outputs*2 + int(math.Float64bits(slope)>>63) }
	err := s.sweep(sides, len(s.Y), 0, func(sum []float64, b block) {
		s.smoothLosses(b, b.curvature, b.of(s.at.z, outputs))
		for at, slope := range s.weigh(b, b.slope) {
			sum[side(at, slope)] += math.Abs(slope)
		}
	})
	if err != nil {
		return 0, err
	}
	shrink := make([]float64, len(sides))
	for k, mass := range sides {
		if shrink[k] = 1; s.Intercept && mass > sides[k^1] {
			shrink[k] = sides[k^1] / mass
		}
	}

	sums := make([]float64, dim+s.X.Cols+1)
	err = s.pass(sums, func(sum []float64, b block) {
		rows, z, y := s.rowsOf(b), b.of(s.at.z, outputs), s.targets(b)
		for at, multiplier := range b.of(s.kinks.multiplier, outputs) {
			slope, conjugate := smoothSlope(s.kinks.loss.Shape(y[at]), z[at], multiplier, s.kinks.sharpness)
			b.slope[at], b.value[at] = slope*shrink[side(at, slope)], (slope*z[at]-conjugate)*shrink[side(at, slope)]
		}
		b.accumulate(sum[:outputs], sum[outputs:dim], &s.X, rows, s.weigh(b, b.slope))
		sum[len(sum)-1] += simd.Sum(s.weigh(b, b.value))
		for r, i := range rows {
			size := largest(b.slope[r*outputs:][:outputs])
			for j, v := range entries(&s.X, i) {
				sum[dim+j] += size * (math.Abs(v-s.centre[j]) + 1e-3*math.Abs(v))
			}
		}
	})
	if err != nil {
		return 0, err
	}
	g, sizes := sums[outputs:dim], sums[dim:]
	linear := sums[len(sums)-1] - simd.Dot(g, theta[outputs:]) - simd.Dot(sums[:outputs], theta) // −Σℓ*(α), and the offsets
	squares, scale := 0.0, 1.0
	rounding := min(1e-15*largest(theta[:outputs])*s.kinks.sharpness, 100*feasible) // of α, from that of z
	for at, g := range g {
		beyond := max(math.Abs(g)-s.L1, 0)
		forgiven := min(beyond, (feasible+rounding)*sizes[at/outputs])
		linear -= forgiven * math.Abs(theta[outputs+at])
		if beyond -= forgiven; beyond > 0 {
			squares, scale = squares+beyond*beyond, min(scale, s.L1/(s.L1+beyond))
		}
	}
	// Either α is scaled until the L1 alone covers Xᵀα, or the L2 pays for the rest.
	if s.L2 > 0 {
		return max(scale*linear, linear-squares/(2*s.L2)), nil
	}
	return scale * linear, nil
}

// largest returns the greatest absolute value in x.
func largest(x []float64) (top float64) {
	for _, v := range x {
		top = atLeast(math.Abs(v), top)
	}
	return top
}
