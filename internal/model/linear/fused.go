package linear

import (
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/lazy"
	"github.com/sgd/sgd/internal/method/rule"
)

// fused takes the plain steps of a linear model without forming a gradient.
type fused struct {
	slopes
	coef               *lazy.Vector
	intercept, average []float64 // average is the intercept's
	batch              []float64 // the slopes of each row of a batch

	columns []int32 // all of them, for dense rows under an L1
	sweeps  bool    // whether steps on one row can use a simd.Sweep

	scales, shares, thresholds, scores [sweepLength + 1]float64
}

// NewFused returns an engine for the rows that p has at each call, which must
// stay dense or stay sparse, or nil if the general one would be as fast.
func NewFused(p *Problem, spec rule.Spec, batch int, from loop.Iterates) loop.Engine {
	first, dense := p.First(), p.X.Sparse == nil
	sweeps := batch <= 1 && p.Outputs == 1 && (p.L1 == 0 || from.Average == nil)
	switch {
	case batch >= smallBatch && (dense || p.X.Cols <= 32*batch): // the rows cost more than the update
	case spec.Kind == rule.Plain && (p.L1 == 0 || !dense || sweeps):
		e := &fused{slopes: newSlopes(p), coef: lazy.New(from.After(first), p.L1, p.L2), sweeps: sweeps,
			intercept: slices.Clone(from.Theta[:first]), average: make([]float64, first)}
		copy(e.average, from.Average)
		for j := 0; j < p.X.Cols && dense && p.L1 > 0; j++ {
			e.columns = append(e.columns, int32(j))
		}
		return e
	case !dense:
		return engine.NewSparse(p.Terms(), spec, from)
	}
	return nil
}

func (e *fused) Steps(b *loop.Batches) (loss float64, err error) {
	e.every, e.skips = lossEvery(b), 0
	for k, end := 0, b.Len(); k < end; {
		steps, sum := 0, 0.0
		if e.sweeps && b.Size == 1 {
			steps, sum = e.sweep(b, k)
		}
		if steps == 0 {
			steps, sum = 1, e.step(b, k)
		}
		k, loss = k+steps, loss+sum
	}
	return loss / float64(len(b.Rows)), nil
}

// step takes step k, and returns the sum of its losses.
func (e *fused) step(b *loop.Batches, k int) (loss float64) {
	rows, outputs, offsets := b.Batch(k), e.p.Outputs, e.p.Offset
	e.batch = slices.Grow(e.batch[:0], len(rows)*outputs)[:len(rows)*outputs]
	e.product(b.Rows[k*b.Size:])
	for r, i := range rows {
		z := e.batch[r*outputs:][:outputs]
		for o, x := range e.intercept {
			z[o] += x
		}
		z[0] += engine.Entry(offsets, i)
		loss += e.differentiate(z, i)
	}

	mix := engine.Entry(b.Mix, k)
	e.coef.Tick(b.Eta[k], mix)
	multiply(e.batch, -b.Eta[k]/float64(len(rows)))
	for o, x := range e.intercept {
		e.average[o] += mix * (x - e.average[o])
		for at := o; at < len(e.batch); at += outputs {
			e.intercept[o] += e.batch[at]
		}
	}
	e.add(rows)
	return loss
}

// product sets batch to XW for the first of the rows, and prefetches those that follow.
func (e *fused) product(rows []int) {
	w, _, scale, _ := e.coef.Raw()
	p, outputs := e.p, e.p.Outputs
	if clear(e.batch); outputs == 1 && p.L1 == 0 {
		s := e.over(rows, w, e.batch)
		simd.Dots(&s)
	}
	for r := 0; r*outputs < len(e.batch) && (outputs > 1 || p.L1 > 0); r++ {
		prefetch(p, rows, r)
		if z := e.batch[r*outputs:][:outputs]; p.L1 > 0 {
			index, x := e.row(rows[r])
			e.coef.Product(z, index, x)
		} else {
			AddRowProduct(z, &p.X, rows[r], w)
		}
	}
	multiply(e.batch, scale)
}

// add adds Xᵀ·batch to the coefficients, and overwrites batch.
func (e *fused) add(rows []int) {
	w, rest, scale, share := e.coef.Raw()
	p, outputs := e.p, e.p.Outputs
	addTo := func(w []float64, factor float64) {
		if multiply(e.batch, factor); outputs == 1 && p.L1 == 0 {
			s := e.over(rows, w, e.batch)
			simd.Axpys(&s)
			return
		}
		for r, i := range rows {
			if a := e.batch[r*outputs:][:outputs]; p.L1 > 0 {
				index, x := e.row(i)
				e.coef.Add(a, index, x)
			} else {
				AddRowOuter(w, &p.X, i, a)
			}
		}
	}
	if addTo(w, 1/scale); rest != nil && p.L1 == 0 {
		addTo(rest, -share)
	}
}

func (e *fused) row(i int) ([]int32, []float64) {
	if e.p.X.Sparse == nil {
		return e.columns, e.p.X.Row(i)
	}
	return e.p.X.Sparse.Row(i)
}

// over describes the rows, coefficients and a value for each row to a kernel.
func (e *fused) over(rows []int, w, z []float64) simd.Sweep {
	p := e.p
	s := simd.Sweep{Values: p.X.Data, Cols: p.X.Cols, Stride: p.X.Stride, Rows: rows, W: w, Z: z,
		Y: p.Y, Weights: p.Weights, Offsets: p.Offset, WeightScale: p.WeightScale}
	if p.X.Sparse != nil {
		s.Starts, s.Indices, s.Values = p.X.Sparse.Raw()
	}
	return s
}

// multiply scales a vector that is too short to repay a kernel.
func multiply(x []float64, a float64) {
	for k := range x {
		x[k] *= a
	}
}

func (e *fused) Read(theta, average []float64) {
	first := copy(theta, e.intercept)
	if average != nil {
		average = average[copy(average, e.average):]
	}
	e.coef.Read(theta[first:], average)
}

func (e *fused) State() loop.State {
	return loop.State{"coef": e.coef.State(), "intercept": e.intercept, "intercept average": e.average}
}
