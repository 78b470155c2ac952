package linear

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/sparse"
)

// A basis is other columns for the same model, for data whose own would cost the solver its digits. All are
// centred, and some are replaced by combinations. The penalty is the same function of either's coefficients.
type basis struct {
	own          *shard // the data's
	combinations []combination
}

// A combination is a constant plus multiples of centred columns, which takes the place of one of them.
type combination struct {
	column    int
	constant  float64
	columns   []int
	multiples []float64
}

// condition returns the shard to solve on, and its basis if that is not the data's own.
// With no penalty, it holds at zero the columns that earlier ones explain.
func (s *shard) condition() (*shard, *basis) {
	e := &examination{shard: s}
	s.wellPosed = !s.rests() && s.ridgeSuffices()
	if s.L1 == 0 && s.even() && !s.wellPosed {
		e = s.examine(s.examinable(), s.L2)
	}
	weak := slices.ContainsFunc(e.remainders, func(r *remainder) bool { return !r.aliased || s.L2 > 0 })
	for a := 1; a < len(e.spreads); a++ { // the few rows that gave the centres may have missed a column's spread
		s.far = s.far || e.spreads[a] > 0 && e.magnitude(a) > farSpreads*e.spreads[a]
	}
	var aliased []int
	for _, r := range e.remainders {
		if r.aliased {
			aliased = append(aliased, e.columns[r.place-1])
		}
	}
	if !weak && !s.far || s.err != nil {
		s.held = aliased
		return s, nil
	}
	s.fail(s.env.Group.Finish(s.X.CheckFinite("Data.X"))) // a combination would spread a NaN to other columns
	b := &basis{own: s}
	if weak {
		b.combinations = e.combinations()
	}
	rebased := newShard(b.problem(), s.env)
	rebased.held, rebased.passes = aliased, s.passes+rebased.passes+1
	rebased.fail(s.err)
	return rebased, b
}

// examinable returns all columns or, if they are too many for a Gram matrix, those that stand beside the indicators of
// sparse data: the numbers, if they are few, and any that are often not zero. Many need twice as many rows.
func (s *shard) examinable() (columns []int) {
	const few, many, often = 128, 4096, 0.05
	if s.X.Cols < maxDirect {
		return dense.Sequence[int](s.X.Cols)
	}
	shares := make([]float64, s.X.Cols)
	s.probe(shares, func(i int, weight float64) {
		for j := range s.X.NonZeros(i) {
			shares[j] += weight
		}
	})
	for j, share := range shares {
		if share > often {
			columns = append(columns, j)
		}
	}
	if len(columns) > max(few, min(many, int(s.n/2))) {
		return nil
	}
	if numbers := s.numberColumns(); len(numbers) <= few {
		columns = slices.Compact(slices.Sorted(slices.Values(append(columns, numbers...))))
	}
	return columns
}

// numberColumns returns those that hold other values than 0 and 1.
func (s *shard) numberColumns() (columns []int) {
	counts := make([]float64, s.X.Cols)
	s.pass(counts, func(sum []float64, b block) {
		for _, i := range s.rowsOf(b) {
			for j, v := range s.X.NonZeros(i) {
				if v != 1 {
					sum[j]++
				}
			}
		}
	})
	for j, count := range counts {
		if count > 0 {
			columns = append(columns, j)
		}
	}
	return columns
}

// probe estimates a mean over all ranks' rows from a few of them, which add adds to sum with their weights.
func (s *shard) probe(sum []float64, add func(i int, weight float64)) {
	const probes = 64
	for i, stride := 0, 1+s.X.Rows/probes; i < s.X.Rows; i += stride {
		add(i, float64(stride)/s.n)
	}
	s.sumOverRanks(sum)
}

