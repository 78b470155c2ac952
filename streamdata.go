package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/stream"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

// A Layout declares the rows of a stream. What it leaves out comes from its
// Schema, or from the model's WarmStart.
type Layout struct {
	Columns int       // of X
	Classes []float64 // a classifier's labels, ascending
	Schema  *Schema   // optional; the models keep it
}

// Layout returns the layout of the data, for a stream of more rows like them.
func (d Data) Layout() Layout {
	layout := Layout{Classes: d.Classes, Schema: d.Schema}
	if !isNil(d.X) {
		_, layout.Columns = d.X.Dims()
	}
	return layout
}

// A dataSource is the part of a model's source that checks and holds Data.
type dataSource struct {
	layout  Layout
	rows    stream.Rows
	offered Data
	x       table.Table // of the offered chunk
}

// declare completes the layout from that of a saved model, and returns data of
// one empty row, from which to build the model's objective.
func (s *dataSource) declare(layout, saved Layout, classify bool) (Data, error) {
	if layout.Schema = cmp.Or(layout.Schema, saved.Schema); layout.Schema != nil {
		width := layout.Schema.Width()
		if layout.Columns = cmp.Or(layout.Columns, width); width != layout.Columns && width > 0 {
			return Data{}, fmt.Errorf("sgd: Layout.Columns is %d, but its Schema has %d", layout.Columns, width)
		}
	}
	layout.Columns, layout.Classes = cmp.Or(layout.Columns, saved.Columns), slices.Clone(layout.Classes)
	if !classify {
		layout.Classes = nil
	} else if layout.Classes == nil && saved.Classes != nil {
		layout.Classes = slices.Clone(saved.Classes)
	} else if layout.Classes == nil && layout.Schema != nil {
		for k := range layout.Schema.Labels {
			layout.Classes = append(layout.Classes, float64(k))
		}
	}
	const mostColumns = 1 << 28
	if err := cmp.Or(
		require(layout.Columns > 0 && layout.Columns <= mostColumns, "Layout.Columns", layout.Columns, "the number of columns, from 1 to 2²⁸"),
		require(!classify || len(layout.Classes) >= 2, "Layout.Classes", layout.Classes, "all the labels that a classifier will see"),
	); err != nil {
		return Data{}, err
	}
	s.layout, s.rows.Cols = layout, layout.Columns
	x, err := sparse.NewCSR(1, layout.Columns, []int{0, 0}, nil, nil)
	data := Data{X: x, Y: []float64{0}, Classes: layout.Classes, Schema: layout.Schema}
	copy(data.Y, layout.Classes)
	return data, err
}

func (s *dataSource) offer(ctx context.Context, chunk Data) (int, error) {
	chunk.Cluster = anyShard // it may have no rows, or no weight
	x, err := chunk.check(true)
	switch {
	case err != nil || x.Rows == 0:
		return 0, err
	case x.Cols != s.layout.Columns:
		return 0, fmt.Errorf("sgd: the chunk has %d columns, but the stream has %d", x.Cols, s.layout.Columns)
	case !sameEncoding(chunk.Schema, s.layout.Schema):
		return 0, errors.New("sgd: the chunk's columns, levels or labels are not the stream's; read it with the stream's Schema")
	}
	for i, y := range chunk.Y {
		if i%1024 == 1023 && ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if _, known := slices.BinarySearch(s.layout.Classes, y); !known && s.layout.Classes != nil {
			return 0, fmt.Errorf("sgd: row %d has the label %v, which is not among the stream's classes", i, y)
		} else if !known && math.Abs(y) > largestValue {
			return 0, fmt.Errorf("sgd: Data.Y has %v in row %d (counted from 0); a stream takes sizes up to %v", y, i, largestValue)
		}
		if x.Sparse == nil && simd.Dot(x.Row(i), x.Row(i)) <= largestValue*largestValue {
			continue // much the quickest way to clear a row
		}
		for j, v := range x.NonZeros(i) {
			if !(math.Abs(v) <= largestValue) {
				return 0, fmt.Errorf("sgd: Data.X has %v in row %d, column %d (counted from 0); a stream takes sizes up to %v", v, i, j, largestValue)
			}
		}
	}
	s.offered, s.x = chunk, x
	return x.Rows, nil
}

// largestValue keeps the square of a gradient finite.
const largestValue = 1e60

// anyShard makes Data.check lenient. It is never called.
var anyShard struct{ Cluster }

// sameEncoding reports whether two schemas give the columns and labels the same meaning, if both are known.
func sameEncoding(a, b *Schema) bool {
	return a == nil || b == nil || a == b || a.FirstIndex == b.FirstIndex && slices.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Columns, b.Columns, func(a, b Column) bool {
			return a.Name == b.Name && a.Kind == b.Kind && slices.Equal(a.Levels, b.Levels)
		})
}

func (s *dataSource) hold(from, to int) {
	for i := from; i < to; i++ {
		weight, offset := 1.0, 0.0
		if s.offered.Weights != nil {
			weight = s.offered.Weights[i]
		}
		if s.offered.Offset != nil {
			offset = s.offered.Offset[i]
		}
		s.rows.Append(&s.x, i, s.offered.Y[i], weight, offset)
	}
	if to == s.x.Rows {
		s.offered, s.x = Data{}, table.Table{}
	}
}

func (s *dataSource) release() { s.rows.Clear() }

func (s *dataSource) identity() []float64 {
	return slices.Concat(digits(s.layout.Columns), s.layout.Classes)
}
