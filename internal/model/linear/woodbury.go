package linear

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// rowEquations solves the normal equations of data with more columns than rows, for one output. By Woodbury's
// identity that takes a factor of the rows' products, and two passes. A few columns may be free, with no ridge.
type rowEquations struct {
	*shard
	inverse  []float64    // of each column's ridge; zero for a free one, and for one that an infinite ridge holds
	products dense.Matrix // X·diag(inverse)·Xᵀ, in the lower triangle
	columns  table.Table  // a sparse X with each column as a row; empty until it is needed
}

// rowsServe reports whether the data suit rowEquations, given which coefficients will have a ridge.
func (s *shard) rowsServe(ridged func(at int) bool) bool {
	const mostFree = 0.25 // of the rows
	if s.X.Cols <= len(s.Y) || s.env.Group != nil {
		return false
	}
	free := 0.0
	for j := range s.X.Cols {
		if !ridged((1 + j) * s.Outputs) {
			free++
		}
	}
	return free <= mostFree*s.size
}

// productsCost returns the time of the rows' products, roughly in cycles.
func (s *shard) productsCost() (cycles float64) {
	if s.X.Sparse == nil {
		return s.size * (s.size + strip) * s.stored / 24
	}
	counts := make([]float64, s.X.Cols)
	_, indices, _ := s.X.Sparse.Raw()
	for _, j := range indices {
		counts[j]++
	}
	return simd.Dot(counts, counts)
}

// setRidges makes the products those of these ridges, unless they are already.
func (e *rowEquations) setRidges(ridges []float64) {
	inverse := make([]float64, len(ridges))
	for j, ridge := range ridges {
		if ridge > 0 {
			inverse[j] = 1 / ridge
		}
	}
	if slices.Equal(inverse, e.inverse) {
		return
	}
	n := len(e.Y)
	e.inverse, e.products = inverse, dense.Matrix{N: n, Data: resize(e.products.Data, n*n)}
	clear(e.products.Data)
	e.passes++
	if e.X.Sparse != nil {
		e.multiplySparseRows()
	} else {
		e.multiplyDenseRows()
	}
}

func (e *rowEquations) multiplySparseRows() {
	if e.columns.Rows == 0 {
		e.columns = table.Of(e.X.Matrix().T())
	}
	for j := 0; j < e.X.Cols && e.env.Ctx.Err() == nil; j++ {
		rows, values := e.columns.Stored(j)
		simd.AddOuterLower(e.products.Data, e.products.N, e.inverse[j], values, rows)
	}
}

func (e *rowEquations) multiplyDenseRows() {
	const depth, width = 128, 32 // of the pieces of the product, which suit its tiles and the cache
	const stride = depth + 8     // keeps the rows in different sets of the cache
	n, rows := len(e.Y), dense.Sequence[int](len(e.Y))
	scaled, gains, zeros := make([]float64, n*stride), make([]float64, depth), make([]float64, depth)
	for j := 0; j < e.X.Cols && e.err == nil; j += depth {
		cols := min(depth, e.X.Cols-j)
		for a := range cols {
			gains[a] = math.Sqrt(e.inverse[j+a])
		}
		simd.Gather(scaled, stride, e.X.Data[j:], e.X.Stride, rows, n, zeros[:cols], gains[:cols])
		e.env.Pool.Run((n+width-1)/width, func(task, _ int) {
			i := task * width
			simd.Gemm(simd.TransB|simd.Add, n-i, min(width, n-i), cols,
				scaled[i*stride:], stride, scaled[i*stride:], stride, e.products.Data[i*n+i:], n)
		})
		e.fail(e.env.Ctx.Err())
	}
}

