package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/model/gp"
	"github.com/sgd/sgd/internal/summary"
)

// A GeostatModel is a Gaussian field, with the observations that it predicts from.
// It is safe for concurrent use. Do not change it after its first prediction.
type GeostatModel struct {
	Beta   []float64 // the mean's coefficients, the constant first
	Nugget float64   // τ², the variance of the measurement error

	// The field's covariance; see covariance.Function. For a covariance.Sum
	// these describe the first term, and Nested holds the others.
	Variance, Range, Smoothness, Ratio, Angle float64
	Shape                                     covariance.Shape
	Nested                                    []covariance.Function

	// Ranges holds the first term's range along each coordinate, or is nil if they share one. Its first stands
	// in for Range, and is that of longitude and latitude on the Sphere. Nested ranges are in the same proportions.
	Ranges []float64

	Sphere bool // sites are longitudes and latitudes, and ranges are in kilometres

	// The observations. X is nil without covariates, and ErrorVariances if none are known.
	Sites, X          *mat.Dense
	Y, ErrorVariances []float64

	// BetaCovariance is the uncertainty of Beta, which kriging variances
	// include. If it is nil, Beta counts as known. Where covariates are so nearly dependent
	// that rounding spoils it, kriging finds that uncertainty from the observations.
	BetaCovariance *mat.SymDense

	// StdErr holds the standard error of each estimated parameter, under its
	// field's name: "Beta[0]", "Nugget", "Range", "Ranges[1]", "Nested[0].Range".
	// Those that ended at a limit, such as a nugget of zero, are in AtLimit instead.
	StdErr  map[string]float64
	AtLimit map[string]bool

	// LogLikelihood is that of the fit, exact or by Vecchia's approximation, and restricted under REML.
	// Like StdErr and BetaCovariance, it is not set by a fit to subsets.
	LogLikelihood float64

	Schema      *Schema
	SiteColumns []int // the places of Geostat.Coordinates among the Schema's columns
	Result      *Result

	cache gp.Cache
}

// Locate returns the sites and the covariates of rows that were read with the model's Schema,
// as Predict takes them. The fit must have named its Coordinates.
func (m *GeostatModel) Locate(data Data) (sites, x mat.Matrix, err error) {
	if len(m.SiteColumns) == 0 {
		return nil, nil, errors.New("sgd: the model does not know which columns are sites; fit it with Geostat.Coordinates")
	}
	if what := cmp.Or(data.Schema.otherEncoding(m.Schema), data.Schema.otherValues(m.Schema)); what != "" {
		return nil, nil, fmt.Errorf("sgd: the data's schema is not the model's: %s; pass the model's as Options.Schema", what)
	}
	data.X = cmp.Or(data.Schema, m.Schema).averages(len(m.Beta) - 1 + len(m.SiteColumns)).Expand(data.X)
	return data.locate(m.SiteColumns)
}

// Predict krigs: it returns the mean and the variance of the field at each site, given
// the observations. Add the Nugget for the variance of a new measurement. The covariates
// x have a row for each site, and are nil if the model has none.
//
// Up to 1,000 distinct sites it is exact, and to more for smooth fields. Beyond, it still uses
// every observation, through a sparse factor. The first prediction of any kind builds that.
func (m *GeostatModel) Predict(sites, x mat.Matrix) (mean, variance []float64, err error) {
	return m.PredictContext(context.Background(), sites, x)
}

// PredictContext is Predict for a large job, which the context can end.
func (m *GeostatModel) PredictContext(ctx context.Context, sites, x mat.Matrix) (mean, variance []float64, err error) {
	err = m.field().Given(ctx, sites, x, func(p *gp.Posterior, pool *parallel.Pool, at gp.Data) (err error) {
		mean, variance, err = p.Predict(ctx, pool, at)
		return err
	})
	return mean, variance, err
}

// PredictData is Predict for rows that were read with the model's Schema; see [GeostatModel.Locate].
func (m *GeostatModel) PredictData(data Data) (mean, variance []float64, err error) {
	sites, x, err := m.Locate(data)
	if err != nil {
		return nil, nil, err
	}
	return m.Predict(sites, x)
}

// Exceedance returns the probability that the field is above a threshold at each site.
func (m *GeostatModel) Exceedance(ctx context.Context, sites, x mat.Matrix, threshold float64) ([]float64, error) {
	if math.IsNaN(threshold) {
		return nil, errors.New("sgd: the threshold is NaN")
	}
	mean, variance, err := m.PredictContext(ctx, sites, x)
	if err != nil {
		return nil, err
	}
	return gp.Exceedance(mean, variance, threshold), nil
}

// PredictJoint is Predict with the whole covariance of the field at the sites, of which there are at most 10,000.
func (m *GeostatModel) PredictJoint(ctx context.Context, sites, x mat.Matrix) (mean []float64, cov *mat.SymDense, err error) {
	err = m.field().Given(ctx, sites, x, func(p *gp.Posterior, pool *parallel.Pool, at gp.Data) (err error) {
		mean, cov, err = p.Joint(ctx, pool, at)
		return err
	})
	return mean, cov, err
}

// PredictBlocks is block kriging: it returns the mean and the variance of the field's average over each
// of some regions. The sites fill the regions evenly, and block gives each one's region, counted from 0.
func (m *GeostatModel) PredictBlocks(ctx context.Context, sites, x mat.Matrix, block []int) (
	mean, variance []float64, err error,
) {
	err = m.field().Given(ctx, sites, x, func(p *gp.Posterior, pool *parallel.Pool, at gp.Data) (err error) {
		mean, variance, err = p.Blocks(ctx, pool, at, block)
		return err
	})
	return mean, variance, err
}

