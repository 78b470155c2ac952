package mlp

import (
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
)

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
