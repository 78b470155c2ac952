package linear

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// dual is the algorithm that keeps a multiplier α for each row and output: a slope that the loss ℓ has
// somewhere. With ℓ* and J* the conjugates of the loss and the penalty, any such α bounds F* from below by
//
//	mean of α·offset − ℓ*(α), less J*(−mean of α·x)
//
// Its methods take turns. Each goes on for as long as it pays, and the last one to the end, unless it hands back
// to one that was passed over.
type dual struct {
	*Solver
	alpha    []float64
	residual float64 // the size of a typical one
	turn     int
	spreads  func() spreads // found when they are first needed

	ascent   *ascent
	interior *interior
	last     algorithm
}

const (
	ascentTurn = iota
	interiorTurn
	lastTurn
)

// withDual returns the algorithm for a problem that the dual may help with, and otherwise Newton's method alone.
func withDual(s *Solver) algorithm {
	if !s.Loss.Kinked() && !s.ascentSuitsLogistic() {
		return s.newton
	}
	d := &dual{Solver: s, alpha: make([]float64, len(s.at.z)), last: s.newton}
	d.spreads, d.ascent, d.interior = sync.OnceValue(d.findSpreads), &ascent{dual: d}, newInterior(d)
	if s.Loss.Kinked() {
		d.last = &multipliers{dual: d}
	}
	return d
}

func (d *dual) begin(scale float64) {
	d.residual, d.turn = scale, ascentTurn
	if !d.Loss.Kinked() && !allZero(d.at.theta) { // only Newton's method gains from a warm start
		d.turn = interiorTurn
	}
	d.passOn()
}

// passOn gives the turn to the first method that still pays.
func (d *dual) passOn() {
	if d.turn == ascentTurn && !d.ascent.pays() {
		d.turn, d.idleSteps, d.ascent.climbs = interiorTurn, 0, nil
	}
	if d.turn == interiorTurn && !d.interior.pays() {
		d.turn, d.idleSteps, d.lowest = lastTurn, 0, math.Inf(1)
		d.last.begin(d.residual)
	}
}

func (d *dual) iterate() {
	turn := d.turn
	switch {
	case d.at.exact == 0:
		d.stall()
	case turn == lastTurn:
		d.last.iterate()
		return
	case turn == ascentTurn:
		d.ascent.iterate()
	default:
		d.interior.iterate()
	}
	d.converged = d.gap() <= d.tolerance
	if d.gap() <= resolution || d.converged && d.stalled() {
		d.stall()
		return
	}
	d.passOn()
	if d.turn == turn {
		return
	}
	strayed := d.at.exact > d.residual*float64(d.Outputs) // above the null model, which bounds may rule out
	if strayed && !d.converged && !d.bounded() {
		clear(d.at.theta)
		clear(d.alpha)
	}
	d.evaluate(d.at)
}

// target returns the gap in F to work towards.
func (d *dual) target() float64 {
	if d.converged { // the caller wants more
		return d.gap() * d.scale() / 4
	}
	return d.tolerance * d.scale()
}

// losses gives the multipliers as the slopes, until the last turn. It returns the weighted
// sums of ℓ(z) and of ℓ(z) + ℓ*(α) − α·z, the rows' share of the duality gap.
func (d *dual) losses(b block, curvature, z []float64) (exact, excess float64) {
	if d.turn == lastTurn {
		return d.last.losses(b, curvature, z)
	}
	alpha, y, values := b.of(d.alpha, d.Outputs), d.targets(b), b.value[:len(z)]
	excesses := b.z[:len(z)]
	if d.Loss.Kinked() {
		clear(curvature)
		for at, z := range z {
			shape := d.Loss.kinked.Shape(y[at])
			values[at] = shape.Value(z)
			excesses[at] = values[at] - tangent(shape, alpha[at], z)
		}
	} else {
		d.Problem.losses(b, curvature, z)
		d.tangents(excesses, alpha, z, y)
		floats.SubTo(excesses, values, excesses)
	}
	excess = simd.Sum(d.weigh(b, excesses))
	copy(b.slope, alpha)
	copy(excesses, values) // which the caller weighs
	return simd.Sum(d.weigh(b, excesses)), excess
}

// tangents sets dst to α·z − ℓ*(α): at z, the line of slope α that touches the loss from below.
func (d *dual) tangents(dst, alpha, z, y []float64) {
	for at, z := range z {
		if d.Loss.Kinked() {
			dst[at] = tangent(d.Loss.kinked.Shape(y[at]), alpha[at], z)
		} else {
			dst[at] = alpha[at]*z + entropy(math.Abs(alpha[at]))
		}
	}
}

func tangent(shape loss.Shape, alpha, z float64) float64 {
	if shape.From < shape.To && alpha > 0 {
		return alpha * (z - shape.To)
	}
	return alpha * (z - shape.From)
}

// entropy is −ℓ*(±p) for the logistic loss.
func entropy(p float64) float64 { return -p*math.Log(p+tiny) - (1-p)*math.Log(1-p+tiny) }

func (d *dual) State() loop.State {
	return loop.State{
		"alpha": d.alpha, "residual": &d.residual, "turn": &d.turn,
		"ascent": d.ascent.State(), "interior": d.interior.State(), "last": d.last.State(),
	}
}

