package dataset

// A pile gathers values in blocks. Unlike append it copies them at most once, so
// reading needs little more than twice the memory of its result, and little more
// than once if the size was foreseen.
type pile[T any] struct {
	full [][]T
	last []T
	size int
}

// add appends a row of values, and keeps it in one block.
func (p *pile[T]) add(values ...T) { copy(p.extend(len(values)), values) }

// extend returns room for n more values in one block. A new block is a small share of the
// pile, so that little of it is wasted, but holds several rows once the pile does.
func (p *pile[T]) extend(n int) []T {
	const least, most = 512, 1 << 20 // values
	if n > cap(p.last)-len(p.last) {
		p.start(max(min(p.size/16, most), least, min(8*n, p.size/8), n) / n * n)
	}
	p.last = p.last[:len(p.last)+n] // unlike append, this stores no pointer
	p.size += n
	return p.last[len(p.last)-n:]
}

// start starts a block with room for n values.
func (p *pile[T]) start(n int) {
	if len(p.last) > 0 {
		p.full = append(p.full, p.last)
	}
	p.last = zeros[T](n)[:0]
}

func (p *pile[T]) blocks() [][]T { return append(p.full, p.last) }

// reserve makes room for about that many times the values so far. If they are wanted whole, it
// moves them there and errs on the side of too much, which spares moving them again.
func (p *pile[T]) reserve(times float64, whole bool) {
	const margin = 1.1
	if n := times * float64(p.size); n > 0 && whole {
		p.join(max(int(n*margin), p.size))
	} else if more := int(n/margin) - p.size; more > 0 {
		p.start(more)
	}
}

// join moves the values to one block with room for n.
func (p *pile[T]) join(n int) {
	all := zeros[T](n)[:0]
	for _, block := range p.blocks() {
		all = append(all, block...)
	}
	p.full, p.last = nil, all
}

// whole returns the values in one slice, which is nil if there are none.
func (p *pile[T]) whole() []T {
	if p.full != nil {
		p.join(p.size)
	}
	return p.last
}

// drain empties the pile into a function that returns, in order, what each call
// to add was given.
func (p *pile[T]) drain() func(n int) []T {
	blocks := p.blocks()
	*p = pile[T]{}
	return func(n int) []T {
		if n > len(blocks[0]) {
			blocks[0], blocks = nil, blocks[1:]
		}
		values := blocks[0][:n]
		blocks[0] = blocks[0][n:]
		return values
	}
}

// sparseRows gathers sparse rows.
type sparseRows struct {
	indices pile[int32]
	values  pile[float64]

	rowIndices []int32
	rowValues  []float64
}

// add adds an entry to the current row.
func (s *sparseRows) add(index int, value float64) {
	s.rowIndices, s.rowValues = append(s.rowIndices, int32(index)), append(s.rowValues, value)
}

// endRow gathers the current row, and returns its number of entries.
func (s *sparseRows) endRow() int {
	n := len(s.rowValues)
	s.indices.add(s.rowIndices...)
	s.values.add(s.rowValues...)
	s.rowIndices, s.rowValues = s.rowIndices[:0], s.rowValues[:0]
	return n
}
