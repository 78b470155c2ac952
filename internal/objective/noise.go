package objective

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/loop"
)

// Noisy is the cause that a run gives for an objective that draws random numbers.
const Noisy = "the objective is noisy: it gives different values at the same θ, so no optimum can be checked"

// IsNoisy reports whether a few terms differ between two calls at theta, or between two keys.
func (p *Problem) IsNoisy(theta []float64) (noisy bool, err error) {
	const fewRows = leastBlock // so few that the context can wait
	rows := p.Sample(fewRows)
	for i := 0; p.Total <= fewRows && i < p.Rows; i++ {
		rows = append(rows, i)
	}
	draw := func(key uint64) []float64 {
		grad := make([]float64, p.Dim, p.Dim+1)
		return append(grad, p.Add(grad, theta, rows, key, false))
	}
	first, second := draw(0), draw(loop.Key(p.Env.Seed, 0))
	noisy = differ(first[:p.Dim], second[:p.Dim]) || differ(first[p.Dim:], second[p.Dim:])
	err = p.Env.Group.Any(&noisy)
	return noisy, err
}

// differ reports whether two results of one call differ by more than the order of a sum explains.
func differ(a, b []float64) bool {
	const rounding = 1e-6 // of a sum in float32
	return floats.Distance(a, b, math.Inf(1)) > rounding*floats.Norm(a, math.Inf(1))
}
