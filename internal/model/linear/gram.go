package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A coupling sets dst to the weights with which the rows join the outputs k and l.
// With the softmax k > l, and a row's matrix is Σ weight·(eₖ − eₗ)(eₖ − eₗ)ᵀ.
// Otherwise k = l, and it is diagonal.
type coupling func(dst []float64, rows []int, k, l int)

// hessian returns the coupling whose Gram matrix is the Hessian of the losses.
func (s *shard) hessian(curvature []float64) coupling {
	if s.Softmax() {
		return s.products(curvature, 1)
	}
	return func(dst []float64, rows []int, k, _ int) {
		for r, i := range rows {
			dst[r] = curvature[i*s.Outputs+k]
		}
	}
}

// products returns the coupling factor·xₖ·xₗ, for an x that has the rows' weights in it already.
func (s *shard) products(x []float64, factor float64) coupling {
	return func(dst []float64, rows []int, k, l int) {
		for r, i := range rows {
			dst[r] = factor * x[i*s.Outputs+k] * x[i*s.Outputs+l] / max(s.Weight(i), tiny)
		}
	}
}

// traces returns the trace of each row's Hessian in its predictors.
func (s *shard) traces(curvature []float64) []float64 {
	if s.Outputs == 1 {
		return curvature
	}
	traces := make([]float64, len(s.Y))
	for i := range traces {
		var pairs, sum float64
		for _, h := range curvature[i*s.Outputs:][:s.Outputs] {
			pairs += 2 * h * sum
			sum += h
		}
		traces[i] = sum
		if s.Softmax() { // Σ pₖ·pₗ over the pairs does not cancel, as Σ p − p² would
			traces[i] = pairs / max(sum, tiny)
		}
	}
	return traces
}

// pairs returns the outputs that a coupling joins.
func (s *shard) pairs() (pairs [][2]int) {
	for k := range s.Outputs {
		if !s.Softmax() {
			pairs = append(pairs, [2]int{k, k})
			continue
		}
		for l := range k {
			pairs = append(pairs, [2]int{k, l})
		}
	}
	return pairs
}

// gram returns the mean over the rows drawn, or all if d is nil, of x̃x̃ᵀ ⊗ the row's matrix, where x̃ is
// 1 followed by the centred values of the columns, which must ascend.
func (s *shard) gram(columns []int, d *draw, weight coupling) dense.Matrix {
	pairs, width := s.pairs(), len(columns)+1
	stride := (width + 7) &^ 7 // whole cache lines
	add := s.gramKernel(columns, stride)
	sums := make([]float64, len(pairs)*width*stride+1) // the last counts the rows
	count := len(s.Y)
	if d != nil {
		count = len(d.rows)
	}
	s.reduce(sums, count, 4*s.gramCost(len(columns)), func(sum []float64, b block) {
		rows := b.span()
		if d != nil {
			rows = d.rows[b.lo:b.hi]
		}
		b.z = resize(b.z, max(len(pairs), s.outputs)*blockRows)
		weights := b.z[:len(pairs)*len(rows)]
		for at, pair := range pairs {
			weights := weights[at*len(rows):][:len(rows)]
			weight(weights, rows, pair[0], pair[1])
			if d != nil {
				simd.Multiply(weights, d.inverse[b.lo:])
			}
		}
		if s.index != nil {
			rows = pickInto(b.rows, s.index, rows)
		}
		add(sum, b.scratch, rows, weights)
		sum[len(sum)-1] += float64(len(rows))
	})
	if len(columns) > 0 {
		s.passes += sums[len(sums)-1] * s.stored / max(s.breadth, tiny)
	}
	outputs, m := s.Outputs, dense.NewMatrix(width*s.Outputs)
	for at, pair := range pairs {
		k, l := pair[0], pair[1]
		for a := range width {
			for b := range width {
				v := sums[(at*width+max(a, b))*stride+min(a, b)]
				m.Row(a*outputs + k)[b*outputs+k] += v
				if k != l {
					m.Row(a*outputs + l)[b*outputs+l] += v
					m.Row(a*outputs + k)[b*outputs+l] = -v
					m.Row(a*outputs + l)[b*outputs+k] = -v
				}
			}
		}
	}
	return m
}

// root returns the Root of what gram does, far more slowly.
func (s *shard) root(columns []int, d *draw, weight coupling) *dense.Root {
	outputs, dim := s.Outputs, (len(columns)+1)*s.Outputs
	if d == nil {
		d = &draw{dense.Sequence[int](len(s.Y)), repeatAfter(0, 1, len(s.Y))}
	}
	own, x, centred := dense.Root(dense.NewMatrix(dim)), s.X.Matrix(), repeatAfter(0, 1, len(columns)+1)
	row, w := make([]float64, dim), make([]float64, 1)
	for r := 0; r < len(d.rows) && s.env.Ctx.Err() == nil; r++ {
		i := d.rows[r]
		if s.index != nil {
			i = s.index[i]
		}
		for a, j := range columns {
			centred[1+a] = x.At(i, j) - s.centre[j]
		}
		for _, pair := range s.pairs() {
			weight(w, d.rows[r:r+1], pair[0], pair[1])
			scale := math.Sqrt(w[0] * d.inverse[r] / s.n)
			clear(row)
			for a, v := range centred {
				row[a*outputs+pair[1]] = -scale * v
				row[a*outputs+pair[0]] = scale * v // in its place, unless it is the softmax
			}
			own.Add(row)
		}
	}
	s.fail(s.env.Ctx.Err())
	if s.env.Group == nil || s.err != nil {
		return &own
	}
	ranks, err := s.env.Group.Gather(own.Data)
	s.fail(err)
	all := dense.Root(dense.NewMatrix(dim))
	for _, data := range ranks {
		all.Merge(dense.Root{N: dim, Data: data})
	}
	return &all
}

