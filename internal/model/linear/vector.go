package linear

import (
	"math"
	"slices"
)

func allZero(x []float64) bool {
	return !slices.ContainsFunc(x, func(v float64) bool { return v != 0 })
}

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
}

// signBit returns 1 for a negative number and 0 for a positive one, where a branch would be a coin toss.
func signBit(x float64) int { return int(math.Float64bits(x) >> 63) }

// subtract takes a from each element of a vector that is too short to repay a kernel.
func subtract(x []float64, a float64) {
	for k := range x {
		x[k] -= a
	}
}

// repeatAfter returns n numbers, of which the first few are zero and the rest are v.
func repeatAfter(first int, v float64, n int) []float64 {
	x := slices.Repeat([]float64{v}, n)
	clear(x[:first])
	return x
}

// pick returns the elements of x at those indices, or nil if x is nil.
func pick[T any](x []T, indices []int) []T { return pickInto([]T{}, x, indices) }

// pickInto is pick, in the memory of dst if there is room.
func pickInto[T any](dst, x []T, indices []int) []T {
	if x == nil {
		return nil
	}
	picked := resize(dst, len(indices))
	for k, i := range indices {
		picked[k] = x[i]
	}
	return picked
}

// sequence returns 0, 1, …, n−1.
func sequence(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

// resize returns n elements: x's own if they fit in its memory, and otherwise zeros.
func resize[T any](x []T, n int) []T {
	if n > cap(x) {
		return make([]T, n)
	}
	return x[:n]
}
