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
