// Package mlp trains and evaluates multilayer perceptrons, in float32 or float64.
//
// To its callers θ is a []float64 that holds each layer in turn: the weights
// from each input to all units, then the biases. The kernels work on a copy in
// their own precision, with padded rows.
package mlp

import "github.com/sgd/sgd/internal/compute/simd"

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
