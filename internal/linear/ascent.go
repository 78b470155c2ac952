package linear

import (
	"math"
	"math/rand/v2"

	"github.com/sgd/sgd/internal/loop"
)

// An ascent is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013)
// on one output of a kinked loss, whose multipliers are the dual variables.
//
// It needs an L2 on every parameter. Where there is too little, it adds a pull
// towards an anchor, which then follows θ and so leaves the optimum where it is.
type ascent struct {
	*Solver
	give float64
	output     int
	intercept  coordinate // of the centred columns
	parameters []coordinate
}

// A coordinate is one parameter, which is shrink(force, L1)·give.
type coordinate struct{ theta, force, give, centre, anchor float64 }

// ascending reports whether the next step should be one of dual ascent. That reads
// the rows one by one, and is tried for about as long as Newton's method would take.
func (s *Solver) ascending() bool {
	cost := s.directCost(s.X.Cols)
	return s.env.Group == nil && s.X.Cols > 0 && cost > 12 && float64(s.steps) < min(2*cost, 2000)
}

// ascend runs a few epochs on each output, and evaluates the result.
func (s *Solver) ascend() error {
	if s.spread == nil {
		s.findSpread()
	}
	random := rand.New(rand.NewPCG(s.env.Seed, loop.Hash(uint64(s.steps))))
	var primal, dual float64
	before := append([]float64(nil), s.kinks.multiplier...)
	for output := range s.Outputs {
		a := s.newAscent(output)
		for round := range int(Knob[12]) {
			if round > 0 {
				a.follow()
			}
			// Most rows rest at a bound, so the others get more visits.
			rows := sequence(len(s.Y))
			for visits := 0; visits < int(Knob[13])*len(s.Y) && len(rows) > 0; {
visits += len(rows)+16
				random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
				var err error
				if rows, err = a.epoch(rows); err != nil {
					return err
				}
			}
		}
		s.step[output] = a.intercept.theta
		for j, c := range a.parameters {
			s.step[(1+j)*s.Outputs+output] = c.theta
			s.step[output] -= c.centre * c.theta
			d := c.theta - s.at.theta[(1+j)*s.Outputs+output]
			primal += d * d / c.give
		}
		for i := range s.Y {
			d := s.Weight(i) / s.n * (s.kinks.multiplier[i*s.Outputs+output] - before[i*s.Outputs+output])
			dual += d * d * a.give
		}
	}
	if r := math.Pow(Knob[14]*dual/primal, 0.25); r > 0 && s.steps > 1 {
		s.effort *= min(max(r, 0.5), 2)
	}
	if Trace != nil { Trace("eff %.2g ratio %.2g", s.effort, dual/primal) }
	copy(s.at.theta, s.step)
	return s.evaluate(s.at)
}

// findSpread finds each column's mean square about its centre.
func (s *Solver) findSpread() {
	s.spread = make([]float64, s.X.Cols)
	for i := range s.Y {
		for j, v := range entries(&s.X, i) {
			s.spread[j] += s.Weight(i) / s.n * (v - s.centre[j]) * (v - s.centre[j])
		}
	}
}

func (s *Solver) newAscent(output int) *ascent {
	a := &ascent{Solver: s, output: output, parameters: make([]coordinate, s.X.Cols)}
	// With this stiffness, a row's step moves its own predictor by about a typical residual.
	stiffness := Knob[11] * s.effort * float64(s.X.Cols)/s.n / s.kinks.scale
	intercept, slope := s.at.theta[output], s.at.grad[output]
	for j, centre := range s.centre {
		at := (1+j)*s.Outputs + output
		theta, stiff := s.at.theta[at], max(s.L2, stiffness*s.spread[j], 1e-300)
		a.parameters[j] = coordinate{theta, stiff*theta - s.at.grad[at] + centre*slope, 1 / stiff, centre, theta}
		intercept += centre * theta
		a.give += s.spread[j] / stiff
	}
	if stiff := Knob[15] / a.give; s.Intercept {
		a.intercept = coordinate{intercept, stiff*intercept - slope, 1 / stiff, 0, intercept}
	}
	a.settle()
	return a
}

// settle sets θ from the forces.
func (a *ascent) settle() {
	for j := range a.parameters {
		c := &a.parameters[j]
		c.theta = shrink(c.force, a.L1) * c.give
	}
	a.intercept.theta = a.intercept.force * a.intercept.give
}

// epoch maximises over each row's multiplier in turn.
// It returns the rows that changed, in the memory of those given.
func (a *ascent) epoch(rows []int) ([]int, error) {
	changed := rows[:0]
	for r, i := range rows {
		if r%blockRows == 0 && a.env.Ctx.Err() != nil {
			return nil, a.env.Ctx.Err()
		}
		if a.visit(i) {
			changed = append(changed, i)
		}
	}
	*a.passes += float64(len(rows)) / a.n / float64(a.Outputs)
	return changed, nil
}

// follow moves the anchors up to θ.
func (a *ascent) follow() {
	for j := range a.parameters {
		c := &a.parameters[j]
		c.force, c.anchor = c.force+(1/c.give-a.L2)*(c.theta-c.anchor), c.theta
	}
	if c := &a.intercept; a.Intercept {
		c.force, c.anchor = c.force+(c.theta-c.anchor)/c.give, c.theta
	}
	a.settle()
}

// visit maximises over row i's multiplier, and reports whether that changed.
func (a *ascent) visit(i int) bool {
	z, give, weight := a.intercept.theta, a.intercept.give, a.Weight(i)/a.n
	if a.Offset != nil {
		z += a.Offset[i]
	}
	parameters, l1 := a.parameters, a.L1
	for j, v := range entries(&a.X, i) {
		c := &parameters[j]
		v -= c.centre
		z, give = z+v*c.theta, give+v*v*c.give
	}
	multiplier := &a.kinks.multiplier[i*a.Outputs+a.output]
	slope, _ := smoothSlope(a.kinks.loss.Shape(a.target(i, a.output)), z, *multiplier, 1/max(weight*give, 1e-300))
	change := weight * (slope - *multiplier)
	if *multiplier = slope; change == 0 {
		return false
	}
	a.intercept.force -= change
	a.intercept.theta = a.intercept.force * a.intercept.give
	for j, v := range entries(&a.X, i) {
		c := &parameters[j]
		c.force -= change * (v - c.centre)
		if c.theta = c.force * c.give; l1 > 0 {
			c.theta = math.Copysign(max(math.Abs(c.force)-l1, 0), c.force) * c.give
		}
	}
	return true
}
