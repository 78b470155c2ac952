//go:build !linux

package dataset

func large[T any](n int) []T { return make([]T, n) }
