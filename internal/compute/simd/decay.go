package simd

import "math"

// decayGo sets slope to h·e⁻ʰ and then r to e⁻ʰ, where h is the root of each square.
// Both are zero where e⁻ʰ is below about 10⁻²⁰. Any of the three may be the same slice.
func decayGo(r, slope, squares []float64) {
	const farthest = 46
	for i := range r {
		h, value := min(math.Sqrt(squares[i]), farthest), 0.0
		if h < farthest {
			value = math.Exp(-h)
		}
		slope[i] = h * value
		r[i] = value
	}
}

// quotientsGo replaces x, which is not negative, with y/x. That is zero where both are.
func quotientsGo(x, y []float64) {
	const tiny = 1e-300
	for i := range x {
		x[i] = y[i] / max(x[i], tiny)
	}
}
