//go:build unix

package simd

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guarded copies x to where a step past its end, or else before its start, faults.
func guarded[T any](t *testing.T, x []T, atEnd bool) []T {
	page, size := os.Getpagesize(), len(x)*sizeOf[T]()
	inner := (size/page + 1) * page
	memory, err := unix.Mmap(-1, 0, inner+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Munmap(memory) })
	if err := unix.Mprotect(memory[page:page+inner], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	start := page
	if atEnd {
		start += inner - size
	}
	y := unsafe.Slice((*T)(unsafe.Pointer(&memory[start])), len(x))
	copy(y, x)
	return y
}
