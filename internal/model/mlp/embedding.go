package mlp

import (
	"slices"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/data/table"
)

// An Embedding turns a number or a category into a few inputs of the first layer, by a matrix of weights.
//
// A category has a row of weights for each of its columns. A number has one for its scaled value, and
// one for each ramp, which rises by rampHeight from a knot to the next and is zero at the Center.
// Weight decay then pulls each ramp's slope to the common one, and silences a column that is of no use.
type Embedding struct {
	Column      int       // the first of X
	Knots       []float64 // nil for a category
	Rows, Width int
}

// rampHeight is part of the saved models' formula.
const rampHeight = 0.5

// A quad is the unit of an embedding's width. A number is one quad wide.
const quad = 4

func (e *Embedding) columns() int {
	if e.Knots != nil {
		return 1
	}
	return e.Rows
}

// sound reports whether a user's embedding can be evaluated. Its columns have these centers.
func (e *Embedding) sound(center []float64) bool {
	if e.Knots == nil {
		return e.Rows > 0 && e.Width%quad == 0 && !slices.ContainsFunc(center[:e.Rows], func(c float64) bool { return c != 0 })
	}
	return e.Rows >= 2 && e.Rows == len(e.Knots) && e.Width == quad && ascending(e.Knots) && table.FirstNonFinite(e.Knots) < 0
}

// A lookup is an Embedding prepared for the kernels.
type lookup struct {
	Embedding
	weights, input int // where it starts among all embeddings' weights, and among the first layer's inputs

	edges  []float64 // the knots that start a ramp, and infinities up to a whole octet
	slopes []float64 // one over each ramp's length
	// The Center lies this share of the way up the ramp that starts at that knot.
	centerKnot  int
	centerShare float64
}

// prepareLookups splits the embeddings into numbers and categories.
func (y *layout[T]) prepareLookups() {
	weights, input := 0, 0
	for _, e := range y.Embeddings {
		l := lookup{Embedding: e, weights: weights, input: input}
		weights += e.Rows * e.Width
		input += e.Width
		if e.Knots == nil {
			y.categories = append(y.categories, l)
			continue
		}
		for k, knot := range e.Knots[1:] {
			l.edges, l.slopes = append(l.edges, e.Knots[k]), append(l.slopes, 1/max(knot-e.Knots[k], leastSize))
		}
		for len(l.edges)%octet != 0 {
			l.edges = append(l.edges, infinity)
		}
		l.centerKnot, l.centerShare = l.locate(clamp(y.Center[e.Column], e.Knots[0], e.Knots[len(e.Knots)-1]))
		y.numbers = append(y.numbers, l)
	}
}

// locate returns the ramp that x is on, and how far up it. The knots must span x.
func (l *lookup) locate(x float64) (ramp int, share float64) {
	past := func(edge float64) (count int) { // set without a branch, which would be mispredicted half the time
		if edge <= x {
			count = 1
		}
		return count
	}
	for k := octet; k < len(l.edges); k += octet {
		ramp += octet * past(l.edges[k])
	}
	e := (*[octet]float64)(l.edges[ramp:])
	ramp += past(e[1]) + past(e[2]) + past(e[3]) + past(e[4]) + past(e[5]) + past(e[6]) + past(e[7])
	return ramp, (x - l.edges[ramp]) * l.slopes[ramp]
}

// An octet of edges is compared at once, as each step of a binary search would wait for the last.
const octet = 8

// clamp is faster than min and max, which heed NaNs and the sign of zero.
func clamp(x, low, high float64) float64 {
	if x < low {
		return low
	}
	if x > high {
		return high
	}
	return x
}

// A place is where a row's number lies.
type place[T constraints.Float] struct {
	knot         int32 // where its sums start, among all embeddings' weights
	share, value T     // of the way to the next knot; the scaled number
}

// A level is one quad of a category that a row has.
type level[T constraints.Float] struct {
	weights, input int32
	value          T
}

func quadAt[T any](x []T, at int) *[quad]T { return (*[quad]T)(x[at : at+quad]) }

// sumRamps fills sums, which is laid out as the embeddings' weights, with the total of
// each number's ramps at each of its knots. A row then costs the same for any number of knots.
func (y *layout[T]) sumRamps(sums, theta []T) {
	for n := range y.numbers {
		l := &y.numbers[n]
		ramps, at := theta[y.embedded+l.weights+quad:], sums[l.weights:][:l.Rows*quad]
		middle := quadAt(ramps, l.centerKnot*quad)
		var up, down [quad]T
		addQuad(&up, T(-rampHeight*l.centerShare), middle)
		down = up
		*quadAt(at, l.centerKnot*quad) = up
		for k := l.centerKnot; k < l.Rows-1; k++ {
			addQuad(&up, rampHeight, quadAt(ramps, k*quad))
			*quadAt(at, (k+1)*quad) = up
		}
		for k := l.centerKnot - 1; k >= 0; k-- {
			addQuad(&down, -rampHeight, quadAt(ramps, k*quad))
			*quadAt(at, k*quad) = down
		}
	}
}