// Xᵀα may miss the dual's constraints by these shares of the size of its terms, and still be taken to meet them.
const (
	feasible       = 1e-8
	centreRounding = 1e-11 // of the part that comes from a column's centre
)

// raiseBound raises the bound on F* to the dual objective at alpha, once that has been shrunk to meet the
// dual's constraints.
func (d *dual) raiseBound(alpha []float64) {
	scales, mass := d.balance(alpha)
	g, losses := d.dualSums(alpha, scales)
	outputs, theta := d.Outputs, d.at.theta
	if d.L2 > 0 && d.even() {
		paid := 0.0
		for _, g := range g[outputs:] {
			paid += square(max(math.Abs(g)-d.L1, 0)) / (2 * d.L2)
		}
		d.bound = max(d.bound, losses-paid)
		if d.at.exact-d.bound <= d.target() || !d.Loss.Kinked() {
			return
		}
	}

	// Either α is scaled until the L1 alone covers Xᵀα, or an L2 or a bound pays for the rest.
	// What is forgiven as rounding is still charged, at the size of its coefficient.
	spreads := d.spreads()
	scale, charged, paid := 1.0, 0.0, 0.0
	for at := outputs; at < len(g); at++ {
		j, l1 := at/outputs-1, d.l1(at)
		if d.holds(j) {
			continue
		}
		beyond := max(math.Abs(g[at])-l1, 0)
		spread, centre := spreads.absolute[j], math.Abs(d.centre[j])
		if !d.Intercept && l1+d.l2(at) > 0 { // the columns were not centred, though they may be far from zero
			spread, centre = math.Sqrt(max(spreads.squared[j]-spread*spread, 0)), spread
		}
		forgiven := min(beyond, mass*(feasible*spread+centreRounding*centre))
		charge, rest := forgiven*math.Abs(theta[at]), beyond-forgiven
		charged += charge
		if rest > 0 {
			scale = min(scale, l1/(l1+rest))
		}
		paid += min(d.penaltyConjugate(at, g[at]), d.penaltyConjugate(at, g[at]-math.Copysign(forgiven, g[at]))+charge)
	}
	d.bound = max(d.bound, losses-paid)
	if !d.bounded() {
		d.bound = max(d.bound, scale*(losses-charged))
	}
}

// dualSums returns, for the multipliers times their sides' scales, the means of α·x and of α·offset − ℓ*(α).
// It finds the second from the current point, where large terms have already cancelled.
func (d *dual) dualSums(alpha, scales []float64) (g []float64, losses float64) {
	outputs, dim := d.Outputs, d.dim()
	sums := make([]float64, dim+1)
	d.pass(sums, func(sum []float64, b block) {
		z := b.of(d.at.z, outputs)
		for at, alpha := range b.of(alpha, outputs) {
			b.slope[at] = alpha * scales[d.side(at, alpha)]
		}
		d.tangents(b.value, b.slope, z, d.targets(b))
		sum[dim] += simd.Sum(d.weigh(b, b.value))
		d.accumulate(b, sum[:outputs], sum[outputs:dim], d.rowsOf(b), d.weigh(b, b.slope))
	})
	return sums[:dim], sums[dim] - simd.Dot(sums[:dim], d.at.theta)
}

// balance returns a scale for each side's multipliers that makes them sum to zero, as a
// free intercept demands, and the mean size of a row's multipliers.
func (d *dual) balance(alpha []float64) (scales []float64, mass float64) {
	masses := make([]float64, 2*d.Outputs)
	d.scan(masses, func(sum []float64, b block) {
		copy(b.slope, b.of(alpha, d.Outputs))
		for at, slope := range d.weigh(b, b.slope) {
			sum[d.side(at, slope)] += math.Abs(slope)
		}
	})
	scales = repeatAfter(0, 1, len(masses))
	for side, mass := range masses {
		if opposite := masses[side^1]; d.Intercept && mass > opposite {
			scales[side] = opposite / mass
		}
	}
	return scales, floats.Sum(masses)
}

// side numbers a block's slope by its output and its sign.
func (s *shard) side(at int, slope float64) int {
	if s.Outputs == 1 { // spares a division
		return signBit(slope)
	}
	return at%s.Outputs*2 + signBit(slope)
}

// spreads are the means of each column's distance from its centre, and of the square of that.
type spreads struct{ absolute, squared []float64 }

func (d *dual) findSpreads() spreads {
	cols := d.X.Cols
	sums := make([]float64, 3*cols)
	d.reduce(sums, len(d.Y), 2*d.stored, func(sum []float64, b block) {
		absolute, squared, unused := sum[:cols], sum[cols:2*cols], sum[2*cols:]
		for r, i := range d.rowsOf(b) {
			weight := d.Weight(b.lo + r)
			if d.X.Sparse == nil {
				simd.AddMoments(d.X.Row(i), d.centre, weight, unused, squared, absolute)
				continue
			}
			for j, v := range d.X.Entries(i) {
				absolute[j] += weight * math.Abs(v-d.centre[j])
				squared[j] += weight * square(v-d.centre[j])
			}
		}
	})
	return spreads{sums[:cols], sums[cols : 2*cols]}
}
