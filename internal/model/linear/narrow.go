package linear

import (
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

// narrowed returns the Problem without its empty columns, and the place in θ of each
// parameter that is left. Hashed text leaves most columns empty, and a step would
// spend more time on them than on the rows. For other data it returns p and nil.
func (p *Problem) narrowed() (narrow *Problem, places []int, err error) {
	const fewValues = 4 // in a mean column; with more, the copy would not pay
	if p.X.Sparse == nil {
		return p, nil, nil
	}
	indptr, indices, values := p.X.Sparse.Raw()
	flawed := func() bool { return table.FirstNonFinite(values) >= 0 } // its error must name the right column
	if len(indices) > fewValues*p.X.Cols || len(indices) == 0 || flawed() {
		return p, nil, nil
	}
	place := make([]int32, p.X.Cols)
	for _, j := range indices {
		place[j] = 1
	}
	places, kept := sequence(p.First()), 0
	for j, used := range place {
		if used > 0 {
			place[j] = int32(kept)
			kept++
			for k := range p.Outputs {
				places = append(places, p.First()+j*p.Outputs+k)
			}
		}
	}
	renumbered := make([]int32, len(indices))
	for at, j := range indices {
		renumbered[at] = place[j]
	}
	narrow = new(*p)
	narrow.X.Cols = kept
	narrow.X.Sparse, err = sparse.NewCSR(p.X.Rows, kept, indptr, renumbered, values)
	return narrow, places, err
}
