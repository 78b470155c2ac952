package linear

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// Covariances describe the estimate of a Problem with no penalty. The matrices are
// stored by rows, in the layout of θ, and are zero for a parameter that is held
// fixed. For the softmax they are those of each class's difference from the first.
type Covariances struct {
	Model, Sandwich []float64
	Rank            int     // the number of parameters estimated
	Dispersion      float64 // the factor of the inverse Hessian in Model

	Deviance, NullDeviance float64
	LogLikelihood          float64 // NaN unless the loss is a known likelihood
}

// Covariances returns those of theta, the optimum, with the aliased parameters
// held fixed. The weights count repeated rows, which number count in all.
func (p *Problem) Covariances(env *loop.Env, theta []float64, aliased []int, count float64) (*Covariances, error) {
	s, err := newShard(p, env)
	if err != nil {
		return nil, err
	}
	if s.dim() > maxDirect {
		return nil, fmt.Errorf("sgd: standard errors need a model of at most %d parameters, but this has %d; see RandomScaling", maxDirect, s.dim())
	}
	at, err := s.pointAt(s.whole(theta))
	if err != nil {
		return nil, err
	}
	if quantile, ok := s.Loss.(loss.Quantile); ok {
		if err := s.estimateDensity(at, quantile.Tau, count); err != nil {
			return nil, err
		}
	}
	hessian, err := s.wholeGram(s.hessian(at.curvature))
	if err != nil {
		return nil, err
	}
	scores, err := s.wholeGram(s.scoreProducts(at))
	if err != nil {
		return nil, err
	}
	free := s.identified(aliased)
	factor, err := factorize(env.Ctx, hessian, free)
	if err != nil {
		return nil, err
	}

	c := &Covariances{Rank: len(free), Dispersion: 1}
	if count <= float64(c.Rank) {
		return nil, fmt.Errorf("sgd: %v rows are too few for the standard errors of %d parameters", count, c.Rank)
	}
	if !s.saturates() { // for least squares, this is the residual variance
		c.Dispersion = scores.data[0] / hessian.data[0] * count / (count - float64(c.Rank))
	}
	// Row a of influence is how parameter a responds to the centred gradient.
	dim, first, columns := p.Dim(), s.Outputs-s.First(), sequence(s.X.Cols)
	unit, change, influence := make([]float64, s.dim()), make([]float64, s.dim()), make([]float64, 0, dim*s.dim())
	for a := first; a < s.dim() && env.Ctx.Err() == nil; a++ {
		clear(unit)
		unit[a] = 1
		row := factor.solve(s.centred(unit, columns))
		s.uncentred(change, row, columns)
		influence, c.Model = append(influence, row...), append(c.Model, change[first:]...)
	}
	c.Sandwich = make([]float64, dim*dim)
	for a, half := 0, make([]float64, panel*s.dim()); a < dim && env.Ctx.Err() == nil; a += panel {
		rows, n := min(panel, dim-a), s.dim()
		simd.Gemm(0, rows, n, n, influence[a*n:], n, scores.data, n, half, n)
		simd.Gemm(simd.TransB, rows, dim, n, half, n, influence, n, c.Sandwich[a*dim:], dim)
	}
	simd.Scale(c.Dispersion/count, c.Model)
	simd.Scale(1/count, c.Sandwich)
	return c, s.findDeviances(c, at.value, count)
}

// scoreProducts returns the coupling whose Gram matrix is the mean outer product of the rows' gradients.
func (s *shard) scoreProducts(at *point) coupling {
	outputs, slopes := s.Outputs, slices.Clone(at.z)
	for i := range s.Y {
		s.Slopes(slopes[i*outputs:][:outputs], i)
	}
	if s.Softmax() {
		return s.products(slopes, -1)
	}
	return s.products(slopes, 1)
}

// estimateDensity replaces the curvature with an estimate of the residuals' density
// at zero, which is what a quantile's loss has on average (Powell, 1991). The
// window holds the share of the rows that Hall and Sheather (1988) advise.
func (s *shard) estimateDensity(at *point, tau, count float64) error {
	q := mathext.NormalQuantile(tau)
	density := math.Exp(-q*q/2) / math.Sqrt(2*math.Pi)
	share := 2 * min(math.Cbrt(1.96*1.96*1.5*density*density/(2*q*q+1)/count), tau, 1-tau)
	share = min(share+float64(s.dim())/count, 0.9) // the fit itself passes through that many rows

	window := 1e-4 * share * at.value
	inside := func(i int) float64 {
		if math.Abs(at.z[i]-s.Y[i]) > window {
			return 0
		}
		return s.Weight(i)
	}
	if ties, err := s.mean(inside); err != nil {
		return err
	} else if ties > share/2+float64(s.dim())/count {
		return errors.New("sgd: many rows lie exactly on the fitted quantile, so it has no standard errors; they need a response without such ties")
	}
	lo, hi := window, 1e6*at.value
	for range 20 {
		window = math.Sqrt(lo * hi)
		got, err := s.mean(inside)
		if err != nil {
			return err
		}
		if got < share {
			lo = window
		} else {
			hi = window
		}
	}
	for i := range s.Y {
		at.curvature[i] = inside(i) / (2 * window)
	}
	return nil
}

// findDeviances fills in the statistics of a fit whose F is value.
func (s *shard) findDeviances(c *Covariances, value, count float64) error {
	null, err := s.fitNull(1e-10)
	if err != nil {
		return err
	}
	saturated := 0.0 // F for a model that fits every row
	switch s.Loss.(type) {
	case loss.Logistic:
		c.LogLikelihood = -count * value
	case loss.Squared:
		c.LogLikelihood = -count / 2 * (math.Log(4*math.Pi*value) + 1)
	case loss.Poisson:
		var factorials float64
		if factorials, err = s.mean(func(i int) float64 { v, _ := math.Lgamma(s.Y[i] + 1); return s.Weight(i) * v }); err == nil {
			saturated, err = s.mean(func(i int) float64 { return s.Weight(i) * s.Y[i] * (1 - math.Log(max(s.Y[i], 1e-300))) })
		}
		c.LogLikelihood = -count * (value + factorials)
	default:
		c.LogLikelihood = math.NaN()
	}
	c.Deviance, c.NullDeviance = 2*count*(value-saturated), 2*count*(null.at.exact-saturated)
	return err
}
