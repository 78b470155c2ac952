package loss_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/loss"
)

func TestLosses(t *testing.T) {
	for l, want := range map[loss.Loss]float64{ // at z = 2 and y = −1
		loss.Logistic{}:         math.Log(1 + math.Exp(2)),
		loss.Squared{}:          4.5,
		loss.Poisson{}:          math.Exp(2) + 2,
		loss.Huber{Delta: 2}:    4,
		loss.Hinge{}:            3,
		loss.Quantile{Tau: 0.9}: 0.3,
	} {
		if got := l.Value(2, -1); math.Abs(got-want) > 1e-12 {
			t.Errorf("%T: the value is %v, want %v", l, got, want)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 200 {
			z, y := 3*random.NormFloat64(), float64(2*random.IntN(2)-1)
			derivative := func(f func(z, y float64) float64) float64 {
				return fd.Derivative(func(z float64) float64 { return f(z, y) }, z, &fd.Settings{Formula: fd.Central})
			}
			exact := []float64{l.Value(z, y), l.Slope(z, y), l.Curvature(z, y)}
			if numeric := []float64{derivative(l.Value), derivative(l.Slope)}; !floats.EqualApprox(exact[1:], numeric, 1e-7) {
				t.Fatalf("%T at (%v, %v): the derivatives are %v, want %v", l, z, y, exact[1:], numeric)
			}
			if vectorized, ok := l.(loss.Vectorized); ok {
				got := make([]float64, 3)
				if vectorized.Evaluate(got[0:1], got[1:2], got[2:3], []float64{z}, []float64{y}); !floats.EqualApprox(got, exact, 1e-13) {
					t.Fatalf("%T at (%v, %v): Evaluate gives %v, want %v", l, z, y, got, exact)
				}
			}
		}
	}
}

func TestLogisticDoesNotOverflow(t *testing.T) {
	var l loss.Logistic
	got := []float64{l.Value(1e6, -1), l.Slope(1e6, -1), l.Value(1e6, 1), l.Slope(1e6, 1), l.Curvature(-1e6, 1)}
	if want := []float64{1e6, 1, 0, 0, 0}; !floats.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
