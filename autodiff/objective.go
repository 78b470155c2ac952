package autodiff

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A model is what an expression is made of.
type model struct {
	parameters []*Expr          // in the order of θ
	offsets    map[*Expr]int    // where each starts in θ
	salts      map[*Expr]uint64 // which set the sources of noise apart
	dim, size  int
	endless    bool // it has noise, and no data
	block      int  // the most rows that a program takes at once

	// A block holds one row after another, unless they are too narrow to fill a vector register.
	rowsInnermost bool
}

// survey checks an expression, and lays out its parameters in the order of their names.
func survey(x *Expr) (*model, error) {
	// A block should stay in the second-level cache, but for a matrix product it needs some rows.
	const cached, leastBlock, mostBlock, mostMemory = 1 << 15, 32, 256, 1 << 24
	if bad := failed(x); bad != nil {
		return nil, bad.err
	}
	m, width := &model{offsets: map[*Expr]int{}, salts: map[*Expr]uint64{}, size: -1}, 1
	for _, y := range sorted(x) {
		width += y.dims.stride()
		switch {
		case y.kind == parameter:
			m.parameters = append(m.parameters, y)
		case y.kind != filled:
		case y.source.data == nil:
			m.salts[y] = loop.Hash(uint64(len(m.salts)))
		case m.size >= 0 && m.size != y.source.data.Rows:
			return nil, fmt.Errorf("autodiff: some of the data have %d rows, and some have %d", m.size, y.source.data.Rows)
		default:
			m.size = y.source.data.Rows
		}
	}
	if m.size < 0 && len(m.salts) > 0 {
		m.size, m.endless = objective.Draws, true
	} else if m.size < 0 {
		m.size = 1
	}
	m.block = min(max(cached/width, leastBlock), mostBlock, max(mostMemory/width, 1))
	slices.SortFunc(m.parameters, func(a, b *Expr) int { return cmp.Compare(a.source.name, b.source.name) })
	for k, y := range m.parameters {
		if k > 0 && y.source.name == m.parameters[k-1].source.name {
			return nil, fmt.Errorf("autodiff: two parameters are named %q; to share one, call Param once", y.source.name)
		}
		m.offsets[y] = m.dim
		m.dim += y.dims.size()
	}
	return m, nil
}

// isNarrow reports whether the largest value of a row has a short last axis, and no step needs a row in one piece.
func isNarrow(term *Expr) bool {
	const lanes = 8
	widest := dims{1, 1, 1}
	for _, x := range sorted(term) {
		if x.dims[0] == perRow && x.kind >= multiplied {
			return false
		}
		if x.dims.stride() > widest.stride() {
			widest = x.dims
		}
	}
	return widest[2] < lanes
}

// An Objective is an sgd.Objective, and has the optional methods for batches, sparse steps and workers.
// Its θ holds the parameters in the order of their names, each row by row. It is safe for concurrent use.
type Objective struct {
	*model
	evaluators sync.Pool
}

// New returns the objective whose fᵢ is the scalar term. It has a row for each row of the
// term's data, or one if there are none. Noise with no data is an expected risk.
func New(term *Expr) (*Objective, error) {
	m, err := survey(term)
	switch {
	case err != nil:
		return nil, err
	case term.dims.size() != 1:
		return nil, fmt.Errorf("autodiff: the term has the shape %v; it must be a scalar, such as its Sum", term.Shape())
	case m.dim == 0:
		return nil, errors.New("autodiff: the term has no parameters")
	}
	m.rowsInnermost = isNarrow(term)
	total := sumTo(term, dims{perRow, 1, 1}, dims{1, 1, 1})
	shares, o := differentiate(total), &Objective{model: m}
	o.evaluators.New = func() any { return newEvaluator(m, total, shares) }
	return o, nil
}

// An evaluator is the program of an Objective.
type evaluator struct {
	*program
	total                       slot
	indexing, forward, backward *phase
	whole                       [][2]int // the spans of the parameters that are no tables
	tables                      []tableLookup
	row                         [1]int
}

type tableLookup struct {
	*lookup
	offset int
}

func newEvaluator(m *model, total *Expr, shares []share) *evaluator {
	e := &evaluator{program: newProgram(m)}
	order, whole := sorted(total), map[*Expr]bool{}
	for _, y := range order {
		for _, x := range y.args {
			whole[x] = whole[x] || y.kind != picked
		}
	}
	for _, y := range order {
		if y.kind == parameter && whole[y] {
			e.whole = append(e.whole, [2]int{m.offsets[y], m.offsets[y] + y.dims.size()})
		}
		if y.kind == picked && y.args[0].kind == parameter && !whole[y.args[0]] {
			e.tables = append(e.tables, tableLookup{e.lookup(y.args[0], y.args[1], y), m.offsets[y.args[0]]})
		}
	}
	e.indexing = e.take()
	e.total = e.value(total)
	e.forward = e.take()
	for _, s := range shares {
		e.accumulate(&e.view(s.parameter).gradient, s.parameter.dims, s.gradient)
	}
	e.backward = e.take()
	return e
}

// Size returns the number of rows.
func (o *Objective) Size() int { return o.size }

// Dim returns the length of θ.
func (o *Objective) Dim() int { return o.dim }

// Endless implements sgd.EndlessObjective.
func (o *Objective) Endless() bool { return o.endless }

// Concurrent implements sgd.ConcurrentObjective.
func (o *Objective) Concurrent() bool { return true }

