package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/data/cell"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/model/mlp"
)

// A Schema says how a file's raw values became the columns of X and the values
// of Y. Package dataset makes one, a model keeps it, and new rows follow it.
// Its lists of levels and counts must not change once it is in use.
type Schema struct {
	Columns []Column `json:"columns,omitempty"` // the terms, in the order of X
	Target  string   `json:"target,omitempty"`  // the name of Y, if it has one
	// Labels are the names of the classes if the target is text: Y = k stands for Labels[k].
	Labels []string `json:"labels,omitempty"`
	// Weights and Offset name the columns that became those fields of Data.
	Weights string `json:"weights,omitempty"`
	Offset  string `json:"offset,omitempty"`
	// Exposure is set if the offset is the logarithm of its column.
	Exposure bool `json:"exposure,omitempty"`
	// Keep names the columns that pass through to Data.Kept, where a file has them.
	Keep []string `json:"keep,omitempty"`

	// Fill is set if a missing number becomes its column's Mean, and a missing
	// category the level "(missing)". Otherwise both are errors.
	Fill bool `json:"fill,omitempty"`
	// MissingMarks stand for a gap, as do an empty cell, NA, N/A, NaN, null and ?.
	MissingMarks []string `json:"missing_marks,omitempty"`
	// DecimalComma is set if 1,5 is a number, and Thousands if the other mark parts its thousands.
	DecimalComma bool `json:"decimal_comma,omitempty"`
	Thousands    bool `json:"thousands,omitempty"`
	// Units are what stands beside the numbers of a column, by its name, such as "$" or "kg". "%" divides by 100.
	Units map[string]string `json:"units,omitempty"`
	// Dates are the layouts, as in package time, of the columns of dates and times. These become days since 1970.
	Dates map[string]string `json:"dates,omitempty"`
	// Positions is the number of columns of a file with no header, which are
	// named "1", "2" and so on.
	Positions int `json:"positions,omitempty"`

	// Features is the width of a LIBSVM file, which has no Columns. Its features
	// are named by their indices, which count from FirstIndex.
	Features   int `json:"features,omitempty"`
	FirstIndex int `json:"first_index,omitempty"`
}

// A Column is one term: a raw input or something made from it, which has Width adjacent columns of X.
type Column struct {
	Name      string     `json:"name"` // of the raw input, which several terms may share
	Kind      ColumnKind `json:"kind,omitempty"`
	Transform Transform  `json:"transform,omitempty"`

	Mean      float64   `json:"mean,omitempty"`      // Numeric and Spline: what fills a gap, after the Transform
	Knots     []float64 `json:"knots,omitempty"`     // Spline: ascending
	Levels    []string  `json:"levels,omitempty"`    // Categorical: those that have an indicator; Interaction: its columns' names
	Reference string    `json:"reference,omitempty"` // Categorical: the level that has none, if any
	Other     string    `json:"other,omitempty"`     // Categorical: the level of every value that is not listed, if any
	Buckets   int       `json:"buckets,omitempty"`   // Text: the number of columns
	Of        []int     `json:"of,omitempty"`        // Interaction: the indices of earlier Columns

	// Counts are the training rows of each of a Categorical's Levels, and then of any Reference. A level that is not
	// listed, or has no rows, is unseen: its indicators are the levels' shares of the rows, or zeros if there are no Counts.
	// Past 256 levels X holds a sample of the shares, for which linear models and fields put all of them.
	Counts []int `json:"counts,omitempty"`
}

// A Transform is applied to a raw value before it is encoded.
type Transform string

const (
	Log       Transform = "log"
	Log1p     Transform = "log1p"   // log(1 + x)
	IsMissing Transform = "missing" // 1 for a gap, and else 0

	// The parts of a date are Categorical, and go by the clock that it was written in.
	Year    Transform = "year"
	Month   Transform = "month"   // 1 to 12
	Weekday Transform = "weekday" // 1 for Monday to 7
	Hour    Transform = "hour"
)

// ColumnKind is the way that a Column is encoded.
type ColumnKind string

const (
	// Numeric is one number, as it is.
	Numeric ColumnKind = ""
	// Categorical is a 0/1 indicator for each level. An unseen level is their average; see Column.Counts.
	Categorical ColumnKind = "categorical"
	// Text is the count of each lower-case word, hashed into buckets and scaled to length 1.
	Text ColumnKind = "text"
	// Spline is a number and then the other functions of a natural cubic spline: one column fewer than its knots.
	Spline ColumnKind = "spline"
	// Interaction is each product of one column from each of some other terms.
	Interaction ColumnKind = "interaction"
)

