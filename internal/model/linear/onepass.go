package linear

import (
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/loss"
)

// onePass is the one-pass rule for linear models. Like the normalised gradient of
// Ross, Mineiro and Langford (2013), it steps as if the columns were standardised,
// while θ stays in the data's units. It also centres them, and follows the
// location and scale of a regression's target.
type onePass struct {
	slopes
	columns columns
	frozen  frozen

	theta       []parameter
	travel      []float64 // of each intercept, by its own steps
	keep, share float64   // a parameter's average is keep·(rest + share·x), as in a lazy.Vector
	steps       float64   // since the start or a restart
	visits      float64   // Σ over the rows of their entries and their intercept
	averages    bool
	warm        bool // the start is a fitted model, which early steps must not spoil

	regression bool
	level      level
	limit      slopeLimit
	watch      watch
	clues      clues

	tame, ends  []int     // the rows of the batch that are not wild, and the bounds of their entries
	batch, sums []float64 // each of those rows' slopes over the size of the batch, and their sums
	pooled      []entry   // a gradient,
	place       []int     // and where each column is in that, if it is
}

// A parameter has all that a step needs of it side by side, as a sparse row's are far apart.
type parameter struct {
	x, rest, start float64
	memory         engine.Memory
}

// set leaves the average as it was.
func (w *parameter) set(x, share float64) { w.x, w.rest = x, w.rest+share*(w.x-x) }

// newOnePass returns an engine that needs no tuning and one pass, for the rows
// that p has at each call, which must stay dense or stay sparse. It has no use for rates.
func newOnePass(p *Problem, classify bool, batch int, from loop.Iterates) loop.Engine {
	m := &onePass{slopes: newSlopes(p), columns: newColumns(p.X.Cols, p.Intercept), frozen: newFrozen(p, batch), watch: newWatch(),
		theta: make([]parameter, p.Dim()), travel: make([]float64, p.First()), sums: make([]float64, p.Outputs),
		keep: 1, averages: from.Average != nil, warm: !allZero(from.Theta), regression: !classify}
	_, m.ownDelta = p.Loss.Loss.(ScaledHuber)
	for j := 0; j < len(m.theta) && m.warm; j++ {
		m.theta[j] = parameter{x: from.Theta[j], start: from.Theta[j]}
	}
	return m
}

func (m *onePass) Steps(b *loop.Batches) (loss float64, err error) {
	const power = 3 // of the default average
	m.every, m.skips = lossEvery(b), 0
	for k := range b.Steps {
		m.prefetch(b.Rows, k*b.Size)
		rows, mix := b.Batch(k), engine.Entry(b.Mix, k)
		if restarted := m.steps+1 < float64(b.T+k); restarted && m.averages {
			mix = max(mix, (power+1)/(m.steps+1+power))
		}
		value, done := m.frozenStep(rows, mix)
		if !done {
			m.thaw()
			value = m.step(rows, mix)
			m.freeze()
		}
		loss += value
	}
	m.frozen.tally(m.p)
	return loss / float64(len(b.Rows)), nil
}

// prefetch starts loading rows that come after rows[k], and what is kept for their columns.
func (m *onePass) prefetch(rows []int, k int) {
	const ahead, cachedColumns = 3, 4096
	p := m.p
	prefetch(p, rows, k)
	if p.X.Sparse != nil && p.X.Cols > cachedColumns && k+ahead < len(rows) {
		columns, _ := p.X.Sparse.Row(rows[k+ahead])
		simd.PrefetchRecords(m.columns.all, 1, columns)
		simd.PrefetchRecords(m.theta[p.First():], p.Outputs, columns)
	}
}

// step learns from a batch, and returns the sum of its losses.
func (m *onePass) step(rows []int, mix float64) (loss float64) {
	c := &m.columns
	m.tame, m.ends, c.entries = m.tame[:0], append(m.ends[:0], 0), c.entries[:0]
	for _, i := range rows {
		m.admit(i)
	}
	m.visits += float64(len(c.entries) + len(m.tame))
	m.adjust()

	clear(m.sums)
	m.batch = m.batch[:0]
	for r, i := range m.tame {
		m.predict(i, m.entriesOf(r))
		predictor := m.z[0]
		loss += m.differentiate(m.z, i)
		m.judge(i, predictor)
		for k, slope := range m.z {
			m.batch = append(m.batch, slope/float64(len(rows)))
			m.sums[k] += slope / float64(len(rows))
		}
	}
	m.tick(mix)
	rate := m.rate()
	m.moveIntercepts(m.sums, rate)
	for k, slope := range m.sums {
		if len(m.tame) > 1 {
			m.moveColumns(k, m.gradient(k), 1, rate)
		} else {
			m.moveColumns(k, c.entries, slope, rate)
		}
	}
	return loss
}

