package linear

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd/internal/loop"
)

// An ascent is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013)
// on one output of a kinked loss, whose multipliers are the dual variables.
//
// It needs an L2 on every parameter. Where there is too little, it adds a pull
// towards an anchor, which then follows θ and so leaves the optimum where it is.
type ascent struct {
	*Solver
	output      int
	coordinates []coordinate // the intercept of the centred columns, then each column
	give        float64      // of a typical row's predictor
}

// A coordinate is one parameter, which is shrink(force, L1)·give.
type coordinate struct{ theta, force, give, centre, anchor float64 }

// ascending reports whether the next step should be one of dual ascent, which is
// tried for about as long as Newton's method would take. Ranks that each moved θ
// by their own rows would work against each other, so a cluster does without it.
func (s *Solver) ascending() bool {
	cost, limit := s.directCost(s.X.Cols), 2000.0
	if s.L2 == 0 { // then it is slow to meet the dual's constraints
		limit = 50
	}
	return s.env.Group == nil && s.X.Cols > 0 && cost > cheapPasses && float64(s.steps) < min(2*cost, limit)
}

// ascend runs a few rounds on each output, and evaluates the result.
func (s *Solver) ascend() error {
	if err := s.findSpread(); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(loop.Hash(s.env.Seed), uint64(s.steps)))
	before := slices.Clone(s.kinks.multiplier)
	var primal, dual float64
	for output := range s.Outputs {
		a := s.newAscent(output)
		for round := range 3 {
			if round > 0 {
				a.follow()
			}
			if err := a.round(random); err != nil {
				return err
			}
		}
		s.step[output] = a.coordinates[0].theta
		for j, c := range a.coordinates[1:] {
			at := (1+j)*s.Outputs + output
			s.step[at], s.step[output] = c.theta, s.step[output]-c.centre*c.theta
			if change := c.theta - s.at.theta[at]; c.give > 0 {
				primal += change * change / c.give
			}
		}
		for i := range s.Y {
			change := s.Weight(i) / s.n * (s.kinks.multiplier[i*s.Outputs+output] - before[i*s.Outputs+output])
			dual += change * change * a.give
		}
	}
	// The anchors are stiffened while the multipliers move more than θ, and the reverse.
	if balance := math.Pow(dual/(10*primal), 0.25); balance > 0 && s.steps > 1 {
		s.kinks.stiffness = min(s.kinks.stiffness*min(max(balance, 0.5), 2), 1)
	}
	copy(s.at.theta, s.step)
	return s.evaluate(s.at)
}

// findSpread finds each column's mean square about its centre, once.
func (s *Solver) findSpread() error {
	if s.kinks.spread != nil {
		return nil
	}
	s.kinks.spread = make([]float64, s.X.Cols)
	return s.sweep(s.kinks.spread, len(s.Y), s.stored, func(sum []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			for j, v := range entries(&s.X, i) {
				sum[j] += s.Weight(i) * (v - s.centre[j]) * (v - s.centre[j])
			}
		}
	})
}

// newAscent starts from the current point, with the anchors at its θ.
func (s *Solver) newAscent(output int) *ascent {
	a := &ascent{Solver: s, output: output, coordinates: make([]coordinate, 1+s.X.Cols)}
	// At a stiffness of 1, a row's step moves its own predictor by about a typical residual.
	stiffness := s.kinks.stiffness * float64(s.X.Cols) / s.n / s.kinks.scale
	intercept, slope := s.at.theta[output], s.at.grad[output]
	for j, centre := range s.centre {
		at := (1+j)*s.Outputs + output
		theta, stiff := s.at.theta[at], max(s.L2, stiffness*s.kinks.spread[j])
		if intercept += centre * theta; s.kinks.spread[j] == 0 { // a constant column is left to the intercept
			a.coordinates[1+j].centre = centre
			continue
		}
		a.coordinates[1+j] = coordinate{theta, stiff*theta - s.at.grad[at] + centre*slope, 1 / stiff, centre, theta}
		a.give += s.kinks.spread[j] / stiff
	}
	if stiff := 20 / max(a.give, 1e-100); s.Intercept {
		a.coordinates[0] = coordinate{intercept, stiff*intercept - slope, 1 / stiff, 0, intercept}
	}
	a.release()
	return a
}

// release sets θ from the forces.
func (a *ascent) release() {
	for j := range a.coordinates {
		c := &a.coordinates[j]
		if c.theta = c.force * c.give; j > 0 && a.L1 > 0 {
			c.theta = shrink(c.force, a.L1) * c.give
		}
	}
}

// follow moves the anchors up to θ.
func (a *ascent) follow() {
	for j := range a.coordinates {
		if c := &a.coordinates[j]; c.give > 0 {
			c.force, c.anchor = c.force+(1/c.give-a.L2*float64(min(j, 1)))*(c.theta-c.anchor), c.theta
		}
	}
	a.release()
}

// round visits all rows, and then spends as long again on those that keep changing,
// as most rest at a bound.
func (a *ascent) round(random *rand.Rand) error {
	for rows, visits := sequence(len(a.Y)), 0; len(rows) > 0 && visits < 2*len(a.Y); {
		visits += len(rows)
		*a.passes += float64(len(rows)) / a.n / float64(a.Outputs)
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		changed := rows[:0]
		for r, i := range rows {
			if r%blockRows == 0 && a.env.Ctx.Err() != nil {
				return a.env.Ctx.Err()
			}
			if a.visit(i) {
				changed = append(changed, i)
			}
		}
		rows = changed
	}
	return nil
}

// visit maximises over row i's multiplier, and reports whether that changed.
func (a *ascent) visit(i int) bool {
	intercept, columns, l1 := &a.coordinates[0], a.coordinates[1:], a.L1
	z, give, weight := intercept.theta, intercept.give, a.Weight(i)/a.n
	if a.Offset != nil {
		z += a.Offset[i]
	}
	for j, v := range entries(&a.X, i) {
		c := &columns[j]
		v -= c.centre
		z, give = z+v*c.theta, give+v*v*c.give
	}
	multiplier := &a.kinks.multiplier[i*a.Outputs+a.output]
	slope, _ := smoothSlope(a.kinks.loss.Shape(a.target(i, a.output)), z, *multiplier, 1/max(weight*give, 1e-250))
	change := weight * (slope - *multiplier)
	if *multiplier = slope; change == 0 {
		return false
	}
	intercept.force -= change
	intercept.theta = intercept.force * intercept.give
	for j, v := range entries(&a.X, i) {
		c := &columns[j]
		c.force -= change * (v - c.centre)
		if c.theta = c.force * c.give; l1 > 0 {
			c.theta = shrink(c.force, l1) * c.give
		}
	}
	return true
}