// embed makes row r of the first layer's inputs from row i of x.
func (b *batch[T]) embed(x *table.Table, i, r int) {
	columns, values := x.Stored(i)
	inputs, weights := b.values[0][r*b.layers[0].inStride:][:b.layers[0].in], b.theta[b.embedded:]
	places, limit := b.places[r*len(b.numbers):][:len(b.numbers)], b.limit()
	for n := range places {
		l, v := &b.numbers[n], 0.0
		if x.Sparse == nil {
			v = values[l.Column]
		} else if k, stored := slices.BinarySearch(columns, int32(l.Column)); stored {
			v = values[k]
		}
		v = clamp(v, l.Knots[0], l.Knots[len(l.Knots)-1])
		ramp, share := l.locate(v)
		places[n] = place[T]{int32(l.weights + ramp*quad), T(share), T(clamp((v-b.Center[l.Column])*b.gain[l.Column], -limit, limit))}
	}
	for n, p := range places {
		l := &b.numbers[n]
		out, slope := quadAt(inputs, l.input), quadAt(weights, l.weights)
		below, above := quadAt(b.rampSums, int(p.knot)), quadAt(b.rampSums, int(p.knot)+quad)
		out[0] = p.value*slope[0] + below[0] + p.share*(above[0]-below[0])
		out[1] = p.value*slope[1] + below[1] + p.share*(above[1]-below[1])
		out[2] = p.value*slope[2] + below[2] + p.share*(above[2]-below[2])
		out[3] = p.value*slope[3] + below[3] + p.share*(above[3]-below[3])
	}

	levels, next := b.levels[r][:0], 0
	for n := range b.categories {
		l := &b.categories[n]
		clear(inputs[l.input:][:l.Width])
		if x.Sparse == nil {
			next = l.Column
		}
		for ; next < len(values); next++ {
			j := next
			if x.Sparse != nil {
				j = int(columns[next])
			}
			if j >= l.Column+l.Rows {
				break
			}
			for k := 0; k < l.Width && j >= l.Column && values[next] != 0; k += quad {
				value := T(clamp(values[next]*b.gain[j], -limit, limit))
				levels = append(levels, level[T]{int32(l.weights + (j-l.Column)*l.Width + k), int32(l.input + k), value})
			}
		}
	}
	for _, l := range levels {
		addQuad(quadAt(inputs, int(l.input)), l.value, quadAt(weights, int(l.weights)))
	}
	b.levels[r] = levels
}

func addQuad[T constraints.Float](sum *[quad]T, a T, x *[quad]T) {
	sum[0] += a * x[0]
	sum[1] += a * x[1]
	sum[2] += a * x[2]
	sum[3] += a * x[3]
}

// addEmbeddingGradient adds to grad the gradient in the embeddings' weights of the rows last run.
func (b *backprop[T]) addEmbeddingGradient(grad []T) {
	stride, atKnots := b.layers[0].inStride, sized(&b.knotDeltas, len(b.rampSums))
	for r := range b.count {
		deltas := b.inputDeltas[r*stride:][:stride]
		for n, p := range b.places[r*len(b.numbers):][:len(b.numbers)] {
			l := &b.numbers[n]
			delta := *quadAt(deltas, l.input)
			addQuad(quadAt(grad, l.weights), p.value, &delta)
			addQuad(quadAt(atKnots, int(p.knot)), 1-p.share, &delta)
			addQuad(quadAt(atKnots, int(p.knot)+quad), p.share, &delta)
		}
		for _, l := range b.levels[r] {
			addQuad(quadAt(grad, int(l.weights)), l.value, quadAt(deltas, int(l.input)))
		}
	}

	// This is the transpose of sumRamps.
	for n := range b.numbers {
		l := &b.numbers[n]
		at, ramps := atKnots[l.weights:][:l.Rows*quad], grad[l.weights+quad:]
		var above, below [quad]T
		for k := l.Rows - 1; k > l.centerKnot; k-- {
			addQuad(&above, 1, quadAt(at, k*quad))
			addQuad(quadAt(ramps, (k-1)*quad), rampHeight, &above)
		}
		for k := range l.centerKnot {
			addQuad(&below, 1, quadAt(at, k*quad))
			addQuad(quadAt(ramps, k*quad), -rampHeight, &below)
		}
		addQuad(&below, 1, quadAt(at, l.centerKnot*quad))
		addQuad(&below, 1, &above)
		addQuad(quadAt(ramps, l.centerKnot*quad), T(-rampHeight*l.centerShare), &below)
		clear(at)
	}
}
