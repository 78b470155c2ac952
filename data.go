package sgd

import (
	"cmp"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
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

func (d Data) input() input.Data {
	return input.Data{X: table.Of(d.X), Y: d.Y, Weights: d.Weights, Offset: d.Offset, Classes: d.Classes}
}

// on returns the data as a shard of the cluster in the settings, if there is one.
func (d Data) on(settings *Settings) Data {
	if settings != nil && settings.Cluster != nil {
		d.Cluster = settings.Cluster
	}
	return d
}

// checkShard returns an error unless an objective was built as one rank's shard.
func checkShard(c Cluster) error {
	if c == nil {
		return errNoShard
	}
	return nil
}

var errNoShard = errors.New("sgd: Settings.Cluster is set, but the objective was built without Data.Cluster, " +
	"so the ranks may not agree on its classes and scales")

// A Layout declares the rows of a stream. What it leaves out comes from its
// Schema, or from the model's WarmStart.
type Layout struct {
	Columns int       // of X
	Classes []float64 // a classifier's labels, ascending
	Schema  *Schema   // optional; the models keep it
}

// Layout returns the layout of the data, for a stream of more rows like them.
func (d Data) Layout() Layout {
	layout := Layout{Classes: d.Classes, Schema: d.Schema}
	if !check.IsNil(d.X) {
		_, layout.Columns = d.X.Dims()
	}
	return layout
}

// complete fills in the layout from that of a saved model. It returns data of one
// empty row like that, from which to build a stream's objective.
func (l Layout) complete(saved Layout, classify bool) (Data, error) {
	const mostColumns = 1 << 28
	l.Schema = cmp.Or(l.Schema, saved.Schema)
	if width := l.Schema.Width(); width > 0 {
		if l.Columns != 0 && l.Columns != width {
			return Data{}, fmt.Errorf("sgd: Layout.Columns is %d, but its Schema has %d", l.Columns, width)
		}
		l.Columns = width
	}
	l.Columns = cmp.Or(l.Columns, saved.Columns)
	switch {
	case !classify:
		l.Classes = nil
	case l.Classes != nil:
	case saved.Classes != nil:
		l.Classes = saved.Classes
	case l.Schema != nil:
		for k := range l.Schema.Labels {
			l.Classes = append(l.Classes, float64(k))
		}
	}
	if err := cmp.Or(
		check.That(l.Columns > 0 && l.Columns <= mostColumns, "Layout.Columns", l.Columns, "the number of columns, from 1 to 2²⁸"),
		check.That(!classify || len(l.Classes) >= 2, "Layout.Classes", l.Classes, "all the labels that a classifier will see"),
	); err != nil {
		return Data{}, err
	}
	x, err := sparse.NewCSR(1, l.Columns, []int{0, 0}, nil, nil)
	data := Data{X: x, Y: []float64{1}, Classes: l.Classes, Schema: l.Schema} // every loss takes a y of 1
	copy(data.Y, l.Classes)
	return data, err
}
