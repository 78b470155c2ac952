package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
)

// A field is a column of the file that is used.
type field struct {
	sgd.Column
	position  int  // in the file, from 0; -1 for a target, weight or offset that is absent
	undecided bool // it has held only gaps so far
	levels    *levels
	sum       float64 // of the numbers, and their count, where gaps are filled
	count     float64
}

// The fields of a table are its inputs and then these three.
const (
	target = iota
	weights
	offset
	roles
)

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

func (c columns) absent(name string) error {
	if c.header == nil {
		return fmt.Errorf("no column is called %q: the file has no header, so its columns are 1 to %d", name, c.width)
	}
	const mostShown = 40 // so that a wide file does not flood the message
	var shown []string
	for _, name := range c.names.List[:min(c.width, mostShown)] {
		shown = append(shown, cell.Quote(name))
	}
	if len(shown) < c.width {
		shown = append(shown, "…")
	}
	return fmt.Errorf("no column is called %q; the header has %s", name, strings.Join(shown, ", "))
}

// choose returns the fields that the options ask for, with their kinds.
func (c columns) choose(o *Options) ([]field, error) {
	var err error
	findAll := func(option string, names ...string) (positions []int) {
		for _, name := range names {
			j, e := c.find(name)
			if e != nil && err == nil {
				err = fmt.Errorf("in Options.%s, %w", option, e)
			}
			positions = append(positions, j)
		}
		return positions
	}
	others := [roles]int{-1, -1, -1}
	for role, name := range [roles]string{o.Target, o.Weights, o.Offset} {
		if name != "" {
			others[role] = findAll([...]string{"Target", "Weights", "Offset"}[role], name)[0]
		}
	}
	inputs, ignored := findAll("Columns", o.Columns...), findAll("Ignore", o.Ignore...)
	categorical, text := findAll("Categorical", o.Categorical...), findAll("Text", o.Text...)
	if err != nil {
		return nil, err
	}
	kinds, unwanted := make([]sgd.ColumnKind, c.width), make([]bool, c.width)
	for _, j := range categorical {
		kinds[j] = sgd.Categorical
	}
	for _, j := range text {
		if kinds[j] == sgd.Categorical {
			return nil, fmt.Errorf("column %q is in both Options.Categorical and Options.Text", c.names.List[j])
		}
		kinds[j] = sgd.Text
	}
	for _, j := range ignored {
		unwanted[j] = true
	}
	if inputs == nil {
		for j := range c.width {
			if unwanted[j] || slices.Contains(others[:], j) {
				continue
			}
			if c.header != nil && c.header[j] == "" {
				return nil, fmt.Errorf(`column %d has no name in the header; if it numbers the rows or is empty, put "%[1]d" `+
					"in Options.Ignore, and if the header is not the first line, set Options.SkipLines", j+1)
			}
			inputs = append(inputs, j)
		}
	}
	inputs = slices.DeleteFunc(inputs, func(j int) bool { return unwanted[j] })
	return c.fieldsAt(append(inputs, others[:]...), kinds, o.Buckets)
}

// fieldsAt returns the fields at those positions. The sample decides the kinds that are not declared.
func (c columns) fieldsAt(positions []int, declared []sgd.ColumnKind, buckets int) ([]field, error) {
	fields, taken := make([]field, len(positions)), make(map[string]int, len(positions))
	for k, j := range positions {
		f, role := &fields[k], k-(len(fields)-roles)
		f.position = j
		if j < 0 {
			continue
		}
		f.Name, f.Kind = c.names.List[j], declared[j]
		switch other, twice := taken[f.Name]; {
		case twice && other == j:
			return nil, fmt.Errorf("the options use column %q twice", f.Name)
		case twice:
			return nil, fmt.Errorf("columns %d and %d are both called %q; rename one, or put its position in Options.Ignore",
				other+1, j+1, f.Name)
		case f.Kind == sgd.Text && role >= target || f.Kind == sgd.Categorical && role > target:
			return nil, fmt.Errorf("column %q is not an input, so it cannot be %s", f.Name, f.Kind)
		case f.Kind == sgd.Text:
			f.Buckets = buckets
		case f.Kind == sgd.Categorical:
			f.levels = newLevels(true)
		case role <= target:
			if k := sortKinds(c.sample, j); len(k.words) > 0 && !k.numeric() {
				f.Kind, f.levels = sgd.Categorical, newLevels(false)
			} else {
				f.undecided = len(k.numbers)+len(k.words) == 0 && c.sample != nil
			}
		}
		taken[f.Name] = j
	}
	return fields, nil
}

// follow returns the fields that a schema asks for.
func (c columns) follow(s *sgd.Schema) ([]field, error) {
	if s.Features > 0 {
		return nil, errors.New("the schema is of a LIBSVM file, but this is a table")
	}
	names := c.names
	if s.Positions > 0 {
		names = newColumns(&layout{width: min(s.Positions, MaxColumns)}).names
		if c.width == s.Positions-1 && s.Target != "" { // the file lacks the target
			names = cell.NewNames(slices.DeleteFunc(names.List, func(name string) bool { return name == s.Target }))
		}
		if len(names.List) != c.width {
			return nil, fmt.Errorf("the file has %d columns, but the schema is of one with %d and no header", c.width, s.Positions)
		}
	}
	wanted := slices.Concat(s.Columns, []sgd.Column{{Name: s.Target, Levels: s.Labels}, {Name: s.Weights}, {Name: s.Offset}})
	fields, taken := make([]field, len(wanted)), make([]bool, c.width)
	for k, column := range wanted {
		f, role := &fields[k], k-len(s.Columns)
		f.Column, f.position = column, names.Find(column.Name)
		switch j := f.position; {
		case j == cell.Ambiguous:
			return nil, fmt.Errorf("more than one column is called %q", f.Name)
		case role < 0 && (j < 0 || taken[j]) || j < 0 && role == offset && f.Name != "":
			return nil, fmt.Errorf("the file does not fit the schema: %w", c.absent(f.Name))
		case j < 0 || taken[j]:
			f.position = -1
			continue
		case f.Kind == sgd.Text && (f.Buckets < 1 || f.Buckets > MaxIndex):
			return nil, fmt.Errorf("the schema's Text column %q has %d Buckets, outside [1, %d]", f.Name, f.Buckets, MaxIndex)
		case f.Kind == sgd.Categorical || role == target && len(s.Labels) > 0:
			f.Kind, f.levels = sgd.Categorical, newLevels(false)
			f.levels.settle(&f.Column)
		}
		taken[f.position] = true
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
