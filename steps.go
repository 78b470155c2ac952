package sgd

import (
	"errors"

	"github.com/sgd/sgd/internal/loop"
	descent "github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/rule"
	lin "github.com/sgd/sgd/internal/model/linear"
)

// terms returns the problem as package steps takes it.
func (p *problem) terms() descent.Terms {
	terms := descent.Terms{AddGradient: func(grad, theta []float64, rows []int, key uint64) float64 {
		return p.Add(grad, theta, rows, key, false)
	}}
	if linear, ok := p.obj.(*LinearObjective); ok {
		terms = linear.problem.Terms()
	} else if p.Sparse {
		terms.Support = p.obj.(SparseObjective).Support
	}
	terms.Penalty, terms.Seed = p.Penalty, p.Env.Seed
	return terms
}

// sparseFree returns the engine that needs no tuning for a SparseObjective.
func sparseFree(p *problem, start []float64, average bool) (_ loop.Engine, err error) {
	terms := p.terms()
	if p.Penalty.L1 != nil || p.Penalty.L2 != nil {
		if _, start, err = terms.Survey(p.Rows, start, p.Env.Ctx.Err); err != nil {
			return nil, err
		}
	}
	return descent.NewFree(terms, from(start, average)), nil
}

// onePass is the rule that needs no tuning and no second look at a row.
var onePass = ownEngine{rate: Constant(1), build: func(p *problem, start []float64, average bool) (loop.Engine, error) {
	if p.Penalty.Project != nil {
		return nil, errors.New("sgd: with Penalty.Project, one pass needs a schedule that takes the same step in every coordinate, such as DoG")
	}
	if linear, ok := p.fast.(*LinearObjective); ok {
		return lin.NewOnline(&linear.problem, linear.spec.Classify, from(start, average)), nil
	}
	return descent.NewFree(p.terms(), from(start, average)), nil
}}

func (o *LinearObjective) engine(env *loop.Env, spec rule.Spec, start []float64, average bool) loop.Engine {
	return lin.NewFused(&o.problem, spec, env.BatchSize, from(start, average))
}

// An ownEngine is a schedule that finds its own steps, which the rate only multiplies.
type ownEngine struct {
	build func(p *problem, start []float64, average bool) (loop.Engine, error)
	rate  Rate
}

func (ownEngine) Start(int) (Stepper, error) { return nil, errNoStepper }

func (s ownEngine) engine(p *problem, start []float64, average bool) (loop.Engine, Rate, error) {
	engine, err := s.build(p, start, average)
	return engine, s.rate, err
}

var errNoStepper = errors.New("sgd: this schedule needs the objective itself, so it has no Stepper; pass it to Optimize")

func from(start []float64, average bool) loop.Iterates {
	if average {
		return loop.Iterates{Theta: start, Average: make([]float64, len(start))}
	}
	return loop.Iterates{Theta: start}
}
