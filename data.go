package sgd

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/table"
)

// Data are the rows that a model is fitted to. They are never changed.
type Data struct {
	X mat.Matrix // one row for each observation; a *sparse.CSR stays sparse
	Y []float64  // the response, or the class label

	// Weights, if set, are one for each row and not negative. A weight of 2
	// equals a repeated row.
	Weights []float64
	// Offset, if set, is added to each row's linear predictor, such as the log of
	// an exposure in a Poisson model.
	Offset []float64
	// Classes, if set, lists the labels in ascending order, for data that may not
	// hold them all. By default they are the values in Y.
	Classes []float64
	// Schema, if set, says how raw values became X and Y. A model keeps it.
	Schema *Schema
	// Cluster, if set, makes these rows one rank's shard. Building an objective
	// is then a call that all ranks make together, so that they agree on classes
	// and scales. Fit takes it from the settings.
	Cluster Cluster
}

// check returns X by rows after checking all but its values, which a model may
// check during its first pass with Table.CheckFinite. X may be nil if needX is not
// set. A shard may have no rows.
func (d Data) check(needX bool) (table.Table, error) {
	x, n := table.Of(d.X), len(d.Y)
	switch {
	case x.Rows == 0 && n == 0 && d.Cluster == nil:
		return x, errors.New("sgd: the data have no rows")
	case d.Y == nil && x.Rows > 0:
		return x, errors.New("sgd: Data.Y is nil; when reading a file, name the response in dataset.Options.Target")
	case x.Rows == 0 && n > 0 && needX:
		return x, errors.New("sgd: Data.X is nil or empty")
	case x.Rows != n && x.Rows > 0:
		return x, fmt.Errorf("sgd: Data.X has %d rows, but Data.Y has %d values", x.Rows, n)
	}
	for _, column := range []struct {
		name   string
		values []float64
	}{{"Y", d.Y}, {"Weights", d.Weights}, {"Offset", d.Offset}} {
		if column.values != nil && len(column.values) != n {
			return x, fmt.Errorf("sgd: Data.%s has %d values for %d rows", column.name, len(column.values), n)
		}
		if i := table.FirstNonFinite(column.values); i >= 0 {
			return x, fmt.Errorf("sgd: Data.%s has %v in row %d (counted from 0)", column.name, column.values[i], i)
		}
	}
	if i := slices.IndexFunc(d.Weights, func(w float64) bool { return w < 0 }); i >= 0 {
		return x, fmt.Errorf("sgd: Data.Weights has the negative weight %v in row %d (counted from 0)", d.Weights[i], i)
	}
	if d.Weights != nil && d.Cluster == nil && slices.Max(d.Weights) == 0 {
		return x, errors.New("sgd: Data.Weights are all zero")
	}
	return x, nil
}

// group returns the ranks that share the data, or nil. Its user must call Finish.
func (d Data) group() *cluster.Group { return newGroup(d.Cluster) }

// on returns the data as a shard of the cluster in the settings, if there is one.
func (d Data) on(settings *Settings) Data {
	if settings != nil && settings.Cluster != nil {
		d.Cluster = settings.Cluster
	}
	return d
}

// maxClasses keeps a numeric response from being taken for class labels.
const maxClasses = 10_000

// classes returns the labels of all ranks in ascending order: at least two.
func (d Data) classes(group *cluster.Group) ([]float64, error) {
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
		k, found := slices.BinarySearch(classes, y)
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
	return classes, nil
}
