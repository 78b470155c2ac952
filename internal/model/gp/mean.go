package gp

import (
	"context"
	"errors"
	"fmt"
	"math"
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

const (
	dependent    = 1e-11 // a covariate of which no more than this share is new would leave β few digits
	onlyRounding = 1e-14 // residuals that are no more than this share of the response
	mostVariance = 1e200 // or its inverse: leaves room for the solver's search
	cancelling   = 1e5   // terms so many times their sum leave it 11 digits, and its square 6
	mostRounding = 0.01  // in the mean, as a share of the residuals
	farFromZero  = 0.01  // a covariate whose spread is no more than this share of its size
)

const centreCovariates = "subtract a typical value from each column that is far from zero, such as a UTM coordinate, " +
	"before taking its powers or products"

// A Dependent is the error of a covariate that adds nothing to the mean.
type Dependent struct {
	Column int
	Name   string // may be empty
	far    bool   // it is far from zero, so rounding may have taken what it adds
}

func (d Dependent) Error() string {
	name, advice := fmt.Sprintf("column %d of Data.X (counted from 0)", d.Column), ""
	if d.Name != "" {
		name, advice = fmt.Sprintf("the column %q", d.Name), ", or read categories with Options.Reference"
	}
	if d.far {
		return "sgd: " + name + " differs from a combination of those before it by little more than its rounding; " +
			centreCovariates + ", or else leave it out"
	}
	return "sgd: " + name + " is constant or a combination of those before it; " +
		"the mean has its own constant, so leave it out" + advice
}

// newMean also returns the residuals at θ = 0, followed by the orthogonal covariates.
func newMean(ctx context.Context, x Rows, y, fixed []float64) (m mean, columns [][]float64, err error) {
	residuals := slices.Clone(y)
	if fixed != nil {
		m.origin = slices.Clone(fixed)
		for i := range residuals {
			residuals[i] -= (&Field{Beta: fixed}).mean(x.Row(i))
		}
	} else {
		m.columns = x.Cols + 1
		if columns, m.toTheta, err = factoriseQR(ctx, x, len(y)); err != nil {
			return m, nil, err
		}
		m.toBeta = new(mat.TriDense)
		_ = m.toBeta.InverseTri(m.toTheta) // its only complaint is of the columns' scales, which do no harm
		shares := orthogonalise(residuals, columns)
		m.origin = multiply(m.toBeta, shares)
	}
	size := floats.Norm(residuals, 2)
	if fixed == nil && m.lostToRounding(floats.Norm(y, 2), size) {
		return m, nil, errors.New("sgd: the terms of the mean cancel so nearly that the covariates' rounding hides the field; " +
			centreCovariates)
	}
	if size > onlyRounding*floats.Norm(y, 2) {
		m.variance = size * size / float64(len(y))
	} else {
		size = 1
	}
	if m.variance > mostVariance || m.variance > 0 && m.variance < 1/mostVariance {
		return m, nil, fmt.Errorf("sgd: Data.Y has the variance %.3g, which is too extreme to compute with; change its unit",
			m.variance)
	}
	if fixed == nil {
		m.toBeta.ScaleTri(size, m.toBeta)
		m.toTheta.ScaleTri(1/size, m.toTheta)
		for _, q := range columns {
			simd.Scale(size, q)
		}
	}
	return m, slices.Insert(columns, 0, residuals), nil
}

// lostToRounding reports whether the terms of the mean are too large for a response and residuals of those norms.
func (m *mean) lostToRounding(response, residuals float64) bool {
	const epsilon = 0x1p-53
	var terms float64
	for j, beta := range m.origin {
		terms += math.Abs(beta) * floats.Norm(mat.Col(nil, j, m.toTheta), 2)
	}
	return terms > cancelling*response && epsilon*terms > mostRounding*residuals
}

// factoriseQR returns the columns of Q, and R, for a constant and the covariates of n rows, by Gram–Schmidt.
func factoriseQR(ctx context.Context, x Rows, n int) (q [][]float64, r *mat.TriDense, err error) {
	r = mat.NewTriDense(x.Cols+1, mat.Upper, nil)
	for j := 0; j <= x.Cols && ctx.Err() == nil; j++ {
		v := slices.Repeat([]float64{1}, n)
		for i := 0; i < n && j > 0; i++ {
			v[i] = x.Row(i)[j-1]
		}
		before := floats.Norm(v, 2)
		shares := orthogonalise(v, q)
		after := floats.Norm(v, 2)
		if after <= dependent*before {
			spread := math.Hypot(floats.Norm(shares[1:], 2), after)
			return nil, nil, Dependent{Column: j - 1, far: dependent*before < spread && spread <= farFromZero*before}
		}
		for i, share := range append(shares, after) {
			r.SetTri(i, j, share)
		}
		simd.Scale(1/after, v)
		q = append(q, v)
	}
	return q, r, ctx.Err()
}

// orthogonalise takes the orthonormal columns out of v, twice for the sake of rounding, and returns their shares.
func orthogonalise(v []float64, columns [][]float64) []float64 {
	shares := make([]float64, len(columns))
	for range 2 {
		for j, q := range columns {
			share := simd.Dot(q, v)
			simd.Axpy(-share, q, v)
			shares[j] += share
		}
	}
	return shares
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
