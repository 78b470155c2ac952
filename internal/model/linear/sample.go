package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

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
// (importance + base)·leverage. A nil importance stands for zeros.
func (s *shard) draw(d *draw, size float64, key uint64, importance []float64, base float64) error {
	scores := func(b block) []float64 {
		scores := b.value[:b.hi-b.lo]
		if fill(scores, base); importance != nil {
			simd.Axpy(1, importance[b.lo:b.hi], scores)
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
