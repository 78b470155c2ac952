package linear

import (
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

const sweepLength = 256

// sweep takes single-row steps from step first on, for as long as the coefficients
// need no settling. It returns their number, and an estimate of the sum of their losses.
func (e *fused) sweep(b *loop.Batches, first int) (steps int, sum float64) {
	p, end := e.p, min(first+sweepLength, len(b.Rows))
	w, rest, _, _ := e.coef.Raw()
	s := e.over(b.Rows[first:], w, nil)
	if s.Eta, s.Scales = b.Eta[first:end], e.scales[:]; b.Mix != nil {
		s.Mix, s.Shares, s.Rest = b.Mix[first:end], e.shares[:], rest
	} else if p.L1 > 0 {
		s.Thresholds = e.thresholds[:]
	}
	if steps = e.coef.Ticks(&s); steps == 0 {
		return 0, 0
	}
	s.Z = e.scores[:steps]
	if p.Intercept {
		s.Intercept, s.Average, s.InterceptRate = e.intercept[0], e.average[0], 1
	}

	if p.Loss.logistic {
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
