package simd

import "unsafe"

// Prefetch starts loading all of x into the cache.
func Prefetch[T any](x []T) {
	prefetch((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*sizeOf[T]())
}

func prefetchGo(*byte, int) {}
