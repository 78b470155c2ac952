package dataset

import (
	"bytes"
	"slices"

	"github.com/sgd/sgd/internal/data/cell"
)

// A lookahead has the values of the next lines of a text table, which all cores have read at once. They take each
// line for a row, and read only the easy ones: numbers and known levels, with no gap. The others are left to be
// read in turn, and so is any line that proves to lie within a quoted cell. So no result depends on the cores.
type lookahead struct {
	first   int       // the lines of the file before these
	lengths []int     // of each line with its line feed, or 0 unless it is easy
	values  []float64 // of each line, one for each field
	pieces  []piece
}

// A piece is the lines that one core reads.
type piece struct {
	text        []byte
	first, last int // in the lookahead; the last is not among them
}

// skim gathers up to limit rows, while they are easy.
func (t *table) skim(limit int) (rows int) {
	if !t.skims || len(t.faults) > 0 {
		return 0
	}
	if array, ok := t.source.(*npy); ok {
		return t.skimArray(array, limit)
	}
	r, a := t.records, &t.ahead
	if r == nil || t.file.read <= bufferSize || r.open || r.waiting > 0 {
		return 0
	}
	if r.number >= a.first+len(a.lengths) {
		t.lookAhead()
	}
	for i := r.number - a.first; rows < limit && i < len(a.lengths) && a.lengths[i] > 0; i++ {
		values := a.values[i*len(t.fields):]
		for _, k := range t.textual {
			t.fields[k].levels.counts[int(values[k])]++
		}
		r.pass(a.lengths[i])
		t.seen++
		t.gather(values)
		rows++
	}
	return rows
}

// lookAhead reads the whole lines that are in the buffer.
func (t *table) lookAhead() {
	const pieceBytes = 8 << 10 // take some microseconds, which repay handing them out
	const mostValues = 1 << 17 // stay in the cache
	a, text, lines := &t.ahead, t.records.buffered(!t.live), 0
	a.first, a.pieces = t.records.number, a.pieces[:0]
	for len(text) > 0 {
		n := min(pieceBytes, len(text)-1)
		n += bytes.IndexByte(text[n:], '\n') + 1
		p := piece{text[:n], lines, lines + bytes.Count(text[:n], []byte{'\n'})}
		if n > MaxLine || p.last > mostValues/len(t.fields) {
			break
		}
		a.pieces, text, lines = append(a.pieces, p), text[n:], p.last
	}
	a.lengths = slices.Grow(a.lengths[:0], lines)[:lines]
	a.values = slices.Grow(a.values[:0], lines*len(t.fields))[:lines*len(t.fields)]
	clear(a.lengths)
	t.pool.Run(len(a.pieces), t.readPiece)
}

func (t *table) readPiece(task, _ int) {
	const patience = 8 // more hard lines than easy ones, after which the rest are likely to be read twice
	a, texts := &t.ahead, make([][]byte, 0, 64)
	if t.textual != nil {
		texts = slices.Grow(texts, len(t.slots))[:len(t.slots)]
	}
	p, lead := a.pieces[task], patience
	for i := p.first; i < p.last && lead > 0; i++ {
		n := bytes.IndexByte(p.text, '\n')
		if t.readEasy(p.text[:n], a.values[i*len(t.fields):], texts) {
			a.lengths[i] = n + 1
			lead++
		} else {
			lead--
		}
		p.text = p.text[n+1:]
	}
}

// readEasy finds the values of a line, and reports whether it is easy. It changes nothing else.
func (t *table) readEasy(line []byte, values []float64, texts [][]byte) bool {
	if !t.records.readLine(line, t.slots, t.point, values, texts) {
		return false
	}
	for _, k := range t.textual {
		f := &t.fields[k]
		values[k] = float64(f.levels.find(texts[f.position]))
		if values[k] == unseen || string(texts[f.position]) == cell.MissingLevel {
			return false
		}
	}
	return t.codes == nil || !slices.ContainsFunc(t.direct, func(k int) bool { return slices.Contains(t.codes, values[k]) })
}
