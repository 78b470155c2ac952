package linear

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// findLeverage scores each row by its squared length in standard units, so that a
// sample does not miss the few rows that a rare or heavy-tailed column rests on.
func (s *shard) findLeverage() {
	const (
		maxProbes = 2048 // rows from which the units are taken
		most      = 4    // times their number: the score of a row in a column that they all missed
	)
	precision, probes := make([]float64, s.X.Cols), 0.0
	for i := 0; i < s.X.Rows; i += 1 + s.X.Rows/maxProbes {
		s.addSquares(precision, i, 1)
		probes++
	}
	for j, squares := range precision {
		precision[j] = min(probes/squares, math.MaxFloat64)
	}
	s.leverage = make([]float32, s.X.Rows)
	s.pass(nil, func(_ []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			s.leverage[i] = float32(min(1+s.squaredDistance(i, precision), most*probes))
		}
	})
}

// A draw is a sample of a shard's rows, each with the inverse of its chance.
type draw struct {
	rows    []int
	inverse []float64
}

// draw picks about size rows over all ranks, with chances in proportion to
// (importance + base)·leverage. A nil importance stands for zeros.
func (s *shard) draw(d *draw, size float64, key uint64, importance []float64, base float64) {
	scores := func(b block) []float64 {
		scores := b.value[:b.hi-b.lo]
		if importance == nil {
			clear(scores)
		} else {
			copy(scores, importance[b.lo:])
		}
		floats.AddConst(base, scores)
		if s.leverage != nil {
			simd.Convert(b.slope[:len(scores)], s.leverage[b.lo:b.hi])
			simd.Multiply(scores, b.slope)
		}
		return scores
	}
	sure := 0.0 // the score that is sure to be picked
	if size < s.size {
		sure = s.meanOfBlocks(func(b block) float64 { return simd.Sum(scores(b)) }) * (s.n / size)
	}
	room := min(len(s.Y), int(1.1*size)) + blockRows
	rows, inverse := slices.Grow(d.rows[:0], room), slices.Grow(d.inverse[:0], room)
	random, unit := loop.Hash(loop.Key(s.env.Seed, s.env.Group.Rank())+key), sure*0x1p-53
	for lo := 0; lo < len(s.Y) && s.err == nil; lo += blockRows {
		n := len(rows)
		rows, inverse = slices.Grow(rows, blockRows)[:n+blockRows], slices.Grow(inverse, blockRows)[:n+blockRows]
		for r, score := range scores(block{lo, min(lo+blockRows, len(s.Y)), s.worker(0)}) {
			random = random*6364136223846793005 + 1442695040888963407 // Knuth's linear congruence
			rows[n], inverse[n] = lo+r, score                         // written first, so that chance needs no branch
			if score > unit*float64(int64(random>>11)) {
				n++
			}
		}
		rows, inverse = rows[:n], inverse[:n]
	}
	for r, score := range inverse {
		inverse[r] = max(sure/score, 1)
	}
	d.rows, d.inverse = rows, inverse
}

// drawEvenly draws about that many rows, with no importance but their weights.
func (s *shard) drawEvenly(size float64) *draw {
	d, base := new(draw), 0.0
	if s.Weights == nil {
		base = 1
	}
	s.draw(d, size, 0, s.Weights, base)
	return d
}

// subset returns the shard of the rows drawn, weighted to stand for all. Their leverage is in those weights.
func (s *shard) subset(d *draw, size float64) *shard {
	sub := *s
	sub.size, sub.leverage = size, nil
	sub.Y, sub.Offset = pick(s.Y, d.rows), pick(s.Offset, d.rows)
	sub.Weights, sub.WeightScale = d.inverse, 1
	for r, i := range d.rows {
		sub.Weights[r] *= s.Weight(i)
	}
	sub.index = d.rows
	if s.index != nil {
		sub.index = pick(s.index, d.rows)
	}
	return &sub
}
