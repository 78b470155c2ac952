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

// newFused returns an engine for the rows that p has at each call, which must
// stay dense or stay sparse, or nil if the general one would be as fast.
func newFused(p *Problem, spec rule.Spec, batch int, from loop.Iterates) loop.Engine {
	const columnsPerRow = 32 // that the general engine updates in the time of one sparse row
	first, dense := p.First(), p.X.Sparse == nil
	sweeps := batch <= 1 && p.Outputs == 1 && (p.L1 == 0 || from.Average == nil)
	columns := p.X.Cols + from.Omitted/p.Outputs
	switch {
	case batch >= smallBatch && (dense || columns <= columnsPerRow*batch): // the rows cost more than the update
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
	for k, end := 0, b.Steps; k < end; {
		steps, sum := 0, 0.0
		if e.sweeps && b.Size == 1 {
			steps, sum = e.sweep(b, k)
		}
		if steps == 0 {
			steps, sum = 1, e.step(b, k)
		}
		k += steps
		loss += sum
	}
	return loss / float64(len(b.Rows)), nil
}

// sweepLength is the most steps in one call of a kernel: their scales stay in the cache.
const sweepLength = 256

// sweep takes single-row steps from step first on, for as long as the coefficients
// need no settling. It returns their number, and an estimate of the sum of their losses.
func (e *fused) sweep(b *loop.Batches, first int) (steps int, sum float64) {
	p, end := e.p, min(first+sweepLength, len(b.Rows))
	w, rest, _, _ := e.coef.Raw()
	s := p.over(&simd.Sweep{Weights: p.Weights, WeightScale: p.WeightScale, Offsets: p.Offset}, b.Rows[first:], w, nil)
	s.Eta, s.Scales = b.Eta[first:end], e.scales[:]
	if b.Mix != nil {
		s.Mix, s.Shares, s.Rest = b.Mix[first:end], e.shares[:], rest
	} else if p.L1 > 0 {
		s.Thresholds = e.thresholds[:]
	}
	steps = e.coef.Ticks(s)
	if steps == 0 {
		return 0, 0
	}
	s.Z = e.scores[:steps]
	if p.Intercept {
		s.Intercept, s.Average, s.InterceptRate = e.intercept[0], e.average[0], 1
	}

	if p.Loss.logistic {
		simd.SweepLogistic(s)
	} else {
		z := simd.Advance(s, 0, 0)
		for k, i := range s.Rows[:steps] {
			var slope float64
			if p.Weight(i) > 0 {
				slope = p.Loss.Slope(z, p.Y[i])
			}
			z = simd.Advance(s, k+1, slope)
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

// step takes step k, and returns the sum of its losses.
func (e *fused) step(b *loop.Batches, k int) (loss float64) {
	rows, outputs := b.Batch(k), e.p.Outputs
	e.batch = resize(e.batch, len(rows)*outputs)
	e.product(b.Rows[k*b.Size:])
	for r, i := range rows {
		z := e.batch[r*outputs:][:outputs]
		for o, x := range e.intercept {
			z[o] += x
		}
		z[0] += e.p.offset(i)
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
	w, rest, scale, share := e.coef.Raw()
	e.add(w, 1/scale, rows)
	if rest != nil && e.p.L1 == 0 {
		e.add(rest, -share, rows)
	}
	return loss
}

// product sets batch to XW for the first of the rows, and prefetches those that follow.
func (e *fused) product(rows []int) {
	w, _, scale, _ := e.coef.Raw()
	p, outputs := e.p, e.p.Outputs
	clear(e.batch)
	if outputs == 1 && p.L1 == 0 {
		simd.Dots(p.over(new(simd.Sweep), rows, w, e.batch))
	} else {
		for r := 0; r*outputs < len(e.batch); r++ {
			prefetch(p, rows, r)
			if z := e.batch[r*outputs:][:outputs]; p.L1 > 0 {
				index, x := e.row(rows[r])
				e.coef.Product(z, index, x)
			} else {
				AddRowProduct(z, &p.X, rows[r], w)
			}
		}
	}
	multiply(e.batch, scale)
}

// add adds factor·Xᵀ·batch to w, one of the vectors behind the coefficients. It leaves batch times that factor.
func (e *fused) add(w []float64, factor float64, rows []int) {
	p, outputs := e.p, e.p.Outputs
	multiply(e.batch, factor)
	if outputs == 1 && p.L1 == 0 {
		simd.Axpys(p.over(new(simd.Sweep), rows, w, e.batch))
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

func (e *fused) row(i int) ([]int32, []float64) {
	if e.p.X.Sparse == nil {
		return e.columns, e.p.X.Row(i)
	}
	return e.p.X.Sparse.Row(i)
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
		copy(average, e.average)
		average = average[first:]
	}
	e.coef.Read(theta[first:], average)
}

func (e *fused) State() loop.State {
	return loop.State{"coef": e.coef.State(), "intercept": e.intercept, "intercept average": e.average}
}
