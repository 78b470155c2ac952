//go:build !amd64 || purego

package simd

func detect() instructionSet { return portable }
