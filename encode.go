package sgd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/data/cell"
	"github.com/sgd/sgd/sparse"
)

// Encode returns the X of rows of raw values. A row's keys are the names of the
// columns, and others are ignored. For a LIBSVM file they are
// the indices of the features that are not zero.
func (s *Schema) Encode(rows ...map[string]string) (mat.Matrix, error) {
	e := encoder{Schema: s}
	return e.encode(rows...)
}

// An encoder follows a schema.
type encoder struct {
	*Schema
	x         sparse.Builder
	otherKeys *cell.Names // the current row's keys that are not the exact name of a column
	unseen    []string    // the columns that have had an unseen level
}

func (e *encoder) encode(rows ...map[string]string) (mat.Matrix, error) {
	if e.Schema == nil {
		return nil, errors.New("sgd: there is no Schema to name the columns; data from package dataset have one")
	}
	add := e.addColumns
	if e.Features > 0 {
		add = e.addFeatures
	}
	for i, row := range rows {
		e.otherKeys = nil
		if err := add(row); err != nil && len(rows) > 1 {
			return nil, fmt.Errorf("sgd: row %d (counted from 0): %w", i, err)
		} else if err != nil {
			return nil, fmt.Errorf("sgd: %w", err)
		}
		e.x.EndRow()
	}
	x, err := e.x.Matrix(e.Width())
	if err != nil {
		return nil, err
	}
	if rows, cols := x.Dims(); e.Sparse() || rows == 0 || cols == 0 {
		return x, nil
	}
	dense := mat.NewDense(len(rows), e.Width(), nil)
	for i := range rows {
		indices, values := x.Row(i)
		for k, j := range indices {
			dense.Set(i, int(j), values[k])
		}
	}
	return dense, nil
}

func (e *encoder) addFeatures(row map[string]string) error {
	for name, text := range row {
		index, err := strconv.Atoi(name)
		if err != nil || index < e.FirstIndex {
			return fmt.Errorf("the features are numbered from %d, so none is called %s", e.FirstIndex, cell.Quote(name))
		}
		if j := index - e.FirstIndex; j < e.Features {
			if err := e.addNumber(j, name, cell.Trim([]byte(text))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *encoder) addColumns(row map[string]string) error {
	for i, j := 0, 0; i < len(e.Columns); i++ {
		c := &e.Columns[i]
		text, err := e.value(row, c.Name)
		if err == nil {
			err = e.add(j, c, text)
		}
		if err != nil {
			return err
		}
		j += c.Width()
	}
	return nil
}

// offset returns the offset of the row last encoded, or 0 if the schema has none.
func (e *encoder) offset(row map[string]string) (float64, error) {
	if e.Offset == "" {
		return 0, nil
	}
	text, err := e.value(row, e.Offset)
	if err != nil {
		return 0, err
	}
	return e.number(e.Offset, text)
}

// value returns the current row's text for a column.
func (e *encoder) value(row map[string]string, name string) ([]byte, error) {
	if text, ok := row[name]; ok {
		return cell.Trim([]byte(text)), nil
	}
	if e.otherKeys == nil {
		others := maps.Clone(row)
		for i := range e.Columns {
			delete(others, e.Columns[i].Name)
		}
		e.otherKeys = cell.NewNames(slices.Collect(maps.Keys(others)))
	}
	k := e.otherKeys.Find(name)
	if k < 0 {
		return nil, fmt.Errorf("the row has no value called %q", name)
	}
	return cell.Trim([]byte(row[e.otherKeys.List[k]])), nil
}

// add encodes a value of c into the columns of X from j on.
func (e *encoder) add(j int, c *Column, text []byte) error {
	switch {
	case c.Kind == Text && c.Buckets < 1:
		return fmt.Errorf("the Text column %q needs a positive number of Buckets", c.Name)
	case c.Kind == Text:
		cell.Hash(text, c.Buckets, func(k int, v float64) { e.x.Add(j+k, v) })
	case cell.Missing(text) && (len(text) == 0 || string(text) != c.Reference && !slices.Contains(c.Levels, string(text))):
		if !e.Fill {
			return fmt.Errorf("the value of %q is missing, and the model was not trained to fill gaps", c.Name)
		} else if c.Kind == Categorical {
			e.addLevel(j, c, cell.MissingLevel)
		} else {
			e.x.Add(j, c.Mean)
		}
	case c.Kind == Categorical:
		e.addLevel(j, c, cell.Level(string(text)))
	default:
		return e.addNumber(j, c.Name, text)
	}
	return nil
}

func (e *encoder) addLevel(j int, c *Column, level string) {
	k, found := slices.BinarySearch(c.Levels, level)
	if !found && level == c.Reference {
		return
	} else if !found {
		k = cell.NewLevels(c.Levels, c.Reference).Find(level)
	}
	if k < 0 {
		e.unseen = append(e.unseen, c.Name)
	} else if k < len(c.Levels) {
		e.x.Add(j+k, 1)
	}
}

func (e *encoder) addNumber(j int, name string, text []byte) error {
	v, err := e.number(name, text)
	e.x.Add(j, v)
	return err
}

func (e *encoder) number(name string, text []byte) (float64, error) {
	v, ok := cell.Number(text, '.')
	if !ok && e.DecimalComma {
		v, ok = cell.Number(text, ',')
	}
	if !ok {
		return 0, fmt.Errorf("the value of %q is %s, which is not a finite number", name, cell.Quote(text))
	}
	return v, nil
}
