package simd

import "testing"

func TestListedRows(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		for _, kernel := range []func(z, w []float64, stride int, values []float64, indices []int32){AddRows, AddToRows} {
			checkTwin(t, 3, func(v [][]float64) {
				if n := len(v[0]); n >= 4 {
					width, stride := n/4, (n-n/4)/3
					kernel(v[0][n-width:], v[1][n-3*stride-width:], stride, v[2][n-3:], []int32{0, 1, 3})
				}
			})
		}
	})
}
