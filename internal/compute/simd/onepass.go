package simd

import (
	"math"
	"unsafe"
)

// centreGo sets u to x − centre, and returns Σ (u·scale)⁴, which is mostly its largest term if any is large.
func centreGo(u, x, centre, scale []float64) (sum float64) {
	for j := range u {
		u[j] = x[j] - centre[j]
		scaled := u[j] * scale[j]
		sum += scaled * scaled * (scaled * scaled)
	}
	return sum
}

// tallyGo counts each x that is not zero, adds its u to sum and u² to squares, and widens [low, high] to hold it.
func tallyGo(x, u, count, sum, squares, low, high []float64) {
	for j, x := range x {
		if x != 0 {
			count[j]++
			sum[j] += u[j]
			squares[j] += u[j] * u[j]
			low[j], high[j] = min(low[j], x), max(high[j], x)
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
