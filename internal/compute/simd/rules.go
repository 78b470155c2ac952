package simd

import (
	"math"

	"golang.org/x/exp/constraints"
)

// flush zeroes a subnormal number. Left alone, state that decays would come to rest
// among the subnormals, on which arithmetic is many times slower.
func flush[T constraints.Float](x T) T {
	smallest := 0x1p-1022
	if sizeOf[T]() == 4 {
		smallest = 0x1p-126
	}
	if math.Abs(float64(x)) < smallest {
		return 0
	}
	return x
}

func sqrt[T constraints.Float](x T) T { return T(math.Sqrt(float64(x))) }

// lerpGo adds c·(x − avg) to avg.
func lerpGo[T constraints.Float](avg, x []T, c T) {
	for i := range avg {
		avg[i] = flush(avg[i] + c*(x[i]-avg[i]))
	}
}

// momentumGo sets v = gamma·v + eta·grad. It then subtracts v from theta or, for Nesterov's rule,
// gamma·v + eta·grad.
func momentumGo[T constraints.Float](theta, grad, v []T, eta, gamma T, nesterov bool) {
	for i := range theta {
		v[i] = flush(gamma*v[i] + eta*grad[i])
		if nesterov {
			theta[i] -= gamma*v[i] + eta*grad[i]
		} else {
			theta[i] -= v[i]
		}
	}
}

// adaptiveGo sets v = decay·v + gain·grad², then subtracts step·grad/(√v + eps) from theta.
func adaptiveGo[T constraints.Float](theta, grad, v []T, decay, gain, step, eps T) {
	for i, g := range grad {
		v[i] = flush(decay*v[i] + gain*g*g)
		theta[i] -= step * (g / (sqrt(v[i]) + eps))
	}
}

// AdamStep holds the coefficients of one step of [Adam].
type AdamStep[T constraints.Float] struct{ Beta1, Gain1, Beta2, Gain2, Shrink, Step, Epsilon T }

// Adam sets
//
//	m = Beta1·m + Gain1·grad
//	v = Beta2·v + Gain2·grad²
//	θ = Shrink·θ − Step·m/(√v + Epsilon)
//
// Unless vmax is nil it keeps the running maximum of v, and takes the place of v in the last line.
func Adam[T constraints.Float](theta, grad, m, v, vmax []T, c *AdamStep[T]) {
	n := len(theta)
	if vmax != nil {
		vmax = vmax[:n:len(vmax)]
	}
	adam(theta, grad[:n:len(grad)], m[:n:len(m)], v[:n:len(v)], vmax, vmax != nil,
		c.Beta1, c.Gain1, c.Beta2, c.Gain2, c.Shrink, c.Step, c.Epsilon)
}

func adamGo[T constraints.Float](theta, grad, m, v, vmax []T, amsgrad bool, beta1, gain1, beta2, gain2, shrink, step, eps T) {
	for i, g := range grad {
		m[i] = flush(beta1*m[i] + gain1*g)
		v[i] = flush(beta2*v[i] + gain2*g*g)
		square := v[i]
		if amsgrad {
			square = max(square, vmax[i])
			vmax[i] = square
		}
		theta[i] = flush(shrink*theta[i] - step*(m[i]/(sqrt(square)+eps)))
	}
}

// coastGo takes several steps of [Adam] in which the gradient is zero. It sets
// θ = shrink·θ − step·m/(√v + eps), and then multiplies m by beta1 and v by beta2.
func coastGo[T constraints.Float](theta, m, v []T, beta1, beta2, shrink, step, eps T) {
	for i := range theta {
		theta[i] = flush(shrink*theta[i] - step*(m[i]/(sqrt(v[i])+eps)))
		m[i], v[i] = flush(beta1*m[i]), flush(beta2*v[i])
	}
}

// addProductsGo adds xᵢ·yᵢ to each dstᵢ.
func addProductsGo[T constraints.Float](dst, x, y []T) {
	for i := range dst {
		dst[i] += x[i] * y[i]
	}
}

// shrinkGo moves each xᵢ towards zero by step·byᵢ, and stops there.
func shrinkGo[T constraints.Float](x, by []T, step T) {
	for i, v := range x {
		x[i] -= min(max(v, -step*by[i]), step*by[i])
	}
}

// clampGo moves each xᵢ into [lowerᵢ, upperᵢ]. A NaN stays.
func clampGo[T constraints.Float](x, lower, upper []T) {
	for i, v := range x {
		x[i] = min(max(v, lower[i]), upper[i])
	}
}

// inverseRootsGo sets dst to 1/(√v + eps).
func inverseRootsGo[T constraints.Float](dst, v []T, eps T) {
	for i := range dst {
		dst[i] = 1 / (sqrt(v[i]) + eps)
	}
}
