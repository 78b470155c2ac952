package simd

import (
	"math"
	"slices"
	"testing"
)

func TestDecay(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkElementwise(t, 3, func(v [][]float64) {
			Multiply(v[2], v[2])
			Decay(v[0], v[1], v[2])
		})
		r, slope := []float64{0, 2200, 1e200, math.Inf(1)}, make([]float64, 4)
		Decay(r, slope, r)
		if !slices.Equal(r, []float64{1, 0, 0, 0}) || !slices.Equal(slope, make([]float64, 4)) {
			t.Errorf("got %v and the slopes %v", r, slope)
		}
	})
}

func TestQuotients(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkElementwise(t, 2, func(v [][]float64) {
			Multiply(v[0], v[0])
			Quotients(v[0], v[1])
		})
		x := []float64{0, 4, math.Inf(1)}
		Quotients(x, []float64{0, 1, 0})
		if !slices.Equal(x, []float64{0, 0.25, 0}) {
			t.Errorf("got %v", x)
		}
	})
}
