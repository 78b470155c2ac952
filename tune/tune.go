// Package tune chooses a model's settings by cross-validation.
//
// [Choose] finds the strength of a linear model's penalty, and [Path] fits all strengths:
//
//	result, err := tune.Choose(ctx, sgd.Logistic{L1: 1}, data, nil)
//	labels, err := result.Best.Predict(x)
//
// [CrossValidate] compares any candidates, for any kind of model.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/table"
)

// A LinearSpec is sgd.Logistic, sgd.LeastSquares, sgd.Linear or another linear model. Its L1 and L2
// give the mix, and each strength multiplies both: Logistic{L1: 1} is the lasso.
type LinearSpec interface {
	Linear() sgd.Linear
}

// Options are those of Path and Choose. Nil and the zero value are the defaults.
type Options struct {
	// Strengths must fall. By default they are 100, from the one that keeps no column,
	// and Choose spreads them further down if the held-out loss is still falling at their end.
	Strengths []float64
	// OwnUnits puts the penalty on the coefficients as they are. By default it is on those of
	// standardised columns, as in glmnet.
	OwnUnits bool
	// Settings apply to each fit. Workers are shared among the folds, Seed also draws
	// the folds, and an Observer sees only the fits to all rows.
	Settings *sgd.Settings

	// Folds are those of Choose.
	Folds Folds
	// Measure says how badly a model predicts rows that were held out. It is called from many goroutines.
	// The default is the mean deviance, which for least squares is the mean squared error.
	Measure func(model *sgd.LinearModel, test sgd.Data) (float64, error)
}

// A Result is a path of models, each fitted to all rows. Printed, it is a table.
type Result struct {
	Strengths []float64
	Models    []*sgd.LinearModel // one for each strength, in the columns' own units
	Spreads   []float64          // the columns' standard deviations; nil with OwnUnits

	// Choose sets the rest.
	Curve    *Curve
	Best     *sgd.LinearModel // Models[Curve.Best]
	Simplest *sgd.LinearModel // Models[Curve.Simplest], by the one-standard-error rule
}

// Path fits the model at each strength, each to its checked gap. Beside an error it returns any models so far.
func Path(ctx context.Context, model LinearSpec, data sgd.Data, options *Options) (*Result, error) {
	o := cmp.Or(options, &Options{})
	if o.Measure != nil || !reflect.ValueOf(o.Folds).IsZero() {
		return nil, errors.New("tune: Options.Folds and Measure are for Choose; Path holds no rows out")
	}
	spec, err := o.spec(model)
	if err != nil {
		return nil, err
	}
	return o.path(ctx, spec, data)
}

// Choose is Path, and then finds the strength whose models best predict rows that were held out. Each
// fold is standardised by its own training rows. Beside an error it returns any models so far.
func Choose(ctx context.Context, model LinearSpec, data sgd.Data, options *Options) (*Result, error) {
	o := cmp.Or(options, &Options{})
	spec, err := o.spec(model)
	if err != nil {
		return nil, err
	}
	splits, err := o.Folds.split(data, cmp.Or(o.Settings, &sgd.Settings{}).Seed)
	if err != nil {
		return nil, err
	}
	if x := table.Of(data.X); x.Rows > 0 && x.Cols > 0 { // once for all folds, if it is not stored by rows
		data.X = x.Matrix()
	}
	r, err := o.choose(ctx, spec, data, splits)
	for range mostDeepenings {
		if err != nil || o.Strengths != nil || !r.endsEarly() {
			break
		}
		deeper := *o
		deeper.Strengths = r.deeperStrengths()
		next, err := deeper.choose(ctx, spec, data, splits)
		if err != nil { // the data allow no weaker penalty
			return r, ctx.Err()
		}
		r = next
	}
	return r, err
}

// mostDeepenings bounds the time on data that hold no noise, where a weaker penalty is always better.
const mostDeepenings = 2

// endsEarly reports whether the held-out loss still falls by over a standard error along the last tenth of the path.
func (r *Result) endsEarly() bool {
	points := len(r.Strengths)
	return r.Curve.Best == points-1 && r.Curve.Simplest >= points-points/10
}

