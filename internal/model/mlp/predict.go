package mlp

import (
	"math"
	"slices"
	"sync"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/table"
)

// A Predictor evaluates a Net at one θ. It is safe for concurrent use.
type Predictor interface {
	// Predict stores, for each row of x, the label or the response; or else the
	// probability of each class. It returns the first row whose outputs are not finite, or -1.
	Predict(dst []float64, x *table.Table, probabilities bool) int

	// PredictRow is Predict for one row, and does not allocate. It returns the
	// label or the response, and fills probabilities unless that is nil.
	PredictRow(probabilities, x []float64) (prediction float64, ok bool)
}

// Predictor returns the Net with the parameters theta.
func (n *Net) Predictor(theta []float64) Predictor {
	if n.Float64 {
		return newPredictor[float64](n, theta)
	}
	return newPredictor[float32](n, theta)
}

type predictor[T constraints.Float] struct {
	*layout[T]
	idle sync.Pool // of batches
}

func newPredictor[T constraints.Float](net *Net, theta []float64) *predictor[T] {
	p := &predictor[T]{layout: newLayout[T](net)}
	packed := make([]T, p.size)
	pack(p.layers, packed, theta)
	p.idle.New = func() any { return &batch[T]{layout: p.layout, theta: packed} }
	return p
}

// predictRows is how many rows are predicted at once.
const predictRows = 96

func (p *predictor[T]) Predict(dst []float64, x *table.Table, probabilities bool) int {
	var pool *parallel.Pool
	if float64(x.Rows)*float64(p.size) > 100*taskWork {
		pool = parallel.New(0)
		defer pool.Close()
	}
	width := len(dst) / x.Rows
	pool.Run((x.Rows+predictRows-1)/predictRows, func(task, _ int) {
		b, first := p.idle.Get().(*batch[T]), task*predictRows
		rows := min(predictRows, x.Rows-first)
		b.evaluate(x, first, rows)
		for r := range rows {
			if out := dst[(first+r)*width:][:width]; probabilities {
				b.probabilities(out, r)
			} else {
				out[0] = b.prediction(r)
			}
		}
		p.idle.Put(b)
	})
	if i := table.FirstNonFinite(dst); i >= 0 {
		return i / width
	}
	return -1
}

func (p *predictor[T]) PredictRow(probabilities, x []float64) (float64, bool) {
	b := p.idle.Get().(*batch[T])
	b.evaluate(&table.Table{Rows: 1, Cols: len(x), Data: x}, 0, 1)
	prediction := b.prediction(0)
	if probabilities != nil {
		b.probabilities(probabilities, 0)
	}
	p.idle.Put(b)
	return prediction, math.Abs(prediction) <= math.MaxFloat64
}

// evaluate takes some rows of x, from first on, through the net.
func (b *batch[T]) evaluate(x *table.Table, first, rows int) {
	b.reserve(x, rows)
	for r := range sized(&b.listed, rows) {
		b.listed[r] = first + r
	}
	b.load(x, b.listed[:rows], 0, rows)
	for l := range b.layers {
		b.forward(l, 0, rows)
	}
}

// output returns the net's outputs for row r.
func (b *batch[T]) output(r int) []T {
	last := &b.layers[len(b.layers)-1]
	return b.values[len(b.layers)][r*last.stride:][:last.out]
}

// prediction returns the label or the response of row r, or NaN after an overflow.
func (b *batch[T]) prediction(r int) float64 {
	out := b.output(r)
	if b.Classes == nil {
		return b.TargetCenter + b.TargetScale*float64(out[0])
	}
	if top := slices.Max(out); top-top != 0 {
		return math.NaN()
	}
	return class.Best(b.Classes, out)
}

func (b *batch[T]) probabilities(dst []float64, r int) {
	out := b.output(r)
	top, total := float64(slices.Max(out)), 0.0
	for k, v := range out {
		dst[k] = float64(v) - top
	}
	simd.Exp(dst, dst)
	for _, v := range dst {
		total += v
	}
	simd.Scale(1/total, dst)
}