func (m *onePass) entriesOf(r int) []entry { return m.columns.entries[m.ends[r]:m.ends[r+1]] }

// watches reports whether row i counts, and has a target that the prediction stands for.
func (m *onePass) watches(i int) bool {
	return m.regression && m.p.Weight(i) > 0 && (m.p.Loss.residual || m.p.Link() == loss.Log)
}

func (m *onePass) isFar(i int) bool {
	return m.watch.isFar(m.p.Y[i]) && m.watches(i) && m.level.settled()
}

// admit adds row i to the batch, unless it is wild.
func (m *onePass) admit(i int) {
	c, verdict := &m.columns, learn
	if wild := c.isWild(&m.p.X, i); wild {
		m.p.Discounted++
		return
	}
	if m.isFar(i) && m.clues.explain(c, m.p, i) {
		m.watch.widen(m.p.Y[i])
	} else if m.isFar(i) {
		verdict = m.watch.meet(m.p.Y[i], c.rows, m.p.Loss.resistant())
	}
	if verdict == startAfresh {
		m.restart()
	}
	if verdict == passOver {
		m.p.Discounted++
		return
	}
	c.addRow(&m.p.X, i)
	m.tame, m.ends = append(m.tame, i), append(m.ends, len(c.entries))
}

// predict sets z to the linear predictors of row i, which has those entries.
func (m *onePass) predict(i int, entries []entry) {
	first, outputs := m.p.First(), m.p.Outputs
	for k := range m.z {
		z, coef := m.p.offset(i), m.theta[first+k:]
		if first > 0 {
			z += m.theta[k].x
		}
		for _, e := range entries {
			z += e.value * coef[e.column*outputs].x
		}
		m.z[k] = z
	}
}

// judge limits the slope of a regression's row i, and shows the row to the watch.
func (m *onePass) judge(i int, predictor float64) {
	weight := m.p.Weight(i)
	if !m.regression || weight == 0 {
		return
	}
	var slope float64
	if m.level.known() {
		whole := m.z[0] / weight
		slope = m.limit.clip(whole)
		if slope != whole {
			m.p.Discounted++
		}
	}
	m.z[0] = weight * slope
	if m.ownDelta && m.level.known() {
		m.followResidual(predictor-m.p.Y[i], weight)
	}
	if m.p.Link() == loss.Log {
		predictor = math.Exp(predictor)
	}
	if m.watches(i) && !m.isFar(i) {
		m.watch.add(m.p.Y[i], predictor, slope)
	}
}

// gradient returns that of the batch for output k, with an entry for each of its columns.
func (m *onePass) gradient(k int) []entry {
	m.place, m.pooled = resize(m.place, m.p.X.Cols), m.pooled[:0]
	for r := range m.tame {
		slope := m.batch[r*m.p.Outputs+k]
		for _, e := range m.entriesOf(r) {
			at := m.place[e.column]
			if at >= len(m.pooled) || m.pooled[at].column != e.column {
				at, m.place[e.column] = len(m.pooled), len(m.pooled)
				m.pooled = append(m.pooled, entry{column: e.column})
			}
			m.pooled[at].value += slope * e.value
		}
	}
	return m.pooled
}

// fades reports whether a step with that share of the average leaves too little of keep to divide by.
func (m *onePass) fades(mix float64) bool {
	const leastKeep = 1e-100
	return m.keep*(1-mix) < leastKeep
}

// tick counts a step, and gives θ that share of the average.
func (m *onePass) tick(mix float64) {
	if m.steps == 0 { // as after a restart
		mix = 1
	}
	m.steps++
	if !m.fades(mix) {
		m.keep *= 1 - mix
		m.share += mix / m.keep
		return
	}
	for j := range m.theta {
		w := &m.theta[j]
		w.rest = (1-mix)*m.average(w.x, w.rest) + mix*w.x
	}
	m.keep, m.share = 1, 0
}

func (m *onePass) average(x, rest float64) float64 { return m.keep * (rest + m.share*x) }

// moveColumns steps output k's coefficients for those entries, each of whose gradients is its value times the factor.
func (m *onePass) moveColumns(k int, entries []entry, factor, rate float64) {
	coef, outputs, all := m.theta[m.p.First()+k:], m.p.Outputs, m.columns.all
	slope, shift, steps, share, l1, l2 := m.sums[k], 0.0, m.steps, m.share, m.p.L1, m.p.L2
	for _, e := range entries {
		if c, w := &all[e.column], &coef[e.column*outputs]; c.spread > 0 {
			g := factor*e.value - c.centre*slope
			next := w.memory.Step(w.x, g, engine.Reach(rate/c.spread, w.x-w.start), steps, l1, l2)
			shift += c.centre * (next - w.x)
			w.set(next, share)
		}
	}
	m.theta[k].set(m.theta[k].x-shift, m.share) // no column has a centre unless this is an intercept
}

