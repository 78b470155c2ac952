package main

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// arm is the part of the NEON back end that works on integers and addresses.
//
// An instruction is a form, in which each ? stands for the number of a register. A form in lower case is in
// Arm's syntax. One in upper case is in Go's, and serves what only Go's tools can place: labels and symbols.
type arm struct{ m *machine }

// The allocator tries to make these needless.
const copyInteger, copyVector = "mov x?, x?", "mov v?.16b, v?.16b"

// emit adds an instruction whose form names the outputs and then the inputs.
func (a arm) emit(form string, outputs, inputs []reg.Register) *ir.Instruction {
	i := &ir.Instruction{Opcode: form}
	for _, r := range outputs {
		i.Outputs = append(i.Outputs, r)
	}
	for _, r := range inputs {
		i.Inputs = append(i.Inputs, r)
	}
	i.Operands = slices.Concat(i.Outputs, i.Inputs)
	a.m.code.Instruction(i)
	return i
}

// write emits an instruction that sets its first register, change one that reads it too, and read one that sets none.
func (a arm) write(form string, r ...reg.Register) { a.emit(form, r[:1], r[1:]) }
func (a arm) read(form string, r ...reg.Register)  { a.emit(form, nil, r) }

func (a arm) change(form string, r ...reg.Register) {
	i := a.emit(form, r[:1], r[1:])
	i.Inputs = i.Operands
}

// Addresses.

// A frame starts this far above the stack pointer: after the 8 bytes of the return address, and aligned for vectors.
const frameStart = 16

// isSymbolic reports whether memory is a parameter, in the frame or in a table.
func isSymbolic(memory operand.Mem) bool { return memory.Base.Kind() == reg.KindPseudo }

func (a arm) assignAddress(r integer, of operand.Mem) {
	base := of.Base
	switch {
	case base == reg.StackPointer:
		a.write(fmt.Sprintf("MOVD $%d(RSP), R?", frameStart+of.Disp), r)
		return
	case isSymbolic(of):
		a.write("MOVD $"+of.Asm()+", R?", r)
		return
	case of.Index != nil:
		a.write("add x?, x?, x?"+scaling(of), r, base, of.Index)
		base = r
	}
	if of.Disp == 0 {
		a.write(copyInteger, r, base)
	} else {
		a.write(fmt.Sprintf("add x?, x?, #%d", of.Disp), r, base)
	}
}

func scaling(memory operand.Mem) string {
	if memory.Scale == 1 {
		return ""
	}
	return fmt.Sprintf(", lsl #%d", bits.TrailingZeros8(memory.Scale))
}

// place returns the form and the registers with which one instruction reaches so many bytes of memory.
// It first computes as much of the address as that instruction cannot.
func (a arm) place(memory operand.Mem, bytes int) (form string, pointers []reg.Register) {
	const pair = 32 // bytes, which take no index
	unit, least, most := bytes, 0, 4095
	if bytes == pair {
		unit, least, most = pair/2, -64, 63
	}
	steps := memory.Disp / unit
	switch {
	case memory.Base == reg.StackPointer:
		return fmt.Sprintf("[sp, #%d]", frameStart+memory.Disp), nil
	case isSymbolic(memory) || memory.Disp%unit != 0 || steps < least || steps > most:
		return "[x?]", []reg.Register{a.m.locate(memory)}
	case memory.Index == nil:
		return fmt.Sprintf("[x?, #%d]", memory.Disp), []reg.Register{memory.Base}
	case memory.Disp == 0 && bytes != pair && (memory.Scale == 1 || int(memory.Scale) == bytes):
		return "[x?, x?" + scaling(memory) + "]", []reg.Register{memory.Base, memory.Index}
	}
	return a.place(at(a.m.locate(memory.Offset(-memory.Disp)), memory.Disp), bytes)
}

// load emits an instruction such as "ldr x?", for so many bytes of memory.
func (a arm) load(form string, r reg.Register, from operand.Mem, bytes int) {
	place, pointers := a.place(from, bytes)
	a.emit(form+", "+place, []reg.Register{r}, pointers)
}

