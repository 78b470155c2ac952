// Package mlp trains and evaluates multilayer perceptrons, in float32 or float64.
//
// To its callers θ is a []float64 that holds each layer in turn: the weights
// from each input to all units, then the biases. The kernels work on a copy in
// their own precision, with padded rows.
package mlp

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// A Net is all of a network but its parameters.
type Net struct {
	Sizes      []int // inputs, each hidden layer, outputs
	Activation simd.Activation
	Classes    []float64 // the label of each output, or nil for regression
	Float64    bool

	// The net sees (x − Center)/Scale, and (y − TargetCenter)/TargetScale.
	Center, Scale             []float64
	TargetCenter, TargetScale float64
}

// Dim returns the length of θ.
func (n *Net) Dim() (dim int) {
	for l, units := range n.Sizes[1:] {
		dim += (n.Sizes[l] + 1) * units
	}
	return dim
}

// Layer returns the parts of theta that belong to layer l, counted from 0.
func (n *Net) Layer(theta []float64, l int) (weights, bias []float64) {
	theta = theta[(&Net{Sizes: n.Sizes[:l+1]}).Dim():]
	in, out := n.Sizes[l], n.Sizes[l+1]
	return theta[: in*out : in*out], theta[in*out:][:out:out]
}

// AppendLayer adds a layer of a user's model to the Net, and its parameters to theta.
func (n *Net) AppendLayer(theta []float64, weights mat.Matrix, bias []float64) ([]float64, error) {
	w, l := table.Of(weights), len(n.Sizes)-1
	if w.Rows == 0 || w.Rows != n.Sizes[l] || w.Cols != len(bias) {
		return nil, fmt.Errorf("sgd: the model's layer %d has %d × %d weights, for %d inputs and %d biases",
			l, w.Rows, w.Cols, n.Sizes[l], len(bias))
	}
	n.Sizes = append(n.Sizes, w.Cols)
	for i := range w.Rows {
		theta = append(theta, w.Row(i)...)
	}
	return append(theta, bias...), nil
}

// Check reports whether a user's model is whole, once all its layers are added.
func (n *Net) Check(theta []float64) error {
	badScale := func(s float64) bool { return s <= 0 || !table.Finite(s) }
	switch outputs := n.Sizes[len(n.Sizes)-1]; {
	case len(n.Sizes) == 1:
		return errors.New("sgd: the model has no layers")
	case outputs != max(len(n.Classes), 1):
		return fmt.Errorf("sgd: the model has %d classes for %d outputs", len(n.Classes), outputs)
	case len(n.Center) != len(n.Scale):
		return fmt.Errorf("sgd: the model has %d centers for %d scales", len(n.Center), len(n.Scale))
	case table.FirstNonFinite(theta) >= 0 || table.FirstNonFinite(n.Center) >= 0 || table.FirstNonFinite(n.Classes) >= 0:
		return errors.New("sgd: the model holds a NaN or an infinity")
	case slices.ContainsFunc(n.Scale, badScale) || n.Classes == nil && badScale(n.TargetScale):
		return errors.New("sgd: the model's scales must be positive and finite")
	}
	return nil
}
