package mlp

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

var infinity = math.Inf(1)

// A survey is a sample of the rows of all ranks, by columns. It is all the rows, if they are few.
type survey struct {
	columns  []distribution
	nonZeros float64 // in a row, on average
}

// A distribution is the distinct values of a column in ascending order.
// It is nil if the sample says too little of the column.
type distribution []point

type point struct{ value, share float64 }

// leastNonZeros in a sample show a column's range.
const leastNonZeros = 10

// sample returns one in each step of the rows of x.
func (p *Problem) sample(x *table.Table) (rows []int, step int) {
	const mostValues, leastRows = 1 << 17, 256
	step = 1 + p.total/max(mostValues/(valuesPerRow(x)+1), leastRows)
	for first := 0; first < x.Rows; first += step {
		rows = append(rows, first+int(loop.Hash(uint64(first))%uint64(min(step, x.Rows-first))))
	}
	return rows, step
}

// survey samples the columns of x, which is finite.
func (p *Problem) survey(group *cluster.Group, x *table.Table) (*survey, error) {
	rows, step := p.sample(x)
	own := []float64{float64(step), 0} // then the rows' total weight, and each non-zero's column, value and weight
	for _, i := range rows {
		weight := float64(step) * p.weight(i)
		own[1] += weight
		for j, v := range x.NonZeros(i) {
			if weight > 0 {
				own = append(own, float64(j), v, weight)
			}
		}
	}
	all, err := group.Gather(own)
	if err != nil {
		return nil, err
	}
	s, total, sampled := &survey{columns: make([]distribution, x.Cols)}, 0.0, false
	for _, shard := range all {
		sampled = sampled || shard[0] > 1 && shard[1] > 0
		total += shard[1]
	}
	for _, shard := range all {
		for v := range slices.Chunk(shard[2:], 3) {
			s.columns[int(v[0])] = append(s.columns[int(v[0])], point{v[1], v[2] / total})
			s.nonZeros += v[2] / total
		}
	}
	for j, nonZeros := range s.columns {
		s.columns[j] = nil
		if len(nonZeros) >= leastNonZeros || len(nonZeros) > 0 && !sampled {
			s.columns[j] = distributionOf(nonZeros)
		}
	}
	return s, nil
}

// negligibleShare is more than the rounding of a sum of shares, and less than any row's.
const negligibleShare = 1e-9

// distributionOf sorts and merges the points, and gives zero the share that they lack.
func distributionOf(points []point) distribution {
	zero := point{0, 1}
	for _, p := range points {
		zero.share -= p.share
	}
	if zero.share > negligibleShare {
		points = append(points, zero)
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.value, b.value) })
	d := points[:1]
	for _, p := range points[1:] {
		if last := &d[len(d)-1]; last.value == p.value {
			last.share += p.share
		} else {
			d = append(d, p)
		}
	}
	if len(d) < 2 {
		return nil
	}
	return d
}

// quantile returns the index of the first value that has at least that share at or below it.
func (d distribution) quantile(share float64) int {
	for k, p := range d {
		share -= p.share
		if share <= negligibleShare {
			return k
		}
	}
	return len(d) - 1
}

// tame returns the range of the values that are not wild. It grows from the bulk until it meets a
// gap that is much wider than itself, so it keeps a long tail, and a rare indicator.
func (d distribution) tame() (low, high float64) {
	const tail, wildGap = 0.05, 2
	mode := 0
	for k, p := range d {
		if p.share > d[mode].share+negligibleShare {
			mode = k
		}
	}
	others, rest := slices.Delete(slices.Clone(d), mode, mode+1), 1-d[mode].share
	low = min(others[others.quantile(tail*rest)].value, d[mode].value)
	high = max(others[others.quantile((1-tail)*rest)].value, d[mode].value)
	if d[mode].share < tail { // it is no part of the bulk, and may be wild itself
		low, high = d[d.quantile(tail)].value, d[d.quantile(1-tail)].value
	}
	for _, p := range d {
		if p.value > high && p.value-high <= wildGap*(high-low) {
			high = p.value
		}
	}
	for _, p := range slices.Backward(d) {
		if p.value < low && low-p.value <= wildGap*(high-low) {
			low = p.value
		}
	}
	return low, high
}

