package linear

import (
	"maps"
	"slices"

	"github.com/sgd/sgd/internal/loop"
)

// clues are the columns that had an unusual value beside each of the latest far targets, as the flag
// of a promotion has beside its sales. Such targets are a column's effect, and no fault of the feed.
type clues struct {
	columns []int
	chances []float64 // bounds on that of each coincidence
	target  float64   // the latest
}

// explain takes in row i of p, whose target is far, and reports whether some column accounts for that.
func (e *clues) explain(c *columns, p *Problem, i int) bool {
	const (
		unusual, rarest = 0.1, 0.01 // chances of one value: a few rows must agree, however rare it is
		convincing      = 1e-7
	)
	if p.Y[i] == e.target { // as a code for "missing" is, whatever comes with it
		return false
	}
	e.target = p.Y[i]
	values := maps.Collect(p.X.NonZeros(i))
	chance := func(j int) float64 { return max(c.chance(j, values[j]), rarest) }
	usual := func(j int) bool { return chance(j) > unusual }
	if !slices.ContainsFunc(e.columns, func(j int) bool { return !usual(j) }) {
		e.columns = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(c.common), maps.Keys(values)))))
		e.chances = repeatAfter(0, 1, len(e.columns))
	}
	kept := 0
	for k, j := range e.columns {
		if !usual(j) {
			e.columns[kept], e.chances[kept] = j, e.chances[k]*chance(j)
			kept++
		}
	}
	e.columns, e.chances = e.columns[:kept], e.chances[:kept]
	return kept > 0 && slices.Min(e.chances) < convincing
}

// chance bounds the share of the rows so far, zeros included, that are as far to one side in column j (Cantelli's inequality).
func (c *columns) chance(j int, value float64) float64 {
	own := &c.all[j]
	share := own.count / c.rows
	variance := own.squares/c.rows + share*(1-share)*own.mean*own.mean + tiny
	return variance / (variance + square(value-share*own.mean))
}

func (e *clues) state() loop.State {
	return loop.State{"columns": &e.columns, "chances": &e.chances, "target": &e.target}
}