// wholeGram returns gram for all columns and rows.
func (s *shard) wholeGram(weight coupling) dense.Matrix {
	return s.sampleGram(dense.Sequence[int](s.X.Cols), weight, s.size)
}

// sampleGram returns gram for about that many of the rows that have a weight.
func (s *shard) sampleGram(columns []int, weight coupling, rows float64) dense.Matrix {
	return s.gram(columns, s.drawEvenly(rows), weight)
}

// A gramKernel adds Σ weight·x̃x̃ᵀ over the rows to the lower triangle of each of a
// series of matrices. The weights are in a series too, one for each row in each.
type gramKernel func(sum []float64, w *scratch, rows []int, weights []float64)

func (s *shard) gramKernel(columns []int, stride int) gramKernel {
	switch {
	case s.X.Sparse != nil:
		return s.sparseGram(columns, stride)
	case len(columns) <= thin || s.X.Rows == 0:
		return s.thinGram(columns, stride)
	}
	return s.denseGram(columns, stride)
}

// panel is the number of rows of a matrix product that are done in one call.
const panel = 24

func (s *shard) denseGram(columns []int, stride int) gramKernel {
	width, centre, ones := len(columns)+1, pick(s.centre, columns), repeatAfter(0, 1, len(columns))
	return func(sum []float64, w *scratch, rows []int, weights []float64) {
		w.left, w.right = resize(w.left, len(rows)*stride), resize(w.right, len(rows)*stride)
		if len(columns) == s.X.Cols {
			simd.Gather(w.left[1:], stride, s.X.Data, s.X.Stride, rows, len(rows), centre, ones)
		}
		for r, i := range rows {
			x := w.left[r*stride:][:stride]
			x[0] = 1
			if len(columns) < s.X.Cols {
				row, x, centre := s.X.Row(i), x[1:][:len(columns)], centre[:len(columns)]
				for a, j := range columns {
					x[a] = row[j] - centre[a]
				}
			}
		}
		for weights := range slices.Chunk(weights, len(rows)) {
			clear(w.right)
			for r, weight := range weights {
				simd.Axpy(weight, w.left[r*stride:][:width], w.right[r*stride:])
			}
			for a := 0; a < width; a += panel {
				simd.Gemm(simd.TransA|simd.Add, min(panel, width-a), min(a+panel, stride), len(rows),
					w.left[a:], stride, w.right, stride, sum[a*stride:], stride)
			}
			sum = sum[width*stride:]
		}
	}
}

// thinGram is denseGram for so few columns that it pays to work down each.
func (s *shard) thinGram(columns []int, stride int) gramKernel {
	width := len(columns) + 1
	return func(sum []float64, w *scratch, rows []int, weights []float64) {
		n := len(rows)
		w.left, w.right = resize(w.left, n*len(columns)), resize(w.right, n)
		for a, j := range columns {
			x, data, stride, centre := w.left[a*n:][:n], s.X.Data[j:], s.X.Stride, s.centre[j]
			for r, i := range rows {
				x[r] = data[i*stride] - centre
			}
		}
		for weights := range slices.Chunk(weights, n) {
			for a := range width {
				copy(w.right, weights)
				if a > 0 {
					simd.Multiply(w.right, w.left[(a-1)*n:])
				}
				sum[a*stride] += simd.Sum(w.right)
				for b := range a {
					sum[a*stride+1+b] += simd.Dot(w.right, w.left[b*n:])
				}
			}
			sum = sum[width*stride:]
		}
	}
}

func (s *shard) sparseGram(columns []int, stride int) gramKernel {
	width, entries := len(columns)+1, s.sparseEntries(columns, 1)
	return func(sum []float64, w *scratch, rows []int, weights []float64) {
		for r, i := range rows {
			slots, x := entries(w, i)
			for at := 0; at*len(rows) < len(weights); at++ {
				simd.AddOuterLower(sum[at*width*stride:], stride, weights[at*len(rows)+r], x, slots)
			}
		}
	}
}

// sparseEntries returns what lists the constant and a sparse row's centred values in those columns, with their places.
func (s *shard) sparseEntries(columns []int, constant float64) func(w *scratch, i int) (slots []int32, x []float64) {
	slot := make([]int32, s.X.Cols)
	for a, j := range columns {
		slot[j] = int32(1 + a)
	}
	return func(w *scratch, i int) ([]int32, []float64) {
		indices, values := s.X.Sparse.Row(i)
		if len(w.slots) <= len(indices) || len(w.left) <= len(indices) {
			w.slots, w.left = resize(w.slots, len(indices)+1), resize(w.left, len(indices)+1)
		}
		slots, x, n := w.slots, w.left, 1
		slots[0], x[0] = 0, constant
		for at, j := range indices {
			if slot[j] > 0 {
				slots[n], x[n] = slot[j], values[at]-s.centre[j]
				n++
			}
		}
		return slots[:n], x[:n]
	}
}
