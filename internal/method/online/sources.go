package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/stream"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A Table is the part of a model's Source that checks and holds rows of data.
type Table struct {
	Columns int // of a chunk, if Rows may have fewer
	Rows    stream.Rows
	Classes []float64
	Offered input.Data
}

func (s *Table) width() int { return cmp.Or(s.Columns, s.Rows.Cols) }

// largestValue keeps the square of a gradient finite.
const largestValue = 1e60

// Offer checks a chunk, and makes it the one to hold rows from.
func (s *Table) Offer(ctx context.Context, chunk input.Data) error {
	const pollRows = 1024
	x := &chunk.X
	if x.Cols != s.width() {
		return fmt.Errorf("sgd: the chunk has %d columns, but the stream has %d", x.Cols, s.width())
	}
	if s.Classes != nil {
		if i := class.FirstUnknown(s.Classes, chunk.Y); i >= 0 {
			return fmt.Errorf("sgd: row %d has the label %v, which is not among the stream's classes", i, chunk.Y[i])
		}
	}
	for i, y := range chunk.Y {
		if i%pollRows == pollRows-1 && ctx.Err() != nil {
			return ctx.Err()
		}
		if s.Classes == nil && math.Abs(y) > largestValue {
			return fmt.Errorf("sgd: Data.Y has %v in row %d (counted from 0); a stream takes sizes up to %v", y, i, largestValue)
		}
		if _, values := x.Stored(i); !(simd.Dot(values, values) <= largestValue*largestValue) { // the quickest way to clear a row
			if err := checkSizes(*x, i); err != nil {
				return err
			}
		}
	}
	s.Offered = chunk
	return nil
}

func checkSizes(x table.Table, i int) error {
	for j, v := range x.NonZeros(i) {
		if !(math.Abs(v) <= largestValue) {
			return fmt.Errorf("sgd: Data.X has %v in row %d, column %d (counted from 0); a stream takes sizes up to %v",
				v, i, j, largestValue)
		}
	}
	return nil
}

// Hold implements Source.
func (s *Table) Hold(from, to int) {
	d := &s.Offered
	for i := from; i < to; i++ {
		weight, offset := 1.0, 0.0
		if d.Weights != nil {
			weight = d.Weights[i]
		}
		if d.Offset != nil {
			offset = d.Offset[i]
		}
		s.Rows.Append(&d.X, i, d.Y[i], weight, offset)
	}
	if to == d.X.Rows {
		s.Offered = input.Data{}
	}
}

// Release implements Source.
func (s *Table) Release() { s.Rows.Clear() }

// Identify implements Source.
func (s *Table) Identify(id loop.Identity) {
	id.Fact("number of columns", s.width())
	id.Fact("model's classes", s.Classes)
}

// Terms is the Source of a user's objective, and the objective of its held terms.
type Terms struct {
	start, scratch []float64

	offered  objective.Terms
	held     []term
	lastLoss float64 // of the last held term, at the start
}

type term struct {
	objective.Terms
	i int
}

// NewTerms returns a source, which keeps the start.
func NewTerms(start []float64) *Terms {
	return &Terms{start: start, scratch: make([]float64, len(start))}
}

// loss returns a term's loss at the start.
func (s *Terms) loss(t term) float64 { return t.AddGradient(s.scratch, s.start, t.i) }

// Offer checks a chunk, and makes it the one to hold rows from.
func (s *Terms) Offer(ctx context.Context, chunk objective.Terms) error {
	const pollRows = 16
	if s.changed() {
		return errors.New("sgd: an earlier chunk changed while its rows were waiting for a batch; give each chunk memory of its own")
	}
	for i := range chunk.Size() {
		if i%pollRows == pollRows-1 && ctx.Err() != nil {
			return ctx.Err()
		}
		if loss := s.loss(term{chunk, i}); !table.Finite(loss) {
			return fmt.Errorf("sgd: row %d of the chunk (counted from 0) has the loss %v", i, loss)
		}
	}
	s.offered = chunk
	return nil
}

// changed reports whether the last held term is no longer what it was. A noisy one cannot tell.
func (s *Terms) changed() bool {
	if len(s.held) == 0 {
		return false
	}
	last := s.held[len(s.held)-1]
	if last.i >= last.Size() {
		return true
	}
	now := s.loss(last)
	return now != s.lastLoss && now == s.loss(last)
}

func (s *Terms) Hold(from, to int) {
	for i := from; i < to; i++ {
		s.held = append(s.held, term{s.offered, i})
	}
	s.lastLoss = s.loss(s.held[len(s.held)-1])
}

func (s *Terms) Release() {
	clear(s.held)
	s.held = s.held[:0]
}

func (*Terms) Sizes(least int) (int, int)  { return least, WindowRows }
func (*Terms) Bind() (bool, error)         { return false, nil }
func (*Terms) State() loop.State           { return nil }
func (s *Terms) Identify(id loop.Identity) { id.Fact("number of columns", len(s.start)) }

// Size is of no use to an engine, which reads only the rows that it is given.
func (*Terms) Size() int { return 1 }

func (s *Terms) AddGradient(grad, theta []float64, i int) float64 {
	return s.held[i].AddGradient(grad, theta, s.held[i].i)
}

// SparseTerms are Terms whose chunks are sparse objectives.
type SparseTerms struct {
	*Terms
	spans objective.SpanSupport
}

func (s *SparseTerms) Support(dst []int, i int) []int {
	if chunk, ok := s.held[i].Terms.(objective.SparseTerms); ok {
		return chunk.Support(dst, s.held[i].i)
	}
	s.spans.Terms = s.held[i].Terms.(objective.SpanTerms)
	return s.spans.Support(dst, s.held[i].i)
}
