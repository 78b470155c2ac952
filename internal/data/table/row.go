package table

import (
	"iter"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/sparse"
)

// Row returns row i of a dense Table.
func (t *Table) Row(i int) []float64 { return t.Data[i*t.Stride:][:t.Cols:t.Cols] }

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
