package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/lazy"
	"github.com/sgd/sgd/loss"
)

// onePass is the one-pass rule for linear models. Like the normalised gradient of
// Ross, Mineiro and Langford (2013), it steps as if the columns were standardised,
// while θ stays in the data's units. It also centres them, and follows the
// location and scale of a regression's target.
type onePass struct {
	engine.Adaptive
	columns
	p          *Problem
	vector     *lazy.Vector // the engine's
	average    bool
	regression bool
	warm       bool    // the start is a fitted model, which early steps must not spoil
	entries    float64 // Σ over the rows of the columns visited

	early []float64 // the intercepts that suit the first few rows
	// The target's scale is the geometric mean of its changes from row to row.
	lastY, logs, changes float64

	slopes  slopes
	limit   slopeLimit
	stretch stretch
	tame    []int // the rows of the batch that are not wild
}

// newOnePass returns an engine that needs no tuning and one pass, for the rows
// that p has at each call.
func newOnePass(p *Problem, classify bool, from loop.Iterates) loop.Engine {
	terms, start := p.Terms(), from.Theta
	m := &onePass{
		Adaptive: engine.NewAdaptive(terms.Penalty, start), columns: newColumns(p.X.Cols, p.Intercept), p: p,
		vector: lazy.New(from, 0, 0), average: from.Average != nil, regression: !classify, warm: !allZero(start),
	}
	m.slopes, m.stretch = newSlopes(p), newStretch(0, math.Inf(1), math.Inf(-1))
	terms.Support, terms.AddGradient, terms.Prepare = m.support, m.addGradient, m.slopes.prepare
	return engine.NewMoving(terms, m, m.vector, len(start))
}

func (m *onePass) support(dst []int, i int) []int {
	if m.isWild(&m.p.X, i) {
		return appendParameters[int](dst, m.p, nil)
	}
	m.tame = append(m.tame, i)
	m.addRow(&m.p.X, i)
	m.entries += float64(len(m.visited) + 1)
	return appendParameters(dst, m.p, m.visited)
}

func (m *onePass) addGradient(grad, theta []float64, _ []int, key uint64) (loss float64) {
	rows, z := m.tame, m.slopes.z
	m.tame = rows[:0]
	m.adjust(theta, rows)
	if !m.regression {
		return m.slopes.addGradient(grad, theta, rows, key)
	}
	for _, i := range rows {
		m.p.predict(z, theta, i)
		m.stretch.add(m.p, z[0], i)
		loss += m.slopes.differentiate(z, i)
		if weight := m.p.Weight(i); weight > 0 {
			z[0] = weight * m.limit.clip(z[0]/weight)
		}
		if m.scaled() {
			m.p.addSlopes(grad, z, i)
		}
	}
	return loss
}

// A slopeLimit keeps a wild target from swamping the rule's memory of gradients, which would halt its steps.
type slopeLimit struct {
	early         []float64 // the sizes of the first slopes
	rows, squares float64   // with the rule's own fading
}

// clip returns the slope, cut to what one row may add. That grows with the rows, so that the
// large slopes of rare events come to count in full.
func (l *slopeLimit) clip(slope float64) float64 {
	const mostMeans, mostShare = 1024, 1.0 / 16 // of the mean square, and of the sum
	l.rows++
	if len(l.early) < earlyRows/2 {
		l.early = append(l.early, math.Abs(slope))
		slices.Sort(l.early)
		median := l.early[len(l.early)/2]
		l.squares = l.rows * median * median
	}
	if most := l.squares * max(mostMeans/l.rows, mostShare); slope*slope > most && most > 0 {
		slope = math.Copysign(math.Sqrt(most), slope)
	}
	l.squares += 3*slope*slope - 2*l.squares/l.rows
	return slope
}

// A stretch is the targets of the latest half of a stream's rows. It tells when wild ones have spoilt the model,
// as they can if they come before the usual scale is known, or in a run that outlasts the slopeLimit.
type stretch struct {
	end             float64 // in rows of the stream
	rows, low, high float64
	misses          float64 // Σ |prediction − target|
	lowest, highest float64 // of all targets that the model has learnt from
}

func newStretch(end, lowest, highest float64) stretch {
	return stretch{end: end, low: math.Inf(1), high: math.Inf(-1), lowest: lowest, highest: highest}
}

// add takes in row i, whose predictor is z, if that stands for its target.
func (s *stretch) add(p *Problem, z float64, i int) {
	if p.Weight(i) == 0 || p.Link() != loss.Log && !p.Loss.residual {
		return
	}
	if p.Link() == loss.Log {
		z = math.Exp(z)
	}
	y := p.Y[i]
	s.rows++
	s.low, s.high, s.misses = min(s.low, y), max(s.high, y), s.misses+math.Abs(z-y)
}

// spoilt ends the stretch if that is due. It then reports whether wild targets have stopped coming,
// and have left a model that is worse than a constant, or too young to be worth the doubt.
func (s *stretch) spoilt(streamRows float64) bool {
	const young = 4 * fewValues
	if streamRows < s.end {
		return false
	}
	s.lowest, s.highest = min(s.lowest, s.low), max(s.highest, s.high)
	width := s.high - s.low
	stale := width > 0 && s.highest-s.lowest > staleRanges*width
	spoilt := stale && (streamRows <= young || s.misses > s.rows*width/2)
	if spoilt {
		s.lowest, s.highest = s.low, s.high
	}
	*s = newStretch(max(2*streamRows, fewValues), s.lowest, s.highest)
	return spoilt
}

