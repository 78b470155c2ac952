package stream

import (
	"slices"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

// Rows holds copies of the rows that a stream has yet to learn. It stores them
// all as the stream's first row came, dense or sparse.
type Rows struct {
	Cols int
	// Y, Weights and Offsets have a value for each row. A weight is divided by the
	// mean of all so far, so that a penalty means what it does in a finite fit.
	Y, Weights, Offsets []float64

	dense        bool
	values       []float64
	indices      []int32
	ends         []int // of each sparse row
	count, total float64
	exposed      bool // by State, so they may be a checkpoint's, which nothing has checked
}

// Dense reports whether the rows are stored as dense. They are not before the first.
func (r *Rows) Dense() bool { return r.dense }

// Append adds row i of x.
func (r *Rows) Append(x *table.Table, i int, y, weight, offset float64) {
	if r.count == 0 {
		r.dense = x.Sparse == nil
	}
	r.count++
	r.total += weight
	if weight > 0 {
		weight *= r.count / r.total
	}
	r.Y, r.Weights, r.Offsets = append(r.Y, y), append(r.Weights, weight), append(r.Offsets, offset)

	switch {
	case r.dense && x.Sparse == nil:
		r.values = append(r.values, x.Row(i)...)
	case r.dense:
		r.values = append(r.values, make([]float64, r.Cols)...)
		for j, v := range x.NonZeros(i) {
			r.values[len(r.values)-r.Cols+j] = v
		}
	case x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		r.indices, r.values = append(r.indices, indices...), append(r.values, values...)
	default:
		for j, v := range x.NonZeros(i) {
			r.indices, r.values = append(r.indices, int32(j)), append(r.values, v)
		}
	}
	if !r.dense {
		r.ends = append(r.ends, len(r.values))
	}
}

// Table returns the rows. It is valid until the next call of Append.
func (r *Rows) Table() (_ table.Table, err error) {
	if r.dense {
		return table.Table{Rows: len(r.Y), Cols: r.Cols, Data: r.values, Stride: r.Cols}, nil
	}
	starts := slices.Concat([]int{0}, r.ends)
	if r.exposed {
		_, err = sparse.NewCSR(len(r.Y), r.Cols, starts, r.indices, r.values)
	}
	return table.OfRows(r.Cols, starts, r.indices, r.values), err
}

// Clear drops the rows, and keeps their memory.
func (r *Rows) Clear() {
	r.Y, r.Weights, r.Offsets = r.Y[:0], r.Weights[:0], r.Offsets[:0]
	r.values, r.indices, r.ends = r.values[:0], r.indices[:0], r.ends[:0]
	r.exposed = false
}

// State names what a checkpoint saves.
func (r *Rows) State() map[string]any {
	r.exposed = true
	return map[string]any{"y": &r.Y, "weights": &r.Weights, "offsets": &r.Offsets, "dense": &r.dense,
		"values": &r.values, "indices": &r.indices, "ends": &r.ends, "count": &r.count, "total": &r.total}
}
