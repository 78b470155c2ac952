package simd

import (
	"slices"
	"testing"
)

func TestOnePassKernels(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkTwin(t, 5, func(v [][]float64) {
			var fourths float64
			Scale(0.25, v[2]) // so that the sums do not cancel
			if dot := Centre(v[0], v[1], v[2], v[3], v[4], &fourths); len(v[1]) > 0 {
				v[1][0], v[2][0] = dot, fourths
			}
		})
		checkElementwise(t, 7, func(v [][]float64) {
			for j, x := range v[6] {
				v[6][j] = max(x-1, 0) // some zeros
			}
			Tally(v[0], v[1], v[2], v[3], v[4], v[5], v[6], []int{0})
			Tally(v[0], v[1], v[2], v[3], v[4], v[5], slices.Concat(v[0], v[6], v[1]), []int{len(v[0]), 2 * len(v[0]), 0})
		})
		checkElementwise(t, 5, func(v [][]float64) { Descend(v[0], v[1], v[2], v[3], v[4], 0.3, 0.2, 0.1, 2) })
		PrefetchRecords([]float64{1, 2}, 2, []int32{0})
		PrefetchRecords([]float64{1, 2}, 2, nil)
	})
}
