package main

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

var avx2Set = &instructionSet{name: "AVX2", bytes: 32, backend: func(m *machine) backend { return avx2{m.code, m} }}

// avx2 is the back end for AVX2 with FMA. It has every avo instruction as a method. A mask is a vector.
type avx2 struct {
	*build.Context
	m *machine
}

func compileX86(f *ir.File) error {
	return pass.Concat(pass.Compile, pass.FunctionPass(checkAVX2)).Execute(f)
}

// checkAVX2 refuses an AVX2 variant that needs AVX-512, which avo would let pass.
func checkAVX2(f *ir.Function) error {
	if !strings.Contains(f.Name, "AVX2") {
		return nil
	}
	if slices.ContainsFunc(f.ISA, func(isa string) bool { return strings.HasPrefix(isa, "AVX512") }) {
		return fmt.Errorf("%s uses an AVX-512 instruction", f.Name)
	}
	for _, instruction := range f.Instructions() {
		for _, r := range instruction.Registers() {
			if r.Kind() == reg.KindVector && reg.ToPhysical(r).PhysicalIndex() >= 16 {
				return fmt.Errorf("%s keeps more than 16 vectors live", f.Name)
			}
		}
	}
	return nil
}

// op emits an instruction, with its operands in Go's order. In the name,
// ? stands for S or D (as in VADDP?), and # for D or Q (as in VPADD#).
func (x avx2) op(name string, operands ...operand.Op) {
	name = strings.NewReplacer("?", pick(x.m, "S", "D"), "#", pick(x.m, "D", "Q")).Replace(name)
	method := reflect.ValueOf(x.Context).MethodByName(name)
	if !method.IsValid() {
		log.Fatalf("no instruction %s", name)
	}
	var args []reflect.Value
	for _, o := range operands {
		args = append(args, reflect.ValueOf(o))
	}
	method.Call(args)
}

// value emits an instruction whose last operand is a new vector, and returns that.
func (x avx2) value(name string, operands ...operand.Op) vector {
	v := x.m.newVector()
	x.op(name, append(operands, v)...)
	return v
}

// Integers.

func (x avx2) assign(r integer, from operand.Op)       { x.MOVQ(from, r) }
func (x avx2) assignIf(c condition, r, from integer)   { x.op("CMOVQ"+x86Condition(c), from, r) }
func (x avx2) assignAddress(r integer, of operand.Mem) { x.LEAQ(of, r) }
func (x avx2) assignIndex(r integer, from operand.Mem) { x.MOVLQZX(from, r) }
func (x avx2) clear(r integer)                         { x.XORL(r.As32(), r.As32()) }
func (x avx2) multiply(r integer, by operand.Op)       { x.IMULQ(by, r) }
func (x avx2) keepBits(r integer, bits int)            { x.ANDQ(imm(bits), r) }
func (x avx2) increase(r integer, by operand.Op)       { x.ADDQ(by, r) }
func (x avx2) decrease(r integer, by operand.Op)       { x.SUBQ(by, r) }
func (x avx2) increment(r integer)                     { x.INCQ(r) }
func (x avx2) decrement(r integer)                     { x.DECQ(r) }
func (x avx2) testOrder(a, b operand.Op)               { x.CMPQ(a, b) }
func (x avx2) testBits(a operand.Op, bits int)         { x.TESTQ(imm(bits), a) }
func (x avx2) testBool(b operand.Mem)                  { x.CMPB(b, operand.U8(0)) }
func (x avx2) jumpIf(c condition, to operand.LabelRef) { x.op("J"+x86Condition(c), to) }

func x86Condition(c condition) string {
	return cmp.Or(map[condition]string{always: "MP", below: "CS", notBelow: "CC"}[c], string(c))
}

func (x avx2) shift(r integer, bits int) {
	if bits < 0 {
		x.SARQ(operand.U8(-bits), r)
	} else {
		x.SHLQ(operand.U8(bits), r)
	}
}

// Arithmetic.

// In these names, ~ stands for S on a scalar and P on a vector.
var x86Names = map[operation]string{
	opAdd: "VADD~?", opSub: "VSUB~?", opMul: "VMUL~?", opDiv: "VDIV~?", opSqrt: "VSQRTP?",
	opMin: "VMIN~?", opMax: "VMAX~?", opLesser: "VMIN~?", opAddProduct: "VFMADD231~?", opSubProduct: "VFNMADD231~?",
	opAnd: "VANDP?", opOr: "VORP?", opXor: "VXORPS", opAddBits: "VPADD#", opShiftLeft: "VPSLL#", opShiftRight: "VPSRL#",
	opSubShorts: "VPSUBUSW", opMinShorts: "VPMINUW", opZipLower: "VUNPCKLP?", opZipUpper: "VUNPCKHP?",
}

func (x avx2) compute(op operation, dst vector, operands ...operand.Op) {
	var args []operand.Op
	for _, o := range slices.Backward(operands) {
		switch typed := o.(type) {
		case vector:
			o = part(typed, width(dst))
		case operand.I32:
			o = operand.U8(typed)
		}
		args = append(args, o)
	}
	args = append(args, dst)
	with := func(name string, selector operand.U8) { x.op(name, append([]operand.Op{selector}, args...)...) }
	switch op {
	case opMove:
		x.op(moveName(dst, operand.IsMem(args[0])), args...)
	case opRound:
		x.op("VROUNDS?", operand.U8(8), args[0], args[0], dst)
	case opWithFirst:
		with("VBLENDPD", 1)
	case opLowerHalves:
		if b, ok := args[0].(vector); ok {
			args[0] = b.AsX()
		}
		with("VINSERTF128", 1)
	case opUpperHalves:
		with("VPERM2F128", 0x31)
	default:
		shape := "P"
		if isScalar(dst) {
			shape = "S"
		}
		x.op(strings.Replace(x86Names[op], "~", shape, 1), args...)
	}
}

