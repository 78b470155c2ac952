package covariance

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/sgd/sgd/internal/data/enum"
)

// A Function is one covariance.
//
// Its range is Range in the direction Angle, and Ratio·Range across it. The angle
// is in degrees clockwise from north, the second coordinate's axis, as in gstat
// and GSLIB: 0 is north and 90 is east.
type Function struct {
	Variance   float64
	Range      float64
	Smoothness float64 // zero means ½, the exponential covariance
	Ratio      float64 // zero means 1, the same range in all directions
	Angle      float64
	Shape      Shape // only Matérn's, the default, heeds the Smoothness
}

// A Shape is the form of a correlation.
type Shape int

// The shapes of the families [Matern], [Gaussian] and [Spherical].
const (
	MaternShape Shape = iota
	GaussianShape
	SphericalShape
)

// String returns the family's name.
func (s Shape) String() string { return enum.Name(s, "Matérn", "Gaussian", "spherical") }

// Correlation is the package's [Correlation] for any shape.
func (s Shape) Correlation(nu, h float64) (r, dLogRange, dNu float64) {
	switch {
	case s == MaternShape:
		return Correlation(nu, h)
	case s == SphericalShape && h >= 1, math.IsInf(h*h, 1):
		return 0, 0, 0
	case s == SphericalShape:
		return 1 - h*(3-h*h)/2, 3 * h * (1 - h*h) / 2, 0
	}
	r = math.Exp(-h * h)
	return r, 2 * h * h * r, 0
}

// At returns the covariance of two sites whose coordinates differ by lag.
// A single number is a distance in the direction Angle.
func (f Function) At(lag ...float64) float64 {
	var distance float64
	if len(lag) == 2 {
		sin, cos := math.Sincos(f.Angle * math.Pi / 180)
		lag = []float64{lag[0]*sin + lag[1]*cos, (lag[0]*cos - lag[1]*sin) / cmp.Or(f.Ratio, 1)}
	}
	for _, d := range lag {
		distance = math.Hypot(distance, d)
	}
	r, _, _ := f.Shape.Correlation(cmp.Or(f.Smoothness, 0.5), distance/f.Range)
	return f.Variance * r
}

// Correlation returns the Matérn correlation of smoothness ν > 0 at h ≥ 0 ranges,
//
//	r = 2¹⁻ᵛ/Γ(ν) · hᵛ · Kᵥ(h)
//
// with its derivatives in the logarithm of the range, −h·∂r/∂h, and in ν.
// There is no factor √(2ν) on h, so r is e⁻ʰ at ν = ½ and (1+h)·e⁻ʰ at ν = 1½.
func Correlation(nu, h float64) (r, dLogRange, dNu float64) {
	switch {
	case !(nu > 0 && nu < math.Inf(1) && h >= 0):
		return math.NaN(), math.NaN(), math.NaN()
	case h*h == 0:
		return 1, 0, 0
	case math.IsInf(h*h, 1):
		return 0, 0, 0
	}
	// r is the mean of exp(−h²/4u) over u ~ Gamma(ν). In s = log u the integrand
	// is smooth and has one peak, so the trapezoid rule converges geometrically.
	const negligible = 1e-17 // of the peak, and lost in the sum
	curvature := math.Hypot(nu, h)
	peak := (nu + curvature) / 2
	step := 1 / math.Sqrt(16+2.5*curvature)
	logGamma, _ := math.Lgamma(nu)
	logPeak := math.Log(peak)
	height := math.Exp(nu*logPeak - curvature - logGamma)
	if height == 0 {
		return 0, 0, 0
	}
	for side, ds := range [2]float64{step, -step} {
		growth := math.Exp(ds)
		u, v := peak, h*h/(4*peak)
		for k, term := 0, 1.0; term > negligible; k++ {
			s := float64(k) * ds
			term = math.Exp(nu*s + curvature - u - v)
			if k > 0 || side == 0 {
				r += term
				dLogRange += 2 * v * term
				dNu += s * term
			}
			u, v = u*growth, v/growth
		}
	}
	dNu += (logPeak - digamma(nu)) * r
	return r * height * step, dLogRange * height * step, dNu * height * step
}

// digamma is accurate to the last digits, as mathext's is only for large x. With a tiny
// nugget, the likelihood's gradient magnifies its error by up to 10¹¹.
func digamma(x float64) (sum float64) {
	const large = 30
	for ; x < large; x++ {
		sum -= 1 / x
	}
	return sum + mathext.Digamma(x)
}
