package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

var neonSet = &instructionSet{name: "NEON", bytes: 32, backend: func(m *machine) backend {
	return &neon{arm: arm{m}, uppers: map[reg.ID]vector{}}
}}

// neon is the back end for arm64. A vector is two registers of 16 bytes, so the 32 registers make 16 vectors like
// those of AVX2: the descriptions' tiles fill them alike, and each operation feeds two of the CPU's pipes.
// A mask from a comparison is a vector, and one from firstLanes is a count of bytes.
type neon struct {
	arm
	uppers    map[reg.ID]vector // the second register of each vector
	constants []uint64          // the function's table, with a word for each vector
	table     integer           // its address
}

// halves returns the registers of v: one if it has 16 bytes, and otherwise two.
func (n *neon) halves(v vector) []vector {
	if width(v) == 16 {
		return []vector{v}
	}
	return []vector{lower(v), n.upper(v)}
}

func lower(v vector) vector { return part(v, 16) }

func (n *neon) upper(v vector) vector {
	if n.uppers[v.ID()] == nil {
		n.uppers[v.ID()] = n.m.newSized(16)
	}
	return n.uppers[v.ID()]
}

// Arithmetic.

// In these forms, @ is a register of floats: its first lane if the result is a scalar, and otherwise all.
var neonForms = map[operation]string{
	opMove: copyVector,
	opAdd:  "fadd @, @, @", opSub: "fsub @, @, @", opMul: "fmul @, @, @", opDiv: "fdiv @, @, @",
	opSqrt: "fsqrt @, @", opRound: "frintn @, @", opMin: "fmin @, @, @", opMax: "fmax @, @, @",
	opAnd: "and v?.16b, v?.16b, v?.16b", opOr: "orr v?.16b, v?.16b, v?.16b", opXor: "eor v?.16b, v?.16b, v?.16b",
	opAddBits: "add @, @, @", opShiftLeft: "shl @, @", opShiftRight: "ushr @, @",
	opSubShorts: "uqsub v?.8h, v?.8h, v?.8h", opMinShorts: "umin v?.8h, v?.8h, v?.8h",
	opZipLower: "zip1 @, @, @", opZipUpper: "zip2 @, @, @",
}

// spell replaces each @ in a form, for a result like dst.
func (n *neon) spell(form string, dst vector) string {
	if isScalar(dst) {
		return strings.ReplaceAll(form, "@", n.lane()+"?")
	}
	return strings.ReplaceAll(form, "@", pick(n.m, "v?.4s", "v?.2d"))
}

// lane is the letter for the size of an element.
func (n *neon) lane() string { return pick(n.m, "s", "d") }

// lanewise emits a form for each half of dst, with the same half of each operand.
func (n *neon) lanewise(emit func(string, ...reg.Register), form string, dst vector, operands ...vector) {
	for h, half := range n.halves(dst) {
		registers := []reg.Register{half}
		for _, v := range operands {
			registers = append(registers, n.halves(v)[h])
		}
		emit(n.spell(form, dst), registers...)
	}
}

func (n *neon) compute(op operation, dst vector, operands ...operand.Op) {
	if from, ok := operands[0].(operand.Mem); ok && op == opMove {
		n.loadPart(dst, from, n.bytesOf(dst))
		return
	}
	form, v := neonForms[op], []vector{}
	for _, o := range operands {
		switch o := o.(type) {
		case vector:
			v = append(v, o)
		case operand.I32:
			form += fmt.Sprintf(", #%d", o)
		case operand.Mem:
			loaded := n.m.newLike(dst)
			if op == opLowerHalves {
				loaded = lower(loaded)
			}
			v = append(v, n.m.move(loaded, o))
		}
	}
	switch op {
	case opAddProduct:
		n.accumulate("fmla", dst, v[0], v[1])
	case opSubProduct:
		n.accumulate("fmls", dst, v[0], v[1])
	case opLesser: // fmin would keep a NaN
		n.m.move(dst, n.choose(n.compare(v[0], less, v[1]), v[0], v[1]))
	case opWithFirst:
		n.m.move(dst, v[0])
		n.lanewise(n.change, "mov v?.d[0], v?.d[0]", dst, v[1])
	case opLowerHalves:
		n.join(dst, lower(v[0]), lower(v[1]))
	case opUpperHalves:
		n.join(dst, n.upper(v[0]), n.upper(v[1]))
	default:
		n.lanewise(n.write, form, dst, v...)
	}
}

