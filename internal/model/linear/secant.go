package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

const secantPairs = 4

// secant proposes a step of limited-memory BFGS (Nocedal, 1980) on top of the
// diagonal preconditioner. It costs no pass of its own, so where the columns are
// nearly independent, as words are, and the rows are many, it beats conjugate gradients.
func (s *Solver) secant() (p proposal, err error) {
	if err := s.findJacobi(); err != nil {
		return p, err
	}
	pairs, dim := slices.Collect(slices.Chunk(s.history, 2*s.dim())), s.dim()
	s.krylov = resize(s.krylov, dim)
	g, shares := s.krylov, make([]float64, len(pairs))
	_, p.gap = s.precondition(s.step, s.at.grad)
	copy(g, s.at.grad)
	for k, pair := range slices.Backward(pairs) {
		shares[k] = simd.Dot(pair[:dim], g)
		simd.Axpy(-shares[k], pair[dim:], g)
	}
	s.precondition(s.step, g)
	for k, pair := range pairs {
		simd.Axpy(shares[k]-simd.Dot(pair[dim:], s.step), pair[:dim], s.step)
	}
	p.gain, p.secant = simd.Dot(s.at.grad, s.step)/2, true
	simd.Scale(-1, s.step)
	return p, nil
}

// remember keeps the last move and its change in the gradient, scaled so that their product is 1.
func (s *Solver) remember() {
	if !s.brisk {
		s.history = nil
		return
	}
	dim := s.dim()
	if len(s.history) == 2*secantPairs*dim {
		s.history = slices.Delete(s.history, 0, 2*dim)
	}
	kept := len(s.history)
	s.history = append(append(slices.Grow(s.history, 2*secantPairs*dim-kept), s.at.theta...), s.at.grad...)
	pair := s.history[kept:]
	simd.Axpy(-1, s.trial.theta, pair)
	simd.Axpy(-1, s.trial.grad, pair[dim:])
	if product := simd.Dot(pair[:dim], pair[dim:]); product > 0 {
		simd.Scale(1/math.Sqrt(product), pair)
	} else {
		s.history = s.history[:kept]
	}
}
