package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// AddRowProduct adds xᵢᵀW to z, where W has len(z) columns.
func AddRowProduct(z []float64, x *table.Table, i int, w []float64) {
	switch outputs := len(z); {
	case outputs > 1 && x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		simd.AddRows(z, w, outputs, values, indices)
	case outputs > 1:
		for j, v := range x.Row(i) {
			for k, w := range w[j*outputs:][:outputs] {
				z[k] += v * w
			}
		}
	case x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		sum, values := 0.0, values[:len(indices)]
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
	case outputs > 1 && x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		simd.AddToRows(a, w, outputs, values, indices)
	case outputs > 1:
		for j, v := range x.Row(i) {
			w := w[j*outputs:][:outputs]
			for k, a := range a {
				w[k] += v * a
			}
		}
	case x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		multiple, values := a[0], values[:len(indices)]
		for at, j := range indices {
			w[j] += multiple * values[at]
		}
	default:
		simd.Axpy(a[0], x.Row(i), w)
	}
}

// scratch is one worker's memory for a block of rows.
type scratch struct {
	rows                       []int
	value, slope, curvature, z []float64 // one for each row and output
	y                          []float64
	left, right                []float64 // the factors of a matrix product
	slots                      []int32
	picked                     [2][blockRows]float64
}

func newScratch(outputs int) *scratch {
	vector := func() []float64 { return make([]float64, blockRows*outputs) }
	return &scratch{rows: make([]int, blockRows), value: vector(), slope: vector(), curvature: vector(), z: vector(), y: vector()}
}

// thin is the most columns for which a loop down each beats a call for each row.
const thin = 4

// multiply sets z, which has a value for each of the rows and each output, to XW + intercepts.
// Either of those may be empty, for zeros.
func (p *Problem) multiply(b block, z []float64, rows []int, intercepts, w []float64) {
	x, outputs := &p.X, p.Outputs
	clear(z)
	for k, intercept := range intercepts {
		for at := k; at < len(z); at += outputs {
			z[at] = intercept
		}
	}
	switch {
	case len(w) == 0:
	case outputs == 1 && x.Sparse == nil && x.Cols <= thin:
		for j, c := range w {
			for r, i := range rows {
				z[r] += c * x.Data[i*x.Stride+j]
			}
		}
	case outputs == 1:
		simd.Dots(p.overBlock(new(simd.Sweep), rows, w, z))
	case x.Sparse == nil:
		data, stride := b.together(x, rows)
		simd.Gemm(simd.Add, len(rows), outputs, x.Cols, data, stride, w, outputs, z, outputs)
	default:
		for r, i := range rows {
			AddRowProduct(z[r*outputs:][:outputs], x, i, w)
		}
	}
}

// accumulate adds XᵀA to W and the sums of A's columns to the intercepts, if there are
// any. A has a value for each of the rows and each output.
func (p *Problem) accumulate(b block, intercepts, w []float64, rows []int, a []float64) {
	x, outputs := &p.X, p.Outputs
	if len(intercepts) == 1 {
		intercepts[0] += simd.Sum(a)
	}
	for at := 0; at < len(a) && len(intercepts) > 1; at += outputs {
		simd.Axpy(1, a[at:at+outputs], intercepts)
	}
	switch {
	case len(w) == 0:
	case outputs == 1 && x.Sparse == nil && x.Cols <= thin:
		for j := range w {
			sum := 0.0
			for r, i := range rows {
				sum += a[r] * x.Data[i*x.Stride+j]
			}
			w[j] += sum
		}
	case outputs == 1:
		const cached = 1 << 15 // values: the kernel fetches as many rows ahead as it is given
		for size := max(cached/(1+x.NumStored()/x.Rows), 2); len(rows) > 0; {
			size = min(size, len(rows))
			simd.Axpys(p.overBlock(new(simd.Sweep), rows[:size], w, a))
			rows, a = rows[size:], a[size:]
		}
	case x.Sparse == nil:
		data, stride := b.together(x, rows)
		simd.Gemm(simd.TransA|simd.Add, x.Cols, outputs, len(rows), data, stride, a, outputs, w, outputs)
	default:
		for r, i := range rows {
			AddRowOuter(w, x, i, a[r*outputs:][:outputs])
		}
	}
}

// over describes the rows, coefficients and a value for each row to a kernel, in s.
func (p *Problem) over(s *simd.Sweep, rows []int, w, z []float64) *simd.Sweep {
	s.Rows, s.W, s.Z, s.Y = rows, w, z, p.Y
	s.Values, s.Cols, s.Stride = p.X.Data, p.X.Cols, p.X.Stride
	if p.X.Sparse != nil {
		s.Starts, s.Indices, s.Values = p.X.Sparse.Raw()
	}
	return s
}

// overBlock is over for a kernel that takes Y only as a sign to prefetch. The CPU foresees consecutive rows itself.
func (p *Problem) overBlock(s *simd.Sweep, rows []int, w, z []float64) *simd.Sweep {
	p.over(s, rows, w, z[:len(rows)])
	s.Y = s.Values
	if rows[len(rows)-1]-rows[0] == len(rows)-1 {
		s.Y = nil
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

func allZero(x []float64) bool {
	return !slices.ContainsFunc(x, func(v float64) bool { return v != 0 })
}

func sign(x float64) float64 { return float64(cmp.Compare(x, 0)) }

// signBit returns 1 for a negative number and 0 for a positive one, where a branch would be a coin toss.
func signBit(x float64) int { return int(math.Float64bits(x) >> 63) }

// repeatAfter returns n numbers, of which the first few are zero and the rest are v.
func repeatAfter(first int, v float64, n int) []float64 {
	x := slices.Repeat([]float64{v}, n)
	clear(x[:first])
	return x
}

// pick returns the elements of x at those indices, or nil if x is nil.
func pick[T any](x []T, indices []int) []T { return pickInto([]T{}, x, indices) }

// pickInto is pick, in the memory of dst if there is room.
func pickInto[T any](dst, x []T, indices []int) []T {
	if x == nil {
		return nil
	}
	picked := resize(dst, len(indices))
	for k, i := range indices {
		picked[k] = x[i]
	}
	return picked
}

// resize returns n elements: x's own if they fit in its memory, and otherwise zeros.
func resize[T any](x []T, n int) []T {
	if n > cap(x) {
		return make([]T, n)
	}
	return x[:n]
}
