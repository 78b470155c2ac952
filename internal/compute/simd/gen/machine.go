package main

import (
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// output is one assembly file in the making. Every back end keeps its instructions in avo's form.
type output struct {
	code *build.Context
	data map[string]operand.Mem
}

// function returns the one being emitted.
func (o *output) function() *ir.Function {
	file, _ := o.code.Result() // errors are reported once the file is complete
	return file.Functions()[len(file.Functions())-1]
}

// table returns the address of read-only words, which a file holds once under each name.
func (o *output) table(name string, words ...uint64) operand.Mem {
	if _, ok := o.data[name]; !ok {
		o.data[name] = o.code.StaticGlobal(name)
		o.code.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, w := range words {
			o.code.AppendDatum(operand.U64(w))
		}
	}
	return o.data[name]
}

// A machine emits one variant of a kernel. It adds to its back end what is the same for all.
type machine struct {
	*output
	backend
	variant
	labels int
}

// use sets the instructions that are emitted from now on.
func (m *machine) use(set *instructionSet) { m.set, m.backend = set, set.backend(m) }

// bytes is the size of a vector.
func (m *machine) bytes() int { return m.set.bytes }

func (m *machine) lanes() int { return m.bytes() / m.size }

// pick chooses by precision.
func pick[V any](m *machine, single, double V) V {
	if m.size == 4 {
		return single
	}
	return double
}

// New registers.

func (m *machine) newInteger() integer { return m.code.GP64() }
func (m *machine) newScalar() scalar   { return firstLane(m.newVector()) }
func (m *machine) newVector() vector   { return m.newSized(m.bytes()) }

// newSized returns a vector of 16 or 32 bytes, or a whole one.
func (m *machine) newSized(bytes int) vector { return part(m.code.ZMM(), bytes) }

func (m *machine) newLike(v vector) vector {
	if isScalar(v) {
		return m.newScalar()
	}
	return m.newSized(width(v))
}

func width(v vector) int { return int(v.Size()) }

// part is the start of v, as a vector of so many bytes but at least 16.
func part(v vector, bytes int) vector {
	switch {
	case bytes <= 16:
		return v.AsX().(vector)
	case bytes == 32:
		return v.AsY().(vector)
	}
	return v.AsZ().(vector)
}

// scalarView marks a vector as a scalar.
type scalarView struct{ vector }

// firstLane is the start of v, as a scalar.
func firstLane(v vector) scalar { return scalarView{part(v, 16)} }

func isScalar(o operand.Op) bool {
	_, ok := o.(scalarView)
	return ok
}

// Parameters.

// integer loads an int, a pointer, or the address of a slice.
func (m *machine) integer(name string) integer { return m.copy(m.address(name)) }

// length loads the length of a slice.
func (m *machine) length(name string) integer { return m.integer(name + "Len") }

// stride loads a count of elements as one of bytes.
func (m *machine) stride(name string) integer {
	r := m.integer(name)
	m.shift(r, pick(m, 2, 3))
	return r
}

// scalar loads a parameter into every lane.
func (m *machine) scalar(name string) vector { return m.broadcast(m.address(name)) }

// address is where a parameter lies.
func (m *machine) address(name string) operand.Mem { return resolve(m.code.Param(name)) }

func resolve(c gotypes.Component) operand.Mem { return must(c.Resolve()).Addr }

// Constants. Each call loads anew: call before a loop to hold a register, inside it to spare one.

func (m *machine) constant(x float64) vector { return m.bits(m.bitsOf(x)) }

// literal is a constant in memory, for an operation to read by itself.
func (m *machine) literal(x float64) operand.Mem { return m.bitsInMemory(m.bitsOf(x)) }

func (m *machine) bitsOf(x float64) uint64 {
	return pick(m, uint64(math.Float32bits(float32(x))), math.Float64bits(x))
}

// word is 8 bytes of lanes that hold the pattern.
func (m *machine) word(pattern uint64) uint64 { return pattern * pick[uint64](m, 1<<32+1, 1) }

// imm is an immediate operand.
func imm(n int) operand.Constant { return operand.I32(n) }

// Memory.

// element is base[index].
func (m *machine) element(base, index integer) operand.Mem { return indexed(base, index, m.size) }

// indexed is base[index], for elements of 1, 2, 4 or 8 bytes.
func indexed(base, index integer, size int) operand.Mem {
	return operand.Mem{Base: base, Index: index, Scale: uint8(size)}
}

// at is the memory so many bytes from base.
func at(base integer, bytes int) operand.Mem { return operand.Mem{Base: base, Disp: bytes} }

func (m *machine) load(from operand.Mem) vector       { return m.move(m.newVector(), from) }
func (m *machine) loadScalar(from operand.Mem) scalar { return m.move(m.newScalar(), from) }

// move copies a register or memory to v, and returns v.
func (m *machine) move(v vector, from operand.Op) vector {
	m.compute(opMove, v, from)
	return v
}

// broadcast is a scalar, or an element in memory, in every lane.
func (m *machine) broadcast(from operand.Op) vector { return m.fill(m.newVector(), from, m.size) }

// Integers.

// copy loads an integer into a new register.
func (m *machine) copy(from operand.Op) integer {
	r := m.newInteger()
	m.assign(r, from)
	return r
}

// index loads an int32 that is not negative into a new register.
func (m *machine) index(from operand.Mem) integer {
	r := m.newInteger()
	m.assignIndex(r, from)
	return r
}

// locate loads an address into a new register.
func (m *machine) locate(place operand.Mem) integer {
	r := m.newInteger()
	m.assignAddress(r, place)
	return r
}

// counter returns a new register that holds zero.
func (m *machine) counter() integer {
	r := m.newInteger()
	m.clear(r)
	return r
}

// scaled is r << shift, in a new register.
func (m *machine) scaled(r integer, shift int) integer {
	r = m.copy(r)
	m.shift(r, shift)
	return r
}

// plus is a + b, in a new register.
func (m *machine) plus(a, b operand.Op) integer {
	sum := m.copy(a)
	m.increase(sum, b)
	return sum
}

// advance adds so many bytes to each pointer.
func (m *machine) advance(bytes operand.Op, pointers ...integer) {
	for _, pointer := range pointers {
		m.increase(pointer, bytes)
	}
}

// Arithmetic. The result is a new register like a, and b may be in memory.

func (m *machine) value(op operation, a vector, b ...operand.Op) vector {
	v := m.newLike(a)
	m.compute(op, v, append([]operand.Op{a}, b...)...)
	return v
}

func (m *machine) add(a vector, b operand.Op) vector { return m.value(opAdd, a, b) }
func (m *machine) sub(a vector, b operand.Op) vector { return m.value(opSub, a, b) }
func (m *machine) mul(a vector, b operand.Op) vector { return m.value(opMul, a, b) }
func (m *machine) div(a vector, b operand.Op) vector { return m.value(opDiv, a, b) }
func (m *machine) and(a vector, b operand.Op) vector { return m.value(opAnd, a, b) }
func (m *machine) or(a vector, b operand.Op) vector  { return m.value(opOr, a, b) }
func (m *machine) sqrt(a vector) vector              { return m.value(opSqrt, a) }
func (m *machine) abs(a vector) vector               { return m.and(a, m.bits(1<<(8*m.size-1)-1)) }

// min and max keep a NaN in b. One in a may be lost.
func (m *machine) min(a vector, b operand.Op) vector { return m.value(opMin, a, b) }
func (m *machine) max(a vector, b operand.Op) vector { return m.value(opMax, a, b) }

// Arithmetic in place.

// update does acc = op(acc, b).
func (m *machine) update(op operation, acc vector, b operand.Op) { m.compute(op, acc, acc, b) }

// addProduct does acc += a·b.
func (m *machine) addProduct(acc, a vector, b operand.Op) { m.compute(opAddProduct, acc, a, b) }

// subProduct does acc −= a·b.
func (m *machine) subProduct(acc, a vector, b operand.Op) { m.compute(opSubProduct, acc, a, b) }

// fma is a·b + c, in a new register.
func (m *machine) fma(a vector, b, c operand.Op) vector {
	sum := m.move(m.newLike(a), c)
	m.addProduct(sum, a, b)
	return sum
}

// polynomial is c[0] + c[1]·x + c[2]·x² + ….
func (m *machine) polynomial(x vector, c []float64) vector {
	p := m.constant(c[len(c)-1])
	for i := len(c) - 2; i >= 0; i-- {
		p = m.mulAdd(p, x, m.literal(c[i]))
	}
	return p
}
