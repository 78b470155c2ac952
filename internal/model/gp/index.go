package gp

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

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
	step   float64 // of the grid
	metric metric
}

// A metric says which sites are near. It is a linear map, after which distances are Euclidean.
type metric struct {
	stretches    []float64 // of each coordinate; nil for none
	ratio, angle float64   // of anisotropy in the plane; a ratio of zero for none
	unsorted     bool      // ties go by the order of the rows, as for a checkpoint of format 1
}

// metric returns that of the term which varies the most over some short distance.
func (f *Field) metric(dim int, short float64) (m metric) {
	most := -1.0
	for _, term := range f.Terms {
		if change := term.Variance - term.At(short*math.Pow(term.Ratio, -0.5)); change > most {
			most, m.ratio, m.angle = change, term.Ratio, term.Angle
		}
	}
	for d := 0; d < dim && f.Further != nil; d++ {
		m.stretches = append(m.stretches, f.stretch(d, dim))
	}
	return m
}

// apply maps a lag in place.
func (m metric) apply(lag []float64) []float64 {
	if m.stretches != nil {
		floats.Mul(lag, m.stretches)
	}
	if m.ratio != 0 && m.ratio != 1 {
		along, across := axes(covariance.Function{Range: 1, Ratio: m.ratio, Angle: m.angle})
		lag[0], lag[1] = along[0]*lag[0]+along[1]*lag[1], across[0]*lag[0]+across[1]*lag[1]
	}
	return lag
}

// distortion returns the greatest factor by which two metrics differ on the ratio of two distances.
func (m metric) distortion(other metric) float64 {
	dim := max(len(m.stretches), len(other.stretches), 2)
	matrix := func(m metric) *mat.Dense {
		a := newRows(dim, dim)
		for d := range dim {
			a.Row(d)[d] = 1
			m.apply(a.Row(d))
		}
		return a.Dense()
	}
	var change mat.Dense
	_ = change.Solve(matrix(other), matrix(m)) // its only complaint is of the coordinates' scales
	return mat.Cond(&change, 2)
}

// spacing returns the distance between n sites that fill a square evenly, given its sides.
func spacing(sides []float64, n int) float64 { return slices.Max(sides) / math.Sqrt(float64(n)) }

// gridSteps is the number of steps across the sites. Rounding them to so fine a grid
// loses nothing, and keeps units and origins from deciding how ties are broken.
const gridSteps = 1 << 36

func newIndex(ctx context.Context, pool *parallel.Pool, sites Rows, m metric) (*index, error) {
	centre, sides := sites.box()
	extent := floats.Norm(metric{stretches: m.stretches}.apply(sides), 2)
	x := &index{centre: centre, step: cmp.Or(extent/gridSteps, 1), metric: m}
	points := Rows{make([]float64, 0, len(sites.Data)), sites.Cols}
	for i := range sites.Len() {
		points.Data = x.snap(points.Data, sites.Row(i))
	}
	all := newTree(ctx, points)
	if !m.unsorted {
		all.sortLeaves()
	}
	places, err := x.order(ctx, all)
	if err != nil {
		return nil, err
	}
	x.points, x.rows = all.points.Select(places), make([]int32, len(places))
	for rank, place := range places {
		x.rows[rank], all.ids[place] = all.ids[place], int32(rank)
	}
	x.plant(ctx, pool, all)
	return x, ctx.Err()
}

// plant sets the trees, given that of all ranks.
func (x *index) plant(ctx context.Context, pool *parallel.Pool, all *tree) {
	x.trees = []*tree{all}
	for n := len(x.rows) / 4; n >= leafSize; n /= 4 {
		x.trees = append(x.trees, nil)
	}
	pool.Run(len(x.trees)-1, func(i, _ int) { x.trees[i+1] = newTree(ctx, x.points.slice(0, len(x.rows)>>(2*(i+1)))) })
}

// A layout is an index of the distinct sites among some rows.
type layout struct {
	*index
	sites Rows    // by rank
	ranks []int32 // of each row's site
}

func newLayout(ctx context.Context, pool *parallel.Pool, sites Rows, m metric) (layout, error) {
	x, err := newIndex(ctx, pool, sites, m)
	if err != nil {
		return layout{}, err
	}
	l := layout{x, sites.Select(x.rows[:x.distinct]), x.places()}
	if x.distinct < len(x.rows) {
		x.rows, x.points = x.rows[:x.distinct], x.points.slice(0, x.distinct)
		x.plant(ctx, pool, newTree(ctx, x.points))
	}
	return l, ctx.Err()
}

