package dataset

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	matrix "github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

func (t *table) take() sgd.Data {
	data := sgd.Data{
		X: t.matrix(), Y: t.others[target].take(), Weights: t.others[weights].take(), Offset: t.others[offset].take(),
		Schema: t.schema,
	}
	if labels := t.fields[t.inputs+target].levels; labels != nil {
		for i, id := range data.Y {
			data.Y[i] = float64(labels.rank(id))
		}
	}
	t.count = 0
	return data
}

func (t *table) reserve(times float64) {
	if t.plain() {
		t.x.reserve(times)
	}
	for role := range t.others {
		t.others[role].reserve(times)
	}
}

// plain reports whether the values gathered are X as they stand.
func (t *table) plain() bool {
	return !t.fill && (t.textual == nil || slices.Min(t.textual) >= t.inputs)
}

func (t *table) discard() []float64 {
	y := t.others[target].take()
	t.x, t.words, t.others, t.count = pile[float64]{}, sparseRows{}, [roles]pile[float64]{}, 0
	if t.fields[t.inputs+target].levels != nil {
		return nil
	}
	return y
}

// matrix returns the X of the rows gathered.
func (t *table) matrix() mat.Matrix {
	width := t.schema.Width()
	switch {
	case width == 0:
		t.x = pile[float64]{}
		return nil
	case t.plain():
		return newDense(t.count, width, t.x.take())
	case !t.schema.Sparse():
		x := make([]float64, t.count*width)
		t.expand(func(i, j int, v float64) { x[i*width+j] = v })
		return newDense(t.count, width, x)
	}
	most := t.x.size + t.words.values.size
	indptr := make([]int, t.count+1)
	indices, values := make([]int32, 0, most), make([]float64, 0, most)
	t.expand(func(i, j int, v float64) {
		if v != 0 {
			indptr[i+1]++
			indices, values = append(indices, int32(j)), append(values, v)
		}
	})
	return newCSR(width, indptr, indices, values)
}

// expand empties the rows gathered into set, entry by entry, in order.
func (t *table) expand(set func(i, j int, v float64)) {
	nextRow, nextIndices, nextValues := t.x.drain(), t.words.indices.drain(), t.words.values.drain()
	for i := range t.count {
		j := 0
		for k, v := range nextRow(t.inputs) {
			switch f := &t.fields[k]; {
			case f.levels != nil:
				if rank := f.levels.rank(v); rank >= 0 {
					set(i, j+rank, 1)
				}
				j += len(f.Levels)
			case f.Kind == sgd.Text:
				values := nextValues(int(v))
				for e, bucket := range nextIndices(int(v)) {
					set(i, j+int(bucket), values[e])
				}
				j += f.Buckets
			default:
				if math.IsNaN(v) {
					v = f.Mean
				}
				set(i, j, v)
				j++
			}
		}
	}
}

// newDense is mat.NewDense, but allows the empty shard of a cluster.
func newDense(rows, cols int, data []float64) mat.Matrix {
	return (&matrix.Table{Rows: rows, Cols: cols, Stride: cols, Data: data}).Matrix()
}

// newCSR returns the matrix of valid rows whose lengths follow a 0 in indptr.
func newCSR(cols int, indptr []int, indices []int32, values []float64) *sparse.CSR {
	for i := 1; i < len(indptr); i++ {
		indptr[i] += indptr[i-1]
	}
	x, err := sparse.NewCSR(len(indptr)-1, cols, indptr, indices, values)
	if err != nil {
		panic(err)
	}
	return x
}
