package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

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
	*dual             // whose alpha is α₀
	sharpness float64 // ρ
	spent     float64 // passes, or their worth in time
}

const (
	sharpening   = 3    // the growth of ρ in each round; more would leave Newton's method too far to go
	maxSharpness = 1e14 // over a residual: the kink is then as sharp as rounding allows
)

// multipliersCost returns the time of a run in passes. The fewer the rows for each column, the sharper the loss must
// become before its optimum is near F's. An L1 leaves only some columns to work on, and the first steps show how many.
func (d *dual) multipliersCost() float64 {
	const least, perShare, most, perFit = 100, 2e4, 4000, 2e5
	isSparse, share := d.stored < float64(d.X.Cols), float64(d.X.Cols)/d.size
	if isSparse && d.L2 > 0 { // nearly independent columns under a ridge suit conjugate gradients
		share /= 5
	}
	passes := min(least+perShare*share, most)
	switch {
	case d.L1 == 0:
		return passes
	case d.steps > 0:
		used := float64(floats.Count(func(w float64) bool { return w != 0 }, d.at.theta))
		fitted := used / (d.size * float64(d.Outputs)) // the share of the rows that end on their kinks
		return max(passes*used/float64(d.dim()), perFit*square(square(fitted)))
	case isSparse:
		return passes / 4
	}
	return passes / 2
}

func (m *multipliers) begin(scale float64) { m.sharpness = 1 / scale }

// iterate takes a step on the smooth loss. Once smoothing is most of the gap it
// sharpens the loss, and once the gap may have closed it checks.
func (m *multipliers) iterate() {
	passes := m.passes
	p := m.newton.propose(0)
	if p.by == m.newton.direct && m.idleSteps > patience {
		m.bound = max(m.bound, m.smoothBound(p.gap))
	}
	m.newton.advance(p)
	switch excess, target := m.at.excess, m.target(); {
	case excess > target/2 && p.gain <= excess/4:
		m.sharpen()
	case excess <= target && p.gain <= target && !p.flat: // the bound forgives slopes that only curvature can show to be harmless
		m.raiseBound(m.slopes(make([]float64, len(m.alpha))))
	}
	m.spent += m.passes - passes
	if p.by == m.newton.direct {
		m.spent += m.newton.direct.spent
	}
	m.converged = m.gap() <= m.tolerance // a step on the smooth loss can raise F
	if m.falters() {
		m.turn, m.idleSteps = interiorTurn, 0
		m.evaluate(m.at)
	}
}

// falters reports whether an interior-point method that was passed over would now be the better bet.
func (m *multipliers) falters() bool {
	if m.converged || m.interior.begun() {
		return false
	}
	passes := m.interior.runPasses()
	return m.spent > passes || m.stalled() && !math.IsInf(passes, 1)
}

// slopes returns those of the smooth loss at the current point, in dst.
func (m *multipliers) slopes(dst []float64) []float64 {
	m.scan(nil, func(_ []float64, b block) {
		m.losses(b, b.curvature, b.of(m.at.z, m.Outputs))
		copy(b.of(dst, m.Outputs), b.slope)
	})
	return dst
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
	m.slopes(m.alpha)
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
	y, alpha, width := p.targets(b), b.of(m.alpha, p.Outputs), 1/sharpness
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
	return loop.State{"newton": m.newton.State(), "sharpness": &m.sharpness, "spent": &m.spent}
}
