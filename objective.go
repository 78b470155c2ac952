package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/variance"
	"github.com/sgd/sgd/internal/objective"
)

// An Objective is the function that Optimize minimises:
//
//	F(θ) = (1/n) Σ fᵢ(θ) + J(θ)
//
// J is zero unless it is a [PenalizedObjective] or comes from [Penalize], and an [EndlessObjective] has no finite n.
// To be a [BatchObjective], [ConcurrentObjective], [SparseObjective], [SpanObjective], [SizedObjective]
// or [ScheduledObjective] changes how F is minimised, never what it is.
type Objective interface {
	// Size returns n, the number of terms.
	Size() int
	// AddGradient adds ∇fᵢ(θ) to grad and returns fᵢ(θ). It must not change theta.
	AddGradient(grad, theta []float64, i int) (loss float64)
}

// A BatchObjective does a whole batch in one call.
type BatchObjective interface {
	Objective
	// AddBatchGradient adds Σ ∇fᵢ(θ) over the rows to grad and returns Σ fᵢ(θ).
	// If grad is nil, only the sum of the losses is wanted.
	//
	// The key seeds any randomness, such as dropout. It comes from the run's seed
	// and the step, and is shared by the parts of a batch, so mix it with the
	// row. A key of 0 asks for F itself: the same value on every call.
	AddBatchGradient(grad, theta []float64, rows []int, key uint64) (loss float64)
}

// A SparseObjective has terms that each depend on few parameters. A step then
// costs time in proportion to those alone, with penalties and averaging.
type SparseObjective interface {
	Objective
	// Support appends to dst the index of every parameter that fᵢ reads.
	Support(dst []int, i int) []int
}

// A SpanObjective is sparse by whole runs of θ, such as the rows of a table of embeddings.
// That is quicker than Support, and what a batch reads may depend on its key.
type SpanObjective interface {
	Objective
	// Spans appends to dst a {from, to} for each θ[from:to] that the rows read
	// under the key of AddBatchGradient. Spans may repeat and overlap.
	Spans(dst [][2]int, rows []int, key uint64) [][2]int
}

// An EndlessObjective is an expected risk, F(θ) = E f(θ, ξ), with no finite n. Each pair of a key and a row is an
// independent draw of ξ, also for rows beyond Size. That is only the length of an epoch, and the draws that estimate F.
type EndlessObjective interface {
	BatchObjective
	Endless() bool
}

// A ConcurrentObjective says whether it may be called from many goroutines at once.
// If so, a run uses all cores where that pays, unless Settings.Workers is set.
type ConcurrentObjective interface {
	Objective
	Concurrent() bool
}

// A SizedObjective knows how many parameters it has, so that a start of the
// wrong length is refused before the first step.
type SizedObjective interface {
	Objective
	Dim() int
}

// A ScheduledObjective names the schedule that Optimize uses in place of nil.
type ScheduledObjective interface {
	Objective
	// DefaultSchedule may also fill in fields that the caller left zero.
	// The settings are the run's own copy.
	DefaultSchedule(ctx context.Context, settings *Settings) (StepSchedule, error)
}

// A Penalty is the J in F, with any constraints on θ:
//
//	J(θ) = Σ Scaleⱼ·(L1·|θⱼ| + L2/2·θⱼ²)
//
// L1 and the constraints are applied by a proximal step, which leaves exact zeros
// in the final iterate. A schedule or preconditioner under which that step would
// solve another problem is refused.
type Penalty struct {
	L1, L2 float64
	Scale  []float64 // default all 1; a 0 leaves a parameter, such as an intercept, free
	// L2Scale, if set, takes the place of Scale for the L2.
	L2Scale []float64

	// Lower and Upper, if set, bound each parameter. Use math.Inf for no bound.
	Lower, Upper []float64

	// Frozen lists the parameters that keep their values from the start. It acts as bounds do.
	Frozen []int

	// Project, if set, moves theta to the nearest point of a convex set.
	// It cannot be combined with L1 or bounds.
	Project func(theta []float64)
}

