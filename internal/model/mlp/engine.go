package mlp

import (
	"slices"

	"golang.org/x/exp/constraints"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
)

// An engine steps with θ and the rule's state in the kernels' own layout. It
// updates each tile of weights while that tile's gradient is in the cache.
type engine[T constraints.Float] struct {
	*backprop[T]
	env     *loop.Env
	rule    *rule.Rule[T]
	average []float64 // in float32, the small shares of a long run would be lost
	mix     float64

	correction, drained []T // for a cluster's local steps

	// live marks the inputs whose weights may have left zero. No rule moves the
	// rest, which are most of a hashed text's. It is empty if all are live.
	live []byte
	lazy *lazy[T] // if set, it moves the first layer

	rowsRead   int  // until they are kept
	summed     bool // the gradient is in sum, and not yet to be computed
	scratch    []scratch[T]
	updateTile func(t *tile, worker int)
}

// scratch is one worker's room for a tile.
type scratch[T constraints.Float] struct {
	grad  [][]T // for each layer, so that the padding stays zero
	theta []float64
}

// engine returns the fused steps of the rule.
func (p *Problem) engine(env *loop.Env, spec rule.Spec, from loop.Iterates) loop.Engine {
	if p.Float64 {
		return newEngine[float64](p, env, spec, from)
	}
	return newEngine[float32](p, env, spec, from)
}

func newEngine[T constraints.Float](p *Problem, env *loop.Env, spec rule.Spec, from loop.Iterates) *engine[T] {
	e := &engine[T]{backprop: newBackprop(p, newLayout[T](p.Net), env.Pool), env: env}
	pack(e.layout, 0, e.theta, from.Theta)
	e.rule = rule.New[T](spec, e.size)
	e.scratch = make([]scratch[T], env.Pool.Size())
	if from.Average != nil {
		e.average = make([]float64, e.size)
		pack(e.layout, 0, e.average, from.Average)
	}
	if e.isSparse(&p.x) {
		e.prepareSparse(from.Theta)
	}
	e.updateTile = func(t *tile, worker int) {
		s := &e.scratch[worker]
		if e.summed {
			e.updateSum(t, s)
			return
		}
		grad := sized(&sized(&s.grad, len(e.layers)+1)[t.layer-embeddingLayer], t.end-t.start)
		e.gradient(0, grad, t)
		e.update(t, grad, s)
	}
	return e
}

// prepareSparse finds the cheapest way to move a first layer that most rows barely touch.
// An average or a penalty needs every weight at every step.
func (e *engine[T]) prepareSparse(theta []float64) {
	p := e.problem
	if idle := e.rule.Idle(); idle != nil && e.average == nil && p.L2(0) == 0 && !p.streamed && !p.sharded {
		e.lazy = &lazy[T]{backprop: e.backprop, rule: e.rule, idle: idle, taken: make([]int32, p.Sizes[0]+1)}
		e.onNew = e.lazy.catchUp
		e.tiles = slices.DeleteFunc(e.tiles, func(t tile) bool { return t.layer == 0 })
		e.sumFrom = (p.Sizes[0] + 1) * e.layers[0].stride
		return
	}
	e.live = make([]byte, p.Sizes[0]+1)
	for i := range e.live {
		if slices.ContainsFunc(theta[i*p.Sizes[1]:][:p.Sizes[1]], func(w float64) bool { return w != 0 }) {
			e.live[i] = 1
		}
	}
}

// pollWork is how many multiply-adds pass between looks at the context: some 25 ms.
const pollWork = 1 << 30

func (e *engine[T]) Steps(b *loop.Batches) (loss float64, err error) {
	sparse, work := e.isSparse(&e.problem.x), 0.0
	if !sparse || e.drained != nil {
		e.live = nil
	}
	e.keepScaledRows(len(b.Rows))
	skipped := 0 // of θ, in a step
	if e.lazy != nil {
		skipped = max(e.Sizes[0]-sparseWork*valuesPerRow(&e.problem.x), 0) * e.layers[0].stride
	}
	for k := range b.Steps {
		rows := len(b.Batch(k))
		e.factor = 1 / float64(rows)
		e.summed = sparse || rows > maxRows
		if e.problem.Dropout > 0 {
			e.key = loop.Key(e.env.Seed, b.T+k)
		}
		for done := 0; done < rows; done += e.count {
			if work > pollWork {
				work = 0
				if err := e.env.Ctx.Err(); err != nil {
					clear(e.sum)
					e.forget()
					return 0, err
				}
			}
			loss += e.run(b.Rows[k*b.Size+done:], min(rows-done, maxRows))
			if e.summed {
				e.accumulate()
			}
			work += float64(2*e.count+updateWork) * float64(e.size-skipped)
		}
		if b.Mix != nil {
			e.mix = b.Mix[k]
		}
		e.rule.Prepare(b.T+k, b.Eta[k])
		if e.lazy != nil {
			e.lazy.step()
		} else {
			e.scatter()
		}
		e.eachTile(e.updateTile)
		e.forget()
	}
	return loss / float64(max(len(b.Rows), 1)), nil
}

