package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/enum"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/model/gp"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/internal/summary"
)

// Geostat fits a Gaussian field to measurements at sites, by maximum likelihood:
//
//	y = β₀ + βᵀx + w(s) + ε
//
// The field w has a stationary covariance, and the errors ε are independent, with
// the variance τ², the nugget. The zero value estimates an exponential covariance
// and a nugget, with Euclidean distances in any number of dimensions.
type Geostat struct {
	Covariance covariance.Family // default covariance.Exponential{}
	Nugget     *float64          // τ², such as new(0.0); nil is estimated
	Beta       []float64         // the constant first; nil is estimated

	// Sphere makes the sites longitudes and latitudes in degrees. Distances and
	// ranges are then in kilometres, straight through the Earth.
	Sphere bool

	// Likelihood is Exact up to 300 sites by default, and Vecchia beyond.
	Likelihood Likelihood
	// SubsetSize is m, the number of sites in one term of the likelihood. By default
	// it is 20 for subsets, and for Vecchia from 64 down to 32 as the data grow.
	SubsetSize int
}

// A Likelihood says what one term fᵢ of a geostatistical objective is.
// Each is a negative log-density, per site that it scores.
type Likelihood int

const (
	// Vecchia scores site i given its m−1 nearest earlier sites, in an order from
	// coarse to fine (Vecchia, 1988). Its maximum is very near the exact one.
	Vecchia Likelihood = iota + 1
	// NearestSubsets scores site i and its m−1 nearest sites together.
	NearestSubsets
	// RandomSubsets scores site i and m−1 others together, drawn afresh at each step
	// (Liang, Cheng, Song, Park and Yang, 2013). Few of them are close to each other,
	// so it learns little about the nugget. F, and so a nil schedule, uses one fixed draw.
	RandomSubsets
	// Exact has one term, which scores all sites: at most 2,000.
	Exact
)

// String returns the constant's name, or "default" for zero.
func (l Likelihood) String() string {
	return enum.Name(l, "default", "Vecchia", "NearestSubsets", "RandomSubsets", "Exact")
}

// Fit estimates the parameters. Each row of sites holds the coordinates of one
// row of the data, whose X is nil without covariates.
//
// The method is Fisher scoring on batches that grow to all the data. Unless the
// settings have a Tolerance, it stops within about 0.001 of the maximum log-likelihood.
// With ErrNotConverged or a context's error, it returns the best model so far, if any.
func (g Geostat) Fit(ctx context.Context, sites mat.Matrix, data Data, settings *Settings) (*GeostatModel, error) {
	obj, err := g.objective(ctx, settings.own().Workers, sites, data.on(settings))
	if err != nil {
		return nil, err
	}
	if obj.Dim() == 0 {
		return obj.model(ctx, nil)
	}
	result, err := fit(ctx, obj, obj.Start, settings)
	if result == nil {
		return nil, err
	}
	model, modelErr := obj.model(ctx, result.Solution)
	if modelErr == nil {
		model.Result = result
	}
	return model, cmp.Or(err, modelErr)
}

// Objective returns the negative log-likelihood per site, for use with Optimize.
func (g Geostat) Objective(sites mat.Matrix, data Data) (*GeostatObjective, error) {
	return g.objective(context.Background(), 0, sites, data)
}

func (g Geostat) objective(ctx context.Context, workers int, sites mat.Matrix, data Data) (*GeostatObjective, error) {
	spec, observed, err := g.prepare(ctx, sites, data)
	if err != nil {
		return nil, err
	}
	pool := parallel.New(workers)
	defer pool.Close()
	problem, err := gp.NewProblem(ctx, pool, spec, observed.Cartesian(g.Sphere))
	if err != nil {
		return nil, err
	}
	// Keep a copy of the rows that count, so that the caller may change the originals.
	observed = observed.Select(problem.Rows())
	return &GeostatObjective{problem: problem, observed: observed, sphere: g.Sphere, schema: data.Schema, workers: workers}, nil
}

var errGeostatCluster = errors.New("sgd: a geostatistical fit needs all sites on one machine, so it takes no Cluster; " +
	"use Settings.Workers")

// prepare checks the arguments of a fit.
func (g Geostat) prepare(ctx context.Context, sites mat.Matrix, data Data) (spec gp.Spec, observed gp.Data, err error) {
	switch {
	case ctx == nil:
		return spec, observed, check.ErrNilContext
	case data.Cluster != nil:
		return spec, observed, errGeostatCluster
	case len(data.Y) == 0 && table.Of(data.X).Rows == 0:
		return spec, observed, input.ErrNoRows
	case data.Weights != nil:
		return spec, observed, errors.New("sgd: a geostatistical model takes no Data.Weights")
	case data.Offset != nil:
		return spec, observed, errors.New("sgd: a geostatistical model takes no Data.Offset; subtract it from Data.Y")
	}
	rows := data.input()
	if err := cmp.Or(rows.Check(false), rows.CheckNumeric()); err != nil {
		return spec, observed, err
	}
	if observed, err = gp.ReadSites(sites, data.X, "Data.X", g.Sphere); err != nil {
		return spec, observed, err
	}
	observed.Y = data.Y
	if observed.Sites.Len() != len(data.Y) {
		return spec, observed, fmt.Errorf("sgd: there are %d sites, but Data.Y has %d values", observed.Sites.Len(), len(data.Y))
	}
	if check.IsNil(g.Covariance) {
		g.Covariance = covariance.Exponential{}
	}
	spec = gp.Spec{Terms: g.Covariance.Terms(), Nugget: g.Nugget, Beta: g.Beta, Design: gp.Design(g.Likelihood), Size: g.SubsetSize}
	return spec, observed, spec.Check("Geostat", observed.Sites.Cols == 2 && !g.Sphere, observed.X.Cols)
}

