package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// label returns a name that no other place in the function has.
func (m *machine) label(hint string) operand.LabelRef {
	m.labels++
	return operand.LabelRef(fmt.Sprint(hint, m.labels))
}

// mark puts a label here.
func (m *machine) mark(l operand.LabelRef) { m.code.Label(string(l)) }

// here returns a new label, put here.
func (m *machine) here(hint string) operand.LabelRef {
	l := m.label(hint)
	m.mark(l)
	return l
}

func (m *machine) jump(to operand.LabelRef) { m.jumpIf(always, to) }

// is compares two integers. Like has and flag, it returns a condition that must be used at once.
func (m *machine) is(a operand.Op, c condition, b operand.Op) condition {
	m.testOrder(a, b)
	return c
}

// has holds if an integer has any of the bits.
func (m *machine) has(a operand.Op, bits int) condition {
	m.testBits(a, bits)
	return ne
}

// flag holds if a bool parameter is true.
func (m *machine) flag(name string) condition {
	m.testBool(m.address(name))
	return ne
}

// when runs body if the condition holds.
func (m *machine) when(c condition, body func()) {
	skip := m.label("skip")
	m.jumpIf(c.not(), skip)
	body()
	m.mark(skip)
}

// either runs yes if the condition holds, and otherwise no.
func (m *machine) either(c condition, yes, no func()) {
	done := m.label("done")
	m.when(c, func() {
		yes()
		m.jump(done)
	})
	no()
	m.mark(done)
}

// repeat runs body n times, which is at least once, and uses n up.
func (m *machine) repeat(n integer, body func()) {
	top := m.here("loop")
	body()
	m.decrement(n)
	m.jumpIf(ne, top)
}

// countDown runs body and subtracts step from n, for as long as n is at least step.
// The condition that it returns holds if anything is left.
func (m *machine) countDown(n integer, step int, body func()) condition {
	m.decrease(n, imm(step))
	m.when(ge, func() {
		top := m.here("loop")
		body()
		m.decrease(n, imm(step))
		m.jumpIf(ge, top)
	})
	m.increase(n, imm(step))
	return ne
}

// masker returns the back end if it is one, and otherwise nil.
func (m *machine) masker() masker {
	k, _ := m.backend.(masker)
	return k
}

// A span is the run of elements, one vector's worth or fewer, that a loop has reached.
type span struct {
	m      *machine
	index  integer
	offset int  // elements from index
	count  int  // elements, unless there is a mask
	mask   mask // only with a masker
	slot   int  // which of the unrolled copies this is
}

// each runs body over n elements, unrolled so many times, and uses n up.
// The tail goes through the same body, so no result depends on its position.
func (m *machine) each(n integer, unroll int, body func(s span)) {
	i := m.counter()
	run := func(copies, count int) {
		for slot := range copies {
			body(span{m: m, index: i, offset: slot * count, count: count, slot: slot})
		}
		m.increase(i, imm(copies*count))
	}
	if unroll > 1 {
		m.countDown(n, unroll*m.lanes(), func() { run(unroll, m.lanes()) })
	}
	tail := m.countDown(n, m.lanes(), func() { run(1, m.lanes()) })
	m.when(tail, func() {
		if m.masker() != nil {
			body(span{m: m, index: i, mask: m.firstLanes(n)})
			return
		}
		for count := m.lanes() / 2; count > 0; count /= 2 {
			m.when(m.has(n, count), func() { run(1, count) })
		}
	})
}

// interleave is each for a body that is one long chain. The copies' instructions
// alternate, which fills the CPU's window with work that can proceed.
func (m *machine) interleave(n integer, copies int, body func(s span)) {
	function, rank := m.function(), map[ir.Node]int{} // of each instruction, within its copy
	starts := make([]int, copies)
	m.each(n, copies, func(s span) {
		starts[s.slot] = len(function.Nodes)
		body(s)
		for k, node := range function.Nodes[starts[s.slot]:] {
			rank[node] = k
		}
		if s.slot == copies-1 {
			slices.SortStableFunc(function.Nodes[starts[0]:], func(a, b ir.Node) int { return rank[a] - rank[b] })
		}
	})
}

// load reads the span of a slice. Lanes beyond it are zero.
func (s span) load(base integer) vector { return s.loadSized(base, s.m.size) }

// store writes the span of a slice.
func (s span) store(base integer, v vector) { s.storeSized(base, s.m.size, v) }

// loadSized is load for elements of the given size, at most that of a lane, which arrive packed.
func (s span) loadSized(base integer, size int) vector {
	if s.mask != nil {
		return s.m.masker().loadLanes(s.memory(base, size), size, s.mask)
	}
	v := s.m.newVector()
	s.m.loadPart(v, s.memory(base, size), s.count*size)
	return v
}

func (s span) storeSized(base integer, size int, v vector) {
	if s.mask != nil {
		s.m.masker().storeLanes(s.memory(base, size), v, size, s.mask)
	} else {
		s.m.storePart(s.memory(base, size), v, s.count*size)
	}
}

func (s span) memory(base integer, size int) operand.Mem {
	return indexed(base, s.index, size).Offset(s.offset * size)
}
