package sgdtest

import (
	"cmp"
	"fmt"
	"sync"

	"gonum.org/v1/gonum/floats"
)

// A Rank is one goroutine's end of an sgd.Cluster inside one process.
type Rank struct {
	rank int
	job  *job
	// Sums and Words count this rank's calls of Sum, and the numbers in them.
	Sums, Words int
}

type job struct {
	cond    *sync.Cond
	parts   [][]float64
	arrived int
	round   int
	err     error
}

// Ranks calls f on each of size goroutines, and waits for them all. A rank that
// leaves while another waits for it, or sums a vector of another length, makes
// Sum fail rather than hang.
func Ranks(size int, f func(rank *Rank)) {
	j := &job{cond: sync.NewCond(new(sync.Mutex)), parts: make([][]float64, size)}
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() {
			defer func() {
				j.cond.L.Lock()
				defer j.cond.L.Unlock()
				j.err = cmp.Or(j.err, fmt.Errorf("sgdtest: rank %d has left", rank))
				j.cond.Broadcast()
			}()
			f(&Rank{rank: rank, job: j})
		})
	}
	ranks.Wait()
}

func (r *Rank) Rank() int { return r.rank }
func (r *Rank) Size() int { return len(r.job.parts) }

func (r *Rank) Sum(x []float64) error {
	j := r.job
	j.cond.L.Lock()
	defer j.cond.L.Unlock()
	r.Sums, r.Words = r.Sums+1, r.Words+len(x)
	round := j.round
	j.parts[r.rank] = x
	j.arrived++
	if j.arrived == len(j.parts) && j.err == nil {
		j.err = j.sum()
		j.cond.Broadcast()
	}
	for j.round == round {
		if j.err != nil {
			return j.err
		}
		j.cond.Wait()
	}
	return nil
}

func (j *job) sum() error {
	total := j.parts[0]
	for _, part := range j.parts[1:] {
		if len(part) != len(total) {
			return fmt.Errorf("sgdtest: ranks sum vectors of %d and %d numbers", len(total), len(part))
		}
		floats.Add(total, part)
	}
	for _, part := range j.parts[1:] {
		copy(part, total)
	}
	j.arrived, j.round = 0, j.round+1
	return nil
}
