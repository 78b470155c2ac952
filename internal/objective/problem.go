// Package objective evaluates F and its gradient on batches of rows, with the
// same bits for any number of workers.
package objective

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

// Terms are the fᵢ: sgd.Objective.
type Terms interface {
	Size() int
	AddGradient(grad, theta []float64, i int) float64
}

// BatchTerms are those of an sgd.BatchObjective.
type BatchTerms interface {
	AddBatchGradient(grad, theta []float64, rows []int, key uint64) float64
}

// SparseTerms are those of an sgd.SparseObjective.
type SparseTerms interface {
	Support(dst []int, i int) []int
}

// A Problem is an objective in the setting of one run.
type Problem struct {
	Terms   Terms
	Batch   BatchTerms  // nil if the objective has none
	Sparse  SparseTerms // likewise
	Spans   SpanTerms   // likewise
	Penalty Penalty
	Dim     int
	Rows    int // on this rank
	Total   int // on all ranks
	Env     *loop.Env

	// Thrifty is set if the workers were not asked for. They then get only sums that repay waking them.
	Thrifty bool
	rowTime float64 // in seconds, in the first block of the latest sum
	alone   *parallel.Sum

	job     job
	blocks  *parallel.Sum
	task    func(grad []float64, block, worker int) float64 // doBlock, bound once
	scratch []scratch                                       // one for each worker
	pooled  []float64
}

// A job is one sum, cut into blocks whose size depends on its length alone.
type job struct {
	theta   []float64
	rows    []int // nil: the first n
	n, size int
	key     uint64
	polls   bool
}

// A scratch stands in for what a job lacks: a list of rows, or a gradient to add to.
type scratch struct {
	rows []int
	grad []float64
}

// Rows are summed in blocks of at least these sizes: a block costs O(dim), and a
// batch method needs enough rows to gain from them.
const (
	leastBlock      = 16
	leastBatchBlock = 128
	mostBlock       = 1024
)

// leastSharedTime, in seconds, is about what it takes to wake a worker.
const leastSharedTime = 30e-6

func (p *Problem) blockSize(n int) int {
	size := min(n/16, mostBlock)
	switch {
	case p.Sparse != nil:
		return max(size, leastBatchBlock, p.Dim/8)
	case p.Batch != nil:
		return max(size, leastBatchBlock)
	}
	return max(size, leastBlock)
}

// Add adds Σ ∇fᵢ(θ) over this rank's rows to grad and returns Σ fᵢ(θ). If polls is
// set, it gives up once the context ends, and the caller must check for that.
func (p *Problem) Add(grad, theta []float64, rows []int, key uint64, polls bool) float64 {
	if len(rows) <= leastBlock || len(rows) <= p.blockSize(len(rows)) {
		return p.addBlock(grad, theta, rows, key, false)
	}
	return p.sum(grad, job{theta: theta, rows: rows, n: len(rows), key: key, polls: polls})
}

func (p *Problem) addBlock(grad, theta []float64, rows []int, key uint64, polls bool) (loss float64) {
	if p.Batch != nil && len(rows) > 0 {
		return p.Batch.AddBatchGradient(grad, theta, rows, key)
	}
	for k, i := range rows {
		if polls && k%leastBlock == 0 && p.Env.Ctx.Err() != nil {
			break
		}
		loss += p.Terms.AddGradient(grad, theta, i)
	}
	return loss
}

// sum adds a job's gradients to grad, unless it is nil, and returns the sum of its losses.
func (p *Problem) sum(grad []float64, j job) float64 {
	if p.blocks == nil {
		p.blocks, p.alone, p.task = parallel.NewSum(p.Env.Pool), parallel.NewSum(nil), p.doBlock
		p.scratch = make([]scratch, p.Env.Pool.Size())
	}
	j.size = p.blockSize(j.n)
	p.job = j
	ctx := context.Background()
	if j.polls {
		ctx = p.Env.Ctx
	}
	blocks := p.blocks
	if p.Thrifty && p.rowTime > 0 && p.rowTime*float64(j.n) < leastSharedTime {
		blocks = p.alone
	}
	return blocks.Run(ctx, grad, (j.n+j.size-1)/j.size, p.task)
}

