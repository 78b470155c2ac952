// Package sparse provides a compressed sparse row matrix for wide data, such as
// text and indicators. It implements gonum's mat.Matrix.
package sparse

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
)

// CSR is an immutable matrix that stores only the non-zeros of each row.
type CSR struct {
	cols    int
	indptr  []int
	indices []int32
	values  []float64
}

func init() {
	check.TrustedCSR = func(cols int, indptr []int, indices []int32, values []float64) any {
		return &CSR{cols, indptr, indices, values}
	}
}

// NewCSR returns the matrix whose row i has values[indptr[i]:indptr[i+1]] in the
// columns indices[indptr[i]:indptr[i+1]], as in SciPy. Columns count from 0. If they
// rise within each row, the slices are kept, and must not change afterwards.
// Otherwise they are copied in order, and the values of a repeated column are added.
func NewCSR(rows, cols int, indptr []int, indices []int32, values []float64) (*CSR, error) {
	switch {
	case rows < 0 || cols < 0 || cols > math.MaxInt32:
		return nil, fmt.Errorf("sparse: a matrix cannot be %d × %d", rows, cols)
	case len(indptr) != rows+1:
		return nil, fmt.Errorf("sparse: indptr has %d entries, but %d rows need %d", len(indptr), rows, rows+1)
	case len(indices) != len(values):
		return nil, fmt.Errorf("sparse: %d indices for %d values", len(indices), len(values))
	case indptr[0] != 0 || indptr[rows] != len(values) || !slices.IsSorted(indptr):
		return nil, fmt.Errorf("sparse: indptr must rise from 0 to the number of values, %d", len(values))
	}
	sorted := true
	for i := range rows {
		last := int32(-1)
		for _, j := range indices[indptr[i]:indptr[i+1]] {
			if j < 0 || int(j) >= cols {
				return nil, fmt.Errorf("sparse: row %d has column %d, outside [0, %d)", i, j, cols)
			}
			sorted = sorted && j > last
			last = j
		}
	}
	if sorted {
		return &CSR{cols, indptr, indices, values}, nil
	}
	var b Builder
	for i := range rows {
		for k := indptr[i]; k < indptr[i+1]; k++ {
			b.Add(int(indices[k]), values[k])
		}
		b.EndRow()
	}
	return b.Matrix(cols)
}

// From returns the non-zeros of m, or m itself if it is a CSR.
func From(m mat.Matrix) *CSR {
	if t, ok := m.(mat.Transpose); ok {
		if c, ok := t.Matrix.(*CSR); ok {
			return c.transposed()
		}
	}
	if c, ok := m.(*CSR); ok {
		return c
	}
	rows, cols := m.Dims()
	c := &CSR{cols: cols, indptr: make([]int, rows+1)}
	for i := range rows {
		for j := range cols {
			if v := m.At(i, j); v != 0 {
				c.indices, c.values = append(c.indices, int32(j)), append(c.values, v)
			}
		}
		c.indptr[i+1] = len(c.values)
	}
	return c
}

// transposed sorts the values by column, in time in proportion to their number.
func (c *CSR) transposed() *CSR {
	rows, _ := c.Dims()
	t := &CSR{rows, make([]int, c.cols+1), make([]int32, len(c.values)), make([]float64, len(c.values))}
	for _, j := range c.indices {
		t.indptr[j+1]++
	}
	for j := range c.cols {
		t.indptr[j+1] += t.indptr[j]
	}
	next := slices.Clone(t.indptr)
	for i := range rows {
		indices, values := c.Row(i)
		for k, j := range indices {
			t.indices[next[j]], t.values[next[j]] = int32(i), values[k]
			next[j]++
		}
	}
	return t
}

// Dims returns the number of rows and columns.
func (c *CSR) Dims() (rows, cols int) { return max(len(c.indptr)-1, 0), c.cols }

// At returns the element in row i and column j. Like gonum's matrices, it panics
// if there is none.
func (c *CSR) At(i, j int) float64 {
	if rows, _ := c.Dims(); i < 0 || i >= rows || j < 0 || j >= c.cols {
		panic(mat.ErrIndexOutOfRange)
	}
	indices, values := c.Row(i)
	if k, ok := slices.BinarySearch(indices, int32(j)); ok {
		return values[k]
	}
	return 0
}

// T returns the transpose, without a copy.
func (c *CSR) T() mat.Matrix { return mat.Transpose{Matrix: c} }

// Row returns the columns and values stored for row i. Do not change them.
func (c *CSR) Row(i int) (indices []int32, values []float64) {
	lo, hi := c.indptr[i], c.indptr[i+1]
	return c.indices[lo:hi:hi], c.values[lo:hi:hi]
}

// Raw returns the three slices that NewCSR describes. Do not change them.
func (c *CSR) Raw() (indptr []int, indices []int32, values []float64) {
	return c.indptr, c.indices, c.values
}
