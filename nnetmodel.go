package sgd

import (
	"fmt"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/model/mlp"
)

// NetworkModel is a fitted neural network. It is safe for concurrent use. Its
// first prediction copies the fields, so later changes to them have no effect.
type NetworkModel struct {
	// The first layer's inputs are (x − Center)/Scale, column by column. A
	// regression predicts TargetCenter + TargetScale·output.
	Center, Scale             []float64
	TargetCenter, TargetScale float64

	Layers     []Layer    // the hidden layers, then the output layer
	Activation Activation // of the hidden layers
	Classes    []float64  // the label of each output, ascending; nil for a regression
	Float64    bool       // predictions are computed in float64, and not in float32

	Schema *Schema
	Result *Result

	once      sync.Once
	predictor mlp.Predictor
	err       error
}

// A Layer maps a row x to x·Weights + Bias.
type Layer struct {
	Weights *mat.Dense // inputs × units
	Bias    []float64
}

// Activation is the function that a network's hidden units apply.
type Activation string

const (
	ReLU    Activation = "relu"    // max(z, 0), the default
	Tanh    Activation = "tanh"    // tanh z
	Sigmoid Activation = "sigmoid" // 1/(1 + e⁻ᶻ)
)

func (a Activation) kernel() (simd.Activation, error) {
	switch a {
	case "", ReLU:
		return simd.ReLU, nil
	case Tanh:
		return simd.Tanh, nil
	case Sigmoid:
		return simd.Sigmoid, nil
	}
	return 0, fmt.Errorf("sgd: Activation is %q, but must be %q, %q or %q", a, ReLU, Tanh, Sigmoid)
}

// Predict returns the label or the response for each row of x.
func (m *NetworkModel) Predict(x mat.Matrix) ([]float64, error) {
	if err := m.prepare(); err != nil {
		return nil, err
	}
	return m.predictor.Predict(x, false)
}

// Probabilities returns a row for each row of x, and a column for each of Classes.
func (m *NetworkModel) Probabilities(x mat.Matrix) (*mat.Dense, error) {
	if err := m.prepare(); err != nil {
		return nil, err
	}
	p, err := m.predictor.Predict(x, true)
	if err != nil {
		return nil, err
	}
	rows, _ := x.Dims()
	return mat.NewDense(rows, len(p)/rows, p), nil
}

// PredictRow is Predict for one row. It does not allocate.
func (m *NetworkModel) PredictRow(x []float64) (float64, error) {
	if err := m.prepare(); err != nil {
		return 0, err
	}
	return m.predictor.PredictRow(nil, x, false)
}

// ProbabilitiesRow is Probabilities for one row. It fills dst, which must be as
// long as Classes, and does not allocate.
func (m *NetworkModel) ProbabilitiesRow(dst, x []float64) error {
	if err := m.prepare(); err != nil {
		return err
	}
	_, err := m.predictor.PredictRow(dst, x, true)
	return err
}

// prepare makes the predictor, at its first call.
func (m *NetworkModel) prepare() error {
	m.once.Do(func() {
		net, theta, err := m.flatten()
		if err == nil {
			m.predictor = net.Predictor(theta)
		}
		m.err = err
	})
	return m.err
}

// flatten checks the model, and returns a copy of it as a net and its θ.
func (m *NetworkModel) flatten() (net *mlp.Net, theta []float64, err error) {
	net = &mlp.Net{
		Sizes: []int{len(m.Scale)}, Float64: m.Float64,
		Center: slices.Clone(m.Center), Scale: slices.Clone(m.Scale), TargetCenter: m.TargetCenter, TargetScale: m.TargetScale,
	}
	if len(m.Classes) > 0 {
		net.Classes = slices.Clone(m.Classes)
	}
	if net.Activation, err = m.Activation.kernel(); err != nil {
		return nil, nil, err
	}
	for _, layer := range m.Layers {
		if theta, err = net.AppendLayer(theta, layer.Weights, layer.Bias); err != nil {
			return nil, nil, err
		}
	}
	return net, theta, net.Check(theta)
}
