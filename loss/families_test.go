package loss_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"

	"github.com/sgd/sgd/loss"
)

func TestFamiliesHaveTheirDerivatives(t *testing.T) {
	for _, l := range []loss.Vectorized{
		loss.Gamma{}, loss.Tweedie{Power: 1 + 1e-12}, loss.Tweedie{Power: 1.5}, loss.Tweedie{Power: 1.999},
		loss.NegativeBinomial{Theta: 0.01}, loss.NegativeBinomial{Theta: 3}, loss.NegativeBinomial{Theta: 1e14},
	} {
		for _, y := range []float64{0, 0.3, 7, 1e12} {
			if y == 0 && l == (loss.Gamma{}) {
				continue
			}
			if y > 0 && math.Abs(l.Value(math.Log(y), y)) > 1e-20*y {
				t.Errorf("%#v is %v at the mean %v", l, l.Value(math.Log(y), y), y)
			}
			for _, miss := range []float64{-4, -0.2, 0.6, 5} {
				z, got := math.Log(y+0.1)+miss, make([]float64, 3)
				derivative := func(f func(z, y float64) float64) float64 {
					return fd.Derivative(func(z float64) float64 { return f(z, y) }, z, &fd.Settings{Formula: fd.Central})
				}
				l.Evaluate(got[0:1], got[1:2], got[2:3], []float64{z}, []float64{y})
				exact := []float64{l.Value(z, y), l.Slope(z, y), l.Curvature(z, y)}
				numeric := []float64{exact[0], derivative(l.Value), derivative(l.Slope)}
				if !floats.EqualApprox(exact, numeric, 1e-6) || !floats.EqualApprox(exact, got, 1e-12) {
					t.Errorf("%#v at (%v, %v) gives %v and %v, want %v", l, z, y, exact, got, numeric)
				}
			}
		}
	}
}

func TestTweediesDensitySumsToOne(t *testing.T) {
	for _, power := range []float64{1.1, 1.5, 1.9} {
		for _, dispersion := range []float64{1e-8, 0.01, 0.5, 3} {
			l := loss.Tweedie{Power: power}
			density := func(y float64) float64 {
				return math.Exp(l.Traits().LogNormalizer(y, dispersion) - l.Value(0, y)/dispersion)
			}
			inLogs, spread := func(u float64) float64 { return math.Exp(u) * density(math.Exp(u)) }, math.Sqrt(dispersion)
			total := density(0) + quad.Fixed(inLogs, -100*spread, 10*spread, 4000, nil, 0)
			if math.Abs(total-1) > 1e-7 {
				t.Errorf("the power %v and the dispersion %v give a total of %v", power, dispersion, total)
			}
		}
	}
}
