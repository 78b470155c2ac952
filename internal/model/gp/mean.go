package gp

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A mean relates β to the first elements of θ. Those weigh orthogonal covariates of
// the residuals' size, and are zero at least squares, so that no unit or origin matters.
type mean struct {
	columns  int           // 0 if β is fixed
	origin   []float64     // β at θ = 0
	toTheta  *mat.TriDense // θ = toTheta·(β − origin)
	toBeta   *mat.TriDense // its inverse
	variance float64       // of the residuals at θ = 0; zero if they are only rounding errors
}

// newMean also returns the residuals at θ = 0, followed by the orthogonal covariates.
func newMean(ctx context.Context, x Rows, y, fixed []float64) (m mean, columns [][]float64, err error) {
	n, residuals := float64(len(y)), slices.Clone(y)
	if fixed == nil {
		m.columns = x.Cols + 1
		m.toTheta = mat.NewTriDense(m.columns, mat.Upper, nil)
	}
	// project makes v orthogonal to the columns, twice for the sake of rounding.
	project := func(v []float64) (shares []float64, before, after float64) {
		shares, before = make([]float64, len(columns)), floats.Norm(v, 2)
		for range 2 {
			for j, q := range columns {
				share := simd.Dot(q, v)
				simd.Axpy(-share, q, v)
				shares[j] += share
			}
		}
		return shares, before, floats.Norm(v, 2)
	}
	for j := range m.columns {
		q := make([]float64, len(y))
		for i := range q {
			if q[i] = 1; j > 0 {
				q[i] = x.Row(i)[j-1]
			}
		}
		shares, before, after := project(q)
		if after <= 1e-11*before {
			return m, nil, fmt.Errorf("sgd: column %d of Data.X (counted from 0) is constant or a combination of those before it; leave it out, since the mean has its own constant", j-1)
		}
		for i, share := range append(shares, after) {
			m.toTheta.SetTri(i, j, share)
		}
		simd.Scale(1/after, q)
		if columns = append(columns, q); ctx.Err() != nil {
			return m, nil, ctx.Err()
		}
	}
	shares, before, after := project(residuals)
	if fixed != nil {
		m.origin = slices.Clone(fixed)
		for i := range residuals {
			residuals[i] -= (&Field{Beta: fixed}).mean(x.Row(i))
		}
		after = floats.Norm(residuals, 2)
	}
	if after > 1e-14*before {
		m.variance = after * after / n
	} else {
		after = 1
	}
	if fixed == nil {
		m.toBeta = new(mat.TriDense)
		_ = m.toBeta.InverseTri(m.toTheta) // its only complaint is of the columns' scales, which do no harm
		m.origin = multiply(m.toBeta, shares)
		m.toBeta.ScaleTri(after, m.toBeta)
		m.toTheta.ScaleTri(1/after, m.toTheta)
		for _, q := range columns {
			simd.Scale(after, q)
		}
	}
	if m.variance > 1e200 || m.variance > 0 && m.variance < 1e-200 {
		return m, nil, fmt.Errorf("sgd: Data.Y has the variance %.3g, which is too extreme to compute with; change its unit", m.variance)
	}
	return m, slices.Insert(columns, 0, residuals), nil
}

func multiply(a mat.Matrix, x []float64) []float64 {
	var y mat.VecDense
	y.MulVec(a, mat.NewVecDense(len(x), x))
	return y.RawVector().Data
}

// beta returns the β of θ.
func (m *mean) beta(theta []float64) []float64 {
	beta := slices.Clone(m.origin)
	if m.columns > 0 {
		floats.Add(beta, multiply(m.toBeta, theta[:m.columns]))
	}
	return beta
}

// theta returns the first elements of θ.
func (m *mean) theta(beta []float64) []float64 {
	if m.columns == 0 {
		return nil
	}
	return multiply(m.toTheta, floats.SubTo(make([]float64, len(beta)), beta, m.origin))
}