func (s *stretch) state() loop.State {
	return loop.State{"end": &s.end, "rows": &s.rows, "low": &s.low, "high": &s.high, "misses": &s.misses,
		"lowest": &s.lowest, "highest": &s.highest}
}

// adjust fits θ to what the rows have shown of the data's scales. What was learned
// of a column whose spread has leapt shrinks as much, or it would swamp the rest.
func (m *onePass) adjust(theta []float64, rows []int) {
	first, outputs := m.p.First(), m.p.Outputs
	for _, w := range m.widened {
		for k := range outputs {
			j := first + w.column*outputs + k
			change := (w.ratio - 1) * (theta[j] - m.Start[j])
			theta[j] += change
			theta[k] -= change * w.centre
			m.vector.Scatter(theta, nil, []int{j, k}[:1+min(first, 1)]) // before this step is averaged
			if m.average {
				change = (w.ratio - 1) * (m.vector.Average(j) - m.Start[j])
				m.vector.ShiftAverage(j, change)
				m.vector.ShiftAverage(k, -change*w.centre)
			}
		}
	}
	for _, s := range m.shrunk {
		for k := range outputs {
			m.Rescale(first+s.column*outputs+k, s.ratio)
		}
	}
	m.widened, m.shrunk = m.widened[:0], m.shrunk[:0]
	if m.regression && m.stretch.spoilt(m.rows) {
		m.restart(theta)
	}
	for _, i := range rows {
		if m.regression && m.p.Weight(i) > 0 {
			m.followTarget(theta, m.p.Y[i], m.p.offset(i))
		}
	}
}

// restart forgets all that was learnt from the targets. What is known of the columns still holds.
func (m *onePass) restart(theta []float64) {
	if m.p.Intercept && !m.warm {
		m.Start[0] = m.lastY
	}
	m.Adaptive, m.limit = engine.NewAdaptive(m.Penalty, m.Start), slopeLimit{}
	m.early, m.logs, m.changes = nil, 0, 0
	copy(theta, m.Start)
	m.vector.Scatter(theta, nil, dense.Sequence[int](len(theta)))
	for j := 0; j < len(theta) && m.average; j++ {
		m.vector.ShiftAverage(j, theta[j]-m.vector.Average(j))
	}
}

const (
	earlyRows  = 15   // whose median no few outliers can move
	onlineRate = 1.25 // in the units of the linear predictor, shared among a row's entries
	coldWarmUp = 50   // steps, until the rate is half of that
	warmWarmUp = 2000 // the same from a fitted model
)

// followTarget notes the scale of y and, over the first rows, puts the intercept
// at the median of those that would fit them.
func (m *onePass) followTarget(theta []float64, y, offset float64) {
	var best float64
	if m.p.Link() == loss.Log {
		best = m.p.Loss.logMean(y) - offset
	} else if m.p.Loss.Value(y, y) == 0 {
		best = y - offset
		if len(m.early) > 0 && best != m.lastY {
			m.logs += math.Log(math.Abs(best - m.lastY))
			m.changes++
		}
	}
	m.lastY = best
	if len(m.early) < earlyRows {
		m.early = append(m.early, best)
		if m.p.Intercept && !m.warm {
			slices.Sort(m.early)
			median := m.early[len(m.early)/2]
			theta[0] = theta[0] + median - m.Start[0]
			m.Start[0] = median
		}
	}
}

// scaled reports whether the target's scale is known, and no one outlier can set it.
func (m *onePass) scaled() bool { return !m.regression || len(m.early) >= earlyRows/2 }

// rate returns the size of a step in a standardised column.
func (m *onePass) rate() float64 {
	if !m.scaled() {
		return 0
	}
	warmUp := float64(coldWarmUp)
	if m.warm {
		warmUp = warmWarmUp
	}
	rate := onlineRate * m.Steps / (m.Steps + warmUp) * math.Sqrt(m.rows/m.entries)
	if m.changes > 0 {
		rate *= math.Exp(m.logs / m.changes)
	}
	return rate
}

func (m *onePass) Move(theta, grad []float64, support []int, eta, _ float64) []float64 {
	m.Steps++
	first, outputs, rate := m.p.First(), m.p.Outputs, m.rate()
	for k := range first {
		theta[k] += m.Step(k, m.Start[k], grad[k], rate, eta) - m.Start[k]
	}
	for _, j := range support[first:] {
		column, k := j-first, 0
		if outputs > 1 {
			column, k = column/outputs, column%outputs
		}
		if centre, spread := m.centre[column], m.spread[column]; spread > 0 {
			old := theta[j]
			theta[j] = m.Step(j, old, grad[j]-centre*grad[k], rate/spread, eta)
			theta[k] -= centre * (theta[j] - old)
		}
	}
	return nil
}

func (m *onePass) State() loop.State {
	return loop.State{"adaptive": m.Adaptive.State(), "columns": m.columns.State(), "warm": &m.warm, "entries": &m.entries,
		"early": &m.early, "last y": &m.lastY, "logs": &m.logs, "changes": &m.changes, "stretch": m.stretch.state(),
		"limit": loop.State{"early": &m.limit.early, "rows": &m.limit.rows, "squares": &m.limit.squares}}
}
