package sgd

import (
	"cmp"
	"context"

	"github.com/sgd/sgd/internal/model/linear"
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

// Fit returns the model that minimises F, whatever the scales of the columns, or an
// error that says why it cannot. Settings.Tolerance is the relative gap
// (F − F*)/|F*|, whose divisor is at least 1e-6 of the null model's F. By default it
// is 1e-8, or 1e-4 for a loss with a kink.
//
// With ErrNotConverged or the context's error, the last good model is returned too.
func (m Linear) Fit(ctx context.Context, data Data, settings *Settings) (*LinearModel, error) {
	// The solver's first pass finds any NaN in X, which spares a pass of its own.
	obj, err := m.objective(data.on(settings), false)
	if err != nil {
		return nil, err
	}
	model, _, err := obj.fit(ctx, settings)
	return model, err
}

// Objective returns F, for use with [Optimize].
func (m Linear) Objective(data Data) (*LinearObjective, error) { return m.objective(data, true) }

func (m Linear) objective(data Data, checkX bool) (*LinearObjective, error) {
	obj, group := &LinearObjective{spec: m, schema: data.Schema, cluster: data.Cluster}, data.group()
	described, err := m.check()
	if err == nil {
		err = obj.load(described, data, group)
	}
	if err == nil && checkX {
		err = obj.problem.X.CheckFinite("Data.X")
	}
	if err = group.Finish(err); err != nil {
		return nil, err
	}
	return obj, nil
}

// check returns the loss, described, if the fields are valid.
func (m Linear) check() (*linear.Loss, error) {
	if err := cmp.Or(require(!isNil(m.Loss), "Linear.Loss", m.Loss, "set"), checkSize("L1", m.L1), checkSize("L2", m.L2)); err != nil {
		return nil, err
	}
	described, err := linear.NewLoss(m.Loss, m.Classify)
	if err != nil {
		return nil, err
	}
	return described, described.CheckPenalty(m.L1, m.L2)
}