// A PenalizedObjective has a J. Its AddGradient leaves J out.
type PenalizedObjective interface {
	Objective
	Penalty() Penalty
}

// Penalize returns obj with a penalty, on top of any that it has.
func Penalize(obj Objective, penalty Penalty) Objective { return &penalized{obj, penalty} }

type penalized struct {
	Objective
	added Penalty
}

// unwrap returns the objective inside any calls of Penalize, and all its penalties.
func unwrap(obj Objective) (Objective, []objective.Part) {
	if p, ok := obj.(*penalized); ok {
		inner, parts := unwrap(p.Objective)
		return inner, append(parts, objective.Part(p.added))
	}
	if p, ok := obj.(PenalizedObjective); ok && !check.IsNil(obj) {
		return obj, []objective.Part{objective.Part(p.Penalty())}
	}
	return obj, nil
}

// Func returns the Objective of n terms whose AddGradient is f.
func Func(n int, f func(grad, theta []float64, i int) (loss float64)) Objective {
	if f == nil {
		return nil
	}
	return &funcObjective{n, f}
}

type funcObjective struct {
	n int
	f func(grad, theta []float64, i int) float64
}

func (o *funcObjective) Size() int { return o.n }

func (o *funcObjective) AddGradient(grad, theta []float64, i int) float64 { return o.f(grad, theta, i) }

// Expected returns the EndlessObjective whose F is the mean of f over all draws. Like AddGradient, f adds
// to grad. It must take all its randomness from rng, and use it in the same way whatever θ is.
func Expected(f func(grad, theta []float64, rng *rand.Rand) (loss float64)) Objective {
	if f == nil {
		return nil
	}
	return objective.Drawn(f)
}

// Value returns F(θ): the mean of the fᵢ, plus the penalty. It ignores constraints.
// It is NaN if the objective is nil or empty, or if theta does not fit it.
func Value(obj Objective, theta []float64) float64 {
	p, err := newProblem(context.Background(), obj, theta, &Settings{})
	if err != nil {
		return math.NaN()
	}
	defer p.Env.Pool.Close()
	value, _ := p.Evaluate(nil, theta, nil) // only a context or a cluster can fail
	return value
}

// FuncAndGrad returns F and its gradient, for dim parameters, in the form that
// gonum's optimize package takes:
//
//	optimize.Minimize(optimize.Problem{Func: f, Grad: grad}, start, nil, nil)
//
// Its methods need a smooth F, so an L1 penalty or a constraint is an error.
func FuncAndGrad(obj Objective, dim int) (f func(theta []float64) float64, grad func(grad, theta []float64), err error) {
	p, err := newProblem(context.Background(), obj, make([]float64, max(dim, 0)), &Settings{Workers: 1})
	if err != nil {
		return nil, nil, err
	}
	if !p.Penalty.Smooth() {
		return nil, nil, errors.New("sgd: an objective with an L1 penalty or a constraint has no gradient to hand over")
	}
	var mu sync.Mutex // some of gonum's methods evaluate concurrently
	evaluate := func(grad, theta []float64) float64 {
		mu.Lock()
		defer mu.Unlock()
		value, _ := p.Evaluate(grad, theta, nil) // only a context or a cluster can fail
		return value
	}
	f = func(theta []float64) float64 { return evaluate(nil, theta) }
	return f, func(grad, theta []float64) { evaluate(grad, theta) }, nil
}

// CheckGradient compares AddGradient at theta with central differences of the
// loss, on up to 20 rows, and names the first row and parameter where they
// disagree. It also checks that the gradient is added, not assigned. Choose a
// theta away from zeros and kinks. Of many parameters it checks 1,000 a row.
func CheckGradient(obj Objective, theta []float64) error {
	p, err := newProblem(context.Background(), obj, theta, &Settings{Workers: 1})
	if err != nil {
		return err
	}
	return p.CheckGradient(theta)
}

// TermKind says what the fᵢ of an objective are, on which its standard errors depend.
type TermKind string

