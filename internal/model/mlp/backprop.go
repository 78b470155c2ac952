package mlp

import (
	"slices"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// A backprop finds the gradient of a Problem's rows. Each element of it is summed
// in one order, however the rows and the tiles are shared among workers.
type backprop[T constraints.Float] struct {
	batch[T]
	problem *Problem
	pool    *parallel.Pool
	tiles   []tile
	sum     []T // the gradient that accumulate gathers, laid out as theta from sumFrom on
	sumFrom int
	wide    []float64 // room for a row of it

	// Of sparse rows, the first layer's gradient has a row for each touched input, and is not in sum.
	sparseSum []T
	onNew     func(inputs []int32) // if set, brings the weights of newly touched inputs up to date

	deltas          [][]T // the derivative of the loss in each layer's outputs
	masks, kept     [][]T // for dropout: each unit's factor, and its value before that
	losses          []T   // of each row
	weights, totals []T   // room for the loss's work on each row
	priors          []T   // the problem's prior for each row, laid out as the outputs

	inputDeltas, knotDeltas []T // the derivative of the loss in the embeddings, and in their rampSums

	key      uint64  // seeds dropout; 0 turns it off
	factor   float64 // multiplies the gradient
	lossOnly bool

	queue        []int // the arguments of run
	count, parts int

	// These are bound once, so that a step does not allocate.
	runHalves, runRows, runTiles func(task, worker int)
	onTile, addTile              func(t *tile, worker int)
}

func newBackprop[T constraints.Float](p *Problem, y *layout[T], pool *parallel.Pool) *backprop[T] {
	b := &backprop[T]{batch: batch[T]{layout: y, theta: make([]T, y.size)}, problem: p, pool: pool}
	b.tiles, b.rampSums = y.cut(pool.Size()), make([]T, y.size-y.embedded)
	b.runHalves = func(task, _ int) { b.multiplyHalves(task) }
	b.runRows = func(task, _ int) { b.propagate(task*b.count/b.parts, (task+1)*b.count/b.parts) }
	b.runTiles = func(task, worker int) {
		for k := task; k < len(b.tiles); k += b.parts {
			b.onTile(&b.tiles[k], worker)
		}
	}
	b.addTile = func(t *tile, _ int) {
		if t.layer != 0 || !b.sparse {
			b.gradient(simd.Add, b.sumOf(t), t)
		}
	}
	return b
}

// eachTile calls f on every tile. A tile tends to stay with one worker from step
// to step, and so in that core's cache.
func (b *backprop[T]) eachTile(f func(t *tile, worker int)) {
	b.onTile = f
	b.pool.Run(b.parts, b.runTiles)
}

// run takes the first count rows of the queue, at most maxRows, forward and back,
// and returns the sum of their losses. The rest of the queue are those that come next.
func (b *backprop[T]) run(queue []int, count int) (loss float64) {
	b.queue, b.count = queue, count
	if subset := b.problem.subset; subset != nil {
		b.queue = sized(&b.listed, count)
		for r, i := range queue[:count] {
			b.queue[r] = subset[i]
		}
	}
	if b.reserve(&b.problem.x, b.count) {
		b.grow()
	}
	b.parts = max(1, min(b.pool.Size(), count, int(int64(count)*int64(b.size)/taskWork)))
	switch {
	case b.sparse:
		b.loadSparse()
	case b.halved():
		b.pool.Run(b.parts, b.runHalves)
	default:
		b.sumRamps(b.rampSums, b.theta)
	}
	b.pool.Run(b.parts, b.runRows)
	for _, l := range b.losses[:b.count] {
		loss += float64(l)
	}
	return loss
}

func (b *backprop[T]) grow() {
	perLayer := func() (all [][]T) {
		for _, layer := range b.layers {
			all = append(all, make([]T, b.rows*layer.stride))
		}
		return all
	}
	b.deltas = perLayer()
	b.losses, b.weights, b.totals = make([]T, b.rows), make([]T, b.rows), make([]T, b.rows)
	if b.Embeddings != nil {
		b.inputDeltas = make([]T, b.rows*b.layers[0].inStride)
	}
	if prior := b.problem.prior; prior != nil {
		row := make([]T, b.layers[len(b.layers)-1].stride)
		simd.Convert(row[:len(prior)], prior)
		b.priors = slices.Repeat(row, b.rows)
	}
	if b.problem.Dropout > 0 {
		b.masks, b.kept = perLayer(), perLayer()
	}
}

func (b *backprop[T]) sumOf(t *tile) []T { return b.sum[t.start-b.sumFrom : t.end-b.sumFrom] }

// accumulate adds the gradient of the rows last run to sum.
func (b *backprop[T]) accumulate() {
	sized(&b.sum, b.size-b.sumFrom)
	b.eachTile(b.addTile)
	if b.sparse {
		b.addSparseGradient()
	}
}

// gradient stores in dst, or adds to it, one tile of the gradient of the rows last run.
func (b *backprop[T]) gradient(op simd.Op, dst []T, t *tile) {
	if t.layer == embeddingLayer {
		if op != simd.Add {
			clear(dst)
		}
		b.addEmbeddingGradient(dst)
		return
	}
	layer := &b.layers[t.layer]
	inputs, deltas := b.values[t.layer][t.lo:], b.deltas[t.layer]
	if layer.isVector() {
		simd.Gemm(op, 1, len(dst), b.count, deltas, 0, inputs, layer.inStride, dst, 0)
	} else {
		simd.Gemm(simd.TransA|op, t.hi-t.lo, layer.width, b.count, inputs, layer.inStride, deltas, layer.stride, dst, layer.stride)
	}
}

// halved reports whether the first layer is the sum of two products, one for each
// half of the inputs. A worker then reads only the inputs that it gathered and the
// weights that it updates, so that neither moves between the cores' caches.
func (b *backprop[T]) halved() bool { return b.middle > 0 && b.problem.x.Sparse == nil }

// multiplyHalves does one task's share of those products. The first goes to the
// layer's outputs, and the second to its deltas, which are not yet in use.
func (b *backprop[T]) multiplyHalves(task int) {
	x, layer, half := &b.problem.x, &b.layers[0], task%2
	sharing := (b.parts + 1 - half) / 2
	lo, hi := task/2*b.count/sharing, (task/2+1)*b.count/sharing
	halves, edges := [2]int{half, half + 1}, [3]int{0, b.middle, layer.in + 1}
	if b.parts == 1 {
		halves[1] = 2
	}
	inputs := b.values[0][lo*layer.inStride:]
	from, to := edges[halves[0]], min(edges[halves[1]], layer.in)
	simd.GatherClipped(inputs[from:], layer.inStride, x.Data[from:], x.Stride, b.queue[lo:], hi-lo,
		b.Center[from:to], b.gain[from:to], b.limit())
	for h := halves[0]; h < halves[1]; h++ {
		out := [2][]T{b.values[1], b.deltas[0]}[h][lo*layer.stride:]
		simd.Gemm(0, hi-lo, layer.width, edges[h+1]-edges[h], inputs[edges[h]:], layer.inStride,
			b.theta[edges[h]*layer.stride:], layer.stride, out, layer.stride)
	}
}

// propagate finds the losses and the deltas of the rows in [lo, hi).
func (b *backprop[T]) propagate(lo, hi int) {
	if !b.halved() && !b.sparse {
		b.load(&b.problem.x, b.queue, lo, hi)
	}
	last := len(b.layers) - 1
	drop := b.key != 0 && b.problem.Dropout > 0
	for l := range last {
		if layer := &b.layers[l]; l == 0 && b.halved() {
			out := b.values[1][lo*layer.stride : hi*layer.stride]
			simd.Axpy(1, b.deltas[0][lo*layer.stride:hi*layer.stride], out)
			b.activate(layer, out)
		} else {
			b.forward(l, lo, hi)
		}
		if drop {
			b.dropUnits(l, lo, hi)
		}
	}
	switch {
	case b.Classes != nil:
		b.crossEntropy(lo, hi)
	case b.layers[last].isVector() && b.problem.Loss == nil && !drop:
		b.squaredError(lo, hi)
		last--
	default:
		b.regress(lo, hi)
	}
	if b.lossOnly {
		return
	}
	for l := last; l > 0; l-- {
		layer := &b.layers[l]
		from, to := lo*layer.inStride, hi*layer.inStride
		delta, units := b.deltas[l-1][from:to], b.values[l][from:to]
		b.backward(l, lo, hi, delta)
		if drop {
			units = b.kept[l-1][from:to]
			for i, factor := range b.masks[l-1][from:to] {
				delta[i] *= factor
			}
		}
		simd.Slope(b.Activation, delta, units)
	}
	if b.Embeddings != nil {
		b.backward(0, lo, hi, b.inputDeltas[lo*b.layers[0].inStride:])
	}
}

// backward stores in dst the derivative of the loss in the inputs of layer l.
func (b *backprop[T]) backward(l, lo, hi int, dst []T) {
	layer := &b.layers[l]
	simd.Gemm(simd.TransB, hi-lo, layer.in, layer.out,
		b.deltas[l][lo*layer.stride:], layer.stride, b.theta[layer.offset:], layer.stride, dst, layer.inStride)
}

// dropUnits silences a random share of layer l's units, and scales up the rest.
// The choice depends on the key, the row and the layer alone.
func (b *backprop[T]) dropUnits(l, lo, hi int) {
	const drawBits = 16 // decide for one unit, so that a hash serves four
	layer, rate := &b.layers[l], b.problem.Dropout
	threshold := uint64(rate * (1 << drawBits))
	factors := [2]T{T(1 / (1 - rate)), 0} // indexed by the sign of draw − threshold, which needs no branch
	for r := lo; r < hi; r++ {
		at := r * layer.stride
		units, mask := b.values[l+1][at:][:layer.out], b.masks[l][at:]
		copy(b.kept[l][at:], units)
		seed, bits := loop.Key(b.key+uint64(l), b.queue[r]), uint64(0)
		for j := range units {
			if j%(64/drawBits) == 0 {
				bits = loop.Hash(seed + uint64(j))
			}
			mask[j] = factors[(bits%(1<<drawBits)-threshold)>>63]
			units[j] *= mask[j]
			bits >>= drawBits
		}
	}
}
