package dataset

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// zeros is make for a result. It asks for huge pages, as getting small ones from the system takes as long as parsing a file.
func zeros[T any](n int) []T {
	const hugePage = 2 << 20
	values := make([]T, n)
	if size := uintptr(n) * unsafe.Sizeof(*new(T)); size >= 2*hugePage {
		unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), size), unix.MADV_HUGEPAGE) // a refusal costs only time
	}
	return values
}