// layout returns that of some sites in the field's metric, with the sites less their centre.
func (f *Field) layout(ctx context.Context, pool *parallel.Pool, sites Rows) (layout, error) {
	centre, sides := sites.box()
	l, err := newLayout(ctx, pool, sites, f.metric(sites.Cols, spacing(sides, sites.Len())))
	l.sites.centre(centre)
	return l, err
}

// snap appends a site's place on the grid to dst.
func (x *index) snap(dst, site []float64) []float64 {
	dst = centred(dst, site, x.centre)
	x.snapCentred(dst[len(dst)-len(site):])
	return dst
}

// snapCentred moves a site, less the centre, to its place on the grid.
func (x *index) snapCentred(point []float64) []float64 {
	const far = 1e140 // keeps squared distances finite
	for d, v := range x.metric.apply(point) {
		point[d] = max(-far, min(math.RoundToEven(v/x.step), far))
	}
	return point
}

// unsnap is the inverse of snapCentred.
func (x *index) unsnap(point []float64) []float64 {
	floats.Scale(x.step, point)
	if m := x.metric; m.ratio != 0 && m.ratio != 1 {
		sin, cos := math.Sincos(m.angle * math.Pi / 180)
		along, across := point[0], point[1]*m.ratio
		point[0], point[1] = along*sin+across*cos, along*cos-across*sin
	}
	if x.metric.stretches != nil {
		floats.Div(point, x.metric.stretches)
	}
	return point
}

// centred appends site − centre to dst.
func centred(dst, site, centre []float64) []float64 {
	for d, v := range site {
		dst = append(dst, v-centre[d])
	}
	return dst
}

// gap returns the distance from a rank, other than the first, to the nearest earlier site. It is in steps of the grid.
func (x *index) gap(s *search, rank int) float64 {
	return math.Sqrt(x.before(s, x.points.Row(rank), 1, rank)[0].square())
}

// closest returns a distance that few sites are nearer than to an earlier one, in the unit of the first coordinate.
func (x *index) closest() float64 {
	if x.distinct == 1 {
		return math.Inf(1)
	}
	return x.step * x.gap(new(search), x.distinct-1-x.distinct/20)
}

// thinning returns a tree in which a site's squared distance counts in units of its gap. The sites
// nearest to a point then thin out with their distance, so that one borehole or track cannot supply them all.
func (x *index) thinning() *tree {
	var s search
	weights := slices.Repeat([]float64{1.0 / gridSteps}, x.distinct)
	for rank := 1; rank < x.distinct; rank++ {
		weights[rank] = 1 / x.gap(&s, rank)
	}
	return x.trees[0].weighted(weights)
}

// places returns, for each row, the rank of the first one at its site.
func (x *index) places() []int32 {
	var s search
	places := make([]int32, len(x.rows))
	for rank, row := range x.rows {
		places[row] = int32(rank)
		if rank >= x.distinct {
			places[row] = x.before(&s, x.points.Row(rank), 1, x.distinct)[0].id()
		}
	}
	return places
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

// neighbours lists, for each of some ranks, the k nearest other sites: among the earlier
// ones, or among all. Nil means every rank. A short list starts with -1s, and each ends with so many nearest.
// If ctx ends, some stay empty.
func (x *index) neighbours(ctx context.Context, pool *parallel.Pool, ranks []int, k, nearest int, earlier bool) []int32 {
	n := cmp.Or(len(ranks), len(x.rows))
	lists := slices.Repeat([]int32{-1}, n*k)
	inChunks(pool, n, func(start, end int) {
		var s search
		for i := start; i < end && ctx.Err() == nil; i++ {
			rank, limit := i, len(x.rows)
			if ranks != nil {
				rank = ranks[i]
			}
			if earlier {
				limit = rank
			}
			list, missing := lists[i*k:][:k], k
			found := x.before(&s, x.points.Row(rank), k+count(!earlier), limit)
			if len(found) > nearest && nearest > 0 {
				selectLeast(found, nearest)
			}
			for _, site := range found {
				if missing > 0 && int(site.id()) != rank {
					missing--
					list[missing] = site.id()
				}
			}
		}
	})
	return lists
}
