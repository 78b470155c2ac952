package dataset

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
)

// A Term changes an input, or adds one after the others. Terms apply in order.
// One that was added is known to later ones by its name, such as "month(date)".
type Term struct {
	columns []string
	change  func(f *field) error // to the one column's field
	adds    bool                 // that field is a new one
}

// Log replaces a number with its logarithm.
func Log(column string) Term { return transformed(column, sgd.Log) }

// Log1p replaces a number x, which may be 0, with log(1 + x).
func Log1p(column string) Term { return transformed(column, sgd.Log1p) }

func transformed(column string, how sgd.Transform) Term {
	return Term{columns: []string{column}, change: func(f *field) error {
		if f.Transform != "" {
			return fmt.Errorf("it is already %s", f.Term())
		}
		f.Transform = how
		return f.wantNumber()
	}}
}

// Spline replaces a number with a natural cubic spline of so many columns, from 2
// to 20. Its knots are at even quantiles, as for R's ns; ties may leave fewer.
func Spline(column string, columns int) Term {
	const most = 20 // truncated powers become too alike beyond
	return Term{columns: []string{column}, change: func(f *field) error {
		if columns < 2 || columns > most {
			return fmt.Errorf("a spline has from 2 to %d columns, not %d", most, columns)
		}
		err := f.wantNumber()
		f.Kind, f.spline = sgd.Spline, &quantiles{parts: columns, least: math.Inf(1), most: math.Inf(-1)}
		return err
	}}
}

// Pool makes a column categorical, and joins the levels of fewer than so many rows
// in the level "(other)". If there is one, it also takes the levels that come later.
func Pool(column string, leastRows int) Term {
	return Term{columns: []string{column}, change: func(f *field) error {
		if leastRows < 1 {
			return fmt.Errorf("a level cannot need %d rows", leastRows)
		}
		err := f.wantLevels()
		if err == nil {
			f.levels.leastRows = leastRows
		}
		return err
	}}
}

// ReferenceLevel makes a column categorical, and leaves out the indicator of that level.
func ReferenceLevel(column, level string) Term {
	return Term{columns: []string{column}, change: func(f *field) error {
		if level == "" {
			return errors.New("its reference level is empty")
		}
		f.Reference = level
		return f.wantLevels()
	}}
}

// DatePart adds sgd.Year, Month, Weekday or Hour as a category. The date itself stays an input, unless it is ignored.
func DatePart(column string, part sgd.Transform) Term {
	return Term{columns: []string{column}, adds: true, change: func(f *field) error {
		if !slices.Contains([]sgd.Transform{sgd.Year, sgd.Month, sgd.Weekday, sgd.Hour}, part) {
			return fmt.Errorf("a date has no part called %q", part)
		}
		f.Kind, f.Transform, f.levels = sgd.Categorical, part, &levels{declared: true}
		return nil
	}}
}

// MissingIndicator adds a column that is 1 where a number is missing. It needs FillMissing.
func MissingIndicator(column string) Term {
	term := transformed(column, sgd.IsMissing)
	term.adds = true
	return term
}

// Copy adds a number a second time, under the same name. It gives a spatial model a linear trend in a coordinate,
// as Geostat.Coordinates takes one of the two. A later term, such as a Spline, changes only the first.
func Copy(column string) Term {
	return Term{columns: []string{column}, adds: true, change: (*field).wantNumber}
}

// Interaction adds the products of the columns of two inputs or more, as earlier terms left them.
func Interaction(columns ...string) Term { return Term{columns: slices.Clone(columns)} }

func (f *field) wantNumber() error {
	if !f.isNumber() {
		return fmt.Errorf("it is %s, and not a number", f.Kind)
	}
	f.number = true
	return nil
}

func (f *field) wantLevels() error {
	if f.levels == nil && (f.number || f.Kind != sgd.Numeric) {
		return errors.New("other options say that it has no levels")
	}
	if f.levels == nil {
		f.Kind, f.levels, f.open = sgd.Categorical, &levels{sure: true}, false
	}
	return nil
}

