// Package table gives row-wise access to any mat.Matrix.
package table

import (
	"fmt"
	"iter"
	"math"
	"reflect"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/sparse"
)

// A Table is a matrix stored by rows, either dense or sparse.
type Table struct {
	Rows, Cols int
	Sparse     *sparse.CSR // nil if dense
	Data       []float64   // row i starts at i·Stride
	Stride     int
}

// Of returns m as a Table; nil gives an empty one. Matrices that are stored by
// rows are shared, and others are copied. Sparse ones stay sparse.
func Of(m mat.Matrix) Table {
	if v := reflect.ValueOf(m); m == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return Table{}
	}
	if t, ok := m.(mat.Transpose); ok {
		if _, ok := t.Matrix.(*sparse.CSR); ok {
			m = sparse.From(m)
		}
	}
	var t Table
	t.Rows, t.Cols = m.Dims()
	switch m := m.(type) {
	case *sparse.CSR:
		t.Sparse = m
	case mat.RawMatrixer:
		t.Data, t.Stride = m.RawMatrix().Data, m.RawMatrix().Stride
	default:
		t.Data, t.Stride = make([]float64, t.Rows*t.Cols), t.Cols
		if len(t.Data) > 0 {
			copyInto(mat.NewDense(t.Rows, t.Cols, t.Data), m)
		}
	}
	return t
}

// OfRows returns sparse rows as they are. Their columns need not rise, if they are only for steps and sums.
func OfRows(cols int, starts []int, indices []int32, values []float64) Table {
	return Table{Rows: len(starts) - 1, Cols: cols, Sparse: check.TrustedCSR(cols, starts, indices, values).(*sparse.CSR)}
}

// copyInto copies a transposed matrix in bands, whose rows stay in the cache while
// their columns are filled.
func copyInto(dst *mat.Dense, m mat.Matrix) {
	const band = 64
	transpose, _ := m.(mat.Transpose)
	byColumns, ok := transpose.Matrix.(*mat.Dense)
	if !ok {
		dst.Copy(m)
		return
	}
	from, to := byColumns.RawMatrix(), dst.RawMatrix()
	for lo := 0; lo < to.Rows; lo += band {
		column := func(j int) []float64 { return from.Data[j*from.Stride:][lo:min(lo+band, to.Rows)] }
		rows, j := to.Data[lo*to.Stride:], 0
		for ; j+4 <= to.Cols; j += 4 {
			interleave(rows[j:], to.Stride, column(j), column(j+1), column(j+2), column(j+3))
		}
		for ; j < to.Cols; j++ {
			for i, v := range column(j) {
				rows[i*to.Stride+j] = v
			}
		}
	}
}

// interleave makes four columns the start of each row. Inlined, its loop would lack registers.
//
//go:noinline
func interleave(rows []float64, stride int, a, b, c, d []float64) {
	b, c, d = b[:len(a)], c[:len(a)], d[:len(a)]
	for i := range a {
		row := rows[i*stride : i*stride+4]
		row[0], row[1], row[2], row[3] = a[i], b[i], c[i], d[i]
	}
}

// Matrix returns the Table as a mat.Matrix, without a copy.
func (t *Table) Matrix() mat.Matrix {
	if t.Sparse != nil {
		return t.Sparse
	}
	var m mat.Dense
	m.SetRawMatrix(blas64.General{Rows: t.Rows, Cols: t.Cols, Data: t.Data, Stride: t.Stride})
	return &m
}

// CheckFinite names the first NaN or infinity in the matrix called name.
func (t *Table) CheckFinite(name string) error {
	for i := range t.Rows {
		columns, values := t.Stored(i)
		if j := FirstNonFinite(values); j >= 0 {
			v := values[j]
			if columns != nil {
				j = int(columns[j])
			}
			return fmt.Errorf("sgd: %s has %v in row %d, column %d (counted from 0)", name, v, i, j)
		}
	}
	return nil
}

// FirstNonFinite returns the index of the first NaN or infinity in x, or -1.
func FirstNonFinite(x []float64) int {
	const long = 16                            // values repay the call of a kernel
	if len(x) >= long && Finite(simd.Sum(x)) { // a finite sum has finite terms
		return -1
	}
	for i, v := range x {
		if !Finite(v) {
			return i
		}
	}
	return -1
}

// Finite reports whether x is neither NaN nor infinite.
func Finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// Row returns row i of a dense Table.
func (t *Table) Row(i int) []float64 { return t.Data[i*t.Stride:][:t.Cols:t.Cols] }

