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
	DF              float64 // the degrees of freedom of the dispersion; infinite if it is fixed

	Deviance, NullDeviance float64 // NaN unless the least loss is known
	LogLikelihood          float64 // NaN unless the loss is a known likelihood
}

// CheckInference says why the Problem has no standard errors, if it has none.
func (p *Problem) CheckInference() error {
	_, quantile := p.Loss.quantile()
	switch {
	case p.L1 > 0 || p.L2 > 0:
		return errors.New("sgd: a penalty biases the estimates, so their intervals would mislead; leave L1 and L2 at zero for Infer")
	case p.Loss.Kinked() && !quantile:
		return fmt.Errorf("sgd: there are no standard errors for the kinked loss %T", p.Loss.Loss)
	case p.Outputs > 1 && !p.Softmax():
		return errors.New("sgd: standard errors for more than two classes need the logistic loss")
	}
	return nil
}

// InferenceTolerance returns a gap that is small beside the standard errors, if the weights sum to count.
func (p *Problem) InferenceTolerance(count float64) float64 {
	rows := count * p.WeightScale
	if p.Loss.Kinked() {
		return min(max(1e-3/rows, 1e-8), 1e-4)
	}
	return min(max(1e-5/max(rows, count), 1e-12), 1e-8)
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
	if err := s.expectCurvature(at, count); err != nil {
		return nil, err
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

	c := &Covariances{Rank: len(free), Dispersion: 1, DF: math.Inf(1)}
	if count <= float64(c.Rank) {
		return nil, fmt.Errorf("sgd: %v rows are too few for the standard errors of %d parameters", count, c.Rank)
	}
	if !s.Loss.traits.FixedDispersion {
		ratio := scores.data[0] / hessian.data[0] // for least squares, the mean squared residual
		if s.Link() == loss.Log {
			if ratio, err = s.pearson(at); err != nil {
				return nil, err
			}
		}
		c.DF = count - float64(c.Rank)
		c.Dispersion = ratio * count / c.DF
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

// expectCurvature replaces each row's curvature with its mean over the targets that the row could have had.
// Under the log link that gives Fisher's information, as R's glm uses.
func (s *shard) expectCurvature(at *point, count float64) error {
	if shape, ok := s.Loss.quantile(); ok {
		return s.estimateDensity(at, shape, count)
	}
	if s.Link() == loss.Log {
		for i, z := range at.z {
			if weight := s.Weight(i); weight > 0 {
				at.curvature[i] = weight * s.Loss.Curvature(z, math.Exp(z))
			}
		}
	}
	return nil
}

// pearson returns the mean of the squared Pearson residuals, given the expected curvature.
func (s *shard) pearson(at *point) (float64, error) {
	return s.mean(func(i int) float64 {
		if at.curvature[i] == 0 {
			return 0
		}
		slope := s.Weight(i) * s.Loss.Slope(at.z[i], s.Y[i])
		return slope * slope / at.curvature[i]
	})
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
func (s *shard) estimateDensity(at *point, shape loss.Shape, count float64) error {
	jump := shape.Right - shape.Left // of the slope, at the kink
	tau, residual := -shape.Left/jump, at.value/jump
	q := mathext.NormalQuantile(tau)
	density := math.Exp(-q*q/2) / math.Sqrt(2*math.Pi)
	share := 2 * min(math.Cbrt(1.96*1.96*1.5*density*density/(2*q*q+1)/count), tau, 1-tau)
	share = min(share+float64(s.dim())/count, 0.9) // the fit itself passes through that many rows

	window := 1e-4 * share * residual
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
	lo, hi := window, 1e6*residual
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
		at.curvature[i] = jump * inside(i) / (2 * window)
	}
	return nil
}

// findDeviances fills in the statistics of a fit whose F is value.
func (s *shard) findDeviances(c *Covariances, value, count float64) error {
	null, err := s.fitNull(1e-10)
	if err != nil {
		return err
	}
	traits := s.Loss.traits
	saturated, err := s.meanOverTargets(traits.Least) // F for a model that fits every row
	if err != nil {
		return err
	}
	c.Deviance, c.NullDeviance = 2*count*(value-saturated), 2*count*(null.at.exact-saturated)

	dispersion := 1.0
	if !traits.FixedDispersion {
		dispersion = c.Deviance / count // as R's logLik takes it
	}
	switch {
	case traits.LogNormalizer == nil:
		c.LogLikelihood = math.NaN()
	case dispersion <= 0:
		c.LogLikelihood = math.Inf(1)
	default:
		var normalizer float64
		normalizer, err = s.meanOverTargets(func(y float64) float64 { return traits.LogNormalizer(y, dispersion) })
		c.LogLikelihood = count * (normalizer - value/dispersion)
	}
	return err
}

// meanOverTargets returns the weighted mean of f over the rows' targets.
func (s *shard) meanOverTargets(f func(y float64) float64) (float64, error) {
	return s.mean(func(i int) float64 {
		if s.Weight(i) == 0 {
			return 0
		}
		return s.Weight(i) * f(s.target(i, 0))
	})
}
