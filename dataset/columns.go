package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
)

// A field is one use of a column of the file.
type field struct {
	sgd.Column
	role     int
	position int // in the file, from 0; -1 for an interaction, and for a target, weight or offset that is absent
	form     cell.Form
	levels   *levels
	text     []byte // in the current row, unless it is a number

	open    bool // its cells are to show how it is read
	number  bool // it has to be a number
	coded   bool // its numbers may as well be levels
	unnamed bool // it is an input by default, but the header has no name for it
	counter bool // it is an input by default, but may only number the rows
	repeats int  // the position, from 1, of an earlier column of the same name
	refused bool // it is at fault, and no longer read

	sum, count float64 // of its numbers
	spline     *quantiles
}

// The roles of fields. A table has its inputs, one each of the next three, and then those that are kept.
const (
	input = iota - 1
	target
	weights
	offset
	kept
	roles = kept
)

func (f *field) isNumber() bool {
	return f.position >= 0 && f.role != kept && (f.Kind == sgd.Numeric || f.Kind == sgd.Spline)
}

// columns finds a file's columns by name or by position.
type columns struct {
	*layout
	names *cell.Names
}

func newColumns(l *layout) columns {
	names := make([]string, l.width)
	copy(names, l.header)
	for j, name := range names {
		if name == "" {
			names[j] = strconv.Itoa(j + 1)
		}
	}
	return columns{l, cell.NewNames(names)}
}

func (c columns) find(name string) (int, error) {
	j := c.names.Find(normal(name))
	position, err := strconv.Atoi(name)
	switch {
	case j >= 0:
		return j, nil
	case j == cell.Ambiguous:
		return 0, fmt.Errorf("more than one column is called %q; rename one, or give its position", name)
	case err == nil && 0 < position && position <= c.width:
		return position - 1, nil
	case err == nil && -c.width <= position && position < 0:
		return c.width + position, nil
	case err == nil:
		return 0, fmt.Errorf("there is no column %d; positions run from 1 to %d, or from -1 at the end", position, c.width)
	}
	return 0, c.absent(name)
}

func (c columns) absent(names ...string) error {
	name := strconv.Quote(names[0])
	for _, other := range names[1:] {
		name += " or " + strconv.Quote(other)
	}
	if c.header == nil {
		return fmt.Errorf("no column is called %s: the file has no header, so its columns are 1 to %d", name, c.width)
	}
	var quoted []string
	for _, name := range c.names.List[:min(c.width, mostShown+1)] {
		quoted = append(quoted, cell.Quote(name))
	}
	return fmt.Errorf("no column is called %s; the header has %s", name, strings.Join(shown(quoted), ", "))
}

// field returns a use of the column at a position, or of none at -1.
func (c columns) field(position, role int) field {
	f := field{role: role, position: position, open: position >= 0 && role != kept, number: role == weights || role == offset}
	if position >= 0 {
		f.Name = c.names.List[position]
	}
	return f
}

// A finder finds the columns that options name, and keeps the first error.
type finder struct {
	columns
	err                        error
	categorical, numeric, text map[int]bool // the kinds that the options declare, by position
}

func (c *finder) all(option string, names ...string) (positions []int) {
	for _, name := range names {
		j, err := c.find(name)
		if err != nil && c.err == nil {
			c.err = fmt.Errorf("in Options.%s, %w", option, err)
		}
		positions = append(positions, j)
	}
	return positions
}

func (c *finder) set(option string, names []string) map[int]bool {
	set := map[int]bool{}
	for _, j := range c.all(option, names...) {
		set[j] = true
	}
	return set
}

func (c *finder) byPosition(option string, byName map[string]string) map[int]string {
	values := map[int]string{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values[c.all(option, name)[0]] = byName[name]
	}
	return values
}

