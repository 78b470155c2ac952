package autodiff

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A program is compiled expressions with the memory for one block of rows. It serves one goroutine at a time.
type program struct {
	*model
	slots map[*Expr]slot
	views []view // of the parameters, in their order
	phase *phase // being compiled

	rows        []int
	key         uint64
	theta, grad *float64 // where the views point
}

type (
	// A slot is where the elements of an Expr lie.
	slot = *[]float64
	// A view is the slots of a parameter and of its gradient, which move with θ and grad.
	view struct {
		offset          int
		value, gradient []float64
	}
)

// A phase is steps that run together.
type phase struct {
	steps []func()
	tasks *[]simd.Task // of the last step, if it takes more

	// The links set the tasks, whenever what they were linked for has changed.
	links  []func()
	linked linkage
}

type linkage struct {
	rows        int
	theta, grad *float64
}

func newProgram(m *model) *program {
	p := &program{model: m, slots: map[*Expr]slot{}, views: make([]view, len(m.parameters)), phase: new(phase)}
	for k, x := range m.parameters {
		p.views[k].offset = m.offsets[x]
	}
	return p
}

// view returns that of a parameter.
func (p *program) view(x *Expr) *view {
	k, _ := slices.BinarySearchFunc(p.views, p.offsets[x], func(v view, offset int) int { return cmp.Compare(v.offset, offset) })
	return &p.views[k]
}

// bind points the program at θ and, unless it is nil, at the gradient.
func (p *program) bind(grad, theta []float64) {
	if p.theta != &theta[0] {
		p.theta = &theta[0]
		for k := range p.views {
			p.views[k].value = theta[p.views[k].offset:]
		}
	}
	if grad != nil && p.grad != &grad[0] {
		p.grad = &grad[0]
		for k := range p.views {
			p.views[k].gradient = grad[p.views[k].offset:]
		}
	}
}

// run does a phase on the program's rows.
func (p *program) run(ph *phase) {
	if now := (linkage{len(p.rows), p.theta, p.grad}); now != ph.linked {
		for _, link := range ph.links {
			link()
		}
		ph.linked = now
	}
	for _, step := range ph.steps {
		step()
	}
}

// take returns what was compiled since its last call.
func (p *program) take() *phase {
	taken := p.phase
	p.phase = new(phase)
	return taken
}

func (p *program) emit(step func()) { p.phase.steps, p.phase.tasks = append(p.phase.steps, step), nil }

// count returns the length of the first axis in the current block.
func (p *program) count(d dims) int {
	if d[0] == perRow {
		return len(p.rows)
	}
	return 1
}

// stride returns how far apart the rows of data lie in a slot, unless they are innermost.
func (d dims) stride() int { return (d[0] - 1) * d.size() }

// value compiles x, unless that is done, and returns its slot.
func (p *program) value(x *Expr) slot {
	switch {
	case p.slots[x] != nil:
		return p.slots[x]
	case x.kind == constant:
		return &x.values
	case x.kind == parameter:
		return &p.view(x).value
	case x.kind == reshaped, x.kind == transposed && min(x.dims[1], x.dims[2]) == 1:
		return p.value(x.args[0])
	}
	const cacheLine = 8 // whole lines keep vectors aligned, and workers apart
	d, size, stride := x.dims, x.dims.size(), x.dims.stride()
	memory := make([]float64, (size+(p.block-1)*stride+cacheLine-1)/cacheLine*cacheLine)
	dst := &memory
	p.slots[x] = dst
	switch x.kind {
	case filled:
		p.fill(memory, x)
	case largest:
		p.largest(dst, x)
	case mapped:
		a, b := p.value(x.args[0]), p.value(x.args[len(x.args)-1])
		p.emit(func() { x.apply(memory[:size+(len(p.rows)-1)*stride], *a, *b) })
	case combined:
		p.combine(x.op, dst, d, d, x.args[0], x.args[1])
	case multiplied:
		p.multiply(dst, x, 0)
	case transposed:
		src := p.value(x.args[0])
		p.emit(func() {
			for r := range p.count(d) {
				flip(memory[r*size:], (*src)[r*size:], d[1], d[2])
			}
		})
	case picked:
		p.pick(memory, x)
	default:
		p.combine(simd.Plus, dst, d, d, zero, zero)
		p.accumulate(dst, d, x)
	}
	return dst
}

