package simd

import "unsafe"

// Prefetch starts loading all of x into the cache.
func Prefetch[T any](x []T) {
	prefetch((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*int(unsafe.Sizeof(x[0])))
}

func prefetchGo(*byte, int) {}
