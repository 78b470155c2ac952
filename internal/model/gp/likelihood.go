package gp

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// An evaluation is a weighted sum of terms, with its gradient and its Fisher information
// if they are not nil. The derivatives are in θ, except that the nugget has no
// logarithm: it may be zero.
type evaluation struct {
	theta       []float64
	loss        float64
	grad        []float64
	information dense.Matrix
	slopes      []float64 // for a restricted likelihood: half the derivative of β's information in each other parameter
}

// derivatives returns the number of values in a gradient, an information and its slopes.
func (p *Problem) derivatives() int {
	return p.Dim()*(1+p.Dim()) + count(p.restricted)*len(p.free)*p.mean.columns*p.mean.columns
}

// newEvaluation keeps the derivatives in the given memory. If that is nil, there are none.
func (p *Problem) newEvaluation(theta, memory []float64) evaluation {
	e := evaluation{theta: theta}
	if dim := p.Dim(); memory != nil {
		e.grad, e.information = memory[:dim], dense.Matrix{N: dim, Data: memory[dim:][:dim*dim]}
		e.slopes = memory[dim*(1+dim):]
	}
	return e
}

func (e *evaluation) finite() bool {
	return matrix.Finite(e.loss + floats.Sum(e.grad) + floats.Sum(e.information.Data))
}

// sitesPerTerm turns a sum of terms into a log-likelihood.
func (p *Problem) sitesPerTerm() float64 {
	if p.Design == Exact {
		return float64(p.size)
	}
	return 1
}

// A sample is a list of terms, and a weight for each four. Nil means all terms.
type sample struct {
	terms   []int
	weights []float64
}

// sample draws about size terms, whose weighted sum estimates the sum of all.
// Vecchia's first terms are few, but tell the most about the range and the mean,
// so each doubling of the rank gets a share of its own.
func (p *Problem) sample(size int, key uint64) *sample {
	n := p.Size()
	if 2*size > n {
		return nil
	}
	random, s := rand.New(rand.NewPCG(key, 0)), new(sample)
	for start, stride := 0, 0; start+4 <= n; start += 4 * stride {
		stride = n / size
		if p.Design == Vecchia {
			stride = min(stride, 1+8*start/size)
		}
		stride = min(stride, (n-start)/4)
		for lane := range 4 {
			s.terms = append(s.terms, start+lane*stride+random.IntN(stride))
		}
		s.weights = append(s.weights, float64(stride))
	}
	return s
}

// evaluate sums a sample's terms, to the same bits for any pool.
func (p *Problem) evaluate(ctx context.Context, pool *parallel.Pool, theta []float64, s *sample,
	derivatives bool) (*evaluation, error) {
	if last := p.last.Load(); s == nil && last != nil && slices.Equal(last.theta, theta) {
		return last, nil
	}
	var sums []float64
	if derivatives {
		sums = make([]float64, p.derivatives())
	}
	total, k := p.newEvaluation(slices.Clone(theta), sums), p.kernel(theta)
	if k == nil {
		total.loss = math.NaN()
		return &total, nil
	}
	n := p.Size()
	if s != nil {
		n = len(s.terms)
	}
	size, chunks := chunksOf(n)
	total.loss = parallel.NewSum(pool).Run(ctx, sums, chunks, func(sums []float64, chunk, _ int) float64 {
		scorer, part := p.scorer(), p.newEvaluation(nil, sums)
		defer p.scorers.Put(scorer)
		end := min((chunk+1)*size, n)
		for i := chunk * size; i < end && ctx.Err() == nil; i += 4 {
			terms, weight := []int{i, i + 1, i + 2, i + 3}[:min(4, end-i)], 1.0
			if s != nil {
				terms, weight = s.terms[i:i+4], s.weights[i/4]
			}
			scorer.add(ctx, &part, k, terms, weight, 0)
		}
		return part.loss
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if s == nil && p.restricted {
		p.restrict(&total)
	}
	if s == nil && derivatives {
		p.last.Store(&total)
	}
	return &total, nil
}

// restrict turns the likelihood into that of the contrasts, at the best β (Patterson and Thompson, 1971).
// The loss gains half the logarithm of the determinant of β's information.
func (p *Problem) restrict(e *evaluation) {
	columns, sites := p.mean.columns, p.sitesPerTerm()
	information := mat.NewSymDense(e.information.N, e.information.Data).SliceSym(0, columns)
	var factor mat.Cholesky
	var inverse mat.SymDense
	if !factor.Factorize(information) {
		e.loss = math.NaN()
		return
	}
	_ = factor.InverseTo(&inverse) // its only complaint is of the columns' scales, which do no harm
	logUnits, _ := mat.LogDet(p.mean.toTheta)
	e.loss += (factor.LogDet()/2 + logUnits + float64(columns)*math.Log(sites/(2*math.Pi))/2) / sites
	whole := mat.DenseCopyOf(&inverse).RawMatrix().Data
	for a := range p.free {
		e.grad[columns+a] += floats.Dot(whole, e.slopes[a*len(whole):][:len(whole)]) / sites
	}
}

// evaluateStart is evaluate for a θ from which there is no way back.
func (p *Problem) evaluateStart(ctx context.Context, pool *parallel.Pool, theta []float64, s *sample) (*evaluation, error) {
	e, err := p.evaluate(ctx, pool, theta, s, true)
	if err == nil && !e.finite() {
		err = errors.New("sgd: the likelihood overflows at the start; a start or a fixed parameter is far from the data's scale")
	}
	return e, err
}

// AddGradient adds the gradients of some terms to grad, unless it is nil, and returns
// the sum of their losses. The key draws random subsets.
func (p *Problem) AddGradient(grad, theta []float64, terms []int, key uint64) float64 {
	k := p.kernel(theta)
	if k == nil {
		return math.NaN()
	}
	s := p.scorer()
	defer p.scorers.Put(s)
	var sum evaluation
	if grad != nil {
		sum.grad = s.grad
		clear(sum.grad)
	}
	for four := range slices.Chunk(terms, 4) {
		s.add(context.Background(), &sum, k, four, 1, key)
	}
	if grad != nil {
		if i := p.find(nugget, 0); i >= 0 {
			sum.grad[i] *= math.Exp(theta[i])
		}
		floats.Add(grad, sum.grad)
	}
	return sum.loss
}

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