// Sample returns a row for each draw of the field at the sites, given the observations: a conditional
// simulation. Like Predict, it allows for the uncertainty of Beta and leaves out the nugget.
func (m *GeostatModel) Sample(ctx context.Context, sites, x mat.Matrix, draws int, seed uint64) (*mat.Dense, error) {
	var sample gp.Rows
	err := m.field().Given(ctx, sites, x, func(p *gp.Posterior, pool *parallel.Pool, at gp.Data) (err error) {
		sample, err = p.Sample(ctx, pool, at, draws, seed)
		return err
	})
	return sample.Dense(), err
}

// LeaveOneOut returns what Predict would for each of the model's Y, if that row were left out.
// The covariance stays as it is, and an estimated Beta is estimated anew. A row that alone
// fixes a coefficient cannot be predicted: its mean is NaN, and its variance infinite.
func (m *GeostatModel) LeaveOneOut(ctx context.Context) (mean, variance []float64, err error) {
	return m.field().LeaveOneOut(ctx)
}

// Interval returns a confidence interval at a level, such as 0.95, for a parameter that StdErr or AtLimit names.
// It comes from the profile of the restricted likelihood, and costs several fits. It ends at 0
// or at infinity where the data set no bound, as they often do not for a long range.
func (m *GeostatModel) Interval(ctx context.Context, name string, level float64) (lower, upper float64, err error) {
	if !(level > 0 && level < 1) {
		return 0, 0, fmt.Errorf("sgd: an interval's level must be between 0 and 1, but is %v", level)
	}
	estimated := func(name string) bool {
		_, ok := m.StdErr[name]
		return ok || m.AtLimit[name]
	}
	field := m.field()
	err = field.Use(ctx, func(pool *parallel.Pool, observed gp.Data) (err error) {
		lower, upper, err = gp.Interval(ctx, pool, field.Field, observed, estimated, name, level)
		return err
	})
	return lower, upper, err
}

// Simulate draws a measurement at each site, with its nugget, by Vecchia's approximation.
// It ignores the observations, so the model needs only Beta and a covariance.
func (m *GeostatModel) Simulate(ctx context.Context, sites, x mat.Matrix, seed uint64) ([]float64, error) {
	return m.field().Simulate(ctx, sites, x, seed)
}

// ExactLogLikelihood returns the log-likelihood of the observations with no approximation.
// Its time grows with the cube of the number of sites, which is limited to 12,000.
func (m *GeostatModel) ExactLogLikelihood(ctx context.Context) (logLikelihood float64, err error) {
	field := m.field()
	err = field.Use(ctx, func(pool *parallel.Pool, observed gp.Data) (err error) {
		logLikelihood, err = gp.LogLikelihood(ctx, pool, field.Field, observed)
		return err
	})
	return logLikelihood, err
}

// ExactGradient returns the gradient of ExactLogLikelihood and its Fisher information, for at
// most 2,000 observations. The names, which are those of StdErr, give the order of both.
// Ratio and Angle are among them for each term whose Ratio is not 1.
func (m *GeostatModel) ExactGradient(ctx context.Context) (
	names []string, gradient []float64, information *mat.SymDense, err error,
) {
	field := m.field()
	err = field.Use(ctx, func(_ *parallel.Pool, observed gp.Data) (err error) {
		names, gradient, information, err = gp.Gradient(ctx, field.Field, observed)
		return err
	})
	return names, gradient, information, err
}

// Semivariance returns half the expected squared difference of two measurements
// whose sites differ by lag, the mean aside. A single number is a distance, along
// each term's Angle or the first coordinate. At a lag of zero it is the nugget.
func (m *GeostatModel) Semivariance(lag ...float64) float64 { return m.field().Semivariance(lag) }

// field returns the model as package gp takes it, with the defaults of each term filled in.
func (m *GeostatModel) field() gp.Model {
	first := covariance.Function{
		Variance: m.Variance, Range: m.Range, Smoothness: m.Smoothness, Ratio: m.Ratio, Angle: m.Angle, Shape: m.Shape,
	}
	var further []float64
	if len(m.Ranges) > 0 {
		first.Range, further = m.Ranges[0], m.Ranges[1:]
	}
	terms := append([]covariance.Function{first}, m.Nested...)
	for i, term := range terms {
		terms[i].Smoothness, terms[i].Ratio = cmp.Or(term.Smoothness, 0.5), cmp.Or(term.Ratio, 1)
	}
	return gp.Model{
		Field:          gp.Field{Beta: m.Beta, Terms: terms, Nugget: m.Nugget, Further: further},
		BetaCovariance: m.BetaCovariance, Sphere: m.Sphere, Cache: &m.cache,
		Sites: m.Sites, X: m.X, Y: m.Y, Variances: m.ErrorVariances, Averages: m.Schema.averages(len(m.Beta) - 1),
	}
}

// String returns a short summary: the parameters, with their standard errors.
func (m *GeostatModel) String() string {
	model := m.Schema.describe(len(m.Beta)-1+len(m.SiteColumns), nil, m.Result)
	name, covariates := model.Name, gp.Without(dense.Sequence[int](max(model.Columns, 0)), m.SiteColumns)
	model.Name = func(j int) string { return name(covariates[j]) }
	return model.Field(summary.Field{
		Sites: len(m.Y), Sphere: m.Sphere, Beta: m.Beta, Nugget: m.Nugget, Terms: m.field().Terms, Further: m.field().Further,
		StdErr: m.StdErr, LogLikelihood: m.LogLikelihood,
	})
}