// ByColumns copies some rows of a dense Table to dst, one column after another. Inlined, its loop would lack registers.
//
//go:noinline
func (t *Table) ByColumns(dst []float64, rows []int) {
	data, stride, cols := t.Data, t.Stride, t.Cols
	for k, i := range rows {
		for _, v := range data[i*stride:][:cols] {
			dst[k] = v
			k += len(rows)
		}
	}
}

// Stored returns the values stored for row i and, if it is sparse, their columns.
func (t *Table) Stored(i int) (columns []int32, values []float64) {
	if t.Sparse != nil {
		return t.Sparse.Row(i)
	}
	return nil, t.Row(i)
}

// Entries yields the column and the value of all that is stored for row i.
func (t *Table) Entries(i int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		columns, values := t.Stored(i)
		for j, v := range values {
			if columns != nil {
				j = int(columns[j])
			}
			if !yield(j, v) {
				return
			}
		}
	}
}

// NonZeros is Entries without the zeros.
func (t *Table) NonZeros(i int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		for j, v := range t.Entries(i) {
			if v != 0 && !yield(j, v) {
				return
			}
		}
	}
}

// NumStored returns the number of values stored for all rows.
func (t *Table) NumStored() int {
	if t.Sparse == nil {
		return t.Rows * t.Cols
	}
	_, _, values := t.Sparse.Raw()
	return len(values)
}

// Select returns a copy of the listed rows, which is dense or sparse as the Table is.
func (t *Table) Select(rows []int) mat.Matrix {
	starts := make([]int, len(rows)+1)
	for k, i := range rows {
		_, values := t.Stored(i)
		starts[k+1] = starts[k] + len(values)
	}
	var indices []int32
	if t.Sparse != nil {
		indices = make([]int32, 0, starts[len(rows)])
	}
	picked := Table{Rows: len(rows), Cols: t.Cols, Stride: t.Cols, Data: make([]float64, 0, starts[len(rows)])}
	for _, i := range rows {
		columns, values := t.Stored(i)
		indices, picked.Data = append(indices, columns...), append(picked.Data, values...)
	}
	if t.Sparse != nil {
		picked.Sparse, _ = sparse.NewCSR(len(rows), t.Cols, starts, indices, picked.Data) // they are rows of a valid one
	}
	return picked.Matrix()
}

// SelectColumns returns a copy of the listed columns, which ascend.
func (t *Table) SelectColumns(columns []int) Table {
	picked := Table{Rows: t.Rows, Cols: len(columns), Stride: len(columns)}
	if t.Sparse == nil {
		picked.Data = make([]float64, t.Rows*len(columns))
		for i := range t.Rows {
			from, to := t.Row(i), picked.Row(i)
			for a, j := range columns {
				to[a] = from[j]
			}
		}
		return picked
	}
	slots := make([]int32, t.Cols) // one more than a column's new number, or zero
	for a, j := range columns {
		slots[j] = int32(1 + a)
	}
	_, all, _ := t.Sparse.Raw()
	count := 0
	for _, j := range all {
		count += int(min(slots[j], 1))
	}
	starts, indices, values := make([]int, t.Rows+1), make([]int32, count+1), make([]float64, count+1)
	for i := range t.Rows {
		end := starts[i]
		stored, from := t.Sparse.Row(i)
		for at, j := range stored { // it writes every value, as a branch would be a coin toss
			indices[end], values[end] = slots[j]-1, from[at]
			end += int(min(slots[j], 1))
		}
		starts[i+1] = end
	}
	picked.Sparse, _ = sparse.NewCSR(t.Rows, len(columns), starts, indices[:count], values[:count]) // they keep their order
	return picked
}

// DivideColumns returns a copy in which each column is divided by its divisor.
func (t *Table) DivideColumns(divisors []float64) Table {
	divided := Table{Rows: t.Rows, Cols: t.Cols, Stride: t.Cols}
	values := make([]float64, 0, t.NumStored())
	for i := range t.Rows {
		for j, v := range t.Entries(i) {
			values = append(values, v/divisors[j])
		}
	}
	if t.Sparse == nil {
		divided.Data = values
		return divided
	}
	starts, indices, _ := t.Sparse.Raw()
	divided.Sparse, _ = sparse.NewCSR(t.Rows, t.Cols, starts, indices, values) // its pattern is a valid one's
	return divided
}
