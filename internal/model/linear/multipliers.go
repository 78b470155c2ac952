package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// multipliers is the method of multipliers, for a kinked loss ℓ. With ℓ* its conjugate, ρ the
// sharpness and α₀ a row's multiplier, it has Newton's method minimise the smooth loss
//
//	max over α of α·z − ℓ*(α) − (α − α₀)²/2ρ
//
// Its slope is that α, which is feasible for the dual problem and becomes the next α₀.
type multipliers struct {
	*Solver
	alpha     []float64 // α₀, for each row and output
	sharpness float64   // ρ; at zero the slopes are the multipliers
	residual  float64   // the size of a typical one
	ascent    *ascent   // takes the first steps on wide data
}

const (
	sharpening   = 3      // the growth of ρ in each round; more would leave Newton's method too far to go
	maxSharpness = 1e14   // over a residual: the kink is then as sharp as rounding allows
	leastWidth   = 1e-250 // stands in for zero in ρ and its inverse
)

func newMultipliers(s *Solver) *multipliers {
	m := &multipliers{Solver: s, alpha: make([]float64, len(s.at.z))}
	m.ascent = &ascent{multipliers: m, proximity: firstProximity}
	return m
}

func (m *multipliers) begin(scale float64) {
	m.residual = scale
	if !m.ascent.pays() {
		m.sharpness = 1 / scale
	}
}

// iterate takes a step on the smooth loss. Once smoothing is most of the gap it
// sharpens the loss, and once the gap may have closed it checks.
func (m *multipliers) iterate() {
	defer func() { m.converged = m.gap() <= m.tolerance }() // a step on the smooth loss can raise F
	gain, flat := 0.0, false
	switch {
	case m.at.exact == 0:
		m.stall()
		return
	case m.ascent.pays():
		m.ascent.iterate()
	case m.sharpness == 0: // dual ascent has had its turn
		if m.at.exact > m.residual*float64(m.Outputs) { // and has ended above the null model
			clear(m.at.theta)
			clear(m.alpha)
		}
		m.begin(m.residual)
		m.evaluate(m.at)
		return
	default:
		p := m.newton.propose(0)
		if p.by == m.newton.direct && m.idleSteps > patience {
			m.bound = max(m.bound, m.smoothBound(p.gap))
		}
		m.newton.advance(p)
		gain, flat = p.gain, p.flat
	}
	target := m.tolerance * m.scale()
	if m.converged { // the caller wants more
		target = m.gap() * m.scale() / 4
	}
	switch excess := m.at.excess; {
	case excess > target/2 && gain <= excess/4 && m.sharpness > 0:
		m.sharpen()
	case excess <= target && gain <= target && !flat: // the bound forgives slopes that only curvature can show to be harmless
		m.bound = max(m.bound, m.dualBound())
	}
}

// smoothBound returns a lower bound on F* from the smooth loss, which is nowhere above the kinked one, given
// the gap of its quadratic model. That model errs where its step would take a slope past the end of its range.
// One far row can make that error large, so this serves only once steps have stopped gaining: where
// rounding spoils the dual's constraints, as it does beside a tiny penalty.
func (m *multipliers) smoothBound(gap float64) float64 {
	const reach = 3 // typical residuals, over which such an error may act
	return m.at.value - gap - reach*m.residual*math.Sqrt(gap*m.sharpness)
}

// sharpen updates the multipliers, and moves on to a smooth loss that is closer to the kinked one.
func (m *multipliers) sharpen() {
	m.scan(nil, func(_ []float64, b block) {
		m.losses(b, b.curvature, b.of(m.at.z, m.Outputs))
		copy(b.of(m.alpha, m.Outputs), b.slope)
	})
	m.sharpness *= sharpening
	m.lowest = math.Inf(1)
	if m.sharpness*m.residual > maxSharpness {
		m.stall()
	}
	m.evaluate(m.at)
}

// smoothSlope returns the slope α of the smooth loss at z, and ℓ*(α).
func smoothSlope(shape loss.Shape, z, multiplier, sharpness float64) (slope, conjugate float64) {
	below, above := multiplier+(z-shape.From)*sharpness, multiplier+(z-shape.To)*sharpness
	if shape.From == shape.To { // half the work
		slope = min(max(below, shape.Left), shape.Right)
		return slope, slope * shape.From
	}
	down, up := max(min(below, 0), shape.Left), min(max(above, 0), shape.Right)
	return down + up, down*shape.From + up*shape.To
}

// losses is Problem.losses for the smooth loss. It also returns the weighted sums
// of ℓ(z) and of ℓ(z) + ℓ*(α) − α·z, the rows' share of the duality gap.
func (m *multipliers) losses(b block, curvature, z []float64) (exact, excess float64) {
	p, kinked, sharpness := &m.Problem, m.Loss.kinked, m.sharpness
	y, alpha, width := p.targets(b), b.of(m.alpha, p.Outputs), 1/max(sharpness, leastWidth)
	for r := range b.hi - b.lo {
		weight := p.Weight(b.lo + r)
		for at := r * p.Outputs; at < (r+1)*p.Outputs; at++ {
			shape, z, multiplier := kinked.Shape(y[at]), z[at], alpha[at]
			slope, conjugate := smoothSlope(shape, z, multiplier, sharpness)
			value, dual, change := shape.Value(z), slope*z-conjugate, slope-multiplier
			b.value[at], b.slope[at], curvature[at] = dual-width/2*change*change, slope, 0
			if shape.Left < slope && slope < shape.Right && (slope != 0 || shape.From == shape.To) {
				curvature[at] = sharpness
			}
			exact += weight * value
			excess += weight * (value - dual)
		}
	}
	return exact, excess
}

func (m *multipliers) State() loop.State {
	return loop.State{
		"newton": m.newton.State(), "alpha": m.alpha, "sharpness": &m.sharpness, "residual": &m.residual,
		"proximity": &m.ascent.proximity,
	}
}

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
		if m.holds(j) {
			continue
		}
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
