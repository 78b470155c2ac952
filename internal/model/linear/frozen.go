package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
)

// Once a stream has seen many rows, an ordinary one hardly changes the centres, the spreads and the sizes of
// the steps. So on dense rows a onePass freezes those for a while, and steps by vector kernels. Meanwhile its
// intercepts are those of centred columns. A row that is not ordinary thaws it, and gets a step of the usual kind.
type frozen struct {
	length, left float64 // the steps for which it was frozen, or 0; and those that remain
	rate         float64
	leverage     float64   // the most that a spread is of the root of its Σ g²
	memory       []float64 // of the vectors below, which have a value for each column, and zeros to fill a line of the cache

	u, centre, scale               []float64 // the latest row once centred, and 1/spread
	count, sum, squares, low, high []float64 // as in simd.Tally
	outputs                        []frozenOutput

	untallied []int // where the latest rows start in X; there are none between calls of Steps

	batch              int       // the rows of a step
	predictors, slopes []float64 // of their first output
}

type frozenOutput struct {
	x, rest, size []float64
	squares       []float64 // Σ g² since the freeze
	scale         []float64 // 1/√Σ g² before it
	grad          []float64 // of the latest batch
}

func newFrozen(p *Problem, batch int) (f frozen) {
	const shared, each, line = 8, 5, 8 // vectors, vectors for each output, and values
	if p.X.Sparse != nil {
		return f
	}
	stride := (p.X.Cols + line - 1) / line * line
	f.memory = make([]float64, (shared+each*p.Outputs)*stride)
	at := func(k int) []float64 { return f.memory[k*stride:][:stride] }
	f.u, f.centre, f.scale, f.count, f.sum, f.squares, f.low, f.high = at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)
	for k := shared; k < shared+each*p.Outputs; k += each {
		f.outputs = append(f.outputs, frozenOutput{at(k), at(k + 1), at(k + 2), at(k + 3), at(k + 4), make([]float64, stride)})
	}
	f.batch = batch
	return f
}

func (f *frozen) state() loop.State {
	return loop.State{"length": &f.length, "left": &f.left, "rate": &f.rate, "leverage": &f.leverage, "memory": f.memory}
}

// freeze does so if the rows are dense, and have been many.
func (m *onePass) freeze() {
	const leastSteps, share, mostRows = 512, 1.0 / 16, 2048 // a freeze lasts for that share of the steps so far
	const vast = 1e150                                      // stands for 1/0, and leaves a zero as it is
	f, p := &m.frozen, m.p
	if f.outputs == nil || f.batch > mostRows || m.steps < leastSteps || m.regression && !m.level.settled() {
		return
	}
	clear(f.memory)
	f.length, f.rate = min(math.Floor(share*m.steps), float64(mostRows/f.batch)), m.rate()
	f.left, f.leverage = f.length, 0
	for j := range m.columns.all {
		c := &m.columns.all[j]
		f.centre[j], f.scale[j], f.low[j], f.high[j] = c.centre, min(1/c.spread, vast), math.Inf(1), math.Inf(-1)
		for k := range f.outputs {
			o, w := &f.outputs[k], &m.theta[p.First()+j*p.Outputs+k]
			norm := w.memory.Norm()
			o.x[j], o.rest[j], o.scale[j] = w.x, w.rest, min(1/norm, vast)
			f.leverage = engine.Larger(f.leverage, c.spread*o.scale[j])
			if c.spread > 0 && norm > 0 {
				rate := engine.Reach(f.rate*f.scale[j], w.x-w.start)
				o.size[j] = rate / (norm + rate*p.L2)
			}
		}
	}
	for k := range p.First() {
		m.theta[k].x += simd.Dot(f.centre, f.outputs[k].x)
		m.theta[k].rest += simd.Dot(f.centre, f.outputs[k].rest)
	}
}

// steepest is the most that an ordinary gradient is of the root of its parameter's Σ g².
const steepest = 0.25

// frozenStep learns from a batch and returns the sum of its losses, if the rule is frozen and the rows are ordinary.
func (m *onePass) frozenStep(rows []int, mix float64) (loss float64, done bool) {
	f, p := &m.frozen, m.p
	if f.left == 0 || len(rows) != f.batch || m.fades(mix) || m.regression && m.columns.rows+float64(f.batch) >= m.watch.end {
		return 0, false
	}
	if f.batch > 1 {
		return m.frozenBatch(rows, mix)
	}
	i := rows[0]
	spreads, ordinary := m.frozenPredict(i)
	if !ordinary {
		return 0, false
	}
	predictor := m.z[0]
	loss = m.differentiate(m.z, i)
	for k, slope := range m.z {
		if fourth(slope*f.leverage)*spreads <= fourth(steepest) { // which spares nearly all rows a closer look
			continue
		}
		if !within(steepest/math.Abs(slope), f.u, f.outputs[k].scale) {
			return 0, false
		}
	}

	f.left--
	m.frozenAdmit(i, predictor)
	m.tick(mix)
	for k, slope := range m.z {
		o := &f.outputs[k]
		simd.Descend(o.x, o.rest, o.squares, f.u, o.size, slope, p.L1, p.L2, m.share)
	}
	m.moveIntercepts(m.z, f.rate)
	return loss, true
}

