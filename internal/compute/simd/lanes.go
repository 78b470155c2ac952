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
	n, least := len(panel)/4, uint64(math.MaxUint64)
	for i := range panel {
		var s0, s1, s2, s3 float64
		for d := range dims {
			a, b := &x[d*stride+n-4+i&3], &x[d*stride+i>>2]
			d0, d1, d2, d3 := a[0]-b[0], a[1]-b[1], a[2]-b[2], a[3]-b[3]
			s0, s1, s2, s3 = s0+d0*d0, s1+d1*d1, s2+d2*d2, s3+d3*d3
		}
		sum := &panel[i]
		sum[0], sum[1], sum[2], sum[3] = s0, s1, s2, s3
		// Less one, the bits of zero are the greatest.
		least = min(least, math.Float64bits(s0)-1, math.Float64bits(s1)-1, math.Float64bits(s2)-1, math.Float64bits(s3)-1)
	}
	return math.Float64frombits(min(least, math.Float64bits(math.Inf(1))))
}

// PanelFactor does the Cholesky factorisation of the panel that ends at row n
// of a, given the factor in the panels before it. The diagonal of a factor
// holds reciprocals. A pivot that is not positive gives NaN or an infinity.
func PanelFactor(a []Quad, n int) { panelFactor(a[:PanelLen(n)], n) }

func panelFactorGo(a []Quad, n int) {
	panel := a[PanelLen(n-4):]
	for j := range n {
		row, first := a[PanelIndex(j, 0):], 0
		if r := j - (n - 4); r >= 0 { // the row is in this panel
			pivot := &row[4*j]
			*pivot = eliminate(panel[r:], 4, row, j, &Quad{1, 1, 1, 1})
			for l, v := range pivot {
				pivot[l] = 1 / math.Sqrt(v)
			}
			first = r + 1
		}
		for r := first; r < 4; r++ {
			panel[4*j+r] = eliminate(panel[r:], 4, row, j, &row[4*j])
		}
	}
}

// eliminate returns (x[j·stride] − Σ x[k·stride]·row[4k] over k < j)·c.
func eliminate(x []Quad, stride int, row []Quad, j int, c *Quad) Quad {
	own := &x[j*stride]
	s0, s1, s2, s3 := own[0], own[1], own[2], own[3]
	for k := range j {
		a, b := &x[k*stride], &row[4*k]
		s0, s1, s2, s3 = s0-a[0]*b[0], s1-a[1]*b[1], s2-a[2]*b[2], s3-a[3]*b[3]
	}
	return Quad{s0 * c[0], s1 * c[1], s2 * c[2], s3 * c[3]}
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
			x[r*stride+j] = eliminate(x[r*stride:], 1, row, j, &row[4*j])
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