// bounds returns, for each column, the range beyond which a value says nothing more of its scale.
func (s *survey) bounds() (lower, upper []float64) {
	const margin = 0.5 // of the tame range, for what the sample has missed
	lower, upper = make([]float64, len(s.columns)), make([]float64, len(s.columns))
	for j, d := range s.columns {
		lower[j], upper[j] = -infinity, infinity
		if d != nil {
			low, high := d.tame()
			lower[j], upper[j] = low-margin*(high-low), high+margin*(high-low)
		}
	}
	return lower, upper
}

// knots returns some of the values, from the least to the greatest. Most are spread evenly
// by rank, and the others by distance, so that a long tail has some too.
func (d distribution) knots() (knots []float64) {
	const ramps, byDistance = 40.0, 0.2
	low, high := d.tame()
	rank, next := 0.0, 0.0
	for k, p := range d {
		position := (1-byDistance)*(rank+p.share/2) + byDistance*(clamp(p.value, low, high)-low)/(high-low)
		if position >= next-negligibleShare || k == len(d)-1 || float64(len(d)) <= ramps {
			knots, next = append(knots, p.value), position+1/ramps
		}
		rank += p.share
	}
	return knots
}

// isSparse reports whether the rows are mostly zeros, however they are stored.
func (s *survey) isSparse() bool { return sparseWork*s.nonZeros < float64(len(s.columns)) }

// leastAlike columns make a vocabulary, or an image of 8 × 8. Fewer are a table.
const leastAlike = 64

// isWords reports whether the rows are many sparse columns that count or mark things, as against amounts that are often zero.
func (s *survey) isWords() bool {
	const leastDensity = 0.02 // with less, embeddings would cost too much for each non-zero
	amounts := 0
	for _, d := range s.columns {
		if len(d) > leastNonZeros {
			amounts++
		}
	}
	n := len(s.columns)
	return s.isSparse() && n >= leastAlike && (2*amounts < n || s.nonZeros < leastDensity*float64(n))
}

// hasOneRange reports whether most columns have about the range of the widest.
func (s *survey) hasOneRange() bool {
	var ranges []float64
	for _, d := range s.columns {
		if d != nil {
			low, high := d.tame()
			ranges = append(ranges, high-low)
		}
	}
	slices.Sort(ranges)
	return len(ranges) > 0 && ranges[len(ranges)/2] >= ranges[len(ranges)-1]/2
}

// isImage reports whether the columns are pixels, or the samples of a signal: many of one range,
// each of which is much more like its neighbour than like a column far off.
func (p *Problem) isImage(s *survey, group *cluster.Group) (bool, error) {
	const mostContrast = 0.8 // between neighbours, over that between far columns; a table has about 1
	n := len(s.columns)
	if n < leastAlike || !s.hasOneRange() {
		return false, nil
	}
	var near, far float64
	rows, step := p.sample(&p.x)
	z := make([]float64, n)
	for _, i := range rows {
		clear(z)
		for j, v := range p.x.NonZeros(i) {
			z[j] = v
		}
		for j, v := range z {
			z[j] = clamp((v-p.Center[j])/p.Scale[j], -clip, clip)
		}
		weight := float64(step) * p.weight(i)
		for j, v := range z {
			a, b := v-z[(j+1)%n], v-z[(j+n/3)%n]
			near, far = near+weight*a*a, far+weight*b*b
		}
	}
	sums := []float64{near, far}
	err := group.Sum(sums)
	return sums[0] < mostContrast*sums[1], err
}
