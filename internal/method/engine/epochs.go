package engine

import (
	"math"
	"math/bits"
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

// Source returns the batches of these epochs. On a cluster, they are this rank's
// shares of them, in proportion to its shard.
func (e Epochs) Source(p *objective.Problem, rank int) Source {
	seed := loop.Hash(p.Env.Seed) ^ loop.Hash(^uint64(rank))
	return &epochSource{Epochs: e, sampler: sampler{order: e.Order, n: p.Rows, seed: seed}, pooled: p.Env.Group != nil}
}

type epochSource struct {
	Epochs
	sampler sampler
	pooled  bool
}

func (s *epochSource) Draw(b *loop.Batches, t, most int) {
	b.Size, b.Steps = s.Batch, min(most, max(mostRows/s.Batch, 1))
	if s.pooled {
		b.Steps = 1
	} else if s.Order != Independent && s.Rows%s.Batch != 0 { // a short batch must come last
		b.Steps = min(b.Steps, s.length()-t%s.length())
	}
	from, to := s.position(t), s.position(t+b.Steps)
	if s.pooled {
		b.Pooled = int(to - from)
		from, to = s.share(from), s.share(to)
	}
	b.Rows = slices.Grow(b.Rows[:0], int(to-from))[:to-from]
	s.sampler.draw(b.Rows, from)
}

// share returns how many of the first pooled rows in the sequence are this rank's.
func (s *epochSource) share(pooled int64) int64 {
	high, low := bits.Mul64(uint64(pooled), uint64(s.sampler.n))
	share, _ := bits.Div64(high, low, uint64(s.Rows))
	return int64(share)
}
