package gp

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A latent posterior puts Vecchia's approximation on the field without its noise, where near
// sites do screen off far ones (Schäfer, Katzfuss and Owhadi, 2021). Every observation informs
// the field at the observed sites, and any other site is predicted from that field around it.
type latent struct {
	*observations
	jitter     float64   // the part of the noise that counts as field, and keeps blocks definite
	rest       []float64 // the other part, at each site
	given      *graph    // the field's departures from its mean, given the data
	others     []float64 // the precision of each node's own variable, but for its own observation
	means      Rows      // of the field, given each column of the values
	solved     Rows      // Σ⁻¹·values
	predictors sync.Pool
}

var jitterShare, latentSize, nearK, fewK, fadeScale, fadePower = 1e-4, 32, 31, 12, 0.1, 4.0

func newLatent(ctx context.Context, pool *parallel.Pool, o *observations) (*latent, error) {
	l := &latent{observations: o, rest: make([]float64, len(o.noise))}
	l.jitter = max(o.kernel.leastNoise(), jitterShare*slices.Min(o.noise))
	for i, noise := range o.noise {
		l.rest[i] = max(noise-l.jitter, jitterShare*l.jitter)
	}
	prior, err := newGraph(ctx, pool, o.kernel, o.index, o.sites, latentSize, l.jitter, Rows{})
	if err != nil {
		return nil, err
	}
	l.absorb(ctx, prior)
	l.means, l.solved = newRows(len(o.noise), o.values.Cols), newRows(len(o.noise), o.values.Cols)
	failures := make([]error, o.values.Cols)
	pool.Run(len(failures), func(column, _ int) { failures[column] = l.smooth(ctx, prior, column) })
	return l, cmp.Or(failures...)
}

// absorb finds the graph given the data, with the prior's parents: an incomplete Cholesky factor.
//
// From the last node to the first, the data's log-density has a term −½·a·w² − w·cᵀp in a node w and its
// parents p. With the prior's w ~ N(bᵀp, d), integrating w out leaves the parents the quadratic form
// (a·bbᵀ + bcᵀ + cbᵀ − d·ccᵀ)/(1 + a·d). Only its entries for a node and one of its parents are kept.
func (l *latent) absorb(ctx context.Context, prior *graph) {
	n := prior.size()
	g := &graph{width: prior.width, parents: prior.parents, weights: make([]float32, len(prior.weights)), variances: make([]float64, n)}
	l.given, l.others = g, make([]float64, n) // until a node's turn, these hold its c and its a
	unit := l.kernel.variance()               // of 1/c, to suit float32
	type pair struct{ b, c float32 }
	of := make([]pair, n) // zero except at the node's parents
	for i := n - 1; i >= 0 && (i%1024 > 0 || ctx.Err() == nil); i-- {
		parents, b, d := prior.node(i)
		_, c, _ := g.node(i)
		fromLater := max(l.others[i], 0) // as it would be if nothing were dropped
		a := fromLater + 1/l.rest[i]
		first, damping := max(g.width-i, 0), 1/(1+a*d)
		for j := first; j < g.width; j++ {
			of[parents[j]] = pair{b[j], c[j]}
		}
		for j := first; j < g.width; j++ {
			bj, cj := float64(b[j]), float64(c[j])/unit
			byB, byC := damping*(a*bj+cj), damping*(bj-d*cj)
			l.others[parents[j]] += byB*bj + byC*cj
			grandparents, sums, _ := g.node(int(parents[j]))
			timesB, timesC := float32(byB*unit), float32(byC)
			for k, node := range grandparents[:len(sums)] {
				sums[k] += timesB*of[node].b + timesC*of[node].c
			}
			c[j] = float32(byC)
		}
		for _, node := range parents {
			of[node] = pair{}
		}
		clear(c[:first])
		g.variances[i], l.others[i] = d*damping, fromLater+1/d
	}
}

// timesPrecision sets y to the graph's precision times x.
func (g *graph) timesPrecision(y, x []float64) {
	for i := range x {
		parents, weights, variance := g.node(i)
		y[i] = (x[i] - gather(parents, weights, x)) / variance
		scatter(parents, weights, -y[i], y)
	}
}

// timesCovariance replaces x with the graph's covariance times x.
func (g *graph) timesCovariance(x []float64) {
	for i := len(x) - 1; i >= 0; i-- {
		parents, weights, _ := g.node(i)
		scatter(parents, weights, x[i], x)
	}
	for i := range x {
		parents, weights, variance := g.node(i)
		x[i] = variance*x[i] + gather(parents, weights, x)
	}
}

var iterations int