// A GeostatObjective is a Geostat's likelihood on some data. Its θ holds the estimated
// parameters: first β, rotated and scaled, and then the logarithms of the others in units
// that suit the data. No θ is out of bounds, and Model turns any into a model.
type GeostatObjective struct {
	problem  *gp.Problem
	observed gp.Data
	sphere   bool
	schema   *Schema
	workers  int
}

// Size implements Objective.
func (o *GeostatObjective) Size() int { return o.problem.Size() }

// Dim implements SizedObjective.
func (o *GeostatObjective) Dim() int { return o.problem.Dim() }

// Start returns a θ to start from. It is the same for every seed.
func (o *GeostatObjective) Start(seed uint64) []float64 { return o.problem.Start() }

// AddGradient implements Objective.
func (o *GeostatObjective) AddGradient(grad, theta []float64, i int) float64 {
	return o.problem.AddGradient(grad, theta, []int{i}, 0)
}

// AddBatchGradient implements BatchObjective.
func (o *GeostatObjective) AddBatchGradient(grad, theta []float64, rows []int, key uint64) float64 {
	return o.problem.AddGradient(grad, theta, rows, key)
}

// Fisher returns the Fisher information, slightly damped, as a preconditioner for
// this objective. With it, a rate of 1 is a full step of Fisher scoring.
func (o *GeostatObjective) Fisher() Preconditioner { return &gp.Fisher{Problem: o.problem} }

// Model returns the model at θ. It takes a pass over the data for the standard errors.
func (o *GeostatObjective) Model(theta []float64) (*GeostatModel, error) {
	return o.model(context.Background(), theta)
}

func (o *GeostatObjective) model(ctx context.Context, theta []float64) (*GeostatModel, error) {
	if err := checkTheta(o, theta); err != nil {
		return nil, err
	}
	pool := parallel.New(o.workers)
	defer pool.Close()
	e, err := o.problem.Estimate(ctx, pool, theta)
	if err != nil {
		return nil, err
	}
	first := e.Terms[0]
	return &GeostatModel{
		Beta: e.Beta, Nugget: e.Nugget,
		Variance: first.Variance, Range: first.Range, Smoothness: first.Smoothness, Ratio: first.Ratio, Angle: first.Angle,
		Nested: append([]covariance.Function(nil), e.Terms[1:]...),
		Sphere: o.sphere, Sites: o.observed.Sites.Dense(), X: o.observed.X.Dense(), Y: o.observed.Y,
		BetaCovariance: e.BetaCovariance, StdErr: e.StdErr, LogLikelihood: e.LogLikelihood,
		Schema: o.schema,
	}, nil
}

func (o *GeostatObjective) family(penalty objective.Penalty) method.Family {
	family := o.schema.identified(method.Family{NoCluster: errGeostatCluster, Identify: o.observed.Identify})
	if penalty.Smooth() && penalty.L2 == nil { // Fisher scoring takes no penalty
		family.Solver = func(env *loop.Env, start []float64) (loop.Solver, error) { return o.problem.Solver(env, start), nil }
	}
	return family
}

// A GeostatModel is a Gaussian field, with the observations that it predicts from.
// It is safe for concurrent use. Do not change it after its first prediction.
type GeostatModel struct {
	Beta   []float64 // the mean's coefficients, the constant first
	Nugget float64   // τ², the variance of the measurement error

	// The field's covariance; see covariance.Function. For a covariance.Sum
	// these describe the first term, and Nested holds the others.
	Variance, Range, Smoothness, Ratio, Angle float64
	Nested                                    []covariance.Function

	Sphere bool // sites are longitudes and latitudes, and ranges are in kilometres

	// The observations. X is nil without covariates.
	Sites, X *mat.Dense
	Y        []float64

	// BetaCovariance is the uncertainty of Beta, which kriging variances
	// include. If it is nil, Beta counts as known.
	BetaCovariance *mat.SymDense

	// StdErr holds the standard error of each estimated parameter, under its
	// field's name: "Beta[0]", "Nugget", "Range", "Nested[0].Range". It leaves out
	// those that ended at a limit, such as a nugget of zero.
	StdErr map[string]float64

	// LogLikelihood is that of the fit, exact or by Vecchia's approximation.
	// Like StdErr and BetaCovariance, it is not set by a fit to subsets.
	LogLikelihood float64

	Schema *Schema
	Result *Result

	once      sync.Once
	kriger    *gp.Kriger
	krigerErr error
}

