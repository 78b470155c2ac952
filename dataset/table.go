package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
)

// rawRows are the rows of a table, before they are understood.
type rawRows interface {
	// next moves to the next row, or returns io.EOF.
	next() error
	// quick puts the row's numbers in their slots of values, and its other cells at
	// their positions in texts. If the row needs a closer look, it returns false.
	quick(slots []slot, point byte, values []float64, texts [][]byte) bool
	// cells returns the row as text.
	cells() ([][]byte, error)
	// where names the row for an error.
	where() string
}

// A slot says how a column of the file is wanted.
type slot struct {
	index   int32 // of a field that reads it, or -1
	numeric bool  // that field is the only one, and takes a plain number
}

// A table decodes rows of named or numbered columns.
type table struct {
	*request
	source   rawRows
	records  *records    // the source, if it is text
	names    *cell.Names // of the columns
	fields   []field     // the terms of X, then the target, weights and offset, then those that are kept
	inputs   int         // the terms
	rows     int         // 0 unless it is certain
	notation cell.Notation
	point    byte // the decimal mark of the numbers that need no closer look
	header   bool
	fill     bool
	codes    []float64 // the marks for a gap that are numbers

	// These list the fields by how they are read.
	slots     []slot // for each column of the file
	direct    []int  // numbers that quick reads
	parsed    []int  // other numbers
	textual   []int  // levels and prose
	undecided []int  // those whose kind waits for their first value

	skims bool // its rows can be easy
	ahead lookahead

	// A row has one value for each field: a number, NaN for a gap, a level's id, or the count of a Text column's entries.
	values []float64
	texts  [][]byte // by position
	gaps   []int    // the fields that have one
	faults map[faultKey]*fault
}

func newTable(source rawRows, l *layout, o *request) (_ *table, err error) {
	t := &table{request: o, source: source, rows: l.rows, header: l.header != nil, faults: map[faultKey]*fault{}}
	t.fill = o.Missing == FillMissing || o.Schema != nil && o.Schema.Fill && o.Missing != DropMissing
	columns := newColumns(l)
	t.names = columns.names
	t.records, _ = source.(*records)
	if t.fields, err = columns.fields(&o.Options); err != nil {
		return nil, errors.Join(l.doubt, err)
	}
	t.inputs = slices.IndexFunc(t.fields, func(f field) bool { return f.role == target })
	t.kept = make([]pile[string], len(t.fields)-t.inputs-roles)
	t.values, t.texts, t.slots = make([]float64, len(t.fields)), make([][]byte, l.width), make([]slot, l.width)
	t.notation.Marks = o.marks()
	for _, mark := range t.notation.Marks {
		if code, ok := cell.Number([]byte(mark), '.'); ok {
			t.codes = append(t.codes, code)
		}
	}
	for k := range t.fields {
		switch f := &t.fields[k]; {
		case f.unnamed:
			t.refuse(f, "it has no name in the header; if it labels the rows or is empty, put its position in Options.Keep or Ignore, "+
				"and if the header is not the first line, set Options.SkipLines", t.ignoring(f)...)
		case f.counter:
			t.refuse(f, "it counts 1, 2, 3, …, like the row numbers that R saves; name it in Options.Ignore or Keep, "+
				"or in Numeric if it is an input", t.ignoring(f)...)
		case f.repeats > 0:
			t.refuse(f, fmt.Sprintf("columns %d and %d are both called %q; rename one, or put its position in Options.Ignore",
				f.repeats, f.position+1, f.Name), t.ignoring(f)...)
		case !f.open && f.levels != nil && f.levels.declared:
			cells := column(l.sample, f.position, &t.notation)
			f.levels.numbered = len(cells) > 0 && countIf(cells, isNumber) == len(cells)
		case !f.open || l.sample == nil:
		default:
			if cells := column(l.sample, f.position, &t.notation); len(cells) > 0 {
				t.classify(f, cells)
			} else {
				t.undecided = append(t.undecided, k)
			}
		}
	}
	if l.doubt != nil {
		t.faults[faultKey{-1, ofCells}] = &fault{message: l.doubt.Error(), fix: []setting{{"Header", "dataset.WithHeader"}}}
	}
	t.findPoint(l)
	t.assignSlots()
	return t, nil
}