// moveName is the instruction that moves all of v, between registers or to and from memory.
func moveName(v vector, memory bool) string {
	switch {
	case memory && isScalar(v):
		return "VMOVS?"
	case memory:
		return "VMOVUP?"
	case isScalar(v):
		return "VMOVAP?"
	}
	return "VMOVAPS"
}

func (x avx2) mulAdd(v, a vector, b operand.Op) vector {
	x.op("VFMADD213P?", b, a, v)
	return v
}

func (x avx2) mulSub(v, a vector, b operand.Op) vector {
	x.op("VFNMADD213P?", b, a, v)
	return v
}

func (x avx2) sum(v vector) vector {
	upper := x.m.newVector()
	x.VEXTRACTF128(operand.U8(1), v, upper.AsX())
	return x.sumHalves(v, upper)
}

// sumHalves adds up the first 16 bytes of v and of t in v, and uses t up.
func (x avx2) sumHalves(v, t vector) vector {
	x.op("VADDP?", t.AsX(), v.AsX(), v.AsX())
	x.VUNPCKHPD(v.AsX(), v.AsX(), t.AsX())
	x.op("VADDP?", t.AsX(), v.AsX(), v.AsX())
	if x.m.size == 4 {
		x.VMOVSHDUP(v.AsX(), t.AsX())
		x.VADDPS(t.AsX(), v.AsX(), v.AsX())
	}
	return v
}

func (x avx2) least(v vector) vector {
	v = x.m.min(v, x.value("VPERMPD", operand.U8(0x4e), v))
	return x.m.min(v, x.value("VPERMILPD", operand.U8(5), v))
}

func (x avx2) toSingle(v vector) vector {
	x.VCVTPD2PSY(v, v.AsX())
	return v
}

func (x avx2) toDouble(v vector) vector { return x.value("VCVTPS2PD", part(v, width(v)/2)) }

// Comparisons.

var x86Predicates = map[predicate]operand.U8{equal: 0, less: 0x11, atMost: 0x12, notEqual: 4, notAtLeast: 0x19, notNumber: 3}

func (x avx2) compare(a vector, p predicate, b vector) mask {
	return x.value("VCMPP?", x86Predicates[p], b, a)
}
func (x avx2) choose(k mask, yes, no vector) vector { return x.value("VBLENDVP?", k, yes, no) }
func (x avx2) keep(k mask, v vector) vector         { return x.m.and(v, k) }

// Constants.

func (x avx2) zero() vector {
	v := x.m.newVector()
	x.VXORPS(v, v, v)
	return v
}

func (x avx2) bits(pattern uint64) vector {
	return x.m.broadcast(x.m.table(fmt.Sprintf("bits%x", pattern), pattern))
}

func (x avx2) bitsInMemory(pattern uint64) operand.Mem {
	word := x.m.word(pattern)
	return x.m.table(fmt.Sprintf("lanes%x", word), slices.Repeat([]uint64{word}, 8)...)
}

// Memory.

func (x avx2) fill(v vector, from operand.Op, bytes int) vector {
	switch {
	case bytes == 16:
		x.VBROADCASTF128(from, v)
	case bytes == 8 && width(v) == 16:
		x.VMOVDDUP(from, v)
	default:
		x.op("VBROADCASTS?", from, v)
	}
	return v
}

func (x avx2) factor(from operand.Mem) vector { return x.m.broadcast(from) }

func (x avx2) store(to operand.Mem, v vector) { x.op(moveName(v, true), v, to) }

// partMove is the instruction that moves so many bytes to or from memory.
func partMove(bytes int) string {
	return cmp.Or(map[int]string{4: "VMOVSS", 8: "VMOVSD"}[bytes], "VMOVUPS")
}

func (x avx2) loadPart(v vector, from operand.Mem, bytes int) {
	x.op(partMove(bytes), from, part(v, bytes))
	// avo must be told that this, by zeroing the upper lanes, sets all of v.
	instructions := x.m.function().Instructions()
	instructions[len(instructions)-1].Outputs = []operand.Op{v}
}

func (x avx2) storePart(to operand.Mem, v vector, bytes int) {
	x.op(partMove(bytes), part(v, bytes), to)
}

func (x avx2) dropPart(v vector, bytes int) {
	if bytes == 16 {
		x.VEXTRACTF128(operand.U8(1), v, v.AsX())
	} else {
		x.VUNPCKHPD(v.AsX(), v.AsX(), v.AsX())
	}
}

func (x avx2) firstLanes(n integer) mask {
	words := append(slices.Repeat([]uint64{math.MaxUint64}, 8), make([]uint64, 8)...)
	edge, back := x.m.locate(x.m.table("edge", words...).Offset(64)), x.m.copy(n)
	x.NEGQ(back)
	return x.m.load(x.m.element(edge, back))
}

func (x avx2) loadMasked(from operand.Mem, k mask) vector { return x.value("VMASKMOVP?", from, k) }

func (x avx2) fetch(line operand.Mem)    { x.PREFETCHT0(line) }
func (x avx2) fetchFar(line operand.Mem) { x.PREFETCHT1(line) }

func (x avx2) result(v vector) { x.Store(v.AsX(), x.ReturnIndex(0)) }

func (x avx2) finish() {
	x.VZEROUPPER()
	x.RET()
}
