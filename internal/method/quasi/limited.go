package quasi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// limited is L-BFGS (Liu and Nocedal, 1989), kept within the bounds and within one
// orthant of an L1 penalty (Andrew and Gao, 2007). Under a projection it keeps no
// pairs, and is projected gradient descent.
type limited struct {
	*Solver
	s, y  []float64 // the last few steps and their changes of the gradient, oldest first
	slope []float64 // downhill, at the current point

	// There are two guesses at the Hessian's diagonal, each up to a factor: ones, and
	// the spread of the rows' gradients. The one that fits the pairs better is used.
	spread  []float64
	factors [2]float64 // that fit each to the last pair; 0 before there is one
	lead    float64    // how much better the spread has fitted
}

const pairs = 10

func newLimited(s *Solver) *limited {
	return &limited{Solver: s, slope: make([]float64, s.problem.Dim)}
}

func (m *limited) propose(step []float64, target float64) (gap float64, err error) {
	p, at := m.problem, &m.at
	if len(m.spread) == 0 {
		if err := m.measureSpread(); err != nil {
			return 0, err
		}
	}
	for j, g := range at.grad {
		m.slope[j] = downhill(&p.Penalty, j, at.theta[j], g)
	}
	if m.factors[0] == 0 { // a step that would use up a hundredth of F
		for guess := range m.factors {
			m.factors[guess] = 0.01 * cmp.Or(math.Abs(at.value), 1) / cmp.Or(m.weighted(guess, m.slope, -1), 1)
		}
	}
	m.direction(step)

	// L-BFGS's own estimate of the gap can be wrong by many digits, so this rests on
	// the gradient: the gap is at most the gain of a diagonal step times the condition
	// number, for which it allows 10⁹.
	gain := max(m.factors[0]*m.weighted(0, m.slope, -1), m.factors[1]*m.weighted(1, m.slope, -1)) / 2
	if p.Penalty.Project != nil {
		m.confine(floats.AddTo(m.slope, at.theta, step))
		gain = math.Pow(floats.Distance(m.slope, at.theta, 2), 2) / m.factors[0] / 2
	}
	if gap = 1e9 * gain; gain <= 1e-14*math.Abs(at.value) { // F can show no less
		gap = min(gap, target)
	}
	if gap > target {
		return math.NaN(), nil
	}
	return gap, nil
}

// direction is the two-loop recursion, on the parameters that are free to move.
func (m *limited) direction(step []float64) {
	dim := len(step)
	free := slices.Repeat([]float64{1}, dim)
	if !m.problem.Penalty.Smooth() {
		for j, slope := range m.slope {
			if slope == 0 {
				free[j] = 0
			}
		}
	}
	floats.ScaleTo(step, -1, m.slope)
	n, masked := len(m.s)/dim, make([]float64, dim)
	var alpha, sy [pairs]float64
	for k := n - 1; k >= 0; k-- {
		s, y := m.s[k*dim:][:dim], floats.MulTo(masked, m.y[k*dim:][:dim], free)
		if sy[k] = simd.Dot(s, y); sy[k] > 0 {
			alpha[k] = simd.Dot(s, step) / sy[k]
			simd.Axpy(-alpha[k], y, step)
		}
	}
	if m.lead > 0 {
		floats.Div(step, m.spread)
		simd.Scale(m.factors[1], step)
	} else {
		simd.Scale(m.factors[0], step)
	}
	for k := range n {
		if sy[k] > 0 {
			simd.Axpy(alpha[k]-simd.Dot(m.y[k*dim:][:dim], step)/sy[k], floats.MulTo(masked, m.s[k*dim:][:dim], free), step)
		}
	}
}

// weighted returns Σ xⱼ²·dⱼ, or Σ xⱼ²/dⱼ if power is negative, for a guess d at the diagonal.
func (m *limited) weighted(guess int, x []float64, power int) (sum float64) {
	if guess == 0 {
		return simd.Dot(x, x)
	}
	for j, d := range m.spread {
		if power < 0 {
			d = 1 / d
		}
		sum += x[j] * x[j] * d
	}
	return sum
}

// measureSpread sums the squared gradients of a few interleaved parts of the rows.
func (m *limited) measureSpread() error {
	const parts = 16
	p := m.problem
	spread, grad := make([]float64, p.Dim), make([]float64, p.Dim)
	for part := range parts {
		var rows []int
		for i := part; i < p.Rows; i += parts {
			rows = append(rows, i)
		}
		clear(grad)
		p.Add(grad, m.at.theta, rows, 0, true)
		floats.Add(spread, floats.MulTo(grad, grad, grad))
	}
	if err := p.Env.Ctx.Err(); err != nil {
		return err
	}
	if err := p.Env.Group.Sum(spread); err != nil {
		return err
	}
	floats.Scale(1/(2*cmp.Or(math.Abs(m.at.value), 1)*float64(p.Total)), spread)
	mean := cmp.Or(floats.Sum(spread)/float64(p.Dim), 1)
	for j := range spread {
		spread[j] = cmp.Or(spread[j]+weight(p.Penalty.L2, j), mean)
	}
	m.spread, m.passes = spread, m.passes+1
	return nil
}

func (m *limited) confine(theta []float64) {
	for j, l1 := range m.problem.Penalty.L1 {
		if side := cmp.Or(m.at.theta[j], -m.slope[j]); l1 > 0 && theta[j]*side <= 0 {
			theta[j] = 0
		}
	}
	m.problem.Penalty.Prox(theta, 0, nil)
}

func (m *limited) learn(s, y []float64) {
	sy := simd.Dot(s, y)
	if !(sy > 0) {
		return
	}
	var misfit [2]float64
	for guess := range m.factors {
		yy := m.weighted(guess, y, -1)
		m.factors[guess], misfit[guess] = sy/yy, math.Log(yy/sy*m.weighted(guess, s, 1)/sy)
	}
	if m.problem.Penalty.Project != nil {
		return
	}
	if m.lead = 0.9*m.lead + misfit[0] - misfit[1]; len(m.s) == pairs*len(s) {
		m.s, m.y = slices.Delete(m.s, 0, len(s)), slices.Delete(m.y, 0, len(s))
	}
	m.s, m.y = append(m.s, s...), append(m.y, y...)
}

func (m *limited) reset() bool {
	had := len(m.s) > 0
	m.s, m.y, m.spread = m.s[:0], m.y[:0], nil
	return had
}

func (m *limited) state() loop.State {
	return loop.State{"s": &m.s, "y": &m.y, "spread": &m.spread, "factors": m.factors[:], "lead": &m.lead}
}
