//go:build !unix

package simd

import (
	"slices"
	"testing"
)

// guarded copies x. There are no guard pages here.
func guarded[T any](_ *testing.T, x []T, _ bool) []T { return slices.Clone(x) }
