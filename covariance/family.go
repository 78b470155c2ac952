// Package covariance describes how the likeness of two values of a spatial
// field falls with the lag between their sites.
//
// A [Family] tells sgd.Geostat which covariances to choose from. A [Function] is
// one covariance, with every parameter known.
package covariance

// A Family is a set of covariances. In each of this package's families, a
// parameter that is set is held at that value, and one left zero is estimated.
type Family interface {
	// Terms returns the families whose sum this one is: Matérn's, unless their Shape says otherwise.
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

	shape Shape
}

// Shape returns MaternShape, except for the terms of the Gaussian and spherical families.
func (m Matern) Shape() Shape { return m.shape }

// MaxSmoothness is the largest ν. There the Matérn correlation is within 0.005
// of its limit, the Gaussian exp(−h²/4ν).
const MaxSmoothness = 50

// Terms implements Family.
func (m Matern) Terms() []Matern { return []Matern{m} }

// Gaussian is the covariance σ²·exp(−d²/φ²), also called the squared exponential.
// Its fields have every derivative.
type Gaussian struct {
	Variance   float64     // σ²
	Range      float64     // φ; the correlation falls to 5% at √3·φ
	Anisotropy *Anisotropy // nil if all directions are alike
}

// Terms implements Family.
func (g Gaussian) Terms() []Matern {
	return []Matern{{
		Variance: g.Variance, Range: g.Range, Smoothness: MaxSmoothness, Anisotropy: g.Anisotropy, shape: GaussianShape,
	}}
}

// Spherical is the covariance σ²·(1 − 3h/2 + h³/2) for h = d/φ up to 1, and zero beyond.
// Its fields are as rough as the exponential's. It is valid in up to three dimensions.
type Spherical struct {
	Variance   float64     // σ²
	Range      float64     // φ
	Anisotropy *Anisotropy // nil if all directions are alike
}

// Terms implements Family.
func (s Spherical) Terms() []Matern {
	return []Matern{{Variance: s.Variance, Range: s.Range, Smoothness: 0.5, Anisotropy: s.Anisotropy, shape: SphericalShape}}
}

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
