package gp

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// invert returns the inverse of the rows and columns of m that are not held, with zeros
// for the others. It raises the diagonal a little, so m need only be semi-definite.
func invert(m *mat.SymDense, held []bool) *mat.SymDense {
	n := len(held)
	scales, inverse := make([]float64, n), mat.NewSymDense(n, nil)
	for i := range n {
		if !held[i] {
			scales[i] = 1 / math.Sqrt(max(m.At(i, i), 1e-30))
		}
	}
	var factor mat.Cholesky
	for ridge := 1e-12; ridge < 1e6; ridge *= 100 {
		for i := range n {
			for j := range i {
				inverse.SetSym(i, j, m.At(i, j)*scales[i]*scales[j])
			}
			inverse.SetSym(i, i, 1+ridge)
		}
		if factor.Factorize(inverse) && factor.InverseTo(inverse) == nil {
			break
		}
	}
	for i := range n {
		for j := range i + 1 {
			inverse.SetSym(i, j, inverse.At(i, j)*scales[i]*scales[j])
		}
	}
	return inverse
}

// minimiseInBox returns the x in a box around 0 that minimises gᵀx + ½·xᵀMx, and minus
// that minimum. It is the primal active-set method.
func minimiseInBox(m *mat.SymDense, g, low, high []float64) (x []float64, gain float64) {
	x = make([]float64, len(g))
	held := make([]bool, len(g))
	slope := func() []float64 { return floats.AddTo(make([]float64, len(g)), g, multiply(m, x)) }
	for range 4 * len(g) {
		// Go towards the minimum over the free elements, as far as the first bound.
		descent := multiply(invert(m, held), slope())
		length, blocked := 1.0, -1
		for i, d := range descent {
			if room := max((x[i]-low[i])/d, (x[i]-high[i])/d); d != 0 && room < length {
				length, blocked = room, i
			}
		}
		floats.AddScaled(x, -length, descent)
		if blocked >= 0 {
			if x[blocked], held[blocked] = high[blocked], true; descent[blocked] > 0 {
				x[blocked] = low[blocked]
			}
			continue
		}
		// Free an element whose slope leads back into the box.
		freed := -1
		for i, s := range slope() {
			if held[i] && (s < 0 && x[i] < high[i] || s > 0 && x[i] > low[i]) {
				freed = i
			}
		}
		if freed < 0 {
			break
		}
		held[freed] = false
	}
	return x, max(-(floats.Dot(g, x)+floats.Dot(slope(), x))/2, 0)
}
