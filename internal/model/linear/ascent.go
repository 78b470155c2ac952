package linear

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd/internal/loop"
)

// ascent is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), for a kinked
// loss or the logistic one. Each of its steps is a climb for each output, and then a pass that checks them.
//
// It needs an L2 on every parameter. Where there is too little, it adds a proximal term: a pull
// towards an anchor, which then follows θ and so leaves the optimum where it is.
type ascent struct {
	*dual
	proximity float64 // that term's weight; at 1, a row's step moves its own z by about a typical residual
	spent     float64 // passes

	climbs []climb // one for each worker
}

// stiff is the stiffness, in typical residuals, past which the proximal term pays.
const stiff = 8

// stiffness returns how far a typical row's z moves with its own multiplier, under the L2 alone.
// The rounds that ascent needs grow with it.
func (s *shard) stiffness() float64 {
	ones, norm := repeatAfter(0, 1, s.X.Cols), []float64{0}
	s.probe(norm, func(i int, weight float64) { norm[0] += weight * square(s.Weight(i)) * s.squaredDistance(i, ones) })
	return norm[0] / (s.L2 * s.n)
}

// ascentSuitsLogistic reports whether ascent is likely to beat Newton's method, though a round in random order takes
// the time of several passes. It does where each row has the indicators of many factors, whose dependences cost
// conjugate gradients several passes each, and θ is so long that no Hessian is formed and every pass misses the cache.
func (s *shard) ascentSuitsLogistic() bool {
	const manyFactors, mostStiffness = 16, 16
	binary, ridge := s.Loss.logistic && !s.Loss.shares && s.Outputs == 1, s.even() && s.L1 == 0 && s.L2 > 0
	if !binary || !ridge || s.env.Group != nil || s.index != nil || s.X.Sparse == nil || s.X.Cols < cachedValues {
		return false
	}
	var ones []float64 // in each of some rows: factors give all as many, where words do not
	s.probe(nil, func(i int, _ float64) {
		_, values := s.X.Stored(i)
		ones = append(ones, float64(floats.Count(func(v float64) bool { return v == 1 }, values)))
	})
	mean, variance := stat.MeanVariance(ones, nil)
	return mean >= manyFactors && variance < 1 && s.stiffness() < mostStiffness
}

// pays reports whether the next step should be one of ascent, which is tried for about as long as the next method
// would take. Ranks that each moved θ by their own rows would work against each other, so a cluster does without it.
func (a *ascent) pays() bool {
	const (
		mostSteps  = 2000 // where no Hessian can be formed
		noL2Steps  = 50   // without an L2 it is slow to meet the dual's constraints
		noL2Passes = 150  // that those steps take
		trial      = 20   // steps, after which the logistic loss must be solved, and any F be back below
		mostRise   = 1e3  // so many times the null model's

		leastRounds, mostRounds = 6, 100 // that are expected; the proximal term keeps wide data to the second
		visitCost               = 150    // cycles, beside the row's products
	)
	astray := a.steps > trial && a.at.exact > mostRise*a.residual
	switch {
	case a.env.Group != nil || a.X.Cols == 0 || !a.even() || astray || a.stalled():
		return false
	case !a.Loss.Kinked():
		return a.steps < trial
	case a.L2 == 0 && a.steps == 0:
		return math.IsInf(a.interior.cost(), 1) && a.multipliersCost() > noL2Passes
	case a.L2 == 0:
		return a.steps < noL2Steps
	}
	tallness := max(a.n/float64(a.X.Cols), 1)
	stiffness, passes := a.stiffness()/a.residual, 1+visitCost/a.passCost() // of a round
	if stiffness >= stiff {                                                 // the proximal term gives each column a gain of its own
		passes++
	}
	rounds := max(a.spent, leastRounds+min(2*stiffness, mostRounds*tallness))
	return a.steps < mostSteps && rounds*passes < a.interior.cost()
}

func (a *ascent) iterate() {
	const firstProximity = 0.1 // near the middle of what adaptProximity comes to
	if a.steps == 1 && a.Loss.Kinked() && !(a.stiffness() < stiff*a.residual) {
		a.proximity = firstProximity
	}
	gains, before := a.gains(), a.gap()
	a.climbs = resize(a.climbs, a.env.Pool.Size())
	theta, rounds := make([]float64, a.dim()), make([]float64, a.Outputs)
	a.env.Pool.Run(a.Outputs, func(k, worker int) {
		c := &a.climbs[worker]
		c.start(a, k, gains)
		rounds[k] = c.run(rand.NewPCG(loop.Key(a.env.Seed, k), uint64(a.steps)))
		c.finish(theta)
	})
	a.fail(a.env.Ctx.Err())
	if a.err != nil {
		return
	}
	passes := stat.Mean(rounds, nil)
	a.passes, a.spent = a.passes+passes, a.spent+passes+1
	copy(a.at.theta, theta)
	a.evaluate(a.at)
	a.adaptProximity()
	if a.at.excess <= a.target() {
		a.raiseBound(a.alpha)
	}
	if a.converged && a.gap() >= before {
		a.idleSteps++
	}
}

// gains returns the inverse of each coefficient's curvature in the L2 and the proximal term, or zero if it cannot move.
func (a *ascent) gains() []float64 {
	gains := slices.Repeat([]float64{1 / a.L2}, a.X.Cols)
	if a.proximity > 0 {
		weight := a.proximity * float64(a.X.Cols) / a.n / a.residual
		for j, variance := range a.spreads().squared {
			gains[j] = 0 // a constant column is left to the intercept
			if variance > 0 {
				gains[j] = 1 / max(a.L2, weight*variance)
			}
		}
	}
	for _, j := range a.held {
		gains[j] = 0
	}
	return gains
}

// adaptProximity keeps the anchors' pull in proportion to F, as θ must go farther the better the rows can be fitted.
// Once the rows are solved, what is left of the gap is that pull itself, which then fades.
func (a *ascent) adaptProximity() {
	const atNull, change = 0.8, 2 // the proximity where F is the null model's, and its factor of change in a step
	if a.at.excess <= a.target()/2 {
		a.proximity /= change
	} else {
		a.proximity = min(change*a.proximity, atNull*min(a.at.exact/(a.residual*float64(a.Outputs)), 1))
	}
}

func (a *ascent) State() loop.State { return loop.State{"proximity": &a.proximity, "spent": &a.spent} }
