package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/internal/summary"
)

// An Inference is a linear model with its standard errors. Printed, it is a summary
// like R's. It refers to the data, for Clustered.
type Inference struct {
	Model *LinearModel

	// ModelBased errors come from the inverse Hessian, and hold if the model is
	// right. Sandwich errors (HC0) need only independent rows.
	ModelBased, Sandwich Estimates

	Rows       float64 // those with a weight, or the sum of weights that are Repeats
	Parameters int     // those estimated, without the aliased
	Dispersion float64 // 1 for classes and counts; the residual variance for LeastSquares; Pearson's for Gamma and Tweedie
	// ThetaStdErr is the standard error of Model.Theta, if that was estimated. It is infinite
	// if the counts vary no more than Poisson's.
	ThetaStdErr float64

	Deviance, NullDeviance float64 // twice the summed loss, above that of a perfect fit; NaN if that is unknown
	LogLikelihood          float64 // NaN unless the loss is a likelihood; see loss.Traits

	// Absorbed is the number of columns that the estimates leave out, with the intercept,
	// as they are the indicators of a factor with too many levels. The Model has them all.
	Absorbed int

	objective *LinearObjective // of the columns in the estimates
	theta     []float64        // its optimum
	names     []string
	repeats   bool
	workers   int
}

// Estimates are coefficients with one kind of standard error, the intercept first.
// With more than two classes, each but the first has its own run of them, which
// are its differences from the first. Printed, they are a table.
type Estimates struct {
	Names  []string
	Values []float64
	// StdErr is NaN for an aliased coefficient, and infinite for a separated one.
	StdErr     []float64
	Covariance *mat.SymDense
	// DF is the degrees of freedom of Student's t. It is infinite for the normal distribution.
	DF float64
}

// Infer is Fit with standard errors. The model must have no penalty, and data with weights
// must say what kind they are. The default tolerance is tighter than Fit's, to be small beside those errors.
func (m Linear) Infer(ctx context.Context, data Data, settings *Settings) (*Inference, error) {
	obj, err := m.objective(data.on(settings), false)
	if err != nil {
		return nil, err
	}
	return obj.infer(ctx, data.WeightKind, settings)
}

func (o *LinearObjective) infer(ctx context.Context, kind WeightKind, settings *Settings) (*Inference, error) {
	err := check.That(kind == "" || kind == Repeats || kind == Precisions, "Data.WeightKind", kind, "Repeats or Precisions")
	if kind == "" {
		err = o.problem.CheckWeights()
	}
	factor, tooLarge := o.problem.FactorToAbsorb(o.cluster != nil)
	if err := newGroup(o.cluster).Finish(cmp.Or(o.problem.CheckInference(), tooLarge, err)); err != nil {
		return nil, err
	}
	if o.warm == nil {
		if start := o.problem.LevelStart(factor); start != nil {
			o.warm = o.model(start)
		}
	}
	tight := settings.own()
	tight.Tolerance = cmp.Or(tight.Tolerance, o.problem.InferenceTolerance(o.problem.TotalWeight))
	model, err := o.optimum(ctx, &tight)
	if err != nil {
		return nil, err
	}
	env := o.env(ctx, settings)
	defer env.Pool.Close()
	f := &Inference{
		Model: model, objective: o, theta: model.Result.Solution, names: o.names(), repeats: kind == Repeats, workers: tight.Workers,
	}
	if factor.Width() > 0 {
		if err := f.absorb(env, factor, tight.Tolerance); err != nil {
			return nil, err
		}
	}
	c, err := f.objective.problem.Covariances(env, f.repeats)
	if err := env.Group.Finish(err); err != nil {
		return nil, err
	}
	f.ModelBased, f.Sandwich = f.estimates(c.Model, c.DF), f.estimates(c.Sandwich, math.Inf(1))
	f.Rows, f.Parameters, f.Dispersion, f.ThetaStdErr = c.Rows, c.Rank, c.Dispersion, c.ThetaStdErr
	f.Deviance, f.NullDeviance, f.LogLikelihood = c.Deviance, c.NullDeviance, c.LogLikelihood
	return f, nil
}

// optimum is a fit that must converge.
func (o *LinearObjective) optimum(ctx context.Context, settings *Settings) (*LinearModel, error) {
	model, err := o.fit(ctx, settings)
	if err == nil && model.Result.Stop != Converged {
		err = fmt.Errorf("%w: standard errors need the optimum, but the run ended with %q", ErrNotConverged, model.Result.Stop)
	}
	return model, err
}

