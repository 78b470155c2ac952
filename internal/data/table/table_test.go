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
	whole := mat.NewDense(5, 200, nil)
	whole.Apply(func(i, j int, _ float64) float64 { return float64(1000*i + j) }, whole)
	want := whole.Slice(1, 4, 7, 140).T()
	if got := Of(want); !mat.Equal(mat.NewDense(got.Rows, got.Cols, got.Data), want) {
		t.Errorf("got %+v", got)
	}
}
