package quasi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/loop"
)

// newton is a whole Hessian, measured now and then on a sample of the rows, and
// kept up to date in between by the BFGS formula.
type newton struct {
	*Solver
	scale    []float64    // the root of the Hessian's diagonal when it was measured
	hessian  dense.Matrix // of F as a function of scale·θ
	diagonal []float64    // the size of the diagonal as measured; where it is zero, the scale is made up
	age      int          // steps since it was measured, or stale
	trusted  bool         // it was measured exactly, and was convex
	kinked   bool         // it could not be measured exactly
	least    float64      // its least eigenvalue then
	allRows  bool         // a sample has proved too few
}

const (
	stale     = -1 // the age of a Hessian that needs to be measured
	leastLife = 8  // the steps that even a cheap Hessian serves for
	retryAge  = 4  // and those before one that was not trusted gets another chance
	margin    = 10 // for the model's error: of the gap over the gain, and again of the target over the gap

	leastRidge  = 1e-11 // above the rounding error of a Cholesky factor
	convexRidge = 2e-6  // the error of fine differences explains a ridge up to this

	// An eigenvalue below resolved may be zero for all that differences can tell,
	// and then a condition number of up to singularCondition is allowed for.
	resolved, singularCondition = 1e-8, 1e11

	// BFGS passes over a step that showed less than flattest times the model's
	// curvature, or more than steepest in all: the matrix would be singular, or overflow.
	flattest = 1e-8
	steepest = 1e100
)

func newNewton(s *Solver) *newton {
	dim := s.problem.Dim
	return &newton{Solver: s, scale: make([]float64, dim), diagonal: make([]float64, dim), hessian: dense.NewMatrix(dim), age: stale}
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
		gap, fresh := margin*best.Gap(), m.age == 0
		cornered := best.Gap() == 0 && !p.Penalty.Smooth() // the penalty holds every parameter, whatever the Hessian
		switch {
		case !cornered && !m.onFloor(target):
			return math.NaN(), nil
		case cornered, fresh && m.trusted && margin*gap <= target:
			return gap, nil
		case margin*gap > target:
			return math.NaN(), nil
		case !fresh && (m.trusted || m.age >= retryAge):
			m.age = stale
		case fresh && m.thinning() > 1:
			m.useAllRows()
		default:
			return math.NaN(), nil
		}
	}
}

// onFloor reports whether the gradient is small enough to believe the least eigenvalue. On the side of
// a bent valley, the slope makes a curvature of about its own size along the valley, however flat that is.
func (m *newton) onFloor(target float64) bool {
	gain := m.diagonalGain(m.diagonal)
	return margin*math.Sqrt(gain/m.height()) <= m.least || singularCondition*gain <= target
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

// thinning returns the k of a Hessian on one row in k. With convex terms, it overstates the curvature by at most that.
func (m *newton) thinning() float64 {
	if m.allRows {
		return 1
	}
	return float64(m.problem.Total) / float64(hessianRows(m.problem))
}

func (m *newton) useAllRows() { m.age, m.allRows = stale, true }

// refresh measures the Hessian, and adds the ridge that makes it positive definite.
func (m *newton) refresh() error {
	exact, err := m.measure(fine)
	if err == nil && !exact {
		_, err = m.measure(coarse)
	}
	if err != nil {
		return err
	}
	measured := slices.Clone(m.hessian.Data)
	factor, ridge, err := dense.FactorizeWithRidge(m.problem.Env.Ctx, m.hessian, leastRidge)
	if free := m.free(); err == nil && ridge > convexRidge && slices.Contains(free, 0) {
		copy(m.hessian.Data, measured)
		decouple(m.hessian, free) // F need not be convex in the parameters that are held
		factor, ridge, err = dense.FactorizeWithRidge(m.problem.Env.Ctx, m.hessian, leastRidge)
	}
	if err != nil {
		return err
	}
	m.age, m.trusted = 0, exact && ridge <= convexRidge
	m.kinked = !exact
	m.least = leastEigenvalue(factor, m.hessian.N)
	if ridge > convexRidge { // one that only just suffices would send the step far along a concave direction
		for j := range m.hessian.N {
			m.hessian.Row(j)[j] += ridge
		}
	}
	return nil
}

// leastEigenvalue estimates that of a factorised matrix, by inverse iteration.
func leastEigenvalue(factor *dense.Cholesky, n int) float64 {
	x := make([]float64, n)
	for j := range x {
		x[j] = random(uint64(j))
	}
	x = factor.Solve(x)
	return floats.Norm(x, 2) / floats.Norm(factor.Solve(x), 2)
}

// decouple gives a scaled Hessian the rows and columns of the identity where free is 0.
func decouple(h dense.Matrix, free []float64) {
	for j := range h.N {
		floats.Mul(h.Row(j), free)
		if free[j] == 0 {
			clear(h.Row(j))
			h.Row(j)[j] = 1
		}
	}
}

func (m *newton) curvature() (c curvature, err error) {
	if m.age == stale || m.age > 1 {
		if err := m.refresh(); err != nil {
			return c, err
		}
	}
	h := dense.Matrix{N: m.hessian.N, Data: slices.Clone(m.hessian.Data)}
	decouple(h, m.free())
	factor, _, err := dense.FactorizeWithRidge(m.problem.Env.Ctx, h, leastRidge)
	if err != nil {
		return c, err
	}
	c.diagonal = m.diagonal
	if m.thinning() > 1 {
		c.useAllRows = m.useAllRows
	}
	c.solve = func(x []float64) { floats.DivTo(x, factor.Solve(floats.DivTo(x, x, m.scale)), m.scale) }
	c.doubt = margin * max(convexRidge/m.least, m.thinning())
	side := math.Sqrt(m.diagonalGain(m.diagonal) / m.height()) // as in onFloor, but a valley may bend sharply
	if m.trusted && m.least > max(resolved, margin*margin*side) {
		return c, nil
	}
	c.doubt = singularCondition / leastRidge
	var eigen mat.EigenSym
	if eigen.Factorize(mat.NewSymDense(h.N, h.Data), true) {
		var vectors mat.Dense
		eigen.VectorsTo(&vectors)
		c.weakest = mat.Col(nil, 0, &vectors)
		floats.Div(c.weakest, m.scale)
		c.concave = !m.trusted
	}
	return c, nil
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

func (m *newton) rough() bool  { return m.kinked }
func (m *newton) learnt() bool { return m.age > 0 }
func (m *newton) reset()       { m.age = stale }

func (m *newton) state() loop.State {
	return loop.State{
		"diagonal": m.diagonal, "scale": m.scale, "matrix": m.hessian.Data,
		"age": &m.age, "trusted": &m.trusted,
		"kinked": &m.kinked, "least": &m.least,
		"allRows": &m.allRows,
	}
}
