package linear

import (
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/objective"
)

// lossEvery returns how many rows share one loss. A loss takes longer than the rest
// of a row's step, and is only reported, so a sample serves for a long stretch.
func lossEvery(b *loop.Batches) int {
	const leastLosses, most = 32, 128
	return min(len(b.Rows)/leastLosses, most) | 1
}

// slopes finds ∂fᵢ/∂z for single rows of a linear problem.
type slopes struct {
	p            *Problem
	z            []float64
	every, skips int     // see lossEvery; and the rows until the next loss
	latest       float64 // the last loss
	ownDelta     bool    // the problem's Delta stands in for that of its ScaledHuber
}

func newSlopes(p *Problem) slopes { return slopes{p: p, z: make([]float64, p.Outputs)} }

// prepare is Terms.Prepare.
func (s *slopes) prepare(b *loop.Batches, k int) error {
	if k == 0 {
		s.every, s.skips = lossEvery(b), 0
	}
	prefetch(s.p, b.Rows, k*b.Size)
	return nil
}

// differentiate replaces row i's linear predictors with its slopes, and returns the loss of a recent row.
func (s *slopes) differentiate(z []float64, i int) (loss float64) {
	p, weight := s.p, s.p.Weight(i)
	if len(z) > 1 || weight == 0 {
		return p.Slopes(z, i)
	}
	s.skips--
	if s.skips < 0 {
		s.skips, s.latest = s.every-1, weight*p.Loss.Value(z[0], p.Y[i])
	}
	switch {
	case p.Loss.logistic:
		z[0] = weight * simd.LogisticSlope(z[0], p.Y[i])
	case s.ownDelta:
		z[0] = weight * min(max(z[0]-p.Y[i], -p.Delta), p.Delta)
	default:
		z[0] = weight * p.Loss.Slope(z[0], p.Y[i])
	}
	return s.latest
}

// addGradient is Terms.AddGradient, with an estimate of the loss.
func (s *slopes) addGradient(grad, theta []float64, rows []int, _ uint64) (loss float64) {
	if len(rows) >= smallBatch {
		return s.p.AddBatchGradient(grad, theta, rows)
	}
	for _, i := range rows {
		s.p.predict(s.z, theta, i)
		loss += s.differentiate(s.z, i)
		s.p.addSlopes(grad, s.z, i)
	}
	return loss
}

// smallBatch is the fewest rows that repay doing them all at once.
const smallBatch = 8

// prefetch starts loading a row that comes a little after rows[k].
func prefetch(p *Problem, rows []int, k int) {
	const ahead, cachedRows = 5, 2000 // a load takes about five steps; a smaller table is in the cache
	if k+2*ahead >= len(rows) || p.X.Rows < cachedRows {
		return
	}
	i := rows[k+ahead]
	simd.Prefetch(p.Y[i : i+1])
	if p.X.Sparse == nil {
		simd.Prefetch(p.X.Row(i))
		return
	}
	starts, _, _ := p.X.Sparse.Raw()
	simd.Prefetch(starts[rows[k+2*ahead]:][:2])
	index, x := p.X.Sparse.Row(i)
	simd.Prefetch(index)
	simd.Prefetch(x)
}

// Terms returns the terms of the rows that p has at each call, which must
// stay dense or stay sparse. Their losses are estimates, so no step may depend on them.
func (p *Problem) Terms() engine.Terms {
	weights := func(strength float64) []float64 {
		if strength == 0 {
			return nil
		}
		return repeatAfter(p.First(), strength, p.Dim())
	}
	slopes, penalty := newSlopes(p), objective.Penalty{L1: weights(p.L1), L2: weights(p.L2)}
	terms := engine.Terms{AddGradient: slopes.addGradient, Prepare: slopes.prepare, Penalty: penalty, Distinct: true}
	if p.X.Sparse != nil {
		terms.Support = func(dst []int, i int) []int {
			index, _ := p.X.Sparse.Row(i)
			return appendParameters(dst, p, index)
		}
	}
	return terms
}

// appendParameters appends the places in θ of the intercepts and of the columns' coefficients.
func appendParameters[I int | int32](dst []int, p *Problem, columns []I) []int {
	first := p.First()
	for k := range first {
		dst = append(dst, k)
	}
	for k, outputs := 0, p.Outputs; k < outputs; k++ {
		for _, j := range columns {
			dst = append(dst, first+int(j)*outputs+k)
		}
	}
	return dst
}
