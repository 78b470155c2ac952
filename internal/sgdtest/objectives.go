package sgdtest

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
)

// Points is the objective with fᵢ(θ) = ½‖θ − xᵢ‖², whose optimum is their mean.
type Points [][]float64

func (p Points) Size() int { return len(p) }

func (p Points) AddGradient(grad, theta []float64, i int) (loss float64) {
	for j, x := range p[i] {
		grad[j] += theta[j] - x
		loss += (theta[j] - x) * (theta[j] - x) / 2
	}
	return loss
}

func (p Points) Mean() []float64 {
	mean := make([]float64, len(p[0]))
	for _, x := range p {
		floats.AddScaled(mean, 1/float64(len(p)), x)
	}
	return mean
}

// RandomPoints are normal, around (1, 2, …, dim).
func RandomPoints(seed uint64, n, dim int) Points {
	rng, p := rand.New(rand.NewPCG(seed, 1)), make(Points, n)
	for i := range p {
		for j := range dim {
			p[i] = append(p[i], float64(j+1)+rng.NormFloat64())
		}
	}
	return p
}

// A Regression is a linear model as a user would write it, with the intercept first.
type Regression struct {
	X    [][]float64
	Y    []float64
	Loss func(z, y float64) (value, slope float64)
}

func (h Regression) Size() int        { return len(h.Y) }
func (h Regression) Zeros() []float64 { return make([]float64, len(h.X[0])+1) }

func (h Regression) AddGradient(grad, theta []float64, i int) float64 {
	value, slope := h.Loss(theta[0]+floats.Dot(theta[1:], h.X[i]), h.Y[i])
	grad[0] += slope
	floats.AddScaled(grad[1:], slope, h.X[i])
	return value
}

func Squared(z, y float64) (value, slope float64) { return (z - y) * (z - y) / 2, z - y }

func Logistic(z, y float64) (value, slope float64) {
	return max(z, 0) + math.Log1p(math.Exp(-math.Abs(z))) - y*z, 1/(1+math.Exp(-z)) - y
}

// RandomRegression has correlated columns of unit scale, of which the last is a rare dummy.
func RandomRegression(seed uint64, n, d int, logistic bool) Regression {
	rng := rand.New(rand.NewPCG(seed, 3))
	h := Regression{make([][]float64, n), make([]float64, n), Squared}
	for i := range n {
		h.X[i] = make([]float64, d)
		for j, shared := 0, rng.NormFloat64(); j < d-1; j++ {
			h.X[i][j] = shared + rng.NormFloat64()/2
			h.Y[i] += h.X[i][j] * float64(j%3-1)
		}
		h.Y[i] += 2 * rng.NormFloat64()
		if i < 6 {
			h.X[i][d-1], h.Y[i] = 1, float64(i%3*20-1)
		}
		if logistic {
			h.Y[i], h.Loss = max(math.Copysign(1, h.Y[i]), 0), Logistic
		}
	}
	return h
}
