package lazy

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A Vector follows the formulas of its doc comment, applied to every coordinate.
func TestVectorEqualsEagerSteps(t *testing.T) {
	const dim, steps = 40, 700
	mixes := []func(t float64) float64{
		func(t float64) float64 { return 1 / t },
		func(t float64) float64 { return 4 / (t + 3) },
		func(t float64) float64 { return 0.4 },
		func(t float64) float64 { return min(1, math.Floor(t/300)) / max(1, t-299) },
	}
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		pick := func(values ...float64) float64 { return values[rng.IntN(len(values))] }
		l1, l2, rate, mix := pick(0, 0.002, 0.1), pick(0, 1e-3, 0.3, 1), pick(0.05, 1, 1.5), mixes[rng.IntN(len(mixes))]
		theta, average, scale := make([]float64, dim), make([]float64, dim), make([]float64, dim)
		scatter := seed%2 == 0
		for j := range theta {
			theta[j], scale[j] = rng.NormFloat64(), 1
			if scatter {
				scale[j] = pick(0, 0.5, 1)
			}
		}
		from := loop.Iterates{Theta: theta, Average: make([]float64, dim)}
		v := New(from, l1, l2)
		if scatter {
			v = NewWeighted(from, floats.ScaleTo(make([]float64, dim), l1, scale), floats.ScaleTo(make([]float64, dim), l2, scale))
		}
		gotTheta, gotAverage := make([]float64, dim), make([]float64, dim)
		for step := 1.0; step <= steps; step++ {
			eta, touched, delta := rate/math.Sqrt(step), rng.IntN(dim), rng.NormFloat64()
			for j, x := range theta {
				average[j] += mix(step) * (x - average[j])
				if x *= 1 - eta*l2*scale[j]; j == touched {
					x += delta
				}
				theta[j] = objective.Shrink(x, eta*l1*scale[j])
			}
			if v.Tick(eta, mix(step)); scatter {
				v.Scatter(theta, nil, []int{touched})
			} else {
				_, _, scale, _ := v.Raw()
				v.Add([]float64{delta / 2 / scale}, []int32{int32(touched), int32(touched)}, []float64{1, 1})
			}
			v.Read(gotTheta, gotAverage)
			sameZeros := slices.EqualFunc(gotTheta, theta, func(a, b float64) bool { return b != 0 || a == 0 })
			if !floats.EqualApprox(gotTheta, theta, 1e-10) || !floats.EqualApprox(gotAverage, average, 1e-10) || !sameZeros {
				t.Fatalf("seed %d, step %v:\nθ %v\nwant %v\naverage %v\nwant %v", seed, step, gotTheta, theta, gotAverage, average)
			}
		}
	}
}
