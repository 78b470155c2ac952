package dataset

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
	matrix "github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

func (t *table) encode(data *sgd.Data) (err error) {
	if labels := t.fields[t.inputs+target].levels; labels != nil {
		for i, id := range data.Y {
			if !math.IsNaN(id) {
				data.Y[i] = float64(labels.rank(id))
			}
		}
	}
	for k := range t.kept {
		put(&data.Kept, t.fields[t.inputs+roles+k].Name, t.kept[k].whole())
	}
	data.X, err = t.matrix()
	return err
}

// plain reports whether the values gathered are X as they stand.
func (t *table) plain() bool {
	return !t.fill && !slices.ContainsFunc(t.fields[:t.inputs], func(f field) bool { return f.Kind != sgd.Numeric })
}

func (t *table) matrix() (mat.Matrix, error) {
	width := t.schema.Width()
	switch {
	case width == 0:
		return nil, nil
	case t.plain():
		return newDense(t.count, width, t.x.whole()), nil
	case t.schema.Sparse():
		return t.sparseMatrix(width)
	}
	if err := t.allow(8 * int64(t.count) * int64(width)); err != nil {
		return nil, err
	}
	const blockValues = 1 << 19 // of X: they repay waking a worker, and fill a few huge pages
	var blocks [][]float64
	starts := []int{0}
	for _, all := range t.x.blocks() {
		for block := range slices.Chunk(all, (blockValues/width+1)*t.inputs) {
			blocks, starts = append(blocks, block), append(starts, starts[len(blocks)]+len(block)/t.inputs*width)
		}
	}
	x, errs := zeros[float64](t.count*width), make([]error, len(blocks))
	t.pool.Run(len(blocks), func(b, _ int) { errs[b] = t.expandBlock(x[starts[b]:], blocks[b], width) })
	return newDense(t.count, width, x), cmp.Or(errs...)
}

// expandBlock writes gathered rows into their rows of a dense X.
func (t *table) expandBlock(x, block []float64, width int) error {
	if !slices.ContainsFunc(t.fields[:t.inputs], func(f field) bool { return f.Kind == sgd.Spline || f.Kind == sgd.Interaction }) {
		t.spread(x, block)
		return nil
	}
	var row cell.Row
	for values := range slices.Chunk(block, t.inputs) {
		if err := t.expand(&row, values, nil); err != nil {
			return err
		}
		for _, e := range row.Entries {
			x[e.Column] = e.Value
		}
		x = x[width:]
	}
	return nil
}

// spread is expandBlock for only numbers and levels, which need no Row.
func (t *table) spread(x, block []float64) {
	fields := t.fields[:t.inputs]
	for ; len(block) > 0; block = block[len(fields):] {
		for k, v := range block[:len(fields)] {
			if f := &fields[k]; f.levels == nil {
				if math.IsNaN(v) {
					v = f.Mean
				}
				x[0], x = v, x[1:]
			} else {
				if rank := f.levels.rank(v); rank >= 0 {
					x[rank] = 1
				} else if v == unseen {
					for _, e := range f.levels.average() {
						x[e.Column] = e.Value
					}
				}
				x = x[len(f.Levels):]
			}
		}
	}
}

func (t *table) sparseMatrix(width int) (mat.Matrix, error) {
	entries := make([]float64, t.inputs) // that a term can have in a row, but for its words
	for k := range entries {
		f := &t.fields[k]
		entries[k] = float64(max(len(f.Knots)-1, 1))
		for _, term := range f.Of {
			entries[k] *= entries[min(max(term, 0), k)] // expand refuses any other
		}
	}
	most := min(float64(t.count)*floats.Sum(entries)+float64(t.entries.values.size), math.MaxInt64/32)
	if err := t.allow(12 * int64(most)); err != nil {
		return nil, err
	}
	indptr, indices, values := make([]int, t.count+1), make([]int32, 0, int(most)), make([]float64, 0, int(most))
	nextRow, nextBuckets, nextCounts := t.x.drain(), t.entries.indices.drain(), t.entries.values.drain()
	words := func(n int) ([]int32, []float64) { return nextBuckets(n), nextCounts(n) }
	var row cell.Row
	for i := range t.count {
		if err := t.expand(&row, nextRow(t.inputs), words); err != nil {
			return nil, err
		}
		for _, e := range row.Entries {
			if e.Value != 0 {
				indptr[i+1]++
				indices, values = append(indices, int32(e.Column)), append(values, e.Value)
			}
		}
		if len(values) > int(most) { // for unseen levels
			if err := t.allow(12 * int64(len(values))); err != nil {
				return nil, err
			}
		}
	}
	return newCSR(width, indptr, indices, values)
}

// expand makes a row of X from a gathered one. Each Text column takes its next n words.
func (t *table) expand(row *cell.Row, values []float64, words func(n int) ([]int32, []float64)) error {
	row.Reset()
	for k, v := range values {
		switch f := &t.fields[k]; {
		case f.levels != nil && v == unseen:
			row.AddShares(f.levels.average(), len(f.Levels))
		case f.levels != nil:
			row.AddLevel(f.levels.rank(v), len(f.Levels))
		case f.position < 0:
			if err := row.AddProduct(f.Of, len(f.Levels)); err != nil {
				return err
			}
		case f.Kind == sgd.Text:
			row.Begin(f.Buckets)
			buckets, counts := words(int(v))
			for e, bucket := range buckets {
				row.Set(int(bucket), counts[e])
			}
		case math.IsNaN(v):
			row.AddNumber(f.Mean, f.Knots)
		default:
			row.AddNumber(v, f.Knots)
		}
	}
	return nil
}

// newDense is mat.NewDense, but allows the empty shard of a cluster.
func newDense(rows, cols int, data []float64) mat.Matrix {
	return (&matrix.Table{Rows: rows, Cols: cols, Stride: cols, Data: data}).Matrix()
}

// newCSR returns the matrix of rows whose lengths follow a 0 in indptr.
func newCSR(cols int, indptr []int, indices []int32, values []float64) (mat.Matrix, error) {
	for i := 1; i < len(indptr); i++ {
		indptr[i] += indptr[i-1]
	}
	return sparse.NewCSR(len(indptr)-1, cols, indptr, indices, values)
}
