package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/exp/constraints"
)

// eachSet runs a test under every instruction set that this CPU has.
func eachSet(t *testing.T, test func(t *testing.T)) {
	best := active
	defer func() { active = best }()
	for set, name := range []string{portable: "portable", avx2: "avx2 or neon", avx512: "avx512"}[:best+1] {
		active = instructionSet(set)
		t.Run(name, test)
	}
}

// eachVariant runs the two instances of a generic test under every instruction set.
func eachVariant(t *testing.T, single, double func(t *testing.T)) {
	eachSet(t, func(t *testing.T) {
		t.Run("float32", single)
		t.Run("float64", double)
	})
}

// uniform returns n numbers between low and high.
func uniform[T constraints.Float](rng *rand.Rand, n int, low, high float64) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(low + (high-low)*rng.Float64())
	}
	return x
}

func epsilon[T constraints.Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

// near reports whether two numbers are within a tolerance, the same infinity, or both NaN.
func near[T constraints.Float](got, want T, tolerance float64) bool {
	return got == want || got != got && want != want ||
		!math.IsInf(float64(want), 0) && math.Abs(float64(got-want)) <= tolerance
}

// checkTwin calls run on so many slices of numbers in [0.5, 2), at every small length and against guard
// pages on either side. The slices must end up as they do under the portable twins, within rounding.
func checkTwin[T constraints.Float](t *testing.T, count int, run func(v [][]T)) {
	t.Helper()
	rng, set := rand.New(rand.NewPCG(1, 2)), active
	for n := range 100 {
		for _, atEnd := range []bool{false, true} {
			var got, want [][]T
			for range count {
				x := uniform[T](rng, n, 0.5, 2)
				got, want = append(got, guarded(t, x, atEnd)), append(want, x)
			}
			active = portable
			run(want)
			active = set
			run(got)
			for j := range want {
				for i, w := range want[j] {
					if !near(got[j][i], w, 8*epsilon[T]()*max(1, math.Abs(float64(w)))) {
						t.Fatalf("length %d: slice %d has %v at %d, want %v", n, j, got[j][i], i, w)
					}
				}
			}
		}
	}
}

// checkElementwise is checkTwin for a kernel that also gives the same bits wherever an element lies.
func checkElementwise[T constraints.Float](t *testing.T, count int, run func(v [][]T)) {
	t.Helper()
	checkTwin(t, count, run)
	const n = 127
	rng := rand.New(rand.NewPCG(3, 4))
	var whole, pieces [][]T
	for range count {
		x := uniform[T](rng, n, 0.5, 2)
		whole, pieces = append(whole, x), append(pieces, slices.Clone(x))
	}
	run(whole)
	for i := range n {
		var one [][]T
		for _, x := range pieces {
			one = append(one, x[i:i+1])
		}
		run(one)
	}
	if !slices.EqualFunc(whole, pieces, slices.Equal) {
		t.Error("results depend on position")
	}
}
