package dataset

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// large is make, but asks for huge pages, as NumPy does. Faulting in a large
// result by small ones takes as long as parsing it.
func large[T any](n int) []T {
	const least = 4 << 20 // bytes; hold at least one whole huge page
	values := make([]T, n)
	if size := n * int(unsafe.Sizeof(*new(T))); size >= least {
		start := unsafe.Pointer(&values[0])
		unaligned := int(-uintptr(start) % uintptr(os.Getpagesize()))
		_ = unix.Madvise(unsafe.Slice((*byte)(start), size)[unaligned:], unix.MADV_HUGEPAGE) // only advice
	}
	return values
}
