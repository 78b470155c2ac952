package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/cell"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// observe adds the row's numbers to what the means and the knots are found from.
func (t *table) observe(values []float64) {
	for k, v := range values[:t.inputs] {
		if f := &t.fields[k]; !math.IsNaN(v) {
			f.sum += v
			f.count++
			if f.spline != nil {
				f.spline.add(t.seen-1, v)
			}
		}
	}
}

func (t *table) learn(rows int) error {
	t.blameEmpty()
	if err := t.learnLevels(t.group, rows); err != nil {
		return err
	}
	if err := t.learnNumbers(); err != nil {
		return err
	}
	if err := cmp.Or(t.faultsError(), t.nameProducts()); err != nil {
		return err
	}
	if err := t.group.Any(&t.notation.SawGroups); err != nil {
		return err
	}
	others := t.fields[t.inputs:]
	s := &sgd.Schema{
		Target: others[target].Name, Labels: others[target].Levels, Weights: others[weights].Name, Offset: others[offset].Name,
		Exposure: t.Exposure != "", Fill: t.fill, MissingMarks: t.notation.Marks,
		DecimalComma: t.notation.Point == ',', Thousands: t.notation.SawGroups,
	}
	s.Columns = slices.Grow(s.Columns, t.inputs)
	for k := range t.fields {
		f := &t.fields[k]
		if f.role == input {
			s.Columns = append(s.Columns, f.Column)
		} else if f.role == kept {
			s.Keep = append(s.Keep, f.Name)
		}
		if f.form.Unit != "" {
			put(&s.Units, f.Name, f.form.Unit)
		}
		if f.form.Date != "" {
			put(&s.Dates, f.Name, f.form.Date)
		}
	}
	if !t.header {
		s.Positions = len(t.slots)
	}
	t.schema = s
	return checkWidth(s)
}

// put sets an entry of a map that may be nil.
func put[T any](m *map[string]T, key string, value T) {
	if *m == nil {
		*m = map[string]T{}
	}
	(*m)[key] = value
}

// learnLevels settles the categorical columns, or finds them at fault. Its error is the group's.
func (t *table) learnLevels(group *cluster.Group, rows int) error {
	for _, k := range t.textual {
		f := &t.fields[k]
		if f.levels == nil || f.refused {
			continue
		}
		counts, err := f.levels.pool(group)
		if err != nil {
			return err
		}
		if marks := f.levels.lateMarks(counts); marks != nil {
			t.refuse(f, fmt.Sprintf("its levels are numbers but for %q, which looks like a gap; "+
				"put that in Options.MissingMarks", marks[0]))
			t.faults[faultKey{f.position, ofCells}].marks = marks
			continue
		}
		if counts, err = f.levels.learn(counts, rows); err != nil {
			fix := t.ignoring(f)
			if errors.Is(err, errSpelling) {
				fix = []setting{item("Categorical", t.key(f))}
			}
			t.refuse(f, err.Error(), fix...)
			continue
		}
		f.Levels, f.Other = f.levels.common(counts)
		if f.role == input && len(f.Levels) > 0 && (t.Reference || f.Reference != "") {
			t.chooseReference(f)
		}
		if f.role == input {
			f.Counts = countRows(&f.Column, counts)
		}
		f.levels.settle(&f.Column)
	}
	return nil
}

// chooseReference takes the level that was asked for out of the field's levels, or else the first real one.
func (t *table) chooseReference(f *field) {
	k := 0
	if f.Reference != "" {
		k = cell.NewLevels(f.Levels, "").Find(cell.Level(f.Reference))
	} else if len(f.Levels) > 1 && f.Levels[0] == cell.MissingLevel {
		k = 1
	}
	if k < 0 {
		t.refuse(f, fmt.Sprintf("the reference level %q is not among %q", f.Reference, f.Levels[:min(len(f.Levels), mostShown)]))
		return
	}
	f.Reference = f.Levels[k]
	f.Levels = slices.Delete(f.Levels, k, k+1)
}

// learnNumbers settles the means and the knots. Its error is the group's.
func (t *table) learnNumbers() (err error) {
	var totals []float64
	for k := range t.inputs {
		totals = append(totals, t.fields[k].sum, t.fields[k].count)
	}
	if err := t.group.Sum(totals); err != nil {
		return err
	}
	for k := range t.inputs {
		f := &t.fields[k]
		if f.isNumber() && t.fill {
			f.Mean = totals[2*k] / totals[2*k+1]
			if !matrix.Finite(f.Mean) {
				t.refuse(f, "it has no mean to fill its gaps with; name it in Options.Ignore", t.ignoring(f)...)
			}
		}
		if f.spline != nil {
			if f.Knots, err = f.spline.knots(t.group); err != nil {
				return err
			}
		}
	}
	return nil
}

// nameProducts names the columns of each interaction.
func (t *table) nameProducts() error {
	for k := range t.inputs {
		f := &t.fields[k]
		if f.Kind != sgd.Interaction {
			continue
		}
		for i, term := range f.Of {
			names := (&sgd.Schema{Columns: []sgd.Column{t.fields[term].Column}}).Names()
			if i == 0 {
				f.Levels = names
				continue
			}
			if int64(len(f.Levels))*int64(len(names)) > MaxColumns {
				return fmt.Errorf("the interaction %q has more columns than the limit of %d", f.Name, MaxColumns)
			}
			var products []string
			for _, before := range f.Levels {
				for _, name := range names {
					products = append(products, before+":"+name)
					t.nameBytes += int64(len(before)+len(name)) + stringBytes
				}
				if err := t.allow(t.sizeOfX()); err != nil {
					return err
				}
			}
			f.Levels = products
		}
	}
	return nil
}
