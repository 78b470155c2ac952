// Package input checks a model's rows, and agrees on their shape with the other ranks.
package input

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/table"
)

// Data are an sgd.Data, with X by rows.
type Data struct {
	X                           table.Table
	Y, Weights, Offset, Classes []float64
	SchemaWidth                 int         // 0 if no schema names the columns
	Labels                      []string    // that Y stands for, if the target is text
	Responses                   table.Table // if there are several; Y is then the first
}

// ErrNoRows is the error for data that are empty on all ranks.
var ErrNoRows = errors.New("sgd: the data have no rows")

// Check checks all but the values of X, which a model may do during its first pass
// with Table.CheckFinite. X may be nil unless needX is set. There may be no rows.
func (d *Data) Check(needX bool) error {
	switch rows, n := d.X.Rows, len(d.Y); {
	case d.Y == nil && rows > 0:
		return errors.New("sgd: Data.Y is nil; when reading a file, name the response in dataset.Options.Target")
	case rows == 0 && n > 0 && needX:
		return errors.New("sgd: Data.X is nil or empty")
	case rows != n && rows > 0:
		return fmt.Errorf("sgd: Data.X has %d rows, but Data.Y has %d values", rows, n)
	case rows > 0 && d.SchemaWidth > 0 && d.SchemaWidth != d.X.Cols:
		return fmt.Errorf("sgd: Data.X has %d columns, but Data.Schema has %d; add columns with dataset.Options.Terms, "+
			"or set Data.Schema to nil", d.X.Cols, d.SchemaWidth)
	}
	for _, column := range []struct {
		name   string
		values []float64
	}{{"Y", d.Y}, {"Weights", d.Weights}, {"Offset", d.Offset}} {
		if column.values != nil && len(column.values) != len(d.Y) {
			return fmt.Errorf("sgd: Data.%s has %d values for %d rows", column.name, len(column.values), len(d.Y))
		}
		if i := table.FirstNonFinite(column.values); i >= 0 {
			return fmt.Errorf("sgd: Data.%s has %v in row %d (counted from 0)", column.name, column.values[i], i)
		}
	}
	if i := slices.IndexFunc(d.Weights, func(w float64) bool { return w < 0 }); i >= 0 {
		return fmt.Errorf("sgd: Data.Weights has the negative weight %v in row %d (counted from 0)", d.Weights[i], i)
	}
	return nil
}

// SetResponses checks a matrix of responses, which may be empty, and puts it in the place of Y.
func (d *Data) SetResponses(y table.Table) error {
	switch {
	case y.Rows == 0:
		return nil
	case d.Y != nil:
		return errors.New("sgd: Data.Y and Data.Responses are both set; leave one out")
	case y.Rows != d.X.Rows || y.Cols == 0:
		return fmt.Errorf("sgd: Data.X has %d rows, but Data.Responses is %d × %d", d.X.Rows, y.Rows, y.Cols)
	case y.Sparse != nil:
		y = table.Of(mat.DenseCopyOf(y.Sparse))
	}
	d.Y, d.Responses = mat.Col(nil, 0, y.Matrix()), y
	return y.CheckFinite("Data.Responses")
}

// Pool checks the data, and returns the number and the total weight of the rows of
// all ranks. It gives an empty shard the columns of the others.
func (d *Data) Pool(group *cluster.Group) (rows int, weight float64, err error) {
	if err := d.Check(true); err != nil {
		return 0, 0, err
	}
	own := float64(d.X.Rows)
	if d.Weights != nil {
		own = floats.Sum(d.Weights)
	}
	shards, err := group.Gather([]float64{float64(d.X.Rows), float64(d.X.Cols), own})
	if err != nil {
		return 0, 0, err
	}
	for _, shard := range shards {
		if shard[0] == 0 {
			continue
		}
		if rows > 0 && int(shard[1]) != d.X.Cols {
			return 0, 0, fmt.Errorf("sgd: Data.X has %d columns on one rank and %v on another", d.X.Cols, shard[1])
		}
		d.X.Cols = int(shard[1])
		rows += int(shard[0])
		weight += shard[2]
	}
	switch {
	case rows == 0:
		err = ErrNoRows
	case d.X.Cols == 0:
		err = errors.New("sgd: Data.X has no columns")
	case weight == 0:
		err = errors.New("sgd: Data.Weights are all zero")
	case !table.Finite(weight) || !table.Finite(float64(rows)/weight):
		err = fmt.Errorf("sgd: Data.Weights sum to %v", weight)
	}
	return rows, weight, err
}

