package dataset

import (
	"cmp"
	"slices"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/cell"
	matrix "github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

// A refilling replaces the means in rows that have been encoded. It can, because a
// number is the first column of its term, and splines and interactions follow from the numbers.
type refilling struct {
	old, new *sgd.Schema
	starts   []int         // of each term in X
	gaps     map[int][]int // the terms whose number was filled, by the row's number in the source
}

// refill gives both parts, which are copies, the means of the training rows.
func refill(train, test *sgd.Data) error {
	r := refilling{old: train.Schema, new: new(*train.Schema), starts: []int{0}, gaps: map[int][]int{}}
	r.new.Columns = slices.Clone(r.old.Columns)
	for k, c := range r.old.Columns {
		r.starts = append(r.starts, r.starts[k]+c.Width())
		if hasMean(&c) && c.Transform != sgd.IsMissing {
			for _, row := range train.Report.Filled[c.Name] { // the parts share this list
				r.gaps[row] = append(r.gaps[row], k)
			}
		}
	}
	totals := r.totals(train)
	group := cluster.New(train.Cluster)
	if err := group.Finish(group.Sum(totals)); err != nil {
		return err
	}
	for k := range r.new.Columns {
		if count := totals[2*k+1]; count > 0 {
			r.new.Columns[k].Mean = totals[2*k] / count
		}
	}
	return cmp.Or(r.rewrite(train), r.rewrite(test))
}

func hasMean(c *sgd.Column) bool { return c.Kind == sgd.Numeric || c.Kind == sgd.Spline }

// totals returns the sum and the count of each term's numbers, but for those that were filled.
func (r *refilling) totals(data *sgd.Data) []float64 {
	totals := make([]float64, 2*len(r.old.Columns))
	for i, row := range data.Report.Rows {
		gaps := r.gaps[row]
		for k := range r.old.Columns {
			if _, filled := slices.BinarySearch(gaps, k); !filled && hasMean(&r.old.Columns[k]) {
				totals[2*k] += data.X.At(i, r.starts[k])
				totals[2*k+1]++
			}
		}
	}
	return totals
}

func (r *refilling) rewrite(data *sgd.Data) (err error) {
	data.Schema = r.new
	x := matrix.Of(data.X)
	if len(r.gaps) == 0 {
		return nil
	}
	var row cell.Row
	var rebuilt sparse.Builder
	for i, source := range data.Report.Rows {
		if x.Sparse == nil && r.gaps[source] == nil {
			continue
		}
		if err := r.encode(&row, &x, i, r.gaps[source]); err != nil {
			return err
		}
		for _, e := range row.Entries {
			if x.Sparse == nil {
				x.Row(i)[e.Column] = e.Value
			} else {
				rebuilt.Add(e.Column, e.Value)
			}
		}
		rebuilt.EndRow()
	}
	if x.Sparse != nil {
		data.X, err = rebuilt.Matrix(x.Cols)
	}
	return err
}

// encode makes row i again. It changes only what follows from a gap that still holds the old mean.
func (r *refilling) encode(row *cell.Row, x *matrix.Table, i int, gaps []int) error {
	var stored []cell.Entry
	for j, v := range x.Entries(i) {
		stored = append(stored, cell.Entry{Column: j, Value: v})
	}
	row.Reset()
	changed := make([]bool, len(r.new.Columns))
	for k := range r.new.Columns {
		c, n := &r.new.Columns[k], 0
		for n < len(stored) && stored[n].Column < r.starts[k+1] {
			n++
		}
		switch _, gap := slices.BinarySearch(gaps, k); {
		case gap && x.Matrix().At(i, r.starts[k]) == r.old.Columns[k].Mean:
			changed[k] = true
			row.AddNumber(c.Mean, c.Knots)
		case slices.ContainsFunc(c.Of, func(term int) bool { return changed[term] }):
			changed[k] = true
			if err := row.AddProduct(c.Of, c.Width()); err != nil {
				return err
			}
		default:
			row.Begin(c.Width())
			for _, e := range stored[:n] {
				row.Set(e.Column-r.starts[k], e.Value)
			}
		}
		stored = stored[n:]
	}
	return nil
}
