package sgd

import (
	"cmp"
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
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
	Standardize bool
	PerColumn   *PerColumn
}

// Fit returns the model that minimises F.
func (m Logistic) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.Linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Logistic) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.Linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Logistic) Objective(data Data) (*LinearObjective, error) { return m.Linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Logistic) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.Linear().Stream(layout, schedule, settings)
}

// Linear returns the same model as a [Linear].
func (m Logistic) Linear() Linear {
	return Linear{loss.Logistic{}, true, m.L1, m.L2, m.NoIntercept, m.WarmStart, m.Standardize, m.PerColumn}
}

// SVM is the linear support vector classifier, with the loss max(0, 1 − y·z).
// It needs a penalty. With more than two classes, each is fitted against the
// rest. [Linear] describes the fields and the fit.
type SVM struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
	Standardize bool
	PerColumn   *PerColumn
}

// Fit returns the model that minimises F.
func (m SVM) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.Linear().Fit(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m SVM) Objective(data Data) (*LinearObjective, error) { return m.Linear().Objective(data) }

// Stream is [Linear.Stream].
func (m SVM) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.Linear().Stream(layout, schedule, settings)
}

// Linear returns the same model as a [Linear].
func (m SVM) Linear() Linear {
	return Linear{loss.Hinge{}, true, m.L1, m.L2, m.NoIntercept, m.WarmStart, m.Standardize, m.PerColumn}
}

// LeastSquares is linear regression, with the loss (z − y)²/2: ridge regression
// with an L2, the lasso with an L1. [Linear] describes the fields and the fit.
type LeastSquares struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
	Standardize bool
	PerColumn   *PerColumn
}

// Fit returns the model that minimises F.
func (m LeastSquares) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.Linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m LeastSquares) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.Linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m LeastSquares) Objective(data Data) (*LinearObjective, error) {
	return m.Linear().Objective(data)
}

// Stream is [Linear.Stream].
func (m LeastSquares) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.Linear().Stream(layout, schedule, settings)
}

// Linear returns the same model as a [Linear].
func (m LeastSquares) Linear() Linear {
	return Linear{loss.Squared{}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart, m.Standardize, m.PerColumn}
}

// Poisson is log-linear regression for counts, with the loss exp(z) − y·z. The
// log of an exposure goes in Data.Offset. [Linear] describes the fields and the fit.
type Poisson struct {
	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
	Standardize bool
	PerColumn   *PerColumn
}

// Fit returns the model that minimises F.
func (m Poisson) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.Linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Poisson) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.Linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Poisson) Objective(data Data) (*LinearObjective, error) { return m.Linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Poisson) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.Linear().Stream(layout, schedule, settings)
}

// Linear returns the same model as a [Linear].
func (m Poisson) Linear() Linear {
	return Linear{loss.Poisson{}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart, m.Standardize, m.PerColumn}
}

// Huber is regression that resists outliers in y: its loss is squared for small
// residuals and linear for large ones. [Linear] describes the other fields and the fit.
type Huber struct {
	// Delta is the residual at which the loss turns linear, in the units of y. By default it is
	// 1.345 robust standard deviations of the fit's own residuals, as in R's rlm, and the model
	// reports it. A stream follows those of its latest rows; under a named schedule, whose rate
	// is in the units of y too, it keeps that of its WarmStart, or else 1.
	Delta float64

	L1, L2      float64
	NoIntercept bool
	WarmStart   *LinearModel
	Standardize bool
	PerColumn   *PerColumn
}

// Fit returns the model that minimises F.
func (m Huber) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.Linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Huber) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.Linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Huber) Objective(data Data) (*LinearObjective, error) { return m.Linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Huber) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.Linear().Stream(layout, schedule, settings)
}

// Linear returns the same model as a [Linear].
func (m Huber) Linear() Linear {
	var l loss.Loss = loss.Huber{Delta: m.Delta}
	if m.Delta == 0 {
		l = linear.ScaledHuber{Huber: loss.Huber{Delta: 1}}
	}
	return Linear{l, false, m.L1, m.L2, m.NoIntercept, m.WarmStart, m.Standardize, m.PerColumn}
}

