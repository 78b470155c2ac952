package main

import (
	"fmt"
	"log"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	vector  = reg.VecVirtual
	integer = reg.GPVirtual
	// A mask is a vector under AVX2 and a K register under AVX-512.
	mask = reg.Register
)

// output is one assembly file in the making.
type output struct {
	*build.Context
	data map[string]operand.Mem
}

// A machine emits one variant of a kernel. It has every avo instruction as a method,
// and adds operations that mean the same in all variants.
type machine struct {
	*output
	variant
	labels int
}

// bytes is the size of a vector.
func (m *machine) bytes() int {
	if m.avx512 {
		return 64
	}
	return 32
}

func (m *machine) lanes() int { return m.bytes() / m.size }

// pick chooses by precision.
func pick[V any](m *machine, single, double V) V {
	if m.size == 4 {
		return single
	}
	return double
}

// op emits an instruction, with its operands in Go's order. In the name,
// ? stands for S or D (as in VADDP?), and # for D or Q (as in VPADD#).
func (m *machine) op(name string, operands ...operand.Op) {
	name = strings.NewReplacer("?", pick(m, "S", "D"), "#", pick(m, "D", "Q")).Replace(name)
	method := reflect.ValueOf(m.Context).MethodByName(name)
	if !method.IsValid() {
		log.Fatalf("no instruction %s", name)
	}
	var args []reflect.Value
	for _, o := range operands {
		args = append(args, reflect.ValueOf(o))
	}
	method.Call(args)
}

// vector returns a new register.
func (m *machine) vector() vector {
	if m.avx512 {
		return m.ZMM()
	}
	return m.YMM()
}

// value emits an instruction whose last operand is a new vector, and returns that.
func (m *machine) value(name string, operands ...operand.Op) vector {
	v := m.vector()
	m.op(name, append(operands, v)...)
	return v
}

// Parameters and results.

// integer loads an int, a pointer, or the address of a slice.
func (m *machine) integer(name string) integer {
	r := m.GP64()
	m.Load(m.Param(name), r)
	return r
}

// length loads the length of a slice.
func (m *machine) length(name string) integer { return m.integer(name + "Len") }

// address is where a parameter lies.
func (m *machine) address(name string) operand.Mem { return resolve(m.Param(name)) }

func resolve(c gotypes.Component) operand.Mem { return must(c.Resolve()).Addr }

// scalar loads a parameter into every lane.
func (m *machine) scalar(name string) vector { return m.broadcast(m.address(name)) }

// result returns the first lane of v from the kernel.
func (m *machine) result(v vector) { m.Store(v.AsX(), m.ReturnIndex(0)) }

// Constants. Each call loads anew: call before a loop to hold a register, inside it to spare one.

func (m *machine) constant(x float64) vector { return m.bits(m.bitsOf(x)) }

// literal is a constant in memory, for an instruction to read by itself.
func (m *machine) literal(x float64) operand.Mem {
	word := m.bitsOf(x) * pick[uint64](m, 1<<32+1, 1)
	return m.table(fmt.Sprintf("lanes%x", word), slices.Repeat([]uint64{word}, 8)...)
}

func (m *machine) bitsOf(x float64) uint64 {
	return pick(m, uint64(math.Float32bits(float32(x))), math.Float64bits(x))
}

// bits is the constant with the given bit pattern in every lane.
func (m *machine) bits(pattern uint64) vector {
	return m.broadcast(m.table(fmt.Sprintf("bits%x", pattern), pattern))
}

// table returns the address of read-only words, which a file holds once under each name.
func (m *machine) table(name string, words ...uint64) operand.Mem {
	if _, ok := m.data[name]; !ok {
		m.data[name] = m.StaticGlobal(name)
		m.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, w := range words {
			m.AppendDatum(operand.U64(w))
		}
	}
	return m.data[name]
}

func (m *machine) zero() vector {
	v := m.vector()
	m.VXORPS(v, v, v)
	return v
}

// Memory.

func (m *machine) load(from operand.Mem) vector      { return m.value("VMOVUP?", from) }
func (m *machine) store(to operand.Mem, v vector)    { m.op("VMOVUP?", v, to) }
func (m *machine) broadcast(from operand.Mem) vector { return m.value("VBROADCASTS?", from) }

// firstLanes selects the first n lanes, for n from 0 to all of them.
func (m *machine) firstLanes(n integer) mask {
	words := append(slices.Repeat([]uint64{math.MaxUint64}, 8), make([]uint64, 8)...)
	edge, back := m.locate(m.table("edge", words...).Offset(64)), m.copy(n)
	m.NEGQ(back)
	v := m.load(m.element(edge, back))
	if !m.avx512 {
		return v
	}
	k := m.K()
	m.op("VPMOV#2M", v, k)
	return k
}

// loadMasked reads the selected lanes, and zeroes the others without touching their memory.
func (m *machine) loadMasked(from operand.Mem, k mask) vector {
	if m.avx512 {
		return m.value("VMOVUP?_Z", from, k)
	}
	return m.value("VMASKMOVP?", from, k)
}

