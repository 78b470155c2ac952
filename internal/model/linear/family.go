package linear

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/rule"
	"github.com/sgd/sgd/internal/objective"
)

// An Objective is a Problem with what is known of all ranks' rows.
type Objective struct {
	Problem
	Classes     []float64 // nil for a regression
	TotalWeight float64

	Theta          float64 // of the negative binomial
	scaleless      bool    // the Delta that was found is only rounding error
	thetaEstimated bool

	perColumn PerColumn
	spreads   []float64 // of the columns, if the penalty is on standardised ones
	shared    bool      // the rows are one rank's
	path      *path     // nil for a lone run

	diagnosis     atomic.Pointer[diagnosis] // of the latest optimum
	inferredValue float64                   // F there, when Covariances last read the rows
	absorbed      absorption
}

// Load checks the data and makes them the rows, once the Problem has its other fields.
func (o *Objective) Load(data input.Data, classify bool, group *cluster.Group) error {
	rows, weight, err := data.Pool(group)
	if err != nil {
		return err
	}
	o.X, o.Weights, o.Offset, o.Outputs = data.X, data.Weights, data.Offset, 1
	o.setLoss(o.Loss)
	o.TotalWeight, o.WeightScale = weight, float64(rows)/weight
	if err := o.findClasses(data, classify, group); err != nil {
		return err
	}
	if len(o.Classes) > 2 {
		o.Outputs = len(o.Classes)
	}
	o.Y, err = o.targets(data)
	return cmp.Or(err, o.checkSize())
}

// findClasses checks that the targets are of the model's kind, and gives a classifier its classes.
func (o *Objective) findClasses(data input.Data, classify bool, group *cluster.Group) error {
	if !classify {
		return data.CheckNumeric()
	}
	shares, err := data.PoolShares(group)
	if err == nil && shares && o.Loss.logistic {
		o.Classes, o.Loss = []float64{0, 1}, newBinomial()
	} else if err == nil {
		o.Classes, err = data.PoolClasses(group)
	}
	return err
}

// targets returns data.Y as the loss sees it.
func (o *Objective) targets(data input.Data) ([]float64, error) {
	if err := o.Loss.CheckTargets(data.Y); err != nil {
		return nil, err
	}
	if o.Classes == nil || slices.Equal(o.Classes, []float64{-1, 1}) {
		return data.Y, nil
	}
	targets := make([]float64, len(data.Y))
	if o.Loss.shares {
		for i, share := range data.Y {
			targets[i] = 2*share - 1
		}
		return targets, nil
	}
	if len(o.Classes) == 2 {
		middle := o.Classes[0]/2 + o.Classes[1]/2
		for i, y := range data.Y {
			targets[i] = math.Copysign(1, y-middle)
		}
		return targets, nil
	}
	if data.Offset != nil {
		return nil, fmt.Errorf("sgd: Data.Offset needs a model with one output, but there are %d classes", len(o.Classes))
	}
	for i, y := range data.Y {
		k, _ := class.Index(o.Classes, y)
		targets[i] = float64(k)
	}
	return targets, nil
}

// Family returns what a linear model does best. Its fused steps take
// one L1 and one L2 on all coefficients, and none on the intercepts.
func (o *Objective) Family(penalty objective.Penalty) method.Family {
	family := method.Family{Terms: o.Terms, SAGA: o.newSAGA, Identify: o.identify}
	family.Kinked = o.Loss.Kinked() || o.Loss.unshaped != nil
	l1, uniformL1 := o.uniform(penalty.L1)
	l2, uniformL2 := o.uniform(penalty.L2)
	if !uniformL1 || !uniformL2 || penalty.Lower != nil || penalty.Project != nil {
		family.Solver = o.unevenSolver(penalty)
		family.Conclude = func(run *loop.Supervisor) error { return o.diagnoseUnrestrained(run, penalty) }
		return family
	}
	p := &o.Problem // whose rows a stream replaces
	if l1 != p.L1 || l2 != p.L2 {
		p = new(o.Problem)
		p.L1, p.L2 = l1, l2
	}
	var solver *Solver // the run's latest
	family.Solver = func(env *loop.Env, start []float64) (_ loop.Solver, err error) {
		solver, err = o.solver(p, env, start)
		return solver, err
	}
	family.Fused = func(env *loop.Env, spec rule.Spec, from loop.Iterates) loop.Engine {
		return newFused(p, spec, env.BatchSize, from)
	}
	family.OnePass = func(env *loop.Env, from loop.Iterates) loop.Engine {
		return newOnePass(p, o.Classes != nil, env.BatchSize, from)
	}
	if l1 == 0 && l2 == 0 {
		family.Conclude = func(run *loop.Supervisor) error { return o.diagnose(run, solver) }
	}
	return family
}

// identify is method.Family.Identify. A loss is known by its slopes, near the target and far from it.
func (o *Objective) identify(id loop.Identity, rows bool) {
	var slopes []float64
	for _, y := range []float64{-1, 1} {
		if o.Classes == nil {
			y = 2 + y // which every regression takes
		}
		for _, z := range []float64{-1e15, -30, 0.3, y + 1e-4, 30, 1e15} {
			slopes = append(slopes, o.Loss.Slope(z, y))
		}
	}
	id.Probes["loss"] = slopes
	id.Fact("model", o.Intercept, o.Classes)
	if rows {
		id.Fact("objective or data", loop.DigestRows(&o.X, o.Y, o.Weights, o.Offset))
	}
}

// uniform returns the weight of every coefficient, if they share one and the intercepts have none.
func (p *Problem) uniform(weights []float64) (weight float64, ok bool) {
	if weights == nil {
		return 0, true
	}
	coefficients := weights[p.First():]
	return coefficients[0], allZero(weights[:p.First()]) && slices.Equal(coefficients[1:], coefficients[:len(coefficients)-1])
}

// diagnose looks for coefficients that mean nothing, if the solver has found an optimum.
func (o *Objective) diagnose(run *loop.Supervisor, s *Solver) error {
	if !run.Solver || run.Stop != loop.Converged {
		return nil
	}
	o.diagnosis.Store(s.diagnose())
	return s.err
}

// Flaws returns those of theta, if it is the latest optimum.
func (o *Objective) Flaws(theta []float64) Flaws {
	if d := o.diagnosis.Load(); d != nil && slices.Equal(d.theta, theta) {
		return d.Flaws
	}
	return Flaws{}
}
