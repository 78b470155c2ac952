package simd

import (
	"math"
	"unsafe"

	"golang.org/x/exp/constraints"
	"gonum.org/v1/gonum/blas/gonum"
)

// dotGo returns Σ xᵢ·yᵢ.
func dotGo[T constraints.Float](x, y []T) T {
	if x, ok := any(x).([]float32); ok {
		return T(gonum.Implementation{}.Sdot(len(x), x, 1, any(y).([]float32), 1))
	}
	return T(gonum.Implementation{}.Ddot(len(x), any(x).([]float64), 1, any(y).([]float64), 1))
}

// axpyGo adds a·x to y.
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

// scaleGo multiplies x by a.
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

// expGo sets dst to eˣ, to within two units in the last place. The two may be the same slice.
// Results too small to be normal numbers, or nearly so, are zero.
func expGo[T constraints.Float](dst, x []T) {
	for i := range dst {
		dst[i] = flush(T(math.Exp(float64(x[i]))))
	}
}

// logGo sets dst to the natural logarithm of x, to within two units in the last place.
// The two may be the same slice.
func logGo[T constraints.Float](dst, x []T) {
	for i := range dst {
		if v := float64(x[i]); v < 0x1p-1022 { // math.Log misreads subnormals on amd64
			dst[i] = T(math.Log(v*0x1p52) - 52*math.Ln2)
		} else {
			dst[i] = T(math.Log(v))
		}
	}
}

// Prefetch starts loading all of x into the cache.
func Prefetch[T any](x []T) {
	prefetch((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*sizeOf[T]())
}

func prefetchGo(first *byte, size int) {}
