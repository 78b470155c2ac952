package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// evaluateSoftmax is an evaluator for rows of several outputs and their classes. In
// place of the curvature it gives the probabilities p, as the Hessian is diag(p) − ppᵀ.
func evaluateSoftmax(value, slope, p, z, classes []float64) {
	outputs := len(z) / len(classes)
	for r := range classes {
		z := z[r*outputs:][:outputs]
		top := slices.Max(z)
		for k, z := range z {
			slope[r*outputs+k] = z - top
		}
	}
	simd.Exp(p, slope)
	clear(value)
	for r, class := range classes {
		p, slope := p[r*outputs:][:outputs], slope[r*outputs:][:outputs]
		own, rest := p[int(class)], 0.0
		p[int(class)] = 0
		for _, e := range p {
			rest += e
		}
		value[r*outputs] = math.Log(own+rest) - slope[int(class)]
		scale := 1 / (own + rest)
		for k := range p {
			p[k] *= scale
			slope[k] = p[k]
		}
		p[int(class)], slope[int(class)] = own*scale, -rest*scale // p − 1 would cancel
	}
}

// targets returns what each output of the rows lo ≤ i < hi is compared with.
func (p *Problem) targets(b block) []float64 {
	if p.Outputs == 1 || p.Softmax() {
		return p.Y[b.lo:b.hi]
	}
	y := b.y[:0]
	for i := b.lo; i < b.hi; i++ {
		for k := range p.Outputs {
			y = append(y, p.target(i, k))
		}
	}
	return y
}

// losses fills b.value, b.slope and curvature for the block's predictors z, without the weights.
// Its results are those of a method that smooths the loss, and here are zero.
func (p *Problem) losses(b block, curvature, z []float64) (exact, excess float64) {
	evaluate := p.Loss.evaluate
	if p.Softmax() {
		evaluate = evaluateSoftmax
	}
	evaluate(b.value[:len(z)], b.slope[:len(z)], curvature, z, p.targets(b))
	return 0, 0
}

// weigh multiplies the block's values in x by their rows' weights. A row of
// no weight counts for nothing, even if its loss is infinite.
func (p *Problem) weigh(b block, x []float64) []float64 {
	x = x[:(b.hi-b.lo)*p.Outputs]
	if p.Weights == nil {
		return x
	}
	for k := range p.Outputs {
		for r, w := range p.Weights[b.lo:b.hi] {
			x[r*p.Outputs+k] *= w * p.WeightScale
			if w == 0 {
				x[r*p.Outputs+k] = 0
			}
		}
	}
	return x
}

// A point is θ with all that one pass learns about it. A kinked loss is smoothed.
type point struct {
	theta     []float64
	z         []float64 // for each row and output
	curvature []float64 // likewise, with the weights
	grad      []float64 // of all but the L1 penalty
	value     float64   // with the penalties
	exact     float64   // F: the value without smoothing
	slope     float64   // the typical size of the rows' slopes
	excess    float64   // the part of the duality gap that smoothing causes
}

// The sums of a pass that follow the gradient in memory, so that the ranks exchange them all at once.
const (
	valueSum = iota
	exactSum
	excessSum
	squaredSlopeSum
	extraSums
)

func (s *shard) newPoint() *point {
	return &point{
		theta: make([]float64, s.dim()), grad: make([]float64, s.dim(), s.dim()+extraSums),
		z: make([]float64, len(s.Y)*s.Outputs), curvature: make([]float64, len(s.Y)*s.Outputs),
	}
}

func (p *point) finite() bool {
	return table.FirstNonFinite(p.grad) < 0 && table.Finite(p.exact)
}

// pointAt returns theta evaluated, with the loss as it is.
func (s *shard) pointAt(theta []float64) *point {
	at := s.newPoint()
	at.theta = theta
	s.evaluateWith(at, s.losses, 0)
	return at
}

// evaluateWith fills in the point from its θ.
func (s *shard) evaluateWith(at *point, losses func(b block, curvature, z []float64) (exact, excess float64), damping float64) {
	outputs, dim := s.Outputs, s.dim()
	sums, coef := at.grad[:dim+extraSums], at.theta[outputs:]
	if allZero(coef) {
		coef = nil
	}
	s.pass(sums, func(sum []float64, b block) {
		rows, z, curvature := s.rowsOf(b), b.of(at.z, outputs), b.of(at.curvature, outputs)
		s.multiplyAndOffset(b, z, at.theta[:outputs], coef)
		exact, excess := losses(b, curvature, z)
		if damping > 0 {
			damp(curvature, b.value, b.slope, damping)
		}
		s.weigh(b, curvature)
		slope := s.weigh(b, b.slope)
		s.accumulate(b, sum[:outputs], sum[outputs:dim], rows, slope)
		sum[dim+valueSum] += simd.Sum(s.weigh(b, b.value))
		sum[dim+exactSum] += exact
		sum[dim+excessSum] += excess
		sum[dim+squaredSlopeSum] += simd.Dot(slope, slope)
	})
	penalty := s.penalty(at.theta)
	at.value = sums[dim+valueSum] + penalty
	at.exact, at.excess = at.value, sums[dim+excessSum]
	if s.Loss.Kinked() {
		at.exact = sums[dim+exactSum] + penalty
	}
	at.slope = math.Sqrt(sums[dim+squaredSlopeSum] * s.size / s.n)
	clear(at.grad[:s.padding()])
	s.addRidge(at.grad, at.theta)
}

// multiplyAndOffset sets z to the block's predictors.
func (s *shard) multiplyAndOffset(b block, z, intercepts, coef []float64) {
	s.multiply(b, z, s.rowsOf(b), intercepts, coef)
	if s.Offset != nil {
		simd.Axpy(1, s.Offset[b.lo:b.hi], z)
	}
}

// damp gives rows on a straight stretch of the loss that share of the curvature which
// reweighted least squares would, so that Newton's step exists.
func damp(curvature, value, slope []float64, share float64) {
	for at, h := range curvature {
		if secant := share * slope[at] * slope[at] / 2; secant > h*value[at] && value[at] > 0 {
			curvature[at] = secant / value[at]
		}
	}
}
