package sgd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// Value returns F(θ): the mean of the fᵢ, plus the penalty. It ignores constraints.
// It is NaN if the objective is nil or empty, or if theta does not fit it.
func Value(obj Objective, theta []float64) float64 {
	p, err := newProblem(context.Background(), obj, len(theta), &Settings{})
	if err != nil {
		return math.NaN()
	}
	defer p.Env.Pool.Close()
	value, _ := p.Evaluate(nil, theta, nil) // only a context or a cluster can fail
	return value
}

// A problem is an objective that has been checked and taken apart for one run.
type problem struct {
	*objective.Problem
	obj Objective // without the wrappers of Penalize

	// fast is where to look for the fast paths of built-in objectives. It is nil if
	// they would miss something: an added penalty, or a type that embeds a
	// built-in objective and may override its methods.
	fast Objective
}

// newProblem returns the problem on this rank's rows. The caller closes its pool.
func newProblem(ctx context.Context, given Objective, dim int, settings *Settings) (*problem, error) {
	obj, penalties := unwrap(given)
	if isNil(obj) {
		return nil, errors.New("sgd: the objective is nil")
	}
	n := obj.Size()
	if n < 0 || n == 0 && settings.Cluster == nil {
		return nil, fmt.Errorf("sgd: the objective has no rows: its Size is %d", n)
	}
	if sized, ok := obj.(SizedObjective); ok {
		if err := checkDim(sized, dim); err != nil {
			return nil, err
		}
	}
	if dim == 0 {
		return nil, errors.New("sgd: θ is empty; it needs a value for each parameter")
	}
	penalty, err := combine(penalties, dim)
	if err != nil {
		return nil, err
	}

	p := &problem{Problem: &objective.Problem{Terms: obj, Penalty: penalty, Dim: dim, Rows: n, Total: n}, obj: obj}
	_, inherits := obj.(builtinObjective)
	builtin := inherits && reflect.Indirect(reflect.ValueOf(obj)).Type().PkgPath() == reflect.TypeFor[Settings]().PkgPath()
	if builtin || !inherits {
		p.Batch, _ = obj.(BatchObjective)
		_, p.Sparse = obj.(SparseObjective)
	}
	workers := max(settings.Workers, 1)
	if builtin {
		workers = settings.Workers
		if _, wrapped := given.(*penalized); !wrapped {
			p.fast = obj
		}
	}
	p.Env = &loop.Env{Ctx: ctx, Pool: parallel.New(workers), Seed: settings.Seed, BatchSize: settings.BatchSize, Tolerance: settings.Tolerance}
	return p, nil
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

// isNil also sees a nil pointer or function inside an interface.
func isNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || (value.Kind() == reflect.Pointer || value.Kind() == reflect.Func) && value.IsNil()
}

// byValue returns what v points to, so that T and *T can be treated alike.
func byValue(v any) any {
	if isNil(v) {
		return nil
	}
	return reflect.Indirect(reflect.ValueOf(v)).Interface()
}
