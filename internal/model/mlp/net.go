// Package mlp trains and evaluates multilayer perceptrons, in float32 or float64.
//
// To its callers θ is a []float64 that holds the weights of each embedding, and then each
// layer in turn: the weights from each input to all units, then the biases. The kernels
// work on a copy in their own precision, with padded rows.
package mlp

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/loss"
)

// A Net is all of a network but its parameters.
type Net struct {
	Sizes      []int // the first layer's inputs, each hidden layer, outputs
	Activation simd.Activation
	Classes    []float64 // the label of each output, or nil for regression
	Float64    bool

	// The net sees (x − Center)/Scale, within ±Clip unless that is zero.
	Center, Scale []float64
	Clip          float64
	// At most one of these is set. Otherwise the first layer has an input for each column.
	Used       []int // the columns that it has an input for, ascending
	Embeddings []Embedding

	// A regression's linear predictors are TargetCenter + TargetScale·output.
	TargetCenter, TargetScale []float64
	Link                      loss.Link
}

// Plain reports whether the net takes its columns only scaled, as all nets of v0.1.0 do.
func (n *Net) Plain() bool { return n.Clip == 0 && n.Used == nil && n.Embeddings == nil }

// limit returns the most that a scaled value can be.
func (n *Net) limit() float64 {
	if n.Clip == 0 {
		return math.Inf(1)
	}
	return n.Clip
}

func (n *Net) outputs() int { return n.Sizes[len(n.Sizes)-1] }

// Dim returns the length of θ.
func (n *Net) Dim() int { return n.offset(len(n.Sizes) - 1) }

// offset returns where layer l starts in θ.
func (n *Net) offset(l int) (offset int) {
	for _, e := range n.Embeddings {
		offset += e.Rows * e.Width
	}
	for k := range l {
		offset += (n.Sizes[k] + 1) * n.Sizes[k+1]
	}
	return offset
}

// Layer returns the parts of theta that belong to layer l, counted from 0.
func (n *Net) Layer(theta []float64, l int) (weights, bias []float64) {
	theta = theta[n.offset(l):]
	in, out := n.Sizes[l], n.Sizes[l+1]
	return theta[: in*out : in*out], theta[in*out:][:out:out]
}

// AppendEmbedding adds an embedding of a user's model to a Net that has no layer yet, and its parameters to theta.
func (n *Net) AppendEmbedding(theta []float64, column int, knots []float64, weights mat.Matrix) ([]float64, error) {
	w, free := table.Of(weights), 0
	if last := len(n.Embeddings) - 1; last >= 0 {
		free = n.Embeddings[last].Column + n.Embeddings[last].columns()
	} else {
		n.Sizes[0] = 0
	}
	e := Embedding{Column: column, Rows: w.Rows, Width: w.Cols}
	if len(knots) > 0 {
		e.Knots = slices.Clone(knots)
	}
	if column < free || column > len(n.Center)-e.columns() || !e.sound(n.Center[column:]) {
		return nil, fmt.Errorf("sgd: the model's embedding %d, of %d × %d weights, does not fit its column or its knots",
			len(n.Embeddings), w.Rows, w.Cols)
	}
	n.Embeddings = append(n.Embeddings, e)
	n.Sizes[0] += e.Width
	return appendRows(theta, &w), nil
}

// AppendLayer adds a layer of a user's model to the Net, and its parameters to theta.
func (n *Net) AppendLayer(theta []float64, weights mat.Matrix, bias []float64) ([]float64, error) {
	w, l := table.Of(weights), len(n.Sizes)-1
	if w.Rows == 0 || w.Rows != n.Sizes[l] || w.Cols != len(bias) {
		return nil, fmt.Errorf("sgd: the model's layer %d has %d × %d weights, for %d inputs and %d biases",
			l, w.Rows, w.Cols, n.Sizes[l], len(bias))
	}
	n.Sizes = append(n.Sizes, w.Cols)
	return append(appendRows(theta, &w), bias...), nil
}

func appendRows(theta []float64, w *table.Table) []float64 {
	theta = slices.Grow(theta, (w.Rows+1)*w.Cols)
	for i := range w.Rows {
		theta = append(theta, w.Row(i)...)
	}
	return theta
}

// Check reports whether a user's model is whole, once all its layers are added.
func (n *Net) Check(theta []float64) error {
	badScale := func(s float64) bool { return s <= 0 || !table.Finite(s) }
	switch {
	case len(n.Sizes) == 1:
		return errors.New("sgd: the model has no layers")
	case n.Classes != nil && n.outputs() != len(n.Classes):
		return fmt.Errorf("sgd: the model has %d classes for %d outputs", len(n.Classes), n.outputs())
	case n.Classes == nil && (n.outputs() != len(n.TargetScale) || n.outputs() != len(n.TargetCenter)):
		return fmt.Errorf("sgd: the model has %d outputs, but no classes, and not a center and a scale for each", n.outputs())
	case len(n.Center) != len(n.Scale):
		return fmt.Errorf("sgd: the model has %d centers for %d scales", len(n.Center), len(n.Scale))
	case table.FirstNonFinite(theta) >= 0 || table.FirstNonFinite(n.Center) >= 0 || table.FirstNonFinite(n.Classes) >= 0:
		return errors.New("sgd: the model holds a NaN or an infinity")
	case slices.ContainsFunc(n.Scale, badScale) || n.Classes == nil && slices.ContainsFunc(n.TargetScale, badScale):
		return errors.New("sgd: the model's scales must be positive and finite")
	case !(n.Clip >= 0):
		return fmt.Errorf("sgd: the model's Clip is %v, but must not be negative", n.Clip)
	case n.Used != nil && (n.Embeddings != nil || !ascending(n.Used) || n.Used[0] < 0 || slices.Max(n.Used) >= len(n.Scale)):
		return errors.New("sgd: the model's Columns must be ascending columns of X, and are not for a model with embeddings")
	case n.Link != loss.Identity && n.Link != loss.Log:
		return fmt.Errorf("sgd: the model has the link %q, which no network has", n.Link)
	}
	return nil
}

// ascending reports whether each value is above the one before.
func ascending[T int | float64](x []T) bool {
	for k := 1; k < len(x); k++ {
		if !(x[k-1] < x[k]) {
			return false
		}
	}
	return true
}