// factorise returns what solves (XᵀWX + D)·x = r in place, or nil if rounding defeats it. With u = W·X·x, the columns
// that have a ridge get D⁻¹(r − Xᵀu), where (W⁻¹ + X·D⁻¹·Xᵀ)·u is X·D⁻¹·r plus the predictors of the free columns.
// Those, which include the intercept, are set so that their own rows of Xᵀu equal r.
//
// Unless changes is nil, u is W·(X·x − changes), and a solution replaces them with X·x as u has it. A barrier needs
// that where W is huge: W·changes would cancel in r, and the rounding of X·x would spoil the dual's constraints.
func (e *rowEquations) factorise(weights, ridges, changes []float64) func(r []float64) {
	e.setRidges(ridges)
	solve := e.factoriseRows(weights)
	if solve == nil {
		return nil
	}
	places, free := e.freeColumns(ridges)
	solved := make([][]float64, len(free))
	for a, column := range free {
		solved[a] = solve(slices.Clone(column))
	}
	schur := e.factorWithRidge(len(free), epsilon, func(a int, row []float64) {
		for b := range row {
			row[b] = simd.Dot(free[a], solved[b])
		}
	})
	if schur == nil {
		return nil
	}
	inverse, z, x := e.inverse, make([]float64, len(weights)), make([]float64, e.X.Cols)
	return func(r []float64) {
		copy(x, r[1:])
		simd.Multiply(x, inverse)
		e.pass(nil, func(_ []float64, b block) { e.multiply(b, b.of(z, 1), e.rowsOf(b), nil, x) })
		simd.Axpy(-1, changes, z)
		u, rest := solve(z), pick(r, places)
		for a, column := range free {
			rest[a] -= simd.Dot(column, u)
		}
		rest = schur.Solve(rest)
		for a, amount := range rest {
			simd.Axpy(amount, solved[a], u)
		}
		for i := range changes {
			changes[i] += e.n * u[i] / max(weights[i], tiny)
		}
		e.pass(x, func(sum []float64, b block) { e.accumulate(b, nil, sum, e.rowsOf(b), b.of(u, 1)) })
		simd.Axpy(-e.n, x, r[1:])
		simd.Multiply(r[1:], inverse)
		for a, place := range places {
			r[place] = rest[a]
		}
	}
}

// factoriseRows returns what multiplies by the inverse of W⁻¹ + X·D⁻¹·Xᵀ, or nil. That overwrites its argument.
func (e *rowEquations) factoriseRows(weights []float64) func(x []float64) []float64 {
	roots, trace := make([]float64, len(weights)), 0.0
	for i, weight := range weights {
		roots[i] = math.Sqrt(weight / e.n)
		trace += weight / e.n * e.products.Row(i)[i]
	}
	if !(trace < worstCondition) && !e.Loss.Kinked() { // the identity would cancel; a barrier's steps are checked
		return nil
	}
	factor := e.factorWithRidge(len(roots), epsilon, func(i int, row []float64) {
		copy(row, e.products.Row(i))
		simd.Multiply(row, roots)
		simd.Scale(roots[i], row)
		row[i]++
	})
	if factor == nil {
		return nil
	}
	return func(x []float64) []float64 {
		simd.Multiply(x, roots)
		x = factor.Solve(x)
		simd.Multiply(x, roots)
		return x
	}
}

// freeColumns returns the places and the values of those with no ridge, after the intercept's if there is one.
func (e *rowEquations) freeColumns(ridges []float64) (places []int, values [][]float64) {
	if e.Intercept {
		places, values = []int{0}, [][]float64{repeatAfter(0, 1, len(e.Y))}
	}
	for j, ridge := range ridges {
		if ridge == 0 {
			places, values = append(places, 1+j), append(values, mat.Col(nil, j, e.X.Matrix()))
		}
	}
	return places, values
}

// byRows is the shape that rowEquations serve. Under an L2 the products never change.
type byRows struct {
	*metric
	equations *rowEquations
}

func (w byRows) cost() float64 {
	const steps = 6
	cycles := w.boundedCost(len(w.Y))
	if !w.taken {
		cycles += w.productsCost()
	}
	return cycles/w.passTime() + steps
}

func (w byRows) weigh() []float64 { return slices.Clone(w.at.curvature) }

func (w byRows) factorise(weights []float64) func(r []float64) {
	ridges := w.ridges()
	for j := 0; j < len(ridges) && w.rests(); j++ {
		if w.inverse[1+j] == 0 { // a bound holds it
			ridges[j] = math.Inf(1)
		}
	}
	return w.equations.factorise(weights, ridges, nil)
}