// findUnknown estimates a Delta or a Theta that was left at zero, and takes the fit that found it as a warm start.
func (o *LinearObjective) findUnknown(ctx context.Context, settings *Settings) error {
	if !o.problem.HasUnknown() {
		return nil
	}
	env, theta := o.env(ctx, settings), o.Start(0)
	defer env.Pool.Close()
	env.Seed = 0 // the objective does not depend on the settings
	err := env.Group.Finish(o.problem.FindUnknown(env, theta))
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
	Standardize bool
	PerColumn   *PerColumn
}

// Fit returns the model that minimises F.
func (m Quantile) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	return m.Linear().Fit(ctx, data, settings)
}

// Infer is Fit with standard errors; see [Linear.Infer].
func (m Quantile) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	return m.Linear().Infer(ctx, data, settings)
}

// Objective returns F, for use with [Optimize].
func (m Quantile) Objective(data Data) (*LinearObjective, error) { return m.Linear().Objective(data) }

// Stream is [Linear.Stream].
func (m Quantile) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.Linear().Stream(layout, schedule, settings)
}

// Linear returns the same model as a [Linear].
func (m Quantile) Linear() Linear {
	return Linear{loss.Quantile{Tau: cmp.Or(m.Tau, 0.5)}, false, m.L1, m.L2, m.NoIntercept, m.WarmStart, m.Standardize, m.PerColumn}
}

// PerColumn treats a linear model's columns differently. Each field is nil, or has a value for each column of X.
type PerColumn struct {
	// Factors multiply each column's L1 and L2. A 0 leaves the column free.
	Factors []float64
	// Lower and Upper bound each coefficient, in its column's own units. Use math.Inf for no bound.
	Lower, Upper []float64
}

// Linear returns m, so that every linear model has this method.
func (m Linear) Linear() Linear { return m }

// A LinearPath is a linear model at falling strengths of its penalty.
type LinearPath struct {
	Strengths []float64
	Models    []*LinearModel // one for each strength; Coef may share its memory with Result.Solution
	Spreads   []float64      // the columns' standard deviations, if Standardize was set
}

// FitPath is Fit with L1 and L2 multiplied by each of the strengths, which fall. It is many times as fast as those
// fits would be apart. Nil strengths are 100, from the one that keeps no column. Beside an error it returns
// any models so far. Package tune builds on it, to choose among them.
func (m Linear) FitPath(ctx context.Context, data Data, strengths []float64, settings *Settings) (*LinearPath, error) {
	if err := m.checkPath(ctx, data, strengths, settings.own()); err != nil {
		return nil, err
	}
	obj, err := m.objective(data, false)
	if err == nil && strengths == nil {
		env := obj.env(ctx, settings)
		defer env.Pool.Close()
		strengths, err = obj.problem.Strengths(env)
	}
	if err != nil {
		return nil, err
	}
	obj.problem.BeginPath(len(strengths))
	path := &LinearPath{Spreads: obj.problem.Spreads()}
	for _, strength := range strengths {
		if err = obj.problem.SetStrength(strength); err == nil {
			obj.warm, err = obj.fit(ctx, settings)
		}
		if err != nil {
			return path, fmt.Errorf("%w (at the strength %.3g)", err, strength)
		}
		obj.warm.shareMemory()
		path.Strengths, path.Models = append(path.Strengths, strength), append(path.Models, obj.warm)
	}
	return path, nil
}

// shareMemory keeps one copy of the coefficients where it can, as a path holds a hundred models.
func (m *LinearModel) shareMemory() {
	r := m.Result
	r.Final = r.Solution // a solver's last iterate is its solution
	if outputs, columns := m.Coef.Dims(); outputs == 1 {
		m.Coef = mat.NewDense(1, columns, r.Solution[len(r.Solution)-columns:])
	}
}

func (m Linear) checkPath(ctx context.Context, data Data, strengths []float64, s Settings) error {
	if ctx == nil {
		return check.ErrNilContext
	}
	for k, strength := range strengths {
		field := fmt.Sprintf("Strengths[%d]", k)
		falls := k == 0 || strength < strengths[k-1]
		if err := cmp.Or(check.Size(field, strength), check.That(falls, field, strength, "below the one before it")); err != nil {
			return err
		}
	}
	return cmp.Or(s.check("a path", "Checkpoint", "Cluster"),
		check.That(data.Cluster == nil, "Data.Cluster", "set", "left out for a path"),
		check.That(strengths == nil || len(strengths) > 0, "Strengths", "empty", "nil, for the default, or at least one"),
		check.That(m.L1 != 0 || m.L2 != 0, "L1", m.L1, "set, or else L2, for the strengths to multiply: an L1 of 1 is the lasso"))
}
