package cell

import "fmt"

// A Row is a row of X in the making. Each Add gives the next term its columns.
// Files, single rows and refilled gaps all go through it.
type Row struct {
	Entries []Entry // in the order of their columns
	terms   []span
	width   int
}

// An Entry is a value of a Row, which may be zero.
type Entry struct {
	Column int
	Value  float64
}

// A span is where a term starts in a Row.
type span struct{ entry, column, width int }

// Reset empties the row.
func (r *Row) Reset() { r.Entries, r.terms, r.width = r.Entries[:0], r.terms[:0], 0 }

// Begin starts a term of that many columns, all zero until they are Set.
func (r *Row) Begin(width int) {
	r.terms = append(r.terms, span{len(r.Entries), r.width, width})
	r.width += width
}

// Set gives a value to column k of the current term, after those before it.
func (r *Row) Set(k int, v float64) {
	r.Entries = append(r.Entries, Entry{r.terms[len(r.terms)-1].column + k, v})
}

// AddLevel adds indicators, of which number k is set, unless it is negative.
func (r *Row) AddLevel(k, levels int) {
	r.Begin(levels)
	if k >= 0 {
		r.Set(k, 1)
	}
}

// AddShares adds indicators that have the values of an AverageLevel.
func (r *Row) AddShares(shares []Entry, levels int) {
	r.Begin(levels)
	for _, e := range shares {
		r.Set(e.Column, e.Value)
	}
}

// AddNumber adds x and, if there are three knots or more, the other functions of
// the natural cubic spline on them. They are truncated powers, combined to be
// straight past the last knot, and scaled to the units of x.
func (r *Row) AddNumber(x float64, knots []float64) {
	n := len(knots)
	r.Begin(max(n-1, 1))
	r.Set(0, x)
	for k := range n - 2 {
		size := knots[n-1] - knots[0]
		r.Set(k+1, size*(bend(x, knots[k], knots[n-1], size)-bend(x, knots[n-2], knots[n-1], size)))
	}
}

// bend returns ((x − knot)₊³ − (x − last)₊³) / (last − knot), with lengths in units of size.
func bend(x, knot, last, size float64) float64 {
	a, b := max(x-knot, 0)/size, (x-last)/size
	if b > 0 {
		return a*a + a*b + b*b // the same, without the cancellation
	}
	return a * a * a * size / (last - knot)
}

// AddProduct adds the products of one column from each of some earlier terms.
// Those of the last term vary fastest. There must be width of them.
func (r *Row) AddProduct(terms []int, width int) error {
	count := 1.0
	for _, k := range terms {
		if k < 0 || k >= len(r.terms) {
			return fmt.Errorf("the schema has an interaction of column %d, which does not come before it", k)
		}
		count *= float64(r.terms[k].width)
	}
	if count != float64(width) {
		return fmt.Errorf("the schema names %d columns of an interaction that has %v", width, count)
	}
	r.Begin(width)
	r.multiply(terms, 0, 1)
	return nil
}

func (r *Row) multiply(terms []int, column int, product float64) {
	if len(terms) == 0 {
		r.Set(column, product)
		return
	}
	term, next := r.terms[terms[0]], r.terms[terms[0]+1]
	for _, e := range r.Entries[term.entry:next.entry] {
		r.multiply(terms[1:], column*term.width+e.Column-term.column, product*e.Value)
	}
}
