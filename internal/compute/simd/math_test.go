package simd

import (
	"math"
	"math/rand/v2"
	"testing"

	"golang.org/x/exp/constraints"
)

func TestExp(t *testing.T) { eachVariant(t, testExp[float32], testExp[float64]) }

func testExp[T constraints.Float](t *testing.T) {
	rng, limit := rand.New(rand.NewPCG(1, 2)), 707.0
	if sizeOf[T]() == 4 {
		limit = 86
	}
	checkAccuracy(t, Exp, math.Exp, append(uniform[T](rng, 5000, -limit, limit+2), uniform[T](rng, 5000, -1, 1)...))
	inf := math.Inf(1)
	checkExact(t, Exp[T], [][2]float64{
		{0, 1}, {-inf, 0}, {inf, inf}, {math.NaN(), math.NaN()}, {limit + 3, inf}, {-limit - 2, 0}, {1e30, inf}, {-1e30, 0},
	})
}

func TestLog(t *testing.T) { eachVariant(t, testLog[float32], testLog[float64]) }

func testLog[T constraints.Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	x := append(uniform[T](rng, 5000, 0.5, 2), uniform[T](rng, 500, 0.999, 1.001)...)
	for exponent := -1074; exponent < 1024; exponent++ {
		x = append(x, T(math.Ldexp(1+rng.Float64(), exponent)))
	}
	checkAccuracy(t, Log, func(x float64) float64 {
		if fraction, exponent := math.Frexp(x); exponent < -1000 {
			return math.Log(fraction) + float64(exponent)*math.Ln2
		}
		return math.Log(x)
	}, x)
	inf, nan := math.Inf(1), math.NaN()
	checkExact(t, Log[T], [][2]float64{{1, 0}, {0, -inf}, {math.Copysign(0, -1), -inf}, {inf, inf}, {-1, nan}, {-inf, nan}, {nan, nan}})
}

func checkAccuracy[T constraints.Float](t *testing.T, kernel func(dst, x []T), f func(float64) float64, x []T) {
	got := make([]T, len(x))
	kernel(got, x)
	for i := range x {
		if want := f(float64(x[i])); !near(got[i], T(want), 2*epsilon[T]()*math.Abs(want)) {
			t.Fatalf("at %v: got %v, want %v", x[i], got[i], want)
		}
	}
}

func checkExact[T constraints.Float](t *testing.T, kernel func(dst, x []T), cases [][2]float64) {
	for _, c := range cases {
		x := []T{T(c[0])}
		if kernel(x, x); !near(x[0], T(c[1]), 0) {
			t.Errorf("at %v: got %v, want %v", c[0], x[0], c[1])
		}
	}
}
