package loss

import (
	"errors"
	"fmt"
	"math"
)

// Gamma is for positive amounts whose variance grows as the square of their mean μ = exp(z).
// It is half the deviance: y/μ − log(y/μ) − 1.
type Gamma struct{}

func (l Gamma) Value(z, y float64) float64   { return value(l.at(z, y)) }
func (Gamma) Slope(z, y float64) float64     { return 1 - y*math.Exp(-z) }
func (Gamma) Curvature(z, y float64) float64 { return y * math.Exp(-z) }

func (l Gamma) Evaluate(value, slope, curvature, z, y []float64) {
	for i, z := range z {
		value[i], slope[i], curvature[i] = l.at(z, y[i])
	}
}

func (Gamma) at(z, y float64) (value, slope, curvature float64) {
	residual := math.Log(y) - z
	ratio := math.Exp(residual)
	if math.Abs(residual) < 1 { // where ratio − 1 would lose digits
		excess := math.Expm1(residual)
		return excess - residual, -excess, ratio
	}
	return ratio - 1 - residual, 1 - ratio, ratio
}

func (l Gamma) Traits() Traits {
	return Traits{
		Of: l, Link: Log, Targets: PositiveReals, NonNegative: true, StrictlyConvex: true, Least: zero,
		LogNormalizer: func(y, dispersion float64) float64 {
			return -math.Log(2*math.Pi*dispersion)/2 - math.Log(y) - stirlingError(1/dispersion)
		},
	}
}

// Tweedie is for amounts that are often exactly zero, such as insurance claims, whose variance grows as a power
// of their mean μ = exp(z). It is half the deviance: the integral of (t − y)/t^Power from y to μ.
type Tweedie struct {
	Power float64 // between 1 and 2; 1.5 is usual for claims
}

func (l Tweedie) Value(z, y float64) float64     { return value(l.at(z, y)) }
func (l Tweedie) Slope(z, y float64) float64     { return slope(l.at(z, y)) }
func (l Tweedie) Curvature(z, y float64) float64 { return curvature(l.at(z, y)) }

func (l Tweedie) Evaluate(value, slope, curvature, z, y []float64) {
	for i, z := range z {
		value[i], slope[i], curvature[i] = l.at(z, y[i])
	}
}

func (l Tweedie) at(z, y float64) (value, slope, curvature float64) {
	a, b := 2-l.Power, l.Power-1
	if y == 0 {
		slope = math.Exp(a * z)
		return slope / a, slope, a * slope
	}
	logY := math.Log(y)
	size, rise, fall := math.Exp(a*logY), math.Expm1(a*(z-logY)), math.Expm1(b*(logY-z))
	return size * (rise/a + fall/b), size * (rise - fall), size * (1 + a*rise + b*fall)
}

func (l Tweedie) Traits() Traits {
	if !(l.Power > 1 && l.Power < 2) {
		return Traits{Err: fmt.Errorf("Tweedie.Power is %v; it must be between 1 and 2, such as 1.5; "+
			"1 is Poisson and 2 is Gamma", l.Power)}
	}
	return Traits{
		Of: l, Link: Log, Targets: NonNegativeReals, NonNegative: true, StrictlyConvex: true, Least: zero,
		LogNormalizer: l.logNormalizer,
	}
}

// logNormalizer returns the log density of y at the mean y. An amount is the sum of a Poisson number of gamma
// claims, and the series over that number is summed outwards from its peak (Dunn and Smyth, 2005).
func (l Tweedie) logNormalizer(y, dispersion float64) float64 {
	const reach = 50 // terms on either side, which span over twelve standard deviations
	const negligible = 1e-17
	if y == 0 {
		return 0
	}
	claims, shape := math.Pow(y, 2-l.Power)/(dispersion*(2-l.Power)), (2-l.Power)/(l.Power-1)
	logTerm := func(n float64) float64 {
		return -(1+shape)*(n*logRatio(n, claims, n-claims)-(n-claims)) - stirlingError(n) - stirlingError(n*shape)
	}
	peak := max(math.Floor(claims), 1)
	if logTerm(peak+1) > logTerm(peak) {
		peak++
	}
	stride := max(math.Floor(math.Sqrt(claims/(1+shape))/2), 1) // a bell's sum needs only two terms to a standard deviation
	top, sum := logTerm(peak), 1.0
	for _, step := range []float64{-stride, stride} {
		for k, term := 1.0, 1.0; k <= reach && peak+k*step >= 1 && term > negligible; k++ {
			term = math.Exp(logTerm(peak+k*step) - top)
			sum += term
		}
	}
	return top + math.Log(stride*sum*math.Sqrt(shape)/(2*math.Pi)) - math.Log(y)
}

