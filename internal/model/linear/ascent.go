package linear

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// ascent is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013) on the
// multipliers of a kinked loss, one output at a time.
//
// It needs an L2 on every parameter. Where there is too little, it adds a proximal term: a pull
// towards an anchor, which then follows θ and so leaves the optimum where it is.
type ascent struct {
	*multipliers
	proximity float64   // that term's weight; at 1, a row's step moves its own z by about a typical residual
	variance  []float64 // each column's mean square about its centre

	output      int
	coordinates []coordinate // the intercept of the centred columns, then each column
}

// A coordinate is one parameter. Its v is the pull of the multipliers and the anchor, from which theta follows.
type coordinate struct{ theta, v, inverseCurvature, centre, anchor float64 }

// pull adds to v.
func (c *coordinate) pull(by, l1 float64) {
	c.v += by
	if l1 > 0 {
		c.theta = objective.Shrink(c.v, l1) * c.inverseCurvature
	} else {
		c.theta = c.v * c.inverseCurvature
	}
}

const (
	firstProximity     = 0.01 // light, since adaptProximity soon corrects it
	interceptProximity = 20   // makes the intercept a twentieth of a typical row's squared norm
	ascentRounds       = 3    // in a step, which ends with a pass that only evaluates
	ascentSteps        = 2000 // the most, where no Hessian can be formed
	ascentTrial        = 20   // steps, after which F must be back below
	mostRise           = 1e3  // so many times the null model's
	ascentStepsNoL2    = 50   // without an L2 it is slow to meet the dual's constraints
)

// pays reports whether the next step should be one of dual ascent, which is
// tried for about as long as Newton's method would take. Ranks that each moved θ
// by their own rows would work against each other, so a cluster does without it.
func (a *ascent) pays() bool {
	cost, limit := a.newton.direct.cost(a.X.Cols), float64(ascentSteps)
	if a.L2 == 0 {
		limit = ascentStepsNoL2
	}
	if astray := a.steps > ascentTrial && a.at.exact > mostRise*a.residual; astray || a.sharpness > 0 {
		return false
	}
	return a.env.Group == nil && a.X.Cols > 0 && cost > cheapPasses && float64(a.steps) < min(2*cost, limit)
}

// iterate runs a few rounds on each output, and evaluates the result.
func (a *ascent) iterate() {
	if a.variance == nil {
		a.findVariance()
	}
	random := rand.New(rand.NewPCG(loop.Hash(a.env.Seed), uint64(a.steps)))
	theta, before := make([]float64, a.dim()), slices.Clone(a.alpha)
	var primal, dual float64 // the squared distances that θ and the multipliers move
	for k := range a.Outputs {
		rowNorm := a.startOutput(k)
		for round := range ascentRounds {
			if round > 0 {
				a.moveAnchors()
			}
			a.round(random)
		}
		theta[k] = a.coordinates[0].theta
		for j, c := range a.coordinates[1:] {
			a.column(theta, j)[k] = c.theta
			theta[k] -= c.centre * c.theta
			if change := c.theta - a.column(a.at.theta, j)[k]; c.inverseCurvature > 0 {
				primal += change * change / c.inverseCurvature
			}
		}
		for i := range a.Y {
			change := a.Weight(i) / a.n * (a.alpha[i*a.Outputs+k] - before[i*a.Outputs+k])
			dual += change * change * rowNorm
		}
	}
	if a.err == nil {
		a.adaptProximity(primal, dual)
		copy(a.at.theta, theta)
		a.evaluate(a.at)
	}
}

// adaptProximity balances the residuals: the anchors pull harder while the multipliers move more than θ, and the reverse.
func (a *ascent) adaptProximity(primal, dual float64) {
	const (
		ratio      = 10   // of the two, that is aimed for
		gentleness = 0.25 // the power of the miss that is corrected, as one step's distances are noisy
		most       = 2.0  // the largest factor of change
	)
	if change := math.Pow(dual/(ratio*primal), gentleness); change > 0 && a.steps > 1 {
		a.proximity = min(a.proximity*min(max(change, 1/most), most), 1)
	}
}

