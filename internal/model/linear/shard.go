package linear

import (
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// A shard is this rank's rows of a Problem, or a weighted sample of them. Its
// methods are collective: every rank calls them, and gets the same sums.
//
// The vectors that it takes and gives always start with the intercepts, which
// stay zero if the Problem has none.
type shard struct {
	Problem       // of a sample, Y, Weights and Offset hold only its rows
	index   []int // a sample's rows of X; nil for all
	env     *loop.Env

	n        float64   // the divisor of F: all rows of all ranks
	size     float64   // the rows of this shard on all ranks
	stored   float64   // the mean number of values in a row of X
	centre   []float64 // what second moments are taken about, for each column
	leverage []float32 // how unusual each row is; nil if rows are sampled alike
	passes   *float64  // the rows of X read so far, as a multiple of n

	scratch []*scratch // one for each worker
	partial []float64
}

func newShard(p *Problem, env *loop.Env) (*shard, error) {
	s := &shard{Problem: *p, env: env, passes: new(float64), scratch: make([]*scratch, env.Pool.Size())}
	stored := p.X.Rows * p.X.Cols
	if p.X.Sparse != nil {
		_, _, values := p.X.Sparse.Raw()
		stored = len(values)
	}
	totals := []float64{float64(p.X.Rows), float64(stored)}
	if err := env.Group.Sum(totals); err != nil {
		return nil, err
	}
	s.n, s.size, s.stored = totals[0], totals[0], totals[1]/totals[0]
	return s, s.findCentre()
}

// dim returns the length of the shard's vectors.
func (s *shard) dim() int { return (s.X.Cols + 1) * s.Outputs }

// whole returns θ with room for the intercepts, whether or not there are any.
func (s *shard) whole(theta []float64) []float64 {
	return append(make([]float64, s.Outputs-s.First(), s.dim()), theta...)
}

// row returns the row of X that is the shard's row i.
func (s *shard) row(i int) int {
	if s.index == nil {
		return i
	}
	return s.index[i]
}

// A block is the rows lo ≤ i < hi of a sweep.
type block struct {
	lo, hi int
	*scratch
}

// rowsOf returns the block's rows of X.
func (s *shard) rowsOf(b block) []int {
	if s.index != nil {
		return s.index[b.lo:b.hi]
	}
	return b.span()
}

// span returns lo, lo+1, …, hi−1.
func (b block) span() []int {
	rows := b.rows[:b.hi-b.lo]
	for r := range rows {
		rows[r] = b.lo + r
	}
	return rows
}

// of returns the block's part of a vector with a value for each row and output.
func (b block) of(x []float64, outputs int) []float64 { return x[b.lo*outputs : b.hi*outputs] }

const (
	blockRows = 128     // rows that are worked on together, while they are in the cache
	partWork  = 1 << 18 // the least work that is worth a task
	maxParts  = 32
)

// sweep sets sum to the mean over all ranks' rows of what add adds to it for the
// blocks of count rows, each of which costs about that many multiplications.
// The order of the additions does not depend on the number of workers.
func (s *shard) sweep(sum []float64, count int, cost float64, add func(sum []float64, b block)) error {
	work := float64(count) * (cost + 16)
	parts := int(min(work/partWork, work/float64(256*len(sum)+1), maxParts))
	parts = max(parts&^1, 1)
	s.partial = resize(s.partial, (parts-1)*len(sum))
	partial := func(part int) []float64 {
		if part == 0 {
			return sum
		}
		return s.partial[(part-1)*len(sum):][:len(sum)]
	}
	s.env.Pool.Run(parts, func(part, worker int) {
		w, sum := s.worker(worker), partial(part)
		if len(sum) <= len(w.short) { // neighbouring parts would share a cache line
			defer copy(sum, w.short[:])
			sum = w.short[:len(sum)]
		}
		clear(sum)
		lo, end := int(int64(count)*int64(part)/int64(parts)), int(int64(count)*int64(part+1)/int64(parts))
		for ; lo < end && s.env.Ctx.Err() == nil; lo += blockRows {
			add(sum, block{lo, min(lo+blockRows, end), w})
		}
	})
	if err := s.env.Ctx.Err(); err != nil {
		return err
	}
	for part := 1; part < parts; part++ {
		simd.Axpy(1, partial(part), sum)
	}
	err := s.env.Group.Sum(sum)
	simd.Scale(1/s.n, sum)
	return err
}

// worker returns the scratch of that worker.
func (s *shard) worker(k int) *scratch {
	if s.scratch[k] == nil {
		s.scratch[k] = newScratch(s.Outputs)
	}
	return s.scratch[k]
}

// pass is a sweep that reads all of the shard's rows of X.
func (s *shard) pass(sum []float64, add func(sum []float64, b block)) error {
	if s.X.Cols > 0 {
		*s.passes += s.size / s.n
	}
	return s.sweep(sum, len(s.Y), 2*s.stored*float64(s.Outputs), add)
}

// mean returns the mean of f over all ranks' rows.
func (s *shard) mean(f func(i int) float64) (float64, error) {
	sum := make([]float64, 1)
	err := s.sweep(sum, len(s.Y), 0, func(sum []float64, b block) {
		total := 0.0
		for i := b.lo; i < b.hi; i++ {
			total += f(i)
		}
		sum[0] += total
	})
	return sum[0], err
}
