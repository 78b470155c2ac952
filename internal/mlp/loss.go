package mlp

import (
	"slices"

	"github.com/sgd/sgd/internal/simd"
)

// outputs returns the last layer's shape, its outputs and their deltas.
func (b *backprop[T]) outputs() (*layer, []T, []T) {
	last := len(b.layers) - 1
	return &b.layers[last], b.values[last+1], b.deltas[last]
}

// squaredError sets the losses and the last deltas of a regression's rows in [lo, hi).
func (b *backprop[T]) squaredError(lo, hi int) {
	layer, out, delta := b.outputs()
	gain := 1 / b.TargetScale
	for r := lo; r < hi; r++ {
		i := b.queue[r]
		residual := float64(out[r*layer.stride]) - (b.problem.y[i]-b.TargetCenter)*gain
		weighted := b.problem.weight(i) * residual
		delta[r*layer.stride], b.losses[r] = T(b.factor*weighted), T(weighted*residual/2)
	}
}

// crossEntropy is squaredError for classes. It uses up the outputs.
func (b *backprop[T]) crossEntropy(lo, hi int) {
	layer, out, delta := b.outputs()
	for r := lo; r < hi; r++ {
		logits := out[r*layer.stride:][:layer.out]
		top := slices.Max(logits)
		b.losses[r] = top - logits[b.class(b.problem.y[b.queue[r]])]
		for k := range logits {
			logits[k] = max(logits[k]-top, minLogit)
		}
	}
	block := out[lo*layer.stride : hi*layer.stride]
	simd.Exp(block, block)
	for r := lo; r < hi; r++ {
		i, odds, delta := b.queue[r], out[r*layer.stride:][:layer.out], delta[r*layer.stride:][:layer.out]
		var total T
		for _, v := range odds {
			total += v
		}
		weight := T(b.factor * b.problem.weight(i))
		share := weight / total
		for k, v := range odds {
			delta[k] = share * v
		}
		delta[b.class(b.problem.y[i])] -= weight
		b.totals[r] = total
	}
	clear(block) // or the padding would grow from step to step
	simd.Log(b.totals[lo:hi], b.totals[lo:hi])
	for r := lo; r < hi; r++ {
		b.losses[r] = (b.losses[r] + b.totals[r]) * T(b.problem.weight(b.queue[r]))
	}
}

// minLogit keeps gradients clear of subnormal numbers, which are slow. The
// probability that it stands for is lost in rounding even in float64.
const minLogit = -40

// class returns the output that stands for the label.
func (n *Net) class(label float64) int {
	if k := label - n.Classes[0]; k >= 0 && k < float64(len(n.Classes)) && n.Classes[int(k)] == label {
		return int(k) // labels usually count up, and a search would mispredict its branches
	}
	k, _ := slices.BinarySearch(n.Classes, label)
	return k
}
