package simd

import (
	"golang.org/x/exp/constraints"
	"gonum.org/v1/gonum/blas/gonum"
)

// Dot returns Σ xᵢ·yᵢ.
func Dot[T constraints.Float](x, y []T) T { return dot(x, y[:len(x):len(y)]) }

func dotGo[T constraints.Float](x, y []T) T {
	if x, ok := any(x).([]float32); ok {
		return T(gonum.Implementation{}.Sdot(len(x), x, 1, any(y).([]float32), 1))
	}
	return T(gonum.Implementation{}.Ddot(len(x), any(x).([]float64), 1, any(y).([]float64), 1))
}

// Axpy adds a·x to y.
func Axpy[T constraints.Float](a T, x, y []T) { axpy(a, x, y[:len(x):len(y)]) }

func axpyGo[T constraints.Float](a T, x, y []T) {
	if a == 0 { // BLAS would return at once, and hide a NaN in x
		for i := range x {
			y[i] += a * x[i]
		}
	} else if x32, ok := any(x).([]float32); ok {
		gonum.Implementation{}.Saxpy(len(x), float32(a), x32, 1, any(y).([]float32), 1)
	} else {
		gonum.Implementation{}.Daxpy(len(x), float64(a), any(x).([]float64), 1, any(y).([]float64), 1)
	}
}

// Scale multiplies x by a.
func Scale[T constraints.Float](a T, x []T) { scale(a, x) }

func scaleGo[T constraints.Float](a T, x []T) {
	for i := range x {
		x[i] *= a
	}
}

// Convert copies x to dst, rounding to nearest.
func Convert[D, S constraints.Float](dst []D, x []S) {
	x = x[:len(dst):len(x)]
	switch {
	case sizeOf[D]() < sizeOf[S]():
		narrow(any(dst).([]float32), any(x).([]float64))
	case sizeOf[D]() > sizeOf[S]():
		widen(any(dst).([]float64), any(x).([]float32))
	default:
		copy(dst, any(x).([]D))
	}
}

func narrowGo(dst []float32, x []float64) {
	for i := range dst {
		dst[i] = float32(x[i])
	}
}

func widenGo(dst []float64, x []float32) {
	for i := range dst {
		dst[i] = float64(x[i])
	}
}
