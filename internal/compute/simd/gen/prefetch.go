package main

func init() { file("prefetch", kernel{"prefetch", "func(first *byte, size int)", prefetch}) }

func prefetch(m *machine) {
	line, end := m.integer("first"), m.integer("size")
	m.ADDQ(line, end)
	m.ANDQ(imm(-64), line)
	top := m.here("loop")
	m.PREFETCHT0(at(line, 0))
	m.ADDQ(imm(64), line)
	m.CMPQ(line, end)
	m.JCS(top)
}
