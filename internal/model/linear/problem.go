// Package linear holds the numerics of linear models: the objective, the solver
// that needs no tuning, standard errors, and the engines for plain steps.
//
// To read the solver, begin at solver.go. It leaves out empty columns (narrow.go), replaces nearly
// dependent ones (dependence.go, basis.go), finds a first point (start.go), and then runs
// newton.go, whose steps go through linesearch.go. They come from direct.go, from coordinates.go with
// subspace.go, or from conjugate.go or lbfgs.go under metric.go. Where few of many columns may be in use, and along
// a path of penalties (path.go), screening.go runs that on a few at a time. Every sum goes through shard.go.
//
// A kinked loss goes to dual.go, which bounds the gap, and takes the cheapest of ascent.go, interior.go
// and multipliers.go. The first also serves a logistic loss on very wide data.
package linear

import (
	"slices"
	"sync"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/objective"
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
	Loss       *Loss
	Outputs    int
	Intercept  bool
	L1, L2     float64
	Discounted int     // the rows that a stream has passed over, or whose slopes it has limited
	Delta      float64 // of Huber's loss, as given or as found so far
	// uneven is the penalty of a shard's vectors, if it differs between columns or has bounds. L1 and L2 are then its largest.
	uneven objective.Penalty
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

func (p *Problem) offset(i int) float64 { return engine.Entry(p.Offset, i) }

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
		own := int(p.Y[i])
		value = -z[own]
		value += class.Softmax(z)
		z[own]--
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

// AddGradient adds ∇fᵢ(θ) to grad, unless that is nil, and returns fᵢ(θ).
func (p *Problem) AddGradient(grad, theta []float64, i int) float64 {
	var few [16]float64
	if p.Outputs > len(few) {
		return p.AddBatchGradient(grad, theta, []int{i})
	}
	z := few[:p.Outputs]
	p.predict(z, theta, i)
	value := p.Slopes(z, i)
	if grad != nil {
		p.addSlopes(grad, z, i)
	}
	return value
}

// predict sets z to row i's linear predictors.
func (p *Problem) predict(z, theta []float64, i int) {
	first := p.First()
	for k := range z {
		z[k] = p.offset(i)
		if first > 0 {
			z[k] += theta[k]
		}
	}
	AddRowProduct(z, &p.X, i, theta[first:])
}

// addSlopes adds to grad the gradient of row i, given its slopes.
func (p *Problem) addSlopes(grad, slopes []float64, i int) {
	first := p.First()
	for k := range first {
		grad[k] += slopes[k]
	}
	AddRowOuter(grad[first:], &p.X, i, slopes)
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
	for rows := range slices.Chunk(rows, blockRows) {
		b := block{0, len(rows), w}
		z := b.of(w.z, p.Outputs)
		p.multiply(b, z, rows, theta[:first], theta[first:])
		for r := 0; r < len(rows) && p.Offset != nil; r++ {
			z[r] += p.Offset[rows[r]]
		}
		batch.Y, batch.Weights = pickInto(w.picked[0][:], p.Y, rows), pickInto(w.picked[1][:], p.Weights, rows)
		batch.losses(b, w.curvature[:len(z)], z)
		value += simd.Sum(batch.weigh(b, w.value))
		if grad != nil {
			p.accumulate(b, grad[:first], grad[first:], rows, batch.weigh(b, w.slope))
		}
	}
	return value
}