// accumulate compiles the adding of x to a slot with the dims d.
func (p *program) accumulate(dst slot, d dims, x *Expr) {
	over := d
	switch {
	case x.dims != d:
	case x.kind == multiplied:
		p.multiply(dst, x, simd.Add)
		return
	case x.kind == scattered:
		p.scatter(dst, x)
		return
	case x.kind == summed:
		x, over = x.args[0], x.over
	}
	a, b := x, one
	if x.isProduct() {
		a, b = x.args[0], x.args[1]
	}
	p.combine(simd.AddProduct, dst, d, over, a, b)
}

// combine compiles an operation on elements, in loops of the lengths over.
func (p *program) combine(op simd.Operation, dst slot, d, over dims, x, y *Expr) {
	// The grid is linear in the number of rows.
	two, three := p.grid(2, over, d, x.dims, y.dims), p.grid(3, over, d, x.dims, y.dims)
	if two.Dst[2] == 0 && two.A[2] == 0 {
		p.combine(op, dst, d, over, y, x)
		return
	}
	a, b := p.value(x), p.value(y)
	if p.phase.tasks == nil {
		tasks := new([]simd.Task)
		p.emit(func() { simd.RunTasks(*tasks) })
		p.phase.tasks = tasks
	}
	tasks, k := p.phase.tasks, len(*p.phase.tasks)
	*tasks = append(*tasks, simd.Task{})
	p.phase.links = append(p.phase.links, func() {
		g, more := two, len(p.rows)-2
		for i := range 3 {
			g.Length[i] += more * (three.Length[i] - two.Length[i])
			g.Dst[i] += more * (three.Dst[i] - two.Dst[i])
			g.A[i] += more * (three.A[i] - two.A[i])
			g.B[i] += more * (three.B[i] - two.B[i])
		}
		(*tasks)[k].Set(op, *dst, *a, *b, &g)
	})
}

// grid returns the fewest loops that visit the three operands, in a block of two rows or more.
func (p *program) grid(rows int, over, dst, a, b dims) simd.Grid {
	g := simd.Grid{Length: [3]int{1, 1, 1}, Dst: [3]int{2: 1}}
	strides, sizes, innermost := [3]*[3]int{&g.Dst, &g.A, &g.B}, [3]int{1, 1, 1}, 3
	outwards := [3]int{2, 1, 0}
	if p.rowsInnermost {
		outwards = [3]int{0, 2, 1}
	}
	for _, axis := range outwards {
		if over[axis] == 1 {
			continue
		}
		length, continues := dims{rows, over[1], over[2]}[axis], innermost < 3
		var moves [3]int
		for k, d := range [3]dims{dst, a, b} {
			if d[axis] > 1 {
				moves[k], sizes[k] = sizes[k], sizes[k]*length
			}
			continues = continues && moves[k] == strides[k][innermost]*g.Length[innermost]
		}
		if !continues {
			innermost--
			g.Dst[innermost], g.A[innermost], g.B[innermost] = moves[0], moves[1], moves[2]
		}
		g.Length[innermost] *= length
	}
	return g
}

func (p *program) largest(dst slot, y *Expr) {
	x, d := y.args[0], y.dims
	if p.grid(2, x.dims, d, d, x.dims).Dst[2] == 1 {
		p.combine(simd.Plus, dst, d, d, Const(math.Inf(-1)), zero)
		p.combine(simd.Larger, dst, d, x.dims, y, x)
		return
	}
	src, n, size, stride := p.value(x), x.dims.size()/d.size(), d.size(), d.stride()
	p.emit(func() {
		for j := range size + (len(p.rows)-1)*stride {
			(*dst)[j] = slices.Max((*src)[j*n:][:n])
		}
	})
}