// apply returns the inputs with one more term.
func (c columns) apply(term Term, inputs []field, o *Options) ([]field, error) {
	var of []int
	var names []string
	for _, name := range term.columns {
		k, err := c.findInput(name, inputs)
		if term.adds {
			if k, err = c.find(name); err == nil {
				inputs, k = append(inputs, c.field(k, input)), len(inputs)
			}
		}
		if err != nil {
			return nil, err
		}
		of, names = append(of, k), append(names, inputs[k].Term())
	}
	if term.change == nil {
		if len(of) < 2 || slices.ContainsFunc(of, func(k int) bool { return inputs[k].Kind == sgd.Text }) {
			return nil, fmt.Errorf("an interaction takes two inputs or more, and no Text, not %q", names)
		}
		product := sgd.Column{Name: strings.Join(names, ":"), Kind: sgd.Interaction, Of: of}
		return append(inputs, field{Column: product, position: -1, role: input}), nil
	}
	f := &inputs[of[0]]
	if err := term.change(f); err != nil {
		return nil, fmt.Errorf("column %q: %w", f.Name, err)
	}
	if f.Transform == sgd.IsMissing && o.Missing != FillMissing {
		return nil, fmt.Errorf("the MissingIndicator of %q needs Options.Missing to be FillMissing", f.Name)
	}
	return inputs, nil
}

// findInput returns the index of a term by its own name, or of the first that reads a column.
func (c columns) findInput(name string, inputs []field) (int, error) {
	if k := slices.IndexFunc(inputs, func(f field) bool { return f.Term() == name }); k >= 0 {
		return k, nil
	}
	j, err := c.find(name)
	k := slices.IndexFunc(inputs, func(f field) bool { return f.position == j })
	if err == nil && k < 0 {
		err = fmt.Errorf("column %q is not an input", name)
	}
	return k, err
}

// quantiles finds a spline's knots from a bounded sample. Whether a row is in it
// depends on its number alone, so chunks and clusters get the same knots.
type quantiles struct {
	parts       int
	least, most float64
	halvings    float64   // the sample has the rows that would outlast so many
	sample      []float64 // for each, the halvings that it outlasts and its value
}

func (q *quantiles) add(row int, v float64) {
	q.least, q.most = min(q.least, v), max(q.most, v)
	q.keep(float64(bits.TrailingZeros64(rand.NewPCG(uint64(row), uint64(row)).Uint64())), v)
}

func (q *quantiles) keep(outlasts, v float64) {
	const mostRows = 1 << 15 // put a quantile within a percentile
	if outlasts >= q.halvings {
		q.sample = append(q.sample, outlasts, v)
	}
	if len(q.sample) > 2*mostRows {
		all := q.sample
		q.sample = nil
		q.halvings++
		q.keepAll(all)
	}
}

func (q *quantiles) keepAll(sample []float64) {
	for pair := range slices.Chunk(sample, 2) {
		q.keep(pair[0], pair[1])
	}
}

// knots returns the distinct quantiles of all ranks' rows, from the least value to the greatest.
func (q *quantiles) knots(group *cluster.Group) ([]float64, error) {
	ranks, err := group.Gather(append([]float64{q.least, q.most, q.halvings}, q.sample...))
	q.sample = nil
	for _, rank := range ranks {
		q.least, q.most, q.halvings = min(q.least, rank[0]), max(q.most, rank[1]), max(q.halvings, rank[2])
	}
	for _, rank := range ranks {
		q.keepAll(rank[3:])
	}
	var values []float64
	for pair := range slices.Chunk(q.sample, 2) {
		values = append(values, pair[1])
	}
	if err != nil || values == nil {
		return nil, err
	}
	slices.Sort(values)
	knots := []float64{q.least}
	for k := 1; k < q.parts; k++ {
		i, share := math.Modf(float64(k) * float64(len(values)-1) / float64(q.parts))
		low, high := values[int(i)], values[min(int(i)+1, len(values)-1)]
		knots = append(knots, low+share*(high-low))
	}
	return slices.Compact(append(knots, q.most)), nil
}
