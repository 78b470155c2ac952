package mlp

import (
	"math"
	"testing"
)

func TestSearchFindsTheRampForAnyKnots(t *testing.T) {
	var even, tailed []float64
	for k := range 300 {
		even, tailed = append(even, 1e9+float64(k)/3), append(tailed, math.Pow(1.5, float64(k)))
	}
	for _, knots := range [][]float64{{0, 1}, even[:41], even, tailed, {-1e308, 0, 1, 1e308}, {0, 5e-324, 1e-320}} {
		last := len(knots) - 1
		l := lookup{Embedding: Embedding{Knots: knots}, low: knots[0], high: knots[last]}
		l.prepareSearch()
		for k, knot := range knots[:last] {
			for _, x := range []float64{knot, math.Nextafter(knots[k+1], knot)} {
				if got := l.search(x); got != k {
					t.Errorf("among %d knots, %v is on ramp %d, want %d", len(knots), x, got, k)
				}
			}
		}
		if got := l.search(l.high); got != last-1 {
			t.Errorf("the last of %d knots is on ramp %d", len(knots), got)
		}
	}
}
