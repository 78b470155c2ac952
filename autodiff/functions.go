package autodiff

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd/internal/compute/simd"
)

// vectorized returns y = f(x). Unless it is nil, slope gives f′(x).
func vectorized(x *Expr, f func(dst, x []float64), slope func(y *Expr) *Expr) *Expr {
	if bad := failed(x); bad != nil {
		return bad
	}
	y := &Expr{kind: mapped, args: []*Expr{x}, dims: x.dims, rank: x.rank, apply: func(dst, x, _ []float64) { f(dst, x) }}
	if slope == nil {
		return y
	}
	return y.pulling(func(g *Expr) *Expr { return g.Mul(slope(y)) })
}

// each makes a function of one number serve for many.
func each(f func(float64) float64) func(dst, x []float64) {
	return func(dst, x []float64) {
		for j, v := range x[:len(dst)] {
			dst[j] = f(v)
		}
	}
}

// Map applies a function of your own to each element, given its derivative. If that is nil,
// no gradient flows. Both may be called from many goroutines at once.
func Map(x *Expr, f, slope func(float64) float64) *Expr {
	if f == nil {
		return fail("the function of Map is nil")
	}
	if slope == nil {
		return vectorized(x, each(f), nil)
	}
	return vectorized(x, each(f), func(*Expr) *Expr { return Map(x, slope, nil) })
}

// Exp returns eˣ.
func Exp(x *Expr) *Expr { return vectorized(x, simd.Exp[float64], unchanged) }

// Log returns the natural logarithm.
func Log(x *Expr) *Expr {
	return vectorized(x, simd.Log[float64], nil).pulling(func(g *Expr) *Expr { return g.Div(x) })
}

// Expm1 returns eˣ − 1, accurately near 0.
func Expm1(x *Expr) *Expr { return Map(x, math.Expm1, math.Exp) }

// Log1p returns log(1 + x), accurately near 0.
func Log1p(x *Expr) *Expr { return Map(x, math.Log1p, func(x float64) float64 { return 1 / (1 + x) }) }

// Sqrt returns √x. As in Pow, its slope at 0 is 0.
func Sqrt(x *Expr) *Expr {
	return vectorized(x, each(math.Sqrt), func(y *Expr) *Expr { return keep(y, Const(0.5).Div(y)) })
}

// Sin returns the sine.
func Sin(x *Expr) *Expr { return Map(x, math.Sin, math.Cos) }

// Cos returns the cosine.
func Cos(x *Expr) *Expr { return Map(x, math.Cos, func(x float64) float64 { return -math.Sin(x) }) }

// Tan returns the tangent.
func Tan(x *Expr) *Expr {
	return vectorized(x, each(math.Tan), func(y *Expr) *Expr { return one.Add(Square(y)) })
}

// Asin returns the inverse sine.
func Asin(x *Expr) *Expr {
	return Map(x, math.Asin, func(x float64) float64 { return 1 / math.Sqrt(1-x*x) })
}

// Acos returns the inverse cosine.
func Acos(x *Expr) *Expr {
	return Map(x, math.Acos, func(x float64) float64 { return -1 / math.Sqrt(1-x*x) })
}

// Atan returns the inverse tangent.
func Atan(x *Expr) *Expr { return Map(x, math.Atan, func(x float64) float64 { return 1 / (1 + x*x) }) }

// Sinh returns the hyperbolic sine.
func Sinh(x *Expr) *Expr { return Map(x, math.Sinh, math.Cosh) }

// Cosh returns the hyperbolic cosine.
func Cosh(x *Expr) *Expr { return Map(x, math.Cosh, math.Sinh) }

// Tanh returns the hyperbolic tangent.
func Tanh(x *Expr) *Expr {
	const small = 1.0 / 256 // the kernel's error is absolute, and below this a short series has none
	return vectorized(x, func(dst, x []float64) {
		copy(dst, x)
		simd.Activate(simd.Tanh, dst)
		for j, v := range x[:len(dst)] {
			if !(math.Abs(v) >= small) {
				dst[j] = v * (1 - v*v*(1.0/3-v*v*2/15))
			}
		}
	}, func(y *Expr) *Expr { return one.Sub(Square(y)) })
}

// Erf returns the error function.
func Erf(x *Expr) *Expr {
	return Map(x, math.Erf, func(x float64) float64 { return 2 / math.SqrtPi * math.Exp(-x*x) })
}

// LogNormalCDF returns the logarithm of the standard normal distribution function, also far out in its tails.
func LogNormalCDF(x *Expr) *Expr {
	return Map(x, logNormalCDF, func(x float64) float64 { return math.Exp(distuv.UnitNormal.LogProb(x) - logNormalCDF(x)) })
}

func logNormalCDF(x float64) float64 {
	const farOut = -35 // where the probability is about to underflow, and five terms of Mills's ratio give all its digits
	switch {
	case x > 0:
		return math.Log1p(-distuv.UnitNormal.CDF(-x))
	case x > farOut:
		return math.Log(distuv.UnitNormal.CDF(x))
	}
	u := 1 / (x * x)
	return distuv.UnitNormal.LogProb(x) + math.Log((1-u*(1-3*u*(1-5*u*(1-7*u))))/-x)
}

// Lgamma returns log |Γ(x)|.
func Lgamma(x *Expr) *Expr {
	return Map(x, func(x float64) float64 {
		value, _ := math.Lgamma(x)
		return value
	}, mathext.Digamma)
}

// Softplus returns log(1 + eˣ), without overflow.
func Softplus(x *Expr) *Expr {
	return vectorized(x, logistic(0), func(*Expr) *Expr { return Sigmoid(x) })
}

// Sigmoid returns 1/(1 + e⁻ˣ).
func Sigmoid(x *Expr) *Expr {
	return vectorized(x, logistic(1), func(*Expr) *Expr { return vectorized(x, logistic(2), nil) })
}

const logisticChunk = 64

var minusOnes = slices.Repeat([]float64{-1}, logisticChunk)

// logistic returns a derivative of softplus, which is the logistic loss of the label −1.
func logistic(order int) func(dst, x []float64) {
	return func(dst, x []float64) {
		var all [3][logisticChunk]float64
		for j := 0; j < len(dst); j += logisticChunk {
			n := min(logisticChunk, len(dst)-j)
			simd.LogisticLoss(all[0][:n], all[1][:n], all[2][:n], x[j:j+n], minusOnes)
			copy(dst[j:], all[order][:n])
		}
	}
}

// StopGradient returns x, as if it did not depend on the parameters.
func StopGradient(x *Expr) *Expr {
	if bad := failed(x); bad != nil {
		return bad
	}
	return &Expr{kind: reshaped, args: []*Expr{x}, dims: x.dims, rank: x.rank}
}
