package mlp

import (
	"math"
	"slices"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
)

// An entry is an input of the first layer that is not zero.
type entry[T constraints.Float] struct {
	input int32
	value T
}

// sparseWork is how many dense inputs cost as much as one sparse one.
const sparseWork = 8

// isSparse reports whether the first layer takes the rows of x as entries, and not by a matrix product.
func (y *layout[T]) isSparse(x *table.Table) bool {
	return y.Used != nil || y.Embeddings == nil && x.Sparse != nil && sparseWork*(valuesPerRow(x)+len(y.centred)) < x.Cols
}

func valuesPerRow(x *table.Table) int { return x.NumStored() / max(x.Rows, 1) }

// A source is what a sparse row needs to know of a column, in one cache line.
type source struct {
	center, gain float64
	input        int32 // or −1
}

// appendEntries appends the scaled non-zeros of row i in order, and the constant 1.
func (y *layout[T]) appendEntries(dst []entry[T], x *table.Table, i int) []entry[T] {
	columns, values := x.Stored(i)
	dst = slices.Grow(dst, len(values)+len(y.centred)+1)
	centred, limit := y.centred, y.limit()
	for k, value := range values {
		j := int32(k)
		if x.Sparse != nil {
			j = columns[k]
		}
		for ; len(centred) > 0 && centred[0] <= j; centred = centred[1:] {
			if centred[0] < j {
				dst = append(dst, entryOf[T](&y.sources[centred[0]], 0, limit))
			}
		}
		if s := &y.sources[j]; s.input >= 0 && value != s.center {
			dst = append(dst, entryOf[T](s, value, limit))
		}
	}
	for _, j := range centred {
		dst = append(dst, entryOf[T](&y.sources[j], 0, limit))
	}
	return append(dst, entry[T]{int32(y.Sizes[0]), 1})
}

func entryOf[T constraints.Float](s *source, value, limit float64) entry[T] {
	return entry[T]{s.input, T(clamp((value-s.center)*s.gain, -limit, limit))}
}

// An inputSet lists the inputs of the first layer that some sparse rows have, each once.
type inputSet struct {
	list []int32
	slot []int32 // one more than each input's place in the list, or 0
}

func (s *inputSet) clear() {
	for _, input := range s.list {
		s.slot[input] = 0
	}
	s.list = s.list[:0]
}

// loadSparse loads the rows of the queue as entries, and counts their inputs as touched.
func (b *backprop[T]) loadSparse() {
	b.load(&b.problem.x, b.queue, 0, b.count)
	set, known := &b.touched, len(b.touched.list)
	sized(&set.slot, b.Sizes[0]+1)
	for _, entries := range b.entries[:b.count] {
		for _, e := range entries {
			if set.slot[e.input] == 0 {
				set.list = append(set.list, e.input)
				set.slot[e.input] = int32(len(set.list))
			}
		}
	}
	if b.onNew != nil {
		b.onNew(set.list[known:])
	}
}

// addSparseGradient adds the first layer's gradient of the rows last run to sparseSum.
func (b *backprop[T]) addSparseGradient() {
	first := &b.layers[0]
	known, size := len(b.sparseSum), len(b.touched.list)*first.width
	b.sparseSum = slices.Grow(b.sparseSum, size-known)[:size]
	clear(b.sparseSum[known:])
	for r, entries := range b.entries[:b.count] {
		deltas := b.deltas[0][r*first.stride:][:first.width]
		for _, e := range entries {
			simd.Axpy(e.value, deltas, b.sparseGradient(e.input))
		}
	}
}

// sparseGradient returns the gradient in the weights of a touched input.
func (b *backprop[T]) sparseGradient(input int32) []T {
	width := b.layers[0].width
	return b.sparseSum[int(b.touched.slot[input]-1)*width:][:width]
}

// forget drops the touched inputs and their gradient.
func (b *backprop[T]) forget() {
	b.touched.clear()
	b.sparseSum, b.gathered = b.sparseSum[:0], b.gathered[:0]
}

// weightsOf returns the first layer's weights of an input, and where they start in the padded θ.
func (b *batch[T]) weightsOf(input int32) (weights []T, offset int) {
	first := &b.layers[0]
	if b.bare {
		return b.gathered[int(b.touched.slot[input]-1)*first.width:][:first.width], 0
	}
	offset = int(input) * first.stride
	return b.theta[offset:][:first.width], offset
}

// lazy moves only the weights of the inputs that a batch has. The others catch up when they are next needed.
type lazy[T constraints.Float] struct {
	*backprop[T]
	rule  *rule.Rule[T]
	idle  *rule.Idle[T]
	taken []int32 // how many of the idle steps each input has taken
}

// prefetch starts loading what is kept for an input a little way down the list.
func (z *lazy[T]) prefetch(inputs []int32) {
	const ahead = 4
	if ahead < len(inputs) {
		weights, offset := z.weightsOf(inputs[ahead])
		simd.Prefetch(weights)
		z.idle.Prefetch(offset, len(weights))
	}
}

func (z *lazy[T]) catchUp(inputs []int32) {
	for k, input := range inputs {
		z.prefetch(inputs[k:])
		z.catchUpOne(input)
	}
}

func (z *lazy[T]) catchUpOne(input int32) {
	if taken, now := int(z.taken[input]), z.idle.Steps(); taken < now {
		weights, offset := z.weightsOf(input)
		z.idle.CatchUp(weights, offset, taken)
		z.taken[input] = int32(now)
	}
}

// step takes the rule's prepared step on the first layer.
func (z *lazy[T]) step() {
	z.idle.Record()
	for k, input := range z.touched.list {
		z.prefetch(z.touched.list[k:])
		weights, offset := z.weightsOf(input)
		z.rule.Apply(weights, z.sparseGradient(input), offset)
		z.taken[input] = int32(z.idle.Steps())
	}
	// A step costs as much as the count is long, and a sweep as much as θ is.
	if float64(z.idle.Steps()) > math.Sqrt(float64(z.size)/8) {
		for input := range z.taken {
			z.catchUpOne(int32(input))
		}
		clear(z.taken)
		z.idle.Reset()
	}
}

// read sets the first layer of a plain θ to what it is once all inputs have caught up.
func (z *lazy[T]) read(theta []float64) {
	units := z.Sizes[1]
	row, room := make([]T, units), make([]T, 2*units)
	for input, taken := range z.taken {
		weights, offset := z.weightsOf(int32(input))
		copy(row, weights)
		if int(taken) < z.idle.Steps() {
			z.idle.Peek(row, room, offset, int(taken))
		}
		simd.Convert(theta[input*units:][:units], row)
	}
}

func (z *lazy[T]) state() loop.State { return loop.State{"idle": z.idle.State(), "taken": z.taken} }