// fields returns the fields that the options, or their schema, ask for.
func (c columns) fields(o *Options) (fields []field, err error) {
	if o.Schema == nil {
		fields, err = c.choose(o)
	} else if c, err = c.named(o.Schema); err == nil {
		fields, err = c.without(o.Ignore).follow(o.Schema)
	}
	if err != nil {
		return nil, err
	}
	find := &finder{columns: c}
	for _, j := range find.all("Keep", o.Keep...) {
		f := c.field(j, kept)
		if c.names.Find(f.Name) == cell.Ambiguous {
			return nil, fmt.Errorf("in Options.Keep, more than one column is called %q; rename one", f.Name)
		}
		if !slices.ContainsFunc(fields, func(f field) bool { return f.role == kept && f.position == j }) {
			fields = append(fields, f)
		}
	}
	units, dates := find.byPosition("Units", o.Units), find.byPosition("Dates", o.Dates)
	for k := range fields {
		f := &fields[k]
		if f.isNumber() || f.Transform != "" {
			f.form.Unit, f.form.Date = cmp.Or(units[f.position], f.form.Unit), cmp.Or(dates[f.position], f.form.Date)
			f.open = f.open && f.form.Plain()
			f.form.Transform = string(f.Transform)
		}
	}
	return fields, find.err
}

// choose returns the inputs, the target, the weights and the offset that the options ask for.
func (c columns) choose(o *Options) ([]field, error) {
	find := &finder{columns: c}
	others := []field{c.field(-1, target), c.field(-1, weights), c.field(-1, offset)}
	for k, name := range []string{o.Target, o.Weights, o.Offset, o.Exposure} {
		if role := min(k, offset); name != "" {
			others[role] = c.field(find.all([]string{"Target", "Weights", "Offset", "Exposure"}[k], name)[0], role)
		}
	}
	if o.Exposure != "" {
		others[offset].Transform = sgd.Log
	}
	positions, ignored, passed := find.all("Columns", o.Columns...), find.set("Ignore", o.Ignore), find.set("Keep", o.Keep)
	find.categorical, find.numeric = find.set("Categorical", o.Categorical), find.set("Numeric", o.Numeric)
	find.text = find.set("Text", o.Text)
	if find.err != nil {
		return nil, find.err
	}
	for j := range c.width {
		other := slices.ContainsFunc(others, func(f field) bool { return f.position == j })
		if len(o.Columns) == 0 && !other && (!passed[j] && (j >= c.rowNames || find.numeric[j]) || find.categorical[j]) {
			positions = append(positions, j)
		}
	}
	inputs := make([]field, 0, len(positions)+roles)
	for _, j := range positions {
		if !ignored[j] {
			f, asked := c.field(j, input), len(o.Columns) > 0 || find.categorical[j] || find.numeric[j]
			f.unnamed, f.counter = !asked && c.nameless(j), !asked && c.counter && j == c.rowNames
			inputs = append(inputs, f)
		}
	}
	err := find.declare(o.Buckets, inputs, others)
	for k := 0; k < len(o.Terms) && err == nil; k++ {
		if inputs, err = c.apply(o.Terms[k], inputs, o); err != nil {
			err = fmt.Errorf("in Options.Terms, %w", err)
		}
	}
	return append(inputs, others...), err
}

// declare gives the fields their declared kinds, and checks that no two have one name.
func (c *finder) declare(buckets int, lists ...[]field) error {
	taken := map[string]int{}
	for _, fields := range lists {
		for k := range fields {
			f := &fields[k]
			j := f.position
			switch other, twice := taken[f.Name]; {
			case j < 0:
				continue
			case twice && other == j:
				return fmt.Errorf("the options use column %q twice", f.Name)
			case twice:
				f.repeats = other + 1
			case c.categorical[j] && c.text[j] || c.numeric[j] && (c.categorical[j] || c.text[j]):
				return fmt.Errorf("column %q is in more than one of Options.Categorical, Numeric and Text", f.Name)
			case c.text[j]:
				f.Kind, f.Buckets, f.open = sgd.Text, buckets, false
			case c.categorical[j]:
				f.Kind, f.levels, f.open = sgd.Categorical, &levels{declared: true}, false
			case c.numeric[j]:
				f.number = true
			}
			if f.Kind == sgd.Text && f.role != input || f.Kind == sgd.Categorical && f.role > target {
				return fmt.Errorf("column %q is not an input, so it cannot be %s", f.Name, f.Kind)
			}
			taken[f.Name] = j
		}
	}
	return nil
}

