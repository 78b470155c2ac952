package sgd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/cell"
	"github.com/sgd/sgd/sparse"
)

// A Schema says how a file's raw values became the columns of X and the values
// of Y. Package dataset makes one, a model keeps it, and new rows follow it.
type Schema struct {
	Columns []Column `json:"columns,omitempty"` // the inputs, in the order of X
	Target  string   `json:"target,omitempty"`  // the name of Y, if it has one
	// Labels are the names of the classes if the target is text: Y = k stands for Labels[k].
	Labels []string `json:"labels,omitempty"`
	// Weights and Offset name the columns that became those fields of Data.
	Weights string `json:"weights,omitempty"`
	Offset  string `json:"offset,omitempty"`

	// Fill is set if a missing number becomes its column's Mean, and a missing
	// category the level "(missing)". Otherwise both are errors.
	Fill bool `json:"fill,omitempty"`
	// DecimalComma is set if 1,5 is a number.
	DecimalComma bool `json:"decimal_comma,omitempty"`
	// Positions is the number of columns of a file with no header, which are
	// named "1", "2" and so on.
	Positions int `json:"positions,omitempty"`

	// Features is the width of a LIBSVM file, which has no Columns. Its features
	// are named by their indices, which count from FirstIndex.
	Features   int `json:"features,omitempty"`
	FirstIndex int `json:"first_index,omitempty"`
}

// A Column is one raw input, which becomes one or more columns of X.
type Column struct {
	Name string     `json:"name"`
	Kind ColumnKind `json:"kind,omitempty"`

	Mean      float64  `json:"mean,omitempty"`      // Numeric: what fills a gap
	Levels    []string `json:"levels,omitempty"`    // Categorical: the levels that have an indicator
	Reference string   `json:"reference,omitempty"` // Categorical: the level that has none, if any
	Buckets   int      `json:"buckets,omitempty"`   // Text: the number of columns
}

// ColumnKind is the way that a Column is encoded.
type ColumnKind string

const (
	// Numeric is one number, as it is.
	Numeric ColumnKind = ""
	// Categorical is a 0/1 indicator for each level. An unseen level sets none of them.
	Categorical ColumnKind = "categorical"
	// Text is the count of each lower-case word, hashed into buckets and scaled to length 1.
	Text ColumnKind = "text"
)

// Width returns the number of columns that c has in X.
func (c *Column) Width() int {
	switch c.Kind {
	case Categorical:
		return len(c.Levels)
	case Text:
		return c.Buckets
	}
	return 1
}

// Width returns the number of columns of X.
func (s *Schema) Width() int {
	width := s.Features
	for i := range s.Columns {
		width += s.Columns[i].Width()
	}
	return width
}

// Names returns the name of each column of X, such as "age", "job=nurse" or
// "message#17". It returns nil if s is nil or has only numbered features.
func (s *Schema) Names() []string {
	if s == nil {
		return nil
	}
	var names []string
	for _, c := range s.Columns {
		for k := range c.Width() {
			switch c.Kind {
			case Categorical:
				names = append(names, c.Name+"="+c.Levels[k])
			case Text:
				names = append(names, c.Name+"#"+strconv.Itoa(k))
			default:
				names = append(names, c.Name)
			}
		}
	}
	return names
}

// Label returns a value of Y as the file had it. s may be nil.
func (s *Schema) Label(y float64) string {
	if k := int(y); s != nil && float64(k) == y && k >= 0 && k < len(s.Labels) {
		return s.Labels[k]
	}
	return strconv.FormatFloat(y, 'f', -1, 64)
}

// Encode returns the X of rows of raw values, keyed by the names of the columns.
// Other keys are ignored.
func (s *Schema) Encode(rows ...map[string]string) (mat.Matrix, error) {
	x, _, err := s.encode(rows)
	if err != nil {
		return nil, err
	}
	return x, nil
}

