package simd

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// dotsGo adds xᵢ·W to Z[k], for i = Rows[k] and each k. It reads no other fields but the
// matrix and Y. Scattered rows need a Y with a value for each, which is only
// prefetched with them; for consecutive rows it should be nil.
func dotsGo(s *Sweep) {
	for k := range s.Z {
		s.Z[k] += dotRow(s, s.Rows[k])
	}
}

// axpysGo adds Z[k]·xᵢ to W, for i = Rows[k] and each k.
func axpysGo(s *Sweep) {
	for k, a := range s.Z {
		addRow(s, s.Rows[k], a, s.W)
	}
}

// sparseMomentsGo adds Z[k]·x to W[2j] and Z[k]·x² to W[2j+1], for each value x
// in a column j of the sparse row Rows[k].
func sparseMomentsGo(s *Sweep) {
	for k, weight := range s.Z {
		for at := s.Starts[s.Rows[k]]; at < s.Starts[s.Rows[k]+1]; at++ {
			x, j := s.Values[at], int(s.Indices[at])
			s.W[2*j] += weight * x
			s.W[2*j+1] += weight * x * x
		}
	}
}

// AddOuterLower adds weight·x[a]·x[b] to the element (slots[a], slots[b]) of a
// square matrix, for all b ≤ a. The slots must ascend from 0 or more.
func AddOuterLower(sum []float64, stride int, weight float64, x []float64, slots []int32) {
	if n := len(x); n > 0 {
		_ = sum[int(slots[n-1])*(stride+1)]
		addOuterLower(sum, stride, weight, x, slots)
	}
}

func addOuterLowerGo(sum []float64, stride int, weight float64, x []float64, slots []int32) {
	for a := range x {
		scale, sum := weight*x[a], sum[int(slots[a])*stride:]
		for b, column := range slots[:a+1] {
			sum[column] += scale * x[b]
		}
	}
}

// logisticLossGo gives log(1 + exp(−y·z)) and its two derivatives in z, for y = ±1.
func logisticLossGo(value, slope, curvature, z, y []float64) {
	for i, z := range z {
		e, margin := math.Exp(-math.Abs(z)), -y[i]*z
		likelier := 1 / (1 + e)
		value[i], slope[i], curvature[i] = max(margin, 0)+math.Log1p(e), -y[i]*likelier, e*likelier*likelier
		if margin < 0 {
			slope[i] *= e
		}
	}
}

// sumGo returns Σ xᵢ.
func sumGo(x []float64) (sum float64) {
	for _, v := range x { // floats.Sum would move x to the heap
		sum += v
	}
	return sum
}

// multiplyGo multiplies x by y, element by element.
func multiplyGo(x, y []float64) { floats.Mul(x, y) }

// squaredDistanceGo returns Σ weightᵢ·(xᵢ − centreᵢ)².
func squaredDistanceGo(x, centre, weight []float64) (sum float64) {
	for i, v := range x {
		sum += (v - centre[i]) * weight[i] * (v - centre[i])
	}
	return sum
}
