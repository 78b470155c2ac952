package linear

import (
	"fmt"
	"math/bits"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

// maxCoefficients is a gigabyte of them. It keeps one wild index in a small file from exhausting memory.
const maxCoefficients = 1 << 27

// checkSize refuses a model that is both huge and larger than its data.
func (p *Problem) checkSize() error {
	if count := float64(p.X.Cols) * float64(p.Outputs); count > float64(max(maxCoefficients, p.X.NumStored())) {
		return fmt.Errorf("sgd: %d columns for %d outputs are %.3g coefficients, but the limit is 2²⁷; "+
			"number the features without gaps, or hash them into fewer columns", p.X.Cols, p.Outputs, count)
	}
	return nil
}

// Narrowed returns the Objective without its empty columns, and the place in θ of each
// parameter that is left. If that would save little, it returns o and nil.
func (o *Objective) Narrowed() (narrow *Objective, places []int) {
	if o.X.Cols < maxDirect || !o.Plain() {
		return o, nil
	}
	p, places := o.narrowed(o.Dim())
	if places == nil {
		return o, nil
	}
	return &Objective{Problem: *p, Classes: o.Classes, TotalWeight: o.TotalWeight, Theta: o.Theta}, places
}

// Widened returns the θ of the Objective that was narrowed to those places. Its zeros are never written,
// and so take no memory.
func (o *Objective) Widened(theta []float64, places []int) []float64 {
	if theta == nil {
		return nil
	}
	wide := make([]float64, o.Dim())
	for a, place := range places {
		wide[place] = theta[a]
	}
	return wide
}

// PickColumns returns those columns of m.
func PickColumns(m *mat.Dense, columns []int) *mat.Dense {
	rows, _ := m.Dims()
	picked := mat.NewDense(rows, len(columns), nil)
	picked.Apply(func(k, j int, _ float64) float64 { return m.At(k, columns[j]) }, picked)
	return picked
}

// SpreadColumns returns the matrix of that width that has m in those columns, and otherwise zeros.
func SpreadColumns(m *mat.Dense, columns []int, width int) *mat.Dense {
	rows, _ := m.Dims()
	wide := mat.NewDense(rows, width, nil)
	for k := range rows {
		for j, v := range m.RawRowView(k) {
			wide.Set(k, columns[j], v)
		}
	}
	return wide
}

// Renumber replaces each of the indices with what it stands for, and returns them.
func Renumber(indices, meanings []int) []int { return pickInto(indices, meanings, indices) }

// narrowed is Narrowed for a Problem with few values beside that size. Hashed text leaves most
// columns empty, and a fit would spend more time and memory on them than on the rows.
func (p *Problem) narrowed(size int) (narrow *Problem, places []int) {
	const fewValues = 4 // for each unit of the size; with more, the copy would not pay
	if p.X.Sparse == nil {
		return p, nil
	}
	indptr, indices, values := p.X.Sparse.Raw()
	flawed := func() bool { return table.FirstNonFinite(values) >= 0 } // its error must name the right column
	if float64(len(indices)) > fewValues*float64(size) || len(indices) == 0 || flawed() {
		return p, nil
	}
	used := make([]uint64, p.X.Cols/64+1) // a bit for each column
	for _, j := range indices {
		used[j/64] |= 1 << (j % 64)
	}
	before, kept := make([]int32, len(used)), 0 // the columns used before each word of those bits
	places = dense.Sequence[int](p.First())
	for w, word := range used {
		before[w] = int32(kept)
		for ; word != 0; word &= word - 1 {
			kept++
			for k := range p.Outputs {
				places = append(places, p.First()+(64*w+bits.TrailingZeros64(word))*p.Outputs+k)
			}
		}
	}
	if kept == p.X.Cols {
		return p, nil
	}
	renumbered := make([]int32, len(indices))
	for at, j := range indices {
		renumbered[at] = before[j/64] + int32(bits.OnesCount64(used[j/64]&(1<<(j%64)-1)))
	}
	narrow = new(*p)
	narrow.X.Cols = kept
	narrow.X.Sparse, _ = sparse.NewCSR(p.X.Rows, kept, indptr, renumbered, values) // they keep their order
	return narrow, places
}
