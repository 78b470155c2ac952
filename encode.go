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

// Encode returns the X of rows of raw values, as a *sparse.CSR. A row's keys are
// the names of the columns, and others are ignored. For a LIBSVM file they are
// the indices of the features that are not zero.
func (s *Schema) Encode(rows ...map[string]string) (mat.Matrix, error) {
	e := encoder{Schema: s}
	return e.encode(rows...)
}

// An encoder follows a schema.
type encoder struct {
	*Schema
	x      sparse.Builder
	unseen []string // the columns that have had an unseen level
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
	return x, nil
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
	var others *cell.Names
	for i, j := 0, 0; i < len(e.Columns); i++ {
		c := &e.Columns[i]
		text, ok := row[c.Name]
		if !ok {
			if others == nil {
				others = e.otherKeys(row)
			}
			k := others.Find(c.Name)
			if k < 0 {
				return fmt.Errorf("the row has no value called %q", c.Name)
			}
			text = row[others.List[k]]
		}
		if err := e.add(j, c, cell.Trim([]byte(text))); err != nil {
			return err
		}
		j += c.Width()
	}
	return nil
}

// otherKeys returns the keys of row that are not the exact name of a column.
func (e *encoder) otherKeys(row map[string]string) *cell.Names {
	row = maps.Clone(row)
	for i := range e.Columns {
		delete(row, e.Columns[i].Name)
	}
	return cell.NewNames(slices.Collect(maps.Keys(row)))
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
	v, ok := cell.Number(text, '.')
	if !ok && e.DecimalComma {
		v, ok = cell.Number(text, ',')
	}
	if !ok {
		return fmt.Errorf("the value of %q is %s, which is not a finite number", name, cell.Quote(text))
	}
	e.x.Add(j, v)
	return nil
}
