package mlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/loss"
)

// A Loss is a regression's loss, if that is not the squared error.
type Loss interface {
	loss.Loss
	CheckTargets(y []float64) error
	// Least returns the least loss for the target, or NaN if it is not known.
	Least(y float64) float64
}

func column(values []float64) table.Table {
	return table.Table{Rows: len(values), Cols: 1, Data: values, Stride: 1}
}

// loadResponses takes any Responses in place of Y, checks them, and agrees with the other ranks on their kind.
func (p *Problem) loadResponses(data *input.Data, group *cluster.Group) error {
	if data.Responses.Rows > 0 {
		p.y = data.Responses
	}
	shards, err := group.Gather([]float64{float64(p.y.Rows), float64(p.y.Cols), float64(len(p.offsets))})
	if err != nil {
		return err
	}
	shards = slices.DeleteFunc(shards, func(shard []float64) bool { return shard[0] == 0 })
	for _, shard := range shards {
		if shard[1] != shards[0][1] {
			return fmt.Errorf("sgd: the data have %v responses on one rank and %v on another", shards[0][1], shard[1])
		}
		p.HasOffset = p.HasOffset || shard[2] > 0
	}
	p.y.Cols = int(shards[0][1])
	for k := 0; k < p.y.Cols && p.Loss != nil && err == nil; k++ {
		err = p.Loss.CheckTargets(p.response(k))
	}
	return err
}

// response returns a copy of response k.
func (p *Problem) response(k int) []float64 {
	y := make([]float64, p.y.Rows)
	for i := range y {
		y[i] = p.y.Row(i)[k]
	}
	return y
}

// shiftedResponse returns response k, less the offset if that is in its units.
func (p *Problem) shiftedResponse(k int) table.Table {
	y := p.response(k)
	if p.Link == loss.Identity && p.offsets != nil {
		floats.Sub(y, p.offsets)
	}
	return column(y)
}

func (p *Problem) offsetOf(i int) float64 {
	if p.offsets == nil {
		return 0
	}
	return p.offsets[i]
}

// measurePrior sets the log of each class's share. It is added to the outputs, so that
// weight decay draws a net towards those shares, and not towards equal ones.
func (p *Problem) measurePrior(group *cluster.Group) error {
	const leastShare = 1e-6 // for a class that has no rows
	p.prior = make([]float64, len(p.Classes))
	for i, y := range p.y.Data {
		k, _ := class.Index(p.Classes, y)
		p.prior[k] += p.weight(i) / float64(p.total)
	}
	err := group.Sum(p.prior)
	for k, share := range p.prior {
		p.prior[k] = math.Log(max(share, leastShare))
	}
	return err
}

// WithPrior returns a copy of theta that gives the net's outputs by itself.
func (p *Problem) WithPrior(theta []float64) []float64 {
	theta = slices.Clone(theta)
	floats.Add(theta[len(theta)-len(p.prior):], p.prior)
	return theta
}

// measureTargets centres each output at the best constant, and scales it to the spread around that.
// Wild targets do not count.
func (p *Problem) measureTargets(ctx context.Context, group *cluster.Group) error {
	tame, err := p.findWildRows(group)
	if err != nil {
		return err
	}
	p.TargetCenter, p.TargetScale = make([]float64, p.y.Cols), slices.Repeat([]float64{1}, p.y.Cols)
	for k := 0; k < p.y.Cols && p.Classes == nil; k++ {
		if p.Link == loss.Identity {
			m, err := tame.describeResponse(ctx, group, k)
			if err != nil {
				return err
			}
			p.TargetCenter[k], p.TargetScale[k] = m.mean, m.spread()
		}
		if !table.Finite(p.TargetScale[k]) {
			return errors.New("sgd: Data.Y has values too large to square; rescale it")
		}
		if p.Loss != nil {
			if err := tame.findConstant(ctx, group, k); err != nil {
				return err
			}
		}
	}
	return p.measureSlopes(tame, group)
}

// describeResponse returns the moments of response k less the offset. A Loss may be meant
// to ignore wild targets, so under one they do not count.
func (p *Problem) describeResponse(ctx context.Context, group *cluster.Group, k int) (m moments, err error) {
	y := p.shiftedResponse(k)
	var s *survey
	if p.Loss != nil {
		if s, err = p.survey(group, &y); err != nil {
			return m, err
		}
	}
	described, err := p.describe(ctx, group, &y, s)
	if err != nil {
		return m, err
	}
	return described[0], nil
}

// meanOfSlopes returns the mean of f of the Loss's slope, over all ranks, if the predictor of response k is z.
func (p *Problem) meanOfSlopes(group *cluster.Group, k int, z float64, f func(slope float64) float64) (float64, error) {
	mean := []float64{0}
	for i := range p.y.Rows {
		mean[0] += p.weight(i) / float64(p.total) * f(p.Loss.Slope(z+p.offsetOf(i), p.y.Row(i)[k]))
	}
	err := group.Sum(mean)
	return mean[0], err
}

