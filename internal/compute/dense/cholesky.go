package dense

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A Cholesky is LLᵀ = H for some rows and columns of a Matrix.
// It is 1.3 to 2.2 times as fast as gonum's, which cannot leave a column out either.
type Cholesky struct {
	Nulls []Null // one for each column that was left out

	free    []int     // the rows and columns of H
	lower   []float64 // the rows of L below the diagonal, end to end
	inverse []float64 // of L's diagonal; zero for a column left out
}

// A Null is a direction in which H is zero to within rounding.
type Null struct {
	Column int       // the one left out
	Vector []float64 // as long as a row of H, and 1 in that column
	Pivot  float64   // the curvature along it, as computed
	Floor  float64   // the rounding error of that
}

const (
	// Singular is the rounding error of a Gram matrix, relative to its diagonal.
	Singular = 1e-13
	// safePivot is a share of the diagonal so far above that error that it needs no closer look.
	safePivot = 1e-6
)

// Factorize factorises the free rows and columns of a matrix that may be singular.
// A column that depends on earlier ones is left out, as R's lm does.
func Factorize(ctx context.Context, h Matrix, free []int) (*Cholesky, error) {
	return factorize(ctx, h, free, judgeSingular(h))
}

// A judge looks for a Null in the pivot of row j.
type judge func(c *Cholesky, j int, pivot float64) (null Null, found bool)

func judgeSingular(h Matrix) judge {
	return func(c *Cholesky, j int, pivot float64) (null Null, found bool) {
		if column := c.free[j]; pivot > safePivot*h.Row(column)[column] {
			return null, false
		}
		null = c.null(h, j, pivot)
		return null, !(pivot > null.Floor)
	}
}

// WeakDirections returns what Factorize would leave out if h were known only to that share of
// its diagonal, and if no pivot counted that is below its column's floor.
func WeakDirections(ctx context.Context, h Matrix, free []int, share float64, floors []float64) ([]Null, error) {
	const strongPivot = 1e-2 // of the diagonal; weak ones before it would have been left out
	c, err := factorize(ctx, h, free, func(c *Cholesky, j int, pivot float64) (null Null, found bool) {
		column := free[j]
		if pivot > max(strongPivot*h.Row(column)[column], floors[column]) {
			return null, false
		}
		null = c.null(h, j, pivot)
		return null, !(pivot > max(null.Floor/Singular*share, floors[column]))
	})
	if err != nil {
		return nil, err
	}
	return c.Nulls, nil
}

// factorize leaves out each column in whose pivot the judge finds a Null.
func factorize(ctx context.Context, h Matrix, free []int, judge judge) (*Cholesky, error) {
	c := new(Cholesky)
	if err := c.extend(ctx, h, free, judge); err != nil {
		return nil, err
	}
	return c, nil
}

// extend is factorize for more columns, after those that c has.
func (c *Cholesky) extend(ctx context.Context, h Matrix, columns []int, judge judge) error {
	first, n := len(c.free), len(c.free)+len(columns)
	c.free, c.inverse = append(c.free, columns...), append(c.inverse, make([]float64, len(columns))...)
	c.lower = append(c.lower, make([]float64, n*(n-1)/2-len(c.lower))...)
	for j := first; j < n; j++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		pivot := c.eliminate(h, j)
		if null, found := judge(c, j, pivot); found {
			c.Nulls = append(c.Nulls, null)
		} else {
			c.inverse[j] = 1 / math.Sqrt(pivot)
		}
	}
	return nil
}

// ErrNotFinite says that no ridge makes a matrix positive definite.
var ErrNotFinite = errors.New("sgd: a matrix of second derivatives is not finite")

// FactorizeWithRidge adds to the diagonal of h the least of ridge, 10·ridge and so on
// that makes it positive definite. It returns the factor, and what it added.
func FactorizeWithRidge(ctx context.Context, h Matrix, ridge float64) (c *Cholesky, added float64, err error) {
	c = newCholesky(Sequence[int](h.N))
	for ; ridge > 0 && ridge <= math.MaxFloat64; ridge *= 10 {
		for j := range h.N {
			h.Row(j)[j] += ridge - added
		}
		added = ridge
		if c.definite(h) {
			return c, added, nil
		}
		if err := ctx.Err(); err != nil {
			return nil, added, err
		}
	}
	return nil, added, ErrNotFinite
}

func newCholesky(free []int) *Cholesky {
	n := len(free)
	return &Cholesky{free: free, lower: make([]float64, n*(n-1)/2), inverse: make([]float64, n)}
}

// definite factorises h, and reports whether every pivot was positive.
func (c *Cholesky) definite(h Matrix) bool {
	for j := range c.free {
		pivot := c.eliminate(h, j)
		if !(pivot > 0) {
			return false
		}
		c.inverse[j] = 1 / math.Sqrt(pivot)
	}
	return true
}

// eliminate sets row j of L below the diagonal, and returns its pivot.
func (c *Cholesky) eliminate(h Matrix, j int) float64 {
	l, source := c.row(j), h.Row(c.free[j])
	for i := range l {
		l[i] = source[c.free[i]]
	}
	c.forward(l)
	return source[c.free[j]] - simd.Dot(l, l)
}

// null returns the direction whose curvature is the pivot of row j, and the rounding error of that.
func (c *Cholesky) null(h Matrix, j int, pivot float64) Null {
	v := c.backward(slices.Clone(c.row(j)), h.N)
	simd.Scale(-1, v)
	v[c.free[j]] = 1
	size := 0.0
	for i, v := range v {
		size += math.Abs(v) * math.Sqrt(h.Row(i)[i])
	}
	return Null{c.free[j], v, pivot, Singular * size * size}
}

func (c *Cholesky) row(j int) []float64 { return c.lower[j*(j-1)/2:][:j] }

// forward replaces x with L⁻¹x.
func (c *Cholesky) forward(x []float64) {
	for i := range x {
		x[i] = (x[i] - simd.Dot(c.row(i), x)) * c.inverse[i]
	}
}

// backward returns L⁻ᵀx, spread over the free places of n. It overwrites x.
func (c *Cholesky) backward(x []float64, n int) []float64 {
	solution := make([]float64, n)
	for i := len(x) - 1; i >= 0; i-- {
		solution[c.free[i]] = x[i] * c.inverse[i]
		simd.Axpy(-solution[c.free[i]], c.row(i), x)
	}
	return solution
}

// Solve returns H⁻¹g, with zeros for the columns that are not free or were left out.
func (c *Cholesky) Solve(g []float64) []float64 {
	x := make([]float64, len(c.free))
	for i, column := range c.free {
		x[i] = g[column]
	}
	c.forward(x)
	return c.backward(x, len(g))
}
