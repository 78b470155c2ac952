// Package linear holds the numerics of linear models: the objective, the solver
// that needs no tuning, and standard errors.
package linear

import (
	"math"
	"slices"
	"sync"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/loss"
)

// A Problem is the objective
//
//	F(θ) = (1/n) Σ Weight(i)·ℓ(xᵢᵀW + b + Offset[i], Y[i]) + L1·‖W‖₁ + L2/2·‖W‖²
//
// θ is in the data's own units: a matrix with a column for each output, stored by
// rows. The intercepts b come first, if there are any, then a row for each feature.
//
// It is plain data, so a copy can be given other rows.
type Problem struct {
	X table.Table
	// Y holds the targets: ±1 for two classes, and the class's index for more.
	Y       []float64
	Weights []float64 // may be nil
	Offset  []float64 // may be nil, and is with several outputs
	// WeightScale multiplies Weights so that their mean over all ranks is 1.
	WeightScale float64

	// With several outputs, the logistic loss means the softmax, and any other
	// is summed over the outputs, each class against the rest.
	Loss      *Loss
	Outputs   int
	Intercept bool
	L1, L2    float64
}

// First returns the number of intercepts, which is where W starts in θ.
func (p *Problem) First() int {
	if p.Intercept {
		return p.Outputs
	}
	return 0
}

// Dim returns the length of θ.
func (p *Problem) Dim() int { return p.First() + p.X.Cols*p.Outputs }

// Weight returns the factor of row i's loss.
func (p *Problem) Weight(i int) float64 {
	if p.Weights == nil {
		return 1
	}
	return p.Weights[i] * p.WeightScale
}

// Softmax reports whether the loss is the multinomial one.
func (p *Problem) Softmax() bool { return p.Loss.logistic && p.Outputs > 1 }

// Link returns what the linear predictors stand for. Those of each class against the rest are only margins.
func (p *Problem) Link() loss.Link {
	if p.Outputs > 1 && !p.Softmax() {
		return loss.Identity
	}
	return p.Loss.traits.Link
}

// Slopes replaces z, row i's linear predictors, with ∂fᵢ/∂z, and returns fᵢ.
func (p *Problem) Slopes(z []float64, i int) (value float64) {
	weight := p.Weight(i)
	if weight == 0 {
		clear(z)
		return 0
	}
	if p.Softmax() {
		class := int(p.Y[i])
		value = -z[class]
		value += Softmax(z)
		z[class]--
		simd.Scale(weight, z)
		return weight * value
	}
	for k := range z {
		y := p.target(i, k)
		value += p.Loss.Value(z[k], y)
		z[k] = weight * p.Loss.Slope(z[k], y)
	}
	return weight * value
}

// target returns what output k of row i is compared with.
func (p *Problem) target(i, k int) float64 {
	switch {
	case p.Outputs == 1:
		return p.Y[i]
	case int(p.Y[i]) == k:
		return 1
	}
	return -1
}

// Softmax replaces z with probabilities, and returns log Σ exp z.
func Softmax(z []float64) float64 {
	top, sum := slices.Max(z), 0.0
	for k := range z {
		z[k] = math.Exp(z[k] - top)
		sum += z[k]
	}
	for k := range z {
		z[k] /= sum
	}
	return top + math.Log(sum)
}

// AddGradient adds ∇fᵢ(θ) to grad, unless that is nil, and returns fᵢ(θ).
func (p *Problem) AddGradient(grad, theta []float64, i int) float64 {
	var few [16]float64
	if p.Outputs > len(few) {
		return p.AddBatchGradient(grad, theta, []int{i})
	}
	z := few[:p.Outputs]
	first := copy(z, theta[:p.First()])
	if p.Offset != nil {
		z[0] += p.Offset[i]
	}
	AddRowProduct(z, &p.X, i, theta[first:])
	value := p.Slopes(z, i)
	if grad != nil {
		for k := range first {
			grad[k] += z[k]
		}
		AddRowOuter(grad[first:], &p.X, i, z)
	}
	return value
}

var scratches sync.Pool

// AddBatchGradient is AddGradient summed over the rows.
func (p *Problem) AddBatchGradient(grad, theta []float64, rows []int) (value float64) {
	w, _ := scratches.Get().(*scratch)
	if w == nil || len(w.value) < blockRows*p.Outputs {
		w = newScratch(p.Outputs)
	}
	defer scratches.Put(w)
	first, batch := p.First(), *p
	for ; len(rows) > 0; rows = rows[min(blockRows, len(rows)):] {
		b := block{0, copy(w.rows, rows), w}
		rows, z := w.rows[:b.hi], b.of(w.z, p.Outputs)
		batch.Y, batch.Weights = pickInto(w.picked[0][:], p.Y, rows), pickInto(w.picked[1][:], p.Weights, rows)
		w.multiply(z, &p.X, rows, theta[:first], theta[first:])
		for r := 0; r < len(rows) && p.Offset != nil; r++ {
			z[r] += p.Offset[rows[r]]
		}
		batch.losses(b, w.curvature[:len(z)], z)
		value += simd.Sum(batch.weigh(b, w.value))
		if grad != nil {
			w.accumulate(grad[:first], grad[first:], &p.X, rows, batch.weigh(b, w.slope))
		}
	}
	w.sweep = simd.Sweep{} // or the pool would keep the data alive
	return value
}
