package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/exp/constraints"
)

func TestActivations(t *testing.T) {
	eachVariant(t, testActivations[float32], testActivations[float64])
}

func testActivations[T constraints.Float](t *testing.T) {
	for a, limits := range map[Activation][2]T{ReLU: {0, 1e30}, Sigmoid: {0, 1}, Tanh: {-1, 1}} {
		checkElementwise(t, 3, func(v [][]T) {
			for i := range v[1] {
				v[1][i], v[2][i] = v[1][i]-1.25, 30*(v[2][i]-1.25)
			}
			Activate(a, v[1])
			Activate(a, v[2])
			Slope(a, v[0], v[1])
		})
		x := []T{-1e30, 1e30, T(math.NaN())}
		if Activate(a, x); !near(x[0], limits[0], 1e-17) || !near(x[1], limits[1], 1e-17) || x[2] == x[2] {
			t.Errorf("got %v, want %v and NaN", x, limits)
		}
	}
}

func TestRowKernels(t *testing.T) { eachVariant(t, testRowKernels[float32], testRowKernels[float64]) }

// The first two slices end in matrices of three rows, and the others begin with a number for each row.
func testRowKernels[T constraints.Float](t *testing.T) {
	check := func(run func(a, b []T, ld int, v [][]T)) {
		t.Helper()
		checkTwin(t, 5, func(v [][]T) {
			if n := len(v[0]); n >= 6 {
				run(v[0][n%3:], v[1][n%3:], n/3, v[2:])
			}
		})
	}
	check(func(a, b []T, ld int, v [][]T) { RowDots(v[0][:3], a, ld, b[:ld], 0.5) })
	check(func(dst, z []T, ld int, v [][]T) {
		for i := range z {
			z[i] = 64 * (z[i] - 9)
		}
		Softmax(dst, z, ld, ld, v[0][:3], v[1], v[2])
	})
	for _, a := range []Activation{ReLU, Tanh, Sigmoid} {
		check(func(d, y []T, ld int, v [][]T) {
			beta := v[0][len(v[0])-ld:]
			for j := range beta {
				beta[j] /= T(8 * ld)
			}
			for i := range y {
				y[i] -= 1
			}
			Head(a, d, y, ld, ld, ld-1, beta, v[1], v[2][:3])
		})
	}
}

func TestAddMoments(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkElementwise(t, 5, func(v [][]float64) { AddMoments(v[0], v[1], 0.3, v[2], v[3], v[4]) })
	})
}

func TestGather(t *testing.T) { eachVariant(t, testGather[float32], testGather[float64]) }

func testGather[T constraints.Float](t *testing.T) {
	rng, rows := rand.New(rand.NewPCG(1, 2)), []int{4, 0, 4, 2}
	for n := 1; n < 80; n++ {
		for _, atEnd := range []bool{false, true} {
			draw := func(n int) []float64 { return guarded(t, uniform[float64](rng, n, 1e9, 1e9+1), atEnd) }
			x, center, gain, ld := draw(5*n+4), draw(n), draw(n), n+1
			got, want := guarded(t, make([]T, 3*n+2), atEnd), make([]T, 3*n+2)
			Gather(got, ld, x, ld, guarded(t, rows, atEnd), 3, center, gain)
			if gatherGo(want, ld, x, ld, rows, 3, 0, center, gain, math.Inf(1)); !slices.Equal(got, want) {
				t.Fatalf("%d columns: got %v, want %v", n, got, want)
			}
			GatherClipped(got, ld, x, ld, rows, 3, center, gain, 2e8)
			if gatherGo(want, ld, x, ld, rows, 3, 0, center, gain, 2e8); !slices.Equal(got, want) {
				t.Fatalf("%d columns, clipped: got %v, want %v", n, got, want)
			}
			if !panics(func() { Gather(got, ld, x, ld, []int{5}, 1, center, gain) }) {
				t.Fatal("a row beyond x was accepted")
			}
		}
	}
}
