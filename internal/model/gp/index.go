package gp

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/parallel"
)

// An index orders sites from coarse to fine, so that those up to any rank cover
// the region evenly, and finds neighbours among them. It names a site by its rank.
type index struct {
	rows     []int32 // the caller's row for each rank
	distinct int     // later ranks repeat earlier sites
	points   Rows    // on the grid
	trees    []*tree // of all ranks, the first quarter of them, a quarter of those, ...

	centre []float64
	step   float64             // of the grid
	metric covariance.Function // its anisotropy says which sites are near
}

// gridSteps is the number of steps across the sites. Rounding them to so fine a grid
// loses nothing, and keeps units and origins from deciding how ties are broken.
const gridSteps = 1 << 36

func newIndex(ctx context.Context, pool *parallel.Pool, sites Rows, metric covariance.Function) (*index, error) {
	metric.Range = 1
	centre, extent := sites.box()
	x := &index{centre: centre, step: cmp.Or(extent/gridSteps, 1), metric: metric}
	points := Rows{make([]float64, 0, len(sites.Data)), sites.Cols}
	for i := range sites.Len() {
		points.Data = x.snap(points.Data, sites.Row(i))
	}
	all := newTree(ctx, points)
	places, err := x.order(ctx, all)
	if err != nil {
		return nil, err
	}
	x.points, x.rows = all.points.Select(places), make([]int32, len(places))
	for rank, place := range places {
		x.rows[rank], all.ids[place] = all.ids[place], int32(rank)
	}
	x.trees = []*tree{all}
	for n := len(places) / 4; n >= leafSize; n /= 4 {
		x.trees = append(x.trees, nil)
	}
	pool.Run(len(x.trees)-1, func(i, _ int) {
		n := len(places) >> (2 * (i + 1))
		x.trees[i+1] = newTree(ctx, Rows{x.points.Data[:n*sites.Cols], sites.Cols})
	})
	return x, ctx.Err()
}

// snap appends a site's place on the grid to dst.
func (x *index) snap(dst, site []float64) []float64 {
	const far = 1 << 60 // keeps squared distances finite
	for d, v := range site {
		dst = append(dst, max(-far, min(math.RoundToEven((v-x.centre[d])/x.step), far)))
	}
	if x.metric.Ratio != 0 && x.metric.Ratio != 1 {
		along, across := axes(x.metric)
		p := dst[len(dst)-2:]
		p[0], p[1] = along[0]*p[0]+along[1]*p[1], across[0]*p[0]+across[1]*p[1]
	}
	return dst
}

// order returns the places of the tree's points from coarse to fine. Each sweep
// takes the points that keep some distance from all taken so far, and that distance
// shrinks by √2 between sweeps. This is the max-min order (Guinness, 2018) to within
// that factor, needs no heap, and leaves sites that are close together in memory.
func (x *index) order(ctx context.Context, t *tree) ([]int32, error) {
	n := len(t.ids)
	gaps := make([]float64, n) // squared, to the nearest point taken
	left, taken := make([]int32, n), make([]int32, 0, n)
	for i := range gaps {
		gaps[i], left[i] = math.Inf(1), int32(i)
	}
	narrow := func(start int, squares []float64) {
		gaps := gaps[start:][:len(squares)]
		for i, square := range squares {
			// The bits of distances are in the same order, and quicker to compare.
			gaps[i] = math.Float64frombits(min(math.Float64bits(gaps[i]), math.Float64bits(square)))
		}
	}
	var s search
	for spacing := math.Inf(1); spacing > 0; {
		kept, widest := left[:0], 0.0
		for _, i := range left {
			if gaps[i] < spacing {
				kept = append(kept, i)
				continue
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			taken = append(taken, i)
			s.within(t, t.points.Row(int(i)), spacing, narrow)
		}
		for _, i := range kept {
			widest = max(widest, gaps[i])
		}
		left, spacing = kept, min(spacing, widest)*shrink
	}
	x.distinct = len(taken)
	return append(taken, left...), nil
}

// shrink is a little under ½, so that a lattice's distances do not fall on the limit.
const shrink = 0.49

// before returns the k sites nearest to a point among the ranks below limit.
func (x *index) before(s *search, point []float64, k, limit int) []neighbour {
	level := len(x.trees) - 1
	for len(x.trees[level].ids) < limit {
		level--
	}
	return s.nearest(x.trees[level], point, k, limit)
}

// around fills ranks with sites to predict a point from. Inside a gap in the data
// the nearest sites all lie on one side, and screen each other. So it starts with
// the nearest of each of three coarser trees, which reach to the other sides.
func (x *index) around(ranks []int32, s *search, point []float64) {
	n := 0
	for level := min(len(x.trees)-1, 3); level >= 0; level-- {
		t, earlier, k := x.trees[level], ranks[:n], len(ranks)*2/9 // which leaves a third for the finest
		if level == 0 {
			k = len(ranks)
		}
		found := s.nearest(t, point, k, len(t.ids))
		slices.Sort(found)
		for _, site := range found {
			if n < len(ranks) && !slices.Contains(earlier, site.id()) {
				ranks[n] = site.id()
				n++
			}
		}
	}
}

// chunksOf cuts n items into chunks by n alone. Their size is a multiple of the four lanes.
func chunksOf(n int) (size, chunks int) {
	const leastSize, mostChunks = 64, 256 // worth a task, and enough to keep any pool busy
	size = max(leastSize, (n/mostChunks+4)&^3)
	return size, (n + size - 1) / size
}

// inChunks calls f on consecutive ranges that cover [0, n), in parallel.
func inChunks(pool *parallel.Pool, n int, f func(start, end int)) {
	size, chunks := chunksOf(n)
	pool.Run(chunks, func(chunk, _ int) { f(chunk*size, min((chunk+1)*size, n)) })
}

// neighbours lists, for each of the first n ranks, the k nearest other sites among
// the ranks below limit(rank). A short list starts with -1s.
func (x *index) neighbours(ctx context.Context, pool *parallel.Pool, n, k int, limit func(rank int) int) ([]int32, error) {
	lists := slices.Repeat([]int32{-1}, n*k)
	inChunks(pool, n, func(start, end int) {
		var s search
		for rank := start; rank < end && ctx.Err() == nil; rank++ {
			list, below := lists[rank*k:][:k], limit(rank)
			missing := k
			for _, site := range x.before(&s, x.points.Row(rank), k+count(rank < below), below) {
				if missing > 0 && int(site.id()) != rank {
					missing--
					list[missing] = site.id()
				}
			}
		}
	})
	return lists, ctx.Err()
}
