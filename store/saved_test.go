package store_test

import "github.com/sgd/sgd"

var tumour = map[string]string{"mean_radius": "14", "mean_texture": "21", "mean_smoothness": "0.1"}

// predict returns what a model says of one fixed row.
func predict(model any) ([]float64, error) {
	m, ok := model.(interface {
		PredictRaw(map[string]string) (sgd.Prediction, error)
	})
	if !ok {
		return nil, nil
	}
	p, err := m.PredictRaw(tumour)
	return []float64{p.Value, p.Probabilities["malignant"]}, err
}
