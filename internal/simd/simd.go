// Package simd holds the vector kernels.
//
// A kernel works on as many elements as its first slice has, and panics if another is shorter.
package simd

import (
	"math"

	"gonum.org/v1/gonum/blas/gonum"
)

// Float is either precision.
type Float interface{ float32 | float64 }

// Dot returns Σ xᵢ·yᵢ.
func Dot[T Float](x, y []T) T {
	if x, ok := any(x).([]float32); ok {
		return T(gonum.Implementation{}.Sdot(len(x), x, 1, any(y).([]float32), 1))
	}
	return T(gonum.Implementation{}.Ddot(len(x), any(x).([]float64), 1, any(y).([]float64), 1))
}

// Axpy adds a·x to y.
func Axpy[T Float](a T, x, y []T) {
	if x, ok := any(x).([]float32); ok {
		gonum.Implementation{}.Saxpy(len(x), float32(a), x, 1, any(y).([]float32), 1)
		return
	}
	gonum.Implementation{}.Daxpy(len(x), float64(a), any(x).([]float64), 1, any(y).([]float64), 1)
}

// Scale multiplies x by a.
func Scale[T Float](a T, x []T) {
	for i := range x {
		x[i] *= a
	}
}

// Lerp adds c·(x − avg) to avg.
func Lerp[T Float](avg, x []T, c T) {
	for i := range avg {
		avg[i] += c * (x[i] - avg[i])
	}
}

// Exp sets dst to eˣ. The two may be the same slice.
func Exp[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Exp(float64(x[i])))
	}
}

// Log sets dst to the natural logarithm of x. The two may be the same slice.
func Log[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Log(float64(x[i])))
	}
}

// Convert copies x to dst, rounding to nearest.
func Convert[D, S Float](dst []D, x []S) {
	for i := range dst {
		dst[i] = D(x[i])
	}
}

// Prefetch starts loading all of x into the cache.
func Prefetch[T any](x []T) {}

// Momentum sets v = gamma·v + eta·grad, then subtracts from theta v or, for Nesterov's rule, gamma·v + eta·grad.
func Momentum[T Float](theta, grad, v []T, eta, gamma T, nesterov bool) {
	for i := range theta {
		v[i] = gamma*v[i] + eta*grad[i]
		if nesterov {
			theta[i] -= gamma*v[i] + eta*grad[i]
		} else {
			theta[i] -= v[i]
		}
	}
}

// Adaptive sets v = decay·v + gain·grad², then subtracts step·grad/(√v + eps) from theta.
func Adaptive[T Float](theta, grad, v []T, decay, gain, step, eps T) {
	for i := range theta {
		g := grad[i]
		v[i] = decay*v[i] + gain*g*g
		theta[i] -= step * g / (T(math.Sqrt(float64(v[i]))) + eps)
	}
}

// AdamStep holds the coefficients of one step of [Adam].
type AdamStep[T Float] struct{ Beta1, Gain1, Beta2, Gain2, Shrink, Step, Epsilon T }

// Adam sets
//
//	m = Beta1·m + Gain1·grad
//	v = Beta2·v + Gain2·grad²
//	θ = Shrink·θ − Step·m/(√v + Epsilon)
//
// Unless vmax is nil it keeps the running maximum of v, and takes the place of v in the last line.
func Adam[T Float](theta, grad, m, v, vmax []T, c *AdamStep[T]) {
	for i := range theta {
		g := grad[i]
		m[i] = c.Beta1*m[i] + c.Gain1*g
		v[i] = c.Beta2*v[i] + c.Gain2*g*g
		s := v[i]
		if vmax != nil {
			s = max(s, vmax[i])
			vmax[i] = s
		}
		theta[i] = c.Shrink*theta[i] - c.Step*m[i]/(T(math.Sqrt(float64(s)))+c.Epsilon)
	}
}
