package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/loss"
)

// Linear is a linear model with any loss, such as one of your own. It minimises
//
//	F(w, b) = Σ vᵢ·ℓ(xᵢ·w + b + offsetᵢ, yᵢ) / Σ vᵢ + L1·‖w‖₁ + L2/2·‖w‖²
//
// where vᵢ are the row weights. The intercept b is never penalised, and the
// penalties apply to w in the columns' own units, unless Standardize is set.
type Linear struct {
	Loss loss.Loss // required

	// Classify makes Y class labels. The loss sees y = +1 for the larger of two
	// and −1 for the other. With more, each is fitted against the rest, except
	// that loss.Logistic becomes the softmax.
	Classify bool

	L1, L2      float64      // not negative; an L1 gives exact zeros
	NoIntercept bool         // holds b at zero
	WarmStart   *LinearModel // if set, the fit starts from its coefficients

	// Standardize puts the penalties on each wⱼ times its column's standard deviation, so that
	// a column's units do not matter. The model is still in those units.
	Standardize bool
	PerColumn   *PerColumn // if set, each column's share of the penalty, and its bounds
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
	if s := settings.own(); s.Observer == nil && s.Checkpoint == nil && obj.cluster == nil { // nothing else sees θ
		if narrow, places := obj.problem.Narrowed(); places != nil {
			return obj.fitNarrowed(ctx, narrow, places, settings)
		}
	}
	return obj.fit(ctx, settings)
}

// ErrSeparated means that a logistic model has no optimum, as a plane divides its classes. An L2 gives it one.
var ErrSeparated = errSeparated()

func errSeparated() error { return linear.ErrSeparated }

// Objective returns F, for use with [Optimize].
func (m Linear) Objective(data Data) (*LinearObjective, error) {
	obj, err := m.objective(data, true)
	if err == nil {
		err = obj.findUnknown(context.Background(), nil)
	}
	if err != nil {
		return nil, err
	}
	return obj, nil
}

func (m Linear) objective(data Data, checkX bool) (*LinearObjective, error) {
	obj := &LinearObjective{problem: new(linear.Objective), warm: m.WarmStart, hasOffset: data.Offset != nil, cluster: data.Cluster}
	group := newGroup(data.Cluster)
	err := m.load(obj.problem, data, group)
	if err == nil {
		err = group.Any(&obj.hasOffset) // a rank with no rows cannot tell
		obj.schema = data.Schema.fitted(obj.hasOffset)
	}
	if err == nil && checkX {
		err = obj.problem.X.CheckFinite("Data.X")
	}
	if err := group.Finish(err); err != nil {
		return nil, err
	}
	return obj, nil
}

// load checks the model and the data, and makes them the problem.
func (m Linear) load(p *linear.Objective, data Data, group *cluster.Group) (err error) {
	if err := cmp.Or(check.That(!check.IsNil(m.Loss), "Linear.Loss", m.Loss, "set"), check.Size("L1", m.L1),
		check.Size("L2", m.L2)); err != nil {
		return err
	}
	if p.Loss, err = linear.NewLoss(linear.Estimable(m.Loss), m.Classify); err != nil {
		return err
	}
	if err := p.Loss.CheckPenalty(m.L1, m.L2); err != nil {
		return err
	}
	p.Intercept, p.L1, p.L2 = !m.NoIntercept, m.L1, m.L2
	if err := p.Load(data.input(), m.Classify, group); err != nil {
		return err
	}
	if err := p.Weigh(group, m.Standardize, linear.PerColumn(*cmp.Or(m.PerColumn, &PerColumn{}))); err != nil || m.WarmStart == nil {
		return err
	}
	if err := m.WarmStart.check(p.X.Cols); err != nil {
		return fmt.Errorf("%w (in WarmStart)", err)
	}
	if !slices.Equal(m.WarmStart.Classes, p.Classes) {
		return fmt.Errorf("sgd: WarmStart has the classes %v, but the data have %v", m.WarmStart.Classes, p.Classes)
	}
	return data.Schema.checkWarmStart(m.WarmStart.Schema)
}

// A LinearObjective is the objective of a linear model. Its parameters are the
// intercepts, if there are any, and then each column's coefficients: one of each
// for every output.
type LinearObjective struct {
	problem   *linear.Objective
	warm      *LinearModel
	hasOffset bool
	schema    *Schema
	cluster   Cluster
}

// Size returns the number of rows.
func (o *LinearObjective) Size() int { return o.problem.X.Rows }

// Dim returns the number of parameters.
func (o *LinearObjective) Dim() int { return o.problem.Dim() }