// keepScaledRows counts the rows read, and copies the data once that has proved to pay.
// A narrow first layer spends a third of its time waiting for long rows, which are half as long in float32.
func (e *engine[T]) keepScaledRows(rows int) {
	const (
		leastPasses, leastColumns, mostUnits = 8, 64, 32
		mostValues                           = 1 << 23 // 32 MB
	)
	x := &e.problem.x
	pays := !e.Float64 && x.Sparse == nil && e.Used == nil && e.Embeddings == nil && !e.problem.streamed &&
		x.Cols >= leastColumns && e.Sizes[1] <= mostUnits && x.NumStored() <= mostValues
	if !pays || e.scaled != nil {
		return
	}
	e.rowsRead += rows
	if e.rowsRead > leastPasses*x.Rows {
		e.scaled = make([]T, x.NumStored())
		for i := range x.Rows {
			simd.GatherClipped(e.scaled[i*x.Cols:], 0, x.Row(i), 0, []int{0}, 1, e.Center, e.gain, e.limit())
		}
	}
}

// scatter moves the gradient of the touched inputs to sum, and marks them live.
func (e *engine[T]) scatter() {
	for _, input := range e.touched.list {
		copy(e.sum[int(input)*e.layers[0].stride:], e.sparseGradient(input))
		if len(e.live) > 0 {
			e.live[input] = 1
		}
	}
}

// updateSum moves one tile of θ by the gradient in sum, which it clears.
func (e *engine[T]) updateSum(t *tile, s *scratch[T]) {
	if t.layer != 0 || len(e.live) == 0 {
		e.update(t, e.sumOf(t), s)
		clear(e.sumOf(t))
		return
	}
	for lo := t.lo; lo < t.hi; {
		hi := lo // the end of the run of live inputs from lo
		for hi < t.hi && e.live[hi] != 0 {
			hi++
		}
		if hi > lo {
			part := e.tile(t.layer, lo, hi)
			e.update(&part, e.sumOf(&part), s)
			clear(e.sumOf(&part))
		}
		lo = hi + 1
	}
}

// update moves one tile of θ by its gradient, which it changes.
func (e *engine[T]) update(t *tile, grad []T, s *scratch[T]) {
	theta := e.theta[t.start:t.end]
	if e.drained != nil {
		simd.Axpy(1, grad, e.drained[t.start:])
		simd.Axpy(1, e.correction[t.start:t.end], grad)
	}
	if l2 := e.problem.L2(t.layer); l2 > 0 && t.layer == embeddingLayer {
		simd.Axpy(T(l2), theta, grad)
	} else if l2 > 0 {
		layer := &e.layers[t.layer]
		simd.Axpy(T(l2), theta[:(min(t.hi, layer.in)-t.lo)*layer.stride], grad)
	}
	if e.average != nil && e.mix > 0 {
		wide := sized(&s.theta, len(theta))
		simd.Convert(wide, theta)
		simd.Lerp(e.average[t.start:t.end], wide, e.mix)
	}
	e.rule.Apply(theta, grad, t.start)
}

func (e *engine[T]) Read(theta, average []float64) {
	if e.lazy != nil {
		e.lazy.read(theta)
		unpack(e.layout, 1, theta, e.theta)
		return
	}
	unpack(e.layout, 0, theta, e.theta)
	if average != nil {
		unpack(e.layout, 0, average, e.average)
	}
}

func (e *engine[T]) Write(theta, correction []float64) {
	pack(e.layout, 0, e.theta, theta)
	pack(e.layout, 0, sized(&e.correction, e.size), correction)
	clear(sized(&e.drained, e.size))
}

func (e *engine[T]) Drain(sum []float64) { unpack(e.layout, 0, sum, e.drained) }

func (e *engine[T]) State() loop.State {
	state := loop.State{
		"theta": e.theta, "average": e.average, "rule": e.rule.State(),
		"live": &e.live, "correction": e.correction, "drained": e.drained,
	}
	if e.lazy != nil {
		state["lazy"] = e.lazy.state()
	}
	return state
}
