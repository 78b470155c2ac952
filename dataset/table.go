package dataset

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/cell"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// rows are the raw rows of a table.
type rows interface {
	// next moves to the next row, or returns io.EOF.
	next() error
	// quick puts the row's cells in their slots of values or texts. If the row
	// needs a closer look, it returns false.
	quick(slots []slot, point byte, values []float64, texts [][]byte) bool
	// cells returns the row as text.
	cells() ([][]byte, error)
	// where names the row for an error.
	where() string
}

// A slot says which field a column of the file is.
type slot struct {
	index   int32 // -1 if it is not used
	numeric bool
}

// A table decodes rows of named or numbered columns.
type table struct {
	rows
	options   *Options
	schema    *sgd.Schema
	fields    []field // the inputs, then the roles
	inputs    int
	slots     []slot // for each column of the file
	textual   []int  // the fields that are not numeric
	undecided []int  // those whose kind waits for their first value
	point     byte
	header    bool
	fill      bool

	// A row has one value for each field: a number, NaN for a gap to be filled, a
	// level's id, or the count of a Text column's entries.
	values  []float64
	texts   [][]byte
	x       pile[float64]
	words   sparseRows // of all Text columns, in the order of x
	others  [roles]pile[float64]
	count   int  // of the rows gathered
	started bool // some row has been
}

func newTable(r rows, l *layout, o *Options) (_ decoder, err error) {
	t := &table{rows: r, options: o, schema: o.Schema, header: l.header != nil}
	if o.Schema != nil {
		t.fields, err = newColumns(l).follow(o.Schema)
		t.fill = o.Schema.Fill && o.Missing != DropMissing
	} else {
		t.fields, err = newColumns(l).choose(o)
		t.fill = o.Missing == FillMissing
	}
	if err != nil {
		return nil, err
	}
	t.inputs = len(t.fields) - roles
	t.slots = slices.Repeat([]slot{{index: -1}}, l.width)
	t.values, t.texts = make([]float64, len(t.fields)), make([][]byte, len(t.fields))
	for k := range t.fields {
		f := &t.fields[k]
		if f.position < 0 {
			continue
		}
		numeric := f.levels == nil && f.Kind != sgd.Text
		t.slots[f.position] = slot{int32(k), numeric}
		if !numeric {
			t.textual = append(t.textual, k)
		}
		if f.undecided {
			t.undecided = append(t.undecided, k)
		}
	}
	if l.rows > 0 && o.Cluster == nil && t.plain() {
		t.x.last = make([]float64, 0, l.rows*t.inputs)
	}
	t.point = l.findPoint(t.slots, o)
	return t, nil
}

// next also gives a column its kind at its first value. Every rank sees every row
// here, so they all agree.
func (t *table) next() error {
	if err := t.rows.next(); err != nil || len(t.undecided) == 0 {
		return err
	}
	cells, err := t.cells()
	t.undecided = slices.DeleteFunc(t.undecided, func(k int) bool {
		f := &t.fields[k]
		if f.position >= len(cells) || cell.Missing(cells[f.position]) {
			return false
		}
		if text := cells[f.position]; !isNumber(text) && !formattedNumber.Match(text) {
			f.Kind, f.levels = sgd.Categorical, newLevels(false)
			t.slots[f.position].numeric = false
			t.textual = append(t.textual, k)
			if t.started && k < t.inputs {
				f.levels.id([]byte(cell.MissingLevel)) // takes the first id, for the NaNs so far
			}
		}
		return true
	})
	return err
}

func (t *table) decode() error {
	if !t.quick(t.slots, t.point, t.values, t.texts) {
		if err := t.parseCells(); err != nil {
			return err
		}
	}
	if err := t.encodeTexts(); err != nil {
		return err
	}
	if t.fill && t.schema == nil {
		for k, v := range t.values[:t.inputs] {
			if f := &t.fields[k]; !math.IsNaN(v) {
				f.sum += v
				f.count++
			}
		}
	}
	t.x.add(t.values[:t.inputs]...)
	for role := range t.others {
		if t.fields[t.inputs+role].position >= 0 {
			t.others[role].add(t.values[t.inputs+role])
		}
	}
	t.count++
	t.started = true
	return nil
}

// parseCells does what quick would not.
func (t *table) parseCells() (gap error) {
	cells, err := t.cells()
	if err != nil {
		return err
	}
	if len(cells) < len(t.slots) || filled(cells) > len(t.slots) {
		return fmt.Errorf("%s: the table has %d columns, but this row has %d; check its quotes and separators, "+
			"or set Options.SkipLines or Separator", t.where(), len(t.slots), len(cells))
	}
	for j, s := range t.slots {
		k := int(s.index)
		if k < 0 {
			continue
		}
		if !s.numeric {
			t.texts[k] = cells[j]
		} else if v, ok := cell.Number(cells[j], t.point); ok {
			t.values[k] = v
		} else if !cell.Missing(cells[j]) {
			return fmt.Errorf("%s: %w", t.at(k), t.notNumber(cells[j], k))
		} else {
			t.values[k] = math.NaN()
			if gap == nil {
				gap = t.gap(k)
			}
		}
	}
	return gap
}