// Start returns zeros, or the warm start.
func (o *LinearObjective) Start(seed uint64) []float64 {
	theta := make([]float64, o.Dim())
	if m := o.warm; m != nil {
		copy(theta[:o.problem.First()], m.Intercept)
		for k := range m.Intercept {
			o.coefficients(theta).SetCol(k, m.Coef.RawRowView(k))
		}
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
func (o *LinearObjective) AddBatchGradient(grad, theta []float64, rows []int, _ uint64) float64 {
	if len(rows) == 1 {
		return o.problem.AddGradient(grad, theta, rows[0])
	}
	return o.problem.AddBatchGradient(grad, theta, rows)
}

// Penalty returns J, which leaves the intercepts alone.
func (o *LinearObjective) Penalty() Penalty { return Penalty(o.problem.Penalty()) }

func (o *LinearObjective) family(penalty objective.Penalty) method.Family {
	family := o.schema.identified(o.problem.Family(penalty))
	family.NoCluster = checkShard(o.cluster)
	return family
}

// fitNarrowed is fit on the parameters at those places, whose columns are not empty.
func (o *LinearObjective) fitNarrowed(
	ctx context.Context, p *linear.Objective, places []int, settings *Settings,
) (*LinearModel, error) {
	narrow, columns := *o, o.problem.Columns(places)
	narrow.problem = p
	if o.warm != nil {
		narrow.warm = &LinearModel{Intercept: o.warm.Intercept, Coef: linear.PickColumns(o.warm.Coef, columns)}
	}
	m, err := narrow.fit(ctx, settings)
	if m == nil {
		return nil, err
	}
	m.Coef = linear.SpreadColumns(m.Coef, columns, o.problem.X.Cols)
	m.Aliased, m.Separated = linear.Renumber(m.Aliased, columns), linear.Renumber(m.Separated, columns)
	r := m.Result
	r.Solution, r.Average = o.problem.Widened(r.Solution, places), o.problem.Widened(r.Average, places)
	r.Final = r.Solution // a solver's last iterate is its solution
	return m, err
}

func (o *LinearObjective) fit(ctx context.Context, settings *Settings) (*LinearModel, error) {
	if err := o.findUnknown(ctx, settings); err != nil {
		return nil, err
	}
	result, err := fit(ctx, o, o.Start, settings)
	if result == nil || result.Stop == Failed && result.Iterations == 0 || errors.Is(err, ErrSeparated) {
		return nil, err
	}
	model := o.model(result.Solution)
	model.Result = result
	return model, err
}

// Model returns the model with the parameters theta. If they are the optimum that a nil
// schedule last found, it has Aliased and Separated, as from Fit.
func (o *LinearObjective) Model(theta []float64) (*LinearModel, error) {
	if err := checkTheta(o, theta); err != nil {
		return nil, err
	}
	return o.model(theta), nil
}

func (o *LinearObjective) model(theta []float64) *LinearModel {
	m := &LinearModel{
		Coef: mat.DenseCopyOf(o.coefficients(theta).T()), Intercept: make([]float64, o.problem.Outputs),
		Classes: slices.Clone(o.problem.Classes), Link: o.problem.Link(), HasOffset: o.hasOffset,
		Delta: o.problem.Delta, Theta: o.problem.Theta, Discounted: o.problem.Discounted, Schema: o.schema,
	}
	flaws := o.problem.Flaws(theta)
	m.Aliased, m.Separated = o.problem.Columns(flaws.Aliased), o.problem.Columns(flaws.Separated)
	copy(m.Intercept, theta[:o.problem.First()])
	return m
}

// A LinearModel is a fitted linear model. It is safe for concurrent use.
type LinearModel struct {
	Coef      *mat.Dense // outputs × columns
	Intercept []float64  // one for each output
	Classes   []float64  // a classifier's labels, ascending; nil for a regression
	Link      Link
	// HasOffset says that the fit had a Data.Offset, so that predictions need one too.
	HasOffset bool
	// Threshold, if you set it, is the least probability at which the second of two
	// classes is predicted; or the least score, if there are no probabilities.
	Threshold float64
	// Delta is that of a Huber's loss, and Theta that of a negative binomial, as given or as found.
	Delta, Theta float64

	// Aliased lists the columns that are linear combinations of earlier ones and
	// the intercept. Separated lists those whose best coefficient is infinite, so
	// that its size here means nothing. Fit looks for both if there is no penalty.
	Aliased, Separated []int
	// Discounted counts the rows that a stream took for wild, and left out or gave less weight. Fit discounts none.
	Discounted int

	Schema *Schema
	Result *Result
}

// String returns a short summary, with the largest coefficients if there are many.
func (m *LinearModel) String() string {
	columns := Data{X: m.Coef}.Layout().Columns
	if err := m.check(columns); err != nil {
		return err.Error()
	}
	s := m.Schema.describe(columns, m.Classes, m.Result)
	s.HasOffset, s.Threshold, s.Discounted = m.needsOffset(), m.Threshold, m.Discounted
	return s.Linear(m.Link.String(), m.Intercept, m.Coef, m.Aliased, m.Separated)
}

// Link says what a model's linear predictor stands for.
type Link = loss.Link

const (
	IdentityLink = loss.Identity // the response itself, or a classifier's margin
	LogLink      = loss.Log      // the log of the mean
	LogitLink    = loss.Logit    // the log odds or, with several outputs, the softmax's input
)

// Predict returns the label or the response for each row of x. Under a log
// link that is the mean. A model that was fitted with an offset needs PredictData.
func (m *LinearModel) Predict(x mat.Matrix) ([]float64, error) {
	if m.needsOffset() {
		return nil, errNeedsOffset
	}
	return m.PredictData(Data{X: x})
}

// PredictData is Predict for data.X, with data.Offset. It refuses data whose Schema
// gives the columns or the labels another meaning than the model's does.
func (m *LinearModel) PredictData(data Data) ([]float64, error) {
	scores, err := m.offsetScores(data)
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

// PredictRow is Predict for one row. It does not allocate, but for an unseen level among very many.
func (m *LinearModel) PredictRow(x []float64) (float64, error) {
	if err := m.checkRow(x); err != nil {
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
	if m.Link == LogitLink && m.needsOffset() {
		return nil, errNeedsOffset
	}
	return m.ProbabilitiesData(Data{X: x})
}

// ProbabilitiesData is to Probabilities as PredictData is to Predict.
func (m *LinearModel) ProbabilitiesData(data Data) (*mat.Dense, error) {
	if m.Link != LogitLink {
		return nil, errNoProbabilities
	}
	scores, err := m.offsetScores(data)
	if err != nil {
		return nil, err
	}
	rows, _ := scores.Dims()
	probabilities := mat.NewDense(rows, len(m.Classes), nil)
	for i := range rows {
		class.Probabilities(probabilities.RawRowView(i), scores.RawRowView(i))
	}
	return probabilities, nil
}

// ProbabilitiesRow is Probabilities for one row. It fills dst, which must be as
// long as Classes, and does not allocate.
func (m *LinearModel) ProbabilitiesRow(dst, x []float64) error {
	if m.Link != LogitLink {
		return errNoProbabilities
	}
	if err := m.checkRow(x); err != nil {
		return err
	}
	if len(dst) != len(m.Classes) {
		return fmt.Errorf("sgd: dst has room for %d probabilities, but the model has %d classes", len(dst), len(m.Classes))
	}
	scores := dst[len(dst)-len(m.Intercept):]
	for k := range scores {
		scores[k] = m.score(x, k)
	}
	err := checkScore(scores[0], x)
	class.Probabilities(dst, scores)
	return err
}

var errNoProbabilities = errors.New("sgd: only a logistic model gives probabilities; use Scores to rank rows")

// Scores returns the linear predictor x·w + b, with a row for each row of x and a
// column for each output. It leaves out any offset.
func (m *LinearModel) Scores(x mat.Matrix) (*mat.Dense, error) { return m.scores(x, m.Schema) }

// scores is Scores for rows that the schema encoded.
func (m *LinearModel) scores(x mat.Matrix, schema *Schema) (*mat.Dense, error) {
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
	averages := schema.averages(t.Cols)
	for k, b := range m.Intercept {
		averages.Rescore(scores[k:], outputs, &t, b, m.Coef.RawRowView(k))
	}
	if table.FirstNonFinite(scores) >= 0 { // as it must be if x has a NaN or an infinity
		return nil, cmp.Or(t.CheckFinite("x"), errScore)
	}
	return mat.NewDense(t.Rows, outputs, scores), nil
}

// offsetScores returns the Scores of the data, with their offset.
func (m *LinearModel) offsetScores(data Data) (*mat.Dense, error) {
	if err := data.checkFor(m.Schema, m.needsOffset()); err != nil {
		return nil, err
	}
	scores, err := m.scores(data.X, cmp.Or(data.Schema, m.Schema))
	if err != nil {
		return nil, err
	}
	for i, offset := range data.Offset {
		floats.AddConst(offset, scores.RawRowView(i))
	}
	return scores, nil
}

func (m *LinearModel) needsOffset() bool { return m.HasOffset || m.Schema.namesOffset() }

func (m *LinearModel) score(x []float64, output int) float64 {
	b, coef := m.Intercept[output], m.Coef.RawRowView(output)
	z := []float64{b + simd.Dot(x, coef)}
	if averages := m.Schema.averages(len(x)); averages != nil {
		averages.Rescore(z, 1, &table.Table{Rows: 1, Cols: len(x), Data: x}, b, coef)
	}
	return z[0]
}

// response returns the prediction for a row with the scores z.
func (m *LinearModel) response(z []float64) float64 {
	switch {
	case m.Threshold != 0 && m.Link == LogitLink:
		var probabilities [2]float64
		class.Probabilities(probabilities[:], z)
		return class.Decide(m.Classes, probabilities[1], m.Threshold)
	case m.Threshold != 0:
		return class.Decide(m.Classes, z[0], m.Threshold)
	case m.Classes != nil:
		return class.Best(m.Classes, z)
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
	return class.CheckThreshold(m.Threshold, m.Classes, m.Link == LogitLink)
}

func (m *LinearModel) checkRow(x []float64) error {
	if m.needsOffset() {
		return errNeedsOffset
	}
	return m.check(len(x))
}

// checkScore names any NaN or infinity in the row x, which would show in its score z.
func checkScore(z float64, x []float64) error {
	if table.Finite(z) {
		return nil
	}
	if j := table.FirstNonFinite(x); j >= 0 {
		return fmt.Errorf("sgd: x has %v in column %d (counted from 0)", x[j], j)
	}
	return errScore
}

var errScore = errors.New("sgd: the linear predictor is not finite; x or the model has huge values")
