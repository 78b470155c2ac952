package mlp

import (
	"iter"
	"slices"
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A layer is a matrix of in+1 rows. The last holds the biases, and meets an
// input that is always 1.
type layer struct {
	in, out  int
	width    int // out, rounded up to whole vectors
	stride   int // between rows of the weights, and of the layer's outputs
	inStride int // between rows of its inputs
	offset   int // of the weights in the padded θ
}

// isVector reports whether the layer is a single output, whose weights lie side by side.
func (l *layer) isVector() bool { return l.stride == 1 }

// A layout is a Net prepared for the kernels of one precision. It never changes.
type layout[T constraints.Float] struct {
	*Net
	layers  []layer
	vector  int       // elements in half a cache line
	size    int       // the length of the padded θ
	middle  int       // where the second half of the first layer's inputs starts; 0 if it is not halved
	bare    bool      // the padded θ leaves out the first layer
	gain    []float64 // 1/Scale
	centred []int32   // the used columns whose Center is not zero
	sources []source  // for each column

	embedded            int // where the embeddings' weights start in the padded θ; they come last
	numbers, categories []lookup
}

const cacheLine = 64

// A first layer with fewer inputs or units than these does not repay being halved.
const leastHalvedInputs, leastHalvedUnits = 128, 64

func newLayout[T constraints.Float](net *Net) *layout[T] {
	line := cacheLine / int(unsafe.Sizeof(T(0)))
	// Long rows span an odd number of cache lines, so that a column does not
	// crowd into a few sets of the cache. Checkpoints depend on this padding.
	stride := func(n int) int {
		if n <= 4*line {
			return roundUp(n, line/2)
		}
		return (roundUp(n, line)/line | 1) * line
	}
	y := &layout[T]{Net: net, vector: line / 2}
	for l, out := range net.Sizes[1:] {
		in := net.Sizes[l]
		next := layer{in: in, out: out, width: roundUp(out, line/2), offset: y.size}
		next.inStride, next.stride = stride(in+1), stride(out+1)
		if l > 0 && l == len(net.Sizes)-2 && out == 1 {
			next.width, next.stride = 1, 1
		}
		y.layers = append(y.layers, next)
		y.size += roundUp(max((in+1)*next.stride, next.inStride), line)
	}
	direct := net.Used == nil && net.Embeddings == nil
	if first := y.layers[0]; direct && len(y.layers) > 1 && first.in >= leastHalvedInputs && first.out >= leastHalvedUnits {
		y.middle = roundUp(first.in/2, line)
	}
	y.embedded = y.size
	y.size += net.offset(0)
	y.prepareColumns()
	y.prepareLookups()
	return y
}

// newBareLayout is newLayout for a θ that is kept elsewhere. Rows that are always sparse need little of its first layer.
func newBareLayout[T constraints.Float](net *Net) *layout[T] {
	y := newLayout[T](net)
	y.bare = net.Used != nil && len(y.layers) > 1
	if y.bare {
		first := y.layers[1].offset
		for l := range y.layers[1:] {
			y.layers[1+l].offset -= first
		}
		y.size, y.embedded = y.size-first, y.embedded-first
	}
	return y
}

func (y *layout[T]) prepareColumns() {
	y.gain, y.sources = make([]float64, len(y.Scale)), make([]source, len(y.Scale))
	for j, scale := range y.Scale {
		y.gain[j] = 1 / scale
		y.sources[j] = source{y.Center[j], y.gain[j], int32(j)}
		if y.Used != nil {
			y.sources[j].input = -1
		}
	}
	for input, j := range y.Used {
		y.sources[j].input = int32(input)
	}
	for j, s := range y.sources {
		if s.center != 0 && s.input >= 0 {
			y.centred = append(y.centred, int32(j))
		}
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// A tile is some rows of a layer's weights, few enough to stay in the cache.
type tile struct {
	layer, lo, hi int
	start, end    int // in the padded θ
}

// embeddingLayer is the layer of the one tile that holds all embeddings.
const embeddingLayer = -1

func (y *layout[T]) tile(l, lo, hi int) tile {
	layer := &y.layers[l]
	return tile{l, lo, hi, layer.offset + lo*layer.stride, layer.offset + hi*layer.stride}
}

// cut returns tiles that cover θ, and that so many workers can share evenly.
// Those of a halved layer come from each half in turn.
func (y *layout[T]) cut(workers int) (tiles []tile) {
	if y.Embeddings != nil {
		tiles = append(tiles, tile{layer: embeddingLayer, start: y.embedded, end: y.size})
	}
	for l, layer := range y.layers {
		switch rows := layer.in + 1; {
		case layer.isVector():
			tiles = append(tiles, y.tile(l, 0, roundUp(rows, y.vector))) // what lies past the bias reaches only padding
		case l == 0 && y.middle > 0 && workers > 1:
			first, second := y.cutRows(l, 0, y.middle, (workers+1)/2), y.cutRows(l, y.middle, rows, (workers+1)/2)
			for len(first) > 0 && len(second) > 0 {
				tiles = append(tiles, first[0], second[0])
				first, second = first[1:], second[1:]
			}
			tiles = slices.Concat(tiles, first, second)
		default:
			tiles = append(tiles, y.cutRows(l, 0, rows, workers)...)
		}
	}
	return tiles
}

func (y *layout[T]) cutRows(l, from, to, workers int) (tiles []tile) {
	const (
		size      = 12 << 10 // elements
		leastRows = 24       // fewer would not repay reading the deltas
		unit      = 6        // rows in a register tile
	)
	count := 1 + (to-from-1)/max(size/y.layers[l].stride, leastRows)
	if count > 1 {
		count = roundUp(count, workers)
	}
	step := max(roundUp(1+(to-from-1)/count, unit), leastRows)
	for lo := from; lo < to; lo += step {
		tiles = append(tiles, y.tile(l, lo, min(lo+step, to)))
	}
	return tiles
}

// pairs yields each row of weights in a plain θ and in a padded one, from layer l on. The embeddings are part of layer 0.
func pairs[T, P constraints.Float](y *layout[T], l int, plain []float64, padded []P) iter.Seq2[[]float64, []P] {
	return func(yield func([]float64, []P) bool) {
		rest := plain[y.offset(l):]
		if l == 0 && !yield(plain[:y.offset(0)], padded[y.embedded:y.size]) {
			return
		}
		for _, layer := range y.layers[l:] {
			for i := range layer.in + 1 {
				if !yield(rest[:layer.out], padded[layer.offset+i*layer.stride:][:layer.out]) {
					return
				}
				rest = rest[layer.out:]
			}
		}
	}
}

func pack[T, P constraints.Float](y *layout[T], l int, dst []P, theta []float64) {
	for plain, padded := range pairs(y, l, theta, dst) {
		simd.Convert(padded, plain)
	}
}

func unpack[T, P constraints.Float](y *layout[T], l int, dst []float64, theta []P) {
	for plain, padded := range pairs(y, l, dst, theta) {
		simd.Convert(plain, padded)
	}
}
