package mlp

import (
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/rule"
	"github.com/sgd/sgd/internal/simd"
)

// An engine steps with θ and the rule's state in the kernels' own layout. It
// updates each tile of weights while that tile's gradient is in the cache.
type engine[T simd.Float] struct {
	*backprop[T]
	env     *loop.Env
	rule    *rule.Rule[T]
	average []float64 // in float32, the small shares of a long run would be lost
	mix     float64

	correction, drained []T // for a cluster's local steps

	summed     bool // the gradient is in sum, and not yet to be computed
	scratch    []scratch[T]
	updateTile func(task, worker int)
}

// scratch is one worker's room for a tile.
type scratch[T simd.Float] struct {
	grad  [][]T // for each layer, so that the padding stays zero
	theta []float64
}

// Engine returns the fused steps of the rule, from start.
func (p *Problem) Engine(env *loop.Env, spec rule.Spec, start []float64, average bool) loop.LocalEngine {
	if p.Float64 {
		return newEngine[float64](p, env, spec, start, average)
	}
	return newEngine[float32](p, env, spec, start, average)
}

func newEngine[T simd.Float](p *Problem, env *loop.Env, spec rule.Spec, start []float64, average bool) *engine[T] {
	e := &engine[T]{backprop: newBackprop(p, newLayout[T](p.Net), env.Pool), env: env}
	pack(e.layers, e.theta, start)
	e.rule, e.scratch = rule.New[T](spec, e.size), make([]scratch[T], env.Pool.Size())
	if average {
		e.average = make([]float64, e.size)
	}
	e.updateTile = func(task, worker int) { e.update(&e.tiles[task], &e.scratch[worker]) }
	return e
}

// pollWork is how many multiply-adds pass between looks at the context: some 10 ms.
const pollWork = 1 << 28

func (e *engine[T]) Steps(b *loop.Batches) (loss float64, err error) {
	sparse, work := e.isSparse(&e.problem.x), 0.0
	for k := range b.Len() {
		rows := len(b.Batch(k))
		e.factor, e.summed = 1/float64(rows), sparse || rows > maxRows
		if e.problem.Dropout > 0 {
			e.key = loop.Key(e.env.Seed, b.T+k)
		}
		for done := 0; done < rows; done += e.count {
			if work > pollWork {
				if work, err = 0, e.env.Ctx.Err(); err != nil {
					clear(e.sum)
					return 0, err
				}
			}
			if loss += e.run(b.Rows[k*b.Size+done:], min(rows-done, maxRows)); e.summed {
				e.accumulate()
			}
			work += float64(2*e.count+updateWork) * float64(e.size)
		}
		if b.Mix != nil {
			e.mix = b.Mix[k]
		}
		e.rule.Prepare(b.T+k, b.Eta[k])
		e.workers(e.count).Run(len(e.tiles), e.updateTile)
	}
	return loss / float64(max(len(b.Rows), 1)), nil
}

// update moves one tile of θ.
func (e *engine[T]) update(t *tile, s *scratch[T]) {
	theta, layer := e.theta[t.start:t.end], &e.layers[t.layer]
	var grad []T
	if e.summed {
		grad = e.sum[t.start:t.end]
	} else {
		grad = sized(&sized(&s.grad, len(e.layers))[t.layer], len(theta))
		e.gradient(0, grad, t)
	}
	if e.drained != nil {
		simd.Axpy(1, grad, e.drained[t.start:])
		simd.Axpy(1, e.correction[t.start:t.end], grad)
	}
	if l2 := e.problem.L2(t.layer); l2 > 0 {
		simd.Axpy(T(l2), theta[:(min(t.hi, layer.in)-t.lo)*layer.stride], grad)
	}
	if e.average != nil && e.mix > 0 {
		wide := sized(&s.theta, len(theta))
		simd.Convert(wide, theta)
		simd.Lerp(e.average[t.start:t.end], wide, e.mix)
	}
	if e.rule.Apply(theta, grad, t.start); e.summed {
		clear(grad)
	}
}

func (e *engine[T]) Read(theta, average []float64) {
	unpack(e.layers, theta, e.theta)
	if average != nil {
		unpack(e.layers, average, e.average)
	}
}

func (e *engine[T]) Write(theta, correction []float64) {
	pack(e.layers, e.theta, theta)
	pack(e.layers, sized(&e.correction, e.size), correction)
	clear(sized(&e.drained, e.size))
}

func (e *engine[T]) Drain(sum []float64) { unpack(e.layers, sum, e.drained) }

func (e *engine[T]) State() loop.State {
	return loop.State{"theta": e.theta, "average": e.average, "rule": e.rule.State(), "correction": e.correction, "drained": e.drained}
}
