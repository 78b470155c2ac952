package mlp

import (
	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/loop"
)

// A backprop finds the gradient of a Problem's rows. Each element of it is summed
// in one order, however the rows and the tiles are shared among workers.
type backprop[T constraints.Float] struct {
	batch[T]
	problem *Problem
	pool    *parallel.Pool
	tiles   []tile
	sum     []T       // the gradient that accumulate gathers, laid out as theta
	wide    []float64 // room for it as a plain θ

	deltas          [][]T // the derivative of the loss in each layer's outputs
	masks, kept     [][]T // for dropout: each unit's factor, and its value before that
	losses          []T   // of each row
	weights, totals []T   // room for the loss's work on each row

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
	b.tiles = y.cut(pool.Size())
	b.runHalves = func(task, _ int) { b.multiplyHalves(task) }
	b.runRows = func(task, _ int) { b.propagate(task*b.count/b.parts, (task+1)*b.count/b.parts) }
	b.runTiles = func(task, worker int) {
		for k := task; k < len(b.tiles); k += b.parts {
			b.onTile(&b.tiles[k], worker)
		}
	}
	b.addTile = func(t *tile, _ int) {
		if t.layer > 0 || !b.sparse {
			b.gradient(simd.Add, b.sum[t.start:t.end], t)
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
	if b.halved() {
		b.pool.Run(b.parts, b.runHalves)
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
	if b.problem.Dropout > 0 {
		b.masks, b.kept = perLayer(), perLayer()
	}
}

// accumulate adds the gradient of the rows last run to sum.
func (b *backprop[T]) accumulate() {
	sized(&b.sum, b.size)
	b.eachTile(b.addTile)
	if first := &b.layers[0]; b.sparse {
		for r, entries := range b.entries[:b.count] {
			for _, e := range entries {
				simd.Axpy(e.value, b.deltas[0][r*first.stride:][:first.width], b.sum[int(e.column)*first.stride:])
			}
		}
	}
}

// gradient stores in dst, or adds to it, one tile of the gradient of the rows last run.
func (b *backprop[T]) gradient(op simd.Op, dst []T, t *tile) {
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
	simd.Gather(inputs[from:], layer.inStride, x.Data[from:], x.Stride, b.queue[lo:], hi-lo, b.Center[from:to], b.gain[from:to])
	for h := halves[0]; h < halves[1]; h++ {
		out := [2][]T{b.values[1], b.deltas[0]}[h][lo*layer.stride:]
		simd.Gemm(0, hi-lo, layer.width, edges[h+1]-edges[h], inputs[edges[h]:], layer.inStride,
			b.theta[edges[h]*layer.stride:], layer.stride, out, layer.stride)
	}
}

// propagate finds the losses and the deltas of the rows in [lo, hi).
func (b *backprop[T]) propagate(lo, hi int) {
	if !b.halved() {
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
	fused := b.layers[last].isVector() && !drop
	if b.Classes == nil {
		b.squaredError(lo, hi, fused)
	} else {
		b.crossEntropy(lo, hi)
	}
	if fused {
		last--
	}
	for l := last; l > 0 && !b.lossOnly; l-- {
		layer := &b.layers[l]
		from, to := lo*layer.inStride, hi*layer.inStride
		delta, units := b.deltas[l-1][from:to], b.values[l][from:to]
		simd.Gemm(simd.TransB, hi-lo, layer.in, layer.out,
			b.deltas[l][lo*layer.stride:], layer.stride, b.theta[layer.offset:], layer.stride, delta, layer.inStride)
		if drop {
			units = b.kept[l-1][from:to]
			for i, factor := range b.masks[l-1][from:to] {
				delta[i] *= factor
			}
		}
		simd.Slope(b.Activation, delta, units)
	}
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

// squaredError finishes a regression's rows in [lo, hi): it sets their losses and
// the last layer's deltas. If fused is set, it does those of the layer before too.
func (b *backprop[T]) squaredError(lo, hi int, fused bool) {
	p, last, rows := b.problem, len(b.layers)-1, b.queue[lo:hi]
	layer, gain := &b.layers[last], 1/p.TargetScale
	residuals, delta := b.losses[lo:hi], b.deltas[last][lo*layer.stride:hi*layer.stride]
	for r, i := range rows {
		residuals[r], delta[r*layer.stride] = T((p.y[i]-p.TargetCenter)*gain), T(b.factor*p.weight(i))
	}
	if at := lo * layer.inStride; fused {
		// Whole vectors take in the bias as a weight, but its delta lands in the padding.
		simd.Head(p.Activation, b.deltas[last-1][at:], b.values[last][at:], layer.inStride,
			b.layers[last-1].width, layer.in, b.theta[layer.offset:], residuals, delta)
	} else {
		out := b.forward(last, lo, hi)
		for r := range rows {
			residuals[r] = out[r*layer.stride] - residuals[r]
			delta[r*layer.stride] *= residuals[r]
		}
	}
	for r, i := range rows {
		residuals[r] *= T(p.weight(i)/2) * residuals[r]
	}
}

// crossEntropy is squaredError for classes, never fused.
func (b *backprop[T]) crossEntropy(lo, hi int) {
	last := len(b.layers) - 1
	layer := &b.layers[last]
	p, rows, factor := b.problem, b.queue[lo:hi], T(b.factor)
	weights, losses, totals := b.weights[lo:hi], b.losses[lo:hi], b.totals[lo:hi]
	for r, i := range rows {
		weights[r] = factor * T(p.weight(i))
	}
	out, delta := b.forward(last, lo, hi), b.deltas[last][lo*layer.stride:]
	simd.Softmax(delta, out, layer.stride, layer.out, weights, losses, totals)
	simd.Log(totals, totals)
	for r, i := range rows {
		k, _ := class.Index(p.Classes, p.y[i])
		label := r*layer.stride + k
		delta[label] -= weights[r]
		losses[r] = T(p.weight(i)) * (losses[r] - out[label] + totals[r])
	}
}
