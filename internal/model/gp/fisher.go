package gp

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/mat"
)

// Fisher preconditions by the mean information of a fixed sample of terms. It takes
// that at θ rounded to a grid, so that it is seldom computed, yet depends on θ alone.
type Fisher struct {
	Problem *Problem
	last    atomic.Pointer[inverse]
}

type inverse struct {
	theta  []float64
	matrix *mat.SymDense
}

// Dim returns the length of θ.
func (f *Fisher) Dim() int { return f.Problem.Dim() }

// Precondition replaces grad with M⁻¹·grad.
func (f *Fisher) Precondition(grad, theta []float64, _ int) {
	const grid = 0.25
	p, dim := f.Problem, len(theta)
	damping := 0.01 // keeps one term's steps along the ridge of variance and range short
	if p.Design != Vecchia {
		damping /= float64(p.size)
	}
	rounded := make([]float64, dim)
	for i := p.mean.columns; i < dim; i++ {
		rounded[i] = math.Round(theta[i]/grid) * grid
	}
	m := f.last.Load()
	if m == nil || !slices.Equal(m.theta, rounded) {
		e, _ := p.evaluate(context.Background(), nil, rounded, p.sample(firstBatch/2, 0), true) // only a context fails
		toLog := mat.NewDiagDense(dim, slices.Repeat([]float64{1}, dim))
		if i := p.find(nugget, 0); i >= 0 {
			toLog.SetDiag(i, math.Exp(rounded[i]))
		}
		information := congruent(toLog, mat.NewSymDense(dim, e.information), 1/float64(p.Size()))
		for i := range dim {
			information.SetSym(i, i, information.At(i, i)+damping)
		}
		m = &inverse{rounded, invert(information, make([]bool, dim))}
		f.last.Store(m)
	}
	copy(grad, multiply(m.matrix, grad))
}
