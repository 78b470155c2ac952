package quasi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
)

// searchValleys solves Newton's equation for a slope by conjugate gradients, and searches along
// each direction and along the solution. Each curvature is measured over the distance at which
// F shows it, so this sees valleys that are too flat for a Hessian. A random slope leads to the
// directions of least curvature, and so off a saddle. It reports whether it has solved the equation.
func (a *audit) searchValleys(slope []float64) (solved bool) {
	const farthest = 1e12 // times the model's distance: rounding bends any valley before that
	rounds := 20          // conjugate gradients find the ends of the spectrum first
	if Small(a.problem) && !a.hasHessian() {
		rounds = max(rounds, int(hessianPasses(a.problem)/4)) // of about two passes each, which may spare a Hessian
	}
	var pairs dense.Pairs
	dim, free := len(slope), a.free()
	residual, direction, solution := floats.MulTo(slope, slope, free), make([]float64, dim), make([]float64, dim)
	for round := 0; round < rounds && !a.over(); round++ {
		floats.ScaleTo(direction, -1, residual)
		pairs.Solve(direction, free, a.solve)
		gain := -floats.Dot(direction, residual) / 2
		solved = round > 0 && a.doubt*gain <= a.target
		if solved {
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
	return solved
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

// searchSaddle looks for a direction in which F bends down. Conjugate gradients that meet only upward
// curvature never shrink a slope along such a direction, so there is none if they use up a random slope.
func (a *audit) searchSaddle() {
	if a.concave {
		a.searchBothWays(a.weakest, math.Sqrt(a.target), huge)
	}
	if !a.hasHessian() {
		solved := a.searchValleys(a.randomSlope())
		a.bendsUp = solved && !slices.Contains(a.diagonal, 0) // the slope leaves out a flat parameter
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
