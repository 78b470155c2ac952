//go:build !purego

package simd

// neon stands here where avx2 does on amd64. Its vectors, which are pairs of registers, are as wide and as many.
const neon = avx2

// Go itself needs NEON on arm64, so there is nothing to ask.
func detect() instructionSet { return neon }
