package main

import (
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Registers are virtual, and a back end allocates them once a function is complete.
type (
	integer = reg.GPVirtual
	vector  = reg.VecVirtual
	// A scalar is a vector of which only the first lane counts. Arithmetic on it gives a scalar.
	scalar = vector
	// A mask selects lanes. Only its back end knows what kind of register it is.
	mask = reg.Register
)

// A backend is all that a kernel can ask of an instruction set. An operand.Op is a register, memory or an immediate.
type backend interface {
	assign(r integer, from operand.Op)
	assignIf(c condition, r, from integer)
	assignAddress(r integer, of operand.Mem)
	assignIndex(r integer, from operand.Mem) // an int32 that is not negative
	clear(r integer)
	multiply(r integer, by operand.Op)
	shift(r integer, bits int) // to the left, or to the right if negative
	keepBits(r integer, bits int)

	// These compare their result with zero, for the condition that follows at once.
	increase(r integer, by operand.Op)
	decrease(r integer, by operand.Op)
	increment(r integer)
	decrement(r integer)
	// These only compare: two integers, some bits with zero, and a bool with false.
	testOrder(a, b operand.Op)
	testBits(a operand.Op, bits int)
	testBool(b operand.Mem)
	jumpIf(c condition, to operand.LabelRef)

	// compute works on as many lanes as dst has. The last operand may be in memory.
	compute(op operation, dst vector, operands ...operand.Op)
	// mulAdd is b + x·a and mulSub is b − x·a. They round once, and use x up.
	mulAdd(x, a vector, b operand.Op) vector
	mulSub(x, a vector, b operand.Op) vector
	// sum and least leave their result in the first lane, and use v up. least is for a Quad.
	sum(v vector) vector
	least(v vector) vector
	// toSingle packs float64 into the lower half as float32, and toDouble is its reverse. They use v up.
	toSingle(v vector) vector
	toDouble(v vector) vector

	compare(a vector, p predicate, b vector) mask
	choose(k mask, yes, no vector) vector // yes in the selected lanes, and no in the others
	keep(k mask, v vector) vector         // v in the selected lanes, and zero in the others

	zero() vector
	bits(pattern uint64) vector              // in every lane
	bitsInMemory(pattern uint64) operand.Mem // likewise
	// fill repeats the first bytes of from, an element or two float64, throughout v, and returns v.
	fill(v vector, from operand.Op, bytes int) vector
	// factor is a broadcast that serves only as the a of addProduct.
	factor(from operand.Mem) vector

	store(to operand.Mem, v vector)
	// The first bytes of a vector, a power of two. A load zeroes the rest, and a drop moves as many again into their place.
	loadPart(v vector, from operand.Mem, bytes int)
	storePart(to operand.Mem, v vector, bytes int)
	dropPart(v vector, bytes int)
	// firstLanes selects n lanes, from none to all, for loadMasked. That zeroes the others without touching their memory.
	firstLanes(n integer) mask
	loadMasked(from operand.Mem, k mask) vector
	// fetch starts loading a line into the first-level cache, and fetchFar into the second.
	fetch(line operand.Mem)
	fetchFar(line operand.Mem)

	// result returns the first lane of v from the kernel.
	result(v vector)
	// finish ends the function.
	finish()
}

// A masker is a back end whose masks are cheap, and serve stores too. Its elements may be smaller than the lanes.
type masker interface {
	loadLanes(from operand.Mem, size int, k mask) vector
	storeLanes(to operand.Mem, v vector, size int, k mask)
}

// An instructionSet has a constant of its name, in lower case, in package simd.
type instructionSet struct {
	name    string
	bytes   int // in a vector
	backend func(m *machine) backend
	narrow  *instructionSet // what the same CPU has for vectors of 32 bytes, if these are wider
}

// An architecture is a GOARCH that has kernels.
type architecture struct {
	name string
	sets []*instructionSet
	// compile makes a file ready for printing.
	compile func(f *ir.File) error
}

var architectures = []architecture{
	{"amd64", []*instructionSet{avx2Set, avx512Set}, compileX86},
	{"arm64", []*instructionSet{neonSet}, compileArm},
}

// An operation makes a vector from a, or from a and b.
type operation int

const (
	opMove operation = iota
	opAdd
	opSub
	opMul
	opDiv
	opSqrt
	opRound      // a scalar to the nearest integer
	opMin        // NaN where b is, and either operand where only a is
	opMax        // likewise
	opLesser     // a where a < b, and otherwise b
	opAddProduct // dst + a·b, rounded once
	opSubProduct // dst − a·b, likewise

	// On the bits of a lane.
	opAnd
	opOr
	opXor
	opAddBits
	opShiftLeft
	opShiftRight
	// On each 16 bits, without a sign.
	opSubShorts // stops at zero
	opMinShorts

	// Within each 16 bytes.
	opZipLower  // the lanes of a's and b's lower halves, in turn
	opZipUpper  // and of their upper halves
	opWithFirst // a, but for b's first float64
	// On vectors of 32 bytes.
	opLowerHalves // a's, and then b's
	opUpperHalves
)

// A predicate compares lanes. Those that start with "not" hold for NaN, and the others do not.
type predicate int

const (
	equal predicate = iota
	less
	atMost
	notEqual
	notAtLeast
	notNumber // compares a vector with itself
)

// A condition holds or not for the last comparison of integers. They have signs, but for below and notBelow.
type condition string

const (
	always          condition = ""
	eq, ne          condition = "EQ", "NE"
	lt, ge          condition = "LT", "GE"
	gt, le          condition = "GT", "LE"
	below, notBelow condition = "LO", "HS"
)

func (c condition) not() condition {
	return map[condition]condition{eq: ne, ne: eq, lt: ge, ge: lt, gt: le, le: gt, below: notBelow, notBelow: below}[c]
}
