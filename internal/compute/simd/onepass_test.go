package simd

import "testing"

func TestOnePassKernels(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkTwin(t, 4, func(v [][]float64) {
			if sum := Centre(v[0], v[1], v[2], v[3]); len(v[1]) > 0 {
				v[1][0] = sum
			}
		})
		checkElementwise(t, 7, func(v [][]float64) {
			for j, x := range v[0] {
				v[0][j] = max(x-1, 0) // some zeros
			}
			Tally(v[0], v[1], v[2], v[3], v[4], v[5], v[6])
		})
		checkElementwise(t, 5, func(v [][]float64) { Descend(v[0], v[1], v[2], v[3], v[4], 0.3, 0.2, 0.1, 2) })
		PrefetchRecords([]float64{1, 2}, 2, []int32{0})
		PrefetchRecords([]float64{1, 2}, 2, nil)
	})
}
