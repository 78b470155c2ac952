package mlp

import (
	"cmp"
	"context"
	"errors"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// CheckRidge returns an error unless the net is a regression on hidden units.
func (p *Problem) CheckRidge() error {
	if p.Classes != nil || len(p.Sizes) <= 2 || p.Loss != nil || p.outputs() > 1 {
		return errors.New("sgd: only a regression with a hidden layer, one response and no Loss has an exact output layer")
	}
	return nil
}

// SolveOutput replaces the last layer of a regression's theta with the best one
// for the hidden layers before it: a ridge regression on their units, over all ranks.
func (p *Problem) SolveOutput(ctx context.Context, group *cluster.Group, theta []float64) error {
	b := newPredictor[float64](p.Net, theta).idle.New().(*batch[float64])
	last := len(b.layers) - 1
	m, stride := b.layers[last].in+1, b.layers[last].inStride

	// The step from the present layer is Newton's, so that a little damping leaves
	// the weights of dead or repeated units alone and changes nothing else.
	const damping = 1e-12 // of the trace
	sums := make([]float64, m*m+m+1)
	hessian, descent := sums[:m*m], sums[m*m:][:m]
	weighted := make([]float64, predictRows*stride)
	for first := 0; first < p.Size(); first += predictRows {
		if err := ctx.Err(); err != nil {
			return err
		}
		rows := min(predictRows, p.Size()-first)
		b.evaluate(&p.x, first, rows)
		copy(weighted, b.values[last])
		for r := range rows {
			units := weighted[r*stride:][:m]
			simd.Scale(p.weight(first+r), units)
			_, residual := p.lossOf(b.output(r)[0], first+r, 0)
			simd.Axpy(-residual, units, descent)
		}
		simd.Gemm(simd.TransA|simd.Add, m, m, rows, weighted, stride, b.values[last], stride, hessian, m)
	}
	sums[len(sums)-1] = float64(p.Size())
	if err := group.Sum(sums); err != nil {
		return err
	}
	beta, l2 := theta[len(theta)-m:], p.OutputL2*sums[len(sums)-1]
	for j := range m - 1 {
		hessian[j*m+j] += l2
		descent[j] -= l2 * beta[j]
	}
	trace := 0.0
	for j := range m {
		trace += hessian[j*m+j]
	}
	factor, _, err := dense.FactorizeWithRidge(ctx, dense.Matrix{N: m, Data: hessian}, damping*trace)
	if err != nil {
		return cmp.Or(ctx.Err(), errors.New("sgd: the output layer cannot be solved, because the hidden units are not finite"))
	}
	simd.Axpy(1, factor.Solve(descent), beta)
	return nil
}
