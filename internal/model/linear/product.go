package linear

import (
	"iter"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// AddRowProduct adds xᵢᵀW to z, where W has len(z) columns.
func AddRowProduct(z []float64, x *table.Table, i int, w []float64) {
	switch outputs := len(z); {
	case outputs > 1:
		for j, v := range entries(x, i) {
			for k, w := range w[j*outputs:][:outputs] {
				z[k] += v * w
			}
		}
	case x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		sum := 0.0
		for at, j := range indices {
			sum += values[at] * w[j]
		}
		z[0] += sum
	default:
		z[0] += simd.Dot(x.Row(i), w)
	}
}

// AddRowOuter adds xᵢ·aᵀ to W, which has len(a) columns.
func AddRowOuter(w []float64, x *table.Table, i int, a []float64) {
	switch outputs := len(a); {
	case outputs > 1:
		for j, v := range entries(x, i) {
			w := w[j*outputs:][:outputs]
			for k, a := range a {
				w[k] += v * a
			}
		}
	case x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		for at, j := range indices {
			w[j] += a[0] * values[at]
		}
	default:
		simd.Axpy(a[0], x.Row(i), w)
	}
}

// entries yields the columns and values that are stored for row i.
func entries(x *table.Table, i int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		indices, values := stored(x, i)
		for j, v := range values {
			if indices != nil {
				j = int(indices[j])
			}
			if !yield(j, v) {
				return
			}
		}
	}
}

// stored returns row i's values and, if it is sparse, their columns.
func stored(x *table.Table, i int) ([]int32, []float64) {
	if x.Sparse != nil {
		return x.Sparse.Row(i)
	}
	return nil, x.Row(i)
}

// distance returns Σ precisionⱼ·(xᵢⱼ − centreⱼ)² over the values stored for row i.
func distance(x *table.Table, i int, centre, precision []float64) (sum float64) {
	if x.Sparse == nil {
		return simd.SquaredDistance(x.Row(i), centre, precision)
	}
	for j, v := range entries(x, i) {
		sum += precision[j] * (v - centre[j]) * (v - centre[j])
	}
	return sum
}

// scratch is one worker's memory for a block of rows.
type scratch struct {
	rows                       []int
	value, slope, curvature, z []float64 // one for each row and output
	y                          []float64
	left, right                []float64 // the factors of a matrix product
	sweep                      simd.Sweep
	slots                      []int32
	picked                     [2][blockRows]float64
	short                      [64]float64
}

func newScratch(outputs int) *scratch {
	vector := func() []float64 { return make([]float64, blockRows*outputs) }
	return &scratch{rows: make([]int, blockRows), value: vector(), slope: vector(), curvature: vector(), z: vector(), y: vector()}
}

// thin is the most columns for which a loop down each beats a call for each row.
const thin = 4

// multiply sets z, which has a value for each of the rows and each output, to XW + b.
// An empty b or W stands for zeros.
func (w *scratch) multiply(z []float64, x *table.Table, rows []int, b, coef []float64) {
	outputs := len(z) / len(rows)
	clear(z)
	for k, b := range b {
		for at := k; at < len(z); at += outputs {
			z[at] = b
		}
	}
	switch {
	case x.Sparse == nil && outputs == 1 && x.Cols <= thin:
		for j, c := range coef {
			for r, i := range rows {
				z[r] += c * x.Data[i*x.Stride+j]
			}
		}
	case len(coef) == 0:
	case outputs == 1:
		simd.Dots(w.over(x, rows, z, coef))
	case x.Sparse == nil:
		a, stride := w.together(x, rows)
		simd.Gemm(simd.Add, len(rows), outputs, x.Cols, a, stride, coef, outputs, z, outputs)
	default:
		for r, i := range rows {
			AddRowProduct(z[r*outputs:][:outputs], x, i, coef)
		}
	}
}

// accumulate adds XᵀA to coef and the sums of A's columns to b, unless that is
// empty. A has a value for each of the rows and each output.
func (w *scratch) accumulate(b, coef []float64, x *table.Table, rows []int, a []float64) {
	outputs := len(a) / len(rows)
	if len(b) == 1 {
		b[0] += simd.Sum(a)
	}
	for at := 0; at < len(a) && len(b) > 1; at += outputs {
		simd.Axpy(1, a[at:at+outputs], b)
	}
	switch {
	case x.Sparse == nil && outputs == 1 && x.Cols <= thin:
		for j := range coef {
			sum := 0.0
			for r, i := range rows {
				sum += a[r] * x.Data[i*x.Stride+j]
			}
			coef[j] += sum
		}
	case x.Cols == 0:
	case outputs == 1:
		simd.Axpys(w.over(x, rows, a, coef))
	case x.Sparse == nil:
		data, stride := w.together(x, rows)
		simd.Gemm(simd.TransA|simd.Add, x.Cols, outputs, len(rows), data, stride, a, outputs, coef, outputs)
	default:
		for r, i := range rows {
			AddRowOuter(coef, x, i, a[r*outputs:][:outputs])
		}
	}
}

// over describes the rows, a value z for each and the coefficients to a kernel.
func (w *scratch) over(x *table.Table, rows []int, z, coef []float64) *simd.Sweep {
	s := &w.sweep
	s.Rows, s.Z, s.W, s.Y = rows, z[:len(rows)], coef[:x.Cols], nil
	s.Values, s.Starts, s.Cols, s.Stride = x.Data, nil, x.Cols, x.Stride
	if x.Sparse != nil {
		s.Starts, s.Indices, s.Values = x.Sparse.Raw()
	}
	if rows[len(rows)-1]-rows[0] != len(rows)-1 { // the CPU foresees consecutive rows itself
		s.Y = s.Values
	}
	return s
}

// together returns the rows of a dense table as one matrix: a copy, unless they are consecutive.
func (w *scratch) together(x *table.Table, rows []int) (data []float64, stride int) {
	consecutive := true
	for r, i := range rows {
		consecutive = consecutive && i == rows[0]+r
	}
	if consecutive {
		return x.Data[rows[0]*x.Stride:], x.Stride
	}
	w.left = resize(w.left, len(rows)*x.Cols)
	for r, i := range rows {
		copy(w.left[r*x.Cols:], x.Row(i))
	}
	return w.left, x.Cols
}

// addMoments adds Σ h·(x − centre) and Σ h·(x − centre)², side by side, for each
// value stored for row i and each output's h.
func addMoments(sum []float64, x *table.Table, i int, centre, h []float64) {
	for j, v := range entries(x, i) {
		v -= centre[j]
		sum := sum[2*j*len(h):][:2*len(h)]
		for k, h := range h {
			sum[2*k] += h * v
			sum[2*k+1] += h * v * v
		}
	}
}