// String returns the kind's name.
func (k ColumnKind) String() string { return cmp.Or(string(k), "numeric") }

// Width returns the number of columns that c has in X.
func (c *Column) Width() int {
	switch c.Kind {
	case Categorical, Interaction:
		return len(c.Levels)
	case Spline:
		return max(len(c.Knots)-1, 1)
	case Text:
		return c.Buckets
	}
	return 1
}

// Term returns the name with its Transform, such as "log(income)".
func (c *Column) Term() string {
	if c.Transform == "" {
		return c.Name
	}
	return string(c.Transform) + "(" + c.Name + ")"
}

// Width returns the number of columns of X.
func (s *Schema) Width() int {
	if s == nil {
		return 0
	}
	width := s.Features
	for i := range s.Columns {
		width += s.Columns[i].Width()
	}
	return width
}

// Sparse reports whether X is a *sparse.CSR and not a *mat.Dense. It is for LIBSVM,
// for Text, and for indicators of very many levels.
func (s *Schema) Sparse() bool {
	const denseWidth, densePerInput = 256, 8 // columns; within either, the zeros are few enough to store
	return s.Features > 0 || s.Width() > max(denseWidth, densePerInput*len(s.Columns)) ||
		slices.ContainsFunc(s.Columns, func(c Column) bool { return c.Kind == Text })
}

