package quasi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// lbfgs is L-BFGS (Liu and Nocedal, 1989), kept within the bounds and within one
// orthant of an L1 penalty (Andrew and Gao, 2007). Under a projection it keeps no
// pairs, and is projected gradient descent.
type lbfgs struct {
	*Solver
	pairs    dense.Pairs
	steepest []float64 // the pseudo-gradient at the current point

	// There are two guesses D at the Hessian's diagonal, and the first inverse
	// Hessian is γ·D⁻¹ for the one that has fitted the pairs better.
	spread []float64  // of the rows' gradients, until the diagonal has been measured
	gamma  [2]float64 // that fits each guess to the last pair; 0 before the first step
	lead   float64    // how much better the spread has fitted
}

// The guesses at the diagonal.
const (
	byOnes = iota
	bySpread
)

const (
	memory    = 10    // pairs: the usual number, beyond which steps get little better
	slowSteps = 128   // from here on, the diagonal is measured whenever the steps have doubled
	leadDecay = 0.9   // so that the lead rests on about as many
	firstGain = 0.01  // the share of F that the first step aims at; the line search mends it
	condition = 1e9   // the largest condition number for which a gap holds
	leastGain = 1e-14 // as a share of F, which can show no less
)

func newLBFGS(s *Solver) *lbfgs { return &lbfgs{Solver: s, steepest: make([]float64, s.problem.Dim)} }

func (m *lbfgs) propose(step []float64, target float64) (float64, error) {
	if len(m.spread) == 0 {
		if err := m.measureSpread(); err != nil {
			return 0, err
		}
	}
	if m.steps >= slowSteps && m.steps&(m.steps-1) == 0 {
		if _, err := m.curvature(); err != nil {
			return 0, err
		}
	}
	for j := range m.steepest {
		m.steepest[j] = m.pseudoGradient(j)
	}
	if m.gamma[byOnes] == 0 {
		for guess := range m.gamma {
			m.gamma[guess] = firstGain * cmp.Or(math.Abs(m.at.value), 1) / cmp.Or(m.inverseForm(guess, m.steepest), 1)
		}
	}
	floats.ScaleTo(step, -1, m.steepest)
	m.pairs.Solve(step, m.moving(), m.precondition)

	// L-BFGS's own estimate of the gap can be wrong by many digits, so this rests on the
	// gradient: the gap is at most the gain of a diagonal step times the condition number.
	switch gain := m.plainGain(step); {
	case condition*gain <= target:
		return condition * gain, nil
	case gain <= leastGain*math.Abs(m.at.value):
		return target, nil
	}
	return math.NaN(), nil
}

// moving returns 1 for each parameter that the penalty lets move and 0 for the others, or nil for all.
func (m *lbfgs) moving() []float64 {
	if m.problem.Penalty.Smooth() {
		return nil
	}
	free := make([]float64, len(m.steepest))
	for j, slope := range m.steepest {
		if slope != 0 {
			free[j] = 1
		}
	}
	return free
}

// usesSpread reports which guess serves now. The pairs may favour the wrong one,
// so a slow run tries the other a quarter of the time, while that makes progress.
func (m *lbfgs) usesSpread() bool {
	if m.steps/slowSteps%4 == 3 && m.idleSteps == 0 && m.problem.Penalty.Project == nil {
		return m.lead <= 0
	}
	return m.lead > 0
}

// precondition multiplies x by the first inverse Hessian.
func (m *lbfgs) precondition(x []float64) {
	if m.usesSpread() {
		floats.Div(x, m.spread)
		simd.Scale(m.gamma[bySpread], x)
	} else {
		simd.Scale(m.gamma[byOnes], x)
	}
}

// plainGain returns what a step without the pairs promises. Under a projection, that is the step proposed.
func (m *lbfgs) plainGain(step []float64) float64 {
	if m.problem.Penalty.Project == nil {
		return max(m.gamma[byOnes]*m.inverseForm(byOnes, m.steepest), m.gamma[bySpread]*m.inverseForm(bySpread, m.steepest)) / 2
	}
	floats.AddTo(m.trial.theta, m.at.theta, step)
	m.confine(m.trial.theta)
	distance := floats.Distance(m.trial.theta, m.at.theta, 2)
	return distance * distance / m.gamma[byOnes] / 2
}

// form returns xᵀDx for a guess D, and inverseForm returns xᵀD⁻¹x.
func (m *lbfgs) form(guess int, x []float64) (sum float64) {
	if guess == byOnes {
		return simd.Dot(x, x)
	}
	for j, d := range m.spread {
		sum += x[j] * x[j] * d
	}
	return sum
}

func (m *lbfgs) inverseForm(guess int, x []float64) (sum float64) {
	if guess == byOnes {
		return simd.Dot(x, x)
	}
	for j, d := range m.spread {
		sum += x[j] * x[j] * (1 / d)
	}
	return sum
}

