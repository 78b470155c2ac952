package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
)

const (
	// The radius falls to a third of a move that won less than poorShare of its promise,
	// and grows to twice one that won more than goodShare.
	poorShare, goodShare = 0.1, 0.5
	mostRadius           = 2 // a factor of 7 in a parameter, beyond which no quadratic model holds

	// BFGS learns from the last few moves if they were short, and if the curvature
	// that they showed was not wildly far from the model's.
	memory             = 4
	shortMove          = 0.5 // as a radius
	flattest, steepest = 0.1, 30
)

// reach returns how far element i of θ moves at a radius of 1: the trust region is a box.
func (s *solver) reach(e *evaluation, i int) float64 {
	if i < s.mean.columns {
		return math.Inf(1)
	}
	switch q := s.free[i-s.mean.columns]; q.kind {
	case nugget: // which moves on its own scale: by its size, or the variance that a site has left
		return max(math.Exp(e.theta[i]), math.Sqrt(float64(s.Size())/e.information.Row(i)[i]))
	case angle: // which matters the more, the further the ratio is from 1
		logRatio := math.Log(s.fixed.Terms[q.term].Ratio)
		if j := s.find(ratio, q.term); j >= 0 {
			logRatio = e.theta[j]
		}
		return math.Exp(-math.Abs(logRatio))
	}
	return 1
}

// propose returns the best move within a radius and the parameters' limits, by the quadratic model.
func (s *solver) propose(e *evaluation, hessian dense.Matrix, radius float64) dense.Step {
	low, high := make([]float64, s.Dim()), make([]float64, s.Dim())
	for i, theta := range e.theta {
		least, most := math.Inf(-1), math.Inf(1)
		if i >= s.mean.columns {
			q := s.free[i-s.mean.columns]
			least, most = q.limits()
			if q.kind == nugget {
				least, theta, most = math.Exp(least), math.Exp(theta), math.Exp(most)
			}
		}
		reach := radius * s.reach(e, i)
		low[i], high[i] = max(-reach, min(least-theta, 0)), min(reach, max(most-theta, 0))
	}
	q := dense.Quadratic{H: hessian, X: make([]float64, s.Dim()), Grad: e.grad, Lower: low, Upper: high, Scale: float64(s.Size())}
	step, _ := q.Minimise(context.Background()) // only a context fails
	return step
}

// moved returns θ after a move.
func (s *solver) moved(move []float64) []float64 {
	theta := floats.AddTo(make([]float64, len(move)), s.at.theta, move)
	if i := s.find(nugget, 0); i >= 0 {
		theta[i] = math.Log(max(math.Exp(s.at.theta[i])+move[i], kinds[nugget].low))
	}
	return theta
}

// learn adjusts the radius and the pairs to the outcome of a step.
func (s *solver) learn(e *evaluation, step dense.Step) {
	var length float64
	for i, d := range step.D {
		length = max(length, math.Abs(d)/s.reach(&s.at, i))
	}
	switch gain := s.at.loss - e.loss; {
	case !e.finite() || gain < poorShare*step.Gain:
		s.radius = min(s.radius, length) / 3
	case gain > goodShare*step.Gain:
		s.radius = min(max(s.radius, 2*length), mostRadius)
	}
	if !e.finite() || length > shortMove {
		s.pairs.Clear()
		return
	}
	s.pairs.Add(step.D, floats.SubTo(make([]float64, s.Dim()), e.grad, s.at.grad), memory)
}

// hessian returns the information after a BFGS update for each pair.
func (s *solver) hessian() dense.Matrix {
	h := dense.Matrix{N: s.Dim(), Data: slices.Clone(s.at.information.Data)}
	for i := 0; i < len(s.pairs.S); i += h.N {
		h.UpdateBFGS(s.pairs.S[i:][:h.N], s.pairs.Y[i:][:h.N], flattest, steepest)
	}
	return h
}
