// Package simd holds the vector kernels. Each has assembly for AVX2 with FMA, AVX-512 and NEON,
// written by the program in gen and chosen at run time, and a portable twin whose name ends in Go.
// The twin's declaration is the kernel's. Where a kernel is exported, gen writes that function, with the
// twin's comment and the checks of lengths. The twins serve on other CPUs and under the purego build tag.
// GODEBUG=cpu.avx512f=off turns AVX-512 off, and GODEBUG=cpu.avx2=off all of x86's assembly.
//
// A kernel works on as many elements as its first slice has, and panics if another is shorter.
// An element's result does not depend on its position in the slice.
package simd

import "unsafe"

//go:generate go run -C gen .

// An instructionSet names the variants of the kernels. Each implies those before it.
type instructionSet uint8

const (
	portable instructionSet = iota
	avx2
	avx512
)

// active is the set in use. Only Limit and tests change it.
var active = detect()

// Sets is the number of instruction sets.
const Sets = int(avx512) + 1

// Set returns the number of the one in use. Any with a lower number can be used too.
func Set() int { return int(active) }

// Limit keeps the process to that set from now on. If that is a change, no kernel may be running.
func Limit(set int) {
	if set < Set() {
		active = instructionSet(set)
	}
}

func sizeOf[T any]() int {
	var x T
	return int(unsafe.Sizeof(x))
}
