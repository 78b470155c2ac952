package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/simd"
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

// findCentre gives each column a typical value, so that one with a small spread
// far from zero, such as a Unix time, keeps its digits in a sum of squares. It is
// a median, which no outlier moves. A sparse column has one only if it is stored
// in every row; otherwise it has no need of one.
func (s *shard) findCentre() error {
	s.centre = make([]float64, s.X.Cols)
	if !s.Intercept {
		return nil
	}
	var probes []int
	for k := range min(9, s.X.Rows) {
		probes = append(probes, int(int64(s.X.Rows)*int64(k)/int64(min(9, s.X.Rows))))
	}
	values := make([]float64, len(probes))
	for _, j := range s.fullColumns() {
		for k, i := range probes {
			if s.X.Sparse != nil {
				values[k] = s.X.Sparse.At(i, j)
			} else {
				values[k] = s.X.Row(i)[j]
			}
		}
		slices.Sort(values)
		s.centre[j] = values[len(values)/2]
	}
	if s.env.Group == nil {
		return nil
	}
	// The ranks take the mean of their centres, where all that have rows have one.
	sums := append(slices.Clone(s.centre), make([]float64, s.X.Cols)...)
	sums, gaps := sums[:s.X.Cols], sums[s.X.Cols:]
	for j, c := range s.centre {
		if sums[j] *= float64(s.X.Rows) / s.n; c == 0 && s.X.Rows > 0 {
			gaps[j] = 1
		}
	}
	err := s.env.Group.Sum(sums[:2*s.X.Cols])
	for j := range s.centre {
		if s.centre[j] = sums[j]; gaps[j] > 0 {
			s.centre[j] = 0
		}
	}
	return err
}

// fullColumns returns the columns that are stored in every row, if there are rows.
func (s *shard) fullColumns() (columns []int) {
	if s.X.Rows == 0 {
		return nil
	}
	if s.X.Sparse == nil {
		return sequence(s.X.Cols)
	}
	indices, _ := s.X.Sparse.Row(0)
	for _, j := range indices {
		columns = append(columns, int(j))
	}
	for i := 1; i < s.X.Rows && len(columns) > 0; i++ {
		indices, _ := s.X.Sparse.Row(i)
		columns = slices.DeleteFunc(columns, func(j int) bool {
			_, found := slices.BinarySearch(indices, int32(j))
			return !found
		})
	}
	return columns
}

// findLeverage scores each row by its squared length in standard units, so that a
// sample does not miss the few rows that a rare or heavy-tailed column rests on.
func (s *shard) findLeverage() error {
	precision, probes := make([]float64, s.X.Cols), 0.0
	for i := 0; i < s.X.Rows; i += 1 + s.X.Rows/2048 {
		for j, v := range entries(&s.X, i) {
			precision[j] += (v - s.centre[j]) * (v - s.centre[j])
		}
		probes++
	}
	for j, squares := range precision {
		precision[j] = min(probes/squares, math.MaxFloat64)
	}
	s.leverage = make([]float32, s.X.Rows)
	return s.pass(nil, func(_ []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			s.leverage[i] = float32(min(1+distance(&s.X, i, s.centre, precision), 4*probes))
		}
	})
}

// A draw is a sample of a shard's rows, each with the inverse of its chance.
type draw struct {
	rows    []int
	inverse []float64
}

// draw picks about size rows over all ranks, with chances in proportion to
// importance, which may be nil, times leverage. Rows of no importance are never picked.
func (s *shard) draw(d *draw, size float64, key uint64, importance []float64) error {
	scores := func(b block) []float64 {
		scores := b.value[:b.hi-b.lo]
		if importance != nil {
			copy(scores, importance[b.lo:])
		} else {
			fill(scores, 1)
		}
		if s.leverage != nil {
			simd.Convert(b.slope[:len(scores)], s.leverage[b.lo:b.hi])
			simd.Multiply(scores, b.slope)
		}
		return scores
	}
	unit := []float64{0} // the score that is sure to be picked
	if size < s.size {
		if err := s.sweep(unit, len(s.Y), 0, func(sum []float64, b block) { sum[0] += simd.Sum(scores(b)) }); err != nil {
			return err
		}
		unit[0] *= s.n / size
	}
	rows, inverse := d.rows[:0], d.inverse[:0]
	room := min(len(s.Y), int(1.1*size)) + blockRows
	rows, inverse = slices.Grow(rows, room), slices.Grow(inverse, room)
	random, step := loop.Hash(loop.Key(s.env.Seed, s.env.Group.Rank())+key), unit[0]*0x1p-53
	for b := (block{scratch: s.worker(0)}); b.hi < len(s.Y); {
		b.lo, b.hi = b.hi, min(b.hi+blockRows, len(s.Y))
		n := len(rows)
		rows, inverse = slices.Grow(rows, blockRows)[:n+blockRows], slices.Grow(inverse, blockRows)[:n+blockRows]
		for r, score := range scores(b) { // written so that it needs no branch on chance
			random = random*6364136223846793005 + 1442695040888963407 // Knuth's linear congruence
			rows[n], inverse[n] = b.lo+r, score
			if score > step*float64(int64(random>>11)) {
				n++
			}
		}
		rows, inverse = rows[:n], inverse[:n]
	}
	for r, score := range inverse {
		if inverse[r] = 1; score < unit[0] {
			inverse[r] = unit[0] / score
		}
	}
	d.rows, d.inverse = rows, inverse
	return nil
}

// subset returns the shard of the rows drawn, weighted to stand for all.
func (s *shard) subset(d *draw, size float64) *shard {
	sub := *s
	sub.size, sub.Weights, sub.WeightScale = size, d.inverse, 1
	sub.Y, sub.Offset, sub.leverage = pick(s.Y, d.rows), pick(s.Offset, d.rows), pick(s.leverage, d.rows)
	sub.index = make([]int, len(d.rows))
	for r, i := range d.rows {
		sub.index[r] = s.row(i)
		sub.Weights[r] *= s.Weight(i)
	}
	return &sub
}

// pick returns the elements of x at those indices, or nil if x is nil.
func pick[T any](x []T, indices []int) []T { return pickInto([]T{}, x, indices) }

// pickInto is pick, in the memory of dst if there is room.
func pickInto[T any](dst, x []T, indices []int) []T {
	if x == nil {
		return nil
	}
	picked := resize(dst, len(indices))
	for k, i := range indices {
		picked[k] = x[i]
	}
	return picked
}

// sequence returns 0, 1, …, n−1.
func sequence(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

// resize returns n elements of no particular value, in x's memory if they fit.
func resize[T any](x []T, n int) []T {
	if n > cap(x) {
		return make([]T, n)
	}
	return x[:n]
}

// fill sets all of x to v.
func fill(x []float64, v float64) {
	for i := range x {
		x[i] = v
	}
}
