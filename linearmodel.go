package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/model/linear"
)

// LinearModel is a fitted linear model. It is safe for concurrent use.
type LinearModel struct {
	Coef      *mat.Dense // outputs × features
	Intercept []float64  // one for each output
	Classes   []float64  // a classifier's labels, ascending; nil for a regression
	Link      Link

	// Aliased lists the columns that are linear combinations of earlier ones and
	// the intercept. Separated lists those whose best coefficient is infinite, so
	// that its size here means nothing. Fit looks for both if there is no penalty.
	Aliased, Separated []int

	Schema *Schema
	Result *Result
}

// Link says what a model's linear predictor stands for.
type Link string

const (
	IdentityLink Link = ""      // the response itself, or a classifier's margin
	LogLink      Link = "log"   // the log of the mean
	LogitLink    Link = "logit" // the log odds or, with several outputs, the softmax's input
)

// Predict returns the label or the response for each row of x. For a Poisson
// model that is the mean. Any offset is taken to be zero; see Scores.
func (m *LinearModel) Predict(x mat.Matrix) ([]float64, error) {
	scores, err := m.Scores(x)
	if err != nil {
		return nil, err
	}
	rows, _ := scores.Dims()
	predictions := make([]float64, rows)
	for i := range predictions {
		predictions[i] = m.response(scores.RawRowView(i))
	}
	return predictions, nil
}

// PredictRow is Predict for one row. It does not allocate.
func (m *LinearModel) PredictRow(x []float64) (float64, error) {
	if err := m.check(len(x)); err != nil {
		return 0, err
	}
	best, top := 0, m.score(x, 0)
	if err := checkScore(top, x); err != nil {
		return 0, err
	}
	for k := 1; k < len(m.Intercept); k++ {
		if z := m.score(x, k); z > top {
			best, top = k, z
		}
	}
	if len(m.Intercept) > 1 {
		return m.Classes[best], nil
	}
	return m.response([]float64{top}), nil
}

// Probabilities returns a row for each row of x, and a column for each of Classes.
// Only a logistic model has them.
func (m *LinearModel) Probabilities(x mat.Matrix) (*mat.Dense, error) {
	if m.Link != LogitLink {
		return nil, errNoProbabilities
	}
	scores, err := m.Scores(x)
	if err != nil {
		return nil, err
	}
	rows, outputs := scores.Dims()
	probabilities := mat.NewDense(rows, len(m.Classes), nil)
	for i := range rows {
		row := probabilities.RawRowView(i)
		copy(row[len(row)-outputs:], scores.RawRowView(i)) // of two classes, the first scores 0
		class.Softmax(row)
	}
	return probabilities, nil
}

// ProbabilitiesRow is Probabilities for one row. It fills dst, which must be as
// long as Classes, and does not allocate.
func (m *LinearModel) ProbabilitiesRow(dst, x []float64) error {
	if m.Link != LogitLink {
		return errNoProbabilities
	}
	if err := m.check(len(x)); err != nil {
		return err
	}
	if len(dst) != len(m.Classes) {
		return fmt.Errorf("sgd: dst has room for %d probabilities, but the model has %d classes", len(dst), len(m.Classes))
	}
	dst[0] = 0
	for k := range m.Intercept {
		dst[len(dst)-len(m.Intercept)+k] = m.score(x, k)
	}
	err := checkScore(dst[1], x)
	class.Softmax(dst)
	return err
}

var errNoProbabilities = errors.New("sgd: only a logistic model gives probabilities; use Scores to rank rows")

// Scores returns the linear predictor x·w + b, with a row for each row of x and a
// column for each output. Add any offset to it.
func (m *LinearModel) Scores(x mat.Matrix) (*mat.Dense, error) {
	t := table.Of(x)
	if t.Rows == 0 {
		return nil, errors.New("sgd: x has no rows")
	}
	if err := m.check(t.Cols); err != nil {
		return nil, err
	}
	outputs := len(m.Intercept)
	scores := make([]float64, t.Rows*outputs)
	for i := range t.Rows {
		for k, b := range m.Intercept {
			z := scores[i*outputs+k:][:1]
			z[0] = b
			linear.AddRowProduct(z, &t, i, m.Coef.RawRowView(k))
		}
	}
	if table.FirstNonFinite(scores) >= 0 { // as it must be if x has a NaN or an infinity
		return nil, cmp.Or(t.CheckFinite("x"), errScore)
	}
	return mat.NewDense(t.Rows, outputs, scores), nil
}

func (m *LinearModel) score(x []float64, output int) float64 {
	return m.Intercept[output] + simd.Dot(x, m.Coef.RawRowView(output))
}

// response returns the prediction for a row with the scores z.
func (m *LinearModel) response(z []float64) float64 {
	switch {
	case len(z) > 1:
		return m.Classes[floats.MaxIdx(z)]
	case m.Classes != nil && z[0] > 0:
		return m.Classes[1]
	case m.Classes != nil:
		return m.Classes[0]
	case m.Link == LogLink:
		return math.Exp(z[0])
	}
	return z[0]
}

// check reports whether the model is whole, and takes rows of that many columns.
func (m *LinearModel) check(columns int) error {
	if m.Coef == nil || m.Coef.IsEmpty() {
		return errors.New("sgd: the model has no coefficients")
	}
	outputs, features := m.Coef.Dims()
	regression := m.Classes == nil && m.Link != LogitLink
	switch {
	case len(m.Intercept) != outputs:
		return fmt.Errorf("sgd: the model has %d intercepts for %d outputs", len(m.Intercept), outputs)
	case len(m.Classes) != max(outputs, 2) && !(regression && outputs == 1):
		return fmt.Errorf("sgd: the model has %d classes for %d outputs", len(m.Classes), outputs)
	case columns != features:
		return fmt.Errorf("sgd: the rows have %d columns, but the model has %d", columns, features)
	}
	return nil
}

// checkScore names any NaN or infinity in the row x, which would show in its score z.
func checkScore(z float64, x []float64) error {
	if finite(z) {
		return nil
	}
	if j := table.FirstNonFinite(x); j >= 0 {
		return fmt.Errorf("sgd: x has %v in column %d (counted from 0)", x[j], j)
	}
	return errScore
}

var errScore = errors.New("sgd: the linear predictor is not finite; x or the model has huge values")
