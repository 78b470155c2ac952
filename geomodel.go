package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/model/gp"
)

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

// Predict krigs: it returns the mean and the variance of the field at each site, given
// the observations. Add the Nugget for the variance of a new measurement. The covariates
// x have a row for each site, and are nil if the model has none.
//
// Up to 300 observations it is exact. Beyond, it uses 63 around each site.
func (m *GeostatModel) Predict(sites, x mat.Matrix) (mean, variance []float64, err error) {
	pool := parallel.New(0)
	defer pool.Close()
	m.once.Do(func() {
		field, observed, err := m.observed()
		if m.krigerErr = err; err == nil {
			m.kriger = gp.NewKriger(pool, field, m.BetaCovariance, observed)
		}
	})
	if m.krigerErr != nil {
		return nil, nil, m.krigerErr
	}
	at, err := m.read(sites, x)
	if err != nil {
		return nil, nil, err
	}
	if _, want := m.Sites.Dims(); at.Sites.Cols != want {
		return nil, nil, fmt.Errorf("sgd: the sites have %d coordinates, but the model's have %d", at.Sites.Cols, want)
	}
	mean, variance = m.kriger.Predict(pool, cartesian(at, m.Sphere).Sites, at.X)
	return mean, variance, nil
}

// Simulate draws a measurement at each site, with its nugget, by Vecchia's approximation.
// It ignores the observations, so the model needs only Beta and a covariance.
func (m *GeostatModel) Simulate(ctx context.Context, sites, x mat.Matrix, seed uint64) ([]float64, error) {
	field, at, err := m.fieldAt(sites, x)
	if err != nil {
		return nil, err
	}
	pool := parallel.New(0)
	defer pool.Close()
	return gp.Simulate(ctx, pool, field, at.Sites, at.X, seed)
}

// ExactLogLikelihood returns the log-likelihood of the observations with no approximation.
// Its time grows with the cube of their number, which is limited to 12,000.
func (m *GeostatModel) ExactLogLikelihood(ctx context.Context) (float64, error) {
	field, observed, err := m.observed()
	if err != nil {
		return 0, err
	}
	pool := parallel.New(0)
	defer pool.Close()
	return gp.LogLikelihood(ctx, pool, field, observed)
}

// ExactGradient returns the gradient of ExactLogLikelihood and its Fisher information, for at
// most 2,000 observations. The names, which are those of StdErr, give the order of both.
// Ratio and Angle are among them for each term whose Ratio is not 1.
func (m *GeostatModel) ExactGradient(ctx context.Context) (names []string, gradient []float64, information *mat.SymDense, err error) {
	field, observed, err := m.observed()
	if err != nil {
		return nil, nil, nil, err
	}
	return gp.Gradient(ctx, field, observed)
}

// observed returns the model's field and its observations, after checking them.
func (m *GeostatModel) observed() (gp.Field, gp.Data, error) {
	if m.Sites == nil {
		return gp.Field{}, gp.Data{}, errors.New("sgd: the GeostatModel has no observations; get it from Geostat.Fit")
	}
	field, d, err := m.fieldAt(m.Sites, m.X)
	switch d.Y = m.Y; {
	case err != nil:
	case len(m.Y) != d.Sites.Len() || table.FirstNonFinite(m.Y) >= 0:
		err = fmt.Errorf("sgd: GeostatModel.Y needs a finite value for each of the %d sites", d.Sites.Len())
	case m.BetaCovariance != nil && m.BetaCovariance.SymmetricDim() != len(m.Beta):
		err = fmt.Errorf("sgd: GeostatModel.BetaCovariance needs a row for each of the %d coefficients", len(m.Beta))
	}
	return field, d, err
}

// fieldAt returns the model's field and some Cartesian sites, after checking them.
func (m *GeostatModel) fieldAt(sites, x mat.Matrix) (gp.Field, gp.Data, error) {
	field := gp.Field{Beta: m.Beta, Terms: m.terms(), Nugget: m.Nugget}
	at, err := m.read(sites, x)
	if err == nil {
		err = field.Check("GeostatModel", at.Sites.Cols == 2 && !m.Sphere)
	}
	if err != nil {
		return field, at, err
	}
	return field, cartesian(at, m.Sphere), nil
}

// read checks some sites, and that their covariates are the model's.
func (m *GeostatModel) read(sites, x mat.Matrix) (gp.Data, error) {
	at, err := readSites(sites, x, "x", m.Sphere)
	if err == nil && at.X.Cols+1 != len(m.Beta) {
		err = fmt.Errorf("sgd: x has %d columns, but the model's Beta has %d values: the constant, and one for each column", at.X.Cols, len(m.Beta))
	}
	return at, err
}

// terms returns every term of the covariance, with its defaults filled in.
func (m *GeostatModel) terms() []covariance.Function {
	first := covariance.Function{Variance: m.Variance, Range: m.Range, Smoothness: m.Smoothness, Ratio: m.Ratio, Angle: m.Angle}
	terms := append([]covariance.Function{first}, m.Nested...)
	for i, term := range terms {
		terms[i].Smoothness, terms[i].Ratio = cmp.Or(term.Smoothness, 0.5), cmp.Or(term.Ratio, 1)
	}
	return terms
}

// Semivariance returns half the expected squared difference of two measurements
// whose sites differ by lag, the mean aside. A single number is a distance, along
// each term's Angle. At a lag of zero it is the nugget.
func (m *GeostatModel) Semivariance(lag ...float64) float64 {
	sum := m.Nugget
	for _, term := range m.terms() {
		sum += term.Variance - term.At(lag...)
	}
	return sum
}
