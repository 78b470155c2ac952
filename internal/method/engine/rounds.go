package engine

import (
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// Rounds let each rank take some steps alone, and then average their iterates.
// Between rounds they also swap each rank's mean gradient for the pooled one
// (SCAFFOLD; Karimireddy et al., 2020), as shards that differ would otherwise pull
// the average away from the pooled optimum. A nil *Rounds does nothing.
type Rounds struct {
	engine  loop.Local
	problem *objective.Problem
	period  int
	weight  float64   // this rank's share of the rows
	mean    []float64 // its mean gradient in the last round
	message []float64 // θ, then a gradient or the average
}

// NewRounds returns the rounds of an engine that steps on this rank's rows alone.
func NewRounds(p *objective.Problem, engine loop.Local, period int, start []float64) *Rounds {
	r := &Rounds{
		engine: engine, problem: p, period: period,
		weight: float64(p.Rows) / float64(p.Total), mean: make([]float64, p.Dim), message: make([]float64, 2*p.Dim),
	}
	engine.Write(start, r.mean)
	return r
}

// Own returns this rank's part of the pooled epochs.
func (r *Rounds) Own(pooled Epochs) Epochs {
	return Epochs{pooled.Order, r.problem.Rows, max(int(math.Round(float64(pooled.Batch)*r.weight)), 1)}
}

// left returns the steps from step t to the end of its round.
func (r *Rounds) left(t int) int {
	if r == nil {
		return math.MaxInt
	}
	return r.period - t%r.period
}

// idle reports whether this rank has no rows, and so only meets the others.
func (r *Rounds) idle() bool { return r != nil && r.weight == 0 }

// meet ends a round, if step t is its last.
func (r *Rounds) meet(t int) error {
	if r == nil || t%r.period != 0 {
		return nil
	}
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

func (r *Rounds) average(x []float64) error {
	simd.Scale(r.weight, x)
	return r.problem.Env.Group.Sum(x)
}

func (r *Rounds) poolLoss(loss float64) (float64, error) {
	r.message[0] = loss
	if r.idle() {
		r.message[0] = 0
	}
	err := r.average(r.message[:1])
	return r.message[0], err
}

// poolIterates averages the ranks' copies of their iterates.
func (r *Rounds) poolIterates(theta, average []float64) error {
	if r == nil {
		return nil
	}
	message := append(append(r.message[:0], theta...), average...)
	if err := r.average(message); err != nil {
		return err
	}
	copy(theta, message)
	copy(average, message[len(theta):])
	r.problem.Penalty.Prox(theta, 0, nil)
	return nil
}