// findConstant moves the center of output k to the least loss. Its steps double until they cross that, and then halve.
func (p *Problem) findConstant(ctx context.Context, group *cluster.Group, k int) error {
	const mostSteps, precision = 60, 1e-3
	step, growth := p.TargetScale[k], 2.0
	for n := 0; n < mostSteps && math.Abs(step) > precision*p.TargetScale[k]; n++ {
		slope, err := p.meanOfSlopes(group, k, p.TargetCenter[k], func(slope float64) float64 { return slope })
		if err := cmp.Or(err, ctx.Err()); err != nil || slope == 0 {
			return err
		}
		if n > 0 && (slope > 0) == (step > 0) {
			growth = 0.5
		}
		step = math.Copysign(growth*step, -slope)
		p.TargetCenter[k] += step
	}
	return nil
}

// measureSlopes readies the problem for training from its targets' centers.
func (p *Problem) measureSlopes(tame *Problem, group *cluster.Group) error {
	if err := p.measureLoss(tame, group); err != nil || !p.heedsTails() {
		return err
	}
	if err := p.measureKurtosis(tame, group); err != nil {
		return err
	}
	return p.weighWildRows(group, p.wildShare)
}

// measureLoss finds the unit of each response's Loss, in which its slope in the output has a mean
// square of 1 at the center, over the tame rows. The squared error of a scaled target has that too.
func (p *Problem) measureLoss(tame *Problem, group *cluster.Group) error {
	p.lossUnit = make([]float64, len(p.TargetScale))
	for k := 0; k < len(p.lossUnit) && p.Loss != nil; k++ {
		square, err := tame.meanOfSlopes(group, k, p.TargetCenter[k], func(slope float64) float64 { return slope * slope })
		if err != nil {
			return err
		}
		if !table.Finite(square) {
			return errors.New("sgd: Network.Loss has no finite slope at a constant prediction; check the sizes of Data.Y and Data.Offset")
		}
		p.lossUnit[k] = p.TargetScale[k] * cmp.Or(math.Sqrt(square), 1)
	}
	return nil
}

// lossOf returns the loss of output k for row i, and its slope in that output.
func (p *Problem) lossOf(output float64, i, k int) (value, slope float64) {
	y, center, scale := p.y.Row(i)[k], p.TargetCenter[k]+p.offsetOf(i), p.TargetScale[k]
	if p.Loss == nil {
		residual := output - (y-center)/scale
		return residual * residual / 2, residual
	}
	z := center + scale*output
	value = p.Loss.Value(z, y)
	if least := p.Loss.Least(y); table.Finite(least) {
		value -= least
	}
	return value / p.lossUnit[k], p.Loss.Slope(z, y) * scale / p.lossUnit[k]
}

// regress finishes a regression's rows in [lo, hi): it sets their losses and the last layer's deltas.
func (b *backprop[T]) regress(lo, hi int) {
	p, last := b.problem, len(b.layers)-1
	layer, out := &b.layers[last], b.forward(last, lo, hi)
	deltas := b.deltas[last][lo*layer.stride:]
	for r, i := range b.queue[lo:hi] {
		sum := 0.0
		for k, output := range out[r*layer.stride:][:layer.out] {
			value, slope := p.lossOf(float64(output), i, k)
			sum += value
			deltas[r*layer.stride+k] = T(b.factor * p.weight(i) * slope)
		}
		b.losses[lo+r] = T(p.weight(i) * sum)
	}
}

// squaredError is regress for one response and no Loss. It sets the deltas of the last hidden layer too.
func (b *backprop[T]) squaredError(lo, hi int) {
	p, last, rows := b.problem, len(b.layers)-1, b.queue[lo:hi]
	layer, center, gain := &b.layers[last], p.TargetCenter[0], 1/p.TargetScale[0]
	residuals, delta := b.losses[lo:hi], b.deltas[last][lo:hi]
	for r, i := range rows {
		residuals[r], delta[r] = T((p.y.Data[i*p.y.Stride]-p.offsetOf(i)-center)*gain), T(b.factor*p.weight(i))
	}
	// Whole vectors take in the bias as a weight, but its delta lands in the padding.
	simd.Head(p.Activation, b.deltas[last-1][lo*layer.inStride:], b.values[last][lo*layer.inStride:], layer.inStride,
		b.layers[last-1].width, layer.in, b.theta[layer.offset:], residuals, delta)
	for r, i := range rows {
		residuals[r] *= T(p.weight(i)/2) * residuals[r]
	}
}

// crossEntropy is regress for classes.
func (b *backprop[T]) crossEntropy(lo, hi int) {
	last := len(b.layers) - 1
	layer := &b.layers[last]
	p, rows, factor := b.problem, b.queue[lo:hi], T(b.factor)
	weights, losses, totals := b.weights[lo:hi], b.losses[lo:hi], b.totals[lo:hi]
	for r, i := range rows {
		weights[r] = factor * T(p.weight(i))
	}
	out, delta := b.forward(last, lo, hi), b.deltas[last][lo*layer.stride:]
	if b.priors != nil {
		simd.Axpy(1, b.priors[:len(out)], out)
	}
	simd.Softmax(delta, out, layer.stride, layer.out, weights, losses, totals)
	simd.Log(totals, totals)
	for r, i := range rows {
		k, _ := class.Index(p.Classes, p.y.Data[i])
		label := r*layer.stride + k
		delta[label] -= weights[r]
		losses[r] = T(p.weight(i)) * (losses[r] - out[label] + totals[r])
	}
}