// encodeTexts finds the row's levels and words. A row that is dropped adds no level.
func (t *table) encodeTexts() error {
	for _, k := range t.textual {
		if l := t.fields[k].levels; l != nil && l.missing(t.texts[k]) {
			if err := t.gap(k); err != nil {
				return err
			}
			t.texts[k] = []byte(cell.MissingLevel)
		}
	}
	for _, k := range t.textual {
		f, text := &t.fields[k], t.texts[k]
		if f.levels == nil {
			if !utf8.Valid(text) {
				return fmt.Errorf("%s: %w", t.at(k), errNotUTF8(text))
			}
			cell.Hash(norm.NFC.Bytes(text), f.Buckets, t.words.add)
			t.values[k] = float64(t.words.endRow())
			continue
		}
		id, err := f.levels.id(text)
		if err == nil && id == unseen && k >= t.inputs {
			err = fmt.Errorf("the label %s is not one of the schema's %d", cell.Quote(text), len(f.Levels))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.at(k), err)
		}
		t.values[k] = float64(id)
	}
	return nil
}

// gap returns the error for a gap in field k, or nil if it will be filled.
func (t *table) gap(k int) error {
	if t.fill && k < t.inputs {
		return nil
	}
	return &gapError{t.at(k)}
}

func (t *table) at(k int) string {
	if !t.header {
		return fmt.Sprintf("%s, column %d", t.where(), t.fields[k].position+1)
	}
	return fmt.Sprintf("%s, column %q", t.where(), t.fields[k].Name)
}

// notNumber says what is wrong with a cell of a numeric column.
func (t *table) notNumber(text []byte, k int) error {
	advice := "mend it"
	switch {
	case isNumber(text) && t.point == '.':
		advice = "set Options.Decimal to ',' if that is its decimal mark, or save the file without thousands separators"
	case isNumber(text):
		advice = "the file's other numbers have a decimal comma; save it without thousands separators, or set Options.Decimal"
	case formattedNumber.Match(text):
		advice = "save plain numbers, with no thousands separators, units or brackets and the sign in front, " +
			"or name the column in Options.Categorical"
	case t.schema != nil || k > t.inputs || bytes.HasPrefix(bytes.ToLower(bytes.TrimLeft(text, "+-")), []byte("inf")):
	case t.count == 0 && t.header:
		advice += ", or remove the line if it is a second row of the header, or name the column in Options.Categorical"
	default:
		advice += ", or name the column in Options.Categorical or Ignore"
	}
	return fmt.Errorf("%s is not a finite number; %s", cell.Quote(text), advice)
}

func (t *table) learn(group *cluster.Group, rows int) (*sgd.Schema, error) {
	if err := t.learnLevels(group, rows); err != nil {
		return nil, err
	}
	if t.fill {
		if err := t.learnMeans(group); err != nil {
			return nil, err
		}
	}
	others := t.fields[t.inputs:]
	t.schema = &sgd.Schema{
		Target: others[target].Name, Labels: others[target].Levels, Weights: others[weights].Name, Offset: others[offset].Name,
		Fill: t.fill, DecimalComma: t.point == ',',
	}
	t.schema.Columns = slices.Grow(t.schema.Columns, t.inputs)
	for _, f := range t.fields[:t.inputs] {
		t.schema.Columns = append(t.schema.Columns, f.Column)
	}
	if !t.header {
		t.schema.Positions = len(t.slots)
	}
	return t.schema, checkWidth(t.schema)
}

func (t *table) learnLevels(group *cluster.Group, rows int) error {
	for _, k := range t.textual {
		f := &t.fields[k]
		if f.levels == nil {
			continue
		}
		counts, err := f.levels.pool(group)
		if err != nil {
			return err
		}
		if f.Levels, err = f.levels.learn(counts, rows); err != nil {
			return fmt.Errorf("column %q: %w", f.Name, err)
		}
		if t.options.Reference && k < t.inputs {
			first := 0
			if len(f.Levels) > 1 && f.Levels[0] == cell.MissingLevel {
				first = 1
			}
			f.Reference = f.Levels[first]
			f.Levels = slices.Delete(f.Levels, first, first+1)
		}
		f.levels.settle(&f.Column)
	}
	return nil
}

func (t *table) learnMeans(group *cluster.Group) error {
	var totals []float64
	for _, f := range t.fields[:t.inputs] {
		totals = append(totals, f.sum, f.count)
	}
	if err := group.Sum(totals); err != nil {
		return err
	}
	for k := range t.inputs {
		if f := &t.fields[k]; f.Kind == sgd.Numeric {
			f.Mean = totals[2*k] / totals[2*k+1]
			if !matrix.Finite(f.Mean) {
				return fmt.Errorf("column %q has no mean to fill its gaps with; name it in Options.Ignore", f.Name)
			}
		}
	}
	return nil
}
