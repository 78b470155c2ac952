package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestActivations(t *testing.T) {
	eachVariant(t, testActivations[float32], testActivations[float64])
}

func testActivations[T Float](t *testing.T) {
	for _, c := range []struct {
		apply  func(x []T)
		slope  func(d, y []T)
		limits [2]T
	}{
		{ReLU[T], ReLUSlope[T], [2]T{0, 1e30}},
		{Sigmoid[T], SigmoidSlope[T], [2]T{0, 1}},
		{Tanh[T], TanhSlope[T], [2]T{-1, 1}},
	} {
		checkElementwise(t, 2, func(v [][]T) {
			for i := range v[1] {
				v[1][i] -= 1.25
			}
			c.apply(v[1])
			c.slope(v[0], v[1])
		})
		x := []T{-1e30, 1e30, T(math.NaN())}
		if c.apply(x); !near(x[0], c.limits[0], 1e-17) || !near(x[1], c.limits[1], 1e-17) || x[2] == x[2] {
			t.Errorf("got %v, want %v and NaN", x, c.limits)
		}
	}
}

func TestAddMoments(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkElementwise(t, 5, func(v [][]float64) { AddMoments(v[0], v[1], 0.3, v[2], v[3], v[4]) })
	})
}

func TestGather(t *testing.T) { eachVariant(t, testGather[float32], testGather[float64]) }

func testGather[T Float](t *testing.T) {
	rng, rows := rand.New(rand.NewPCG(1, 2)), []int{4, 0, 4, 2}
	for n := 1; n < 80; n++ {
		for _, atEnd := range []bool{false, true} {
			draw := func(n int) []float64 { return guarded(t, uniform[float64](rng, n, 1e9, 1e9+1), atEnd) }
			x, center, gain, ld := draw(5*n+4), draw(n), draw(n), n+1
			got, want := guarded(t, make([]T, 3*n+2), atEnd), make([]T, 3*n+2)
			Gather(got, ld, x, ld, guarded(t, rows, atEnd), 3, center, gain)
			if gatherGo(want, ld, x, ld, rows[:3], center, gain); !slices.Equal(got, want) {
				t.Fatalf("%d columns: got %v, want %v", n, got, want)
			}
			if !panics(func() { Gather(got, ld, x, ld, []int{5}, 1, center, gain) }) {
				t.Fatal("a row beyond x was accepted")
			}
		}
	}
}
