package mlp

import (
	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// maxRows is the most rows that pass through a net at once. Larger batches go in pieces.
const maxRows = 256

// taskWork is how many multiply-adds repay handing a task to another core.
const taskWork = 150 << 10

// A batch carries some rows forward through the net. Its methods work on the
// rows in [lo, hi), and goroutines may share it if their ranges do not overlap.
type batch[T constraints.Float] struct {
	*layout[T]
	theta  []T
	rows   int   // the capacity
	listed []int // room for a list of rows

	// values[l] are the inputs of layer l, with a column of ones, and the last
	// are the net's outputs. If sparse is set, entries replace values[0].
	values  [][]T
	sparse  bool
	entries [][]entry[T]
	scaled  []T // if set, all rows of the data as the first layer takes them

	// For embeddings: what sumRamps makes of theta, and where each row's numbers and categories lie.
	rampSums []T
	places   []simd.Numbers[T]
	levels   [][]level[T]

	// If the layout is bare, the first layer's weights are gathered for the touched inputs alone.
	touched  inputSet
	gathered []T
}

// reserve prepares for that many rows of x, and reports whether it had to grow.
func (b *batch[T]) reserve(x *table.Table, rows int) (grown bool) {
	grown = rows > b.rows
	if grown {
		b.rows = rows
		b.entries = make([][]entry[T], rows)
		b.places, b.levels = b.newPlaces(rows), make([][]level[T], rows)
		b.values = make([][]T, len(b.layers)+1)
		for l, layer := range b.layers {
			b.values[l+1] = make([]T, rows*layer.stride)
		}
	}
	b.sparse = b.isSparse(x)
	if !b.sparse && b.values[0] == nil {
		first := &b.layers[0]
		b.values[0] = make([]T, b.rows*first.inStride)
		setColumn(b.values[0], first.in, first.inStride, 1)
	}
	return grown
}

func setColumn[T constraints.Float](matrix []T, column, stride int, value T) {
	for i := column; i < len(matrix); i += stride {
		matrix[i] = value
	}
}

// load scales into the batch the rows of x that queue[lo:hi] lists. Any rows
// that are listed after them are prefetched.
func (b *batch[T]) load(x *table.Table, queue []int, lo, hi int) {
	stride := b.layers[0].inStride
	const ahead = 4 // rows that are prefetched
	if b.scaled != nil {
		for r := lo; r < hi; r++ {
			if r+ahead < len(queue) {
				simd.Prefetch(b.scaled[queue[r+ahead]*x.Cols:][:x.Cols])
			}
			copy(b.values[0][r*stride:], b.scaled[queue[r]*x.Cols:][:x.Cols])
		}
		return
	}
	if x.Sparse == nil && !b.sparse && b.Embeddings == nil {
		simd.GatherClipped(b.values[0][lo*stride:], stride, x.Data, x.Stride, queue[lo:], hi-lo, b.Center, b.gain, b.limit())
		return
	}
	for r := lo; r < hi; r++ {
		if r+ahead < len(queue) {
			columns, values := x.Stored(queue[r+ahead])
			simd.Prefetch(columns)
			simd.Prefetch(values)
		}
		if b.Embeddings != nil {
			b.embed(x, queue[r], r)
			continue
		}
		b.entries[r] = b.appendEntries(b.entries[r][:0], x, queue[r])
		if !b.sparse {
			row := b.values[0][r*stride:][:stride]
			clear(row)
			for _, e := range b.entries[r] {
				row[e.input] = e.value
			}
		}
	}
}

// forward computes the outputs of layer l from its inputs, and returns them.
func (b *batch[T]) forward(l, lo, hi int) []T {
	layer := &b.layers[l]
	weights, out := b.theta[layer.offset:], b.values[l+1][lo*layer.stride:hi*layer.stride]
	switch {
	case l == 0 && b.sparse:
		clear(out)
		for r, entries := range b.entries[lo:hi] {
			for _, e := range entries {
				weights, _ := b.weightsOf(e.input)
				simd.Axpy(e.value, weights, out[r*layer.stride:])
			}
		}
	case layer.isVector():
		simd.RowDots(out, b.values[l][lo*layer.inStride:], layer.inStride, weights[:layer.in], weights[layer.in])
	default:
		simd.Gemm(0, hi-lo, layer.width, layer.in+1, b.values[l][lo*layer.inStride:], layer.inStride,
			weights, layer.stride, out, layer.stride)
	}
	if l < len(b.layers)-1 {
		b.activate(layer, out)
	}
	return out
}

func (b *batch[T]) activate(layer *layer, out []T) {
	simd.Activate(b.Activation, out)
	setColumn(out, layer.out, layer.stride, 1)
}

// sized returns n elements of the buffer, which grows if it must.
func sized[T any](buffer *[]T, n int) []T {
	if len(*buffer) < n {
		*buffer = make([]T, n)
	}
	return (*buffer)[:n]
}
