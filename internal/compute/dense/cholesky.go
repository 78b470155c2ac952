package dense

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A Cholesky is LLᵀ = H for some rows and columns of a Matrix.
// It is several times as fast as gonum's, which cannot leave a column out either.
type Cholesky struct {
	Nulls []Null // one for each column that was left out

	free    []int     // the rows and columns of H
	lower   []float64 // the rows of L below the diagonal; see rowStart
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
	first := len(c.free)
	c.grow(columns)
	source := func(j int, row []float64) {
		from := h.Row(c.free[j])
		for i := range row {
			row[i] = from[c.free[i]]
		}
	}
	for j, pivot := range c.pivots(ctx, first, source) {
		if null, found := judge(c, j, pivot); found {
			c.Nulls = append(c.Nulls, null)
		} else {
			c.inverse[j] = 1 / math.Sqrt(pivot)
		}
	}
	return ctx.Err()
}

// ErrNotFinite says that no ridge makes a matrix positive definite.
var ErrNotFinite = errors.New("sgd: a matrix of second derivatives is not finite")

// FactorizeWithRidge adds to the diagonal of h the least of ridge, 10·ridge and so on
// that makes it positive definite. It returns the factor, and what it added.
func FactorizeWithRidge(ctx context.Context, h Matrix, ridge float64) (c *Cholesky, added float64, err error) {
	for ; ridge > 0 && ridge <= math.MaxFloat64; ridge *= 10 {
		for j := range h.N {
			h.Row(j)[j] += ridge - added
		}
		added = ridge
		c = FactorizeDefinite(ctx, h.N, func(j int, row []float64) { copy(row, h.Row(j)) })
		if c != nil || ctx.Err() != nil {
			return c, added, ctx.Err()
		}
	}
	return nil, added, ErrNotFinite
}

// A Source sets row to row j of a symmetric matrix, up to and with the diagonal.
type Source func(j int, row []float64)

// FactorizeDefinite returns the factor of n rows, or nil if a pivot is not positive or the context ends.
func FactorizeDefinite(ctx context.Context, n int, source Source) *Cholesky {
	return new(Cholesky).definite(ctx, n, source)
}

// A Triangle is the lower half of a symmetric matrix, stored so that its factor can take its place.
type Triangle struct {
	N    int
	Data []float64
}

// TriangleLength returns the length of the Data of n rows.
func TriangleLength(n int) int { return rowStart(n) }

// Row returns row j, up to and with the diagonal.
func (t Triangle) Row(j int) []float64 { return t.Data[rowStart(j):][:j+1] }

// AddOuter adds weight·xxᵀ, for the vector that has those values in those ascending slots.
func (t Triangle) AddOuter(weight float64, x []float64, slots []int32) {
	if t.N <= panel {
		simd.AddOuterLower(t.Data, panel, weight, x, slots)
		return
	}
	for a, j := range slots {
		scale, row := weight*x[a], t.Row(int(j))
		for b, k := range slots[:a+1] {
			row[k] += scale * x[b]
		}
	}
}

// Factorize is FactorizeDefinite in the Triangle's own memory.
func (t Triangle) Factorize(ctx context.Context) *Cholesky {
	return (&Cholesky{lower: t.Data}).definite(ctx, t.N, func(int, []float64) {})
}

func (c *Cholesky) definite(ctx context.Context, n int, source Source) *Cholesky {
	c.grow(Sequence[int](n))
	for j, pivot := range c.pivots(ctx, 0, source) {
		if !(pivot > 0) {
			return nil
		}
		c.inverse[j] = 1 / math.Sqrt(pivot)
	}
	if ctx.Err() != nil {
		return nil
	}
	return c
}

// grow makes room for more columns.
func (c *Cholesky) grow(columns []int) {
	c.free, c.inverse = append(c.free, columns...), append(c.inverse, make([]float64, len(columns))...)
	c.lower = append(c.lower, make([]float64, rowStart(len(c.free))-len(c.lower))...)
}

// The rows of L are stored in panels, each a rectangle that a matrix product can read.
// A band of new rows meets each panel at once. Both sizes suit the product's tiles.
const panel, band = 24, 32

func rowStart(j int) int {
	before := j / panel
	return (before + 1) * panel * (j - before*panel/2)
}

func (c *Cholesky) row(j int) []float64 { return c.lower[rowStart(j):][:j] }

// pivots sets each row of L from the first on, below the diagonal, and yields its pivot.
// The caller must then set its inverse.
func (c *Cholesky) pivots(ctx context.Context, first int, source Source) iter.Seq2[int, float64] {
	const fewRows = 4 // do not repay the products
	return func(yield func(int, float64) bool) {
		var room []float64
		for lo := first; lo < len(c.free) && ctx.Err() == nil; lo += band {
			hi, done := min(lo+band, len(c.free)), 0
			for j := lo; j < hi; j++ {
				source(j, c.row(j)[:j+1])
			}
			if lo > 0 && hi-lo > fewRows {
				room = slices.Grow(room, band*len(c.free))
				c.forwardBand(lo, hi, room[:lo*(hi-lo)])
				done = lo
			}
			for j := lo; j < hi; j++ {
				l := c.row(j)
				c.forward(l, done)
				if !yield(j, l[:j+1][j]-simd.Dot(l, l)) {
					return
				}
			}
		}
	}
}

// forwardBand is forward on the first lo elements of each of the rows lo ≤ j < hi, which become the columns of x.
func (c *Cholesky) forwardBand(lo, hi int, x []float64) {
	width := hi - lo
	for k := range width {
		for i, v := range c.row(lo + k)[:lo] {
			x[i*width+k] = v
		}
	}
	for top := 0; top < lo; top += panel { // the rows of x above it hold the solution, negated
		rows := min(panel, lo-top)
		simd.Gemm(simd.Add, rows, width, top, c.lower[rowStart(top):], top+panel, x, width, x[top*width:], width)
		for i := top; i < top+rows; i++ {
			simd.Gemm(simd.Add, 1, width, i-top, c.row(i)[top:], panel, x[top*width:], width, x[i*width:], width)
			simd.Scale(-c.inverse[i], x[i*width:][:width])
		}
	}
	for k := range width {
		l := c.row(lo + k)[:lo]
		for i := range l {
			l[i] = -x[i*width+k]
		}
	}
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

// forward replaces x with L⁻¹x, of which so many elements are done.
func (c *Cholesky) forward(x []float64, done int) {
	for i := done; i < len(x); i++ {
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
	c.forward(x, 0)
	return c.backward(x, len(g))
}