// moveIntercepts steps them as if the columns were centred.
func (m *onePass) moveIntercepts(slopes []float64, rate float64) {
	for k, travel := range m.travel {
		w := &m.theta[k]
		step := w.memory.Step(0, slopes[k], engine.Reach(rate, travel), m.steps, 0, 0)
		w.set(w.x+step, m.share)
		m.travel[k] += step
	}
}

// rate returns the size of a step in a standardised column.
func (m *onePass) rate() float64 {
	const (
		onlineRate = 1.25 // in the units of the linear predictor, shared among a row's entries
		coldWarmUp = 50   // steps, until the rate is half of that
		warmWarmUp = 2000 // the same from a fitted model
	)
	if m.regression && !m.level.known() {
		return 0
	}
	warmUp := float64(coldWarmUp)
	if m.warm {
		warmUp = warmWarmUp
	}
	return onlineRate * m.steps / (m.steps + warmUp) * math.Sqrt(m.columns.rows/m.visits) * m.level.scale(m.p.Link())
}

// adjust fits θ to what the batch has shown of the data's scales. What was learned
// of a column whose spread has leapt shrinks as much, or it would swamp the rest.
func (m *onePass) adjust() {
	first, outputs, c := m.p.First(), m.p.Outputs, &m.columns
	for _, by := range c.widened {
		for k := range outputs {
			w := &m.theta[first+by.column*outputs+k]
			change, ofAverage := (by.ratio-1)*(w.x-w.start), (by.ratio-1)*(m.average(w.x, w.rest)-w.start)
			m.shift(w, change, ofAverage)
			m.shift(&m.theta[k], -change*by.centre, -ofAverage*by.centre)
		}
	}
	for _, by := range c.shrunk {
		for k := range outputs {
			m.theta[first+by.column*outputs+k].memory.Rescale(by.ratio)
		}
	}
	c.widened, c.shrunk = c.widened[:0], c.shrunk[:0]
	if m.regression && m.watch.spoilt(c.rows, &m.limit) {
		m.restart()
	}
	for _, i := range m.tame {
		m.followTarget(i)
	}
}

func (m *onePass) shift(w *parameter, x, average float64) {
	w.set(w.x+x, m.share)
	w.rest += average / m.keep
}

// followTarget notes the level of a regression's row i and, over the first rows, puts the intercept there.
func (m *onePass) followTarget(i int) {
	if !m.regression || m.p.Weight(i) == 0 {
		return
	}
	if intercept, early := m.level.add(m.p, i); early && m.p.Intercept && !m.warm {
		w := &m.theta[0]
		w.set(w.x+intercept-w.start, m.share)
		w.start = intercept
	}
	if m.ownDelta && m.p.Delta == 0 && m.level.known() {
		m.p.Delta = m.level.scale(loss.Identity)
	}
}

// restart forgets all that was learnt from the targets. What is known of the columns still holds.
func (m *onePass) restart() {
	for j, w := range m.theta {
		m.theta[j] = parameter{x: w.start, start: w.start}
	}
	clear(m.travel)
	m.steps, m.level, m.limit = 0, level{}, slopeLimit{}
	if m.ownDelta {
		m.p.Delta = 0
	}
}

func (m *onePass) Read(theta, average []float64) {
	put := func(j int, x, rest float64) {
		theta[j] = x
		if average != nil {
			average[j] = m.average(x, rest)
		}
	}
	for j := range m.theta {
		put(j, m.theta[j].x, m.theta[j].rest)
	}
	m.unfreeze(put)
}

func (m *onePass) State() loop.State {
	const start, memory = "rule/adaptive/start", "rule/adaptive/memory"
	rest, l := "", &m.level
	if m.averages {
		rest = "vector/rest"
	}
	return loop.State{
		"theta":  loop.RecordsOf(m.theta, "vector/z", rest, start, memory, memory),
		"vector": loop.State{"keep": &m.keep, "clock0/share": &m.share},
		"rule": loop.State{"adaptive/steps": &m.steps, "warm": &m.warm, "entries": &m.visits, "travel": m.travel,
			"early": &l.early, "total": &l.total, "exposure": &l.exposure, "last y": &l.last, "logs": &l.logs,
			"changes": &l.changes, "columns": m.columns.State(), "stretch": m.watch.state(), "limit": m.limit.state(),
			"frozen": m.frozen.state(), "clues": m.clues.state(), "delta": &m.p.Delta, "discounted": &m.p.Discounted},
	}
}
