package simd

import (
	"testing"

	"golang.org/x/exp/constraints"
)

func TestEmbed(t *testing.T) { eachVariant(t, testEmbed[float32], testEmbed[float64]) }

func testEmbed[T constraints.Float](t *testing.T) {
	for _, run := range []func(*Numbers[T], []T, []T, []T){(*Numbers[T]).Embed, (*Numbers[T]).AddGradient} {
		checkTwin(t, 5, func(v [][]T) {
			size := len(v[0])
			n := Numbers[T]{Values: v[3][:size/8], Shares: v[4][:size/8]}
			Scale(0.5, n.Shares)
			for k := range size / 8 { // the places reach both ends
				n.OutAt, n.SlopeAt = append(n.OutAt, int32(4*k)), append(n.SlopeAt, int32(size-4-4*k))
				n.SumAt = append(n.SumAt, int32(size-8-4*k))
			}
			run(&n, v[0], v[1], v[2])
		})
	}
}
