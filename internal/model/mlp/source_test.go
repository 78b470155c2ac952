package mlp_test

import (
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

// readings are level + 20x, with noise of size 1.
func readings(seed uint64, n int, level float64) sgd.Data {
	rng, x, y := rand.New(rand.NewPCG(seed, 1)), make([]float64, n), make([]float64, n)
	for i := range x {
		x[i] = rng.NormFloat64()
		y[i] = level + 20*x[i] + rng.NormFloat64()
	}
	return sgd.Data{X: mat.NewDense(n, 1, x), Y: y}
}

func streamed(t *testing.T, chunks ...sgd.Data) *sgd.NetworkModel {
	s := sgdtest.Must(sgd.Network{Hidden: []int{8}}.Stream(sgd.Layout{Columns: 1}, nil, nil))(t)
	for _, chunk := range chunks {
		if err := s.Feed(t.Context(), chunk); err != nil {
			t.Fatal(err)
		}
	}
	return s.Average()
}

func TestStreamSurvivesAWildTarget(t *testing.T) {
	fresh := readings(2, 500, 100)
	for _, row := range []int{3, 5000} {
		data := readings(1, 20_000, 100)
		data.Y[row] = 999999
		model := streamed(t, data)
		if got := score.RMSE(fresh.Y, predict(t, model, fresh.X)); got > 1.5 || model.Discounted != 1 {
			t.Errorf("with a wild row %d, the RMSE is %v, and %d rows were discounted", row, got, model.Discounted)
		}
	}
}

func TestStreamFollowsTargetsThatStayFarOut(t *testing.T) {
	later := readings(2, 20_000, 1e5)
	got := stat.Mean(predict(t, streamed(t, readings(1, 2000, 100), later), later.X), nil)
	sgdtest.Close(t, "the mean prediction over its target", []float64{got / 1e5}, []float64{1}, 0.05)
}

func TestStreamPredictsTheMeanBeforeItsFirstStep(t *testing.T) {
	data := readings(1, 900, 1e6)
	for _, got := range predict(t, streamed(t, data), data.X) {
		sgdtest.Close(t, "a prediction over the mean", []float64{got / stat.Mean(data.Y, nil)}, []float64{1}, 1e-6)
	}
}
