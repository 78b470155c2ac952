package cell

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/sparse"
)

// An Encoder turns rows of raw values by name into a matrix. Between Begin and End,
// each call fills the next columns of the row.
type Encoder struct {
	Names        iter.Seq[string] // of all the inputs
	Notation     Notation
	Units, Dates map[string]string
	Fill         bool
	Thousands    bool     // the training file parted them
	Unseen       []string // gathers the inputs that have had an unseen level
	Row          Row      // the current one

	x         sparse.Builder
	raw       map[string]string
	otherKeys *Names // those of the row that are not the exact name of an input
}

// Begin starts a row.
func (e *Encoder) Begin(raw map[string]string) {
	e.raw, e.otherKeys = raw, nil
	e.Row.Reset()
}

// End ends the row, whose other values may still be read.
func (e *Encoder) End() {
	for _, entry := range e.Row.Entries {
		e.x.Add(entry.Column, entry.Value)
	}
	e.x.EndRow()
}

// Matrix returns the rows, which have that many columns.
func (e *Encoder) Matrix(cols int, keepSparse bool) (mat.Matrix, error) {
	x, err := e.x.Matrix(cols)
	if err != nil {
		return nil, err
	}
	rows, _ := x.Dims()
	if keepSparse || rows == 0 || cols == 0 {
		return x, nil
	}
	dense := mat.NewDense(rows, cols, nil)
	for i := range rows {
		columns, values := x.Row(i)
		for k, j := range columns {
			dense.Set(i, int(j), values[k])
		}
	}
	return dense, nil
}

// AddFeatures adds count columns, whose names are numbers from first on.
func (e *Encoder) AddFeatures(first, count int) error {
	for name := range e.raw {
		index, err := strconv.Atoi(name)
		if err != nil || index < first {
			return fmt.Errorf("the features are numbered from %d, so none is called %s", first, Quote(name))
		}
		if j := index - first; j < count {
			v, err := e.Number(name, "")
			if err != nil {
				return err
			}
			e.x.Add(j, v)
		}
	}
	return nil
}

// AddNumber adds a number, with its spline if there are knots. The mean fills a gap.
func (e *Encoder) AddNumber(name, transform string, mean float64, knots []float64) error {
	v, err := e.value(name, transform)
	if math.IsNaN(v) {
		v, err = mean, e.checkFill(name)
	}
	e.Row.AddNumber(v, knots)
	return err
}

// AddLevel adds an indicator for each of the levels, which, like their counts, must not change
// afterwards. If there is an other level, it stands for all that are not listed.
func (e *Encoder) AddLevel(name, transform string, levels []string, counts []int, reference, other string) error {
	text, err := e.text(name)
	if err != nil {
		return err
	}
	if transform != "" {
		part, err := e.Notation.Part(text, &Form{Date: e.Dates[name], Transform: transform})
		if err != nil {
			return badValue(name, text, err)
		}
		text = part
	}
	known, level := shared(levels, reference, NewLevels), Level(string(text))
	if known.IsGap(text, &e.Notation) {
		level, err = MissingLevel, e.checkFill(name)
	}
	k := known.Find(level)
	if k < 0 && other != "" {
		k = known.Find(other)
	}
	switch {
	case Trained(k, counts) < 0:
		e.Unseen = append(e.Unseen, name)
		e.Row.AddShares(AverageLevel(levels, counts, reference), len(levels))
	case k == len(levels): // the reference
		e.Row.AddLevel(-1, len(levels))
	default:
		e.Row.AddLevel(k, len(levels))
	}
	return err
}

// AddWords adds a column for each bucket; see Hash.
func (e *Encoder) AddWords(name string, buckets int) error {
	text, err := e.text(name)
	if err != nil {
		return err
	}
	if buckets < 1 {
		return fmt.Errorf("the Text column %q needs a positive number of Buckets", name)
	}
	e.Row.Begin(buckets)
	Hash(text, buckets, e.Row.Set)
	return nil
}

// Number returns a value of the row that has to be a number, and adds no column.
func (e *Encoder) Number(name, transform string) (float64, error) {
	v, err := e.value(name, transform)
	if math.IsNaN(v) {
		return 0, fmt.Errorf("the value of %q is missing", name)
	}
	return v, err
}

// value returns the row's number of that name, or NaN for a gap. A decimal point is always
// understood, so 1.250 is in doubt if the training file's dots parted thousands.
func (e *Encoder) value(name, transform string) (float64, error) {
	text, err := e.text(name)
	if err != nil {
		return 0, err
	}
	form := Form{Unit: e.Units[name], Date: e.Dates[name], Transform: transform, Grouped: e.Thousands && e.Notation.Point == '.'}
	v, _, err := e.Notation.Value(text, &form)
	if err == ErrAmbiguous && e.Thousands {
		return 0, fmt.Errorf("%w; write it with a decimal comma, or with no mark", badValue(name, text, err))
	}
	if err != nil && err != ErrNoLogarithm && e.Notation.Point != '.' {
		v, _, err = (&Notation{Point: '.', Marks: e.Notation.Marks}).Value(text, &form)
	}
	if err != nil {
		return 0, badValue(name, text, err)
	}
	return v, nil
}

func badValue(name string, text []byte, why error) error {
	return fmt.Errorf("the value of %q is %s, which %w", name, Quote(text), why)
}

// text returns the row's value of that name, trimmed.
func (e *Encoder) text(name string) ([]byte, error) {
	if text, ok := e.raw[name]; ok {
		return Trim([]byte(text)), nil
	}
	if e.otherKeys == nil {
		others := maps.Clone(e.raw)
		for input := range e.Names {
			delete(others, input)
		}
		e.otherKeys = NewNames(slices.Collect(maps.Keys(others)))
	}
	k := e.otherKeys.Find(name)
	if k < 0 {
		return nil, fmt.Errorf("the row has no value called %q", name)
	}
	return Trim([]byte(e.raw[e.otherKeys.List[k]])), nil
}

func (e *Encoder) checkFill(name string) error {
	if !e.Fill {
		return fmt.Errorf("the value of %q is missing, and the model was not trained to fill gaps", name)
	}
	return nil
}
