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
	Rows            float64 // the size of the sample
	Rank            int     // the number of parameters estimated
	Dispersion      float64 // the factor of the inverse Hessian in Model
	DF              float64 // the degrees of freedom of the dispersion; infinite if it is fixed

	Deviance, NullDeviance float64 // NaN unless the least loss is known
	LogLikelihood          float64 // NaN unless the loss is a known likelihood
	ThetaStdErr            float64 // zero unless a Theta was estimated
}

// CheckInference says why the Problem has no standard errors, if it has none.
func (o *Objective) CheckInference() error {
	p := &o.Problem
	_, quantile := p.Loss.quantile()
	switch {
	case p.L1 > 0 || p.L2 > 0:
		return errors.New("sgd: a penalty biases the estimates, so their intervals would mislead; leave L1 and L2 at zero for Infer")
	case o.perColumn.bounded():
		return errors.New("sgd: an estimate on a bound has no standard error; leave out PerColumn for Infer")
	case p.Loss.Kinked() && !quantile:
		return fmt.Errorf("sgd: there are no standard errors for the kinked loss %T", p.Loss.Loss)
	case p.Outputs > 1 && !p.Softmax():
		return errors.New("sgd: standard errors for more than two classes need the logistic loss")
	}
	return nil
}

// CheckWeights refuses weights of an unstated kind, unless it makes no difference or they are the trials of shares.
func (p *Problem) CheckWeights() error {
	if p.Loss.shares || !slices.ContainsFunc(p.Weights, func(w float64) bool { return w != 0 && w != 1 }) {
		return nil
	}
	return errors.New("sgd: standard errors depend on what Data.Weights are; set Data.WeightKind to Repeats if they count " +
		"identical rows, or to Precisions if they are inverse variances, sizes of groups or sampling weights, as in R's lm and glm")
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

// An estimation is the rows at the optimum, as a sample of some size.
type estimation struct {
	*shard
	at *point
	frame
	separated []int
	repeats   bool    // the weights count rows; otherwise they are precisions
	weight    float64 // their sum
	rows      float64 // the size of the sample
}

func (o *Objective) newEstimation(env *loop.Env, repeats bool) *estimation {
	d := o.diagnosis.Load()
	s := &estimation{shard: newShard(&d.problem, env), frame: d.frame, repeats: repeats, weight: o.TotalWeight, rows: o.TotalWeight}
	s.held, s.separated, s.at = d.held, d.separated, s.pointAt(d.optimum)
	if !repeats {
		s.rows = math.Round(s.n * s.mean(func(i int) float64 { return 1 / s.Weight(i) }))
	}
	return s
}

// Covariances returns those of the latest optimum. The weights count repeated rows, or else are precisions.
func (o *Objective) Covariances(env *loop.Env, repeats bool) (*Covariances, error) {
	if o.scaleless {
		return nil, errNoScale
	}
	s := o.newEstimation(env, repeats)
	o.inferredValue = s.at.value
	c := &Covariances{Rows: s.rows, Rank: len(s.identified()) + o.absorbed.count, Dispersion: 1, DF: math.Inf(1)}
	if s.rows <= float64(c.Rank) {
		s.fail(fmt.Errorf("sgd: %v rows are too few for the standard errors of %d parameters", s.rows, c.Rank))
	}
	s.expectCurvature()
	inflation := s.averageCurvature(c.Rank)
	factor := s.factorizeHessian()
	if s.err != nil {
		return nil, s.err
	}
	c.Model, c.Sandwich = s.invert(factor, s.wholeGram(s.scoreProducts()))
	if !s.Loss.traits.FixedDispersion {
		c.DF = s.rows - float64(c.Rank)
		c.Dispersion = inflation * s.meanDispersion() * s.weight / c.DF
	}
	if s.Loss.resistant() && !s.Loss.Kinked() && s.err == nil { // the errors do not depend on x, so neither does the curvature
		if factor := s.factorize(s.wholeGram(s.weights)); factor != nil {
			c.Model, _ = s.invert(factor, dense.Matrix{})
		}
	}
	simd.Scale(c.Dispersion/s.weight, c.Model)
	if s.Loss.resistant() && !repeats && s.unequalWeights() { // a precision scales the loss, which then is no model of the errors
		c.Model = slices.Clone(c.Sandwich)
	}
	if o.thetaEstimated {
		c.ThetaStdErr = s.thetaStdErr(o.Theta)
	}
	if whole := o.absorbed.whole; whole != nil { // for the null model
		s.Intercept, s.Offset = whole.Intercept, whole.Offset
	}
	s.findDeviances(c)
	return c, s.err
}

// counted returns the shard whose weights count rows.
func (s *estimation) counted() *shard {
	if s.repeats {
		return s.shard
	}
	c := new(*s.shard)
	c.Weights, c.WeightScale = make([]float64, len(s.Y)), s.n/s.rows
	for i := range c.Weights {
		c.Weights[i] = sign(s.Weight(i))
	}
	return c
}

// unequalWeights reports whether the rows that have a weight differ in it.
func (s *estimation) unequalWeights() bool {
	return !alike(s.mean(s.Weight), s.n/s.rows)
}

// factorizeHessian fails if the Hessian is singular other than in the separated parameters.
func (s *estimation) factorizeHessian() *dense.Cholesky {
	factor := s.factorize(s.wholeGram(s.hessian(s.at.curvature)))
	if factor == nil {
		return nil
	}
	for _, null := range factor.Nulls {
		if !slices.Contains(s.separated, null.Column) {
			place := null.Column - s.padding()
			if s.places != nil {
				place = s.places[place]
			}
			s.fail(fmt.Errorf("sgd: the loss has no curvature in the rows that decide column %d (counted from 0), "+
				"so it has no standard error; leave it out, or merge a rare level with another", (place+s.padding())/s.Outputs-1))
		}
	}
	return factor
}

// invert returns H⁻¹ and, unless scores is empty, H⁻¹·scores·H⁻¹ in the layout of θ, given both matrices for the centred columns.
func (s *estimation) invert(h *dense.Cholesky, scores dense.Matrix) (inverse, sandwich []float64) {
	dim, n, columns := s.outerDim, s.dim(), dense.Sequence[int](s.X.Cols)
	change, theta := make([]float64, n), make([]float64, dim)
	toTheta := func(centred []float64) []float64 {
		s.uncentre(change, centred, columns)
		s.spread(theta, s.basis.restore(change)[s.padding():])
		return theta
	}
	influence, unit := make([]float64, dim*n), make([]float64, n) // row a is how parameter a responds to the centred gradient
	for b := range n {
		clear(unit)
		unit[b] = 1
		for a, v := range toTheta(unit) {
			influence[a*n+b] = v
		}
	}
	for a := 0; a < dim && s.env.Ctx.Err() == nil; a++ {
		row := influence[a*n:][:n]
		copy(row, h.Solve(row))
		inverse = append(inverse, toTheta(row)...)
	}
	sandwich, half := make([]float64, dim*dim), make([]float64, panel*n)
	for a := 0; a < dim && scores.N > 0 && s.env.Ctx.Err() == nil; a += panel {
		rows := min(panel, dim-a)
		simd.Gemm(0, rows, n, n, influence[a*n:], n, scores.Data, n, half, n)
		simd.Gemm(simd.TransB, rows, dim, n, half, n, influence, n, sandwich[a*dim:], dim)
	}
	s.fail(s.env.Ctx.Err())
	return inverse, sandwich
}

// expectCurvature replaces each row's curvature with its mean over the targets that the row could have had.
func (s *estimation) expectCurvature() {
	if shape, ok := s.Loss.quantile(); ok {
		s.estimateDensity(shape)
	} else if s.Link() == loss.Log {
		s.useFisherInformation(s.at)
	}
}

// useFisherInformation is expectCurvature under the log link, as in R's glm.
func (s *shard) useFisherInformation(at *point) {
	for i, z := range at.z {
		if weight := s.Weight(i); weight > 0 {
			at.curvature[i] = weight * s.Loss.Curvature(z, math.Exp(z))
		}
	}
}

// averageCurvature returns the factor of the dispersion of a smooth resistant loss: one over its mean curvature,
// with Huber's (1981) correction for a small sample, as in R's rlm. It fails if few rows have any curvature.
func (s *estimation) averageCurvature(parameters int) float64 {
	const leastRows, leastShare = 20, 0.5 // beyond the parameters, or of all rows, for a curvature that is known to a quarter
	if !s.Loss.resistant() || s.Loss.Kinked() {
		return 1
	}
	curvature := func(i int) float64 { return s.at.curvature[i] / s.Weight(i) }
	mean, squares := s.mean(curvature), s.mean(func(i int) float64 { return square(curvature(i)) })
	share := mean * mean / max(squares, tiny)
	if share < leastShare && share*s.rows < float64(2*parameters+leastRows) {
		s.fail(fmt.Errorf("sgd: the loss is curved at only about %.0f of the %v residuals, which is too few for standard errors; "+
			"leave Huber.Delta at zero to have it fit their scale, or use Quantile", share*s.rows, s.rows))
	}
	return square(1+float64(parameters)/(s.rows-1)*(1/share-1)) / mean
}

// meanDispersion returns the mean squared slope over the mean curvature or, under the log link, the mean
// of the squared Pearson residuals. For least squares it is the mean squared residual.
func (s *estimation) meanDispersion() float64 {
	squaredSlope := func(i int) float64 { return square(s.Loss.Slope(s.at.z[i], s.Y[i])) }
	curvature := func(i int) float64 { return max(s.at.curvature[i], tiny) / s.Weight(i) }
	if s.Link() == loss.Log {
		return s.mean(func(i int) float64 { return squaredSlope(i) / curvature(i) })
	}
	return s.mean(squaredSlope) / s.mean(curvature)
}

// scoreProducts returns the coupling whose Gram matrix is the variance of the mean gradient.
func (s *estimation) scoreProducts() coupling {
	outputs, slopes := s.Outputs, slices.Clone(s.at.z)
	for i := range s.Y {
		row := slopes[i*outputs:][:outputs]
		s.Slopes(row, i)
		if !s.repeats { // the weight is then part of one row's gradient, and is squared with it
			simd.Scale(math.Sqrt(s.Weight(i)*s.weight/s.n), row)
		}
	}
	if s.Softmax() {
		return s.products(slopes, -1/s.weight)
	}
	return s.products(slopes, 1/s.weight)
}

// estimateDensity replaces the curvature with an estimate of the residuals' density
// at zero, which is what a quantile's loss has on average (Powell, 1991). The
// window holds the share of the rows that Hall and Sheather (1988) advise.
func (s *estimation) estimateDensity(shape loss.Shape) {
	const (
		z95       = 1.96 // the level that their rule is for
		mostShare = 0.9
		rounding  = 1e-10 // of the mean loss
		tie       = 1e-4  // of the window that the mean loss suggests: the most that a residual of zero is off
	)
	at, count, sample := s.at, s.rows, s.counted()
	jump := shape.Right - shape.Left // of the slope, at the kink
	tau, residual := -shape.Left/jump, at.value/jump
	q := mathext.NormalQuantile(tau)
	density := math.Exp(-q*q/2) / math.Sqrt(2*math.Pi)
	fitted := float64(s.dim()) / count // the fit itself passes through that share of the rows
	share := min(2*min(math.Cbrt(z95*z95*1.5*density*density/(2*q*q+1)/count), tau, 1-tau)+fitted, mostShare)

	size := func(i int) float64 { return math.Abs(at.z[i] - s.Y[i]) }
	window := max(tie*share*min(residual, sample.percentile(mostShare, size)), rounding*residual) // outliers inflate the mean
	inside := func(i int) float64 {
		if size(i) > window {
			return 0
		}
		return 1
	}
	if sample.mean(inside) > share/2+fitted {
		s.fail(errors.New("sgd: many rows lie exactly on the fitted quantile, so it has no standard errors; " +
			"they need a response without such ties"))
	}
	window = sample.percentile(share, size)
	for i := range s.Y {
		at.curvature[i] = jump * s.Weight(i) * inside(i) / (2 * window)
	}
}

// findDeviances fills in the statistics of the fit.
func (s *estimation) findDeviances(c *Covariances) {
	const tolerance = 1e-10 // past the digits that a summary prints
	traits, null := s.Loss.traits, s.fitNull(tolerance)
	saturated := s.mean(func(i int) float64 { return traits.Least(s.target(i, 0)) }) // F for a model that fits every row
	c.Deviance, c.NullDeviance = 2*s.weight*(s.at.value-saturated), 2*s.weight*(null.at.exact-saturated)

	dispersion := 1.0
	if !traits.FixedDispersion {
		dispersion = c.Deviance / s.rows // as R's logLik takes it
	}
	normalizer := func(i int) float64 { // for each unit of weight
		y, weight := s.target(i, 0), s.Weight(i)/s.WeightScale
		switch {
		case s.Loss.shares:
			return logOrders(weight, y) / weight
		case s.repeats || traits.FixedDispersion:
			return traits.LogNormalizer(y, dispersion)
		}
		return traits.LogNormalizer(y, dispersion/weight) / weight
	}
	switch {
	case traits.LogNormalizer == nil:
		c.LogLikelihood = math.NaN()
	case dispersion <= 0:
		c.LogLikelihood = math.Inf(1)
	default:
		c.LogLikelihood = s.weight * (s.mean(normalizer) - s.at.value/dispersion)
	}
}
