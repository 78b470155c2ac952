package linear

import (
	"context"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A cholesky is LLᵀ = H for some rows and columns of a matrix that may be singular.
// A column that depends on earlier ones is left out, as R's lm does.
type cholesky struct {
	free    []int     // the rows and columns of H
	lower   []float64 // the rows of L below the diagonal, end to end
	inverse []float64 // of L's diagonal; zero for a column left out
	nulls   []null
}

// A null is a direction in which H is zero to within rounding.
type null struct {
	column int       // the one left out
	vector []float64 // as long as a row of H, and 1 in that column
	floor  float64   // the curvature along it is no more than this
}

// singular is the rounding error of a Gram matrix, relative to its diagonal.
const singular = 1e-13

func factorize(ctx context.Context, h matrix, free []int) (*cholesky, error) {
	n := len(free)
	c := &cholesky{free: free, lower: make([]float64, n*(n-1)/2), inverse: make([]float64, n)}
	for j, column := range free {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		l, source := c.row(j), h.row(column)
		for i := range l {
			l[i] = source[free[i]]
		}
		c.forward(l)
		pivot := source[column] - simd.Dot(l, l)
		if !(pivot > 1e-6*source[column]) {
			v := c.backward(append([]float64(nil), l...), h.n)
			simd.Scale(-1, v)
			v[column] = 1
			size := 0.0
			for i, v := range v {
				size += math.Abs(v) * math.Sqrt(h.row(i)[i])
			}
			if floor := singular * size * size; !(pivot > floor) {
				c.nulls = append(c.nulls, null{column, v, floor})
				continue
			}
		}
		c.inverse[j] = 1 / math.Sqrt(pivot)
	}
	return c, nil
}

func (c *cholesky) row(j int) []float64 { return c.lower[j*(j-1)/2:][:j] }

// forward replaces x with L⁻¹x.
func (c *cholesky) forward(x []float64) {
	for i := range x {
		x[i] = (x[i] - simd.Dot(c.row(i), x)) * c.inverse[i]
	}
}

// backward returns L⁻ᵀx, spread over the free places of n. It overwrites x.
func (c *cholesky) backward(x []float64, n int) []float64 {
	solution := make([]float64, n)
	for i := len(x) - 1; i >= 0; i-- {
		solution[c.free[i]] = x[i] * c.inverse[i]
		simd.Axpy(-solution[c.free[i]], c.row(i), x)
	}
	return solution
}

// solve returns H⁻¹g, with zeros for the columns that are not free or were left out.
func (c *cholesky) solve(g []float64) []float64 {
	x := pick(g, c.free)
	c.forward(x)
	return c.backward(x, len(g))
}