// deeperStrengths returns as many strengths, of which the last is far weaker.
func (r *Result) deeperStrengths() []float64 {
	const fall = 1e-3
	points := len(r.Strengths)
	return floats.LogSpan(make([]float64, points), r.Strengths[0], fall*r.Strengths[points-1])
}

// choose is Choose on those splits, for one list of strengths.
func (o *Options) choose(ctx context.Context, spec sgd.Linear, data sgd.Data, splits []split) (*Result, error) {
	r, err := o.path(ctx, spec, data)
	if err != nil {
		return r, err
	}
	last := r.Models[len(r.Models)-1]
	if class.FirstUnknown(last.Classes, data.Y) < 0 { // Y holds labels, and neither numbers nor shares
		if splits, err = learnable(splits, data.Y); err != nil {
			return r, err
		}
	}
	settings := *cmp.Or(o.Settings, &sgd.Settings{})
	settings.Observer = nil
	spec.WarmStart = nil // it may have seen the rows that are held out
	part := func(s split) (Fold, error) { return s.masked(data) }
	r.Curve, err = validate(ctx, splits, settings, part, func(ctx context.Context, fold Fold) ([]float64, error) {
		train, test := withClasses(fold.Train, last.Classes), withClasses(fold.Test, last.Classes)
		path, err := spec.FitPath(ctx, train, r.Strengths, fold.Settings)
		if err != nil {
			return nil, err
		}
		models := path.Models
		if o.Measure == nil {
			return deviances(spec, last, models, test)
		}
		losses := make([]float64, len(models))
		for k := 0; k < len(models) && err == nil; k++ {
			losses[k], err = o.Measure(models[k], test)
		}
		return losses, err
	})
	if err == nil {
		r.Best, r.Simplest = r.Models[r.Curve.Best], r.Models[r.Curve.Simplest]
	}
	return r, err
}

func (o *Options) spec(model LinearSpec) (spec sgd.Linear, err error) {
	if check.IsNil(model) {
		return spec, errors.New("tune: the model is nil")
	}
	spec = model.Linear()
	if spec.Standardize && o.OwnUnits {
		return spec, errors.New("tune: the model's Standardize and Options.OwnUnits contradict each other")
	}
	spec.Standardize = !o.OwnUnits
	return spec, nil
}

func (o *Options) path(ctx context.Context, spec sgd.Linear, data sgd.Data) (*Result, error) {
	path, err := spec.FitPath(ctx, data, o.Strengths, o.Settings)
	if path == nil || path.Models == nil {
		return nil, err
	}
	return &Result{Strengths: path.Strengths, Models: path.Models, Spreads: path.Spreads}, err
}

// withClasses lists the classes of all rows in a part of them, unless its targets are not labels.
func withClasses(part sgd.Data, classes []float64) sgd.Data {
	if !slices.ContainsFunc(part.Y, func(y float64) bool { return !slices.Contains(classes, y) }) {
		part.Classes = classes
	}
	return part
}

// String returns a table of about ten of the strengths, with those that were chosen.
func (r *Result) String() string {
	const shown = 10
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "strength\tcolumns\t")
	if r.Curve != nil {
		fmt.Fprint(table, curveHeader)
	}
	for k, model := range r.Models {
		chosen := r.Curve != nil && (k == r.Curve.Best || k == r.Curve.Simplest)
		if !chosen && k%max(len(r.Models)/shown, 1) != 0 && k != len(r.Models)-1 {
			continue
		}
		fmt.Fprintf(table, "\n%.4g\t%d\t", r.Strengths[k], columnsInUse(model))
		if r.Curve != nil {
			fmt.Fprint(table, r.Curve.row(k))
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush() // a Builder cannot fail
	return strings.TrimSuffix(text.String(), "\n")
}

func columnsInUse(model *sgd.LinearModel) (count int) {
	outputs, columns := model.Coef.Dims()
	for j := range columns {
		for k := range outputs {
			if model.Coef.At(k, j) != 0 {
				count++
				break
			}
		}
	}
	return count
}
