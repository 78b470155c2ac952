package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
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
	*job

	n         float64   // the divisor of F: all rows of all ranks
	size      float64   // the rows of this shard on all ranks
	stored    float64   // the mean number of values in a row of X
	centre    []float64 // what second moments are taken about, for each column
	far       bool      // some column is so far from zero, beside its spread, that z loses digits
	wellPosed bool      // the L2 keeps the condition number within bounds
	held      []int     // the columns whose coefficients stay zero, ascending
	leverage  []float32 // how unusual each row is; nil if rows are sampled alike
}

// A job is what a shard shares with its samples.
type job struct {
	env     *loop.Env
	sum     *parallel.Sum
	scratch []*scratch // one for each worker
	outputs int        // that those have room for
	breadth float64    // the values in a row of the whole X
	passes  float64    // the rows of X read so far, as a multiple of n

	// err is the first error. After it, sums return at once and mean nothing,
	// so whatever changes θ or leaves the package checks it first.
	err error
}

func (j *job) fail(err error) { j.err = cmp.Or(j.err, err) }

// join has the job go on in another run.
func (j *job) join(env *loop.Env) { j.env, j.sum = env, parallel.NewSum(env.Pool) }

// worker returns the scratch of that worker.
func (j *job) worker(k int) *scratch {
	if j.scratch[k] == nil {
		j.scratch[k] = newScratch(j.outputs)
	}
	return j.scratch[k]
}

func newShard(p *Problem, env *loop.Env) *shard {
	s := newPlainShard(p, env)
	if s.dim() <= maxDirect && s.hessianRows(s.X.Cols, 1) < s.size {
		s.findLeverage()
	}
	return s
}

// newPlainShard is newShard for one that is never sampled.
func newPlainShard(p *Problem, env *loop.Env) *shard {
	s := &shard{Problem: *p, job: &job{env: env, sum: parallel.NewSum(env.Pool), outputs: p.Outputs}}
	s.scratch = make([]*scratch, env.Pool.Size())
	totals := []float64{float64(p.X.Rows), float64(p.X.NumStored())}
	s.sumOverRanks(totals)
	s.n, s.size, s.stored = totals[0], totals[0], totals[1]/totals[0]
	s.breadth = s.stored
	s.findCentre()
	return s
}

// dim returns the length of the shard's vectors.
func (s *shard) dim() int { return (s.X.Cols + 1) * s.Outputs }

// padding returns the number of intercepts that the shard's vectors have and θ lacks.
func (s *shard) padding() int { return s.Outputs - s.First() }

// padded returns a copy of θ as one of the shard's vectors.
func (s *shard) padded(theta []float64) []float64 {
	return append(make([]float64, s.padding(), s.dim()), theta...)
}

// column returns the part of one of the shard's vectors that belongs to column j.
func (s *shard) column(x []float64, j int) []float64 { return x[(1+j)*s.Outputs:][:s.Outputs] }

// placesOf returns those of the intercepts and of the columns' coefficients in the shard's vectors.
func (s *shard) placesOf(columns []int) []int { return s.placesAfter(s.Outputs, columns) }

// placesAfter is placesOf for a vector that starts with so many intercepts.
func (p *Problem) placesAfter(first int, columns []int) []int {
	places := slices.Grow(dense.Sequence[int](first), len(columns)*p.Outputs)
	for _, j := range columns {
		for k := range p.Outputs {
			places = append(places, first+j*p.Outputs+k)
		}
	}
	return places
}

// holds reports whether column j's coefficients stay zero.
func (s *shard) holds(j int) bool {
	_, found := slices.BinarySearch(s.held, j)
	return found
}

// A block is the rows lo ≤ i < hi of a sum.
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

