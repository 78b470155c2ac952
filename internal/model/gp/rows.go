package gp

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// Rows is a matrix stored by rows, with no gaps.
type Rows struct {
	Data []float64
	Cols int
}

func newRows(n, cols int) Rows { return Rows{make([]float64, n*cols), cols} }

// Len returns the number of rows, or 0 if there are no columns.
func (r Rows) Len() int { return len(r.Data) / max(r.Cols, 1) }

// Row returns row i.
func (r Rows) Row(i int) []float64 { return r.Data[i*r.Cols:][:r.Cols] }

// Select returns a copy of the listed rows.
func (r Rows) Select(rows []int32) Rows {
	data := make([]float64, 0, len(rows)*r.Cols)
	for _, i := range rows {
		data = append(data, r.Row(int(i))...)
	}
	return Rows{data, r.Cols}
}

// column returns a copy of column c.
func (r Rows) column(c int) []float64 { return mat.Col(nil, c, r.Dense()) }

func (r Rows) setColumn(c int, values []float64) {
	for i, v := range values {
		r.Data[i*r.Cols+c] = v
	}
}

// slice returns the rows from start up to end, in the same memory.
func (r Rows) slice(start, end int) Rows { return Rows{r.Data[start*r.Cols : end*r.Cols], r.Cols} }

func (r Rows) clone() Rows { return Rows{slices.Clone(r.Data), r.Cols} }

// centre subtracts a point from each row, in place.
func (r Rows) centre(point []float64) Rows {
	for i := range r.Len() {
		centred(r.Row(i)[:0], r.Row(i), point)
	}
	return r
}

// transposeInto copies each column to the start of a row of dst.
func (r Rows) transposeInto(dst Rows) {
	for i := range r.Len() {
		dst.setColumn(i, r.Row(i))
	}
}

// bounds sets the least and the greatest value of each column.
func (r Rows) bounds(low, high []float64) {
	for d := range r.Cols {
		least, greatest := math.Inf(1), math.Inf(-1)
		for i := d; i < len(r.Data); i += r.Cols {
			if v := r.Data[i]; v < least {
				least = v
			}
			if v := r.Data[i]; v > greatest {
				greatest = v
			}
		}
		low[d], high[d] = least, greatest
	}
}

// box returns the centre and the sides of the least box that holds the rows, but for
// any that lie so far from the rest that they would hide their scale.
func (r Rows) box() (centre, sides []float64) {
	const (
		stray   = 1000 // times the spread between the first and the last tenth
		samples = 1000 // enough to find those
	)
	centre, sides = make([]float64, r.Cols), make([]float64, r.Cols)
	for d := range r.Cols {
		var some []float64
		for i := 0; i < r.Len(); i += 1 + r.Len()/samples {
			some = append(some, r.Row(i)[d])
		}
		slices.Sort(some)
		first, last := some[len(some)/10], some[len(some)-1-len(some)/10]
		reach := cmp.Or(stray*(last-first), math.Inf(1))
		low, high := first, last
		for i := d; i < len(r.Data); i += r.Cols {
			if v := r.Data[i]; v >= first-reach && v <= last+reach {
				low, high = min(low, v), max(high, v)
			}
		}
		centre[d], sides[d] = (low+high)/2, high-low
	}
	return centre, sides
}

// Dense returns the rows as a matrix in the same memory, or nil if they have no columns.
func (r Rows) Dense() *mat.Dense {
	if r.Cols == 0 {
		return nil
	}
	return mat.NewDense(r.Len(), r.Cols, r.Data)
}
