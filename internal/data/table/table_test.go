package table

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/sparse"
)

func TestATransposedSparseMatrixStaysSparse(t *testing.T) {
	dense := mat.NewDense(3, 4, []float64{0, 1, 0, 2, 0, 0, 0, 0, 3, 4, 0, 5})
	if got := Of(sparse.From(dense).T()); got.Sparse == nil || !mat.Equal(got.Sparse, dense.T()) {
		t.Errorf("got %+v", got)
	}
}

func TestATransposedSliceIsCopied(t *testing.T) {
	whole := mat.NewDense(13, 200, nil)
	whole.Apply(func(i, j int, _ float64) float64 { return float64(1000*i + j) }, whole)
	want := whole.Slice(1, 12, 7, 140).T()
	if got := Of(want); !mat.Equal(mat.NewDense(got.Rows, got.Cols, got.Data), want) {
		t.Errorf("got %+v", got)
	}
}

func TestDenseAndSparseRowsReadAlike(t *testing.T) {
	dense := mat.NewDense(3, 4, []float64{9, 0, 1, 2, 9, 0, 0, 0, 9, 4, 0, 5}).Slice(0, 3, 1, 4)
	for x, stored := range map[mat.Matrix]int{dense: 9, sparse.From(dense): 4} {
		table, entries, nonZeros := Of(x), 0, 0
		for i := range table.Rows {
			for j, v := range table.Entries(i) {
				entries++
				if v != dense.At(i, j) {
					t.Errorf("%T has %v at (%d, %d)", x, v, i, j)
				}
			}
			for j, v := range table.NonZeros(i) {
				nonZeros++
				if v == 0 || v != dense.At(i, j) {
					t.Errorf("%T has the non-zero %v at (%d, %d)", x, v, i, j)
				}
			}
		}
		if entries != stored || table.NumStored() != stored || nonZeros != 4 {
			t.Errorf("%T has %d entries, %d stored and %d non-zeros", x, entries, table.NumStored(), nonZeros)
		}
	}
}
