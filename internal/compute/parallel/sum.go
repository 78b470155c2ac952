package parallel

import (
	"context"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A Sum adds up parts in their own order, so its bits do not depend on the number
// of workers. It keeps its memory between calls, and serves one goroutine at a time.
type Sum struct {
	pool     *Pool
	task     func(task, worker int) // do, bound once
	partials []float64              // for each task a vector, a number and padding

	// The call under way.
	total []float64
	first int // the part that task 0 does
	add   func(vector []float64, part, worker int) float64
}

const (
	// cacheLine is in numbers. A line of padding keeps workers off each other's memory.
	cacheLine = 8
	// waveRoom is how many numbers of partial sums stay in the cache until they are added up.
	waveRoom = 1 << 17
	// longTotal is the length from which a partial sum for part 0 costs more than a shared cache line might.
	longTotal = 1024
)

// NewSum returns a Sum that runs on the pool.
func NewSum(pool *Pool) *Sum {
	s := &Sum{pool: pool}
	s.task = s.do
	return s
}

// Run calls add for each part in [0, parts), as Pool.Run would. What the calls add to their
// vectors, which are nil if total is, is added to total. Run returns the sum of what they return.
// It gives up if ctx ends, and the caller must check for that. It allocates only to grow.
func (s *Sum) Run(ctx context.Context, total []float64, parts int, add func(vector []float64, part, worker int) float64) float64 {
	if parts == 1 && len(total) >= longTotal && ctx.Err() == nil { // it needs no room for a partial sum
		return add(total, 0, 0)
	}
	s.total, s.add = total, add
	wave := 1 // the parts that are done before any is added up
	if workers := s.pool.Size(); workers > 1 {
		wave = max(2*workers, waveRoom/s.stride())
	}
	s.partials = slices.Grow(s.partials[:0], min(wave, parts)*s.stride())
	sum := 0.0
	for s.first = 0; s.first < parts && ctx.Err() == nil; s.first += wave {
		tasks := min(wave, parts-s.first)
		s.pool.Run(tasks, s.task)
		for task := range tasks {
			vector, number := s.partial(task)
			if !s.inPlace(task) {
				simd.Axpy(1, vector, total)
			}
			sum += *number
		}
	}
	return sum
}

func (s *Sum) do(task, worker int) {
	vector, number := s.partial(task)
	if s.inPlace(task) {
		vector = s.total
	} else {
		clear(vector)
	}
	*number = s.add(vector, s.first+task, worker)
}

// inPlace reports whether a task is handed the total itself.
func (s *Sum) inPlace(task int) bool {
	return s.total == nil || s.first+task == 0 && len(s.total) >= longTotal
}

func (s *Sum) stride() int { return (len(s.total)/cacheLine + 2) * cacheLine }

func (s *Sum) partial(task int) (vector []float64, number *float64) {
	n, start := len(s.total), task*s.stride()
	memory := s.partials[start : start+n+1]
	return memory[:n:n], &memory[n]
}
