package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// A level is where a stream's targets lie, and how much they vary, in the units of the linear predictor.
// Under the log link a zero says little of either, so there it does not count as a row.
type level struct {
	early           []float64 // the intercepts that suit each of the first few rows
	total, exposure float64   // under the log link, Σ y and Σ exp(offset) until those have come
	// The scale is the geometric mean of that intercept's changes from row to row.
	last, logs, changes float64
}

const earlyRows = 15 // whose median no few outliers can move

// add takes in row i. Over the first rows it returns the intercept that suits them all.
func (l *level) add(p *Problem, i int) (intercept float64, early bool) {
	y, early := p.Y[i], !l.settled()
	switch {
	case p.Link() == loss.Log && y > 0:
		l.note(math.Log(y) - p.offset(i))
	case p.Link() == loss.Log:
	case p.Loss.residual || p.Loss.Value(y, y) == 0:
		l.note(y - p.offset(i))
	default:
		l.note(0)
	}
	switch {
	case !early:
		return 0, false
	case p.Link() == loss.Log:
		l.total += p.Weight(i) * y
		l.exposure += p.Weight(i) * math.Exp(p.offset(i))
		return math.Log(cmp.Or(l.total, 0.5) / l.exposure), true // half a count keeps it finite
	}
	return l.early[len(l.early)/2], true
}

func (l *level) note(intercept float64) {
	if len(l.early) > 0 && intercept != l.last {
		l.logs += math.Log(math.Abs(intercept - l.last))
		l.changes++
	}
	l.last = intercept
	if !l.settled() {
		l.early = append(l.early, intercept)
		slices.Sort(l.early)
	}
}

// known reports whether there have been enough rows to step by, and settled whether there have been all the early ones.
func (l *level) known() bool   { return len(l.early) >= earlyRows/2 }
func (l *level) settled() bool { return len(l.early) >= earlyRows }

func (l *level) scale(link loss.Link) float64 {
	scale := math.Exp(l.logs / max(l.changes, 1))
	if link == loss.Log { // under which a longer step than a classifier's would overshoot by far
		return min(scale, 1)
	}
	return scale
}

// A slopeLimit keeps a large target from swamping the rule's memory of gradients, which would halt its steps.
type slopeLimit struct {
	early         []float64 // the sizes of the first slopes
	rows, squares float64   // with the rule's own fading
	largest       float64   // square of those that were not cut, with the same
}

// clip returns the slope, cut to what one row may add. That grows with the rows, so that the
// large slopes of rare events come to count in full, and with the largest so far, so that a heavy tail does.
func (l *slopeLimit) clip(slope float64) float64 {
	const mostMeans, mostShare = 1024, 1.0 / 16 // of the mean square, and of the sum
	const mostRecords = 64                      // of the largest square: a heavy tail's next record is seldom 8 times its last
	l.rows++
	if len(l.early) < earlyRows/2 {
		l.early = append(l.early, math.Abs(slope))
		slices.Sort(l.early)
		median := l.early[len(l.early)/2]
		l.squares = l.rows * median * median
	}
	if most := max(l.squares*max(mostMeans/l.rows, mostShare), mostRecords*l.largest); slope*slope > most && most > 0 {
		slope = math.Copysign(math.Sqrt(most), slope)
	} else if slope*slope > l.largest {
		l.largest = slope * slope
	}
	l.largest *= l.rows / (l.rows + 2)
	l.squares += 3*slope*slope - 2*l.squares/l.rows
	return slope
}

func (l *slopeLimit) state() loop.State {
	return loop.State{"early": &l.early, "rows": &l.rows, "squares": &l.squares, "largest": &l.largest}
}

// A watch tells wild targets from a heavy tail or a new level, by whether they keep coming.
// It cuts the rows into stretches, each as long as all since the targets last changed.
type watch struct {
	lowest, highest float64 // of the targets that the model has learnt from
	origin          float64 // the stream's rows at that change
	changed         bool    // the model started afresh for it
	stretch
}

