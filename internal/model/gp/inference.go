package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
)

// An Estimate is the field at some θ. The rest is zero unless the design is Vecchia
// or Exact: a sum over subsets is no likelihood of the data.
type Estimate struct {
	Field
	LogLikelihood  float64
	BetaCovariance *mat.SymDense
	StdErr         map[string]float64
	AtLimit        map[string]bool
}

// Estimate returns the field at θ. If ctx ends first, it returns no more than that.
func (p *Problem) Estimate(ctx context.Context, pool *parallel.Pool, theta []float64) (Estimate, error) {
	theta = p.canonical(theta)
	k := p.kernel(theta)
	if k == nil {
		return Estimate{}, fmt.Errorf("sgd: θ = %.3g is no covariance", theta)
	}
	est := Estimate{Field: k.Field}
	est.Beta = p.mean.beta(theta)
	const (
		onLimit    = 1e-9              // a logarithm so near to its limit has only rounding between them
		zeroNugget = leastNugget / 1e6 // a smaller share of the variance is lost beside the least nugget
	)
	held := make([]bool, len(theta))
	for a, q := range p.free {
		i := p.mean.columns + a
		low, high := q.limits()
		held[i] = theta[i] < low+onLimit || theta[i] > high-onLimit
		switch {
		case q.kind == nugget && q.value(theta[i]) < zeroNugget*k.variance():
			est.Nugget, held[i] = 0, true
		case q.kind == smoothness && held[i]:
			*q.in(&est.Field) = min(*q.in(&est.Field), kinds[smoothness].high)
		}
	}
	if p.Design != Vecchia && p.Design != Exact {
		return est, nil
	}
	e, err := p.evaluate(ctx, pool, theta, nil, p.Dim() > 0)
	if err != nil || !e.finite() {
		return est, nil
	}
	est.LogLikelihood = -e.loss * p.sitesPerTerm()
	if p.Dim() == 0 {
		return est, nil
	}
	inverse, err := invert(ctx, e.information, held)
	if err != nil {
		return est, nil
	}
	toField, _ := p.jacobians(theta)
	spread := congruent(toField, inverse, 1/p.sitesPerTerm())
	est.StdErr, est.AtLimit = map[string]float64{}, map[string]bool{}
	for i, name := range p.names() {
		if !held[i] {
			est.StdErr[name] = math.Sqrt(spread.At(i, i))
		} else {
			est.AtLimit[name] = true
		}
	}
	if len(est.AtLimit) == 0 {
		est.AtLimit = nil
	}
	if c := p.mean.columns; c > 0 {
		est.BetaCovariance = mat.NewSymDense(c, nil)
		est.BetaCovariance.CopySym(spread)
	}
	return est, nil
}

// Gradient returns the names of a field's parameters, and the exact log-likelihood's
// gradient and Fisher information in them.
func Gradient(ctx context.Context, f Field, data Data) ([]string, []float64, *mat.SymDense, error) {
	spec := specOf(f, func(q parameter) bool { return q.kind != ratio && q.kind != angle || f.Terms[q.term].Ratio != 1 })
	spec.Design = Exact
	p, err := NewProblem(ctx, nil, spec, data)
	if err != nil {
		return nil, nil, nil, err
	}
	e, err := p.evaluateStart(ctx, nil, p.start, nil)
	if err != nil {
		return nil, nil, nil, err
	}
	_, toTheta := p.jacobians(p.start)
	gradient := multiply(toTheta.T(), e.grad)
	floats.Scale(-p.sitesPerTerm(), gradient)
	return p.names(), gradient, congruent(toTheta.T(), e.information, p.sitesPerTerm()), nil
}

func (p *Problem) names() (names []string) {
	for j := range p.mean.columns {
		names = append(names, fmt.Sprintf("Beta[%d]", j))
	}
	for _, q := range p.free {
		names = append(names, q.name())
	}
	return names
}

// jacobians returns the derivative of the field's parameters in an evaluation's, and its inverse.
func (p *Problem) jacobians(theta []float64) (toField, toTheta *mat.Dense) {
	toField, toTheta = mat.NewDense(p.Dim(), p.Dim(), nil), mat.NewDense(p.Dim(), p.Dim(), nil)
	if p.mean.columns > 0 {
		toField.Copy(p.mean.toBeta)
		toTheta.Copy(p.mean.toTheta)
	}
	for a, q := range p.free {
		i := p.mean.columns + a
		slope := q.slope(theta[i])
		if q.kind == nugget {
			slope = q.unit
		}
		toField.Set(i, i, slope)
		toTheta.Set(i, i, 1/slope)
	}
	return toField, toTheta
}

// invert returns the inverse of the rows and columns of m that are not held, with zeros
// for the others. It raises the diagonal a little, so m need only be semi-definite.
func invert(ctx context.Context, m dense.Matrix, held []bool) (dense.Matrix, error) {
	const leastDiagonal, ridge = 1e-30, 1e-12 // a parameter that the data cannot tell gets a huge variance
	scales, scaled := make([]float64, m.N), dense.NewMatrix(m.N)
	for i := range m.N {
		if !held[i] {
			scales[i] = 1 / math.Sqrt(max(m.Row(i)[i], leastDiagonal))
		}
		for j := range i {
			scaled.Row(i)[j] = m.Row(i)[j] * scales[i] * scales[j]
			scaled.Row(j)[i] = scaled.Row(i)[j]
		}
		scaled.Row(i)[i] = 1
	}
	factor, _, err := dense.FactorizeWithRidge(ctx, scaled, ridge)
	if err != nil {
		return dense.Matrix{}, err
	}
	inverse := dense.NewMatrix(m.N)
	for i, scale := range scales {
		row := inverse.Row(i)
		row[i] = scale
		floats.MulTo(row, factor.Solve(row), scales)
	}
	return inverse, nil
}

// congruent returns c·A·M·Aᵀ.
func congruent(a mat.Matrix, m dense.Matrix, c float64) *mat.SymDense {
	var product mat.Dense
	product.Product(a, mat.NewSymDense(m.N, m.Data), a.T())
	product.Scale(c, &product)
	return mat.NewSymDense(m.N, product.RawMatrix().Data)
}
