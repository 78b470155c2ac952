package linear

import "math"

// largest returns the greatest absolute value in x.
func largest(x []float64) (top float64) {
	for _, v := range x {
		top = atLeast(math.Abs(v), top)
	}
	return top
}

// atLeast is max without its care for NaNs and signed zeros, which takes time.
func atLeast(x, least float64) float64 {
	if x < least {
		return least
	}
	return x
}

// shrink moves x towards zero by the threshold, and stops there.
func shrink(x, threshold float64) float64 { return math.Copysign(atLeast(math.Abs(x)-threshold, 0), x) }

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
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

// resize returns n elements of no particular value, in x's memory if they fit.
func resize[T any](x []T, n int) []T {
	if n > cap(x) {
		return make([]T, n)
	}
	return x[:n]
}

// fill sets all of x to v.
func fill(x []float64, v float64) {
	for done := copy(x, []float64{v}); done < len(x); done *= 2 {
		copy(x[done:], x[:done])
	}
}
