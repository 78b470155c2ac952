package sgd

import (
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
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
}

// terms returns every term of the covariance.
func (m *GeostatModel) terms() []covariance.Function {
	first := covariance.Function{Variance: m.Variance, Range: m.Range, Smoothness: m.Smoothness, Ratio: m.Ratio, Angle: m.Angle}
	return append([]covariance.Function{first}, m.Nested...)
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

// A Variogram is the empirical semivariance by distance. It has an entry for
// each bin that holds a pair of sites.
type Variogram struct {
	Distance     []float64 // the mean distance of the bin's pairs
	Semivariance []float64 // half their mean squared difference
	Pairs        []int
}