// accumulate multiplies by element where a is a scalar, which spares a broadcast.
func (n *neon) accumulate(name string, sum, a, b vector) {
	if !isScalar(a) {
		n.lanewise(n.change, name+" @, @, @", sum, a, b)
		return
	}
	for h, half := range n.halves(sum) {
		n.change(n.spell(name+" @, @, v?."+n.lane()+"[0]", sum), half, n.halves(b)[h], a)
	}
}

// join sets the halves of v.
func (n *neon) join(v, low, high vector) {
	n.write(copyVector, n.upper(v), high)
	n.write(copyVector, lower(v), low)
}

func (n *neon) mulAdd(x, a vector, b operand.Op) vector { return n.m.fma(x, a, b) }

func (n *neon) mulSub(x, a vector, b operand.Op) vector {
	rest := n.m.move(n.m.newLike(x), b)
	n.m.subProduct(rest, x, a)
	return rest
}

func (n *neon) sum(v vector) vector {
	n.m.update(opAdd, lower(v), n.upper(v))
	if n.m.size == 4 {
		n.write("faddp v?.4s, v?.4s, v?.4s", v, v, v)
	}
	n.write(pick(n.m, "faddp s?, v?.2s", "faddp d?, v?.2d"), v, v)
	return v
}

func (n *neon) least(v vector) vector {
	n.m.update(opMin, lower(v), n.upper(v))
	n.write("fminp d?, v?.2d", v, v)
	return v
}

func (n *neon) toSingle(v vector) vector {
	n.write("fcvtn v?.2s, v?.2d", v, v)
	n.change("fcvtn2 v?.4s, v?.2d", v, n.upper(v))
	return v
}

func (n *neon) toDouble(v vector) vector {
	n.write("fcvtl2 v?.2d, v?.4s", n.upper(v), v)
	n.write("fcvtl v?.2d, v?.2s", v, v)
	return v
}

// Comparisons.

func (n *neon) compare(a vector, p predicate, b vector) mask {
	k := n.m.newVector()
	switch p {
	case equal, notEqual, notNumber:
		n.lanewise(n.write, "fcmeq @, @, @", k, a, b)
	case less:
		n.lanewise(n.write, "fcmgt @, @, @", k, b, a)
	case atMost:
		n.lanewise(n.write, "fcmge @, @, @", k, b, a)
	case notAtLeast:
		n.lanewise(n.write, "fcmge @, @, @", k, a, b)
	}
	if p == notEqual || p == notNumber || p == notAtLeast {
		n.lanewise(n.write, "not v?.16b, v?.16b", k, k)
	}
	return k
}

func (n *neon) choose(k mask, yes, no vector) vector {
	v := n.m.move(n.m.newVector(), k)
	n.lanewise(n.change, "bsl v?.16b, v?.16b, v?.16b", v, yes, no)
	return v
}

func (n *neon) keep(k mask, v vector) vector { return n.m.and(v, k) }

// Constants.

const zeroVector = "movi v?.2d, #0"

func (n *neon) zero() vector {
	v := n.m.newVector()
	n.lanewise(n.write, zeroVector, v)
	return v
}

func (n *neon) bits(pattern uint64) vector {
	return n.fill(n.m.newVector(), n.bitsInMemory(pattern), 16)
}

// bitsInMemory keeps all constants in one table, since the address of each would take two instructions.
func (n *neon) bitsInMemory(pattern uint64) operand.Mem {
	if n.table == nil {
		n.table = n.m.newInteger()
	}
	word := n.m.word(pattern)
	if !slices.Contains(n.constants, word) {
		n.constants = append(n.constants, word)
	}
	return at(n.table, slices.Index(n.constants, word)*n.m.bytes())
}