// absorb leaves the estimates only the columns outside the factor. Their own fit finds any that are aliased with it.
func (f *Inference) absorb(env *loop.Env, factor linear.Factor, tolerance float64) error {
	whole := f.objective.problem
	problem, start, err := whole.Absorb(env, factor, f.theta)
	if err != nil {
		return err
	}
	within := &LinearObjective{problem: problem}
	within.warm = within.model(start)
	model, err := within.optimum(env.Ctx, &Settings{Tolerance: tolerance, Workers: f.workers})
	if err != nil {
		return err
	}
	f.Model.Aliased, f.Model.Separated = problem.Restore(f.theta, model.Result.Solution)
	restored := f.objective.model(f.theta)
	f.Model.Coef, f.Model.Intercept = restored.Coef, restored.Intercept
	f.objective, f.theta, f.Absorbed = within, model.Result.Solution, factor.Width()
	f.names = slices.Delete(f.names[whole.First():], factor.From, factor.To)
	return nil
}

// Clustered returns the estimates with errors that allow any dependence among the rows of a group, such as a firm or
// a school. The groups are a label for each row, as in Data.Kept; with several lists, rows that share any label
// may be dependent. The tests are Student's, on one less than the fewest groups. The data must not have changed since Infer.
func (f *Inference) Clustered(ctx context.Context, groups ...[]string) (Estimates, error) {
	if ctx == nil {
		return Estimates{}, check.ErrNilContext
	}
	if f.objective == nil {
		return Estimates{}, errors.New("sgd: Clustered needs the Inference that Infer returned")
	}
	env := f.objective.env(ctx, &Settings{Workers: f.workers})
	defer env.Pool.Close()
	covariance, df, err := f.objective.problem.Clustered(env, f.repeats, groups)
	if err != nil {
		return Estimates{}, err
	}
	return f.estimates(covariance, df), nil
}

// env returns what work outside Optimize needs. The caller closes its pool.
func (o *LinearObjective) env(ctx context.Context, settings *Settings) *loop.Env {
	s := settings.own()
	return &loop.Env{Ctx: ctx, Pool: parallel.New(s.Workers), Group: newGroup(o.cluster), Seed: s.Seed}
}

// names returns those of an output's parameters.
func (o *LinearObjective) names() []string {
	p, names := o.problem, o.schema.Names()
	if len(names) != p.X.Cols {
		names = make([]string, p.X.Cols)
		for j := range names {
			names[j] = "x" + strconv.Itoa(j)
		}
	}
	if p.Intercept {
		names = slices.Insert(names, 0, "(Intercept)")
	}
	return names
}

// estimates puts θ and its covariance in the order of Estimates.
func (f *Inference) estimates(covariance []float64, df float64) Estimates {
	p, theta := f.objective.problem, f.theta
	e, flaws := Estimates{DF: df}, p.Flaws(theta)
	var order []int
	for k := min(1, p.Outputs-1); k < p.Outputs; k++ {
		for j, name := range f.names {
			a := j*p.Outputs + k
			value, stdErr := theta[a], math.Sqrt(covariance[a*len(theta)+a])
			if k > 0 {
				name, value = f.Model.Schema.Label(p.Classes[k])+": "+name, value-theta[a-k]
			}
			if slices.Contains(flaws.Separated, a) {
				stdErr = math.Inf(1)
			} else if stdErr == 0 && value == 0 || slices.Contains(flaws.Aliased, a) {
				stdErr = math.NaN()
			}
			order = append(order, a)
			e.Names, e.Values, e.StdErr = append(e.Names, name), append(e.Values, value), append(e.StdErr, stdErr)
		}
	}
	e.Covariance = mat.NewSymDense(len(order), nil)
	e.Covariance.SubsetSym(mat.NewSymDense(len(theta), covariance), order)
	return e
}

// Interval returns the confidence interval of coefficient j at a level such as 0.95.
func (e Estimates) Interval(j int, level float64) (lower, upper float64) {
	if !(level > 0 && level < 1) {
		return math.NaN(), math.NaN()
	}
	half := e.distribution().Quantile((1+level)/2) * e.StdErr[j]
	return e.Values[j] - half, e.Values[j] + half
}

// PValue returns the two-sided p-value of the hypothesis that coefficient j is zero.
func (e Estimates) PValue(j int) float64 {
	statistic := e.Values[j] / e.StdErr[j]
	if math.IsNaN(statistic) {
		return statistic
	}
	return 2 * e.distribution().CDF(-math.Abs(statistic))
}

func (e Estimates) distribution() interface {
	CDF(float64) float64
	Quantile(float64) float64
} {
	if e.DF > 1e6 {
		return distuv.UnitNormal
	}
	return distuv.StudentsT{Sigma: 1, Nu: e.DF}
}

// String returns the table of coefficients, with 95% intervals.
func (e Estimates) String() string { return summary.Estimates(e.Names, e.Values, e.StdErr, e.DF, e) }

