package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Xᵀα may miss the dual's constraints by these shares of the size of its terms, and still be taken to meet them.
const (
	feasible       = 1e-8
	barelyFeasible = 1e-5  // where rounding in z reaches α, as it does if columns are far from zero
	centreRounding = 1e-11 // of the part that comes from a column's centre
)

// dualBound returns a lower bound on F*: the dual objective at the slopes α of the
// current point, after they have been shrunk to meet the dual's constraints.
func (m *multipliers) dualBound() float64 {
	scales, mass := m.balance()
	g, spreads, losses := m.dualSums(scales)
	outputs, theta := m.Outputs, m.at.theta

	terms := floats.Norm(theta[:outputs], math.Inf(1)) // the largest in z
	for j, centre := range m.centre {
		terms += math.Abs(centre) * floats.Norm(m.column(theta, j), math.Inf(1))
	}
	allowance := mass*feasible + min(resolution*terms*m.sharpness, mass*barelyFeasible)

	// Either α is scaled until the L1 alone covers Xᵀα, or the L2 pays for the rest.
	// What is forgiven as rounding is still charged, at the size of its coefficient.
	scale, charged, paid := 1.0, 0.0, 0.0
	for at := outputs; at < len(g); at++ {
		j, beyond := at/outputs-1, max(math.Abs(g[at])-m.L1, 0)
		forgiven := min(beyond, allowance*spreads[j]+centreRounding*mass*math.Abs(m.centre[j]))
		charge, rest := forgiven*math.Abs(theta[at]), beyond-forgiven
		charged += charge
		if rest > 0 {
			scale = min(scale, m.L1/(m.L1+rest))
		}
		if m.L2 > 0 {
			paid += min(beyond*beyond/(2*m.L2), rest*rest/(2*m.L2)+charge)
		}
	}
	if m.L2 > 0 {
		return max(scale*(losses-charged), losses-paid)
	}
	return scale * (losses - charged)
}

// dualSums returns, for the slopes α times their sides' scales, the means of α·x, of each
// column's distance from its centre, and of α·offset − ℓ*(α).
func (m *multipliers) dualSums(scales []float64) (g, spreads []float64, losses float64) {
	outputs, dim, centre := m.Outputs, m.dim(), m.centre
	sums := make([]float64, dim+m.X.Cols+1)
	m.pass(sums, func(sum []float64, b block) {
		rows, z, y := m.rowsOf(b), b.of(m.at.z, outputs), m.targets(b)
		for at, multiplier := range b.of(m.alpha, outputs) {
			slope, conjugate := smoothSlope(m.Loss.kinked.Shape(y[at]), z[at], multiplier, m.sharpness)
			scale := scales[m.side(at, slope)]
			b.slope[at], b.value[at] = scale*slope, scale*(slope*z[at]-conjugate)
		}
		m.accumulate(b, sum[:outputs], sum[outputs:dim], rows, m.weigh(b, b.slope))
		sum[len(sum)-1] += simd.Sum(m.weigh(b, b.value))
		for r, i := range rows {
			weight := m.Weight(b.lo + r)
			for j, v := range m.X.Entries(i) {
				sum[dim+j] += weight * math.Abs(v-centre[j])
			}
		}
	})
	return sums[:dim], sums[dim:], sums[len(sums)-1] - simd.Dot(sums[:dim], m.at.theta)
}

// balance returns a scale for each side's slopes that makes them sum to zero, as a
// free intercept demands, and the mean size of a row's slopes.
func (m *multipliers) balance() (scales []float64, mass float64) {
	masses := make([]float64, 2*m.Outputs)
	m.scan(masses, func(sum []float64, b block) {
		m.losses(b, b.curvature, b.of(m.at.z, m.Outputs))
		for at, slope := range m.weigh(b, b.slope) {
			sum[m.side(at, slope)] += math.Abs(slope)
		}
	})
	scales = repeatAfter(0, 1, len(masses))
	for side, mass := range masses {
		if opposite := masses[side^1]; m.Intercept && mass > opposite {
			scales[side] = opposite / mass
		}
	}
	return scales, simd.Sum(masses)
}

// side numbers a block's slope by its output and its sign.
func (s *shard) side(at int, slope float64) int { return at%s.Outputs*2 + signBit(slope) }
