package linear

import (
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
)

// feasible is how far Xᵀα may miss the dual's constraints, as a share of the size
// of its terms, and still be taken to meet them.
const feasible = 1e-8

// dualBound returns a lower bound on F*: the dual objective at the slopes α of the
// current point, after they have been shrunk to meet the dual's constraints.
func (s *Solver) dualBound() (float64, error) {
	scales, mass, err := s.balance()
	if err != nil {
		return 0, err
	}
	outputs, dim, theta := s.Outputs, s.dim(), s.at.theta
	sums := make([]float64, dim+s.X.Cols+1)
	err = s.pass(sums, func(sum []float64, b block) {
		rows, z, y := s.rowsOf(b), b.of(s.at.z, outputs), s.targets(b)
		for at, multiplier := range b.of(s.kinks.multiplier, outputs) {
			slope, conjugate := smoothSlope(s.kinks.loss.Shape(y[at]), z[at], multiplier, s.kinks.sharpness)
			scale := scales[s.side(at, slope)]
			b.slope[at], b.value[at] = scale*slope, scale*(slope*z[at]-conjugate)
		}
		b.accumulate(sum[:outputs], sum[outputs:dim], &s.X, rows, s.weigh(b, b.slope))
		sum[len(sum)-1] += simd.Sum(s.weigh(b, b.value))
		for r, i := range rows {
			for j, v := range entries(&s.X, i) {
				sum[dim+j] += s.Weight(b.lo+r) * math.Abs(v-s.centre[j])
			}
		}
	})
	if err != nil {
		return 0, err
	}
	g, spreads := sums[:dim], sums[dim:]
	losses := sums[len(sums)-1] - simd.Dot(g, theta) // −Σℓ*(α), and the offsets' part

	terms := largest(theta[:outputs]) // the largest in z, whose rounding reaches α
	for j, centre := range s.centre {
		terms += math.Abs(centre) * largest(theta[(1+j)*outputs:][:outputs])
	}
	allowance := mass*feasible + min(1e-15*terms*s.kinks.sharpness, 1e3*mass*feasible)

	// Either α is scaled until the L1 alone covers Xᵀα, or the L2 pays for the rest.
	// What is forgiven as rounding is still charged, at the size of its coefficient.
	scale, charged, paid := 1.0, 0.0, 0.0
	for at := outputs; at < dim; at++ {
		j, beyond := at/outputs-1, max(math.Abs(g[at])-s.L1, 0)
		forgiven := min(beyond, allowance*spreads[j]+1e-11*mass*math.Abs(s.centre[j]))
		charge, rest := forgiven*math.Abs(theta[at]), beyond-forgiven
		if charged += charge; rest > 0 {
			scale = min(scale, s.L1/(s.L1+rest))
		}
		if s.L2 > 0 {
			paid += min(beyond*beyond/(2*s.L2), rest*rest/(2*s.L2)+charge)
		}
	}
	if s.L2 > 0 {
		return max(scale*(losses-charged), losses-paid), nil
	}
	return scale * (losses - charged), nil
}

// balance returns a scale for each side's slopes that makes them sum to zero, as a
// free intercept demands, and the mean size of a row's slopes.
func (s *Solver) balance() (scales []float64, mass float64, err error) {
	masses := make([]float64, 2*s.Outputs)
	err = s.sweep(masses, len(s.Y), 0, func(sum []float64, b block) {
		s.smoothLosses(b, b.curvature, b.of(s.at.z, s.Outputs))
		for at, slope := range s.weigh(b, b.slope) {
			sum[s.side(at, slope)] += math.Abs(slope)
		}
	})
	scales = make([]float64, len(masses))
	for side, mass := range masses {
		if scales[side] = 1; s.Intercept && mass > masses[side^1] {
			scales[side] = masses[side^1] / mass
		}
	}
	return scales, simd.Sum(masses), err
}

// side numbers a block's slope by its output and its sign.
func (s *shard) side(at int, slope float64) int {
	return at%s.Outputs*2 + int(math.Float64bits(slope)>>63)
}