// Work is counted in multiplications.
const (
	blockRows   = 128     // rows that are worked on together, while they are in the cache
	rowWork     = 16      // what any row costs
	partWork    = 1 << 18 // the least that is worth a task
	partialWork = 256     // the least that is worth one more number in a partial sum
	pairWork    = 64      // likewise for the first two parts, which give a second worker its share
	maxParts    = 32      // bounds the time of adding them up
)

// reduce sets sum to the mean over all ranks' rows of what add adds to it for the
// blocks of count rows, each of which costs about that much work.
// The order of the additions does not depend on the number of workers.
func (s *shard) reduce(sum []float64, count int, cost float64, add func(sum []float64, b block)) {
	clear(sum)
	if s.err != nil {
		return
	}
	work := float64(count) * (cost + rowWork)
	perNumber := work / float64(max(len(sum), 1))
	parts := int(min(work/partWork, max(perNumber/partialWork, min(perNumber/pairWork, 2)), maxParts))
	parts = max(parts&^1, 1) // an even number keeps two workers equally busy
	start := func(part int) int { return int(int64(count) * int64(part) / int64(parts)) }
	s.sum.Run(s.env.Ctx, sum, parts, func(sum []float64, part, worker int) float64 {
		for lo, end := start(part), start(part+1); lo < end && s.env.Ctx.Err() == nil; lo += blockRows {
			add(sum, block{lo, min(lo+blockRows, end), s.worker(worker)})
		}
		return 0
	})
	s.fail(s.env.Ctx.Err())
	s.sumOverRanks(sum)
	simd.Scale(1/s.n, sum)
}

func (j *job) sumOverRanks(x []float64) {
	if j.err == nil {
		j.err = j.env.Group.Sum(x)
	}
}

// pass is reduce for work that reads all of the shard's rows of X.
func (s *shard) pass(sum []float64, add func(sum []float64, b block)) {
	s.countPass()
	s.reduce(sum, len(s.Y), 2*s.stored*float64(s.Outputs), add)
}

func (s *shard) countPass() { s.passes += s.size / s.n * s.stored / max(s.breadth, tiny) }

// scan is reduce for work on all of the shard's rows that does not read X.
func (s *shard) scan(sum []float64, add func(sum []float64, b block)) {
	s.reduce(sum, len(s.Y), 0, add)
}

// meanOfBlocks is scan for one number, given its sum over each block.
func (s *shard) meanOfBlocks(f func(b block) float64) float64 {
	mean := make([]float64, 1)
	s.scan(mean, func(sum []float64, b block) { sum[0] += f(b) })
	return mean[0]
}

// mean returns the mean of f over all ranks' rows, times their weights.
func (s *shard) mean(f func(i int) float64) float64 {
	return s.meanOfBlocks(func(b block) (sum float64) {
		for i := b.lo; i < b.hi; i++ {
			if weight := s.Weight(i); weight > 0 {
				sum += weight * f(i)
			}
		}
		return sum
	})
}

// percentile returns the least value of f, which is not negative, that has at least that share of the
// weight at or below it. It finds the value's bits a few at a time, so that ranks need only sums.
func (s *shard) percentile(share float64, f func(i int) float64) float64 {
	const digit, digits = 9, 4 // bits, and rounds: they leave seven decimal digits
	weights, found, shift := make([]float64, 1<<digit), uint64(0), 63
	for range digits {
		shift -= digit
		s.scan(weights, func(sum []float64, b block) {
			for i := b.lo; i < b.hi; i++ {
				if next := math.Float64bits(f(i))>>shift - found<<digit; next < 1<<digit {
					sum[next] += s.Weight(i)
				}
			}
		})
		next := 0
		for ; share > weights[next] && !allZero(weights[next+1:]); next++ {
			share -= weights[next]
		}
		found = found<<digit + uint64(next)
	}
	return math.Float64frombits(found << shift)
}

// farSpreads is a column's distance from zero that costs z as many of its digits as F can spare.
const farSpreads = 1e5

