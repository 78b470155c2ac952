package simd

import "golang.org/x/exp/constraints"

// AddProducts adds xᵢ·yᵢ to each dstᵢ.
func AddProducts[T constraints.Float](dst, x, y []T) {
	addProducts(dst, x[:len(dst):len(x)], y[:len(dst):len(y)])
}

func addProductsGo[T constraints.Float](dst, x, y []T) {
	for i := range dst {
		dst[i] += x[i] * y[i]
	}
}

// Shrink moves each xᵢ towards zero by step·byᵢ, and stops there.
func Shrink[T constraints.Float](x, by []T, step T) { shrink(x, by[:len(x):len(by)], step) }

func shrinkGo[T constraints.Float](x, by []T, step T) {
	for i, v := range x {
		x[i] -= min(max(v, -step*by[i]), step*by[i])
	}
}

// Clamp moves each xᵢ into [lowerᵢ, upperᵢ]. A NaN stays.
func Clamp[T constraints.Float](x, lower, upper []T) {
	clamp(x, lower[:len(x):len(lower)], upper[:len(x):len(upper)])
}

func clampGo[T constraints.Float](x, lower, upper []T) {
	for i, v := range x {
		x[i] = min(max(v, lower[i]), upper[i])
	}
}

// InverseRoots sets dst to 1/(√v + eps).
func InverseRoots[T constraints.Float](dst, v []T, eps T) {
	inverseRoots(dst, v[:len(dst):len(v)], eps)
}

func inverseRootsGo[T constraints.Float](dst, v []T, eps T) {
	for i := range dst {
		dst[i] = 1 / (sqrt(v[i]) + eps)
	}
}