// CheckNumeric refuses a target of text, for a regression.
func (d *Data) CheckNumeric() error {
	if d.Labels == nil {
		return nil
	}
	const shown = 3
	return fmt.Errorf("sgd: the target is text, such as %q, and a regression on its codes would mean nothing; "+
		"fit a classifier, or write the target as numbers", d.Labels[:min(len(d.Labels), shown)])
}

// PoolShares reports whether, on all ranks, Y holds shares of successes and Weights their trials.
func (d *Data) PoolShares(group *cluster.Group) (bool, error) {
	other := len(d.Y) > 0 && (d.Weights == nil || d.Classes != nil || slices.Min(d.Y) < 0 || slices.Max(d.Y) > 1)
	between := !other && slices.ContainsFunc(d.Y, fractional)
	err := group.Any(&other, &between)
	return between && !other, err
}

func fractional(y float64) bool { return y != math.Trunc(y) }

// maxClasses keeps a numeric response from being taken for class labels.
const maxClasses = 10_000

// PoolClasses returns the labels of all ranks in ascending order: at least two.
func (d *Data) PoolClasses(group *cluster.Group) ([]float64, error) {
	classes := slices.Clone(d.Classes)
	for k, label := range classes {
		if label != label || k > 0 && label <= classes[k-1] {
			return nil, fmt.Errorf("sgd: Data.Classes must be distinct and ascending, but are %v", classes)
		}
	}
	for i, y := range d.Y {
		if len(classes) == 2 && (y-classes[0])*(y-classes[1]) == 0 {
			continue // two classes are common, and this test needs no branch on the label
		}
		k, found := class.Index(classes, y)
		switch {
		case found:
		case d.Classes != nil:
			return nil, fmt.Errorf("sgd: row %d has the label %v, which is not in Data.Classes", i, y)
		case len(classes) == maxClasses:
			return nil, fmt.Errorf("sgd: Data.Y has over %d distinct labels; for a numeric response, fit a regression", maxClasses)
		default:
			classes = slices.Insert(classes, k, y)
		}
	}
	all, err := group.Gather(classes)
	if err != nil {
		return nil, err
	}
	classes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all...))))
	if len(classes) < 2 {
		return nil, fmt.Errorf("sgd: Data.Y holds a single class, %v; a classifier needs rows of at least two", classes)
	}
	rows, listed := []float64{float64(len(d.Y))}, d.Classes != nil || d.Labels != nil
	if err := cmp.Or(group.Sum(rows), group.Any(&listed)); err != nil || listed {
		return classes, err
	}
	return classes, checkDiscrete(classes, rows[0])
}

// checkDiscrete refuses labels that look like the values of a continuous response.
func checkDiscrete(classes []float64, rows float64) error {
	const (
		few    = 20 // classes, which any number of rows may have
		advice = "fit a regression or, if they are classes, list them in Data.Classes"
	)
	k := slices.IndexFunc(classes, fractional)
	switch count := len(classes); {
	case count > 2 && k >= 0 && classes[0] >= 0 && classes[count-1] <= 1:
		return fmt.Errorf("sgd: Data.Y has %d values from 0 to 1, such as %v; if they are shares of successes, "+
			"give Logistic.Fit the trials as Data.Weights; otherwise %s", count, classes[k], advice)
	case count > 2 && k >= 0:
		return fmt.Errorf("sgd: Data.Y looks continuous, with %d values such as %v; %s", count, classes[k], advice)
	case count > few && float64(2*count) > rows:
		return fmt.Errorf("sgd: Data.Y looks continuous, with %d values in %v rows; %s", count, rows, advice)
	}
	return nil
}
