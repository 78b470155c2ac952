package engine

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// Epochs cuts passes over some rows into batches.
type Epochs struct {
	Order Order
	Rows  int
	Batch int // at most Rows, unless the draws are independent
}

// length returns the number of steps in an epoch.
func (e Epochs) length() int { return (e.Rows-1)/e.Batch + 1 }

// Steps returns the number of steps in so many epochs, or as many as an int holds.
func (e Epochs) Steps(epochs int) int { return min(epochs, math.MaxInt/e.length()) * e.length() }

// Passes returns the rows that the first t steps use, as a multiple of all rows.
func (e Epochs) Passes(t int) float64 { return float64(e.position(t)) / float64(e.Rows) }

// position returns the number of rows that the first t steps use.
func (e Epochs) position(t int) int64 {
	if e.Order == Independent {
		return int64(t) * int64(e.Batch)
	}
	return int64(t/e.length())*int64(e.Rows) + int64(t%e.length())*int64(e.Batch)
}

// mostRows bounds the rows that an engine gets at once, unless one batch has more.
const mostRows = 4096

// A Run is a plain schedule on one machine.
type Run struct {
	*Driver
	epochs  Epochs
	sampler sampler
	rows    []int
}

// NewRun returns the run that feeds the driver from the problem's own rows.
func NewRun(p *objective.Problem, driver *Driver, epochs Epochs) *Run {
	seed := loop.Hash(p.Env.Seed) ^ loop.Hash(^uint64(p.Env.Group.Rank()))
	return &Run{Driver: driver, epochs: epochs, sampler: sampler{order: epochs.Order, n: p.Rows, seed: seed}}
}

// Advance implements loop.Run.
func (r *Run) Advance(steps int) (loop.Report, error) {
	e, first := r.epochs, r.epochs.position(r.T)
	var sum float64
	for end := r.T + steps; r.T < end; {
		next := min(end-r.T, max(mostRows/e.Batch, 1))
		if e.Order != Independent && e.Rows%e.Batch != 0 { // a short batch must come last
			next = min(next, e.length()-r.T%e.length())
		}
		rows := r.draw(e.position(r.T), e.position(r.T+next))
		loss, err := r.Steps(rows, e.Batch)
		if err != nil {
			return loop.Report{}, err
		}
		sum += loss * float64(len(rows))
	}
	count := float64(e.position(r.T) - first)
	return loop.Report{Passes: count / float64(e.Rows), Loss: sum / count, Gap: math.NaN()}, nil
}

func (r *Run) draw(from, to int64) []int {
	r.rows = slices.Grow(r.rows[:0], int(to-from))[:to-from]
	r.sampler.draw(r.rows, from)
	return r.rows
}

// Read implements loop.Run.
func (r *Run) Read(theta, average []float64) error {
	r.Driver.Read(theta, average)
	return nil
}
