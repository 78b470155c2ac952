package gp

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
)

// Fisher preconditions by the mean information of a fixed sample of terms. It takes
// that at θ rounded to a grid, so that it is seldom computed, yet depends on θ alone.
type Fisher struct {
	Problem *Problem
	last    atomic.Pointer[factorAt]
}

type factorAt struct {
	theta  []float64
	factor *dense.Cholesky // nil if the information is not finite
}

// Dim returns the length of θ.
func (f *Fisher) Dim() int { return f.Problem.Dim() }

// Precondition replaces grad with M⁻¹·grad.
func (f *Fisher) Precondition(grad, theta []float64, _ int) {
	const grid = 0.25 // in logarithms, over which the information changes little
	rounded := make([]float64, len(theta))
	for i := f.Problem.mean.columns; i < len(theta); i++ {
		rounded[i] = math.Round(theta[i]/grid) * grid
	}
	m := f.last.Load()
	if m == nil || !slices.Equal(m.theta, rounded) {
		m = &factorAt{rounded, f.factorise(rounded)}
		f.last.Store(m)
	}
	if m.factor == nil {
		floats.Scale(math.NaN(), grad)
		return
	}
	copy(grad, m.factor.Solve(grad))
}

func (f *Fisher) factorise(theta []float64) *dense.Cholesky {
	p, ctx := f.Problem, context.Background()
	damping := 0.01 // keeps one term's steps along the ridge of variance and range short
	if p.Design != Vecchia {
		damping /= float64(p.size)
	}
	e, _ := p.evaluate(ctx, nil, theta, p.sample(firstBatch/2, 0), true) // only a context fails
	m := dense.NewMatrix(p.Dim())
	floats.ScaleTo(m.Data, 1/float64(p.Size()), e.information.Data)
	if i := p.find(nugget, 0); i >= 0 { // θ has its logarithm
		for j := range m.N {
			m.Row(i)[j] *= math.Exp(theta[i])
			m.Row(j)[i] *= math.Exp(theta[i])
		}
	}
	factor, _, _ := dense.FactorizeWithRidge(ctx, m, damping)
	return factor
}
