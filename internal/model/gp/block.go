package gp

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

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

// A block holds four lists of sites, one in each lane, and the Cholesky factors L
// of their covariances. Lists are padded at the front with sites that are
// unrelated to any other.
type block struct {
	size, dim int
	records   []quad // by columns: the coordinates, and then what goes with each site
	scaled    []quad // the coordinates in units of a term's range
	factor    []quad
	weights   []quad // a row of L⁻¹
	spare     []quad // a matrix of scratch space

	// matrices holds each term's correlations, under variance, and their derivatives
	// in those other parameters that were asked for.
	matrices [][nugget][]quad
}

// newBlock returns a block for lists of n sites, whose records have dim coordinates
// among their columns, with room for the derivatives in some parameters.
func newBlock(n, dim, columns, terms int, derivatives []parameter) *block {
	size := (n + 3) &^ 3
	square := func() []quad { return make([]quad, simd.PanelLen(size)) }
	b := &block{
		size: size, dim: dim, factor: square(), spare: square(), matrices: make([][nugget][]quad, terms),
		records: make([]quad, columns*size), scaled: make([]quad, dim*size), weights: make([]quad, size),
	}
	for t := range terms {
		b.matrices[t][variance] = square()
	}
	for _, p := range derivatives {
		switch m := &b.matrices[p.term]; {
		case p.kind == scale || p.kind == smoothness:
			m[p.kind] = square()
		case (p.kind == ratio || p.kind == angle) && m[angle] == nil: // each is found from the others
			m[scale], m[ratio], m[angle] = square(), square(), square()
		}
	}
	return b
}

// column returns one column of the records.
func (b *block) column(c int) []quad { return b.records[c*b.size:][:b.size] }

// set puts a record at place i of a lane.
func (b *block) set(lane, i int, record []float64) {
	for _, v := range record {
		b.records[i][lane&3] = v
		i += b.size
	}
}

// load fills a lane with the listed records and then the last one. A rank of -1 is padding.
func (b *block) load(lane int, records Rows, ranks []int32, last []float64) {
	const far = 1e120 // from every site in units of any range, yet with a finite square
	padding := b.size - 1 - len(ranks)
	for i := range b.size - 1 {
		if i >= padding && ranks[i-padding] >= 0 {
			b.set(lane, i, records.Row(int(ranks[i-padding])))
			continue
		}
		for c := range records.Cols {
			b.column(c)[i][lane] = 0
		}
		b.records[i][lane] = far * float64(i+1)
	}
	b.set(lane, b.size-1, last)
}

// factorise computes the rows of the factors from the given one on, a multiple of 4.
// If ctx ends, they mean nothing.
func (b *block) factorise(ctx context.Context, k *kernel, from int) {
	factor := simd.Flat(b.factor[simd.PanelLen(from):])
	clear(factor)
	for t, term := range k.Terms {
		b.correlate(k, t, from)
		simd.Axpy(term.Variance, simd.Flat(b.matrices[t][variance][simd.PanelLen(from):]), factor)
	}
	total := k.variance() + k.noise()
	for n := from + 4; n <= b.size; n += 4 {
		for i := n - 4; i < n; i++ {
			b.factor[simd.PanelIndex(i, i)] = quad{total, total, total, total}
		}
		simd.PanelFactor(b.factor, n)
		if n%64 == 0 && ctx.Err() != nil {
			return
		}
	}
}

// correlate fills the matrices of term t, from the given row on.
func (b *block) correlate(k *kernel, t, from int) {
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
		simd.Axpy(1/term.Range, simd.Flat(b.records[:len(b.scaled)]), scaled)
	}
	distances := func(dst, x []quad, dims int) (least float64) {
		least = math.Inf(1)
		for n := from + 4; n <= b.size; n += 4 {
			least = min(least, simd.PanelDistances(dst, n, x, dims, b.size))
		}
		return least
	}
	rows := func(k kind) []quad {
		if m[k] == nil {
			return b.spare[simd.PanelLen(from):]
		}
		return m[k][simd.PanelLen(from):]
	}
	k.tables[t].cover(distances(m[variance], b.scaled, b.dim))
	squares := rows(variance)
	if m[smoothness] != nil || m[ratio] != nil {
		k.tables[t].rare.Evaluate(rows(smoothness), rows(ratio), squares)
	}
	k.tables[t].common.Evaluate(squares, rows(scale), squares)
	if m[angle] == nil {
		return
	}
	// With h² = u² + v² and W = (∂r/∂log φ)/h², which is now under ratio, the derivative
	// in the log ratio is W·v², and that in the angle is a multiple of W·2uv.
	w, spare := simd.Flat(rows(ratio)), simd.Flat(b.spare[simd.PanelLen(from):])
	floats.Add(u, v)
	distances(m[angle], b.scaled, 1)
	floats.Mul(simd.Flat(rows(angle)), w)
	simd.Axpy(-1, simd.Flat(rows(scale)), simd.Flat(rows(angle))) // 2uv = (u+v)² − h²
	distances(b.spare, b.scaled[b.size:], 1)
	floats.Mul(w, spare)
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
