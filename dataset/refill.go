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

// A refilling replaces the means, and the levels that training lacks, in rows that have been encoded. It can, because
// a number is the first column of its term, and splines and interactions follow from the numbers and levels.
type refilling struct {
	old, new *sgd.Schema
	starts   []int         // of each term in X
	gaps     map[int][]int // the terms whose number was filled or whose level is unseen, by the row's number in the source
}

func hasCounts(c sgd.Column) bool { return len(c.Counts) > 0 }

// learnsFromRows reports whether the data's schema has anything for refill to replace.
func learnsFromRows(data sgd.Data) bool {
	return data.Schema.Fill || data.Cluster == nil && slices.ContainsFunc(data.Schema.Columns, hasCounts)
}

// refill gives both parts, which are copies, the means and the counts of the training rows.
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
	group := cluster.New(train.Cluster)
	if err := group.Finish(cmp.Or(r.learnMeans(train, group), r.learnCounts(train, group))); err != nil {
		return err
	}
	err := r.rewrite(train)
	r.findUnseen(test)
	return cmp.Or(err, r.rewrite(test))
}

func (r *refilling) learnMeans(train *sgd.Data, group *cluster.Group) error {
	if !r.old.Fill {
		return nil
	}
	totals := r.totals(train)
	err := group.Sum(totals)
	for k := range r.new.Columns {
		if count := totals[2*k+1]; count > 0 {
			r.new.Columns[k].Mean = totals[2*k] / count
		}
	}
	return err
}

func (r *refilling) learnCounts(train *sgd.Data, group *cluster.Group) error {
	counts := make([][]float64, len(r.old.Columns))
	for k, c := range r.old.Columns {
		counts[k] = make([]float64, len(c.Counts))
	}
	r.eachLevel(train, func(_, k, level int) { counts[k][level]++ })
	all := slices.Concat(counts...)
	err := group.Sum(all)
	for k := range r.new.Columns {
		c := &r.new.Columns[k]
		c.Counts = slices.Clone(c.Counts)
		for level := range c.Counts {
			c.Counts[level], all = int(all[0]), all[1:]
		}
	}
	return err
}

// eachLevel visits each row's level in each term that has counts, by its index among those.
func (r *refilling) eachLevel(data *sgd.Data, visit func(i, term, level int)) {
	x, levels := matrix.Of(data.X), make([]int, len(r.old.Columns))
	for i := range x.Rows {
		for k := range levels {
			levels[k] = r.starts[k+1] - r.starts[k] // the reference
		}
		term := 0
		for j := range x.NonZeros(i) {
			for j >= r.starts[term+1] {
				term++
			}
			levels[term] = j - r.starts[term]
		}
		for k, level := range levels {
			if level < len(r.old.Columns[k].Counts) {
				visit(i, k, level)
			}
		}
	}
}

// findUnseen adds to the gaps, and to the report, the rows whose level no training row has.
func (r *refilling) findUnseen(test *sgd.Data) {
	test.Report.Unseen = nil
	r.eachLevel(test, func(i, k, level int) {
		c, row := &r.new.Columns[k], test.Report.Rows[i]
		if cell.Trained(level, c.Counts) != unseen {
			return
		}
		r.gaps[row] = append(r.gaps[row], k)
		slices.Sort(r.gaps[row])
		if rows := test.Report.Unseen[c.Name]; len(rows) == 0 || rows[len(rows)-1] != row { // terms may share a name
			put(&test.Report.Unseen, c.Name, append(rows, row))
		}
	})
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

// encode makes row i again. It changes only what follows from an unseen level, or from a gap that still holds the old mean.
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
		case gap && hasCounts(*c):
			changed[k] = true
			row.AddShares(averageLevel(c), c.Width())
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