func (a arm) fetch(line operand.Mem)    { a.prefetch("pldl1keep", line) }
func (a arm) fetchFar(line operand.Mem) { a.prefetch("pldl2keep", line) }

func (a arm) prefetch(kind string, line operand.Mem) {
	place, pointers := a.place(line, 8)
	a.read("prfm "+kind+", "+place, pointers...)
}

// Integers. An operand that may be in memory is copied first, which costs nothing if it is a register.

func (a arm) assign(r integer, from operand.Op) {
	switch from := from.(type) {
	case operand.I32:
		a.write(fmt.Sprintf("mov x?, #%d", from), r)
	case integer:
		a.write(copyInteger, r, from)
	case operand.Mem:
		if from.Base == reg.FramePointer {
			a.write("MOVD "+from.Asm()+", R?", r)
		} else {
			a.load("ldr x?", r, from, 8)
		}
	}
}

// last returns the form and the registers of an instruction's last operand, which may be a small immediate.
func (a arm) last(o operand.Op, before ...reg.Register) (form string, registers []reg.Register) {
	if n, ok := o.(operand.I32); ok && 0 <= n && n < 1<<12 {
		return fmt.Sprintf("#%d", n), before
	}
	return "x?", append(before, a.m.copy(o))
}

// withFlags emits an addition or a subtraction that compares its result with zero.
func (a arm) withFlags(name string, r integer, by operand.Op) {
	form, registers := a.last(by, r, r)
	a.write(name+" x?, x?, "+form, registers...)
}

func (a arm) assignIf(c condition, r, from integer) {
	a.write("csel x?, x?, x?, "+strings.ToLower(string(c)), r, from, r)
}

func (a arm) assignIndex(r integer, from operand.Mem) { a.load("ldr w?", r, from, 4) }
func (a arm) clear(r integer)                         { a.assign(r, imm(0)) }
func (a arm) multiply(r integer, by operand.Op)       { a.write("mul x?, x?, x?", r, r, a.m.copy(by)) }
func (a arm) keepBits(r integer, bits int)            { a.write(fmt.Sprintf("and x?, x?, #%d", bits), r, r) }
func (a arm) increase(r integer, by operand.Op)       { a.withFlags("adds", r, by) }
func (a arm) decrease(r integer, by operand.Op)       { a.withFlags("subs", r, by) }
func (a arm) increment(r integer)                     { a.increase(r, imm(1)) }
func (a arm) decrement(r integer)                     { a.decrease(r, imm(1)) }
func (a arm) testBits(x operand.Op, bits int)         { a.read(fmt.Sprintf("tst x?, #%d", bits), a.m.copy(x)) }

func (a arm) shift(r integer, bits int) {
	if bits < 0 {
		a.write(fmt.Sprintf("asr x?, x?, #%d", -bits), r, r)
	} else {
		a.write(fmt.Sprintf("lsl x?, x?, #%d", bits), r, r)
	}
}

func (a arm) testOrder(x, y operand.Op) {
	form, registers := a.last(y, a.m.copy(x))
	a.read("cmp x?, "+form, registers...)
}

func (a arm) testBool(b operand.Mem) {
	r := a.m.newInteger()
	a.load("ldrb w?", r, b, 1)
	a.testOrder(r, imm(0))
}

func (a arm) jumpIf(c condition, to operand.LabelRef) {
	a.branch("B"+string(c)+" ", to).IsConditional = c != always
}

// jumpUnlessBit jumps if r lacks a power of two.
func (a arm) jumpUnlessBit(r integer, bit int, to operand.LabelRef) {
	a.branch(fmt.Sprintf("TBZ $%d, R?, ", bits.TrailingZeros(uint(bit))), to, r).IsConditional = true
}

func (a arm) branch(form string, to operand.LabelRef, inputs ...reg.Register) *ir.Instruction {
	i := a.emit(form+string(to), nil, inputs)
	i.IsBranch, i.Operands = true, slices.Insert(i.Operands, 0, operand.Op(to)) // where avo looks for it
	return i
}
