package sgd

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/model/mlp"
)

// A NetworkModel is a fitted neural network. It is safe for concurrent use. Its
// first prediction copies the fields, so later changes have no effect, but to Threshold.
type NetworkModel struct {
	// The scaled columns are z = (x − Center)/Scale, moved into ±Clip unless that is zero.
	Center, Scale []float64
	Clip          float64
	// The first layer's inputs are the Embeddings side by side, or else these Columns of z, or else all of z.
	Embeddings []Embedding
	Columns    []int

	// A regression predicts TargetCenter + TargetScale·output, plus any offset, through Link.
	TargetCenter, TargetScale     float64
	ResponseCenter, ResponseScale []float64 // take their place if there are several responses
	Link                          Link
	HasOffset                     bool // the fit had a Data.Offset, so predictions need one too

	Layers     []Layer    // the hidden layers, then the output layer
	Activation Activation // of the hidden layers
	Classes    []float64  // the label of each output, ascending; nil for a regression
	Float64    bool       // predictions are computed in float64, and not in float32
	// Threshold, if you set it, is the least probability at which the second of two classes is predicted.
	Threshold float64
	// Discounted counts the rows whose target or exposure was taken for wild, and so had less weight.
	Discounted int

	Schema *Schema
	Result *Result

	once      sync.Once
	predictor mlp.Predictor
	err       error
}

// String returns a short summary.
func (m *NetworkModel) String() string {
	var weights []*mat.Dense
	for _, layer := range m.Layers {
		weights = append(weights, layer.Weights)
	}
	var embeddings []*mat.Dense
	for _, e := range m.Embeddings {
		embeddings = append(embeddings, e.Weights)
	}
	s := m.Schema.describe(len(m.Scale), m.Classes, m.Result)
	s.Threshold, s.Discounted = m.Threshold, m.Discounted
	return s.Network(embeddings, weights, string(cmp.Or(m.Activation, ReLU)))
}

// An Embedding turns a number or a category into a few inputs of the first layer: its features times Weights.
//
// A category has no Knots. Its features are as many columns of z as Weights has rows, from Column on.
// A number x is first moved into the range of its Knots. Its features are its z, and then (r(x) − r(Center))/2
// for each ramp r, which is 0 up to a knot, 1 from the next on, and straight in between.
type Embedding struct {
	Column  int
	Knots   []float64  // ascending, in the units of x
	Weights *mat.Dense // features × inputs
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
func (m *NetworkModel) Predict(x mat.Matrix) ([]float64, error) { return m.PredictData(Data{X: x}) }

// PredictData is [LinearModel.PredictData].
func (m *NetworkModel) PredictData(data Data) ([]float64, error) {
	return m.predict(data, mlp.Answer{})
}

// Probabilities returns a row for each row of x, and a column for each of Classes.
func (m *NetworkModel) Probabilities(x mat.Matrix) (*mat.Dense, error) {
	return m.ProbabilitiesData(Data{X: x})
}

// ProbabilitiesData is to Probabilities as PredictData is to Predict.
func (m *NetworkModel) ProbabilitiesData(data Data) (*mat.Dense, error) {
	return m.predictMatrix(data, mlp.Answer{Probabilities: true})
}

// PredictResponses is PredictData for a model of Data.Responses. It returns a column for each.
func (m *NetworkModel) PredictResponses(data Data) (*mat.Dense, error) {
	return m.predictMatrix(data, mlp.Answer{Responses: true})
}

func (m *NetworkModel) predictMatrix(data Data, want mlp.Answer) (*mat.Dense, error) {
	values, err := m.predict(data, want)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(data.rows(), len(values)/data.rows(), values), nil
}

func (m *NetworkModel) predict(data Data, want mlp.Answer) ([]float64, error) {
	if err := cmp.Or(m.prepare(), data.checkFor(m.Schema, m.HasOffset)); err != nil {
		return nil, err
	}
	want.Offset, want.Threshold = data.Offset, m.Threshold
	return m.predictor.Predict(data.X, want)
}

// PredictRow is Predict for one row. It does not allocate.
func (m *NetworkModel) PredictRow(x []float64) (float64, error) {
	if err := m.prepare(); err != nil {
		return 0, err
	}
	if m.HasOffset {
		return 0, errNeedsOffset
	}
	return m.predictor.PredictRow(nil, x, mlp.Answer{Threshold: m.Threshold})
}

// ProbabilitiesRow is Probabilities for one row. It fills dst, which must be as
// long as Classes, and does not allocate.
func (m *NetworkModel) ProbabilitiesRow(dst, x []float64) error {
	if err := m.prepare(); err != nil {
		return err
	}
	_, err := m.predictor.PredictRow(dst, x, mlp.Answer{Probabilities: true})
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
		Sizes: []int{len(m.Scale)}, Float64: m.Float64, Center: slices.Clone(m.Center), Scale: slices.Clone(m.Scale), Clip: m.Clip,
		TargetCenter: []float64{m.TargetCenter}, TargetScale: []float64{m.TargetScale}, Link: m.Link,
	}
	if len(m.ResponseScale) > 0 {
		net.TargetCenter, net.TargetScale = slices.Clone(m.ResponseCenter), slices.Clone(m.ResponseScale)
	}
	if len(m.Columns) > 0 {
		net.Used, net.Sizes[0] = slices.Clone(m.Columns), len(m.Columns)
	}
	if len(m.Classes) > 0 {
		net.Classes = slices.Clone(m.Classes)
	}
	if net.Activation, err = m.Activation.kernel(); err != nil {
		return nil, nil, err
	}
	for _, e := range m.Embeddings {
		if theta, err = net.AppendEmbedding(theta, e.Column, e.Knots, e.Weights); err != nil {
			return nil, nil, err
		}
	}
	for _, layer := range m.Layers {
		if theta, err = net.AppendLayer(theta, layer.Weights, layer.Bias); err != nil {
			return nil, nil, err
		}
	}
	return net, theta, net.Check(theta)
}