// encode also returns the names of the columns that had an unseen level.
func (s *Schema) encode(rows []map[string]string) (x *sparse.CSR, unseen []string, err error) {
	if s == nil {
		return nil, nil, errors.New("sgd: there is no Schema to name the columns; data from package dataset have one")
	}
	var b sparse.Builder
	for i, row := range rows {
		if err = s.addFeatures(&b, row); err == nil {
			unseen, err = s.addColumns(&b, row, unseen)
		}
		if err != nil && len(rows) > 1 {
			err = fmt.Errorf("%w, in row %d (counted from 0)", err, i)
		}
		if err != nil {
			return nil, nil, err
		}
		b.EndRow()
	}
	x, err = b.Matrix(s.Width())
	return x, unseen, err
}

func (s *Schema) addFeatures(b *sparse.Builder, row map[string]string) error {
	if s.Features == 0 {
		return nil
	}
	for name, text := range row {
		index, err := strconv.Atoi(name)
		if err != nil || index < s.FirstIndex {
			return fmt.Errorf("sgd: the features are numbered from %d, so none is called %s", s.FirstIndex, cell.Quote(name))
		}
		v, err := s.number(name, text)
		if err != nil {
			return err
		}
		if j := index - s.FirstIndex; j < s.Features {
			b.Add(j, v)
		}
	}
	return nil
}

func (s *Schema) addColumns(b *sparse.Builder, row map[string]string, unseen []string) ([]string, error) {
	var keys *cell.Names
	j := 0
	for i := range s.Columns {
		c := &s.Columns[i]
		text, ok := row[c.Name]
		if !ok {
			if keys == nil {
				keys = cell.NewNames(slices.DeleteFunc(slices.Collect(maps.Keys(row)), s.has))
			}
			k := keys.Find(c.Name)
			if k < 0 {
				return nil, fmt.Errorf("sgd: the row has no value called %q", c.Name)
			}
			text = row[keys.List[k]]
		}
		level, found := c.level(text)
		switch missing := c.Kind != Text && !found && cell.Missing(cell.Trim([]byte(text))); {
		case missing && !s.Fill:
			return nil, fmt.Errorf("sgd: the value of %q is missing, and the training data had no gaps filled", c.Name)
		case c.Kind == Text && c.Buckets < 1:
			return nil, fmt.Errorf("sgd: the Text column %q needs a positive number of Buckets", c.Name)
		case c.Kind == Text:
			cell.Hash([]byte(text), c.Buckets, func(k int, v float64) { b.Add(j+k, v) })
		case c.Kind == Categorical:
			if missing {
				level, found = c.level(cell.MissingLevel)
			}
			if level >= 0 {
				b.Add(j+level, 1)
			} else if !found {
				unseen = append(unseen, c.Name)
			}
		case missing:
			b.Add(j, c.Mean)
		default:
			v, err := s.number(c.Name, text)
			if err != nil {
				return nil, err
			}
			b.Add(j, v)
		}
		j += c.Width()
	}
	return unseen, nil
}

func (s *Schema) has(name string) bool {
	return slices.ContainsFunc(s.Columns, func(c Column) bool { return c.Name == name })
}

func (s *Schema) number(name, text string) (float64, error) {
	trimmed := cell.Trim([]byte(text))
	v, ok := cell.Number(trimmed, '.')
	if !ok && s.DecimalComma {
		v, ok = cell.Number(trimmed, ',')
	}
	if !ok {
		return 0, fmt.Errorf("sgd: the value of %q is %s, which is not a finite number", name, cell.Quote(text))
	}
	return v, nil
}

// level returns the indicator that text sets, or -1, and whether c knows the level.
func (c *Column) level(text string) (k int, known bool) {
	if c.Kind != Categorical {
		return -1, false
	}
	text = cell.Level(text)
	k, sorted := slices.BinarySearch(c.Levels, text)
	if !sorted {
		k = slices.Index(c.Levels, text)
	}
	return k, k >= 0 || text != "" && text == c.Reference
}
