package quasi

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/loop"
)

// newton is a whole Hessian, measured now and then on a sample of the rows, and
// kept up to date in between by the BFGS formula.
type newton struct {
	*Solver
	scale   []float64    // the root of the Hessian's diagonal when it was measured
	hessian dense.Matrix // of F as a function of scale·θ
	age     int          // steps since it was measured, or stale
	trusted bool         // it was measured exactly, and was convex
	allRows bool         // a sample has proved too few
}

const (
	stale     = -1 // the age of a Hessian that needs to be measured
	leastLife = 8  // the steps that even a cheap Hessian serves for
	retryAge  = 4  // and those before one that was not trusted gets another chance
	margin    = 10 // for the model's error: of the gap over the gain, and again of the target over the gap

	leastRidge  = 1e-11 // above the rounding error of a Cholesky factor
	convexRidge = 2e-6  // the error of fine differences explains a ridge up to this
	thetaDigits = 1e-14 // a move of a smaller share of θ is lost in rounding

	// BFGS passes over a step that showed less than flattest times the model's
	// curvature, or more than steepest in all: the matrix would be singular, or overflow.
	flattest = 1e-8
	steepest = 1e100
)

func newNewton(s *Solver) *newton {
	return &newton{Solver: s, scale: make([]float64, s.problem.Dim), hessian: dense.NewMatrix(s.problem.Dim), age: stale}
}

// propose vouches for a gap only by a fresh Hessian, so it measures one when the gap looks closed.
func (m *newton) propose(step []float64, target float64) (float64, error) {
	p := m.problem
	for {
		if m.age == stale || float64(m.age) > max(leastLife, hessianPasses(p)/2) {
			if err := m.refresh(); err != nil {
				return 0, err
			}
		}
		best, err := m.quadratic().Minimise(p.Env.Ctx)
		if err != nil {
			return 0, err
		}
		copy(step, best.D)
		gap, fresh := m.gap(best), m.age == 0
		cornered := best.Gap() == 0 && !p.Penalty.Smooth() // the penalty holds every parameter, whatever the Hessian
		switch {
		case cornered, fresh && m.trusted && margin*gap <= target:
			return gap, nil
		case margin*gap > target:
			return math.NaN(), nil
		case !fresh && (m.trusted || m.age >= retryAge):
			m.age = stale
		case fresh && !m.allRows && hessianRows(p) < p.Total:
			m.age, m.allRows = stale, true
		default:
			return math.NaN(), nil
		}
	}
}

// quadratic returns the model of F around θ, in θ's own units.
func (m *newton) quadratic() *dense.Quadratic {
	p := &m.problem.Penalty
	return &dense.Quadratic{
		H: m.unscaled(), X: m.at.theta, Grad: m.at.grad,
		L1: p.L1, Lower: p.Lower, Upper: p.Upper, Scale: m.height(),
	}
}

// unscaled returns the Hessian of F as a function of θ.
func (m *newton) unscaled() dense.Matrix {
	h := dense.NewMatrix(m.hessian.N)
	for j, scale := range m.scale {
		floats.MulTo(h.Row(j), m.hessian.Row(j), m.scale)
		floats.Scale(scale, h.Row(j))
	}
	return h
}

// height returns the size of F, which is never zero.
func (m *newton) height() float64 { return cmp.Or(math.Abs(m.at.value), math.Abs(m.first), 1) }

// gap returns the most that F − F* is, if the model is about right.
func (m *newton) gap(best dense.Step) float64 {
	var move, size float64
	for j, scale := range m.scale {
		move = max(move, math.Abs(best.D[j])*scale)
		size = max(size, math.Abs(m.at.theta[j])*scale)
	}
	if move <= thetaDigits*size {
		return 0
	}
	gap := margin * best.Gap()
	if !m.allRows { // with convex terms, a sample of one row in k overstates the curvature by at most k
		gap *= float64(m.problem.Total) / float64(hessianRows(m.problem))
	}
	return gap
}

// refresh measures the Hessian, and adds the ridge that makes it positive definite.
func (m *newton) refresh() error {
	exact, err := m.measure(fine)
	if err == nil && !exact {
		_, err = m.measure(coarse)
	}
	if err != nil {
		return err
	}
	_, ridge, err := dense.FactorizeWithRidge(m.problem.Env.Ctx, m.hessian, leastRidge)
	if err == nil {
		m.age, m.trusted = 0, exact && ridge <= convexRidge
	}
	return err
}

func (m *newton) confine(theta []float64) { m.problem.Penalty.Prox(theta, 0, nil) }

func (m *newton) learn(s, y []float64) {
	m.age++
	floats.Mul(s, m.scale)
	floats.Div(y, m.scale)
	if floats.Dot(y, y)/floats.Dot(s, y) < steepest {
		m.hessian.UpdateBFGS(s, y, flattest, math.Inf(1))
	}
}

func (m *newton) reset() bool {
	learnt := m.age > 0
	m.age = stale
	return learnt
}

func (m *newton) state() loop.State {
	return loop.State{"scale": m.scale, "matrix": m.hessian.Data, "age": &m.age, "trusted": &m.trusted, "allRows": &m.allRows}
}
