package table

import (
	"iter"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// NonZeros yields the column and the value of each non-zero in row i.
func (t *Table) NonZeros(i int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		var indices []int32
		var values []float64
		if t.Sparse != nil {
			indices, values = t.Sparse.Row(i)
		} else {
			values = t.Row(i)
		}
		for j, v := range values {
			if indices != nil {
				j = int(indices[j])
			}
			if v != 0 && !yield(j, v) {
				return
			}
		}
	}
}

// Matrix returns a Table that has rows as a mat.Matrix, without a copy.
func (t *Table) Matrix() mat.Matrix {
	if t.Sparse != nil {
		return t.Sparse
	}
	var m mat.Dense
	m.SetRawMatrix(blas64.General{Rows: t.Rows, Cols: t.Cols, Data: t.Data, Stride: t.Stride})
	return &m
}