// measureSpread sums the squared gradients of a few interleaved parts of the rows.
func (m *lbfgs) measureSpread() error {
	const parts = 16 // enough for the size of each element, and each part costs O(dim)
	p := m.problem
	spread, grad := make([]float64, p.Dim), make([]float64, p.Dim)
	for part := range parts {
		var rows []int
		for i := part; i < p.Rows; i += parts {
			rows = append(rows, i)
		}
		clear(grad)
		p.Add(grad, m.at.theta, rows, 0, true)
		floats.Mul(grad, grad)
		floats.Add(spread, grad)
	}
	if err := p.Env.Ctx.Err(); err != nil {
		return err
	}
	if err := p.Env.Group.Sum(spread); err != nil {
		return err
	}
	floats.Scale(1/(2*cmp.Or(math.Abs(m.at.value), 1)*float64(p.Total)), spread) // for least squares, this gives the diagonal
	mean := cmp.Or(floats.Sum(spread)/float64(p.Dim), 1)
	for j := range spread {
		spread[j] = cmp.Or(spread[j]+m.l2(j), mean)
	}
	m.spread = spread
	m.passes++
	return nil
}

// curvature measures the diagonal, and keeps it as a guess.
func (m *lbfgs) curvature() (c curvature, err error) {
	if c.diagonal, err = m.equilibrate(); err != nil {
		return c, err
	}
	scales, free := slices.Clone(c.diagonal), m.free()
	for j, d := range scales {
		scales[j] = cmp.Or(d, m.height()/max(m.at.theta[j]*m.at.theta[j], 1))
	}
	c.solve = func(x []float64) {
		floats.Div(x, scales)
		floats.Mul(x, free)
	}
	if m.problem.Penalty.Project == nil {
		c.doubt, m.spread, m.gamma[bySpread] = condition, scales, 1
	}
	return c, nil
}

// equilibrate finds each parameter's own scale without the Hessian. It moves all of them
// at once with random signs, and adjusts the moves until each changes F alike. It returns the curvatures that they imply.
func (m *lbfgs) equilibrate() (diagonal []float64, err error) {
	const (
		rough, averaged = 7, 5 // rounds: each rough one halves the digits by which a move is off
		share           = 1e-4 // of F, by which the moves together change it
		mostChange      = 1e4  // of a move in one round
	)
	dim, t := m.problem.Dim, &m.trial
	level := share * m.height() / float64(dim)
	moves, diagonal := make([]float64, dim), make([]float64, dim)
	for j, x := range m.at.theta {
		moves[j] = fine * max(math.Abs(x), 1)
	}
	for round := range rough + averaged {
		for j, x := range m.at.theta {
			t.theta[j] = x + m.inward(j, math.Copysign(moves[j], random(uint64(round*dim+j))))
		}
		m.problem.Penalty.Prox(t.theta, 0, nil)
		if t.value, err = m.evaluate(t.grad, t.theta, nil); err != nil {
			return nil, err
		}
		if !finite(*t) {
			floats.Scale(1/mostChange, moves)
			continue
		}
		for j, x := range m.at.theta {
			response := math.Abs(t.grad[j] - m.at.grad[j])
			if round >= rough {
				diagonal[j] += response / moves[j] / averaged
				continue
			}
			moves[j] *= min(math.Sqrt(level/(response*moves[j])), mostChange)
			moves[j] = max(moves[j], leastMove*math.Abs(x))
			if response == 0 {
				moves[j] = min(moves[j], max(math.Abs(x), 1))
			}
		}
	}
	return diagonal, nil
}

func (m *lbfgs) confine(theta []float64) {
	for j, l1 := range m.problem.Penalty.L1 {
		if orthant := cmp.Or(m.at.theta[j], -m.steepest[j]); l1 > 0 && theta[j]*orthant <= 0 {
			theta[j] = 0
		}
	}
	m.problem.Penalty.Prox(theta, 0, nil)
}

func (m *lbfgs) learn(s, y []float64) {
	sy := simd.Dot(s, y)
	if !(sy > 0) {
		return
	}
	var misfit [2]float64 // zero if y is a multiple of Ds, and otherwise positive
	for guess := range m.gamma {
		yy := m.inverseForm(guess, y)
		m.gamma[guess] = sy / yy
		misfit[guess] = math.Log(yy / sy * m.form(guess, s) / sy)
	}
	if m.problem.Penalty.Project == nil {
		m.lead = leadDecay*m.lead + misfit[byOnes] - misfit[bySpread]
		m.pairs.Add(s, y, memory)
	}
}

func (m *lbfgs) rough() bool  { return false }
func (m *lbfgs) learnt() bool { return len(m.pairs.S) > 0 }
func (m *lbfgs) reset()       { m.pairs.Clear() }

func (m *lbfgs) state() loop.State {
	return loop.State{"s": &m.pairs.S, "y": &m.pairs.Y, "spread": &m.spread, "factors": m.gamma[:], "lead": &m.lead}
}