const (
	// NegativeLogLikelihoods are −log p(rowᵢ | θ), at that scale; a constant may be left out.
	NegativeLogLikelihoods TermKind = "negative log-likelihoods"
	// SquaredResiduals are one square each, times any positive weight or constant. Their variance is estimated.
	SquaredResiduals TermKind = "squared residuals"
)

// ObjectiveInference is the optimum of an objective with its standard errors. Printed, it is a summary like R's.
type ObjectiveInference struct {
	Result *Result
	Terms  TermKind

	// ModelBased errors hold if the model is right. Sandwich errors (HC0) need only independent rows, and
	// are empty unless those outnumber the parameters. Both leave out the parameters that are frozen.
	ModelBased, Sandwich Estimates

	Rows int
	Sum  float64 // Σ fᵢ
}

// Infer is Optimize under a nil schedule, with standard errors, for up to 1,000 parameters. If the objective has
// a method Names() []string, that names them. Where the errors would not hold it returns an error: short of
// the optimum, at a bound or a kink, under a penalty, or if the data do not determine every parameter.
func Infer(
	ctx context.Context, obj Objective, start []float64, terms TermKind, settings *Settings,
) (*ObjectiveInference, error) {
	s := settings.own()
	known := terms == NegativeLogLikelihoods || terms == SquaredResiduals
	if err := cmp.Or(checkStart(start), s.check("Infer on an objective", "Cluster"),
		check.That(known, "the TermKind", fmt.Sprintf("%q", terms), "NegativeLogLikelihoods or SquaredResiduals")); err != nil {
		return nil, err
	}
	p, err := newProblem(ctx, obj, start, &s)
	if err != nil {
		return nil, err
	}
	defer p.Env.Pool.Close()
	if _, ok := p.Terms.(modelObjective); ok {
		return nil, errors.New("sgd: Infer is for an objective of your own; a linear model has a method Infer")
	}
	if p.Endless {
		return nil, errors.New("sgd: an expected risk has no data, and so no standard errors")
	}
	fit, err := variance.New(p.Problem, terms == SquaredResiduals)
	if err != nil {
		return nil, err
	}
	s.Tolerance = cmp.Or(s.Tolerance, fit.Tolerance())
	result, err := Optimize(ctx, obj, start, nil, &s)
	if err == nil && result.Stop != Converged {
		err = fmt.Errorf("%w: standard errors need the optimum, but the run ended with %q", ErrNotConverged, result.Stop)
	}
	if err == nil {
		err = fit.Measure(result.Solution)
	}
	if err != nil {
		return nil, err
	}
	result.Solution, result.Loss = fit.Theta, fit.Sum/float64(p.Rows)
	inference := &ObjectiveInference{
		Result: result, Terms: terms, Rows: fit.Rows, Sum: fit.Sum,
		ModelBased: estimatesOf(fit, fit.Model), Sandwich: estimatesOf(fit, fit.Sandwich),
	}
	if terms == SquaredResiduals {
		inference.ModelBased.DF = float64(fit.Rows - len(fit.Free))
	}
	return inference, nil
}

func estimatesOf(fit *variance.Fit, covariance *mat.SymDense) Estimates {
	e := Estimates{Covariance: covariance, DF: math.Inf(1)}
	if covariance == nil {
		return e
	}
	e.Names = slices.Clone(fit.Names)
	for k, j := range fit.Free {
		e.Values, e.StdErr = append(e.Values, fit.Theta[j]), append(e.StdErr, math.Sqrt(covariance.At(k, k)))
	}
	return e
}

// String returns the table of model-based estimates, and the measures of the fit.
func (f *ObjectiveInference) String() string {
	e := f.ModelBased
	text := fmt.Sprintf("Parameters:\n%v\n%d rows, %d parameters\n", e, f.Rows, len(e.Values))
	if f.Terms == SquaredResiduals {
		return text + fmt.Sprintf("Residual sum of squares: %.7g\nResidual standard error: %.5g on %.10g degrees of freedom\n",
			f.Sum, math.Sqrt(f.Sum/e.DF), e.DF)
	}
	return text + fmt.Sprintf("Log-likelihood: %.7g, AIC: %.7g\n", -f.Sum, 2*float64(len(e.Values))+2*f.Sum)
}