type stretch struct {
	end             float64 // in rows of the stream
	rows, low, high float64
	misses, squares float64 // Σ |prediction − target|, and Σ slope²

	runs, first float64 // of far targets, and the stream's rows at the first
	run, last   float64 // the length of the latest, and the rows at its end
	excess      float64 // Σ of their distances from the others, in ranges
}

const (
	farRanges = 4    // beyond the range of the others, which is about as far as wildSpreads
	longRun   = 1000 // far targets, after which they are no passing fault of the feed
)

func newWatch() watch {
	return watch{lowest: math.Inf(1), highest: math.Inf(-1), stretch: stretch{low: math.Inf(1), high: math.Inf(-1)}}
}

// beyond reports whether y is far outside a range that has some width.
func beyond(y, low, high float64) bool {
	reach := farRanges * (high - low)
	return reach > 0 && (y > high+reach || y < low-reach)
}

func (w *watch) isFar(y float64) bool { return beyond(y, w.lowest, w.highest) }

func (w *watch) widen(y float64) { w.lowest, w.highest = min(w.lowest, y), max(w.highest, y) }

// A verdict says what to do with a row.
type verdict int

const (
	learn verdict = iota
	passOver
	startAfresh
)

// meet takes in a far target. It is passed over, unless it begins a further run, and is then left to the slopeLimit.
// Once the runs are many or one is long, such targets are data like any other. If they move the mean
// by more than the range of the others, the data have changed, unless the loss resists so few.
func (w *watch) meet(y, streamRows float64, resistant bool) verdict {
	const leastStretch = 256 // rows, which show the range of the targets
	if w.runs == 0 {
		w.first = streamRows
	}
	if w.runs == 0 || streamRows > w.last+fewValues {
		w.runs, w.run = w.runs+1, 0
	}
	w.run, w.last = w.run+1, streamRows
	w.excess += max(y-w.highest, w.lowest-y) / (w.highest - w.lowest)
	long := w.run > min(longRun, streamRows)
	switch {
	case long || w.runs > mostStrikes:
	case w.runs == 1 || w.run > 1:
		return passOver
	default:
		return learn
	}
	w.changed = long || !resistant && w.excess > streamRows-w.first
	w.origin = max(min(w.first, streamRows-leastStretch), 0)
	w.widen(y)
	w.begin(streamRows)
	if w.changed {
		return startAfresh
	}
	return learn
}

func (w *watch) begin(streamRows float64) {
	w.stretch = stretch{end: max(2*streamRows-w.origin, fewValues), low: math.Inf(1), high: math.Inf(-1)}
}

// add takes in a target that is learnt.
func (w *watch) add(y, prediction, slope float64) {
	w.rows++
	w.misses += math.Abs(prediction - y)
	w.squares += slope * slope
	if y < w.low || y > w.high {
		w.low, w.high = min(w.low, y), max(w.high, y)
		w.widen(y)
	}
}

// spoilt ends the stretch if that is due. It then reports whether far targets have stopped coming, and have left a model
// that was made for them, is too young to be worth the doubt, is worse than a constant, or whose steps have halted.
func (w *watch) spoilt(streamRows float64, limit *slopeLimit) (spoilt bool) {
	const young, halted = 4 * fewValues, 16 // the latter is the memory's mean square slope, over that of the stretch
	if streamRows < w.end {
		return false
	}
	if beyond(w.lowest, w.low, w.high) || beyond(w.highest, w.low, w.high) {
		spoilt = w.changed || streamRows <= young ||
			w.misses > w.rows*(w.high-w.low)/2 || limit.squares/limit.rows > halted*w.squares/w.rows
		w.lowest, w.highest, w.changed = w.low, w.high, false
	}
	w.begin(streamRows)
	return spoilt
}

func (w *watch) state() loop.State {
	return loop.State{"lowest": &w.lowest, "highest": &w.highest, "origin": &w.origin, "changed": &w.changed, "end": &w.end,
		"rows": &w.rows, "low": &w.low, "high": &w.high, "misses": &w.misses, "squares": &w.squares,
		"runs": &w.runs, "first": &w.first, "run": &w.run, "last": &w.last, "excess": &w.excess}
}
