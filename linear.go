package sgd

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/cluster"
	"github.com/sgd/sgd/internal/linear"
	"github.com/sgd/sgd/loss"
)

// Linear is a linear model with any loss, such as one of your own. It minimises
//
//	F(w, b) = Σ vᵢ·ℓ(xᵢ·w + b + offsetᵢ, yᵢ) / Σ vᵢ + L1·‖w‖₁ + L2/2·‖w‖²
//
// where vᵢ are the row weights. The intercept b is never penalised, and the
// penalties apply to w in the columns' own units.
type Linear struct {
	Loss loss.Loss // required

	// Classify makes Y class labels. The loss sees y = +1 for the larger of two
	// and −1 for the other. With more, each is fitted against the rest, except
	// that loss.Logistic becomes the softmax.
	Classify bool

	L1, L2      float64      // not negative; an L1 gives exact zeros
	NoIntercept bool         // holds b at zero
	WarmStart   *LinearModel // if set, the fit starts from its coefficients
}

// Objective returns the function that Fit minimises.
func (m Linear) Objective(data Data) (*LinearObjective, error) {
	group := data.group()
	obj, err := m.objective(data, group)
	if err = group.Finish(err); err != nil {
		return nil, err
	}
	return obj, nil
}

func (m Linear) objective(data Data, group *cluster.Group) (*LinearObjective, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	x, err := data.check(true)
	if err != nil {
		return nil, err
	}
	if err := x.CheckFinite("Data.X"); err != nil {
		return nil, err
	}
	obj := &LinearObjective{spec: m, schema: data.Schema, problem: linear.Problem{
		X: x, Loss: m.Loss, Outputs: 1, Intercept: !m.NoIntercept, L1: m.L1, L2: m.L2,
		Weights: data.Weights, Offset: data.Offset, WeightScale: 1,
	}}
	p := &obj.problem
	if m.Classify {
		if obj.classes, err = data.classes(group); err != nil {
			return nil, err
		}
		if len(obj.classes) > 2 {
			p.Outputs = len(obj.classes)
		}
	}
	if p.Y, err = obj.targets(data); err != nil {
		return nil, err
	}
	totals := []float64{float64(x.Rows), float64(x.Rows)}
	if data.Weights != nil {
		totals[1] = floats.Sum(data.Weights)
	}
	if err := group.Sum(totals); err != nil {
		return nil, err
	}
	p.WeightScale = totals[0] / totals[1]
	return obj, nil
}

func (m Linear) check() error {
	switch {
	case m.Loss == nil:
		return errors.New("sgd: Linear.Loss is nil")
	case !(m.L1 >= 0) || math.IsInf(m.L1, 0):
		return fmt.Errorf("sgd: L1 is %v, but must be finite and not negative", m.L1)
	case !(m.L2 >= 0) || math.IsInf(m.L2, 0):
		return fmt.Errorf("sgd: L2 is %v, but must be finite and not negative", m.L2)
	}
	switch l := m.Loss.(type) {
	case loss.Hinge:
		if m.L1 == 0 && m.L2 == 0 {
			return errors.New("sgd: an SVM with no penalty has no margin to widen; set an L2, such as 1e-4")
		}
	case loss.Huber:
		if !(l.Delta > 0) {
			return fmt.Errorf("sgd: Huber.Delta is %v, but must be positive", l.Delta)
		}
	case loss.Quantile:
		if !(l.Tau > 0 && l.Tau < 1) {
			return fmt.Errorf("sgd: Quantile.Tau is %v, but must be between 0 and 1", l.Tau)
		}
	}
	return nil
}

// LinearObjective is the objective of a linear model. Its parameters are the
// intercepts, if there are any, and then each column's coefficients: one of each
// for every output.
type LinearObjective struct {
	problem linear.Problem
	spec    Linear
	classes []float64
	schema  *Schema
}

// targets returns data.Y as the loss sees it.
func (o *LinearObjective) targets(data Data) ([]float64, error) {
	if _, counts := o.spec.Loss.(loss.Poisson); counts {
		if i := slices.IndexFunc(data.Y, func(y float64) bool { return y < 0 }); i >= 0 {
			return nil, fmt.Errorf("sgd: Data.Y has the negative count %v in row %d (counted from 0); "+
				"correct it or, for a response that can be negative, fit LeastSquares", data.Y[i], i)
		}
	}
	if o.classes == nil || slices.Equal(o.classes, []float64{-1, 1}) {
		return data.Y, nil
	}
	targets := make([]float64, len(data.Y))
	if len(o.classes) == 2 {
		middle := o.classes[0]/2 + o.classes[1]/2
		for i, y := range data.Y {
			targets[i] = math.Copysign(1, y-middle)
		}
		return targets, nil
	}
	if data.Offset != nil {
		return nil, fmt.Errorf("sgd: Data.Offset needs a model with one output, but there are %d classes", len(o.classes))
	}
	for i, y := range data.Y {
		class, _ := slices.BinarySearch(o.classes, y)
		targets[i] = float64(class)
	}
	return targets, nil
}

// Size returns the number of rows.
func (o *LinearObjective) Size() int { return o.problem.X.Rows }

// Dim returns the number of parameters.
func (o *LinearObjective) Dim() int { return o.problem.Dim() }

// Start returns zeros, or the warm start.
func (o *LinearObjective) Start(seed uint64) []float64 {
	theta := make([]float64, o.Dim())
	if m := o.spec.WarmStart; m != nil {
		copy(theta[:o.problem.First()], m.Intercept)
		o.coefficients(theta).Copy(m.Coef.T())
	}
	return theta
}

// coefficients returns a view of θ, features × outputs.
func (o *LinearObjective) coefficients(theta []float64) *mat.Dense {
	return mat.NewDense(o.problem.X.Cols, o.problem.Outputs, theta[o.problem.First():])
}

// AddGradient adds ∇fᵢ(θ) to grad and returns fᵢ(θ).
func (o *LinearObjective) AddGradient(grad, theta []float64, i int) float64 {
	return o.problem.AddGradient(grad, theta, i)
}

// AddBatchGradient implements [BatchObjective].
func (o *LinearObjective) AddBatchGradient(grad, theta []float64, rows []int, _ uint64) (loss float64) {
	for _, i := range rows {
		loss += o.problem.AddGradient(grad, theta, i)
	}
	return loss
}

func (*LinearObjective) concurrent() {}

// Model returns the model with the parameters theta.
func (o *LinearObjective) Model(theta []float64) *LinearModel {
	m := &LinearModel{
		Coef: mat.DenseCopyOf(o.coefficients(theta).T()), Intercept: make([]float64, o.problem.Outputs),
		Classes: slices.Clone(o.classes), Schema: o.schema,
	}
	copy(m.Intercept, theta[:o.problem.First()])
	switch o.spec.Loss.(type) {
	case loss.Logistic:
		m.Link = LogitLink
	case loss.Poisson:
		m.Link = LogLink
	}
	return m
}