// reserveAll makes room for all rows, and reports whether it could: their number must be certain,
// and they must be X as they stand.
func (t *table) reserveAll() bool {
	if t.rows == 0 || t.Cluster != nil || !t.plain() || t.allow(8*int64(t.rows)*int64(t.inputs)) != nil {
		return false
	}
	t.x.start(t.rows * t.inputs)
	if a, ok := t.source.(*npy); ok && isWholeRow(t.fields[:t.inputs], a.cols) {
		a.result = t.x.last[:t.rows*t.inputs] // a row is gathered no later in it than it was read
	}
	return true
}

// assignSlots sorts the fields by how they are read.
func (t *table) assignSlots() {
	for j := range t.slots {
		t.slots[j] = slot{index: -1}
	}
	for k := range t.fields {
		if f := &t.fields[k]; f.position >= 0 {
			plain := f.isNumber() && f.form.Plain() && !f.refused
			t.slots[f.position] = slot{int32(k), plain && t.slots[f.position].index < 0}
		}
	}
	t.direct, t.parsed, t.textual = nil, nil, nil
	for k := range t.fields {
		switch f := &t.fields[k]; {
		case f.position < 0 || f.role == kept:
		case t.slots[f.position].numeric:
			t.direct = append(t.direct, k)
		case f.isNumber():
			t.parsed = append(t.parsed, k)
		default:
			t.textual = append(t.textual, k)
		}
	}
	t.skims = t.Cluster == nil && len(t.parsed)+len(t.undecided)+len(t.kept) == 0 &&
		len(t.direct)+len(t.textual) > 0 &&
		!slices.ContainsFunc(t.textual, func(k int) bool { return t.fields[k].levels == nil || t.fields[k].Transform != "" })
}

// next also gives a column its kind at its first value. Every rank sees every row
// here, so they all agree.
func (t *table) next() error {
	if err := t.source.next(); err != nil || len(t.undecided) == 0 {
		return err
	}
	cells, err := t.source.cells()
	waiting := len(t.undecided)
	t.undecided = slices.DeleteFunc(t.undecided, func(k int) bool {
		f := &t.fields[k]
		if f.position >= len(cells) || t.notation.Missing(cells[f.position]) {
			return false
		}
		numeric := f.isNumber()
		t.classify(f, cells[f.position:f.position+1])
		if numeric && f.levels != nil && t.earlier+t.count > 0 && f.role == input {
			id := f.levels.id([]byte(cell.MissingLevel)) // the first, for the NaNs so far
			f.levels.counts[id] = t.earlier + t.count
		}
		return true
	})
	if len(t.undecided) < waiting {
		t.assignSlots()
	}
	return err
}

func (t *table) decode() error {
	if keep, err := t.scan(); err == nil && len(t.faults) > 0 {
		return t.diagnose()
	} else if !keep {
		return err
	}
	t.gather(t.values)
	for k := range t.kept {
		text := t.fields[t.inputs+roles+k].text
		t.kept[k].add(string(text))
		t.otherBytes += int64(len(text)) + stringBytes
	}
	return nil
}

// gather adds the values of the current row to those gathered.
func (t *table) gather(values []float64) {
	if t.schema == nil && (t.fill || t.Terms != nil) {
		t.observe(values)
	}
	t.x.add(values[:t.inputs]...)
	for role := range t.others {
		if t.fields[t.inputs+role].position >= 0 {
			t.others[role].add(values[t.inputs+role])
		}
	}
	t.count++
}

// scan finds the row's values, and reports whether to keep it. Its error is for a
// row that does not fit the table. What is wrong with a cell goes to the faults.
func (t *table) scan() (keep bool, err error) {
	t.gaps = t.gaps[:0]
	if !t.source.quick(t.slots, t.point, t.values, t.texts) {
		if err := t.splitRow(); err != nil {
			return false, err
		}
		t.parse(t.direct)
	} else if t.codes != nil {
		for _, k := range t.direct {
			if slices.Contains(t.codes, t.values[k]) {
				t.values[k], t.gaps = math.NaN(), append(t.gaps, k)
			}
		}
	}
	t.parse(t.parsed)
	t.findTexts()
	if len(t.gaps) > 0 && !t.settleGaps() {
		return false, nil // and it adds no level
	}
	t.encodeTexts()
	return true, nil
}

const (
	noPoint     = '0' // is never met after digits, so quick reads only whole numbers
	stringBytes = 16  // beside its text
)

