package dataset

import (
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
	starts   []int // of each term in X
}

// refill gives both parts, which are copies, the means of the training rows.
func refill(train, test *sgd.Data) error {
	r := refilling{old: train.Schema, new: new(*train.Schema), starts: []int{0}}
	r.new.Columns = slices.Clone(r.old.Columns)
	for k := range r.old.Columns {
		r.starts = append(r.starts, r.starts[k]+r.old.Columns[k].Width())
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
	if err := r.rewrite(train); err != nil {
		return err
	}
	return r.rewrite(test)
}

func hasMean(c *sgd.Column) bool { return c.Kind == sgd.Numeric || c.Kind == sgd.Spline }

// gaps returns the terms whose number was filled, for each row that has any.
func (r *refilling) gaps(data *sgd.Data) map[int][]int {
	bySource := map[int][]int{}
	for k := range r.old.Columns {
		if c := &r.old.Columns[k]; hasMean(c) && c.Transform != sgd.IsMissing {
			for _, row := range data.Report.Filled[c.Name] {
				bySource[row] = append(bySource[row], k)
			}
		}
	}
	gaps := map[int][]int{}
	for i, row := range data.Report.Rows {
		if terms := bySource[row]; terms != nil {
			gaps[i] = terms
		}
	}
	return gaps
}

// totals returns the sum and the count of each term's numbers, but for those that were filled.
func (r *refilling) totals(data *sgd.Data) []float64 {
	totals, gaps := make([]float64, 2*len(r.old.Columns)), r.gaps(data)
	for i := range data.Report.Rows {
		for k := range r.old.Columns {
			if _, filled := slices.BinarySearch(gaps[i], k); !filled && hasMean(&r.old.Columns[k]) {
				totals[2*k] += data.X.At(i, r.starts[k])
				totals[2*k+1]++
			}
		}
	}
	return totals
}

func (r *refilling) rewrite(data *sgd.Data) (err error) {
	data.Schema = r.new
	x, gaps := matrix.Of(data.X), r.gaps(data)
	if len(gaps) == 0 {
		return nil
	}
	var row cell.Row
	var rebuilt sparse.Builder
	for i := range x.Rows {
		if x.Sparse == nil && gaps[i] == nil {
			continue
		}
		if err := r.encode(&row, &x, i, gaps[i]); err != nil {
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
