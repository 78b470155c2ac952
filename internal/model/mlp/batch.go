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
}

type entry[T constraints.Float] struct {
	column int32
	value  T
}

// reserve prepares for that many rows of x, and reports whether it had to grow.
func (b *batch[T]) reserve(x *table.Table, rows int) (grown bool) {
	grown = rows > b.rows
	if grown {
		b.rows = rows
		b.entries = make([][]entry[T], rows)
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

// sparseWork is how many dense inputs cost as much as one sparse one.
const sparseWork = 8

// isSparse reports whether x has so few non-zeros that skipping the rest beats a matrix product.
func (y *layout[T]) isSparse(x *table.Table) bool {
	return x.Sparse != nil && sparseWork*(valuesPerRow(x)+len(y.centred)) < x.Cols
}

func valuesPerRow(x *table.Table) int { return x.NumStored() / max(x.Rows, 1) }

func setColumn[T constraints.Float](matrix []T, column, stride int, value T) {
	for i := column; i < len(matrix); i += stride {
		matrix[i] = value
	}
}

// load scales into the batch the rows of x that queue[lo:hi] lists. Any rows
// that are listed after them are prefetched.
func (b *batch[T]) load(x *table.Table, queue []int, lo, hi int) {
	stride := b.layers[0].inStride
	if x.Sparse == nil {
		simd.Gather(b.values[0][lo*stride:], stride, x.Data, x.Stride, queue[lo:], hi-lo, b.Center, b.gain)
		return
	}
	for r := lo; r < hi; r++ {
		b.entries[r] = b.appendEntries(b.entries[r][:0], x, queue[r])
		if !b.sparse {
			row := b.values[0][r*stride:][:stride]
			clear(row)
			for _, e := range b.entries[r] {
				row[e.column] = e.value
			}
		}
	}
}

// appendEntries appends the scaled non-zeros of row i in order, and the constant 1.
func (y *layout[T]) appendEntries(dst []entry[T], x *table.Table, i int) []entry[T] {
	columns, values := x.Stored(i)
	centred := y.centred
	for len(columns) > 0 || len(centred) > 0 {
		j, value := int32(0), 0.0
		if len(centred) == 0 || len(columns) > 0 && columns[0] <= centred[0] {
			j, value = columns[0], values[0]
			columns, values = columns[1:], values[1:]
		} else {
			j = centred[0]
		}
		if len(centred) > 0 && centred[0] == j {
			centred = centred[1:]
		}
		dst = append(dst, entry[T]{j, T((value - y.Center[j]) * y.gain[j])})
	}
	return append(dst, entry[T]{int32(x.Cols), 1})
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
				simd.Axpy(e.value, weights[int(e.column)*layer.stride:][:layer.width], out[r*layer.stride:])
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