func (t *table) splitRow() error {
	cells, err := t.source.cells()
	if err != nil {
		return err
	}
	if len(cells) < len(t.slots) || filled(cells) > len(t.slots) {
		return fmt.Errorf("%s: the table has %d columns, but this row has %d; check its quotes and separators, "+
			"or set Options.SkipLines or Separator", t.source.where(), len(t.slots), len(cells))
	}
	copy(t.texts, cells)
	if t.records == nil {
		return nil
	}
	return t.checkLineBreaks()
}

// parse reads the numbers of some fields from their texts.
func (t *table) parse(fields []int) {
	for _, k := range fields {
		f := &t.fields[k]
		if t.passOver(k) {
			continue
		}
		v, gap, err := t.notation.Value(t.texts[f.position], &f.form)
		t.values[k] = v
		if err != nil {
			t.blameCell(f, t.texts[f.position], err)
		} else if gap && f.Transform != sgd.IsMissing {
			t.gaps = append(t.gaps, k)
		}
	}
}

// passOver reports whether a field is at fault. It still looks for a gap there, so that one error tells of those too.
func (t *table) passOver(k int) bool {
	f := &t.fields[k]
	if f.refused && f.Transform != sgd.IsMissing && t.notation.Missing(t.texts[f.position]) {
		t.gaps = append(t.gaps, k)
	}
	return f.refused
}

var missingLevel = []byte(cell.MissingLevel)

// findTexts sets the text of each field that is not a number.
func (t *table) findTexts() {
	for _, k := range t.textual {
		f := &t.fields[k]
		f.text = t.texts[f.position]
		if f.levels == nil || t.passOver(k) {
			continue
		}
		if f.Transform != "" {
			part, err := t.notation.Part(f.text, &f.form)
			if err != nil {
				t.blameCell(f, f.text, err)
			}
			f.text = part
		}
		if f.levels.missing(f.text, &t.notation, t.MissingMarks) {
			f.text, t.gaps = missingLevel, append(t.gaps, k)
		}
	}
	for k := t.inputs + roles; k < len(t.fields); k++ {
		f := &t.fields[k]
		f.text = t.texts[f.position]
		if !utf8.Valid(f.text) && !f.refused {
			t.refuseCell(f, errNotUTF8(f.text))
		}
	}
}

// settleGaps reports whether a row with gaps is kept.
func (t *table) settleGaps() (keep bool) {
	keep = true
	for _, k := range t.gaps {
		switch f := &t.fields[k]; {
		case f.role == input && t.fill:
		case t.dropsGaps():
			t.note(&t.report.Dropped, f.Name)
			keep = false
		case t.training || f.role == input || f.role == offset:
			t.blameGap(f)
		default: // a row to predict needs no target or weight
			t.values[k], f.text = math.NaN(), nil
		}
	}
	for _, k := range t.gaps {
		if keep && k < t.inputs {
			t.note(&t.report.Filled, t.fields[k].Name)
		}
	}
	return keep
}

// encodeTexts finds the row's levels and words.
func (t *table) encodeTexts() {
	for _, k := range t.textual {
		switch f := &t.fields[k]; {
		case f.refused:
		case f.levels != nil && f.text != nil:
			t.values[k] = float64(t.level(f))
		case f.levels != nil:
		case utf8.Valid(f.text):
			cell.Hash(f.text, f.Buckets, t.entries.add)
			t.values[k] = float64(t.entries.endRow())
		default:
			t.refuseCell(f, errNotUTF8(f.text))
		}
	}
}

// level returns the id of the field's text.
func (t *table) level(f *field) int {
	if id := f.levels.find(f.text); id != unseen {
		f.levels.counts[id]++
		return id
	}
	if !utf8.Valid(f.text) {
		t.refuseCell(f, errNotUTF8(f.text))
		return unseen
	}
	id := f.levels.id(f.text)
	switch {
	case t.schema == nil:
		t.nameBytes += int64(len(f.text)) + stringBytes
		if err := f.levels.checkCount(id+1, math.MaxInt); err != nil { // the number of rows is not yet known
			t.refuseCell(f, err, t.ignoring(f)...)
		}
	case id == unseen && f.role == target:
		t.refuseCell(f, fmt.Errorf("the label %s is not one of the schema's %d; if it stands for none, put it in Options.MissingMarks",
			cell.Quote(f.text), len(f.Levels)))
	case id == unseen:
		t.note(&t.report.Unseen, f.Name)
	}
	return id
}
