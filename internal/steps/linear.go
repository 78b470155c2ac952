package steps

import (
	"slices"

	"github.com/sgd/sgd/internal/lazy"
	"github.com/sgd/sgd/internal/linear"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/rule"
	"github.com/sgd/sgd/internal/simd"
	"github.com/sgd/sgd/loss"
)

// fused takes the plain steps of a linear model without forming a gradient.
type fused struct {
	slopes
	coef               *lazy.Vector
	intercept, average []float64 // average is the intercept's
	batch              []float64 // the slopes of each row of a batch

	scales, shares, scores [sweepLength + 1]float64
}

// NewLinear returns an engine for the rows that p has at each call, which must
// stay dense or stay sparse, or nil if it has nothing to save for the rule.
func NewLinear(p *linear.Problem, spec rule.Spec, batch int, start []float64, average bool) loop.Engine {
	first := p.First()
	switch {
	case batch >= smallBatch && (p.X.Sparse == nil || p.X.Cols <= 32*batch): // the rows cost more than the update
	case spec.Kind == rule.Plain && (p.L1 == 0 || p.X.Sparse != nil):
		return &fused{slopes: newSlopes(p), coef: lazy.New(start[first:], p.L1, p.L2, average),
			intercept: slices.Clone(start[:first]), average: make([]float64, first)}
	case p.X.Sparse != nil:
		return NewSparse(LinearTerms(p), spec, start, average)
	}
	return nil
}

func (e *fused) Steps(b *loop.Batches) (loss float64, err error) {
	e.every, e.skips = lossEvery(b), 0
	sweepable := b.Size == 1 && e.p.Outputs == 1 && e.p.L1 == 0
	for k, end := 0, b.Len(); k < end; {
		if sweepable {
			if steps, sum := e.sweep(b, k); steps > 0 {
				k, loss = k+steps, loss+sum
				continue
			}
		}
		k, loss = k+1, loss+e.step(b, k)
	}
	return loss / float64(len(b.Rows)), nil
}

// step takes step k, and returns the sum of its losses.
func (e *fused) step(b *loop.Batches, k int) (loss float64) {
	rows, outputs := b.Batch(k), e.p.Outputs
	e.batch = slices.Grow(e.batch[:0], len(rows)*outputs)[:len(rows)*outputs]
	for r, i := range rows {
		prefetch(e.p, b.Rows, k*b.Size+r)
		z := e.batch[r*outputs:][:outputs]
		e.predict(z, i)
		loss += e.differentiate(z, i)
	}
	mix := entry(b.Mix, k)
	e.coef.Tick(b.Eta[k], mix)
	for o, x := range e.intercept {
		e.average[o] += mix * (x - e.average[o])
	}
	for r, i := range rows {
		e.add(-b.Eta[k]/float64(len(rows)), e.batch[r*outputs:][:outputs], i)
	}
	return loss
}

const sweepLength = 256

// sweep takes single-row steps from step first on, for as long as the coefficients
// need no settling. It returns their number, and an estimate of the sum of their losses.
func (e *fused) sweep(b *loop.Batches, first int) (steps int, sum float64) {
	p, end := e.p, min(first+sweepLength, len(b.Rows))
	s := simd.Sweep{
		Values: p.X.Data, Cols: p.X.Cols, Stride: p.X.Stride,
		Y: p.Y, Weights: p.Weights, Offsets: p.Offset, WeightScale: p.WeightScale,
		Rows: b.Rows[first:], Eta: b.Eta[first:end], Scales: e.scales[:], Shares: e.shares[:],
	}
	if b.Mix != nil {
		s.Mix = b.Mix[first:end]
	}
	if steps = e.coef.Ticks(s.Scales, s.Shares, s.Eta, s.Mix); steps == 0 {
		return 0, 0
	}
	s.Z = e.scores[:steps]
	s.W, s.Rest, _, _ = e.coef.Raw()
	if p.X.Sparse != nil {
		s.Starts, s.Indices, s.Values = p.X.Sparse.Raw()
	}
	if p.Intercept {
		s.Intercept, s.Average, s.InterceptRate = e.intercept[0], e.average[0], 1
	}

	if _, ok := p.Loss.(loss.Logistic); ok {
		simd.SweepLogistic(&s)
	} else {
		z := simd.Advance(&s, 0, 0)
		for k, i := range s.Rows[:steps] {
			var slope float64
			if p.Weight(i) > 0 {
				slope = p.Loss.Slope(z, p.Y[i])
			}
			z = simd.Advance(&s, k+1, slope)
		}
	}

	if p.Intercept {
		e.intercept[0], e.average[0] = s.Intercept, s.Average
	}
	for k := 0; k < steps; k += e.every {
		if i := s.Rows[k]; p.Weight(i) > 0 {
			sum += float64(min(e.every, steps-k)) * p.Weight(i) * p.Loss.Value(s.Z[k], p.Y[i])
		}
	}
	return steps, sum
}

// predict sets z to row i's linear predictors.
func (e *fused) predict(z []float64, i int) {
	if clear(z); e.p.L1 > 0 {
		index, x := e.p.X.Sparse.Row(i)
		e.coef.Product(z, index, x)
	} else {
		w, _, scale, _ := e.coef.Raw()
		linear.AddRowProduct(z, &e.p.X, i, w)
		multiply(z, scale)
	}
	for o, x := range e.intercept {
		z[o] += x
	}
	z[0] += entry(e.p.Offset, i)
}

// add adds factor times row i's gradient to θ. It overwrites the slopes.
func (e *fused) add(factor float64, slopes []float64, i int) {
	multiply(slopes, factor)
	for o := range e.intercept {
		e.intercept[o] += slopes[o]
	}
	if e.p.L1 > 0 {
		index, x := e.p.X.Sparse.Row(i)
		e.coef.Add(slopes, index, x)
		return
	}
	w, rest, scale, share := e.coef.Raw()
	multiply(slopes, 1/scale)
	linear.AddRowOuter(w, &e.p.X, i, slopes)
	if rest != nil {
		multiply(slopes, -share)
		linear.AddRowOuter(rest, &e.p.X, i, slopes)
	}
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
