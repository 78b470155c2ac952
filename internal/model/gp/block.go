package gp

import (
	"context"
	"math"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

type quad = simd.Quad

// A kernel is a field with the tables of its terms.
type kernel struct {
	Field
	tables []*table
}

func newKernel(f Field) *kernel {
	k := &kernel{Field: f}
	for _, term := range f.Terms {
		k.tables = append(k.tables, tableFor(term))
	}
	return k
}

// covariances sets dst to the field's covariances of a site with the first of some others.
// The scratch space needs room for as many.
func (k *kernel) covariances(dst, site []float64, others Rows, scratch []quad) {
	scratch = scratch[:(len(dst)+3)/4]
	squares, weights := simd.Flat(scratch), make([]float64, 0, 16) // which stays off the heap
	clear(dst)
	for t, term := range k.Terms {
		weights = weights[:0]
		for d := range site {
			weights = append(weights, k.stretch(d, len(site))/term.Range)
		}
		along, across := axes(term)
		least := math.Inf(1)
		clear(squares)
		for j := range dst {
			var square float64
			if other := others.Row(j); len(site) == 2 && k.Further == nil {
				dx, dy := site[0]-other[0], site[1]-other[1]
				u, v := along[0]*dx+along[1]*dy, across[0]*dx+across[1]*dy
				square = u*u + v*v
			} else {
				for d, w := range weights {
					u := w * (site[d] - other[d])
					square += u * u
				}
			}
			squares[j] = square
			if square > 0 && square < least {
				least = square
			}
		}
		k.tables[t].evaluate(scratch, scratch, scratch, least)
		simd.Axpy(term.Variance, squares[:len(dst)], dst)
	}
}

// times returns, for each site, the weighted sum of the field's covariances with some others.
func (k *kernel) times(ctx context.Context, pool *parallel.Pool, sites, others Rows, weights []float64) []float64 {
	sums := make([]float64, sites.Len())
	inChunks(pool, len(sums), func(start, end int) {
		row, scratch := make([]float64, len(weights)), make([]quad, len(weights)/4+1)
		for i := start; i < end && ctx.Err() == nil; i++ {
			k.covariances(row, sites.Row(i), others, scratch)
			sums[i] = simd.Dot(row, weights)
		}
	})
	return sums
}

// A block holds four lists of sites, one in each lane, and the Cholesky factors L
// of their covariances. Lists are padded at the front with sites that are
// unrelated to any other.
type block struct {
	size, dim int
	ranks     [4][]int32
	records   []quad // by columns: the coordinates, and then what goes with each site
	scaled    []quad // the coordinates in units of a term's range
	factor    []quad
	weights   []quad // a row of L⁻¹
	spare     []quad // a matrix of scratch space

	// matrices holds each term's correlations, under variance, and their derivatives
	// in those other parameters that were asked for.
	matrices [][further][]quad
	// byFurther holds the covariance's derivatives in the further ranges, if they were asked for.
	byFurther [][]quad
}

// newBlock returns a block for lists of n sites, whose records are their coordinates.
func newBlock(n, dim, terms int) *block {
	b := &block{size: (n + 3) &^ 3, dim: dim, matrices: make([][further][]quad, terms)}
	b.records, b.scaled, b.weights = make([]quad, dim*b.size), make([]quad, dim*b.size), make([]quad, b.size)
	b.factor, b.spare = b.square(), b.square()
	for lane := range b.ranks {
		b.ranks[lane] = make([]int32, b.size)
	}
	for t := range terms {
		b.matrices[t][variance] = b.square()
	}
	return b
}

func (b *block) square() []quad { return make([]quad, simd.PanelLen(b.size)) }

// widen makes room for records of more columns, and for the derivatives in some parameters and so many further ranges.
func (b *block) widen(columns int, derivatives []parameter, axes int) {
	b.records = make([]quad, columns*b.size)
	for _, p := range derivatives {
		switch m := &b.matrices[p.term]; p.kind {
		case scale, smoothness:
			m[p.kind] = b.square()
		case ratio, angle: // each is found from the others
			m[scale], m[ratio], m[angle] = b.square(), b.square(), b.square()
		}
	}
	for range axes {
		b.byFurther = append(b.byFurther, b.square())
	}
	for t := 0; t < len(b.matrices) && axes > 0; t++ {
		b.matrices[t][ratio] = b.square()
	}
}

// column returns one column of the records.
func (b *block) column(c int) []quad { return b.records[c*b.size:][:b.size] }

// list gives a lane some ranks and then a last one. A rank of -1 is padding.
func (b *block) list(lane int, ranks []int32, last int) {
	list, padding := b.ranks[lane], b.size-1-len(ranks)
	for i := range padding {
		list[i] = -1
	}
	copy(list[padding:], ranks)
	list[b.size-1] = int32(last)
}

// load fills the lanes with the records that they list.
func (b *block) load(records Rows) {
	const far = 1e100 // from every site in units of any range, yet with a finite square
	loaded, size := b.records, b.size
	for i := range size {
		row := func(lane int) []float64 { return records.Row(int(max(b.ranks[lane][i], 0))) }
		r0, r1, r2, r3 := row(0), row(1), row(2), row(3)
		for c := range r0 {
			q := &loaded[c*size+i]
			q[0], q[1], q[2], q[3] = r0[c], r1[c], r2[c], r3[c]
		}
	}
	for lane, ranks := range b.ranks {
		for i := 0; i < size && ranks[i] < 0; i++ {
			for c := range records.Cols {
				loaded[c*size+i][lane] = 0
			}
			loaded[i][lane] = far * float64(i+1)
		}
	}
}

// set puts a record at place i of a lane.
func (b *block) set(lane, i int, record []float64) {
	for c, v := range record {
		b.records[c*b.size+i][lane] = v
	}
}

// fill sets the factors to the covariances of the field plus an error of some variance.
func (b *block) fill(k *kernel, noise float64) {
	clear(b.factor)
	for _, m := range b.byFurther {
		clear(m)
	}
	for t, term := range k.Terms {
		b.correlate(k, t)
		simd.Axpy(term.Variance, simd.Flat(b.matrices[t][variance]), simd.Flat(b.factor))
	}
	total := k.variance() + noise
	for i := range b.size {
		*b.at(i, i) = quad{total, total, total, total}
	}
}

// at returns element (i, j) of the factors, for j ≤ i.
func (b *block) at(i, j int) *quad { return &b.factor[simd.PanelIndex(i, j)] }

// factorise turns the covariances into their factors. If ctx ends, those mean nothing.
func (b *block) factorise(ctx context.Context) {
	for n := 4; n <= b.size; n += 4 {
		simd.PanelFactor(b.factor, n)
		if n%64 == 0 && ctx.Err() != nil {
			return
		}
	}
}

// correlate fills the matrices of term t.
func (b *block) correlate(k *kernel, t int) {
	term, m := k.Terms[t], &b.matrices[t]
	scaled := simd.Flat(b.scaled)
	u, v := scaled[:len(scaled)/2], scaled[len(scaled)/2:] // in the plane
	clear(scaled)
	if m[angle] != nil || term.Ratio != 1 {
		along, across := axes(term)
		for d := range 2 {
			simd.Axpy(along[d], simd.Flat(b.column(d)), u)
			simd.Axpy(across[d], simd.Flat(b.column(d)), v)
		}
	} else {
		for d := range b.dim {
			simd.Axpy(k.stretch(d, b.dim)/term.Range, simd.Flat(b.column(d)), simd.Flat(b.scaled[d*b.size:]))
		}
	}
	distances := func(dst, x []quad, dims int) (least float64) {
		least = math.Inf(1)
		for n := 4; n <= b.size; n += 4 {
			least = min(least, simd.PanelDistances(dst, n, x, dims, b.size))
		}
		return least
	}
	squares, slopes := m[variance], b.spare
	if m[ratio] != nil {
		squares = m[ratio]
	}
	if m[scale] != nil {
		slopes = m[scale]
	}
	least := distances(squares, b.scaled, b.dim)
	if m[smoothness] != nil {
		k.tables[t].cover(least)
		k.tables[t].rare.Evaluate(m[smoothness], b.spare, squares)
	}
	k.tables[t].evaluate(m[variance], slopes, squares, least)
	if m[ratio] == nil {
		return
	}

	// The derivative in the logarithm of the range along one axis is W = (∂r/∂log φ)/h² times the square of the lag along it.
	w, spare := simd.Flat(squares), simd.Flat(b.spare)
	simd.Quotients(w, simd.Flat(slopes))
	if b.byFurther != nil {
		simd.Scale(term.Variance, w)
	}
	for a, sum := range b.byFurther {
		distances(b.spare, b.scaled[(b.dim-len(k.Further)+a)*b.size:], 1)
		simd.AddProducts(simd.Flat(sum), w, spare)
	}
	if m[angle] == nil {
		return
	}
	// With h² = u² + v², that in the log ratio is W·v², and that in the angle is a multiple of W·2uv.
	simd.Axpy(1, v, u)
	distances(m[angle], b.scaled, 1)
	simd.Multiply(simd.Flat(m[angle]), w)
	simd.Axpy(-1, simd.Flat(slopes), simd.Flat(m[angle])) // 2uv = (u+v)² − h²
	distances(b.spare, b.scaled[b.size:], 1)
	simd.Multiply(w, spare)
}

// condition returns the first n elements of a row of L⁻¹ in each lane, or zeros where
// the row is -1. They are the weights that give a site's standardised residual
// from its prediction by the sites before it.
func (b *block) condition(rows [4]int, n int) []quad {
	w := b.weights[:n]
	clear(w)
	for lane, row := range rows {
		if row >= 0 {
			w[row][lane] = 1
		}
	}
	simd.PanelSolveTransposed(w, b.factor)
	return w
}