// AddGradient adds ∇fᵢ(θ) to grad and returns fᵢ(θ).
func (o *Objective) AddGradient(grad, theta []float64, i int) float64 {
	e := o.evaluators.Get().(*evaluator)
	e.row[0] = i
	loss := e.add(grad, theta, e.row[:], 0)
	o.evaluators.Put(e)
	return loss
}

// AddBatchGradient implements sgd.BatchObjective.
func (o *Objective) AddBatchGradient(grad, theta []float64, rows []int, key uint64) float64 {
	e := o.evaluators.Get().(*evaluator)
	loss := e.add(grad, theta, rows, key)
	o.evaluators.Put(e)
	return loss
}

func (e *evaluator) add(grad, theta []float64, rows []int, key uint64) (loss float64) {
	if len(theta) < e.dim || grad != nil && len(grad) < e.dim {
		panic("autodiff: θ or the gradient is shorter than Dim")
	}
	e.bind(grad, theta)
	e.key = key
	for e.rows = range slices.Chunk(rows, e.block) {
		e.run(e.indexing)
		e.run(e.forward)
		loss += (*e.total)[0]
		if grad != nil {
			e.run(e.backward)
		}
	}
	return loss
}

// Spans implements sgd.SpanObjective.
func (o *Objective) Spans(dst [][2]int, rows []int, key uint64) [][2]int {
	e := o.evaluators.Get().(*evaluator)
	e.key, dst = key, append(dst, e.whole...)
	for e.rows = range slices.Chunk(rows, e.block) {
		e.run(e.indexing)
		for _, table := range e.tables {
			for _, place := range table.find() {
				dst = append(dst, [2]int{table.offset + place, table.offset + place + table.width})
			}
		}
	}
	o.evaluators.Put(e)
	return dst
}

// Start returns a θ to start from. The seed matters only to parameters that start at random.
func (o *Objective) Start(seed uint64) []float64 {
	theta, rng := make([]float64, o.dim), rand.New(rand.NewPCG(seed, loop.Hash(seed)))
	for _, x := range o.parameters {
		part, values := o.part(theta, x), x.source.start(x.dims.size(), rng)
		for j := copy(part, values); j < len(part); j++ {
			part[j] = values[0]
		}
	}
	return theta
}

func (m *model) part(theta []float64, x *Expr) []float64 {
	return slices.Clip(theta[m.offsets[x]:][:x.dims.size()])
}

// Params returns each parameter's part of θ, by name, without a copy. It thus also serves to fill in
// a vector like θ, such as a penalty's Scale or bounds. It is nil if θ has another length than Dim.
func (o *Objective) Params(theta []float64) map[string][]float64 {
	if len(theta) != o.dim {
		return nil
	}
	parts := map[string][]float64{}
	for _, x := range o.parameters {
		parts[x.source.name] = o.part(theta, x)
	}
	return parts
}

// Indices returns where the named parameters are in θ, as sgd.Group and sgd.Penalty.Frozen take them.
func (o *Objective) Indices(names ...string) (indices []int, err error) {
	for _, name := range names {
		k := slices.IndexFunc(o.parameters, func(x *Expr) bool { return x.source.name == name })
		if k < 0 {
			return nil, fmt.Errorf("autodiff: the objective has no parameter %q", name)
		}
		for j := range o.parameters[k].dims.size() {
			indices = append(indices, o.offsets[o.parameters[k]]+j)
		}
	}
	return indices, nil
}

// Names returns a name for each element of θ, such as "b", "v[2]" or "w[0,1]".
func (o *Objective) Names() []string {
	names := make([]string, 0, o.dim)
	for _, x := range o.parameters {
		for j := range x.dims.size() {
			name := x.source.name
			if x.rank == 1 {
				name = fmt.Sprintf("%s[%d]", name, j)
			} else if x.rank == 2 {
				name = fmt.Sprintf("%s[%d,%d]", name, j/x.dims[2], j%x.dims[2])
			}
			names = append(names, name)
		}
	}
	return names
}

// Eval returns the value of an expression at θ, such as a prediction, with a row for each row of its
// data. Those may be new; noise with no data gives 4,096 draws. Its parameters are the objective's of the same names.
func (o *Objective) Eval(x *Expr, theta []float64) (*mat.Dense, error) {
	m, err := survey(x)
	switch {
	case err != nil:
		return nil, err
	case len(theta) != o.dim:
		return nil, fmt.Errorf("autodiff: θ has %d values, but the objective has %d parameters", len(theta), o.dim)
	case m.size == 0:
		return nil, errors.New("autodiff: the data have no rows")
	}
	for _, y := range m.parameters {
		k := slices.IndexFunc(o.parameters, func(own *Expr) bool { return own.source.name == y.source.name && own.dims == y.dims })
		if k < 0 {
			return nil, fmt.Errorf("autodiff: the objective has no parameter %q of the shape %v", y.source.name, y.Shape())
		}
		m.offsets[y] = o.offsets[o.parameters[k]]
	}
	p, width := newProgram(m), x.dims.size()
	value, values := p.value(x), make([]float64, m.size*width)
	p.bind(nil, theta)
	for first := 0; first < m.size; first += m.block {
		p.rows = p.rows[:0]
		for i := first; i < min(first+m.block, m.size); i++ {
			p.rows = append(p.rows, i)
		}
		p.run(p.phase)
		copy(values[first*width:], (*value)[:len(p.rows)*width])
	}
	return mat.NewDense(m.size, width, values), nil
}
