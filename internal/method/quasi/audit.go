package quasi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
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
	diagonal []float64         // its size; zero where F is flat
	solve    func(x []float64) // multiplies by a positive definite guess at its inverse
	weakest  []float64         // the direction of least curvature, if that is in doubt and known
	concave  bool              // F may bend down along it
	doubt    float64           // the factor by which that guess may understate a gain
}

const (
	refuting      = 0.25 // a fall of this share of the target refutes a claim; a rise of as much ends a search
	overshoot     = 100  // unless it is over this many targets, and may have passed a dip
	widestPlateau = 1e4  // times a parameter's size
	mostProbes    = 60   // of one search, enough to halve its length down to rounding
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

// follow goes on along a direction for as long as F falls.
func (a *audit) follow(direction []float64, length float64) {
	for before := math.Inf(1); a.lowest.value < before; {
		before = a.lowest.value
		length *= 2
		a.try(direction, length)
	}
}

// searchValleys solves Newton's equation for a slope by conjugate gradients, and searches along
// each direction and along the solution. Each curvature is measured over the distance at which
// F shows it, so this sees valleys that are too flat for a Hessian. A random slope leads to the
// directions of least curvature, and so off a saddle.
func (a *audit) searchValleys(slope []float64) {
	const (
		rounds   = 20   // conjugate gradients find the ends of the spectrum first
		farthest = 1e12 // times the model's distance: rounding bends any valley before that
	)
	var pairs dense.Pairs
	dim, free := len(slope), a.free()
	residual, direction, solution := floats.MulTo(slope, slope, free), make([]float64, dim), make([]float64, dim)
	for round := 0; round < rounds && !a.over(); round++ {
		floats.ScaleTo(direction, -1, residual)
		pairs.Solve(direction, free, a.solve)
		gain := -floats.Dot(direction, residual) / 2
		if round > 0 && a.doubt*gain <= a.target {
			break
		}
		length := math.Sqrt(a.target / gain)
		if !(length < huge) || !a.search(direction, length, farthest*length) {
			break
		}
		s, y := floats.SubTo(direction, a.probe.theta, a.at.theta), floats.SubTo(a.probe.grad, a.probe.grad, a.at.grad)
		floats.Mul(y, free)
		if !(floats.Dot(s, y) > 0) {
			break
		}
		share := -floats.Dot(residual, s) / floats.Dot(s, y)
		floats.AddScaled(solution, share, s)
		floats.AddScaled(residual, share, y)
		pairs.Add(s, y, rounds)
	}
	if -floats.Dot(a.slope(), solution) > refuting*a.target && !a.over() {
		a.search(solution, 1, 1)
	}
}

// searchInflections searches along the few parameters in which F is least like a parabola. It finds them
// all at once, by a second difference of the gradient, over moves that each raise F by about the target.
func (a *audit) searchInflections() {
	const mostAxes = 4
	moves := a.free()
	for j, d := range a.diagonal {
		if moves[j] == 0 || d == 0 {
			moves[j] = 0
		} else {
			moves[j] = a.inward(j, a.random()*math.Sqrt(a.target/d))
		}
	}
	skew, p := make([]float64, len(moves)), &a.probe
	rows := a.problem.Sample(hessianRows(a.problem))
	for k, weight := range []float64{1, -2, 1} {
		floats.AddScaledTo(p.theta, a.at.theta, float64(k)/2, moves)
		a.problem.Penalty.Prox(p.theta, 0, nil)
		if a.over() {
			return
		}
		_, a.err = a.evaluate(p.grad, p.theta, rows)
		floats.AddScaled(skew, weight, p.grad)
	}
	for j, move := range moves {
		skew[j] = math.Abs(skew[j] * move)
	}
	for range mostAxes {
		j := floats.MaxIdx(skew)
		if !(skew[j] > refuting*a.target) {
			return
		}
		skew[j] = 0
		a.searchBothWays(a.axis(j), 1, huge)
	}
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

// searchSaddle looks for a direction in which F bends down.
func (a *audit) searchSaddle() {
	if a.concave {
		a.searchBothWays(a.weakest, math.Sqrt(a.target), huge)
	}
	if !Small(a.problem) {
		a.searchValleys(a.randomSlope())
	}
}

// searchBends looks for a valley that bends away from every straight line. It leaps along the weakest direction,
// and lets another solver find the floor from there. If that goes on falling outwards, it returns the parameter that runs off.
func (a *audit) searchBends() (runaway int) {
	const (
		leap    = 0.25 // as a share of the parameter that it changes most
		far     = 10   // times its start
		visible = 1e-8 // a share of F: more than two solvers differ by on a level floor
	)
	lead, most, runaway := 0, 0.0, -1
	for j, w := range a.weakest {
		if share := math.Abs(w) / a.size(j); a.size(j) > 0 && a.diagonal[j] > 0 && share > most {
			lead, most = j, share
		}
	}
	for _, length := range []float64{leap / most, -leap / most} {
		if most == 0 || a.over() {
			break
		}
		if rise := a.try(a.weakest, length); rise <= a.target || math.IsInf(rise, 1) {
			continue
		}
		floor := a.solveFrom(a.probe.theta)
		here, there := math.Abs(a.at.theta[lead]), math.Abs(floor.theta[lead])
		if floor.value < a.at.value-visible*a.height() && there > (1+leap/2)*here && here > far*math.Abs(a.start[lead]) {
			runaway = lead
		}
	}
	return runaway
}

// solveFrom returns where a few steps of another solver lead.
func (a *audit) solveFrom(theta []float64) point {
	const mostSteps = 30
	other := New(a.problem, theta, a.tolerance)
	for done := false; !done && other.steps < mostSteps && a.err == nil; {
		var gap float64
		gap, done, a.err = other.descend()
		done = done || gap <= a.target
		a.passes += other.passes
	}
	a.keep(other.at)
	return other.at
}

// randomSlope returns a slope of about the same size in each parameter's own scale.
func (a *audit) randomSlope() []float64 {
	slope := make([]float64, len(a.diagonal))
	for j, d := range a.diagonal {
		slope[j] = a.random() * math.Sqrt(d*a.target)
	}
	return slope
}

// searchPlateaus searches along the parameters that F hardly depends on here, where derivatives
// say nothing of what lies further off. It reports whether all parameters are of that kind.
func (a *audit) searchPlateaus() (level bool) {
	const (
		reach     = 10 // a parameter is flat if a move of so many times its size would not show in F
		mostAlone = 8  // the flattest are searched one by one, and any others together
	)
	effect := func(j int) float64 { return math.Sqrt(a.diagonal[j]/a.target) * reach * a.size(j) }
	var flat []int
	for j, free := range a.free() {
		if free == 1 && effect(j) <= 1 {
			flat = append(flat, j)
		}
	}
	slices.SortStableFunc(flat, func(j, k int) int { return cmp.Compare(effect(j), effect(k)) })
	level = len(flat) == len(a.diagonal)
	var plateaus []int
	for k, j := range flat {
		switch {
		case k >= mostAlone:
			plateaus = append(plateaus, j)
		case a.isBowl(j):
			level = false
		default:
			plateaus = append(plateaus, j)
			a.searchPlateau([]int{j})
		}
	}
	if len(plateaus) > max(len(flat)-mostAlone, 1) {
		a.searchPlateau(plateaus)
	}
	return level
}

// isBowl reports whether parameter j keeps its curvature over a move of its own size, as on a plateau it does not.
func (a *audit) isBowl(j int) bool {
	const mostChange = 3
	if a.diagonal[j] == 0 || a.over() {
		return false
	}
	move := a.axis(j)
	if x := a.at.theta[j]; x != 0 {
		move[j] = a.inward(j, math.Copysign(a.size(j), -x))
	}
	rise := a.try(move, 1)
	change := (a.probe.grad[j] - a.at.grad[j]) / (a.probe.theta[j] - a.at.theta[j]) / a.diagonal[j]
	return rise < huge && change > 1.0/mostChange && change < mostChange
}

// searchPlateau moves some parameters to zero, both ways at random, and downhill both from here and from their start.
func (a *audit) searchPlateau(flat []int) {
	dim := len(a.start)
	back, zero, random := make([]float64, dim), make([]float64, dim), make([]float64, dim)
	for _, j := range flat {
		back[j], zero[j], random[j] = a.start[j]-a.at.theta[j], -a.at.theta[j], a.random()*cmp.Or(a.size(j), 1)
	}
	a.search(back, 1, 1)
	a.search(zero, 1, 1)
	a.searchBothWays(random, 1, widestPlateau)
	a.bisect(a.at, flat)
	if floats.Norm(back, 1) > 0 {
		restart := a.at.clone()
		for _, j := range flat {
			restart.theta[j] = a.start[j]
		}
		a.tryFrom(restart.theta, back, 0)
		a.bisect(a.probe.clone(), flat)
	}
}

// bisect moves some parameters downhill, to where the slope changes its sign. A slope that is
// far too small to show in F still points to a well, which a search by F alone would step over.
func (a *audit) bisect(from point, parameters []int) {
	const halvings = 20
	direction := make([]float64, len(a.start))
	for _, j := range parameters {
		if g := from.grad[j]; g != 0 {
			direction[j] = math.Copysign(cmp.Or(from.theta[j], 1), -g)
		}
	}
	if floats.Norm(direction, 1) == 0 {
		return
	}
	short, long, length := 0.0, math.Inf(1), 1.0
	for probes := 0; probes < halvings && length <= widestPlateau && !a.over(); probes++ {
		value := a.tryFrom(from.theta, direction, length)
		if value <= from.value+a.target && floats.Dot(a.probe.grad, direction) < 0 {
			short = length
		} else {
			long = length
		}
		length = min(growth*length, (short+long)/2)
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
