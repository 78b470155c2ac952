package linear

import (
	"cmp"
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
	low, high            []float64 // of the non-zeros in the latest stretch
	strikes, struck      []float64 // the far values of late, and the count at the last of them
	common               []int
	isCommon             []byte

	visited []int     // the columns that are non-zero in the latest row, once centred
	widened []widened // those whose spread has leapt, until the caller clears the list
	shrunk  []widened // and those whose spread has been cut by that ratio
}

const (
	leap        = 4  // the growth of a spread, in one row, that is more than an outlier
	mostSpreads = 16 // no value is farther from the mean, so that none makes a huge step

	// A value so many spreads from the mean is wild, unless it is among the first few, or over
	// mostStrikes such values came in the last longStretch. A run of them counts for less.
	wildSpreads, fewValues = 32, 16
	mostStrikes, inARun    = 4, 1.0 / 32

	// The stretches double in length, from fewValues to longStretch. A column starts afresh
	// if it has had a value farther out than staleRanges times the range of the latest.
	longStretch, staleRanges = 4096, 128
)

type widened struct {
	column        int
	ratio, centre float64 // the spread's growth beyond a leap, inverted, and the old centre
}

func newColumns(n int, centred bool) columns {
	vector := func() []float64 { return make([]float64, n) }
	return columns{centred: centred, count: vector(), mean: vector(), squares: vector(),
		farthest: vector(), centre: vector(), spread: vector(), isCommon: make([]byte, n),
		low: vector(), high: vector(), strikes: vector(), struck: vector()}
}

// isWild reports whether row i of x has a value that is far out, and too rare to show a new scale.
// The stream passes over such a row, whose gradient and spread it would not live down.
func (c *columns) isWild(x *table.Table, i int) (wild bool) {
	for j, value := range x.Entries(i) {
		if math.Abs(value-c.mean[j]) <= wildSpreads*c.spread[j] || value == 0 || c.count[j] < fewValues || c.spread[j] == 0 {
			continue
		}
		if since := c.count[j] - c.struck[j]; since > 0 {
			c.strikes[j] = c.strikes[j]*math.Exp(-since/longStretch) + 1
		} else {
			c.strikes[j] += inARun
		}
		c.struck[j] = c.count[j]
		wild = wild || c.strikes[j] <= mostStrikes
	}
	return wild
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
	if x < c.low[j] || c.count[j] == 1 {
		c.low[j] = x
	}
	if x > c.high[j] || c.count[j] == 1 {
		c.high[j] = x
	}
	if n := int64(c.count[j]); n >= fewValues && (n&(n-1) == 0 || n%longStretch == 0) {
		c.endStretch(j)
		c.low[j], c.high[j] = x, x
	}
	if c.isCommon[j] == 0 {
		c.visited = append(c.visited, j)
	}
}

// endStretch forgets wild values that were taken in, once they have stopped coming.
func (c *columns) endStretch(j int) {
	width := c.high[j] - c.low[j]
	size := cmp.Or(width, math.Abs(c.high[j]))
	if c.farthest[j] > staleRanges*size {
		c.shrunk = append(c.shrunk, widened{column: j, ratio: size / c.farthest[j]})
		c.mean[j], c.farthest[j] = c.low[j]+width/2, width/2
		c.squares[j] = c.count[j] * width * width / 16 // a range is about four deviations
	}
}

func (c *columns) State() loop.State {
	return loop.State{"rows": &c.rows, "count": c.count, "mean": c.mean, "squares": c.squares,
		"farthest": c.farthest, "centre": c.centre, "spread": c.spread, "common": &c.common, "is common": c.isCommon,
		"low": c.low, "high": c.high, "strikes": c.strikes, "struck": c.struck}
}