// named returns the columns with the names that a schema knows them by.
func (c columns) named(s *sgd.Schema) (columns, error) {
	if s.Features > 0 {
		return c, errors.New("the schema is of a LIBSVM file, but this is a table")
	}
	if s.Positions <= 0 {
		return c, nil
	}
	names := newColumns(&layout{width: min(s.Positions, MaxColumns)}).names.List
	if c.width == s.Positions-1 { // the file lacks the target
		names = slices.DeleteFunc(names, func(name string) bool { return name == s.Target })
	}
	if len(names) != c.width {
		return c, fmt.Errorf("the file has %d columns, but the schema is of one with %d and no header", c.width, s.Positions)
	}
	return columns{c.layout, cell.NewNames(names)}, nil
}

// without takes its name from each ignored column that shares it with another.
func (c columns) without(ignored []string) columns {
	names := slices.Clone(c.names.List)
	for _, name := range ignored {
		if j, err := c.find(name); err == nil && c.names.Find(names[j]) == cell.Ambiguous {
			names[j] = strconv.Itoa(j + 1)
		}
	}
	return columns{c.layout, cell.NewNames(names)}
}

// follow returns the fields that a schema asks for.
func (c columns) follow(s *sgd.Schema) ([]field, error) {
	wanted := slices.Concat(s.Columns, []sgd.Column{{Name: s.Target, Levels: s.Labels}, {Name: s.Weights}, {Name: s.Offset}})
	if s.Exposure {
		wanted[len(s.Columns)+offset].Transform = sgd.Log
	}
	for _, name := range s.Keep {
		wanted = append(wanted, sgd.Column{Name: name})
	}
	fields, taken := make([]field, 0, len(wanted)), make([]string, c.width)
	var absent []string
	for k, column := range wanted {
		f := field{Column: column, role: min(max(k-len(s.Columns), input), kept), position: -1}
		f.form = cell.Form{Unit: s.Units[f.Name], Date: s.Dates[f.Name]}
		switch j := c.names.Find(f.Name); {
		case f.Kind == sgd.Interaction:
		case j == cell.Ambiguous:
			return nil, fmt.Errorf("more than one column is called %q", f.Name)
		case j >= 0 && cmp.Or(taken[j], f.Name) == f.Name:
			f.position, taken[j] = j, f.Name
		case f.role == kept:
			continue
		case (f.role == input || f.role == offset && f.Name != "") && len(absent) < mostShown && !slices.Contains(absent, f.Name):
			absent = append(absent, f.Name)
		}
		if f.Kind != sgd.Spline {
			f.Knots = nil
		}
		switch {
		case f.Kind == sgd.Text && (f.Buckets < 1 || f.Buckets > MaxIndex):
			return nil, fmt.Errorf("the schema's Text column %q has %d Buckets, outside [1, %d]", f.Name, f.Buckets, MaxIndex)
		case f.Kind == sgd.Categorical || f.role == target && len(s.Labels) > 0:
			f.Kind, f.levels = sgd.Categorical, &levels{}
			f.levels.settle(&f.Column)
		case !slices.Contains([]sgd.ColumnKind{sgd.Numeric, sgd.Spline, sgd.Text, sgd.Interaction}, f.Kind):
			return nil, fmt.Errorf("the schema's column %q has the unknown kind %q", f.Name, f.Kind)
		}
		fields = append(fields, f)
	}
	if absent != nil {
		return nil, fmt.Errorf("the file does not fit the schema: %w", c.absent(absent...))
	}
	return fields, checkWidth(s)
}

func checkWidth(s *sgd.Schema) error {
	width := 0
	for i := range s.Columns {
		width += s.Columns[i].Width()
		if width > MaxIndex { // checked as it grows, before it can overflow
			return fmt.Errorf("the indicators and buckets make more columns than the limit of %d", MaxIndex)
		}
	}
	return nil
}
