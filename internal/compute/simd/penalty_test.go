package simd

import (
	"math"
	"testing"

	"golang.org/x/exp/constraints"
)

func TestPenaltyKernels(t *testing.T) {
	eachVariant(t, testPenaltyKernels[float32], testPenaltyKernels[float64])
}

func testPenaltyKernels[T constraints.Float](t *testing.T) {
	checkElementwise(t, 3, func(v [][]T) { AddProducts(v[0], v[1], v[2]) })
	checkElementwise(t, 2, func(v [][]T) { Shrink(v[0], v[1], 0.9) })
	checkElementwise(t, 3, func(v [][]T) { Clamp(v[0], v[1], v[2]) })
	checkElementwise(t, 2, func(v [][]T) { InverseRoots(v[0], v[1], 0.1) })

	nan := T(math.NaN())
	x, ones := []T{-3, -0.2, 0.3, 5, nan}, []T{1, 1, 1, 1, 1}
	Shrink(x, ones, 0.5)
	Clamp(x, []T{-2, -2, -2, -2, -2}, ones)
	for i, want := range []T{-2, 0, 0, 1, nan} {
		if !near(x[i], want, 0) {
			t.Errorf("element %d is %v, want %v", i, x[i], want)
		}
	}
}