// smooth finds the field's mean given one column of the values. It solves (Q + N⁻¹)·mean = N⁻¹·values,
// for the prior's precision Q and the noise N, by conjugate gradients that the incomplete factor preconditions.
func (l *latent) smooth(ctx context.Context, prior *graph, column int) error {
	const (
		tolerance = 1e-4  // for the sum over all nodes of their squared errors, in posterior deviations
		rounding  = 1e-28 // of that sum at the start
		mostSteps = 2000
	)
	n := prior.size()
	values := mat.Col(nil, column, l.values.Dense())
	mean, direction, work := make([]float64, n), make([]float64, n), make([]float64, n)
	residual := floats.DivTo(make([]float64, n), values, l.rest)
	for step, last, enough := 0, math.Inf(1), 0.0; ; step++ {
		copy(work, residual)
		l.given.timesCovariance(work)
		size := simd.Dot(work, residual)
		if step == 0 {
			enough = max(tolerance, rounding*size)
		}
		if size <= enough {
			iterations = step
			break
		}
		if step == mostSteps || math.IsNaN(size) || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), errors.New("sgd: the kriging equations are too near to singular to solve; give the model a nugget"))
		}
		floats.AddScaledTo(direction, work, size/last, direction)
		prior.timesPrecision(work, direction)
		for i, d := range direction {
			work[i] += d / l.rest[i]
		}
		length := size / simd.Dot(direction, work)
		simd.Axpy(length, direction, mean)
		simd.Axpy(-length, work, residual)
		last = size
	}
	// Σ⁻¹·values is both Q·mean and N⁻¹·(values − mean). The smaller precision magnifies errors less.
	prior.timesPrecision(work, mean)
	for i, m := range mean {
		l.means.Row(i)[column], l.solved.Row(i)[column] = m, work[i]
		if l.others[i] > 1/l.rest[i] {
			l.solved.Row(i)[column] = (values[i] - m) / l.rest[i]
		}
	}
	return nil
}

// A predictor is one goroutine's room to predict in.
type predictor struct {
	blocks    map[int]*block // by their size
	expansion *expansion
	search    search
	parents   [4][]parent
	point     []float64
}

func (l *latent) predictor() *predictor {
	if p, ok := l.predictors.Get().(*predictor); ok {
		return p
	}
	return &predictor{blocks: map[int]*block{}, expansion: newExpansion(l.given.size())}
}

// around sets a lane's parents to the observed sites around a site.
func (l *latent) around(p *predictor, lane int, site []float64) {
	p.point = l.index.snapCentred(append(p.point[:0], site...))
	p.parents[lane] = l.index.around(p.parents[lane][:0], &p.search, p.point, nearK, fewK)
}

// regress predicts up to four sites from their parents, which are observed sites or, beyond those, rows of later.
// It returns what block.regress does, with each lane's parents at the end.
func (l *latent) regress(p *predictor, sites, later Rows) []quad {
	size := 0
	for _, parents := range p.parents[:sites.Len()] {
		size = max(size, len(parents)+4)
	}
	size &^= 3
	if p.blocks[size] == nil {
		p.blocks[size] = newBlock(size, sites.Cols, sites.Cols, len(l.kernel.Terms), nil)
	}
	b, last := p.blocks[size], size-1
	for lane := range 4 {
		used := min(lane, sites.Len()-1)
		b.load(lane, l.sites, nil, sites.Row(used))
		for j, parent := range p.parents[used] {
			if i, rank := last-len(p.parents[used])+j, int(parent.rank); rank < l.sites.Len() {
				b.set(lane, i, l.sites.Row(rank))
			} else {
				b.set(lane, i, later.Row(rank-l.sites.Len()))
			}
		}
	}
	b.fill(l.kernel, l.jitter)

	// A parent fades as if it were measured with a growing error (Rivoirard and Romary, 2011).
	fading := b.spare[:size]
	clear(fading)
	for lane, parents := range p.parents[:sites.Len()] {
		for j, parent := range parents {
			if i := last - len(parents) + j; parent.share < 1 {
				semivariance := b.at(last, last)[lane] - b.at(last, i)[lane]
				fading[i][lane] = fadeScale * semivariance * math.Pow(1/parent.share-1, fadePower)
				b.at(i, i)[lane] += fading[i][lane]
			}
		}
	}
	w := b.regress(context.Background())
	for i, errors := range fading[:last] {
		for lane, variance := range errors {
			w[last][lane] -= w[i][lane] * w[i][lane] * variance
		}
	}
	return w
}

func (l *latent) krige(ctx context.Context, pool *parallel.Pool, sites Rows) (Rows, []float64) {
	kriged, variances := newRows(sites.Len(), l.values.Cols), make([]float64, sites.Len())
	inChunks(pool, sites.Len(), func(start, end int) {
		p := l.predictor()
		defer l.predictors.Put(p)
		for first := start; first < end && ctx.Err() == nil; first += 4 {
			four := sites.slice(first, min(first+4, end))
			for lane := range four.Len() {
				l.around(p, lane, four.Row(lane))
			}
			w := l.regress(p, four, Rows{})
			last := len(w) - 1
			for lane, parents := range p.parents[:four.Len()] {
				row := kriged.Row(first + lane)
				for j, parent := range parents {
					weight := w[last-len(parents)+j][lane]
					p.expansion.add(parent.rank, weight)
					for c, mean := range l.means.Row(int(parent.rank)) {
						row[c] += weight * mean
					}
				}
				own := max(w[last][lane]-l.jitter, 0)
				variances[first+lane] = own + p.expansion.expand(l.given, l.rest, own, nil)
			}
		}
	})
	return kriged, variances
}

