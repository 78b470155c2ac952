package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

// An Estimate is the field at some θ. The rest is zero unless the design is Vecchia
// or Exact: a sum over subsets is no likelihood of the data.
type Estimate struct {
	Field
	LogLikelihood  float64
	BetaCovariance *mat.SymDense
	StdErr         map[string]float64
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
	est.StdErr = make(map[string]float64)
	for i, name := range p.names() {
		if !held[i] {
			est.StdErr[name] = math.Sqrt(spread.At(i, i))
		}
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
	spec := Spec{Terms: make([]covariance.Matern, len(f.Terms)), Design: Exact, start: &f}
	for t, term := range f.Terms {
		if term.Ratio != 1 {
			spec.Terms[t].Anisotropy = new(covariance.Anisotropy)
		}
	}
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
		i, slope := p.mean.columns+a, q.unit
		if q.kind != angle && q.kind != nugget {
			slope = q.value(theta[i])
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

// maxExact is the most sites for LogLikelihood, whose matrix then takes 1.2 GB.
const maxExact = 12_000

// LogLikelihood returns the exact log-likelihood, by a blocked Cholesky factorisation.
func LogLikelihood(ctx context.Context, pool *parallel.Pool, f Field, data Data) (float64, error) {
	n := len(data.Y)
	if n > maxExact {
		return 0, fmt.Errorf("sgd: the exact log-likelihood takes at most %d sites, but there are %d", maxExact, n)
	}
	// The residuals e are one more row, which the factorisation turns into L⁻¹e.
	stride := n | 8 // never a large power of two, whose rows would evict each other from the cache
	a := make([]float64, (n+1)*stride)
	for i, y := range data.Y {
		a[n*stride+i] = y - f.mean(data.X.Row(i))
	}
	k := newKernel(f)
	inChunks(pool, n, func(start, end int) {
		scratch := make([]quad, end/4+1)
		for i := start; i < end && ctx.Err() == nil; i++ {
			k.addCovariances(a[i*stride:][:i], data.Sites, i, scratch[:i/4+1])
			a[i*stride+i] = f.variance() + f.noise()
		}
	})

	const width, height = 48, 256 // of the blocks, which stay in the cache
	sum := -float64(n) / 2 * math.Log(2*math.Pi)
	for j := 0; j < n && ctx.Err() == nil; j += width {
		w := min(width, n-j)
		update := func(i, rows int) []float64 {
			simd.Gemm(simd.TransB|simd.Subtract, rows, w, j, a[i*stride:], stride, a[j*stride:], stride, a[i*stride+j:], stride)
			return a[i*stride+j:]
		}
		corner, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Lower, N: w, Stride: stride, Data: update(j, w)})
		if !ok {
			return 0, fmt.Errorf("sgd: the covariance of %d sites is too smooth for an exact log-likelihood; give it a nugget", n)
		}
		pool.Run((n-j-w)/height+1, func(task, _ int) {
			if i := j + w + task*height; ctx.Err() == nil {
				rows := min(height, n+1-i)
				blas64.Trsm(blas.Right, blas.Trans, 1, corner, blas64.General{Rows: rows, Cols: w, Stride: stride, Data: update(i, rows)})
			}
		})
		for i := j; i < j+w; i++ {
			z := a[n*stride+i]
			sum -= math.Log(a[i*stride+i]) + z*z/2
		}
	}
	return sum, ctx.Err()
}

// addCovariances adds to dst the covariances of site i with the first sites.
func (k *kernel) addCovariances(dst []float64, sites Rows, i int, scratch []quad) {
	squares, site := simd.Flat(scratch), sites.Row(i)
	for t, term := range k.Terms {
		along, across := axes(term)
		least := math.Inf(1)
		clear(squares)
		for j := range dst {
			if other := sites.Row(j); len(site) == 2 {
				dx, dy := site[0]-other[0], site[1]-other[1]
				u, v := along[0]*dx+along[1]*dy, across[0]*dx+across[1]*dy
				squares[j] = u*u + v*v
			} else {
				squares[j] = squaredDistance(site, other) / (term.Range * term.Range)
			}
			if squares[j] > 0 && squares[j] < least {
				least = squares[j]
			}
		}
		k.tables[t].cover(least)
		k.tables[t].common.Evaluate(scratch, scratch, scratch)
		simd.Axpy(term.Variance, squares[:len(dst)], dst)
	}
}
