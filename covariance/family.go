// Package covariance describes how the likeness of two values of a spatial
// field falls with the lag between their sites.
//
// A [Family] tells sgd.Geostat which covariances to choose from. A [Function] is
// one covariance, with every parameter known.
package covariance

// A Family is a set of covariances. In each of this package's families, a
// parameter that is set is held at that value, and one left zero is estimated.
type Family interface {
	// Terms returns the Matérn families whose sum this one is.
	Terms() []Matern
}

// Exponential is the covariance σ²·exp(−d/φ) at the distance d. Its fields are
// continuous but rough. It is the Matérn covariance of smoothness ½.
type Exponential struct {
	Variance   float64     // σ²
	Range      float64     // φ; the correlation falls to 5% at 3φ
	Anisotropy *Anisotropy // nil if all directions are alike
}

// Terms implements Family.
func (e Exponential) Terms() []Matern {
	return []Matern{{Variance: e.Variance, Range: e.Range, Smoothness: 0.5, Anisotropy: e.Anisotropy}}
}

// Matern is the covariance σ²·r(d/φ), with the r of [Correlation]. Its fields have
// k derivatives for every k below the smoothness.
type Matern struct {
	Variance   float64     // σ²
	Range      float64     // φ
	Smoothness float64     // ν, at most MaxSmoothness
	Anisotropy *Anisotropy // nil if all directions are alike
}

// MaxSmoothness is the largest ν. There the Matérn correlation is within 0.005
// of its limit, the Gaussian exp(−h²/4ν).
const MaxSmoothness = 50

// Terms implements Family.
func (m Matern) Terms() []Matern { return []Matern{m} }

// Anisotropy lets the range depend on the direction, for sites in a plane.
// See [Function] for the meaning of its parameters.
type Anisotropy struct {
	Ratio float64
	Angle *float64 // nil is estimated; new(0.0) holds it at north
}

// Sum is the covariance of a sum of independent fields, also known as a nested
// model. List the terms from the shortest range to the longest.
type Sum []Family

// Terms implements Family.
func (s Sum) Terms() []Matern {
	var terms []Matern
	for _, family := range s {
		if family == nil {
			family = Exponential{}
		}
		terms = append(terms, family.Terms()...)
	}
	return terms
}