func (m *machine) storeMasked(to operand.Mem, v vector, k mask) {
	if m.avx512 {
		m.op("VMOVUP?", v, k, to)
	} else {
		m.op("VMASKMOVP?", v, k, to)
	}
}

// element is base[index].
func (m *machine) element(base, index integer) operand.Mem {
	return operand.Mem{Base: base, Index: index, Scale: uint8(m.size)}
}

// at is the memory so many bytes from base.
func at(base integer, bytes int) operand.Mem { return operand.Mem{Base: base, Disp: bytes} }

// imm is an immediate operand for an integer instruction.
func imm(n int) operand.Constant { return operand.I32(n) }

// copy loads an integer into a new register.
func (m *machine) copy(r operand.Op) integer {
	c := m.GP64()
	m.MOVQ(r, c)
	return c
}

// counter returns a new register that holds zero.
func (m *machine) counter() integer {
	r := m.GP64()
	m.XORL(r.As32(), r.As32())
	return r
}

// locate loads an address into a new register.
func (m *machine) locate(place operand.Mem) integer {
	r := m.GP64()
	m.LEAQ(place, r)
	return r
}

// advance adds so many bytes to each pointer.
func (m *machine) advance(bytes operand.Op, pointers ...integer) {
	for _, pointer := range pointers {
		m.ADDQ(bytes, pointer)
	}
}

// Arithmetic. The result is a new vector, and the last argument may be in memory.

func (m *machine) add(a vector, b operand.Op) vector { return m.value("VADDP?", b, a) }
func (m *machine) sub(a vector, b operand.Op) vector { return m.value("VSUBP?", b, a) }
func (m *machine) mul(a vector, b operand.Op) vector { return m.value("VMULP?", b, a) }
func (m *machine) div(a vector, b operand.Op) vector { return m.value("VDIVP?", b, a) }
func (m *machine) and(a vector, b operand.Op) vector { return m.value("VANDP?", b, a) }
func (m *machine) or(a vector, b operand.Op) vector  { return m.value("VORP?", b, a) }
func (m *machine) sqrt(a operand.Op) vector          { return m.value("VSQRTP?", a) }
func (m *machine) abs(a vector) vector               { return m.and(a, m.bits(1<<(8*m.size-1)-1)) }

// min and max return b where either is NaN.
func (m *machine) min(a vector, b operand.Op) vector { return m.value("VMINP?", b, a) }
func (m *machine) max(a vector, b operand.Op) vector { return m.value("VMAXP?", b, a) }

// Fused arithmetic, in place.

// addProduct does acc += a·b.
func (m *machine) addProduct(acc, a vector, b operand.Op) { m.op("VFMADD231P?", b, a, acc) }

// subProduct does acc −= a·b.
func (m *machine) subProduct(acc, a vector, b operand.Op) { m.op("VFNMADD231P?", b, a, acc) }

// mulAdd does x = x·a + b.
func (m *machine) mulAdd(x, a vector, b operand.Op) { m.op("VFMADD213P?", b, a, x) }

// polynomial is c[0] + c[1]·x + c[2]·x² + ….
func (m *machine) polynomial(x vector, c []float64) vector {
	p := m.constant(c[len(c)-1])
	for i := len(c) - 2; i >= 0; i-- {
		m.mulAdd(p, x, m.literal(c[i]))
	}
	return p
}

// sum adds up the lanes of v in its first lane.
func (m *machine) sum(v vector) vector {
	t := m.vector()
	if m.avx512 {
		m.VEXTRACTF64X4(operand.U8(1), v, t.AsY())
		m.op("VADDP?", t.AsY(), v.AsY(), v.AsY())
		m.VEXTRACTF32X4(operand.U8(1), v.AsY(), t.AsX())
	} else {
		m.VEXTRACTF128(operand.U8(1), v, t.AsX())
	}
	m.op("VADDP?", t.AsX(), v.AsX(), v.AsX())
	m.VUNPCKHPD(v.AsX(), v.AsX(), t.AsX())
	m.op("VADDP?", t.AsX(), v.AsX(), v.AsX())
	if m.size == 4 {
		m.VMOVSHDUP(v.AsX(), t.AsX())
		m.VADDPS(t.AsX(), v.AsX(), v.AsX())
	}
	return v
}

// Comparisons.

// A predicate compares lanes. Those that start with "not" hold for NaN, and the others do not.
type predicate = operand.U8

const (
	equal      predicate = 0x00
	less       predicate = 0x11
	notLess    predicate = 0x15
	notAtLeast predicate = 0x19
)

func (m *machine) compare(a vector, p predicate, b vector) mask {
	if !m.avx512 {
		return m.value("VCMPP?", p, b, a)
	}
	k := m.K()
	m.op("VCMPP?", p, b, a, k)
	return k
}

// choose is yes in the selected lanes and no in the others.
func (m *machine) choose(k mask, yes, no vector) vector {
	if m.avx512 {
		return m.value("VBLENDMP?", yes, no, k)
	}
	return m.value("VBLENDVP?", k, yes, no)
}

// keep is v in the selected lanes and zero in the others.
func (m *machine) keep(k mask, v vector) vector {
	if m.avx512 {
		return m.value("VMOVAP?_Z", v, k)
	}
	return m.and(v, k)
}
