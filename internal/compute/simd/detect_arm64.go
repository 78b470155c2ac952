//go:build !purego

package simd

// Go itself needs NEON on arm64, so there is nothing to ask.
func detect() instructionSet { return neon }