// NegativeBinomial is for counts whose variance is μ + μ²/Theta, where μ = exp(z) is their mean.
// It is half the deviance: y·log(y/μ) − (y + Theta)·log((y + Theta)/(μ + Theta)).
type NegativeBinomial struct {
	// Theta, if it is zero, is estimated by maximum likelihood, and the fitted model reports it.
	// Only sgd.Linear can do that, on rows in memory. Every other use needs it set.
	Theta float64
}

func (l NegativeBinomial) Value(z, y float64) float64 { return l.value(math.Exp(z), y) }

func (l NegativeBinomial) Slope(z, y float64) float64 {
	slope, _ := l.derivatives(math.Exp(z), y)
	return slope
}

func (l NegativeBinomial) Curvature(z, y float64) float64 {
	_, curvature := l.derivatives(math.Exp(z), y)
	return curvature
}

func (l NegativeBinomial) Evaluate(value, slope, curvature, z, y []float64) {
	for i, z := range z {
		mean := math.Exp(z)
		value[i] = l.value(mean, y[i])
		slope[i], curvature[i] = l.derivatives(mean, y[i])
	}
}

// value is arranged so that neither a huge count nor a huge Theta costs it digits.
func (l NegativeBinomial) value(mean, y float64) float64 {
	value := l.Theta * logRatio(mean+l.Theta, y+l.Theta, mean-y)
	if y == 0 {
		return value
	}
	return value + y*logRatio(y+y*l.Theta/mean, y+l.Theta, l.Theta*(y-mean)/mean)
}

func (l NegativeBinomial) derivatives(mean, y float64) (slope, curvature float64) {
	p, q := 1/(1+l.Theta/mean), 1/(1+mean/l.Theta)
	return l.Theta*p - y*q, (y + l.Theta) * p * q
}

func (l NegativeBinomial) Traits() Traits {
	switch {
	case l.Theta == 0:
		return Traits{Err: errors.New("NegativeBinomial.Theta is 0, but only Linear.Fit and Infer can estimate it; " +
			"set it, as to the Theta of such a fit to some of the rows")}
	case !(l.Theta > 0 && l.Theta <= math.MaxFloat64):
		return Traits{Err: fmt.Errorf("NegativeBinomial.Theta is %v; it must be positive and finite, or 0 to estimate it", l.Theta)}
	}
	return Traits{
		Of: l, Link: Log, Targets: NonNegativeReals, FixedDispersion: true, NonNegative: true, StrictlyConvex: true, Least: zero,
		LogNormalizer: func(y, _ float64) float64 {
			if y == 0 {
				return 0
			}
			return stirlingError(y+l.Theta) - stirlingError(l.Theta) - stirlingError(y) - math.Log(2*math.Pi*y*(1+y/l.Theta))/2
		},
		CurvatureBound: func(z, y float64) float64 { // it peaks where the mean is Theta
			mean := math.Exp(z)
			_, curvature := l.derivatives(min(max(l.Theta, min(mean, y)), max(mean, y)), y)
			return curvature
		},
	}
}

func value(v, _, _ float64) float64     { return v }
func slope(_, s, _ float64) float64     { return s }
func curvature(_, _, c float64) float64 { return c }
func zero(float64) float64              { return 0 }

// logRatio returns log(a/b), given also a − b to its full precision.
func logRatio(a, b, difference float64) float64 {
	if math.Abs(difference) < b/2 {
		return math.Log1p(difference / b)
	}
	return math.Log(a / b)
}

// stirlingError returns log Γ(x) less Stirling's formula for it. Densities that are
// written with it have no large terms to cancel (Loader, 2000).
func stirlingError(x float64) float64 {
	const large = 30 // from where three terms of its series give 13 decimals
	if x >= large {
		return (1.0/12 - (1.0/360-1/(1260*x*x))/(x*x)) / x
	}
	logGamma, _ := math.Lgamma(x)
	return logGamma - (x-0.5)*math.Log(x) + x - math.Log(2*math.Pi)/2
}
