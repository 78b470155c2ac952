package sgd

import (
	"cmp"

	"github.com/sgd/sgd/loss"
)

// Logistic is logistic regression. Two classes give one output, the log odds of
// the larger label; more give an output for each, through the softmax.
// [Linear] describes the fields and the fit.
//
// Small tables are often separable, and then need an L2.
type Logistic struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Objective returns the function that Fit minimises.
func (m Logistic) Objective(data Data) (*LinearObjective, error) {
	return Linear{loss.Logistic{}, true, m.L1, m.L2, m.NoIntercept, m.WarmStart}.Objective(data)
}

// SVM is the linear support vector classifier, with the loss max(0, 1 − y·z).
// It needs a penalty. With more than two classes, each is fitted against the
// rest. [Linear] describes the fields and the fit.
type SVM struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Objective returns the function that Fit minimises.
func (m SVM) Objective(data Data) (*LinearObjective, error) {
	return Linear{loss.Hinge{}, true, m.L1, m.L2, m.NoIntercept, m.WarmStart}.Objective(data)
}

// LeastSquares is linear regression, with the loss (z − y)²/2: ridge regression
// with an L2, the lasso with an L1. [Linear] describes the fields and the fit.
type LeastSquares struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Objective returns the function that Fit minimises.
func (m LeastSquares) Objective(data Data) (*LinearObjective, error) {
	return Linear{loss.Squared{}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}.Objective(data)
}

// Poisson is log-linear regression for counts, with the loss exp(z) − y·z. The
// log of an exposure goes in Data.Offset. [Linear] describes the fields and the fit.
type Poisson struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Objective returns the function that Fit minimises.
func (m Poisson) Objective(data Data) (*LinearObjective, error) {
	return Linear{loss.Poisson{}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}.Objective(data)
}

// Huber is regression that resists outliers in y: its loss is squared for small
// residuals and linear for large ones. [Linear] describes the other fields and the fit.
type Huber struct {
	Delta       float64 // the residual at which the loss turns linear, in the units of y; default 1
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Objective returns the function that Fit minimises.
func (m Huber) Objective(data Data) (*LinearObjective, error) {
	return Linear{loss.Huber{Delta: cmp.Or(m.Delta, 1)}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}.Objective(data)
}

// Quantile is quantile regression (Koenker and Bassett, 1978), with the pinball
// loss. [Linear] describes the other fields and the fit.
type Quantile struct {
	Tau         float64 // the quantile, in (0, 1); default 0.5, the median
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Objective returns the function that Fit minimises.
func (m Quantile) Objective(data Data) (*LinearObjective, error) {
	return Linear{loss.Quantile{Tau: cmp.Or(m.Tau, 0.5)}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}.Objective(data)
}
