package linear

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"

	"github.com/sgd/sgd/internal/compute/dense"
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
	// A gap of 1/rows moves an estimate by about its standard error. These are the shares of that
	// to aim for, and the tightest gaps that can be reached.
	const smoothShare, smoothLimit, kinkedShare, kinkedLimit = 1e-5, 1e-12, 1e-3, 1e-8
	rows := count * p.WeightScale
	if p.Loss.Kinked() {
		return min(max(kinkedShare/rows, kinkedLimit), kinkedTolerance)
	}
	return min(max(smoothShare/max(rows, count), smoothLimit), smoothTolerance)
}

// Covariances returns those of theta, the optimum, with the aliased parameters
// held fixed. The weights count repeated rows, which number count in all.
func (p *Problem) Covariances(env *loop.Env, theta []float64, aliased []int, count float64) (*Covariances, error) {
	s := newShard(p, env)
	if s.dim() > maxDirect {
		return nil, fmt.Errorf("sgd: standard errors need a model of at most %d parameters, but this has %d; see RandomScaling",
			maxDirect, s.dim())
	}
	at, free := s.pointAt(s.padded(theta)), s.identified(aliased)
	s.expectCurvature(at, count)
	hessian, scores := s.sampleGram(s.hessian(at.curvature), s.size), s.sampleGram(s.scoreProducts(at), s.size)
	if count <= float64(len(free)) {
		s.fail(fmt.Errorf("sgd: %v rows are too few for the standard errors of %d parameters", count, len(free)))
	}
	if s.err != nil {
		return nil, s.err
	}
	factor, err := dense.Factorize(env.Ctx, hessian, free)
	if err != nil {
		return nil, err
	}

	c := &Covariances{Rank: len(free), Dispersion: 1, DF: math.Inf(1)}
	if !s.Loss.traits.FixedDispersion {
		ratio := scores.Data[0] / hessian.Data[0] // for least squares, the mean squared residual
		if s.Link() == loss.Log {
			ratio = s.pearson(at)
		}
		c.DF = count - float64(c.Rank)
		c.Dispersion = ratio * count / c.DF
	}
	c.Model, c.Sandwich = s.invert(factor, scores)
	simd.Scale(c.Dispersion/count, c.Model)
	simd.Scale(1/count, c.Sandwich)
	s.findDeviances(c, at.value, count)
	return c, s.err
}

// invert returns H⁻¹ and H⁻¹·scores·H⁻¹ in the layout of θ, given both matrices for the centred columns.
func (s *shard) invert(h *dense.Cholesky, scores dense.Matrix) (inverse, sandwich []float64) {
	dim, n, columns := s.Dim(), s.dim(), dense.Sequence[int](s.X.Cols)
	unit, change := make([]float64, n), make([]float64, n)
	influence := make([]float64, 0, dim*n) // row a is how parameter a responds to the centred gradient
	for a := s.padding(); a < n && s.env.Ctx.Err() == nil; a++ {
		clear(unit)
		unit[a] = 1
		row := h.Solve(s.centred(unit, columns))
		influence = append(influence, row...)
		s.uncentre(change, row, columns)
		inverse = append(inverse, change[s.padding():]...)
	}
	sandwich, half := make([]float64, dim*dim), make([]float64, panel*n)
	for a := 0; a < dim && s.env.Ctx.Err() == nil; a += panel {
		rows := min(panel, dim-a)
		simd.Gemm(0, rows, n, n, influence[a*n:], n, scores.Data, n, half, n)
		simd.Gemm(simd.TransB, rows, dim, n, half, n, influence, n, sandwich[a*dim:], dim)
	}
	s.fail(s.env.Ctx.Err())
	return inverse, sandwich
}

// expectCurvature replaces each row's curvature with its mean over the targets that the row could have had.
// Under the log link that gives Fisher's information, as R's glm uses.
func (s *shard) expectCurvature(at *point, count float64) {
	if shape, ok := s.Loss.quantile(); ok {
		s.estimateDensity(at, shape, count)
	} else if s.Link() == loss.Log {
		for i, z := range at.z {
			if weight := s.Weight(i); weight > 0 {
				at.curvature[i] = weight * s.Loss.Curvature(z, math.Exp(z))
			}
		}
	}
}

// pearson returns the mean of the squared Pearson residuals, given the expected curvature.
func (s *shard) pearson(at *point) float64 {
	return s.mean(func(i int) float64 {
		slope := s.Loss.Slope(at.z[i], s.Y[i])
		return s.Weight(i) * slope * slope / max(at.curvature[i], tiny)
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
func (s *shard) estimateDensity(at *point, shape loss.Shape, count float64) {
	const (
		z95         = 1.96 // the level that their rule is for
		mostShare   = 0.9
		tie, widest = 1e-4, 1e6 // windows, in mean losses, between which the right one is sought
		bisections  = 20
	)
	jump := shape.Right - shape.Left // of the slope, at the kink
	tau, residual := -shape.Left/jump, at.value/jump
	q := mathext.NormalQuantile(tau)
	density := math.Exp(-q*q/2) / math.Sqrt(2*math.Pi)
	fitted := float64(s.dim()) / count // the fit itself passes through that share of the rows
	share := min(2*min(math.Cbrt(z95*z95*1.5*density*density/(2*q*q+1)/count), tau, 1-tau)+fitted, mostShare)

	window := tie * share * residual
	inside := func(i int) float64 {
		if math.Abs(at.z[i]-s.Y[i]) > window {
			return 0
		}
		return 1
	}
	if s.mean(inside) > share/2+fitted {
		s.fail(errors.New("sgd: many rows lie exactly on the fitted quantile, so it has no standard errors; " +
			"they need a response without such ties"))
	}
	lo, hi := window, widest*residual
	for range bisections {
		window = math.Sqrt(lo * hi)
		if s.mean(inside) < share {
			lo = window
		} else {
			hi = window
		}
	}
	for i := range s.Y {
		at.curvature[i] = jump * s.Weight(i) * inside(i) / (2 * window)
	}
}

// findDeviances fills in the statistics of a fit whose F is value.
func (s *shard) findDeviances(c *Covariances, value, count float64) {
	const tolerance = 1e-10 // past the digits that a summary prints
	traits, null := s.Loss.traits, s.fitNull(tolerance)
	saturated := s.mean(func(i int) float64 { return traits.Least(s.target(i, 0)) }) // F for a model that fits every row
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
		normalizer := s.mean(func(i int) float64 { return traits.LogNormalizer(s.target(i, 0), dispersion) })
		c.LogLikelihood = count * (normalizer - value/dispersion)
	}
}
