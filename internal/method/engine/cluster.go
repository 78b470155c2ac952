package engine

import (
	"math"
	"math/bits"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A Synchronous run sums each batch over the ranks, so that all hold the same θ.
// Each rank gives rows to a batch in proportion to its shard.
type Synchronous struct {
	*Run
	engine *Dense
}

// NewSynchronous returns the run for a driver of the engine. The epochs are
// those of the pooled rows.
func NewSynchronous(driver *Driver, engine *Dense, epochs Epochs) *Synchronous {
	return &Synchronous{NewRun(engine.problem, driver, epochs), engine}
}

// Advance implements loop.Run.
func (r *Synchronous) Advance(steps int) (report loop.Report, err error) {
	p, first := r.engine.problem, r.epochs.position(r.T)
	var sum, seen float64
	for range steps {
		from, to := r.epochs.position(r.T), r.epochs.position(r.T+1)
		rows := r.draw(r.share(from), r.share(to))
		b, err := r.plan(rows, len(rows), 1)
		if err != nil {
			return report, err
		}
		loss := r.engine.gradient(rows, b.T, steps == 1)
		if steps == 1 && p.Env.Ctx.Err() != nil {
			return report, p.Env.Ctx.Err()
		}
		loss, count, err := p.Pool(r.engine.grad, loss, len(rows))
		if err != nil {
			return report, err
		}
		// Shares are rounded, so dividing by the nominal size, not by count,
		// is what gives every row the same weight.
		r.engine.update(b, 0, loss, float64(to-from))
		r.T++
		sum, seen = sum+loss, seen+count
	}
	return loop.Report{Passes: float64(r.epochs.position(r.T)-first) / float64(p.Total), Loss: sum / max(seen, 1), Gap: math.NaN()}, nil
}

// share returns how many of the first pooled rows in the sequence are this rank's.
func (r *Synchronous) share(pooled int64) int64 {
	high, low := bits.Mul64(uint64(pooled), uint64(r.sampler.n))
	share, _ := bits.Div64(high, low, uint64(r.epochs.Rows))
	return int64(share)
}

// A Local run lets each rank take a round of steps alone, and then averages
// their iterates. Between rounds it also swaps each rank's mean gradient for the
// pooled one (SCAFFOLD; Karimireddy et al., 2020), as shards that differ would
// otherwise pull the average away from the pooled optimum.
type Local struct {
	own     *Run
	engine  loop.LocalEngine
	problem *objective.Problem
	pooled  Epochs
	period  int
	t       int
	weight  float64   // this rank's share of the rows
	mean    []float64 // its mean gradient in the last round
	message []float64 // θ, then a gradient or the average
}

// NewLocal returns the run for a driver of the engine, which must step on this
// rank's rows alone. The epochs are those of the pooled rows.
func NewLocal(p *objective.Problem, driver *Driver, engine loop.LocalEngine, epochs Epochs, period int, start []float64) *Local {
	r := &Local{
		engine: engine, problem: p, pooled: epochs, period: period,
		weight: float64(p.Rows) / float64(p.Total), mean: make([]float64, p.Dim), message: make([]float64, 2*p.Dim),
	}
	batch := max(int(math.Round(float64(epochs.Batch)*r.weight)), 1)
	r.own = NewRun(p, driver, Epochs{epochs.Order, p.Rows, batch})
	engine.Write(start, r.mean)
	return r
}

// Advance implements loop.Run.
func (r *Local) Advance(steps int) (loop.Report, error) {
	first := r.pooled.position(r.t)
	var sum float64
	for end := r.t + steps; r.t < end; {
		next := min(end-r.t, r.period-r.t%r.period)
		if r.weight > 0 {
			report, err := r.own.Advance(next)
			if err != nil {
				return report, err
			}
			sum += report.Loss * float64(next)
		}
		if r.t += next; r.t%r.period == 0 {
			if err := r.endRound(); err != nil {
				return loop.Report{}, err
			}
		}
	}
	loss, _, err := r.problem.Pool(nil, r.weight*sum/float64(steps), 0)
	return loop.Report{Passes: float64(r.pooled.position(r.t)-first) / float64(r.pooled.Rows), Loss: loss, Gap: math.NaN()}, err
}

func (r *Local) endRound() error {
	theta, correction := r.message[:len(r.mean)], r.message[len(r.mean):]
	r.engine.Read(theta, nil)
	r.engine.Drain(r.mean)
	simd.Scale(1/float64(r.period), r.mean)
	copy(correction, r.mean)
	if err := r.average(r.message); err != nil {
		return err
	}
	simd.Axpy(-1, r.mean, correction)
	r.problem.Penalty.Prox(theta, 0, nil) // rounding may have crossed a bound
	r.engine.Write(theta, correction)
	return nil
}

func (r *Local) average(x []float64) error {
	simd.Scale(r.weight, x)
	return r.problem.Env.Group.Sum(x)
}

// Read implements loop.Run. It pools the ranks' iterates without changing them,
// and after an error leaves this rank's own.
func (r *Local) Read(theta, average []float64) error {
	r.own.Driver.Read(theta, average)
	message := append(append(r.message[:0], theta...), average...)
	if err := r.average(message); err != nil {
		return err
	}
	copy(average, message[copy(theta, message):])
	r.problem.Penalty.Prox(theta, 0, nil)
	return nil
}

// State implements loop.Run.
func (r *Local) State() loop.State { return loop.State{"t": &r.t, "own": r.own.State()} }
