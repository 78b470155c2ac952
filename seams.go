package sgd

import (
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
)

// A solvedObjective answers a nil schedule with a solver of its own.
type solvedObjective interface {
	solver(env *loop.Env, start []float64) (loop.Solver, error)
}

// A fusedObjective takes plain steps, with its own penalty, faster than the
// general engine does. It returns nil if it has no such path for the rule. It is
// not asked if the run has a preconditioner or sums each batch over a cluster.
type fusedObjective interface {
	engine(env *loop.Env, spec rule.Spec, start []float64, average bool) loop.Engine
}

// An engineSchedule needs more of the objective than a batch's gradient.
// Its engine gets Batches.Eta from the Rate that it returns.
type engineSchedule interface {
	engine(p *problem, start []float64, average bool) (loop.Engine, Rate, error)
}

// A builtinObjective may be called from many goroutines at once.
type builtinObjective interface {
	concurrent()
}

// A shardedObjective is a built-in objective that can run on a cluster.
type shardedObjective interface {
	// sharded reports whether it was built with Data.Cluster.
	sharded() bool
}