// String returns the table of model-based estimates, and the measures of the fit.
func (f *Inference) String() string {
	text := fmt.Sprintf("Coefficients%s:\n%v\n%.10g rows, %d parameters, dispersion %.5g\n",
		f.subject(), f.ModelBased, f.Rows, f.Parameters, f.Dispersion)
	if f.Absorbed > 0 {
		text += fmt.Sprintf("Not shown: the %d indicators of a factor, and any intercept\n", f.Absorbed)
	}
	text += fmt.Sprintf("Null deviance: %.7g\nResidual deviance: %.7g on %.10g degrees of freedom\n",
		f.NullDeviance, f.Deviance, f.Rows-float64(f.Parameters))
	if math.IsNaN(f.LogLikelihood) {
		return text
	}
	parameters := f.Parameters
	if f.Model.Link == IdentityLink {
		text += fmt.Sprintf("Residual standard error: %.5g, R-squared: %.4f\n", math.Sqrt(f.Dispersion), 1-f.Deviance/f.NullDeviance)
	}
	if f.ThetaStdErr > 0 {
		text += fmt.Sprintf("Theta: %.5g, with standard error %.3g\n", f.Model.Theta, f.ThetaStdErr)
	}
	if !math.IsInf(f.ModelBased.DF, 1) || f.ThetaStdErr > 0 {
		parameters++ // the dispersion, or Theta
	}
	return text + fmt.Sprintf("Log-likelihood: %.7g, AIC: %.7g\n", f.LogLikelihood, 2*float64(parameters)-2*f.LogLikelihood)
}

// subject says which class the coefficients are for, if there are classes.
func (f *Inference) subject() string {
	m := f.Model
	switch len(m.Classes) {
	case 0:
		return ""
	case 2:
		return fmt.Sprintf(", for the class %q against %q", m.Schema.Label(m.Classes[1]), m.Schema.Label(m.Classes[0]))
	}
	return fmt.Sprintf(", for each class against %q", m.Schema.Label(m.Classes[0]))
}

// Intervals are confidence intervals for the parameters, one for each.
type Intervals struct {
	Estimate, Lower, Upper []float64
}

// RandomScaling makes one pass over obj, and returns intervals at a level such as 0.95
// for the θ that minimises the expected loss of rows like these (Lee, Liao, Seo and
// Shin, 2022). It needs no Hessian: the width comes from how the average wanders.
//
// The rows must be independent, F must be smooth near a single minimum, and the steps
// must settle in the first tenth of the rows, which the average leaves out. A nil
// schedule sees to that, for up to 500 parameters and at least 200 rows for each: it
// takes a start and a preconditioner from a fit to a sample of the rows. With a
// schedule of your own, steps that are too short make the intervals too narrow.
//
// The settings must leave the budget, the average and the observer to this function.
func RandomScaling(
	ctx context.Context, obj Objective, start []float64, schedule StepSchedule, level float64, settings *Settings,
) (*Intervals, error) {
	const leastSteps = 100
	s := settings.own()
	if err := cmp.Or(checkStart(start),
		s.check("RandomScaling", "Iterations", "Epochs", "Tolerance", "Averaging", "Observer", "Cluster", "Checkpoint"),
		check.That(level > 0 && level < 1, "the level", level, "between 0 and 1, such as 0.95"),
		check.That(s.Sampling == Shuffled || s.Sampling == InOrder, "Settings.Sampling", s.Sampling,
			"Shuffled or InOrder, so that each row is read once"),
	); err != nil {
		return nil, err
	}
	p, err := newProblem(ctx, obj, start, &s)
	if err != nil {
		return nil, err
	}
	defer p.Env.Pool.Close()
	var lag float64
	if check.IsNil(schedule) {
		if err := s.check("RandomScaling with a nil schedule", "BatchSize", "Preconditioner"); err != nil {
			return nil, err
		}
		settled, hessian, batch, rate, err := p.Settle()
		if err == nil {
			s.Preconditioner, err = NewDensePreconditioner(hessian)
		}
		if err != nil {
			return nil, err
		}
		start, schedule, s.BatchSize, lag = settled, RateFunc(rate), batch, 1/method.SettledRate
	}
	s.Iterations = p.Rows / max(s.BatchSize, 1)
	if s.Iterations < leastSteps {
		return nil, fmt.Errorf("sgd: RandomScaling needs at least %d steps, but the rows make %d", leastSteps, s.Iterations)
	}
	path := method.NewWandering(p.Dim, s.Iterations, lag)
	s.ObserveEvery, s.Averaging = path.Every, TailAverage{From: path.Skipped + 1}
	s.Observer = ObserverFunc(func(now *Snapshot) error {
		if !now.Done {
			path.Look(now.Step, now.Theta, now.Average)
		}
		return nil
	})
	if _, err := Optimize(ctx, obj, start, schedule, &s); err != nil {
		return nil, err
	}
	lower, upper := path.Intervals(level)
	return &Intervals{path.Estimate, lower, upper}, nil
}
