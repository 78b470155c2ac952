package quasi

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/loop"
)

// newton is a whole Hessian, measured now and then on a sample of the rows, and
// kept up to date in between by the BFGS formula.
type newton struct {
	*Solver
	scale   []float64 // the root of the Hessian's diagonal when it was measured
	matrix  []float64 // the Hessian of F as a function of scale·θ
	age     int       // steps since it was measured; −1 if it needs to be
	trusted bool      // it was measured exactly, and was convex
	allRows bool      // a sample has proved too few
}

func newNewton(s *Solver) *newton {
	dim := s.problem.Dim
	return &newton{Solver: s, scale: make([]float64, dim), matrix: make([]float64, dim*dim), age: -1}
}

func (m *newton) propose(step []float64, target float64) (gap float64, err error) {
	p := m.problem
	for {
		if m.age < 0 || float64(m.age) > max(8, hessianPasses(p)/2) {
			if err := m.refresh(); err != nil {
				return 0, err
			}
		}
		// The gain that the model predicts is the gap, if the model is right. With
		// convex terms, a sample of one row in k overstates the curvature by at most k.
		gain := m.minimise(step)
		if gap = 10 * gain; !m.allRows {
			gap *= float64(p.Total) / float64(hessianRows(p))
		}
		if m.belowRounding(step) {
			gap = 0
		}
		switch cornered := gain == 0 && !p.Penalty.Smooth(); {
		case m.age == 0 && m.trusted && 10*gap <= target, cornered:
			return gap, p.Env.Ctx.Err()
		case 10*gap > target || m.age > 0 && !m.trusted && m.age < 4:
			return math.NaN(), p.Env.Ctx.Err()
		case m.age > 0:
			m.age = -1
		case !m.allRows && hessianRows(p) < p.Total:
			m.age, m.allRows = -1, true
		default:
			return math.NaN(), p.Env.Ctx.Err()
		}
	}
}

// belowRounding reports whether the step is lost in the last digits of θ.
func (m *newton) belowRounding(step []float64) bool {
	var move, size float64
	for j, scale := range m.scale {
		move, size = max(move, math.Abs(step[j])*scale), max(size, math.Abs(m.at.theta[j])*scale)
	}
	return move <= 1e-14*size
}

func (m *newton) refresh() error {
	exact, err := m.measure(fine)
	if err == nil && !exact {
		_, err = m.measure(coarse)
	}
	if err == nil {
		m.age, m.trusted = 0, m.makeConvex(1e-11) <= 2e-6 && exact
	}
	return err
}

// makeConvex adds the least of ridge, 10·ridge and so on to the diagonal that makes
// the matrix positive definite, and returns that.
func (m *newton) makeConvex(ridge float64) float64 {
	dim := m.problem.Dim
	var cholesky mat.Cholesky
	for added := 0.0; ; ridge *= 10 {
		for j := range dim {
			m.matrix[j*dim+j] += ridge - added
		}
		if added = ridge; cholesky.Factorize(mat.NewSymDense(dim, m.matrix)) || ridge > 1e160 || m.problem.Env.Ctx.Err() != nil {
			return ridge
		}
	}
}

func (m *newton) confine(theta []float64) { m.problem.Penalty.Prox(theta, 0, nil) }

func (m *newton) learn(s, y []float64) {
	m.age++
	floats.Mul(s, m.scale)
	floats.Div(y, m.scale)
	dim := len(s)
	hs := make([]float64, dim)
	for j := range hs {
		hs[j] = floats.Dot(m.matrix[j*dim:][:dim], s)
	}
	sy, shs := floats.Dot(s, y), floats.Dot(s, hs)
	if !(sy > 1e-8*shs && shs > 0 && floats.Dot(y, y)/sy < 1e100) {
		return
	}
	for j := range dim {
		floats.AddScaled(m.matrix[j*dim:][:dim], y[j]/sy, y)
		floats.AddScaled(m.matrix[j*dim:][:dim], -hs[j]/shs, hs)
	}
}

func (m *newton) reset() bool {
	learnt := m.age > 0
	m.age = -1
	return learnt
}

func (m *newton) state() loop.State {
	return loop.State{"scale": m.scale, "matrix": m.matrix, "age": &m.age, "trusted": &m.trusted, "allRows": &m.allRows}
}
