package online_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/loss"
)

// Dense batches are frozen after 512 steps, and sparse ones never are.
func TestFrozenBatchesLearnAsUsualOnesDo(t *testing.T) {
	const n, columns = 24_003, 12
	rng := rand.New(rand.NewPCG(1, 27))
	x, y, classes := mat.NewDense(n, columns, nil), make([]float64, n), make([]float64, n)
	for i := range n {
		z := rng.NormFloat64()
		for j := range columns {
			if v := rng.NormFloat64(); j%3 > 0 || rng.IntN(20) == 0 {
				x.Set(i, j, v+float64(j%4))
				z += v / 2
			}
		}
		y[i], classes[i] = 100+z, min(max(math.Round(z), -1), 1)
		if i%500 == 499 {
			y[i] += 30
		}
	}
	for _, model := range []sgd.Linear{
		{Loss: loss.Squared{}}, {Loss: loss.Squared{}, L1: 0.01, L2: 0.01}, {Loss: loss.Logistic{}, Classify: true},
	} {
		dense := sgd.Data{X: x, Y: y}
		if model.Classify {
			dense.Y = classes
		}
		for _, batch := range []int{4, 32} {
			learn := func(data sgd.Data, chunks *rand.Rand) *linearStream {
				open := func(s *sgd.Settings) (*linearStream, error) { return model.Stream(data.Layout(), nil, s) }
				rows := func(from, to int) sgd.Data { return rowRange(data, from, to) }
				return feedAll(t, chunks, open, sgd.Settings{BatchSize: batch}, false, n, rows)
			}
			frozen := learn(dense, nil)
			if !sameModels(frozen, learn(dense, rng)) {
				t.Errorf("%+v, batches of %d: the chunks changed the bits", model, batch)
			}
			got, want := frozen.Average().Coef, learn(spread(t, dense, 1), nil).Average().Coef
			var miss mat.Dense
			miss.Sub(got, want)
			if share := mat.Norm(&miss, 2) / mat.Norm(want, 2); !(share < 0.03) {
				t.Errorf("%+v, batches of %d: the coefficients differ by %.3g", model, batch, share)
			}
		}
	}
}