// findCentre gives each column a typical value, so that one with a small spread
// far from zero, such as a Unix time, keeps its digits in a sum of squares. It is
// a median, which no outlier moves. A sparse column has one only if it is stored
// in every row; otherwise it has no need of one.
func (s *shard) findCentre() {
	const probes = 9 // rows, spread evenly
	s.centre = make([]float64, s.X.Cols)
	if !s.Intercept {
		return
	}
	if s.X.Rows > 0 {
		x, values := s.X.Matrix(), make([]float64, min(probes, s.X.Rows))
		for _, j := range s.fullColumns() {
			for k := range values {
				values[k] = x.At(int(int64(s.X.Rows)*int64(k)/int64(len(values))), j)
			}
			slices.Sort(values)
			s.centre[j] = values[len(values)/2]
			s.far = s.far || math.Abs(s.centre[j]) > farSpreads*cmp.Or(values[len(values)-1]-values[0], 1)
		}
	}
	if s.env.Group != nil {
		s.poolCentres()
		s.fail(s.env.Group.Any(&s.far))
	}
}

// poolCentres takes the mean of the ranks' centres, where all that have rows have one.
func (s *shard) poolCentres() {
	lacking := make([]float64, s.X.Cols)
	for j, centre := range s.centre {
		if centre == 0 {
			lacking[j] = float64(s.X.Rows)
		}
	}
	simd.Scale(float64(s.X.Rows)/s.n, s.centre)
	s.sumOverRanks(s.centre)
	s.sumOverRanks(lacking)
	for j, rows := range lacking {
		if rows > 0 {
			s.centre[j] = 0
		}
	}
}

// fullColumns returns the columns that are stored in every row.
func (s *shard) fullColumns() (columns []int) {
	for j := range s.X.Entries(0) {
		columns = append(columns, j)
	}
	for i := 1; s.X.Sparse != nil && i < s.X.Rows && len(columns) > 0; i++ {
		indices, _ := s.X.Sparse.Row(i)
		kept := columns[:0]
		for _, j := range indices {
			for len(columns) > 0 && columns[0] < int(j) {
				columns = columns[1:]
			}
			if len(columns) > 0 && columns[0] == int(j) {
				kept = append(kept, int(j))
			}
		}
		columns = kept
	}
	return columns
}

// addSquares adds weight·(xᵢⱼ − centreⱼ)² to sumⱼ, for each value stored for row i.
func (s *shard) addSquares(sum []float64, i int, weight float64) {
	for j, v := range s.X.Entries(i) {
		sum[j] += weight * (v - s.centre[j]) * (v - s.centre[j])
	}
}

// squaredDistance returns Σ precisionⱼ·(xᵢⱼ − centreⱼ)² over the values stored for row i.
func (s *shard) squaredDistance(i int, precision []float64) (sum float64) {
	if s.X.Sparse == nil {
		return simd.SquaredDistance(s.X.Row(i), s.centre, precision)
	}
	for j, v := range s.X.Entries(i) {
		sum += precision[j] * (v - s.centre[j]) * (v - s.centre[j])
	}
	return sum
}

// centred returns the gradient g with respect to the intercepts and those
// columns' coefficients, when the columns are centred.
func (s *shard) centred(g []float64, columns []int) []float64 {
	outputs := s.Outputs
	c := append(make([]float64, 0, (len(columns)+1)*outputs), g[:outputs]...)
	for _, j := range columns {
		for k := range outputs {
			c = append(c, g[(1+j)*outputs+k]-s.centre[j]*g[k])
		}
	}
	return c
}

// uncentre sets step to the change in θ that c is when those columns are centred.
func (s *shard) uncentre(step, c []float64, columns []int) {
	outputs := s.Outputs
	clear(step)
	copy(step, c[:outputs])
	for a, j := range columns {
		for k, v := range c[(1+a)*outputs:][:outputs] {
			step[(1+j)*outputs+k] = v
			step[k] -= s.centre[j] * v
		}
	}
}
