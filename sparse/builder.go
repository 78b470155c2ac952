package sparse

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A Builder makes a CSR row by row. The zero value is ready to use.
type Builder struct {
	row     []entry
	indptr  []int // without its leading 0
	indices []int32
	values  []float64
	err     error
}

type entry struct {
	col   int32
	value float64
}

// Add adds value to a column of the current row. Columns may come in any order,
// and more than once.
func (b *Builder) Add(col int, value float64) {
	if (col < 0 || col >= math.MaxInt32) && b.err == nil {
		b.err = fmt.Errorf("sparse: row %d cannot have a column %d", len(b.indptr), col)
	}
	b.row = append(b.row, entry{int32(col), value})
}

// EndRow ends the current row, which may be empty.
func (b *Builder) EndRow() {
	slices.SortStableFunc(b.row, func(x, y entry) int { return cmp.Compare(x.col, y.col) })
	b.indices, b.values = slices.Grow(b.indices, len(b.row)), slices.Grow(b.values, len(b.row))
	for k, e := range b.row {
		if k+1 < len(b.row) && b.row[k+1].col == e.col {
			b.row[k+1].value += e.value
		} else if e.value != 0 {
			b.indices, b.values = append(b.indices, e.col), append(b.values, e.value)
		}
	}
	b.indptr = append(b.indptr, len(b.values))
	b.row = b.row[:0]
}

// Matrix returns the rows so far as a matrix with cols columns, and empties the
// Builder. It ends the current row if anything was added to it.
func (b *Builder) Matrix(cols int) (*CSR, error) {
	if len(b.row) > 0 {
		b.EndRow()
	}
	built := *b
	*b = Builder{}
	if built.err != nil {
		return nil, built.err
	}
	return NewCSR(len(built.indptr), cols, slices.Insert(built.indptr, 0, 0), built.indices, built.values)
}