// ridgeSuffices reports whether the L2 keeps the condition number within bounds, judging by a few rows.
func (s *shard) ridgeSuffices() bool {
	inverse, trace := make([]float64, s.X.Cols), []float64{0}
	for j := range inverse {
		if l2 := s.l2((1 + j) * s.Outputs); l2 > 0 {
			inverse[j] = 1 / l2
		}
	}
	s.probe(trace, func(i int, weight float64) { trace[0] += weight * s.squaredDistance(i, inverse) })
	return s.L2 > 0 && trace[0] < worstCondition
}

// combinations returns the remainders without their idle terms, so that sparse data stay sparse.
func (e *examination) combinations() (combinations []combination) {
	const idle = 0.1 // a term so much smaller than its remainder does nothing for the condition number
	for _, r := range e.remainders {
		least := idle * e.rounding(r.vector)
		if !r.aliased {
			least = idle * r.norm
		}
		for a := 1; a < len(r.vector); a++ {
			if a != r.place && math.Abs(r.vector[a])*e.spreads[a] <= least {
				r.vector[a] = 0
			}
		}
	}
	if e.L2 > 0 {
		e.orthonormalise()
	}
	for _, r := range e.remainders {
		c := combination{column: e.columns[r.place-1], constant: r.vector[0]}
		for a, v := range r.vector[1:] {
			if v != 0 {
				c.columns, c.multiples = append(c.columns, e.columns[a]), append(c.multiples, v)
			}
		}
		combinations = append(combinations, c)
	}
	return combinations
}

// orthonormalise makes the change of basis a rotation, which an L2 does not see. It is Gram–Schmidt on the
// remainders and the columns in them, weakest first, so that none takes on more than its own size of another.
func (e *examination) orthonormalise() {
	for a := 1; a < len(e.spreads); a++ {
		if e.at(a) == nil && slices.ContainsFunc(e.remainders, func(r *remainder) bool { return r.vector[a] != 0 }) {
			unit := &remainder{place: a, vector: make([]float64, len(e.spreads)), norm: e.spreads[a]}
			unit.vector[a] = 1
			e.remainders = append(e.remainders, unit)
		}
	}
	strength := func(r *remainder) float64 {
		if r.aliased {
			return 0
		}
		return r.norm / floats.Norm(r.vector[1:], 2)
	}
	slices.SortStableFunc(e.remainders, func(a, b *remainder) int { return cmp.Compare(strength(a), strength(b)) })
	for k, r := range e.remainders {
		for range 2 { // the second time removes what rounding left
			for _, weaker := range e.remainders[:k] {
				simd.Axpy(-simd.Dot(r.vector[1:], weaker.vector[1:]), weaker.vector, r.vector)
			}
			simd.Scale(1/floats.Norm(r.vector[1:], 2), r.vector)
		}
	}
}

// problem returns the Problem with a copy of the rows in the basis.
func (b *basis) problem() *Problem {
	p, own, centre := new(b.own.Problem), &b.own.X, b.own.centre
	starts, values := make([]int, 1, own.Rows+1), make([]float64, 0, own.NumStored())
	var indices, replaced []int32
	for _, c := range b.combinations {
		replaced = append(replaced, int32(c.column))
	}
	x, row := make([]float64, own.Cols), make([]float64, own.Cols)
	for i := range own.Rows {
		for j, v := range own.Entries(i) {
			x[j], row[j] = v, v-centre[j]
		}
		for _, c := range b.combinations {
			sum := preciseSum{high: c.constant}
			for a, j := range c.columns {
				sum.add(c.multiples[a], x[j])
				sum.add(c.multiples[a], -centre[j])
			}
			row[c.column] = sum.value()
		}
		if own.Sparse == nil {
			values = append(values, row...)
			continue
		}
		stored, _ := own.Stored(i)
		columns := slices.Concat(stored, replaced)
		slices.Sort(columns)
		for _, j := range slices.Compact(columns) {
			indices, values, x[j] = append(indices, j), append(values, row[j]), 0
		}
		starts = append(starts, len(values))
	}
	p.X = table.Table{Rows: own.Rows, Cols: own.Cols, Data: values, Stride: own.Cols}
	if own.Sparse != nil {
		p.X.Data = nil
		p.X.Sparse, _ = sparse.NewCSR(own.Rows, own.Cols, starts, indices, values) // each row's columns ascend
	}
	return p
}