func (l *latent) invert(ctx context.Context, pool *parallel.Pool) (Rows, []float64) {
	diagonal := make([]float64, l.sites.Len())
	inChunks(pool, len(diagonal), func(start, end int) {
		p := l.predictor()
		defer l.predictors.Put(p)
		for i := start; i < end && ctx.Err() == nil; i++ {
			parents, weights, own := l.given.node(i)
			for j, parent := range parents {
				p.expansion.add(parent, float64(weights[j]))
			}
			// This is (N − own − inherited)/N², without the cancellation at a small noise N.
			noise := l.rest[i]
			gap := noise * own * l.others[i]
			inherited := p.expansion.expand(l.given, l.rest, min(own, gap), nil)
			diagonal[i] = max((gap-inherited)/noise/noise, 1/(l.kernel.variance()+l.noise[i]))
		}
	})
	return l.solved, diagonal
}

// errors adds the sites to the graph, from coarse to fine. The parents of each are the observed sites
// around it, and the nearest of those added before it.
func (l *latent) errors(ctx context.Context, pool *parallel.Pool, sites Rows) (*graph, []int32, error) {
	x, err := newIndex(ctx, pool, sites, l.index.metric)
	if err != nil {
		return nil, nil, err
	}
	sites = sites.Select(x.rows[:x.distinct])
	n, observed := sites.Len(), int32(l.sites.Len())
	g := &graph{base: l.given, width: 2*nearK + coarseLevels*fewK, variances: make([]float64, n)}
	g.parents, g.weights = make([]int32, n*g.width), make([]float32, n*g.width)
	inChunks(pool, n, func(start, end int) {
		p := l.predictor()
		defer l.predictors.Put(p)
		for first := start; first < end && ctx.Err() == nil; first += 4 {
			four := sites.slice(first, min(first+4, end))
			for lane := range four.Len() {
				l.around(p, lane, four.Row(lane))
				for _, site := range x.before(&p.search, x.points.Row(first+lane), nearK, first+lane) {
					p.parents[lane] = append(p.parents[lane], parent{observed + site.id(), 1})
				}
			}
			w := l.regress(p, four, sites)
			last := len(w) - 1
			for lane, parents := range p.parents[:four.Len()] {
				i := first + lane
				for j, parent := range parents {
					g.parents[i*g.width+j], g.weights[i*g.width+j] = parent.rank, float32(w[last-len(parents)+j][lane])
				}
				g.variances[i] = max(w[last][lane], 0)
			}
		}
	})
	nodes := x.places()
	for i := range nodes {
		nodes[i] += observed
	}
	return g, nodes, ctx.Err()
}

func (l *latent) covariance(ctx context.Context, pool *parallel.Pool, sites Rows) Rows {
	c := newRows(sites.Len(), sites.Len())
	g, nodes, err := l.errors(ctx, pool, sites)
	if err != nil {
		return c
	}
	type term struct {
		node   int
		weight float64
	}
	e, sums, spread := newExpansion(g.size()), make([][]term, len(nodes)), make([]float64, g.size())
	_, variances := l.krige(ctx, pool, sites)
	for i := 0; i < len(nodes) && ctx.Err() == nil; i++ {
		e.add(nodes[i], 1)
		variance := e.expand(g, l.rest, 0, func(node int, weight float64) { sums[i] = append(sums[i], term{node, weight}) })
		for k := range sums[i] { // so that the diagonal is kriging's
			t := &sums[i][k]
			t.weight *= math.Sqrt(variances[i] / cmp.Or(variance, 1))
			spread[t.node] = t.weight
		}
		for j, sum := range sums[:i+1] {
			var product float64
			for _, t := range sum {
				product += t.weight * spread[t.node]
			}
			c.Row(i)[j], c.Row(j)[i] = product, product
		}
		for _, t := range sums[i] {
			spread[t.node] = 0
		}
	}
	return c
}

func (l *latent) varianceOfMean(ctx context.Context, sites Rows) float64 {
	g, nodes, err := l.errors(ctx, nil, sites)
	if err != nil {
		return 0
	}
	p := l.predictor()
	defer l.predictors.Put(p)
	if len(p.expansion.weights) < g.size() {
		p.expansion = newExpansion(g.size())
	}
	for _, node := range nodes {
		p.expansion.add(node, 1/float64(len(nodes)))
	}
	return p.expansion.expand(g, l.rest, 0, nil)
}
