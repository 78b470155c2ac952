package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/objective"
)

// l1 returns the weight of the L1 on the coefficient at that place of the shard's vectors.
func (p *Problem) l1(at int) float64 { return entryOr(p.uneven.L1, at, p.L1) }

// l2 returns that of the L2.
func (p *Problem) l2(at int) float64 { return entryOr(p.uneven.L2, at, p.L2) }

// ridges returns the L2 of each column, for one output.
func (p *Problem) ridges() []float64 {
	ridges := make([]float64, p.X.Cols)
	for j := range ridges {
		ridges[j] = p.l2(1 + j)
	}
	return ridges
}

func (p *Problem) bounded() bool { return p.uneven.Lower != nil }

// rests reports whether a coefficient can come to rest, at zero or on a bound, while the losses still pull on it.
func (p *Problem) rests() bool { return p.L1 > 0 || p.bounded() }

func (p *Problem) even() bool { return !p.uneven.Shrinks() && !p.bounded() }

// penalty returns J(θ).
func (s *shard) penalty(theta []float64) float64 {
	if !s.even() {
		return s.uneven.Value(theta)
	}
	w, j := theta[s.Outputs:], 0.0
	if s.L2 > 0 {
		j = s.L2 / 2 * simd.Dot(w, w)
	}
	if s.L1 > 0 {
		j += s.L1 * floats.Norm(w, 1)
	}
	return j
}

// addRidge adds to dst the gradient of the L2 at v.
func (s *shard) addRidge(dst, v []float64) {
	if !s.even() {
		s.uneven.AddGradient(dst, v)
	} else if s.L2 > 0 {
		simd.Axpy(s.L2, v[s.Outputs:], dst[s.Outputs:])
	}
}

// ridgeProduct returns the slope of the L2 at v, along a step.
func (s *shard) ridgeProduct(v, step []float64) (slope float64) {
	if s.even() {
		return s.L2 * simd.Dot(v[s.Outputs:], step[s.Outputs:])
	}
	for at, l2 := range s.uneven.L2 {
		slope += l2 * v[at] * step[at]
	}
	return slope
}

// bounds returns those of the coefficient at that place.
func (p *Problem) bounds(at int) (lower, upper float64) {
	return entryOr(p.uneven.Lower, at, math.Inf(-1)), entryOr(p.uneven.Upper, at, math.Inf(1))
}

// face returns the values around w over which the penalty at that place is smooth.
func (p *Problem) face(at int, w float64) (lower, upper float64) {
	lower, upper = p.bounds(at)
	if p.l1(at) > 0 && w >= 0 && lower < 0 {
		lower = 0
	}
	if p.l1(at) > 0 && w <= 0 && upper > 0 {
		upper = 0
	}
	return lower, upper
}

// moves reports whether the coefficient w at that place rests neither at the kink of its L1 nor on a bound.
func (p *Problem) moves(at int, w float64) bool {
	lower, upper := p.face(at, w)
	return lower < w && w < upper
}

// steepest returns the slope of F at that place, given the coefficient and the slope without the L1. It is
// that of the side on which F falls, or zero if the L1 or a bound holds the coefficient where it is.
func (p *Problem) steepest(at int, w, slope float64) float64 {
	if w == 0 {
		slope = objective.Shrink(slope, p.l1(at))
	} else {
		slope += math.Copysign(p.l1(at), w)
	}
	if lower, upper := p.bounds(at); w <= lower && slope > 0 || w >= upper && slope < 0 {
		return 0
	}
	return slope
}

// penaltyConjugate returns J*(−g) for the coefficient at that place: the most by which −g·θ can exceed its penalty.
func (p *Problem) penaltyConjugate(at int, g float64) float64 {
	const rounding = 1 + 1e-12 // of a slope that the L1 just covers
	l1, l2 := p.l1(at), p.l2(at)
	lower, upper := p.bounds(at)
	best := 0.0
	if math.Abs(g) > rounding*l1 {
		best = -objective.Shrink(g, l1) / l2
	}
	best = min(max(best, lower), upper)
	if math.IsInf(best, 0) {
		return math.Inf(1)
	}
	return -g*best - l1*math.Abs(best) - l2/2*best*best
}

// confine moves θ within the bounds.
func (p *Problem) confine(theta []float64) { p.uneven.Prox(theta, 0, nil) }

// mapPenalty returns the penalty with f applied to each of its vectors.
func mapPenalty(p objective.Penalty, f func([]float64) []float64) objective.Penalty {
	for _, field := range []*[]float64{&p.L1, &p.L2, &p.Lower, &p.Upper} {
		if *field != nil {
			*field = f(*field)
		}
	}
	return p
}

// repenalise has the solver go on from its point under p's penalty.
func (s *Solver) repenalise(p *Problem) {
	at, before := s.at, s.penalty(s.at.theta)
	if s.L2 > 0 {
		s.addRidge(at.grad, floats.ScaleTo(s.newton.step, -1, at.theta))
	}
	s.L1, s.L2, s.uneven = p.L1, p.L2, p.uneven
	s.addRidge(at.grad, at.theta)
	at.value += s.penalty(at.theta) - before
	at.exact = at.value
	s.reopen()
}

// reopen forgets what was known of the gap.
func (s *Solver) reopen() {
	s.lowest, s.bound, s.idleSteps, s.converged = math.Inf(1), math.Inf(-1), 0, false
	s.newton.settled = s.Loss.quadratic
}
