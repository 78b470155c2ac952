package simd

import "golang.org/x/exp/constraints"

// Numbers are each embedded in four elements of out, from four of slopes and eight of sums:
//
//	out = value·slope + below + share·(above − below)
//
// Nothing checks that their places are within those three.
type Numbers[T constraints.Float] struct {
	OutAt, SlopeAt, SumAt []int32 // where each one's elements start; above follows below
	Values, Shares        []T
}

// Embed sets their elements of out.
func (n *Numbers[T]) Embed(out, slopes, sums []T) {
	embed(out, slopes, sums, n.Values, n.Shares, n.OutAt, n.SlopeAt, n.SumAt)
}

// AddGradient is the transpose of Embed. It adds to slopes and sums what the gradient in out implies for them.
func (n *Numbers[T]) AddGradient(out, slopes, sums []T) {
	addEmbedGradient(out, slopes, sums, n.Values, n.Shares, n.OutAt, n.SlopeAt, n.SumAt)
}

func embedGo[T constraints.Float](out, slopes, sums, values, shares []T, outAt, slopeAt, sumAt []int32) {
	for k, value := range values {
		out, slope, sum := (*[4]T)(out[outAt[k]:]), (*[4]T)(slopes[slopeAt[k]:]), (*[8]T)(sums[sumAt[k]:])
		for j := range out {
			out[j] = value*slope[j] + sum[j] + shares[k]*(sum[4+j]-sum[j])
		}
	}
}

func addEmbedGradientGo[T constraints.Float](out, slopes, sums, values, shares []T, outAt, slopeAt, sumAt []int32) {
	for k, value := range values {
		slope, sum := (*[4]T)(slopes[slopeAt[k]:]), (*[8]T)(sums[sumAt[k]:])
		for j, delta := range (*[4]T)(out[outAt[k]:]) {
			slope[j] += value * delta
			sum[j] += (1 - shares[k]) * delta
			sum[4+j] += shares[k] * delta
		}
	}
}
