package cell

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/sparse"
)

// An Encoder turns rows of raw values by name into a matrix. Between Begin and End,
// each call fills the next columns of the row.
type Encoder struct {
	Names              iter.Seq[string] // of all the inputs
	Fill, DecimalComma bool
	Unseen             []string // gathers the inputs that have had an unseen level

	x         sparse.Builder
	column    int // the next one of x
	row       map[string]string
	otherKeys *Names // those of the row that are not the exact name of an input
}

// Begin starts a row.
func (e *Encoder) Begin(row map[string]string) { e.row, e.column, e.otherKeys = row, 0, nil }

// End ends the row, whose other values may still be read.
func (e *Encoder) End() { e.x.EndRow() }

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
	for name := range e.row {
		index, err := strconv.Atoi(name)
		if err != nil || index < first {
			return fmt.Errorf("the features are numbered from %d, so none is called %s", first, Quote(name))
		}
		if j := index - first; j < count {
			v, err := e.Number(name)
			if err != nil {
				return err
			}
			e.x.Add(j, v)
		}
	}
	return nil
}

// AddNumber adds one column. The mean fills a gap.
func (e *Encoder) AddNumber(name string, mean float64) error {
	text, err := e.text(name)
	if err != nil {
		return err
	}
	v := mean
	if Missing(text) {
		err = e.checkFill(name)
	} else {
		v, err = e.parse(name, text)
	}
	e.x.Add(e.column, v)
	e.column++
	return err
}

// AddLevel adds an indicator for each of the levels, which are in order.
func (e *Encoder) AddLevel(name string, levels []string, reference string) error {
	text, err := e.text(name)
	if err != nil {
		return err
	}
	level := Level(string(text))
	if Missing(text) && NewLevels(levels, reference).IsGap(text) {
		level, err = MissingLevel, e.checkFill(name)
	}
	k, found := slices.BinarySearch(levels, level)
	if !found && level != reference {
		k = NewLevels(levels, reference).Find(level)
		found = 0 <= k && k < len(levels)
	}
	if found {
		e.x.Add(e.column+k, 1)
	} else if k < 0 {
		e.Unseen = append(e.Unseen, name)
	}
	e.column += len(levels)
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
	Hash(text, buckets, func(k int, v float64) { e.x.Add(e.column+k, v) })
	e.column += buckets
	return nil
}

// Number returns a value of the row that has to be a number, and adds no column.
func (e *Encoder) Number(name string) (float64, error) {
	text, err := e.text(name)
	if err != nil {
		return 0, err
	}
	return e.parse(name, text)
}

// text returns the row's value of that name, trimmed.
func (e *Encoder) text(name string) ([]byte, error) {
	if text, ok := e.row[name]; ok {
		return Trim([]byte(text)), nil
	}
	if e.otherKeys == nil {
		others := maps.Clone(e.row)
		for input := range e.Names {
			delete(others, input)
		}
		e.otherKeys = NewNames(slices.Collect(maps.Keys(others)))
	}
	k := e.otherKeys.Find(name)
	if k < 0 {
		return nil, fmt.Errorf("the row has no value called %q", name)
	}
	return Trim([]byte(e.row[e.otherKeys.List[k]])), nil
}

func (e *Encoder) parse(name string, text []byte) (float64, error) {
	v, ok := Number(text, '.')
	if !ok && e.DecimalComma {
		v, ok = Number(text, ',')
	}
	if !ok {
		return 0, fmt.Errorf("the value of %q is %s, which is not a finite number", name, Quote(text))
	}
	return v, nil
}

func (e *Encoder) checkFill(name string) error {
	if !e.Fill {
		return fmt.Errorf("the value of %q is missing, and the model was not trained to fill gaps", name)
	}
	return nil
}
