package linear

import (
	"math"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
)

// columns keeps a centre and a spread for each column of a stream, at a cost in
// proportion to the non-zeros. That is possible because it centres only common
// columns, which are non-zero in most rows. The others gain little from it.
type columns struct {
	centred bool // whether any column may be

	rows                 float64
	count, mean, squares []float64 // of each column's non-zeros, by Welford's method
	farthest             []float64 // the largest distance of a non-zero from that mean
	centre, spread       []float64
	common               []int
	isCommon             []byte

	visited []int     // the columns that are non-zero in the latest row, once centred
	widened []widened // those whose spread has leapt, until the caller clears the list
}

const (
	leap        = 4  // the growth of a spread, in one row, that is more than an outlier
	mostSpreads = 16 // no value is farther from the mean, so that none makes a huge step
)

type widened struct {
	column        int
	ratio, centre float64 // the spread's growth beyond a leap, inverted, and the old centre
}

func newColumns(n int, centred bool) columns {
	vector := func() []float64 { return make([]float64, n) }
	return columns{centred: centred, count: vector(), mean: vector(), squares: vector(),
		farthest: vector(), centre: vector(), spread: vector(), isCommon: make([]byte, n)}
}

// addRow takes in row i of x.
func (c *columns) addRow(x *table.Table, i int) {
	c.rows++
	c.visited = c.visited[:0]
	for j, value := range x.Entries(i) {
		c.add(j, value)
	}
	c.visited = append(c.visited, c.common...)
	c.common = c.common[:0]
	for _, j := range c.visited {
		var share float64 // of the rows that are non-zero, for a common column
		c.isCommon[j] = 0
		if c.centred && 2*c.count[j] > c.rows {
			c.isCommon[j] = 1
			c.common = append(c.common, j)
			share = c.count[j] / c.rows
		}
		spread := math.Sqrt(c.squares[j]/c.count[j] + (1-share)*c.mean[j]*c.mean[j])
		spread = engine.Larger(spread, c.farthest[j]/mostSpreads)
		if old := c.spread[j]; old > 0 && spread > leap*old {
			c.widened = append(c.widened, widened{j, leap * old / spread, c.centre[j]})
		}
		c.centre[j], c.spread[j] = share*c.mean[j], spread
	}
}

func (c *columns) add(j int, x float64) {
	if x == 0 {
		return
	}
	c.count[j]++
	deviation := x - c.mean[j]
	c.mean[j] += deviation / c.count[j]
	c.squares[j] += deviation * (x - c.mean[j])
	c.farthest[j] = engine.Larger(c.farthest[j], math.Abs(x-c.mean[j]))
	if c.isCommon[j] == 0 {
		c.visited = append(c.visited, j)
	}
}

func (c *columns) State() loop.State {
	return loop.State{"rows": &c.rows, "count": c.count, "mean": c.mean, "squares": c.squares,
		"farthest": c.farthest, "centre": c.centre, "spread": c.spread, "common": &c.common, "is common": c.isCommon}
}