// words returns the contents of the table.
func (n *neon) words() (words []uint64) {
	for _, word := range n.constants {
		words = append(words, slices.Repeat([]uint64{word}, n.m.bytes()/8)...)
	}
	return words
}

// finish also makes the function start by locating its table, which only now is known.
func (n *neon) finish() {
	n.m.code.RET()
	function := n.m.function()
	if function.LocalSize > 0 {
		function.LocalSize += frameStart - 8 // Go's assembler makes room for the return address
	}
	if n.table != nil {
		body := function.Nodes
		function.Nodes = nil
		n.assignAddress(n.table, n.m.table(function.Name+"Constants", n.words()...))
		function.Nodes = append(function.Nodes, body...)
	}
}

// Memory.

// bytesOf is how many bytes of v count.
func (n *neon) bytesOf(v vector) int {
	if isScalar(v) {
		return n.m.size
	}
	return width(v)
}

// fill copies one half to the other, which costs nothing unless either changes: the two then share a register.
func (n *neon) fill(v vector, from operand.Op, bytes int) vector {
	switch memory, inMemory := from.(operand.Mem); {
	case !inMemory:
		n.write(n.spell("dup @, v?."+n.lane()+"[0]", v), v, from.(vector))
	case bytes == 16:
		n.m.move(lower(v), memory)
	default:
		n.write(n.spell("ld1r {@}, [x?]", v), v, n.m.locate(memory))
	}
	n.write(copyVector, n.upper(v), v)
	return v
}

func (n *neon) factor(from operand.Mem) vector { return n.m.loadScalar(from) }

func (n *neon) store(to operand.Mem, v vector) { n.storePart(to, v, n.bytesOf(v)) }

// partNames are the names of the first bytes of a register.
var partNames = map[int]string{4: "s?", 8: "d?", 16: "q?"}

func (n *neon) loadPart(v vector, from operand.Mem, bytes int) {
	if bytes == 32 {
		place, pointers := n.place(from, bytes)
		n.emit("ldp q?, q?, "+place, []reg.Register{v, n.upper(v)}, pointers)
		return
	}
	n.load("ldr "+partNames[bytes], v, from, bytes)
	if width(v) == 32 {
		n.write(zeroVector, n.upper(v))
	}
}

func (n *neon) storePart(to operand.Mem, v vector, bytes int) {
	place, pointers := n.place(to, bytes)
	if bytes == 32 {
		n.read("stp q?, q?, "+place, append([]reg.Register{v, n.upper(v)}, pointers...)...)
	} else {
		n.read("str "+partNames[bytes]+", "+place, append([]reg.Register{v}, pointers...)...)
	}
}

func (n *neon) dropPart(v vector, bytes int) {
	if bytes == 16 {
		n.write(copyVector, v, n.upper(v))
	} else {
		n.write("dup v?.2d, v?.d[1]", v, v)
	}
}

func (n *neon) firstLanes(count integer) mask { return n.m.scaled(count, pick(n.m, 2, 3)) }

// loadMasked goes back from the end of the lanes, and puts a piece before the others for each bit of their size.
func (n *neon) loadMasked(from operand.Mem, k mask) vector {
	m, size := n.m, k.(integer)
	v, end := m.zero(), m.locate(from.Idx(size, 1))
	for bytes := m.size; bytes <= m.bytes(); bytes *= 2 {
		skip := m.label("skip")
		n.jumpUnlessBit(size, bytes, skip)
		n.assignAddress(end, at(end, -bytes))
		if bytes == 16 {
			n.write(copyVector, n.upper(v), v)
		}
		if bytes == 8 && m.size == 4 {
			n.write("dup v?.2d, v?.d[0]", v, v)
			n.change("ld1 {v?.d}[0], [x?]", v, end)
		} else {
			n.loadPart(part(v, bytes), at(end, 0), bytes)
		}
		m.mark(skip)
	}
	return v
}

func (n *neon) result(v vector) {
	n.read(pick(n.m, "FMOVS", "FMOVD")+" F?, "+resolve(n.m.code.ReturnIndex(0)).Asm(), v)
}