func (p *program) fill(dst []float64, x *Expr) {
	salt, size := p.salts[x], x.dims.size()
	if !p.rowsInnermost || size == 1 {
		p.emit(func() { x.fill(dst, p.rows, p.key^salt) })
		return
	}
	if data := x.source.data; data != nil && data.Sparse == nil {
		p.emit(func() { data.ByColumns(dst, p.rows) })
		return
	}
	byRows := make([]float64, len(dst))
	p.emit(func() {
		x.fill(byRows, p.rows, p.key^salt)
		flip(dst, byRows, size, len(p.rows))
	})
}

// flip sets the m × n matrix dst to the transpose of src.
func flip(dst, src []float64, m, n int) {
	for i := range m {
		row := dst[i*n:][:n]
		for j := range row {
			row[j] = src[j*m+i]
		}
	}
}

// multiply compiles a product of matrices: one for the whole block if the rows can be stacked, or else one for each.
func (p *program) multiply(dst slot, y *Expr, op simd.Op) {
	x, w := y.args[0], y.args[1]
	m, n, k := y.dims[1], y.dims[2], x.dims[2]
	if x.kind == transposed {
		x, op = x.args[0], op|simd.TransA
	}
	if w.kind == transposed {
		w, op = w.args[0], op|simd.TransB
	}
	a, b, over := p.value(x), p.value(w), x.dims.broadcast(w.dims)
	lda, ldb := x.dims[2], w.dims[2]
	switch {
	case w.dims[0] == 1 && x.dims[0] == y.dims[0] && op&simd.TransA == 0:
		p.emit(func() { simd.Gemm(op, p.count(over)*m, n, k, *a, lda, *b, ldb, *dst, n) })
	case y.dims[0] == 1 && x.dims[0] == w.dims[0] && op&^simd.Add == simd.TransA:
		p.emit(func() { simd.Gemm(op, m, n, p.count(over)*k, *a, lda, *b, ldb, *dst, n) })
	default:
		p.emit(func() {
			op := op
			for r := range p.count(over) {
				simd.Gemm(op, m, n, k, (*a)[r*x.dims.stride():], lda, (*b)[r*w.dims.stride():], ldb, (*dst)[r*y.dims.stride():], n)
				if y.dims[0] == 1 {
					op |= simd.Add
				}
			}
		})
	}
}

// A lookup finds the parts of a table that an index names.
type lookup struct {
	*program
	index                    slot
	width, each, stride      int // the length of a part, and their number: in the first row, and in any other
	tableStride, indexStride int
	places                   []int
}

func (p *program) lookup(table, index, parts *Expr) *lookup {
	each := index.dims.size()
	width := parts.dims.size() / each
	return &lookup{
		program: p, index: p.value(index), width: width, each: each, stride: parts.dims.stride() / width,
		tableStride: table.dims.stride(), indexStride: index.dims.stride(), places: make([]int, p.block*each),
	}
}

// find returns where each part of the current block starts in the table.
func (l *lookup) find() []int {
	index, places := *l.index, l.places[:l.each+(len(l.rows)-1)*l.stride]
	for r, k := 0, 0; k < len(places); r++ {
		for _, v := range index[r*l.indexStride:][:l.each] {
			places[k] = r*l.tableStride + int(v)*l.width
			k++
		}
	}
	return places
}

func (p *program) pick(dst []float64, y *Expr) {
	table, l := p.value(y.args[0]), p.lookup(y.args[0], y.args[1], y)
	p.emit(func() { simd.Pick(dst, *table, l.find(), l.width) })
}

func (p *program) scatter(table slot, y *Expr) {
	parts, l := p.value(y.args[0]), p.lookup(y, y.args[1], y.args[0])
	p.emit(func() { simd.Scatter(*table, *parts, l.find(), l.width) })
}
