package mlp

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/exp/constraints"
	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// A Problem is a Net with the rows that it learns from. Once its fields are set
// it is safe for concurrent use.
type Problem struct {
	*Net
	HiddenL2, OutputL2 float64
	Dropout            float64
	ExactOutput        bool
	Loss               Loss // nil for classes, and for the squared error
	HasOffset          bool // on some rank
	Discounted         int  // the wild rows of all ranks that have lost weight, or that a stream has clipped

	total            int     // the rows of all ranks
	weightScale      float64 // multiplies the rows' weights
	x, y             table.Table
	weights, offsets []float64
	subset           []int // if set, the rows that count
	wild             []int // the rows whose target or exposure is wild
	sharded          bool  // they are one rank's
	streamed         bool  // the rows change between steps

	// In trials: the rows that have weight and are not copies, and how often each of those occurs on average.
	distinct int
	repeats  float64

	power    []float64 // the mean square of each scaled column, if measure was called
	prior    []float64 // if set, is added to a classifier's outputs
	lossUnit []float64 // divides each response's Loss
	kurtosis float64   // of the slopes of a regression's loss, if heedsTails

	idle32, idle64 sync.Pool // of backprops
}

// Size returns the number of rows.
func (p *Problem) Size() int {
	if p.subset != nil {
		return len(p.subset)
	}
	return p.y.Rows
}

func (p *Problem) weight(i int) float64 {
	if p.weights == nil {
		return p.weightScale
	}
	return p.weightScale * p.weights[i]
}

// on returns a copy of the problem, on those of its rows unless they are nil. It shares the data.
func (p *Problem) on(rows []int) *Problem {
	return &Problem{
		Net: p.Net, HiddenL2: p.HiddenL2, OutputL2: p.OutputL2, Dropout: p.Dropout, Loss: p.Loss, HasOffset: p.HasOffset,
		total: cmp.Or(len(rows), p.total), weightScale: p.weightScale, x: p.x, y: p.y, weights: p.weights, offsets: p.offsets,
		subset: rows, wild: p.wild, Discounted: p.Discounted, sharded: p.sharded, streamed: p.streamed,
		power: p.power, prior: p.prior, lossUnit: p.lossUnit, kurtosis: p.kurtosis,
	}
}

// inputs returns the number of columns that vary, and their total power: about how many inputs a row has.
func (p *Problem) inputs() (used int, power float64) {
	if p.Embeddings != nil {
		return len(p.Embeddings), float64(len(p.Embeddings))
	}
	if p.power == nil && p.Used != nil { // a warm start, whose rows have few of them
		return len(p.Used), 1
	}
	if p.power == nil {
		return p.Sizes[0], float64(p.Sizes[0])
	}
	return floats.Count(func(v float64) bool { return v > 0 }, p.power), floats.Sum(p.power)
}

// rowCost returns roughly how many multiply-adds take as long as training on one row.
func (p *Problem) rowCost(batch int) float64 {
	const perWeight, perUnit, perEmbedding, perRow, perStep = 2.5, 40, 700, 500, 20_000
	read, updated := p.Dim()-p.offset(0), p.Dim()
	if used, _ := p.inputs(); newLayout[float32](p.Net).isSparse(&p.x) {
		read -= (p.Sizes[0] - sparseWork*valuesPerRow(&p.x)) * p.Sizes[1]
		updated -= (p.Sizes[0] - min(used, 2*batch*valuesPerRow(&p.x))) * p.Sizes[1]
	}
	row := perWeight*float64(read) + perEmbedding*float64(len(p.Embeddings)) + perRow
	for _, units := range p.Sizes[1:] {
		row += perUnit * float64(units)
	}
	return row + (updateWork*float64(updated)+perStep)/float64(batch)
}

// updateWork is how many multiply-adds take as long as the update of one weight.
const updateWork = 24

// L2 returns the penalty on the weights of layer l.
func (p *Problem) L2(l int) float64 {
	if l == len(p.Sizes)-2 {
		return p.OutputL2
	}
	return p.HiddenL2
}

// AddGradient adds the gradients of the rows to grad, unless it is nil, and
// returns the sum of their losses. A key of 0 turns dropout off.
func (p *Problem) AddGradient(grad, theta []float64, rows []int, key uint64, exact bool) float64 {
	if exact || p.Float64 {
		return addGradient[float64](p, &p.idle64, grad, theta, rows, key)
	}
	return addGradient[float32](p, &p.idle32, grad, theta, rows, key)
}

func addGradient[T constraints.Float](p *Problem, idle *sync.Pool, grad, theta []float64, rows []int, key uint64) float64 {
	b, ok := idle.Get().(*backprop[T])
	if !ok {
		b = newBackprop(p, newBareLayout[T](p.Net), nil)
	}
	packed, units := 0, p.Sizes[1] // the first layer that is packed whole
	if b.isSparse(&p.x) {
		packed = 1
		b.onNew = func(inputs []int32) {
			if b.bare {
				b.gathered = append(b.gathered, make([]T, len(inputs)*b.layers[0].width)...)
			}
			for _, input := range inputs {
				weights, _ := b.weightsOf(input)
				simd.Convert(weights[:units], theta[int(input)*units:])
			}
		}
	}
	pack(b.layout, packed, b.theta, theta)
	b.key, b.factor = key, 1
	b.lossOnly = grad == nil
	loss := 0.0
	for piece := range slices.Chunk(rows, maxRows) {
		loss += b.run(piece, len(piece))
		if grad != nil {
			b.accumulate()
		} else if b.bare {
			b.forget()
		}
	}
	if grad != nil && len(rows) > 0 {
		for plain, padded := range pairs(b.layout, packed, grad, b.sum) {
			b.drain(plain, padded)
		}
		for _, input := range b.touched.list {
			b.drain(grad[int(input)*units:][:units], b.sparseGradient(input))
		}
	}
	b.forget()
	b.onNew = nil
	idle.Put(b)
	return loss
}

// drain adds sum to grad, and clears it.
func (b *backprop[T]) drain(grad []float64, sum []T) {
	wide := sized(&b.wide, len(grad))
	simd.Convert(wide, sum)
	simd.Axpy(1, wide, grad)
	clear(sum)
}

// Start returns random weights under which each layer passes on about as much
// variance as it gets. The weights of an input that never varies are zero.
// It must follow Design.
func (p *Problem) Start(seed uint64) []float64 {
	random := rand.New(rand.NewPCG(seed, 0x6d6c70))
	theta := make([]float64, p.Dim())
	draw := func(w []float64, fanIn float64) {
		limit := math.Sqrt(3 / max(fanIn, 1))
		for k := range w {
			w[k] = limit * (2*random.Float64() - 1)
		}
	}
	rest := theta
	for _, e := range p.Embeddings { // a number starts as a straight line
		for k := range e.columns() {
			if p.power[e.Column+k] > 0 {
				draw(rest[k*e.Width:][:e.Width], 1)
			}
		}
		rest = rest[e.Rows*e.Width:]
	}
	for l, out := range p.Sizes[1:] {
		fanIn, scaled := float64(p.Sizes[l]), l == 0 && p.Embeddings == nil
		if scaled {
			fanIn = floats.Sum(p.power)
		}
		weights, bias := p.Layer(theta, l)
		for i := range p.Sizes[l] {
			if !scaled || p.Used != nil || p.power[i] > 0 {
				draw(weights[i*out:][:out], fanIn)
			}
		}
		if l == 0 {
			draw(bias, fanIn) // spreads the units' bends over the data, which matters with few inputs
		}
	}
	return theta
}
