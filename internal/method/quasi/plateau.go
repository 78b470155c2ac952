package quasi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// widestPlateau is how far one is searched, in sizes of the parameter.
const widestPlateau = 1e4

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
