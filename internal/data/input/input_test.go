package input_test

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/sgdtest"
)

func TestRanksAgreeOnShapeAndClasses(t *testing.T) {
	shards := []input.Data{
		{X: table.Of(mat.NewDense(2, 3, nil)), Y: []float64{7, 7}},
		{},
		{X: table.Of(mat.NewDense(1, 3, nil)), Y: []float64{-2}, Weights: []float64{0.5}},
	}
	sgdtest.Ranks(len(shards), func(rank *sgdtest.Rank) {
		data, group := shards[rank.Rank()], cluster.New(rank)
		rows, weight, err := data.Pool(group)
		if rows != 3 || weight != 2.5 || data.X.Cols != 3 || err != nil {
			t.Errorf("rank %d: %d rows of weight %v in %d columns, %v", rank.Rank(), rows, weight, data.X.Cols, err)
		}
		if classes, err := data.PoolClasses(group); !slices.Equal(classes, []float64{-2, 7}) {
			t.Errorf("rank %d: classes %v, %v", rank.Rank(), classes, err)
		}
	})
}
