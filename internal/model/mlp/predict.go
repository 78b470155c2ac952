package mlp

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"golang.org/x/exp/constraints"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/loss"
)

// A Predictor evaluates a Net at one θ, on rows that it checks. It is safe for concurrent use.
type Predictor interface {
	// Predict returns, for each row of x, the label or the response; or else the
	// probability of each class.
	Predict(x mat.Matrix, want Answer) ([]float64, error)

	// PredictRow returns the label or the response of one row, and can store its
	// probabilities in dst. It does not allocate.
	PredictRow(dst, x []float64, want Answer) (float64, error)
}

// An Answer says what is asked of a Predictor.
type Answer struct {
	Probabilities bool
	Responses     bool      // all of a regression's, which may have several
	Offset        []float64 // if set, is added to each row's linear predictors
	Threshold     float64   // if set, the least probability at which the second of two classes is the label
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
	packed, rampSums := make([]T, p.size), make([]T, p.size-p.embedded)
	pack(p.layout, 0, packed, theta)
	p.sumRamps(rampSums, packed)
	p.idle.New = func() any { return &batch[T]{layout: p.layout, theta: packed, rampSums: rampSums} }
	return p
}

const (
	predictRows  = 96             // are predicted at once
	parallelWork = 100 * taskWork // multiply-adds repay starting the workers
)

func (p *predictor[T]) Predict(x mat.Matrix, want Answer) ([]float64, error) {
	t := table.Of(x)
	if t.Rows == 0 {
		return nil, errors.New("sgd: x has no rows")
	}
	if err := p.check(t.Cols, want); err != nil {
		return nil, err
	}
	if err := t.CheckFinite("x"); err != nil {
		return nil, err
	}
	width := 1
	if want.Probabilities || want.Responses {
		width = p.outputs()
	}
	dst := make([]float64, t.Rows*width)
	var pool *parallel.Pool
	if float64(t.Rows)*float64(p.size) > parallelWork {
		pool = parallel.New(0)
		defer pool.Close()
	}
	pool.Run((t.Rows+predictRows-1)/predictRows, func(task, _ int) {
		b := p.idle.Get().(*batch[T])
		first := task * predictRows
		rows := min(predictRows, t.Rows-first)
		b.evaluate(&t, first, rows)
		for r := range rows {
			out, offset := dst[(first+r)*width:][:width], 0.0
			if want.Offset != nil {
				offset = want.Offset[first+r]
			}
			switch {
			case p.Classes == nil:
				b.responses(out, r, offset)
			case want.Probabilities:
				b.probabilities(out, r)
			default:
				out[0] = b.label(r, want.Threshold)
			}
		}
		p.idle.Put(b)
	})
	if i := table.FirstNonFinite(dst); i >= 0 {
		return nil, fmt.Errorf("sgd: row %d of x (counted from 0) %s", i/width, overflows)
	}
	return dst, nil
}

func (p *predictor[T]) PredictRow(dst, x []float64, want Answer) (float64, error) {
	if err := p.check(len(x), want); err != nil {
		return 0, err
	}
	if want.Probabilities && len(dst) != len(p.Classes) {
		return 0, fmt.Errorf("sgd: dst has room for %d probabilities, but the model has %d classes", len(dst), len(p.Classes))
	}
	if j := table.FirstNonFinite(x); j >= 0 {
		return 0, fmt.Errorf("sgd: x has %v in column %d (counted from 0)", x[j], j)
	}
	b := p.idle.Get().(*batch[T])
	b.evaluate(&table.Table{Rows: 1, Cols: len(x), Data: x}, 0, 1)
	var prediction [1]float64
	if p.Classes == nil {
		b.responses(prediction[:], 0, 0)
	} else {
		prediction[0] = b.label(0, want.Threshold)
	}
	if want.Probabilities {
		b.probabilities(dst, 0)
	}
	p.idle.Put(b)
	if !table.Finite(prediction[0]) {
		return 0, errors.New("sgd: x " + overflows)
	}
	return prediction[0], nil
}

const overflows = "is so far from the training data that the network overflows"

// check reports whether the net can answer for rows of that many columns.
func (p *predictor[T]) check(columns int, want Answer) error {
	switch {
	case want.Probabilities && p.Classes == nil:
		return errors.New("sgd: a regression gives no probabilities; set Network.Classify")
	case want.Responses && p.Classes != nil:
		return errors.New("sgd: a classifier gives no responses; use Predict or Probabilities")
	case !want.Responses && p.Classes == nil && p.outputs() > 1:
		return fmt.Errorf("sgd: the model has %d responses; use PredictResponses", p.outputs())
	case columns != len(p.Scale):
		return fmt.Errorf("sgd: the rows have %d columns, but the model has %d", columns, len(p.Scale))
	}
	return class.CheckThreshold(want.Threshold, p.Classes, true)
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

// responses stores those of row r in dst.
func (b *batch[T]) responses(dst []float64, r int, offset float64) {
	for k, output := range b.output(r) {
		dst[k] = b.TargetCenter[k] + b.TargetScale[k]*float64(output) + offset
		if b.Link == loss.Log {
			dst[k] = math.Exp(dst[k])
		}
	}
}

// label returns that of row r, or NaN after an overflow.
func (b *batch[T]) label(r int, threshold float64) float64 {
	out := b.output(r)
	if !table.Finite(float64(slices.Max(out))) {
		return math.NaN()
	}
	if threshold != 0 {
		var pair [2]float64
		b.probabilities(pair[:], r)
		return class.Decide(b.Classes, pair[1], threshold)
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
