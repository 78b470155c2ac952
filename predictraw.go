package sgd

import (
	"fmt"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/data/class"
)

// A Prediction is a model's answer for one row of raw values.
type Prediction struct {
	Value float64 `json:"value"` // what Predict gives
	// Label is a classifier's class, as the training file had it.
	Label string `json:"label,omitempty"`
	// Probabilities are by label. Only logistic models and networks have them.
	Probabilities map[string]float64 `json:"probabilities,omitempty"`
	// Unseen names the columns whose level the training data did not have, and
	// which therefore set no indicator.
	Unseen []string `json:"unseen,omitempty"`
}

// PredictRaw predicts from a row of raw values by name, which the model's Schema
// encodes as it did the training file. If that had an offset, so must the row.
func (m *LinearModel) PredictRaw(row map[string]string) (Prediction, error) {
	e := encoder{Schema: m.Schema}
	x, err := e.encode(row)
	if err != nil {
		return Prediction{}, err
	}
	scores, err := m.Scores(x)
	if err != nil {
		return Prediction{}, err
	}
	offset, err := e.offset(row)
	if err != nil {
		return Prediction{}, fmt.Errorf("sgd: %w", err)
	}
	z := scores.RawRowView(0)
	floats.AddConst(offset, z)
	var probabilities []float64
	if m.Link == LogitLink {
		probabilities = make([]float64, len(m.Classes))
		class.Probabilities(probabilities, z)
	}
	return e.prediction(m.response(z), m.Classes, probabilities), nil
}

// PredictRaw predicts from a row of raw values by name, which the model's Schema
// encodes as it did the training file.
func (m *NetworkModel) PredictRaw(row map[string]string) (Prediction, error) {
	e := encoder{Schema: m.Schema}
	x, err := e.encode(row)
	if err != nil {
		return Prediction{}, err
	}
	values, err := m.Predict(x)
	var probabilities []float64
	if err == nil && len(m.Classes) > 0 {
		probabilities, err = m.predict(x, true)
	}
	if err != nil {
		return Prediction{}, err
	}
	return e.prediction(values[0], m.Classes, probabilities), nil
}

func (e *encoder) prediction(value float64, classes, probabilities []float64) Prediction {
	p := Prediction{Value: value, Unseen: e.unseen}
	if len(classes) > 0 {
		p.Label = e.Label(value)
	}
	if probabilities != nil {
		p.Probabilities = make(map[string]float64, len(classes))
		for k, y := range classes {
			p.Probabilities[e.Label(y)] = probabilities[k]
		}
	}
	return p
}
