package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	file("grid", kernel{"RunTasks", runTasks}, kernel{"pick", pickRuns}, kernel{"scatter", scatterRuns})
}

// The fields of a Grid.
const (
	gridLength = iota
	gridDst
	gridA
	gridB
)

// The places of a Task's other fields, which follow its Grid, and its size.
const taskOp, taskDst, taskA, taskB, taskSize = 96, 104, 128, 152, 176

// A grid is the loops of a task, with the pointers that they move.
type grid struct {
	*machine
	fields, dst, a, b integer
}

func (g grid) field(field, loop int) operand.Mem { return at(g.fields, 8*(3*field+loop)) }

func runTasks(m *machine) {
	task := m.integer("tasks")
	m.repeat(m.length("tasks"), func() {
		runTask(m, task)
		m.advance(imm(taskSize), task)
	})
}

func runTask(m *machine, task integer) {
	g := grid{m, task, m.copy(at(task, taskDst)), m.copy(at(task, taskA)), m.copy(at(task, taskB))}
	simply := func(f func(vector, operand.Op) vector) func() {
		return func() { g.elementwise(func(_ span, a, b vector) vector { return f(a, b) }) }
	}
	test := func(p predicate) func() {
		return func() {
			one := m.constant(1)
			g.elementwise(func(_ span, a, b vector) vector { return m.keep(m.compare(a, p, b), one) })
		}
	}
	operations := []func(){
		simply(m.add), simply(m.sub), simply(m.mul), simply(m.div), g.addProducts,
		func() {
			g.elementwise(func(_ span, a, b vector) vector { return m.choose(m.compare(a, notNumber, a), a, m.max(a, b)) })
		},
		test(less), test(atMost), test(equal),
		func() {
			zero := m.zero()
			g.elementwise(func(_ span, a, b vector) vector { return m.keep(m.compare(a, notEqual, zero), b) })
		},
	}
	op, done := m.copy(at(task, taskOp)), m.label("done")
	var labels []operand.LabelRef
	for k := range operations {
		labels = append(labels, m.label("operation"))
		m.jumpIf(m.is(op, eq, imm(k)), labels[k])
	}
	for k, operation := range operations {
		m.mark(labels[k])
		operation()
		m.jump(done)
	}
	m.mark(done)
}

func (g grid) elementwise(f func(s span, a, b vector) vector) {
	g.operands(func(aMoves, bMoves bool) {
		g.rows(func(n integer) {
			a, b := g.operand(g.a, aMoves), g.operand(g.b, bMoves)
			g.each(n, 2, func(s span) { s.store(g.dst, f(s, a(s), b(s))) })
		})
	})
}

func (g grid) addProducts() {
	g.whether(gridDst, func(dstMoves bool) {
		if !dstMoves {
			g.whether(gridB, g.dots)
			return
		}
		g.either(g.is(g.field(gridDst, 1), eq, imm(0)), func() { g.operands(g.columnSums) }, func() {
			g.elementwise(func(s span, a, b vector) vector {
				sum := s.load(g.dst)
				g.addProduct(sum, a, b)
				return sum
			})
		})
	})
}

// columnSums serves a middle loop that stands still in dst. It goes innermost, so that a sum stays in its register.
func (g grid) columnSums(aMoves, bMoves bool) {
	g.repeat(g.copy(g.field(gridLength, 0)), func() {
		aStride, bStride := g.copy(g.field(gridA, 1)), g.copy(g.field(gridB, 1))
		g.each(g.copy(g.field(gridLength, 2)), 1, func(s span) {
			sum, a, b := s.load(g.dst), g.copy(g.a), g.copy(g.b)
			g.repeat(g.copy(g.field(gridLength, 1)), func() {
				g.addProduct(sum, g.operand(a, aMoves)(s), g.operand(b, bMoves)(s))
				g.assignAddress(a, g.element(a, aStride))
				g.assignAddress(b, g.element(b, bStride))
			})
			s.store(g.dst, sum)
		})
		g.step([]integer{g.dst, g.a, g.b}, 0)
	})
}

func (g grid) dots(bMoves bool) {
	g.rows(func(n integer) {
		sums := []vector{g.zero(), g.zero()}
		g.each(n, len(sums), func(s span) {
			if bMoves {
				g.addProduct(sums[s.slot], s.load(g.a), s.load(g.b))
			} else {
				g.update(opAdd, sums[s.slot], s.load(g.a))
			}
		})
		sum := firstLane(g.sum(g.add(sums[0], sums[1])))
		if !bMoves {
			g.update(opMul, sum, at(g.b, 0))
		}
		g.update(opAdd, sum, at(g.dst, 0))
		g.store(at(g.dst, 0), sum)
	})
}

// whether emits body twice, for an innermost loop that moves in a slice and for one that does not.
func (g grid) whether(field int, body func(moves bool)) {
	g.either(g.is(g.field(field, 2), ne, imm(0)), func() { body(true) }, func() { body(false) })
}

// operands is whether for both of them.
func (g grid) operands(body func(aMoves, bMoves bool)) {
	g.whether(gridA, func(aMoves bool) { g.whether(gridB, func(bMoves bool) { body(aMoves, bMoves) }) })
}

// operand returns the way to read a row.
func (g grid) operand(row integer, moves bool) func(span) vector {
	if moves {
		return func(s span) vector { return s.load(row) }
	}
	v := g.broadcast(at(row, 0))
	return func(span) vector { return v }
}

// rows runs the two outer loops, and gives body the length of the innermost.
func (g grid) rows(body func(n integer)) {
	g.repeat(g.copy(g.field(gridLength, 0)), func() {
		firsts := []integer{g.copy(g.dst), g.copy(g.a), g.copy(g.b)}
		g.repeat(g.copy(g.field(gridLength, 1)), func() {
			body(g.copy(g.field(gridLength, 2)))
			g.step([]integer{g.dst, g.a, g.b}, 1)
		})
		g.step(firsts, 0)
	})
}

// step sets the pointers to one step of a loop beyond some others.
func (g grid) step(from []integer, loop int) {
	for k, pointer := range []integer{g.dst, g.a, g.b} {
		g.assignAddress(pointer, g.element(from[k], g.copy(g.field(gridDst+k, loop))))
	}
}

func pickRuns(m *machine) {
	m.runs("dst", func(s span, run, place integer) { s.store(run, s.load(place)) })
}

func scatterRuns(m *machine) {
	m.runs("x", func(s span, run, place integer) { s.store(place, m.add(s.load(place), s.load(run))) })
}

// runs goes through the runs of a slice, and their places in the table.
func (m *machine) runs(name string, body func(s span, run, place integer)) {
	run, table, places, width := m.integer(name), m.integer("table"), m.integer("places"), m.integer("width")
	m.repeat(m.length("places"), func() {
		place := m.locate(m.element(table, m.copy(at(places, 0))))
		m.each(m.copy(width), 2, func(s span) { body(s, run, place) })
		m.assignAddress(run, m.element(run, width))
		m.advance(imm(8), places)
	})
}