// frozenBatch is frozenStep for several rows. It changes no state until it knows that all are ordinary.
func (m *onePass) frozenBatch(rows []int, mix float64) (loss float64, done bool) {
	f, p, share := &m.frozen, m.p, 1/float64(len(rows))
	add := func(k int, slope float64) {
		simd.Axpy(share*slope, f.u, f.outputs[k].grad)
		m.sums[k] += share * slope
	}
	for k := range f.outputs {
		clear(f.outputs[k].grad)
	}
	clear(m.sums)
	f.predictors, f.slopes = resize(f.predictors, f.batch), resize(f.slopes, f.batch)
	for r, i := range rows {
		if _, ordinary := m.frozenPredict(i); !ordinary {
			return 0, false
		}
		f.predictors[r] = m.z[0]
		loss += m.differentiate(m.z, i)
		f.slopes[r] = m.z[0]
		for k, slope := range m.z {
			add(k, slope)
		}
	}
	for _, o := range f.outputs {
		if !within(steepest, o.grad, o.scale) {
			return 0, false
		}
	}

	f.left--
	for r, i := range rows {
		m.z[0] = f.slopes[r]
		m.frozenAdmit(i, f.predictors[r])
		if clipped := m.z[0] - f.slopes[r]; clipped != 0 {
			floats.SubTo(f.u[:p.X.Cols], p.X.Row(i), f.centre[:p.X.Cols])
			add(0, clipped)
		}
	}
	m.tick(mix)
	for _, o := range f.outputs {
		simd.Descend(o.x, o.rest, o.squares, o.grad, o.size, 1, p.L1, p.L2, m.share)
	}
	m.moveIntercepts(m.sums, f.rate)
	return loss, true
}

// frozenPredict sets u to row i once centred, and z to its linear predictors, if its values are ordinary.
// It returns the sum of their fourth powers, in spreads.
func (m *onePass) frozenPredict(i int) (spreads float64, ordinary bool) {
	f, p := &m.frozen, m.p
	if m.regression && m.isFar(i) {
		return 0, false
	}
	x := p.X.Row(i)
	u := f.u[:len(x)]
	m.z[0] = simd.Centre(u, x, f.centre, f.scale, f.outputs[0].x, &spreads)
	if !(spreads <= fourth(mostSpreads)) && !within(mostSpreads, u, f.scale) {
		return 0, false
	}
	for k := range m.z {
		if k > 0 {
			m.z[k] = simd.Dot(f.u, f.outputs[k].x)
		}
		m.z[k] += p.offset(i)
		if p.Intercept {
			m.z[k] += m.theta[k].x
		}
	}
	return spreads, true
}

// frozenAdmit counts row i, and judges its slope in z.
func (m *onePass) frozenAdmit(i int, predictor float64) {
	f := &m.frozen
	m.columns.rows++
	m.followTarget(i)
	m.judge(i, predictor)
	f.untallied = append(f.untallied, i*m.p.X.Stride)
	if len(f.untallied) == talliedAtOnce {
		f.tally(m.p)
	}
}

// talliedAtOnce is enough rows to repay loading the tallies, and so few that they are still in the cache.
const talliedAtOnce = 16

func (f *frozen) tally(p *Problem) {
	if len(f.untallied) == 0 {
		return
	}
	simd.Tally(f.centre[:p.X.Cols], f.count, f.sum, f.squares, f.low, f.high, p.X.Data, f.untallied)
	f.untallied = f.untallied[:0]
}

// within reports whether no u times its scale is larger than the limit.
func within(limit float64, u, scale []float64) bool {
	for j, scale := range scale[:len(u)] {
		if !(math.Abs(u[j]*scale) <= limit) {
			return false
		}
	}
	return true
}

func fourth(x float64) float64 { return x * x * (x * x) }

// unfreeze calls put with each parameter as a thaw would leave it, if there is a freeze.
func (m *onePass) unfreeze(put func(j int, x, rest float64)) {
	f, p := &m.frozen, m.p
	for k := 0; k < len(f.outputs) && f.length > 0; k++ {
		o := &f.outputs[k]
		if p.Intercept {
			put(k, m.theta[k].x-simd.Dot(f.centre, o.x), m.theta[k].rest-simd.Dot(f.centre, o.rest))
		}
		for j, x := range o.x[:p.X.Cols] {
			put(p.First()+j*p.Outputs+k, x, o.rest[j])
		}
	}
}

// thaw ends any freeze, and takes in what its rows have shown.
func (m *onePass) thaw() {
	f, p, c := &m.frozen, m.p, &m.columns
	if f.length == 0 {
		return
	}
	f.tally(p)
	m.unfreeze(func(j int, x, rest float64) { m.theta[j].x, m.theta[j].rest = x, rest })
	steps := f.length - f.left
	rows := steps * float64(f.batch)
	m.visits += rows
	for j, count := range f.count[:p.X.Cols] {
		visits := count
		if c.status[j] == commonColumn {
			visits = rows
		}
		m.visits += visits
		for k := range f.outputs {
			m.theta[p.First()+j*p.Outputs+k].memory.Add(min(visits, steps), f.outputs[k].squares[j])
		}
		if count > 0 {
			mean := f.sum[j] / count
			c.take(j, moments{count, f.centre[j] + mean, max(f.squares[j]-mean*f.sum[j], 0), f.low[j], f.high[j]})
		}
	}
	c.review()
	f.length, f.left = 0, 0
}
