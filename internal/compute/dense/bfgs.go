package dense

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
)

// UpdateBFGS changes a Hessian so that Hs = y, where the step s changed the gradient by y.
// It does nothing unless the curvature seen, sᵀy, is between least and most times sᵀHs.
func (m Matrix) UpdateBFGS(s, y []float64, least, most float64) {
	hs := make([]float64, m.N)
	for j := range hs {
		hs[j] = simd.Dot(m.Row(j), s)
	}
	sy, shs := simd.Dot(s, y), simd.Dot(s, hs)
	if !(sy > least*shs && sy < most*shs) {
		return
	}
	for j := range m.N {
		simd.Axpy(y[j]/sy, y, m.Row(j))
		simd.Axpy(-hs[j]/shs, hs, m.Row(j))
	}
}

// Pairs are secant pairs: the last few steps s, and the changes y that they made in the
// gradient. Each field holds its vectors end to end, oldest first. The zero value has none.
type Pairs struct{ S, Y []float64 }

// Add copies in a pair, and forgets the oldest if there would be more than memory.
func (p *Pairs) Add(s, y []float64, memory int) {
	room := memory * len(s)
	if len(p.S) == room {
		p.S = slices.Delete(p.S, 0, len(s))
		p.Y = slices.Delete(p.Y, 0, len(s))
	}
	p.S = append(slices.Grow(p.S, room-len(p.S)), s...)
	p.Y = append(slices.Grow(p.Y, room-len(p.Y)), y...)
}

// Clear forgets every pair.
func (p *Pairs) Clear() { p.S, p.Y = p.S[:0], p.Y[:0] }

// Solve replaces x with H⁻¹x by the two-loop recursion of L-BFGS (Nocedal, 1980), in which
// initial does the same for the first guess at H. A pair counts only if its sᵀy is positive.
// Unless free is nil, it is 1 for the parameters that count and 0 for the rest, where x must be zero.
func (p *Pairs) Solve(x, free []float64, initial func(x []float64)) {
	dim, scratch := len(x), make([]float64, len(free))
	masked := func(v []float64) []float64 {
		if free == nil {
			return v
		}
		return floats.MulTo(scratch, v, free)
	}
	n := len(p.S) / dim
	alpha, sy := make([]float64, n), make([]float64, n)
	for k := n - 1; k >= 0; k-- {
		s, y := p.S[k*dim:][:dim], masked(p.Y[k*dim:][:dim])
		sy[k] = simd.Dot(s, y)
		if sy[k] > 0 {
			alpha[k] = simd.Dot(s, x) / sy[k]
			simd.Axpy(-alpha[k], y, x)
		}
	}
	initial(x)
	for k := range n {
		if sy[k] > 0 {
			beta := simd.Dot(p.Y[k*dim:][:dim], x) / sy[k]
			simd.Axpy(alpha[k]-beta, masked(p.S[k*dim:][:dim]), x)
		}
	}
}
