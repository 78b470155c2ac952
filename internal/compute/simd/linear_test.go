package simd

import (
	"math"
	"testing"
)

// sparseRows returns three rows over the values, the second of them empty.
func sparseRows(values, w, z []float64, spacing int) *Sweep {
	n := len(values)
	s := &Sweep{Values: values, Starts: []int{0, n / 3, n / 3, n}, W: w, Rows: []int{2, 1, 0, 2}, Z: z[:min(n, 4)]}
	for at := range n {
		s.Indices = append(s.Indices, int32((n-1-at)/spacing))
	}
	return s
}

func TestDotsAndAxpys(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		for _, kernel := range []func(*Sweep){Dots, Axpys} {
			checkTwin(t, 3, func(v [][]float64) { kernel(sparseRows(v[0], v[1], v[2], 1)) })
			checkTwin(t, 3, func(v [][]float64) {
				n := len(v[0])
				s := &Sweep{Values: v[0], Cols: n / 3, Stride: n - n/3, W: v[1][n-n/3:], Z: v[2][:min(n, 14)], Y: v[0]}
				for k := range s.Z {
					s.Rows = append(s.Rows, k%2)
				}
				kernel(s)
			})
		}
		checkTwin(t, 3, func(v [][]float64) {
			even := len(v[0]) &^ 1
			SparseMoments(sparseRows(v[0][:even], v[1][len(v[1])-even:], v[2], 2))
		})
		checkTwin(t, 2, func(v [][]float64) {
			side := int(math.Sqrt(float64(len(v[0]))))
			var slots []int32
			for slot := range side {
				if slot != 2 {
					slots = append(slots, int32(slot))
				}
			}
			AddOuterLower(v[0][len(v[0])-side*side:], side, 0.7, v[1][len(v[1])-len(slots):], slots)
		})
	})
}

func TestReductions(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkElementwise(t, 2, func(v [][]float64) { Multiply(v[0], v[1]) })
		checkTwin(t, 3, func(v [][]float64) {
			sums := []float64{Sum(v[0]), SquaredDistance(v[0], v[1], v[2])}
			Scale(1e-3, sums)
			copy(v[0], sums)
		})
	})
}

func TestLogisticLoss(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkTwin(t, 5, func(v [][]float64) {
			for i := range v[4] {
				v[4][i] = float64(i%2*2 - 1)
			}
			LogisticLoss(v[0], v[1], v[2], v[3], v[4])
		})
		// The tails keep their relative accuracy.
		for _, z := range []float64{0, 1e-9, 0.3, 5, 40, 600, -1e-9, -5, -40, -600, math.NaN()} {
			var got, want [3]float64
			LogisticLoss(got[0:1], got[1:2], got[2:3], []float64{z}, []float64{1})
			logisticLossGo(want[0:1], want[1:2], want[2:3], []float64{z}, []float64{1})
			for k := range got {
				if !near(got[k], want[k], 2e-15*math.Abs(want[k])) {
					t.Errorf("at %v: got %v, want %v", z, got, want)
				}
			}
		}
	})
}
