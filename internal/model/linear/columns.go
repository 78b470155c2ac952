package linear

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
)

// columns keeps a centre and a spread for each column of a stream, at a cost in
// proportion to the non-zeros. That is possible because it centres only common
// columns, which are non-zero in most rows. The others gain little from it.
type columns struct {
	centred bool // whether any column may be

	rows            float64
	all             []column
	strikes, struck []float64 // each one's far values of late, and its count at the last of them
	common          []int
	status          []byte

	entries []entry   // the non-zeros of the latest rows, once centred, until the caller clears the list
	widened []widened // the columns whose spread has leapt, likewise
	shrunk  []widened // and those whose spread has been cut by that ratio
}

// A column fills one line of the cache.
type column struct {
	moments                // of its non-zeros; low and high are those of the latest stretch
	farthest       float64 // the largest distance of a non-zero from the mean
	centre, spread float64
}

type moments struct{ count, mean, squares, low, high float64 }

// The status of a column.
const (
	rareColumn = iota
	commonColumn
	takenColumn // it has had a value since the last review
)

type entry struct {
	column int
	value  float64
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
	return columns{centred: centred, all: make([]column, n), status: make([]byte, n),
		strikes: make([]float64, n), struck: make([]float64, n)}
}

// isWild reports whether row i of x has a value that is far out, and too rare to show a new scale.
// The stream passes over such a row, whose gradient and spread it would not live down.
func (c *columns) isWild(x *table.Table, i int) (wild bool) {
	for j, value := range x.Entries(i) {
		own := &c.all[j]
		if math.Abs(value-own.mean) <= wildSpreads*own.spread || value == 0 || own.count < fewValues || own.spread == 0 {
			continue
		}
		if since := own.count - c.struck[j]; since > 0 {
			c.strikes[j] = c.strikes[j]*math.Exp(-since/longStretch) + 1
		} else {
			c.strikes[j] += inARun
		}
		c.struck[j] = own.count
		wild = wild || c.strikes[j] <= mostStrikes
	}
	return wild
}

// addRow takes in row i of x, and lists its entries.
func (c *columns) addRow(x *table.Table, i int) {
	c.rows++
	entries, half := c.entries, c.rows/2
	for j, value := range x.NonZeros(i) {
		entries = append(entries, entry{j, value})
		if own := &c.all[j]; value == own.mean && own.squares == 0 && own.centre == 0 && own.count+1 <= half {
			own.count++ // which is all that changes in a rare indicator
		} else {
			c.take(j, moments{1, value, 0, value, value})
		}
	}
	c.entries = entries
	c.review()
}

// take adds some non-zeros to column j, by the method of Chan, Golub and LeVeque (1979).
func (c *columns) take(j int, more moments) {
	own := &c.all[j]
	before, deviation, share := own.count, more.mean-own.mean, more.count/(own.count+more.count)
	own.count += more.count
	own.mean += deviation * share
	own.squares += more.squares + deviation*deviation*before*share
	own.farthest = engine.Larger(own.farthest, engine.Larger(math.Abs(more.low-own.mean), math.Abs(more.high-own.mean)))
	if more.low < own.low || before == 0 {
		own.low = more.low
	}
	if more.high > own.high || before == 0 {
		own.high = more.high
	}
	if from, to := int64(before), int64(own.count); from/fewValues != to/fewValues && stretchOf(from) != stretchOf(to) {
		c.endStretch(j)
		own.low, own.high = more.low, more.high
	}
	if c.status[j] == rareColumn {
		c.common = append(c.common, j)
	}
	c.status[j] = takenColumn
}

// stretchOf returns the number of the stretch that has a column's nth non-zero. Each is a multiple of fewValues long.
func stretchOf(n int64) int64 {
	return int64(bits.Len64(uint64(min(n, longStretch)/fewValues))) + n/longStretch
}

// endStretch forgets wild values that were taken in, once they have stopped coming.
func (c *columns) endStretch(j int) {
	own := &c.all[j]
	width := own.high - own.low
	size := cmp.Or(width, math.Abs(own.high))
	if own.farthest > staleRanges*size {
		c.shrunk = append(c.shrunk, widened{column: j, ratio: size / own.farthest})
		own.mean, own.farthest = own.low+width/2, width/2
		own.squares = own.count * width * width / 16 // a range is about four deviations
	}
}

// review sets the centres and spreads of the columns that are common or have taken values.
func (c *columns) review() {
	due := c.common
	c.common = c.common[:0]
	for _, j := range due {
		if c.status[j] != takenColumn {
			c.entries = append(c.entries, entry{j, 0})
		}
		own, share := &c.all[j], 0.0 // of the rows that are non-zero, for a common column
		c.status[j] = rareColumn
		if c.centred && 2*own.count > c.rows {
			c.status[j], c.common, share = commonColumn, append(c.common, j), own.count/c.rows
		}
		spread := math.Sqrt(own.squares/own.count + (1-share)*own.mean*own.mean)
		spread = engine.Larger(spread, own.farthest/mostSpreads)
		if own.spread > 0 && spread > leap*own.spread {
			c.widened = append(c.widened, widened{j, leap * own.spread / spread, own.centre})
		}
		own.centre, own.spread = share*own.mean, spread
	}
}

func (c *columns) State() loop.State {
	return loop.State{"rows": &c.rows, "common": &c.common, "is common": c.status, "strikes": c.strikes, "struck": c.struck,
		"all": loop.RecordsOf(c.all, "count", "mean", "squares", "low", "high", "farthest", "centre", "spread")}
}
