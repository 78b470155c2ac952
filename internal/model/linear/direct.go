package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// maxDirect is the most parameters for which a Hessian is formed.
const maxDirect = 2048

// hessianRows returns how many rows the Hessian of those columns is taken from.
func (s *Solver) hessianRows(columns int) float64 {
	ratio := s.passCost() / s.gramCost(columns)
	if ratio > 1 {
		return s.size
	}
	return min(s.size, s.effort*max(s.size*ratio/2, 50*float64((columns+1)*s.Outputs)))
}

// directCost returns the time of a direct step on that many columns, in passes.
func (s *Solver) directCost(columns int) float64 {
	dim := float64((columns + 1) * s.Outputs)
	if dim > maxDirect {
		return math.Inf(1)
	}
	return (s.hessianRows(columns)*s.gramCost(columns) + dim*dim*(dim/16+8)) / (s.size * s.passCost())
}

// direct proposes Newton's step in the intercepts and those columns, from a
// Hessian of rows drawn in proportion to their curvature.
func (s *Solver) direct(columns []int) (proposal, error) {
	outputs, rows := s.Outputs, s.hessianRows(len(columns))
	var drawn *draw
	if rows < s.size {
		drawn = &s.drawn
		if err := s.drawCurved(drawn, rows); err != nil {
			return proposal{}, err
		}
	}
	h, err := s.gram(columns, drawn, s.hessian(s.at.curvature))
	if err != nil {
		return proposal{}, err
	}
	q := quadratic{
		h: h, grad: s.centred(s.at.grad, columns), x: make([]float64, outputs, h.n), noise: make([]float64, h.n),
		first: outputs - s.First(), penalised: outputs, l1: s.L1, scale: s.scale(),
	}
	for _, j := range columns {
		q.x = append(q.x, s.at.theta[(1+j)*outputs:][:outputs]...)
	}
	for a := range h.n {
		k := a % outputs
		size := math.Sqrt(h.row(a)[a] / atLeast(h.row(k)[k], 1e-300)) // of the column's values
		if a >= outputs {
			size += math.Abs(s.centre[columns[a/outputs-1]])
			h.row(a)[a] += s.L2
		}
		q.noise[a] = 1e-11 * size * s.at.slope
	}
	start := slices.Clone(q.x)
	step, solved, err := q.minimise(s.env.Ctx)
	if err != nil {
		return proposal{}, err
	}
	p := proposal{gain: q.gain, gap: 2 * q.gain, sampled: drawn != nil} // twice, which is exact on an exponential tail
	if p.sampled {
		p.gap *= 2
	}
	if !solved {
		p.gap = math.Inf(1)
	}
	for a := outputs; a < h.n && s.L1 > 0; a++ {
		if q.x[a] == 0 {
			step[a] = -start[a] // exactly
			p.prunes = p.prunes || start[a] != 0
		}
	}
	s.uncentred(s.step, step, columns)
	return p, nil
}

// drawCurved draws rows by their curvature. Every row keeps some chance, since one
// whose curvature has nearly faded may be all that a rare column has.
func (s *Solver) drawCurved(d *draw, rows float64) error {
	traces, mean := s.traces(s.at.curvature), make([]float64, 1)
	if err := s.sweep(mean, len(traces), 0, func(sum []float64, b block) { sum[0] += simd.Sum(b.of(traces, 1)) }); err != nil {
		return err
	}
	return s.draw(d, rows, uint64(s.steps), traces, 0.1*mean[0]*s.n/s.size)
}

// traces returns the sum over the outputs of each row's curvature.
func (s *shard) traces(curvature []float64) []float64 {
	if s.Outputs == 1 {
		return curvature
	}
	traces := make([]float64, len(s.Y))
	for i := range traces {
		h := curvature[i*s.Outputs:][:s.Outputs]
		if !s.Softmax() {
			traces[i] = simd.Sum(h)
			continue
		}
		before := 0.0
		for _, p := range h { // Σ pₖ·pₗ over the pairs, which does not cancel as Σ p − p² would
			traces[i], before = traces[i]+2*p*before, before+p
		}
		traces[i] /= max(before, 1e-300)
	}
	return traces
}

// gramCost returns the time that a row of that many values adds to a Gram matrix,
// in the units of passCost.
func (s *shard) gramCost(columns int) float64 {
	pairs, width := float64(s.Outputs), float64(columns+1)
	if s.Softmax() {
		pairs *= (pairs - 1) / 2
	}
	if s.stored < float64(s.X.Cols) {
		width = 1 + min(s.stored, width)
		return pairs * (width*width + 4*width)
	}
	return pairs * (width*width/12 + 2*width)
}

// passCost returns the time that a row adds to a gradient, roughly in cycles.
func (s *shard) passCost() float64 {
	if s.stored < float64(s.X.Cols) {
		return 20 + float64(s.Outputs)*(4*s.stored+10)
	}
	return 20 + 2*s.stored + float64(s.Outputs)*(s.stored/2+10)
}