// restore returns the coefficients of the data's own columns, given those of the basis, which may be nil.
func (b *basis) restore(u []float64) (theta []float64) {
	if b == nil {
		return u
	}
	s, theta := b.own, slices.Clone(u)
	for _, c := range b.combinations {
		clear(s.column(theta, c.column))
	}
	for _, c := range b.combinations {
		b.add(theta, c, 1, s.column(u, c.column))
	}
	b.shiftIntercepts(theta, -1)
	return theta
}

// express is the inverse of restore.
func (b *basis) express(theta []float64) (u []float64) {
	if b == nil {
		return theta
	}
	s, rest := b.own, slices.Clone(theta)
	b.shiftIntercepts(rest, 1)
	amounts := make([]float64, len(theta))
	for _, c := range slices.Backward(b.combinations) {
		amount := s.column(amounts, c.column)
		if s.L2 == 0 { // the basis is triangular
			copy(amount, s.column(rest, c.column))
		} else { // it is orthonormal
			for a, j := range c.columns {
				simd.Axpy(c.multiples[a], s.column(rest, j), amount)
			}
		}
		b.add(rest, c, -1, amount)
	}
	for _, c := range b.combinations {
		copy(s.column(rest, c.column), s.column(amounts, c.column))
	}
	return rest
}

// add adds to theta an amount of the combination for each output, times the sign.
func (b *basis) add(theta []float64, c combination, sign float64, amounts []float64) {
	simd.Axpy(sign*c.constant, amounts, theta)
	for a, j := range c.columns {
		simd.Axpy(sign*c.multiples[a], amounts, b.own.column(theta, j))
	}
}

// shiftIntercepts adds the predictors of the centres, times the sign.
func (b *basis) shiftIntercepts(theta []float64, sign float64) {
	for k := range b.own.Outputs {
		sum := preciseSum{high: theta[k]}
		for j, centre := range b.own.centre {
			sum.add(sign*centre, b.own.column(theta, j)[k])
		}
		theta[k] = sum.value()
	}
}

// involved returns the places of the data's own parameters that move with those of the basis, which may be nil.
func (b *basis) involved(places []int) []int {
	if b == nil {
		return places
	}
	s, own := b.own, slices.Clone(places)
	for _, a := range places {
		k, j := a%s.Outputs, a/s.Outputs-1
		for _, c := range b.combinations {
			for _, term := range c.columns {
				if c.column == j {
					own = append(own, (1+term)*s.Outputs+k)
				}
			}
		}
		if j >= 0 && s.centre[j] != 0 {
			own = append(own, k)
		}
	}
	slices.Sort(own)
	return slices.Compact(own)
}

// value returns F at the coefficients that u is restored to, which rounding has moved.
func (b *basis) value(u []float64) float64 {
	s, theta := b.own, b.restore(u)
	return s.penalty(theta) + s.meanOfBlocks(func(rows block) (total float64) {
		for i := rows.lo; i < rows.hi; i++ {
			z := rows.z[:s.Outputs]
			for k := range z {
				sum := preciseSum{high: theta[k]}
				sum.add(1, s.offset(i))
				for j, x := range s.X.Entries(i) {
					sum.add(x, s.column(theta, j)[k])
				}
				z[k] = sum.value()
			}
			total += s.Slopes(z, i)
		}
		return total
	})
}

// A preciseSum adds products as if in twice the precision (Ogita, Rump and Oishi, 2005).
type preciseSum struct{ high, low float64 }

func (s *preciseSum) add(x, y float64) {
	product := float64(x * y) // the conversion forbids a fused operation
	sum := s.high + product
	taken := sum - s.high
	s.low += (s.high - (sum - taken)) + (product - taken) + math.FMA(x, y, -product)
	s.high = sum
}

func (s *preciseSum) value() float64 { return s.high + s.low }