// String returns a short summary: the parameters, with their standard errors.
func (m *GeostatModel) String() string {
	return m.Schema.describe(len(m.Beta)-1, nil, m.Result).Field(summary.Field{
		Sites: len(m.Y), Sphere: m.Sphere, Beta: m.Beta, Nugget: m.Nugget, Terms: m.field().Terms,
		StdErr: m.StdErr, LogLikelihood: m.LogLikelihood,
	})
}

// Predict krigs: it returns the mean and the variance of the field at each site, given
// the observations. Add the Nugget for the variance of a new measurement. The covariates
// x have a row for each site, and are nil if the model has none.
//
// Up to 300 observations it is exact. Beyond, it uses 63 around each site.
func (m *GeostatModel) Predict(sites, x mat.Matrix) (mean, variance []float64, err error) {
	m.once.Do(func() { m.kriger, m.krigerErr = m.field().Kriger() })
	if m.krigerErr != nil {
		return nil, nil, m.krigerErr
	}
	return m.field().Predict(m.kriger, sites, x)
}

// Simulate draws a measurement at each site, with its nugget, by Vecchia's approximation.
// It ignores the observations, so the model needs only Beta and a covariance.
func (m *GeostatModel) Simulate(ctx context.Context, sites, x mat.Matrix, seed uint64) ([]float64, error) {
	return m.field().Simulate(ctx, sites, x, seed)
}

// ExactLogLikelihood returns the log-likelihood of the observations with no approximation.
// Its time grows with the cube of their number, which is limited to 12,000.
func (m *GeostatModel) ExactLogLikelihood(ctx context.Context) (float64, error) {
	return m.field().LogLikelihood(ctx)
}

// ExactGradient returns the gradient of ExactLogLikelihood and its Fisher information, for at
// most 2,000 observations. The names, which are those of StdErr, give the order of both.
// Ratio and Angle are among them for each term whose Ratio is not 1.
func (m *GeostatModel) ExactGradient(ctx context.Context) (
	names []string, gradient []float64, information *mat.SymDense, err error,
) {
	field := m.field()
	observed, err := field.Observed()
	if err != nil {
		return nil, nil, nil, err
	}
	return gp.Gradient(ctx, field.Field, observed)
}

// Semivariance returns half the expected squared difference of two measurements
// whose sites differ by lag, the mean aside. A single number is a distance, along
// each term's Angle. At a lag of zero it is the nugget.
func (m *GeostatModel) Semivariance(lag ...float64) float64 { return m.field().Semivariance(lag) }

// field returns the model as package gp takes it, with the defaults of each term filled in.
func (m *GeostatModel) field() gp.Model {
	first := covariance.Function{Variance: m.Variance, Range: m.Range, Smoothness: m.Smoothness, Ratio: m.Ratio, Angle: m.Angle}
	terms := append([]covariance.Function{first}, m.Nested...)
	for i, term := range terms {
		terms[i].Smoothness, terms[i].Ratio = cmp.Or(term.Smoothness, 0.5), cmp.Or(term.Ratio, 1)
	}
	return gp.Model{
		Field:          gp.Field{Beta: m.Beta, Terms: terms, Nugget: m.Nugget},
		BetaCovariance: m.BetaCovariance, Sphere: m.Sphere, Sites: m.Sites, X: m.X, Y: m.Y,
	}
}

// A Variogram is the empirical semivariance by distance. It has an entry for
// each bin that holds a pair of sites.
type Variogram struct {
	Distance     []float64 // the mean distance of the bin's pairs
	Semivariance []float64 // half their mean squared difference
	Pairs        []int
}

// Variogram returns the empirical variogram of the residuals from least squares, or from
// Beta if that is set, in bins of equal width up to the cutoff. Zeros mean a third of the
// sites' extent, and 15 bins. Beyond 30 million pairs, it uses a sample of the sites.
func (g Geostat) Variogram(ctx context.Context, sites mat.Matrix, data Data, cutoff float64, bins int) (*Variogram, error) {
	const defaultBins, mostBins = 15, 1e6 // the limit keeps a mistyped count from exhausting memory
	_, observed, err := g.prepare(ctx, sites, data)
	switch {
	case err != nil:
		return nil, err
	case !(cutoff >= 0 && cutoff <= gp.MaxCoordinate):
		return nil, fmt.Errorf("sgd: a variogram's cutoff must be positive and finite, but is %v", cutoff)
	case bins < 0 || bins > mostBins:
		return nil, fmt.Errorf("sgd: a variogram has from 1 to a million bins, not %d", bins)
	}
	sums, err := gp.Variogram(ctx, observed.Cartesian(g.Sphere), g.Beta, cutoff, cmp.Or(bins, defaultBins))
	if err != nil {
		return nil, err
	}
	v := new(Variogram)
	v.Distance, v.Semivariance, v.Pairs = gp.Means(sums)
	return v, nil
}
