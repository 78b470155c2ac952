package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
)

// A Source gives rows of typed cells. They become the Data that a CSV file of the same rows does.
type Source interface {
	// Columns returns the names of the columns.
	Columns() []string
	// Next sets the cell of each column in the next row, or returns io.EOF.
	Next(row []Cell) error
	// Close is called once, when the reading ends.
	Close() error
}

// A Cell is one value of a Source. The zero Cell is missing.
type Cell struct {
	kind cellKind
	bits uint64
	text string
}

type cellKind byte

const (
	textCell cellKind = iota
	floatCell
	intCell
	unreadableCell // its text says why
)

// Float returns the cell of a number. NaN is missing.
func Float(v float64) Cell {
	if math.IsNaN(v) {
		return Cell{}
	}
	return Cell{kind: floatCell, bits: math.Float64bits(v)}
}

// Int returns the cell of a whole number. As a level or a kept ID it keeps all its digits.
func Int(v int64) Cell { return Cell{kind: intCell, bits: uint64(v)} }

// Uint is Int for an unsigned number.
func Uint(v uint64) Cell {
	if v > math.MaxInt64 {
		return String(strconv.FormatUint(v, 10))
	}
	return Int(int64(v))
}

// String returns a cell that is read as that text is in a file.
func String(text string) Cell { return Cell{text: text} }

// Bool returns the cell of the level "true" or "false".
func Bool(v bool) Cell { return String(strconv.FormatBool(v)) }

// Time returns the cell of a date and time. The zero time is missing.
func Time(t time.Time) Cell {
	if t.IsZero() {
		return Cell{}
	}
	if _, offset := t.Zone(); offset%60 != 0 { // the text has no room for the seconds of an old local time
		t = t.In(time.FixedZone("", offset-offset%60))
	}
	return String(t.Format(time.RFC3339Nano))
}

// Unreadable returns a cell that is an error if its column is used, such as one that holds a list.
func Unreadable(why string) Cell { return Cell{kind: unreadableCell, text: why} }

// appendTo appends the cell as a file would have it.
func (c Cell) appendTo(text []byte, point byte) []byte {
	switch c.kind {
	case floatCell:
		start := len(text)
		text = strconv.AppendFloat(text, math.Float64frombits(c.bits), 'f', -1, 64)
		if k := bytes.IndexByte(text[start:], '.'); k >= 0 {
			text[start+k] = point
		}
		return text
	case intCell:
		return strconv.AppendInt(text, int64(c.bits), 10)
	}
	return append(text, c.text...)
}

// FromSource is Open for typed rows. It closes the source.
func FromSource(source Source, options *Options) (sgd.Data, error) {
	return readAll(origin{rows: func() (Source, error) { return source, nil }}, options)
}

// SourceChunks is Chunks for typed rows. It calls open for each pass over them.
func SourceChunks(open func() (Source, error), rows int, options *Options) iter.Seq2[sgd.Data, error] {
	return chunks(origin{rows: open}, rows, options)
}

// typedRows are the rawRows of a Source.
type typedRows struct {
	source  Source
	table   *table
	ahead   [][]Cell // the sample's rows that are still to come
	err     error    // that ended the sample
	row     []Cell
	number  int      // of the row, from 1
	buffers [][]byte // for the text of each column
	texts   [][]byte
}

func openSource(source Source, o *request) (decoder, error) {
	names := source.Columns()
	l := &layout{width: len(names), header: make([]string, len(names))}
	if l.width == 0 || l.width > MaxColumns {
		return nil, fmt.Errorf("the rows have %d columns, outside [1, %d]", l.width, MaxColumns)
	}
	for j, name := range names {
		l.header[j] = normal(name)
	}
	r := &typedRows{source: source, buffers: make([][]byte, l.width), texts: make([][]byte, l.width)}
	for rows := 1; r.err == nil && !sampled(rows, rows*l.width, sampleRows); rows++ { // as if after a header
		row := make([]Cell, l.width)
		r.err = source.Next(row)
		if r.err == nil {
			texts := make([][]byte, l.width)
			for j, c := range row {
				texts[j] = cell.Trim(c.appendTo(nil, cmp.Or(byte(o.Decimal), '.')))
			}
			r.ahead, l.sample = append(r.ahead, row), append(l.sample, sampleRow{cells: texts})
		}
	}
	if r.ahead == nil && r.err != io.EOF {
		return nil, r.err
	}
	var err error
	r.table, err = newTable(r, l, o)
	return r.table, err
}

func (r *typedRows) where() string { return fmt.Sprintf("row %d", r.number) }

func (r *typedRows) next() error {
	r.number++
	if len(r.ahead) > 0 {
		r.row, r.ahead = r.ahead[0], r.ahead[1:]
		return nil
	}
	if r.err == nil {
		r.err = r.source.Next(r.row)
	}
	return r.err
}

// text returns the cell of a column as text.
func (r *typedRows) text(j int) []byte {
	r.buffers[j] = r.row[j].appendTo(r.buffers[j][:0], r.table.notation.Point)
	return cell.Trim(r.buffers[j])
}

func (r *typedRows) quick(slots []slot, _ byte, values []float64, texts [][]byte) bool {
	for j, s := range slots {
		switch c := &r.row[j]; {
		case s.index < 0:
		case c.kind == unreadableCell:
			return false
		case !s.numeric:
			texts[j] = r.text(j)
		case c.kind == intCell:
			values[s.index] = float64(int64(c.bits))
		case c.kind == floatCell && !math.IsInf(math.Float64frombits(c.bits), 0):
			values[s.index] = math.Float64frombits(c.bits)
		default:
			return false
		}
	}
	return true
}

func (r *typedRows) cells() ([][]byte, error) {
	for j, s := range r.table.slots {
		if s.index < 0 {
			continue
		}
		if f := &r.table.fields[s.index]; r.row[j].kind == unreadableCell && !f.refused {
			r.table.refuseCell(f, fmt.Errorf("it %s; name it in Options.Ignore", r.row[j].text), r.table.ignoring(f)...)
		}
		r.texts[j] = r.text(j)
	}
	return r.texts, nil
}
