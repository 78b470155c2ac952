package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// label returns a name that no other place in the function has.
func (m *machine) label(hint string) operand.LabelRef {
	m.labels++
	return operand.LabelRef(fmt.Sprint(hint, m.labels))
}

// mark puts a label here.
func (m *machine) mark(l operand.LabelRef) { m.Label(string(l)) }

// here returns a new label, put here.
func (m *machine) here(hint string) operand.LabelRef {
	l := m.label(hint)
	m.mark(l)
	return l
}

// unless skips body if the jump, such as m.JEQ, is taken.
func (m *machine) unless(jump func(operand.Op), body func()) {
	skip := m.label("skip")
	jump(skip)
	body()
	m.mark(skip)
}

// when runs body if a bool parameter is true.
func (m *machine) when(flag string, body func()) {
	m.CMPB(m.address(flag), operand.U8(0))
	m.unless(m.JEQ, body)
}

// either runs yes or no, as a bool parameter says.
func (m *machine) either(flag string, yes, no func()) {
	m.CMPB(m.address(flag), operand.U8(0))
	m.branch(m.JEQ, yes, no)
}

// branch runs body or, if the jump is taken, otherwise.
func (m *machine) branch(jump func(operand.Op), body, otherwise func()) {
	done := m.label("done")
	m.unless(jump, func() {
		body()
		m.JMP(done)
	})
	otherwise()
	m.mark(done)
}

// repeat runs body n times, which is at least once, and uses n up.
func (m *machine) repeat(n integer, body func()) {
	top := m.here("loop")
	body()
	m.DECQ(n)
	m.JNE(top)
}

// countDown runs body and subtracts step from n, for as long as n is at least step.
func (m *machine) countDown(n integer, step int, body func()) {
	m.SUBQ(imm(step), n)
	m.unless(m.JLT, func() {
		top := m.here("loop")
		body()
		m.SUBQ(imm(step), n)
		m.JGE(top)
	})
	m.ADDQ(imm(step), n)
}

// A span is the run of elements, one vector's worth or fewer, that a loop has reached.
type span struct {
	m      *machine
	index  integer
	offset int  // elements from index
	count  int  // elements, unless there is a mask
	mask   mask // only under AVX-512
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
		m.ADDQ(imm(copies*count), i)
	}
	if unroll > 1 {
		m.countDown(n, unroll*m.lanes(), func() { run(unroll, m.lanes()) })
	}
	m.countDown(n, m.lanes(), func() { run(1, m.lanes()) })
	m.unless(m.JEQ, func() {
		if m.avx512 {
			body(span{m: m, index: i, mask: m.firstLanes(n)})
			return
		}
		// AVX2's masked stores are slow, so its tail goes by halves.
		for count := m.lanes() / 2; count > 0; count /= 2 {
			m.TESTQ(imm(count), n)
			m.unless(m.JEQ, func() { run(1, count) })
		}
	})
}

// load reads the span of a slice. Lanes beyond it are zero.
func (s span) load(base integer) vector { return s.loadSized(base, s.m.size) }

// store writes the span of a slice.
func (s span) store(base integer, v vector) { s.storeSized(base, s.m.size, v) }

// loadSized is load for elements of the given size, at most that of a lane, which arrive packed.
func (s span) loadSized(base integer, size int) vector {
	v := s.m.vector()
	if s.mask != nil {
		s.m.op(maskedMove[size]+"_Z", s.memory(base, size), s.mask, v)
	} else {
		name, part := move(v, s.count*size)
		s.m.op(name, s.memory(base, size), part)
		s.m.defines(v)
	}
	return v
}

func (s span) storeSized(base integer, size int, v vector) {
	if s.mask != nil {
		s.m.op(maskedMove[size], v, s.mask, s.memory(base, size))
	} else {
		name, part := move(v, s.count*size)
		s.m.op(name, part, s.memory(base, size))
	}
}

func (s span) memory(base integer, size int) operand.Mem {
	return operand.Mem{Base: base, Index: s.index, Scale: uint8(size), Disp: s.offset * size}
}

var maskedMove = map[int]string{4: "VMOVUPS", 8: "VMOVUPD"}

// move returns the instruction and the part of v that move so many bytes to or from memory.
func move(v vector, bytes int) (string, operand.Op) {
	switch bytes {
	case 4:
		return "VMOVSS", v.AsX()
	case 8:
		return "VMOVSD", v.AsX()
	case 16:
		return "VMOVUPS", v.AsX()
	case 32:
		return "VMOVUPS", v.AsY()
	}
	return "VMOVUPS", v
}

// defines tells avo that the last instruction, by zeroing the upper lanes, set all of v.
func (m *machine) defines(v vector) {
	instructions := m.function().Instructions()
	instructions[len(instructions)-1].Outputs = []operand.Op{v}
}

// function returns the one being emitted.
func (m *machine) function() *ir.Function {
	file, _ := m.Result() // errors are reported once the file is complete
	return file.Functions()[len(file.Functions())-1]
}