func (a *ascent) findVariance() {
	a.variance = make([]float64, a.X.Cols)
	a.reduce(a.variance, len(a.Y), a.stored, func(sum []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			a.addSquares(sum, i, a.Weight(i))
		}
	})
}

// startOutput sets the coordinates and their anchors to the current point. It returns
// a typical row's squared norm, Σ x²·inverseCurvature.
func (a *ascent) startOutput(k int) (rowNorm float64) {
	const leastNorm = 1e-100 // if every column is constant
	a.output, a.coordinates = k, resize(a.coordinates, 1+a.X.Cols)
	weight := a.proximity * float64(a.X.Cols) / a.n / a.residual
	intercept, slope := a.at.theta[k], a.at.grad[k]
	for j, centre := range a.centre {
		theta, c := a.column(a.at.theta, j)[k], &a.coordinates[1+j]
		intercept += centre * theta
		*c = coordinate{centre: centre}
		if a.variance[j] > 0 && !a.holds(j) { // a constant column is left to the intercept
			curvature := max(a.L2, weight*a.variance[j])
			c.inverseCurvature, c.anchor = 1/curvature, theta
			c.pull(curvature*theta-a.column(a.at.grad, j)[k]+centre*slope, a.L1)
			rowNorm += a.variance[j] / curvature
		}
	}
	if a.Intercept {
		curvature := interceptProximity / max(rowNorm, leastNorm)
		a.coordinates[0] = coordinate{inverseCurvature: 1 / curvature, anchor: intercept}
		a.coordinates[0].pull(curvature*intercept-slope, 0)
	}
	return rowNorm
}

// moveAnchors moves them up to θ.
func (a *ascent) moveAnchors() {
	var l1, l2 float64 // the intercept, which comes first, has neither
	for j := range a.coordinates {
		if c := &a.coordinates[j]; c.inverseCurvature > 0 {
			moved := c.theta - c.anchor
			c.anchor = c.theta
			c.pull((1/c.inverseCurvature-l2)*moved, l1)
		}
		l1, l2 = a.L1, a.L2
	}
}

// round visits all rows, and then spends as long again on those that keep changing,
// as most rest at a bound.
func (a *ascent) round(random *rand.Rand) {
	for rows, visits := dense.Sequence[int](len(a.Y)), 0; len(rows) > 0 && visits < 2*len(a.Y) && a.err == nil; {
		visits += len(rows)
		a.passes += float64(len(rows)) / a.n / float64(a.Outputs)
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		changed := rows[:0]
		for r, i := range rows {
			if r%blockRows == 0 && a.env.Ctx.Err() != nil {
				a.fail(a.env.Ctx.Err())
				return
			}
			if change := a.visit(i); change != 0 {
				changed = append(changed, i)
			}
		}
		rows = changed
	}
}

// visit maximises over row i's multiplier, and returns its weighted change.
func (a *ascent) visit(i int) (change float64) {
	p, intercept, columns := &a.Problem, &a.coordinates[0], a.coordinates[1:]
	z, norm := intercept.theta+p.offset(i), intercept.inverseCurvature
	for j, x := range p.X.Entries(i) {
		c := &columns[j]
		x -= c.centre
		z += x * c.theta
		norm += x * x * c.inverseCurvature
	}
	weight, alpha := p.Weight(i)/a.n, &a.alpha[i*p.Outputs+a.output]
	slope, _ := smoothSlope(p.Loss.kinked.Shape(p.target(i, a.output)), z, *alpha, 1/max(weight*norm, leastWidth))
	change = weight * (slope - *alpha)
	*alpha = slope
	if change == 0 {
		return 0
	}
	intercept.pull(-change, 0)
	l1 := p.L1
	for j, x := range p.X.Entries(i) {
		c := &columns[j]
		c.pull(-change*(x-c.centre), l1)
	}
	return change
}