// A modelObjective is that of a built-in model. It may be called from many goroutines at once.
type modelObjective interface {
	family(penalty objective.Penalty) method.Family
}

// newProblem checks an objective, and takes it apart for one run on this rank's rows.
// The caller closes its pool.
func newProblem(ctx context.Context, given Objective, start []float64, s *Settings) (*method.Problem, error) {
	return problemWith(ctx, given, slices.Clone(start), s)
}

// problemWith is newProblem for a start that nobody else holds.
func problemWith(ctx context.Context, given Objective, start []float64, s *Settings) (*method.Problem, error) {
	obj, parts := unwrap(given)
	if err := checkObjective(ctx, obj, len(start), s.Cluster != nil); err != nil {
		return nil, err
	}
	penalty, err := objective.Combine(parts, start)
	if err != nil {
		return nil, err
	}
	p := &method.Problem{
		Problem: &objective.Problem{Terms: obj, Penalty: penalty, Dim: len(start), Rows: obj.Size(), Total: obj.Size()},
		Start:   start, Settings: s.forMethod(), Loop: descend, Planned: planned,
	}
	_, p.Wrapped = given.(*penalized)
	penalty.Prox(p.Start, 0, nil)

	// A type that embeds a model's objective may override AddGradient, which every shortcut would miss.
	workers := max(s.Workers, 1)
	model, isModel := obj.(modelObjective)
	embeds := isModel && check.Inherits[modelObjective](obj)
	if embeds {
		p.Family.NoCluster = model.family(penalty).NoCluster
	} else if isModel {
		p.Family, workers = model.family(penalty), s.Workers
	}
	if !embeds {
		p.Batch, _ = obj.(BatchObjective)
		p.Sparse, _ = obj.(SparseObjective)
		if endless, ok := obj.(EndlessObjective); ok && endless.Endless() {
			p.Endless, p.Sparse = true, nil // its fixed draws do not tell what is never read
		} else if spans, ok := obj.(SpanObjective); ok {
			p.UseSpans(spans, s.Cluster != nil)
		}
	}
	if safe, ok := check.Own[ConcurrentObjective](obj); ok && safe.Concurrent() {
		workers, p.Thrifty = s.Workers, s.Workers == 0
	}
	p.Env = &loop.Env{Ctx: ctx, Pool: parallel.New(workers), Seed: s.Seed, BatchSize: s.BatchSize, Tolerance: s.Tolerance}
	return p, nil
}

func checkObjective(ctx context.Context, obj Objective, dim int, shard bool) error {
	switch sized, ok := obj.(SizedObjective); {
	case ctx == nil:
		return check.ErrNilContext
	case check.IsNil(obj):
		return errNilObjective
	case obj.Size() < 0 || obj.Size() == 0 && !shard:
		return fmt.Errorf("sgd: the objective has no rows: its Size is %d", obj.Size())
	case ok && sized.Dim() != dim:
		return checkDim(sized, dim)
	case dim == 0:
		return errors.New("sgd: θ is empty; it needs a value for each parameter")
	}
	return nil
}

var errNilObjective = errors.New("sgd: the objective is nil")

func checkStart(start []float64) error {
	if j := table.FirstNonFinite(start); j >= 0 {
		return fmt.Errorf("sgd: the start has %v in parameter %d", start[j], j)
	}
	return nil
}

func checkDim(obj SizedObjective, dim int) error {
	if dim != obj.Dim() {
		return fmt.Errorf("sgd: θ has %d values, but the objective has %d parameters", dim, obj.Dim())
	}
	return nil
}

// checkTheta returns an error unless theta can be made into a model of obj.
func checkTheta(obj SizedObjective, theta []float64) error {
	if j := table.FirstNonFinite(theta); j >= 0 {
		return fmt.Errorf("sgd: θ has %v in parameter %d", theta[j], j)
	}
	return checkDim(obj, len(theta))
}
