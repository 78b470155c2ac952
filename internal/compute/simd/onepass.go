package simd

import (
	"math"
	"unsafe"
)

// centreGo sets u to x − centre, and returns u·theta. It sets fourths to Σ (u·scale)⁴,
// which is mostly its largest term if any is large.
func centreGo(u, x, centre, scale, theta []float64, fourths *float64) (dot float64) {
	sum := 0.0
	for j := range u {
		u[j] = x[j] - centre[j]
		dot += u[j] * theta[j]
		scaled := u[j] * scale[j]
		sum += scaled * scaled * (scaled * scaled)
	}
	*fourths = sum
	return dot
}

// Tally goes through the rows of x that begin at the starts. It counts each value that is not zero, adds
// its deviation from the centre to sum and the square of that to squares, and widens [low, high] to hold it.
func Tally(centre, count, sum, squares, low, high, x []float64, starts []int) {
	n := len(centre)
	if n == 0 || len(starts) == 0 {
		return
	}
	for _, start := range starts {
		_ = x[start:][n-1]
	}
	_, _, _, _, _ = count[n-1], sum[n-1], squares[n-1], low[n-1], high[n-1]
	tally(centre, count, sum, squares, low, high, x, starts)
}

func tallyGo(centre, count, sum, squares, low, high, x []float64, starts []int) {
	for _, start := range starts {
		for j, x := range x[start:][:len(centre)] {
			if u := x - centre[j]; x != 0 {
				count[j]++
				sum[j] += u
				squares[j] += u * u
				low[j], high[j] = min(low[j], x), max(high[j], x)
			}
		}
	}
}

// descendGo takes a proximal step of each size against the gradient slope·u + l2·θ, under the penalty l1.
// It adds (slope·u)² to squares, and takes share times the step from rest.
func descendGo(theta, rest, squares, u, size []float64, slope, l1, l2, share float64) {
	for j, old := range theta {
		g, reach := slope*u[j], l1*size[j]
		next := old - size[j]*(g+l2*old)
		next = flush(math.Copysign(max(math.Abs(next)-reach, 0), next))
		theta[j] = next
		rest[j] += share * (old - next)
		squares[j] += g * g
	}
}

// PrefetchRecords starts loading both ends of x[j·width:][:width] into the cache, for each j.
func PrefetchRecords[T any](x []T, width int, j []int32) {
	prefetchRecords((*byte)(unsafe.Pointer(unsafe.SliceData(x))), width*sizeOf[T](), j)
}

func prefetchRecordsGo(first *byte, size int, indices []int32) {}
