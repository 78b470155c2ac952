package linear

import (
	"math"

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
	m.converged = m.gap() <= m.tolerance
	gain := 0.0
	switch {
	case m.at.exact == 0:
		m.stall()
		return
	case m.ascent.pays():
		m.ascent.iterate()
	case m.sharpness == 0: // dual ascent has had its turn
		m.begin(m.residual)
		m.evaluate(m.at)
		return
	default:
		p := m.newton.propose(0)
		m.newton.advance(p)
		gain = p.gain
	}
	target := m.tolerance * m.scale()
	if m.converged { // the caller wants more
		target = m.gap() * m.scale() / 4
	}
	switch excess := m.at.excess; {
	case excess > target/2 && gain <= excess/4 && m.sharpness > 0:
		m.sharpen()
	case excess <= target && gain <= target:
		m.bound = max(m.bound, m.dualBound())
		m.converged = m.gap() <= m.tolerance
	}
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
	state := m.newton.State()
	state["kinks"] = loop.State{
		"multipliers": m.alpha, "sharpness": &m.sharpness, "scale": &m.residual, "stiffness": &m.ascent.proximity,
	}
	return state
}
