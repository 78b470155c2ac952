package simd

import (
	"math"
	"unsafe"
)

// The kernels in this file work on four small problems at once, one in each lane
// of a Quad, so that no vector is ever short and none is summed across.
//
// They store a symmetric or lower triangular matrix, whose order is a multiple
// of 4, in panels of four rows. A panel holds its columns in turn, through the
// whole 4 × 4 block on the diagonal. The first n rows of a matrix are a prefix.

// A Quad is one number from each of four problems.
type Quad = [4]float64

// Flat returns the numbers of q, in the same memory.
func Flat(q []Quad) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(q))), 4*len(q))
}

// PanelLen returns the length of a matrix of n rows.
func PanelLen(n int) int { return n * (n + 4) / 2 }

// PanelIndex returns the place of element (i, k), for k ≤ i.
func PanelIndex(i, k int) int { return PanelLen(i&^3) + 4*k + i&3 }

// PanelDistances fills the panel that ends at row n of a with squared distances.
// Coordinate d of point i is x[d·stride+i]. It returns the least result that is
// positive, to within a rounding, or +Inf.
func PanelDistances(a []Quad, n int, x []Quad, dims, stride int) (least float64) {
	return panelDistances(a[PanelLen(n-4):PanelLen(n)], x[:(dims-1)*stride+n], dims, stride)
}

func panelDistancesGo(panel, x []Quad, dims, stride int) float64 {
	n, least := len(panel)/4, math.Inf(1)
	clear(panel)
	for d := range dims {
		x := x[d*stride:][:n]
		for i := range panel {
			a, b, sum := &x[n-4+i&3], &x[i>>2], &panel[i]
			for l := range sum {
				sum[l] += (a[l] - b[l]) * (a[l] - b[l])
			}
		}
	}
	for _, v := range Flat(panel) {
		if v > 0 && v < least {
			least = v
		}
	}
	return least
}

// PanelFactor does the Cholesky factorisation of the panel that ends at row n
// of a, given the factor in the panels before it. The diagonal of a factor
// holds reciprocals. A pivot that is not positive gives NaN or an infinity.
func PanelFactor(a []Quad, n int) { panelFactor(a[:PanelLen(n)], n) }

func panelFactorGo(a []Quad, n int) {
	panel := a[PanelLen(n-4):]
	for j := range n {
		row := a[PanelIndex(j, 0):]
		for r := max(j-(n-4), 0); r < 4; r++ {
			sum := subtractProducts(panel[4*j+r], panel[r:], 4, row, j)
			for l := range sum {
				if j == n-4+r {
					sum[l] = 1 / math.Sqrt(sum[l])
				} else {
					sum[l] *= row[4*j][l]
				}
			}
			panel[4*j+r] = sum
		}
	}
}

// subtractProducts returns sum − Σ x[k·stride]·row[4k] over k < n.
func subtractProducts(sum Quad, x []Quad, stride int, row []Quad, n int) Quad {
	s0, s1, s2, s3 := sum[0], sum[1], sum[2], sum[3]
	for k := range n {
		a, b := &x[k*stride], &row[4*k]
		s0, s1, s2, s3 = s0-a[0]*b[0], s1-a[1]*b[1], s2-a[2]*b[2], s3-a[3]*b[3]
	}
	return Quad{s0, s1, s2, s3}
}

// PanelSolve replaces each of four vectors x[r·stride:][:n] with L⁻¹x,
// for a factor L from PanelFactor.
func PanelSolve(x []Quad, stride int, factor []Quad, n int) {
	panelSolve(x[:3*stride+n], stride, factor[:PanelLen(n)], n)
}

func panelSolveGo(x []Quad, stride int, factor []Quad, n int) {
	for j := range n {
		row := factor[PanelIndex(j, 0):]
		for r := range 4 {
			x := x[r*stride:]
			for l, sum := range subtractProducts(x[j], x, 1, row, j) {
				x[j][l] = sum * row[4*j][l]
			}
		}
	}
}

// PanelSolveTransposed replaces x with L⁻ᵀx, for a factor L from PanelFactor.
func PanelSolveTransposed(x, factor []Quad) { panelSolveTransposed(x, factor[:PanelLen(len(x))]) }

func panelSolveTransposedGo(x, factor []Quad) {
	for j := len(x) - 1; j >= 0; j-- {
		row := factor[PanelIndex(j, 0):]
		var minus Quad
		for l := range minus {
			x[j][l] *= row[4*j][l]
			minus[l] = -x[j][l]
		}
		for k := range j {
			addProduct(&x[k], &row[4*k], &minus)
		}
	}
}

// PanelMul sets y = A·x for a symmetric A.
func PanelMul(y, a, x []Quad) { panelMul(y, a[:PanelLen(len(y))], x[:len(y)]) }

func panelMulGo(y, a, x []Quad) {
	clear(y)
	for i := range y {
		row := a[PanelIndex(i, 0):]
		for k := range i&^3 + 4 {
			addProduct(&y[i], &row[4*k], &x[k])
			if k < i&^3 {
				addProduct(&y[k], &row[4*k], &x[i])
			}
		}
	}
}

func addProduct(q, a, b *Quad) {
	q[0], q[1], q[2], q[3] = q[0]+a[0]*b[0], q[1]+a[1]*b[1], q[2]+a[2]*b[2], q[3]+a[3]*b[3]
}

// QuadDot returns Σ xᵢ·yᵢ in each lane.
func QuadDot(x, y []Quad) (sum Quad) {
	quadDot(&sum, x, y[:len(x)])
	return sum
}

func quadDotGo(sum *Quad, x, y []Quad) {
	for i := range x {
		addProduct(sum, &x[i], &y[i])
	}
}
