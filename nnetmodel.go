package sgd

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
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
	net       *mlp.Net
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
func (m *NetworkModel) Predict(x mat.Matrix) ([]float64, error) { return m.predict(x, false) }

// Probabilities returns a row for each row of x, and a column for each of Classes.
func (m *NetworkModel) Probabilities(x mat.Matrix) (*mat.Dense, error) {
	p, err := m.predict(x, true)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(len(p)/len(m.net.Classes), len(m.net.Classes), p), nil
}

// PredictRow is Predict for one row. It does not allocate.
func (m *NetworkModel) PredictRow(x []float64) (float64, error) {
	if err := m.prepare(len(x), false); err != nil {
		return 0, err
	}
	return m.predictRow(nil, x)
}

// ProbabilitiesRow is Probabilities for one row. It fills dst, which must be as
// long as Classes, and does not allocate.
func (m *NetworkModel) ProbabilitiesRow(dst, x []float64) error {
	if err := m.prepare(len(x), true); err != nil {
		return err
	}
	if len(dst) != len(m.net.Classes) {
		return fmt.Errorf("sgd: dst has room for %d probabilities, but the model has %d classes", len(dst), len(m.net.Classes))
	}
	_, err := m.predictRow(dst, x)
	return err
}

func (m *NetworkModel) predictRow(probabilities, x []float64) (float64, error) {
	if j := table.FirstNonFinite(x); j >= 0 {
		return 0, fmt.Errorf("sgd: x has %v in column %d (counted from 0)", x[j], j)
	}
	prediction, ok := m.predictor.PredictRow(probabilities, x)
	if !ok {
		return 0, errors.New("sgd: x is so far from the training data that the network overflows")
	}
	return prediction, nil
}

func (m *NetworkModel) predict(x mat.Matrix, probabilities bool) ([]float64, error) {
	t := table.Of(x)
	if t.Rows == 0 {
		return nil, errors.New("sgd: x has no rows")
	}
	if err := m.prepare(t.Cols, probabilities); err != nil {
		return nil, err
	}
	if err := t.CheckFinite("x"); err != nil {
		return nil, err
	}
	width := 1
	if probabilities {
		width = len(m.net.Classes)
	}
	dst := make([]float64, t.Rows*width)
	if i := m.predictor.Predict(dst, &t, probabilities); i >= 0 {
		return nil, fmt.Errorf("sgd: row %d of x (counted from 0) is so far from the training data that the network overflows", i)
	}
	return dst, nil
}

// prepare readies the model for rows of that many columns.
func (m *NetworkModel) prepare(columns int, probabilities bool) error {
	m.once.Do(func() {
		var theta []float64
		if m.net, theta, m.err = m.flatten(); m.err == nil {
			m.predictor = m.net.Predictor(theta)
		}
	})
	switch {
	case m.err != nil:
		return m.err
	case probabilities && m.net.Classes == nil:
		return errors.New("sgd: a regression gives no probabilities; set Network.Classify")
	case columns != m.net.Sizes[0]:
		return fmt.Errorf("sgd: the rows have %d columns, but the model has %d", columns, m.net.Sizes[0])
	}
	return nil
}

// flatten checks the model, and returns a copy of it as a net and its θ.
func (m *NetworkModel) flatten() (net *mlp.Net, theta []float64, err error) {
	net = &mlp.Net{
		Sizes: []int{len(m.Scale)}, Float64: m.Float64,
		Center: slices.Clone(m.Center), Scale: slices.Clone(m.Scale), TargetCenter: m.TargetCenter, TargetScale: m.TargetScale,
	}
	if net.Activation, err = m.Activation.kernel(); err != nil {
		return nil, nil, err
	}
	for l, layer := range m.Layers {
		w := table.Of(layer.Weights)
		if w.Rows == 0 || w.Rows != net.Sizes[l] || w.Cols != len(layer.Bias) {
			return nil, nil, fmt.Errorf("sgd: the model's layer %d has %d × %d weights, for %d inputs and %d biases",
				l, w.Rows, w.Cols, net.Sizes[l], len(layer.Bias))
		}
		for i := range w.Rows {
			theta = append(theta, w.Row(i)...)
		}
		theta, net.Sizes = append(theta, layer.Bias...), append(net.Sizes, w.Cols)
	}
	if len(m.Classes) > 0 {
		net.Classes = slices.Clone(m.Classes)
	}
	switch outputs := net.Sizes[len(m.Layers)]; {
	case len(m.Layers) == 0:
		err = errors.New("sgd: the model has no layers")
	case outputs != max(len(m.Classes), 1):
		err = fmt.Errorf("sgd: the model has %d classes for %d outputs", len(m.Classes), outputs)
	case len(m.Center) != len(m.Scale):
		err = fmt.Errorf("sgd: the model has %d centers for %d scales", len(m.Center), len(m.Scale))
	case table.FirstNonFinite(theta) >= 0 || table.FirstNonFinite(m.Center) >= 0 || table.FirstNonFinite(m.Classes) >= 0:
		err = errors.New("sgd: the model holds a NaN or an infinity")
	case slices.ContainsFunc(m.Scale, badScale) || net.Classes == nil && badScale(m.TargetScale):
		err = errors.New("sgd: the model's scales must be positive and finite")
	}
	return net, theta, err
}

func badScale(s float64) bool { return !(s > 0) || math.IsInf(s, 0) }
