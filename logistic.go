package sgd

import (
	"cmp"
	"context"

	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/loss"
)

// Logistic is logistic regression. Two classes give one output, the log odds of
// the larger label; more give an output for each, through the softmax.
// [Linear] describes the fields and the fit.
//
// If Y holds shares of successes, from 0 to 1, and Weights their trials, the fit is
// the binomial one, for the classes 0 and 1.
//
// Small tables are often separable, and then need an L2.
type Logistic struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Fit returns the model that minimises F.
func (m Logistic) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Logistic) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Logistic) Objective(data Data) (*LinearObjective, error) { return m.linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Logistic) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

func (m Logistic) linear() Linear {
	return Linear{loss.Logistic{}, true, m.L1, m.L2, m.NoIntercept, m.WarmStart}
}

// SVM is the linear support vector classifier, with the loss max(0, 1 − y·z).
// It needs a penalty. With more than two classes, each is fitted against the
// rest. [Linear] describes the fields and the fit.
type SVM struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Fit returns the model that minimises F.
func (m SVM) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.linear().Fit(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m SVM) Objective(data Data) (*LinearObjective, error) { return m.linear().Objective(data) }

// Stream is [Linear.Stream].
func (m SVM) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

func (m SVM) linear() Linear {
	return Linear{loss.Hinge{}, true, m.L1, m.L2, m.NoIntercept, m.WarmStart}
}

// LeastSquares is linear regression, with the loss (z − y)²/2: ridge regression
// with an L2, the lasso with an L1. [Linear] describes the fields and the fit.
type LeastSquares struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Fit returns the model that minimises F.
func (m LeastSquares) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m LeastSquares) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m LeastSquares) Objective(data Data) (*LinearObjective, error) {
	return m.linear().Objective(data)
}

// Stream is [Linear.Stream].
func (m LeastSquares) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

func (m LeastSquares) linear() Linear {
	return Linear{loss.Squared{}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}
}

// Poisson is log-linear regression for counts, with the loss exp(z) − y·z. The
// log of an exposure goes in Data.Offset. [Linear] describes the fields and the fit.
type Poisson struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Fit returns the model that minimises F.
func (m Poisson) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Poisson) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Poisson) Objective(data Data) (*LinearObjective, error) { return m.linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Poisson) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

func (m Poisson) linear() Linear {
	return Linear{loss.Poisson{}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}
}

// Huber is regression that resists outliers in y: its loss is squared for small
// residuals and linear for large ones. [Linear] describes the other fields and the fit.
type Huber struct {
	// Delta is the residual at which the loss turns linear, in the units of y. By default it is
	// 1.345 robust standard deviations of the fit's own residuals, as in R's rlm, and the model
	// reports it. A stream cannot know those: its default is that of its WarmStart, or else 1.
	Delta float64

	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Fit returns the model that minimises F.
func (m Huber) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Huber) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Huber) Objective(data Data) (*LinearObjective, error) { return m.linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Huber) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	model := m.linear()
	if w := m.WarmStart; m.Delta == 0 && w != nil && w.Delta > 0 {
		model.Loss = linear.ScaledHuber{Huber: loss.Huber{Delta: w.Delta}}
	}
	return model.Stream(layout, schedule, settings)
}

func (m Huber) linear() Linear {
	var l loss.Loss = loss.Huber{Delta: m.Delta}
	if m.Delta == 0 {
		l = linear.ScaledHuber{Huber: loss.Huber{Delta: 1}}
	}
	return Linear{l, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}
}

// findDelta gives a Huber its default Delta, and the fit that found it as a warm start.
func (o *LinearObjective) findDelta(ctx context.Context, settings *Settings) error {
	if _, unset := o.problem.Loss.Loss.(linear.ScaledHuber); !unset {
		return nil
	}
	env, theta := o.env(ctx, settings), o.Start(0)
	defer env.Pool.Close()
	env.Seed = 0 // the objective does not depend on the settings
	err := env.Group.Finish(o.problem.FindDelta(env, theta))
	o.warm = o.model(theta)
	return err
}

// Quantile is quantile regression (Koenker and Bassett, 1978), with the pinball
// loss. [Linear] describes the other fields and the fit.
type Quantile struct {
	Tau         float64 // the quantile, in (0, 1); default 0.5, the median
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
}

// Fit returns the model that minimises F.
func (m Quantile) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Quantile) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Quantile) Objective(data Data) (*LinearObjective, error) { return m.linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Quantile) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

func (m Quantile) linear() Linear {
	return Linear{loss.Quantile{Tau: cmp.Or(m.Tau, 0.5)}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart}
}
