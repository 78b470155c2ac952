package table

import (
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/sparse"
)

// A Shuffler makes copies of a Table in which some columns are shuffled among the rows.
type Shuffler struct {
	x      Table
	rows   []int  // those that take part
	donors []int  // for each row, the one whose values it gets
	filled []bool // for each column, whether it has a non-zero
	moving []bool // for each column, whether the last Shuffle moved it
	moved  []int  // those columns
	dense  *mat.Dense
}

// NewShuffler returns a shuffler of the listed rows of x, which it never changes.
func NewShuffler(x Table, rows []int) *Shuffler {
	s := &Shuffler{x: x, rows: rows, donors: make([]int, x.Rows), filled: make([]bool, x.Cols), moving: make([]bool, x.Cols)}
	for i := range x.Rows {
		s.donors[i] = i
		for j := range x.NonZeros(i) {
			s.filled[j] = true
		}
	}
	if x.Sparse == nil {
		s.dense = mat.DenseCopyOf(x.Matrix())
	}
	return s
}

// Holds reports whether any of the columns has a non-zero, and so is worth a shuffle.
func (s *Shuffler) Holds(columns []int) bool {
	return slices.ContainsFunc(columns, func(j int) bool { return s.filled[j] })
}

// Shuffle returns the Table with the columns moved together, and the others in place. It is valid until the next call.
func (s *Shuffler) Shuffle(columns []int, rng *rand.Rand) mat.Matrix {
	rng.Shuffle(len(s.rows), func(a, b int) {
		s.donors[s.rows[a]], s.donors[s.rows[b]] = s.donors[s.rows[b]], s.donors[s.rows[a]]
	})
	before := s.moved
	for _, j := range before {
		s.moving[j] = false
	}
	for _, j := range columns {
		s.moving[j] = true
	}
	s.moved = columns
	if s.x.Sparse != nil {
		return s.sparse()
	}
	for i, donor := range s.donors {
		row, own, given := s.dense.RawRowView(i), s.x.Row(i), s.x.Row(donor)
		for _, j := range before {
			row[j] = own[j]
		}
		for _, j := range columns {
			row[j] = given[j]
		}
	}
	return s.dense
}

func (s *Shuffler) sparse() mat.Matrix {
	var b sparse.Builder
	for i, donor := range s.donors {
		for j, v := range s.x.Entries(i) {
			if !s.moving[j] {
				b.Add(j, v)
			}
		}
		for j, v := range s.x.Entries(donor) {
			if s.moving[j] {
				b.Add(j, v)
			}
		}
		b.EndRow()
	}
	x, _ := b.Matrix(s.x.Cols) // its columns are those of a valid one
	return x
}