// Names returns the name of each column of X, such as "age", "job=nurse", "log(income)"
// or "message#17". It returns nil if s is nil or has only numbered features.
func (s *Schema) Names() []string {
	if s == nil {
		return nil
	}
	var names []string
	for _, c := range s.Columns {
		for k := range c.Width() {
			switch c.Kind {
			case Categorical:
				names = append(names, c.Term()+"="+c.Levels[k])
			case Interaction:
				names = append(names, c.Levels[k])
			case Text, Spline:
				names = append(names, c.Term()+"#"+strconv.Itoa(k))
			default:
				names = append(names, c.Term())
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

// Encode returns the X of rows of raw values. A row's keys are the names of the
// columns, and others are ignored. For a LIBSVM file they are
// the indices of the features that are not zero.
func (s *Schema) Encode(rows ...map[string]string) (mat.Matrix, error) {
	return s.encode(&cell.Encoder{}, rows...)
}

// encode leaves the new encoder e at the last of the rows.
func (s *Schema) encode(e *cell.Encoder, rows ...map[string]string) (mat.Matrix, error) {
	if s == nil {
		return nil, errors.New("sgd: there is no Schema to name the columns; data from package dataset have one")
	}
	e.Names, e.Fill, e.Thousands, e.Units, e.Dates = s.inputNames, s.Fill, s.Thousands, s.Units, s.Dates
	e.Notation = cell.Notation{Point: '.', Marks: s.MissingMarks}
	if s.DecimalComma {
		e.Notation.Point = ','
	}
	for i, row := range rows {
		switch err := s.encodeRow(e, row); {
		case err != nil && len(rows) > 1:
			return nil, fmt.Errorf("sgd: row %d (counted from 0): %w", i, err)
		case err != nil:
			return nil, fmt.Errorf("sgd: %w", err)
		}
	}
	return e.Matrix(s.Width(), s.Sparse())
}

func (s *Schema) encodeRow(e *cell.Encoder, row map[string]string) (err error) {
	e.Begin(row)
	defer e.End()
	if s.Features > 0 {
		return e.AddFeatures(s.FirstIndex, s.Features)
	}
	for i := 0; i < len(s.Columns) && err == nil; i++ {
		switch c := &s.Columns[i]; c.Kind {
		case Categorical:
			err = e.AddLevel(c.Name, string(c.Transform), c.Levels, c.Counts, c.Reference, c.Other)
		case Text:
			err = e.AddWords(c.Name, c.Buckets)
		case Interaction:
			err = e.Row.AddProduct(c.Of, c.Width())
		case Spline:
			err = e.AddNumber(c.Name, string(c.Transform), c.Mean, c.Knots)
		default:
			err = e.AddNumber(c.Name, string(c.Transform), c.Mean, nil)
		}
	}
	return err
}

// averages returns what makes an unseen level exact in an X of that width. s may be nil.
func (s *Schema) averages(width int) *cell.Averages {
	if s == nil {
		return nil
	}
	return cell.AveragesOf(s.Columns, width, func(c *Column) cell.Term {
		return cell.Term{Width: c.Width(), Of: c.Of, Levels: c.Levels, Counts: c.Counts, Reference: c.Reference}
	})
}

func (s *Schema) inputNames(yield func(string) bool) {
	for i := range s.Columns {
		if !yield(s.Columns[i].Name) {
			return
		}
	}
}

// A Prediction is a model's answer for one row of raw values.
type Prediction struct {
	Value float64 `json:"value"` // what Predict gives
	// Variance is that of a field at the site. Other models have none.
	Variance float64 `json:"variance,omitempty"`
	// Label is a classifier's class, as the training file had it.
	Label string `json:"label,omitempty"`
	// Probabilities are by label. Only logistic models and networks have them.
	Probabilities map[string]float64 `json:"probabilities,omitempty"`
	// Unseen names the columns whose level the training data did not have, and
	// which therefore count as the average level.
	Unseen []string `json:"unseen,omitempty"`
}

// PredictRaw predicts from a row of raw values by name, which the model's Schema
// encodes as it did the training file. If that had an offset, so must the row.
func (m *LinearModel) PredictRaw(row map[string]string) (Prediction, error) {
	data, unseen, err := m.Schema.rawRow(row, m.HasOffset)
	if err != nil {
		return Prediction{}, err
	}
	scores, err := m.offsetScores(data)
	if err != nil {
		return Prediction{}, err
	}
	z := scores.RawRowView(0)
	var probabilities []float64
	if m.Link == LogitLink {
		probabilities = make([]float64, len(m.Classes))
		class.Probabilities(probabilities, z)
	}
	return m.Schema.prediction(m.response(z), m.Classes, probabilities, unseen), nil
}

// PredictRaw is [LinearModel.PredictRaw].
func (m *NetworkModel) PredictRaw(row map[string]string) (Prediction, error) {
	data, unseen, err := m.Schema.rawRow(row, m.HasOffset)
	if err != nil {
		return Prediction{}, err
	}
	values, err := m.PredictData(data)
	var probabilities []float64
	if err == nil && len(m.Classes) > 0 {
		probabilities, err = m.predict(data, mlp.Answer{Probabilities: true})
	}
	if err != nil {
		return Prediction{}, err
	}
	return m.Schema.prediction(values[0], m.Classes, probabilities, unseen), nil
}

// PredictRaw is [LinearModel.PredictRaw], for a fit that named its Coordinates.
func (m *GeostatModel) PredictRaw(row map[string]string) (Prediction, error) {
	var e cell.Encoder
	x, err := m.Schema.encode(&e, row)
	if err != nil {
		return Prediction{}, err
	}
	place := 0
	for _, c := range m.Schema.Columns {
		if c.Kind == Numeric && slices.Contains(m.SiteColumns, place) { // no mean can stand in for a coordinate
			if _, err := e.Number(c.Name, string(c.Transform)); err != nil {
				return Prediction{}, fmt.Errorf("sgd: %w", err)
			}
		}
		place += c.Width()
	}
	mean, variance, err := m.PredictData(Data{X: x})
	if err != nil {
		return Prediction{}, err
	}
	return Prediction{Value: mean[0], Variance: variance[0], Unseen: e.Unseen}, nil
}

// rawRow returns a row of raw values as data, and its columns with an unseen level.
func (s *Schema) rawRow(row map[string]string, hasOffset bool) (data Data, unseen []string, err error) {
	var e cell.Encoder
	if data.X, err = s.encode(&e, row); err != nil {
		return data, nil, err
	}
	if s.namesOffset() {
		var transform Transform
		if s.Exposure {
			transform = Log
		}
		offset, err := e.Number(s.Offset, string(transform))
		if err != nil {
			return data, nil, fmt.Errorf("sgd: %w", err)
		}
		data.Offset = []float64{offset}
	} else if hasOffset {
		return data, nil, errNeedsOffset
	}
	return data, e.Unseen, nil
}

func (s *Schema) prediction(value float64, classes, probabilities []float64, unseen []string) Prediction {
	p := Prediction{Value: value, Unseen: unseen}
	if len(classes) > 0 {
		p.Label = s.Label(value)
	}
	if probabilities != nil {
		p.Probabilities = make(map[string]float64, len(classes))
		for k, y := range classes {
			p.Probabilities[s.Label(y)] = probabilities[k]
		}
	}
	return p
}
