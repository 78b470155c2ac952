package quasi

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/loop"
)

// An audit tests the claim that the solver's point is an optimum, by looking for a lower F.
// A model only suggests where to look, and how far: what counts is F's own value.
type audit struct {
	*Solver
	curvature
	target float64 // the gap that is claimed
	probe  point   // the latest that was evaluated
	lowest point
	draws  uint64
	err    error // the first; after it, nothing is evaluated
}

// A curvature is what a model knows of the Hessian in the free parameters.
type curvature struct {
	diagonal   []float64         // its size; zero where F is flat
	solve      func(x []float64) // multiplies by a positive definite guess at its inverse
	weakest    []float64         // the direction of least curvature, if that is in doubt and known
	concave    bool              // F may bend down along it
	useAllRows func()            // if set, the Hessian is of a sample, and this ends that
	doubt      float64           // the factor by which that guess may understate a gain
}

const (
	refuting   = 0.25 // a fall of this share of the target refutes a claim; a rise of as much ends a search
	overshoot  = 100  // unless it is over this many targets, and may have passed a dip
	mostProbes = 60   // of one search, enough to halve its length down to rounding
)

func (s *Solver) newAudit(target float64) (*audit, error) {
	c, err := s.model.curvature()
	return &audit{Solver: s, curvature: c, target: target, probe: s.at.clone(), lowest: s.at.clone()}, err
}

func (a *audit) refuted() bool { return a.lowest.value < a.at.value-refuting*a.target }
func (a *audit) over() bool    { return a.refuted() || a.err != nil }

// random returns the k-th of some numbers of either sign, and of sizes from ½ to 1½. They are the same on every rank.
func random(k uint64) float64 {
	bits := loop.Hash(k)
	return math.Copysign(0.5+float64(bits>>11)/(1<<53), float64(bits&1)-0.5)
}

func (a *audit) random() float64 {
	a.draws++
	return random(a.draws)
}

// try evaluates the probe at a length along a direction, and returns how far F rose: +Inf if it is not finite.
func (a *audit) try(direction []float64, length float64) (rise float64) {
	return a.tryFrom(a.at.theta, direction, length) - a.at.value
}

// tryFrom is try from any θ, and returns F itself.
func (a *audit) tryFrom(theta, direction []float64, length float64) float64 {
	p := &a.probe
	floats.AddScaledTo(p.theta, theta, length, direction)
	a.problem.Penalty.Prox(p.theta, 0, nil)
	if a.err == nil {
		p.value, a.err = a.evaluate(p.grad, p.theta, nil)
	}
	if a.err != nil || !finite(*p) {
		return math.Inf(1)
	}
	a.keep(*p)
	return p.value
}

// keep takes a point as the lowest, if it is so by more than the rounding that its larger θ brings.
// Otherwise a direction in which F is constant would be followed until rounding made a dip.
func (a *audit) keep(p point) {
	if p.value+max(a.blur(p.theta)-a.blur(a.at.theta), 0) < a.lowest.value {
		a.lowest = p.clone()
	}
}

// blur estimates how much the last digit of θ can change F.
func (a *audit) blur(theta []float64) float64 {
	var move float64
	for j, d := range a.diagonal {
		move += lastDigit * math.Abs(theta[j]) * math.Sqrt(d)
	}
	return move * (move + math.Sqrt(a.height()))
}

// search follows a direction until F has clearly risen or fallen, however far that is, up to the
// longest length. It reports whether F rose; the probe is then about where it began to.
func (a *audit) search(direction []float64, length, longest float64) (rose bool) {
	const mostChange = 100 // of the length, as F may be nothing like a parabola
	if floats.Norm(direction, 1) == 0 {
		return false
	}
	short, long := 0.0, math.Inf(1)
	for probes := 0; probes < mostProbes && length <= longest && !a.over(); probes++ {
		rise := a.try(direction, length)
		if a.refuted() {
			a.follow(direction, length)
			return false
		}
		toTarget := math.Sqrt(a.target / math.Abs(rise)) // were F a parabola
		switch {
		case rise > overshoot*a.target:
			long = length
		case rise > refuting*a.target:
			return true
		default:
			short = length
		}
		switch {
		case math.IsInf(long, 1):
			length *= min(toTarget, mostChange)
		case short == 0:
			length *= max(toTarget, 1.0/mostChange)
		default:
			length = (short + long) / 2
		}
	}
	return false
}

func (a *audit) searchBothWays(direction []float64, length, longest float64) {
	a.search(direction, length, longest)
	a.search(floats.ScaleTo(make([]float64, len(direction)), -1, direction), length, longest)
}

// axis returns the move of parameter j by which its curvature raises F by the target.
func (a *audit) axis(j int) []float64 {
	move := make([]float64, len(a.diagonal))
	move[j] = a.inward(j, math.Sqrt(2*a.target/a.diagonal[j]))
	return move
}

// follow goes on along a direction for as long as F falls.
func (a *audit) follow(direction []float64, length float64) {
	for before := math.Inf(1); a.lowest.value < before; {
		before = a.lowest.value
		length *= 2
		a.try(direction, length)
	}
}

// rounding returns how far F moves when θ changes in its last digits.
func (a *audit) rounding() (most float64) {
	const lastDigits, tries = 1e-14, 3
	move := make([]float64, len(a.start))
	for range tries {
		for j, x := range a.at.theta {
			move[j] = a.random() * x
		}
		if change := math.Abs(a.try(move, lastDigits)); change < huge {
			most = max(most, change)
		}
	}
	return most
}

// varies reports whether F has another value at the same θ.
func (a *audit) varies() bool {
	return math.Abs(a.try(a.at.theta, 0)) > max(a.target, stalledZero*a.unit())
}

// nearKink reports whether any curvature is quite another over far shorter moves than those that measured it.
func (a *audit) nearKink() bool {
	const (
		share     = 1e-10 // of F, by which the moves together raise it
		least     = 1e-13 // of a parameter, which leaves the move three digits
		draws     = 4     // as the other parameters' moves may cancel a response by chance
		mostRatio = 30
	)
	moves, near := make([]float64, len(a.diagonal)), make([]float64, len(a.diagonal))
	for range draws {
		for j, d := range a.diagonal {
			if d > 0 {
				moves[j] = a.random() * max(math.Sqrt(share*a.height()/float64(len(moves))/d), least*math.Abs(a.at.theta[j]))
			}
		}
		for _, side := range []float64{1, -1} {
			a.try(moves, side)
			for j, move := range moves {
				near[j] = max(near[j], math.Abs((a.probe.grad[j]-a.at.grad[j])/move))
			}
		}
	}
	for j, free := range a.free() {
		if d := a.diagonal[j]; free*d > 0 && (near[j] > mostRatio*d || near[j] < d/mostRatio) {
			return true
		}
	}
	return false
}
