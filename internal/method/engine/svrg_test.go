package engine_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd"
)

// optimum runs gradient descent for long enough to end at the optimum of a mild problem.
func optimum(t *testing.T, obj sgd.Objective, dim int) []float64 {
	return optimize(t, obj, make([]float64, dim), sgd.Momentum{Rate: sgd.Constant(0.2), Gamma: 0.7}, &sgd.Settings{Iterations: 700, Sampling: sgd.FullBatch}).Final
}

func TestSVRGKeepsConstraints(t *testing.T) {
	const dim = 6
	pairs := randomPairs(rand.New(rand.NewPCG(7, 8)), 60, dim)
	ball := func(theta []float64) { floats.Scale(1/max(floats.Norm(theta, 2), 1), theta) }
	for _, penalty := range []sgd.Penalty{{Upper: slices.Repeat([]float64{0.5}, dim), L1: 0.1}, {Project: ball, L2: 0.1}} {
		obj := sgd.Penalize(pairs, penalty)
		for _, sampling := range []sgd.Sampling{sgd.Shuffled, sgd.FullBatch} {
			got := optimize(t, obj, make([]float64, dim), sgd.SVRG{}, &sgd.Settings{Epochs: 400, Sampling: sampling}).Final
			if want := optimum(t, obj, dim); !floats.EqualApprox(got, want, 1e-6) {
				t.Errorf("%+v, sampling %v: got %v, want %v", penalty, sampling, got, want)
			}
		}
	}
}
