package table

import (
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/sparse"
)

// A Group is the columns that depend on one input.
type Group struct {
	Moved    []Span    // depend on it alone
	Products []Product // depend on others too; any that is a factor of another comes before it
}

// A Span is the columns from First on.
type Span struct{ First, Width int }

func (s Span) has(j int) bool { return s.First <= j && j < s.First+s.Width }

// A Product holds each product of one column from each factor, with the last factor's changing fastest.
type Product struct {
	Span
	Factors []Span
}

type entry struct {
	column int
	value  float64
}

// multiply appends the non-zeros of the product to those of a row. It has taken that many factors, to reach so far.
func (p *Product) multiply(row []entry, taken int, sofar entry) []entry {
	if taken == len(p.Factors) {
		return append(row, entry{p.First + sofar.column, sofar.value})
	}
	factor := p.Factors[taken]
	for _, e := range row {
		if factor.has(e.column) {
			row = p.multiply(row, taken+1, entry{sofar.column*factor.Width + e.column - factor.First, sofar.value * e.value})
		}
	}
	return row
}

// A Shuffler makes copies of a Table in which one input is shuffled among the rows.
type Shuffler struct {
	x      Table
	rows   []int  // those that take part
	donors []int  // for each row, the one whose values it gets
	filled []bool // for each column, whether it has a non-zero
	dense  *mat.Dense
	row    []entry
}

// NewShuffler returns a shuffler of the listed rows of x, which it never changes.
func NewShuffler(x Table, rows []int) *Shuffler {
	s := &Shuffler{x: x, rows: rows, donors: make([]int, x.Rows), filled: make([]bool, x.Cols)}
	for i := range x.Rows {
		s.donors[i] = i
		for j := range x.NonZeros(i) {
			s.filled[j] = true
		}
	}
	if x.Sparse == nil {
		s.dense = mat.NewDense(x.Rows, x.Cols, nil)
	}
	return s
}

// Holds reports whether the input has a non-zero, and so is worth a shuffle.
func (s *Shuffler) Holds(g Group) bool {
	return slices.ContainsFunc(g.Moved, func(m Span) bool { return slices.Contains(s.filled[m.First:][:m.Width], true) })
}

// Shuffle returns the Table with the group's columns moved together, and its products formed
// again. It is valid until the next call.
func (s *Shuffler) Shuffle(g Group, rng *rand.Rand) mat.Matrix {
	rng.Shuffle(len(s.rows), func(a, b int) {
		s.donors[s.rows[a]], s.donors[s.rows[b]] = s.donors[s.rows[b]], s.donors[s.rows[a]]
	})
	if s.x.Sparse != nil {
		var b sparse.Builder
		for i := range s.x.Rows {
			for _, e := range s.nonZeros(g, i) {
				b.Add(e.column, e.value)
			}
			b.EndRow()
		}
		x, _ := b.Matrix(s.x.Cols) // its columns are those of a valid one
		return x
	}
	for i, donor := range s.donors {
		row := s.dense.RawRowView(i)
		if len(g.Products) > 0 {
			clear(row)
			for _, e := range s.nonZeros(g, i) {
				row[e.column] = e.value
			}
			continue
		}
		copy(row, s.x.Row(i))
		for _, m := range g.Moved {
			copy(row[m.First:][:m.Width], s.x.Row(donor)[m.First:])
		}
	}
	return s.dense
}

// nonZeros returns those of row i after the shuffle, in no order.
func (s *Shuffler) nonZeros(g Group, i int) []entry {
	moved := func(j int) bool { return slices.ContainsFunc(g.Moved, func(m Span) bool { return m.has(j) }) }
	s.row = s.row[:0]
	for j, v := range s.x.NonZeros(i) {
		if !moved(j) && !slices.ContainsFunc(g.Products, func(p Product) bool { return p.has(j) }) {
			s.row = append(s.row, entry{j, v})
		}
	}
	for j, v := range s.x.NonZeros(s.donors[i]) {
		if moved(j) {
			s.row = append(s.row, entry{j, v})
		}
	}
	for k := range g.Products {
		s.row = g.Products[k].multiply(s.row, 0, entry{value: 1})
	}
	return s.row
}
