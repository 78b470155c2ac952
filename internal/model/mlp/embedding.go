package mlp

import (
	"math/bits"
	"slices"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/simd"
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

	low, high, center, gain float64 // a number's outer knots, its Center and 1/Scale
	ramps                   []ramp  // and some that start at infinity, as far as a search can reach

	// The knots' range is cut into equal bins. A search starts from the first ramp of a bin, with steps that halve.
	firstRamps  *[bins]int32
	binsPerUnit float64
	firstStep   int

	// The Center lies this share of the way up the ramp that starts at that knot.
	centerKnot  int
	centerShare float64
}

// A ramp starts at a knot. Its slope is one over its length.
type ramp struct{ start, slope float64 }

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
		l.low, l.high, l.center, l.gain = e.Knots[0], e.Knots[len(e.Knots)-1], y.Center[e.Column], y.gain[e.Column]
		l.prepareSearch()
		center := clamp(l.center, l.low, l.high)
		l.centerKnot = l.search(center)
		l.centerShare = l.ramps[l.centerKnot].share(center)
		y.numbers = append(y.numbers, l)
	}
}

// bins is enough that, without a long tail, none has more than one of the usual forty knots.
const bins = 128

func (l *lookup) bin(x float64) uint { return uint(int((x-l.low)*l.binsPerUnit)) % bins }

func (l *lookup) prepareSearch() {
	last := len(l.Knots) - 1
	l.firstRamps, l.binsPerUnit = new([bins]int32), (bins-1)/max(l.high-l.low, leastSize)
	var counts [bins]int32
	for _, knot := range l.Knots[1:last] {
		counts[l.bin(knot)]++
	}
	for b, count := range counts[:bins-1] {
		l.firstRamps[b+1] = l.firstRamps[b] + count
	}
	for k, knot := range l.Knots[:last] {
		l.ramps = append(l.ramps, ramp{knot, 1 / max(l.Knots[k+1]-knot, leastSize)})
	}
	reach := 1 << bits.Len32(uint32(slices.Max(counts[:])))
	l.firstStep, l.ramps = reach/2, append(l.ramps, slices.Repeat([]ramp{{start: infinity}}, reach)...)
}

// search returns the number of the ramp that x is on. The knots must span x.
func (l *lookup) search(x float64) int {
	k := int(l.firstRamps[l.bin(x)])
	for step := l.firstStep; step > 0; step >>= 1 {
		past := 0 // is set without a branch, which would be mispredicted half the time
		if l.ramps[k+step].start <= x {
			past = 1
		}
		k += step & -past
	}
	return k
}

// share returns how far x is up the ramp.
func (r ramp) share(x float64) float64 { return (x - r.start) * r.slope }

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

// newPlaces returns room for where the numbers of so many rows lie.
func (y *layout[T]) newPlaces(rows int) []simd.Numbers[T] {
	var inputs, weights []int32
	for _, l := range y.numbers {
		inputs, weights = append(inputs, int32(l.input)), append(weights, int32(l.weights))
	}
	n, places := len(y.numbers), make([]simd.Numbers[T], rows)
	knots, values, shares := make([]int32, rows*n), make([]T, rows*n), make([]T, rows*n)
	for r := range places {
		places[r] = simd.Numbers[T]{OutAt: inputs, SlopeAt: weights,
			SumAt: knots[r*n:][:n], Values: values[r*n:][:n], Shares: shares[r*n:][:n]}
	}
	return places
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
	inputs, weights := b.values[0][r*b.layers[0].inStride:][:b.layers[0].in], b.theta[b.embedded:]
	if b.categories != nil {
		clear(inputs)
	}
	b.locate(&b.places[r], x, i)
	b.places[r].Embed(inputs, weights, b.rampSums)
	b.levels[r] = b.appendLevels(b.levels[r][:0], x, i)
	for _, l := range b.levels[r] {
		addQuad(quadAt(inputs, int(l.input)), l.value, quadAt(weights, int(l.weights)))
	}
}

// locate finds the places of row i's numbers.
func (y *layout[T]) locate(p *simd.Numbers[T], x *table.Table, i int) {
	columns, stored := x.Stored(i)
	numbers, limit, next := y.numbers, y.limit(), 0
	knots, values, shares := p.SumAt[:len(numbers)], p.Values[:len(numbers)], p.Shares[:len(numbers)]
	for n := range numbers {
		l, v := &numbers[n], 0.0
		if x.Sparse == nil {
			v = stored[l.Column]
		} else {
			next = reaching(columns, next, l.Column)
			if next < len(columns) && int(columns[next]) == l.Column {
				v = stored[next]
			}
		}
		v = clamp(v, l.low, l.high)
		values[n] = T(clamp((v-l.center)*l.gain, -limit, limit))
		k := l.search(v)
		knots[n], shares[n] = int32(l.weights+k*quad), T(l.ramps[k].share(v))
	}
}

// appendLevels appends those of row i.
func (y *layout[T]) appendLevels(levels []level[T], x *table.Table, i int) []level[T] {
	columns, values := x.Stored(i)
	from, to, limit := 0, 0, y.limit() // a category's part of the values
	for n := range y.categories {
		l := &y.categories[n]
		if x.Sparse == nil {
			from, to = l.Column, l.Column+l.Rows
		} else {
			from = reaching(columns, to, l.Column)
			to = reaching(columns, from, l.Column+l.Rows)
		}
		for at, v := range values[from:to] {
			if v == 0 {
				continue
			}
			j := from + at
			if x.Sparse != nil {
				j = int(columns[j])
			}
			value := T(clamp(v*y.gain[j], -limit, limit))
			for k := 0; k < l.Width; k += quad {
				levels = append(levels, level[T]{int32(l.weights + (j-l.Column)*l.Width + k), int32(l.input + k), value})
			}
		}
	}
	return levels
}

// reaching returns the first index, from that one on, at which the columns have reached j.
func reaching(columns []int32, from, j int) int {
	for from < len(columns) && int(columns[from]) < j {
		from++
	}
	return from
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
		b.places[r].AddGradient(deltas, grad, atKnots)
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