func (p *Problem) doBlock(grad []float64, block, worker int) float64 {
	j, s := &p.job, &p.scratch[worker]
	lo := block * j.size
	hi := min(lo+j.size, j.n)
	if p.Thrifty && block == 0 {
		began := time.Now()
		defer func() { p.rowTime = time.Since(began).Seconds() / float64(hi-lo) }()
	}
	var rows []int
	if j.rows != nil {
		rows = j.rows[lo:hi]
	} else {
		rows = s.rows[:0]
		for i := lo; i < hi; i++ {
			rows = append(rows, i)
		}
		s.rows = rows
	}
	if grad == nil && p.Batch == nil {
		if s.grad == nil {
			s.grad = make([]float64, p.Dim, p.Dim+16) // the slack keeps workers off each other's cache lines
		}
		grad = s.grad
		clear(grad)
	}
	return p.addBlock(grad, j.theta, rows, j.key, j.polls)
}

// Evaluate returns F(θ) on the given rows of all ranks; nil means every row.
// Unless grad is nil, it sets it to the gradient of the smooth part.
func (p *Problem) Evaluate(grad, theta []float64, rows []int) (float64, error) {
	n := len(rows)
	if rows == nil {
		n = p.Rows
	}
	clear(grad)
	loss := p.sum(grad, job{theta: theta, rows: rows, n: n, polls: true})
	if err := p.Env.Ctx.Err(); err != nil {
		return math.NaN(), err
	}
	loss, count, err := p.Pool(grad, loss, n)
	if grad != nil {
		simd.Scale(1/count, grad)
		p.Penalty.AddGradient(grad, theta)
	}
	return loss/count + p.Penalty.Value(theta), err
}

// EvaluateEach returns F(θ) on each of those rows alone, which are this rank's.
func (p *Problem) EvaluateEach(theta []float64, rows []int) []float64 {
	values, penalty := make([]float64, len(rows)), p.Penalty.Value(theta)
	for k := range rows {
		values[k] = p.sum(nil, job{theta: theta, rows: rows[k : k+1], n: 1}) + penalty
	}
	return values
}

// Pool sums a gradient, a loss and a count of rows over the ranks.
func (p *Problem) Pool(grad []float64, loss float64, n int) (sum, count float64, err error) {
	if p.Env.Group == nil {
		return loss, float64(n), nil
	}
	p.pooled = append(append(p.pooled[:0], loss, float64(n)), grad...)
	err = p.Env.Group.Sum(p.pooled)
	copy(grad, p.pooled[2:])
	return p.pooled[0], p.pooled[1], err
}

// Sample returns this rank's part of about m rows, one from each of m equal
// stretches, or nil if that would be every row.
func (p *Problem) Sample(m int) []int {
	if m >= p.Total {
		return nil
	}
	rows := make([]int, min(int(math.Ceil(float64(m)*float64(p.Rows)/float64(p.Total))), p.Rows))
	for k := range rows {
		lo, hi := int64(k)*int64(p.Rows)/int64(len(rows)), int64(k+1)*int64(p.Rows)/int64(len(rows))
		rows[k] = int(lo) + int(loop.Key(p.Env.Seed, k)>>1%uint64(hi-lo))
	}
	return rows
}

// Alone returns the problem on this rank's rows only.
func (p *Problem) Alone() *Problem {
	env := *p.Env
	env.Group = nil
	return &Problem{
		Terms: p.Terms, Batch: p.Batch, Sparse: p.Sparse, Spans: p.Spans, Thrifty: p.Thrifty,
		Penalty: p.Penalty, Dim: p.Dim, Rows: p.Rows, Total: p.Rows, Env: &env,
	}
}

// CheckRows names a row, on any rank, whose loss or gradient is not finite at the start.
func (p *Problem) CheckRows(start []float64) error {
	if err := p.checkOwnRows(start); err != nil {
		return err
	}
	return p.Env.Group.Sum(nil)
}

func (p *Problem) checkOwnRows(start []float64) error {
	grad := make([]float64, p.Dim)
	sound := func(rows []int) bool {
		clear(grad)
		loss := p.Add(grad, start, rows, 0, true)
		return table.FirstNonFinite([]float64{loss}) < 0 && table.FirstNonFinite(grad) < 0
	}
	rows := make([]int, min(p.Rows, 1<<24))
	for i := range rows {
		rows[i] = i
	}
	if sound(rows) {
		return p.Env.Ctx.Err()
	}
	for len(rows) > 1 {
		if half := len(rows) / 2; sound(rows[:half]) {
			rows = rows[half:]
		} else {
			rows = rows[:half]
		}
	}
	if sound(rows) { // only the sum overflows
		return p.Env.Ctx.Err()
	}
	if j := table.FirstNonFinite(grad); j >= 0 {
		return fmt.Errorf("sgd: at the start, the gradient of row %d has %v in parameter %d (counted from 0)", rows[0], grad[j], j)
	}
	return fmt.Errorf("sgd: at the start, the loss of row %d (counted from 0) is not finite", rows[0])
}
