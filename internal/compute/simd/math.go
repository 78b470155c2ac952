package simd

import (
	"math"

	"golang.org/x/exp/constraints"
)

// Exp sets dst to eˣ, to within two units in the last place. The two may be the same slice.
// Results too small to be normal numbers, or nearly so, are zero.
func Exp[T constraints.Float](dst, x []T) { exp(dst, x[:len(dst):len(x)]) }

func expGo[T constraints.Float](dst, x []T) {
	for i := range dst {
		dst[i] = flush(T(math.Exp(float64(x[i]))))
	}
}

// Log sets dst to the natural logarithm of x, to within two units in the last place.
// The two may be the same slice.
func Log[T constraints.Float](dst, x []T) { log(dst, x[:len(dst):len(x)]) }

func logGo[T constraints.Float](dst, x []T) {
	for i := range dst {
		if v := float64(x[i]); v < 0x1p-1022 { // math.Log misreads subnormals on amd64
			dst[i] = T(math.Log(v*0x1p52) - 52*math.Ln2)
		} else {
			dst[i] = T(math.Log(v))
		}
	}
}
