//go:build !linux

package dataset

func zeros[T any](n int) []T { return make([]T, n) }
