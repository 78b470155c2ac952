package loss

import (
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Logistic is log(1 + exp(−y·z)), for y = ±1.
type Logistic struct{}

func (Logistic) Value(z, y float64) float64 {
	return max(-y*z, 0) + math.Log1p(math.Exp(-math.Abs(z)))
}

func (Logistic) Slope(z, y float64) float64 { return -y / (1 + math.Exp(y*z)) }

func (Logistic) Curvature(z, _ float64) float64 {
	e := math.Exp(-math.Abs(z))
	return e / ((1 + e) * (1 + e))
}

func (Logistic) Evaluate(value, slope, curvature, z, y []float64) {
	simd.LogisticLoss(value, slope, curvature, z, y)
}

func (l Logistic) Traits() Traits {
	return Traits{
		Of: l, Link: Logit, Targets: Labels, FixedDispersion: true, NonNegative: true, StrictlyConvex: true,
		Least:          func(float64) float64 { return 0 },
		LogNormalizer:  func(_, _ float64) float64 { return 0 },
		CurvatureBound: func(_, _ float64) float64 { return 0.25 },
	}
}

// Squared is (z − y)²/2.
type Squared struct{}

func (Squared) Value(z, y float64) float64     { return (z - y) * (z - y) / 2 }
func (Squared) Slope(z, y float64) float64     { return z - y }
func (Squared) Curvature(_, _ float64) float64 { return 1 }

func (l Squared) Evaluate(value, slope, curvature, z, y []float64) {
	for i, z := range z {
		value[i], slope[i], curvature[i] = l.Value(z, y[i]), l.Slope(z, y[i]), 1
	}
}

func (l Squared) Traits() Traits {
	return Traits{
		Of: l, NonNegative: true, StrictlyConvex: true, Quadratic: true,
		LogNormalizer: func(_, variance float64) float64 { return -math.Log(2*math.Pi*variance) / 2 },
	}
}

// Poisson is exp(z) − y·z: the negative log-likelihood of a count, without log y!.
type Poisson struct{}

func (Poisson) Value(z, y float64) float64     { return math.Exp(z) - y*z }
func (Poisson) Slope(z, y float64) float64     { return math.Exp(z) - y }
func (Poisson) Curvature(z, _ float64) float64 { return math.Exp(z) }

func (Poisson) Evaluate(value, slope, curvature, z, y []float64) {
	simd.Exp(curvature, z)
	for i, mean := range curvature {
		value[i], slope[i] = mean-y[i]*z[i], mean-y[i]
	}
}

func (l Poisson) Traits() Traits {
	return Traits{
		Of: l, Link: Log, Targets: NonNegativeReals, FixedDispersion: true, StrictlyConvex: true,
		Least: func(y float64) float64 { return y * (1 - math.Log(max(y, math.SmallestNonzeroFloat64))) },
		LogNormalizer: func(y, _ float64) float64 {
			logFactorial, _ := math.Lgamma(y + 1)
			return -logFactorial
		},
		CurvatureBound: func(z, y float64) float64 { return max(math.Exp(z), y) },
	}
}

// Huber is r²/2 for residuals r = z − y up to Delta in size, and Delta·(|r| − Delta/2) beyond.
type Huber struct{ Delta float64 }

func (l Huber) Value(z, y float64) float64 {
	slope := l.Slope(z, y)
	return slope * (z - y - slope/2)
}

func (l Huber) Slope(z, y float64) float64 { return min(max(z-y, -l.Delta), l.Delta) }

func (l Huber) Curvature(z, y float64) float64 {
	if math.Abs(z-y) <= l.Delta {
		return 1
	}
	return 0
}

func (l Huber) Evaluate(value, slope, curvature, z, y []float64) {
	for i, z := range z {
		value[i], slope[i], curvature[i] = l.Value(z, y[i]), l.Slope(z, y[i]), l.Curvature(z, y[i])
	}
}

func (l Huber) Traits() Traits {
	if !(l.Delta > 0 && l.Delta <= math.MaxFloat64) {
		return Traits{Err: fmt.Errorf("Huber.Delta is %v; it must be positive and finite", l.Delta)}
	}
	return Traits{Of: l, NonNegative: true}
}
