package sgd

import (
	"slices"
	"strconv"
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

// Sparse reports whether X is a *sparse.CSR and not a *mat.Dense. It is for LIBSVM,
// for Text, and for indicators of very many levels.
func (s *Schema) Sparse() bool {
	return s.Features > 0 || s.Width() > max(256, 8*len(s.Columns)) ||
		slices.ContainsFunc(s.Columns, func(c Column) bool { return c.Kind == Text })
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
