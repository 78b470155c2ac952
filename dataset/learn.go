package dataset

import (
	"fmt"
	"slices"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/cell"
	matrix "github.com/sgd/sgd/internal/data/table"
)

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
