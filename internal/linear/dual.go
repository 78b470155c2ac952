package linear

import (
	"math"

	"github.com/sgd/sgd/internal/simd"
)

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
			for j, v := range entries(&s.X, i) {
				sum[dim+j] += s.Weight(b.lo+r) * (math.Abs(v-s.centre[j]) + 1e-3*math.Abs(v))
			}
		}
	})
	if err != nil {
		return 0, err
	}
	g, sizes := sums[outputs:dim], sums[dim:]
	linear := sums[len(sums)-1] - simd.Dot(g, theta[outputs:]) - simd.Dot(sums[:outputs], theta) // −Σℓ*(α), and the offsets
	squares, scale := 0.0, 1.0
	terms := largest(theta[:outputs]) // the largest in z, whose rounding reaches α
	for j, centre := range s.centre {
		terms += math.Abs(centre) * largest(theta[(1+j)*outputs:][:outputs])
	}
	allowance := simd.Sum(sides)*feasible + min(1e-15*terms*s.kinks.sharpness, 1e3*simd.Sum(sides)*feasible)
	for at, g := range g {
		beyond := max(math.Abs(g)-s.L1, 0)
		forgiven := min(beyond, allowance*sizes[at/outputs])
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
