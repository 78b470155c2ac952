package gp

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A latent posterior puts Vecchia's approximation on the field without its noise, where near
// sites do screen off far ones (Schäfer, Katzfuss and Owhadi, 2021). Every observation informs
// the field at the observed sites, and any other site is predicted from that field around it.
type latent struct {
	*observations
	effort
	nodes layout // of the observed sites, and then the knots
	near  *tree  // finds the nodes to predict from
	found int    // and how many

	jitter float64   // the part of the noise that counts as field, and keeps blocks definite
	rest   []float64 // the other part, at each node; infinite at a knot
	given  *graph    // the field's departures from its mean, given the data
	others []float64 // the precision of each node's own variable, but for its own observation
	means  Rows      // of the field, given each column of the values
	solved Rows      // Σ⁻¹·values, by observed site
	dual   []float64 // from refine; nil without it

	predictors sync.Pool
}

// An effort says how closely to approximate.
type effort struct {
	size        int     // a node and its parents in the prior
	spare       int     // its further parents given the data
	thinned     int     // the nodes that a site is predicted from, if there are no knots
	negligible  float64 // a share of a deviation that an expansion may leave out at one node
	jitterShare float64 // of the least noise: it steadies a smooth field's weights, but spoils the screening as a nugget does
}

// efforts grow from that which suits a rough field in a plane. Each was measured to keep the mean
// squared error within about 1% of exact kriging's, for the fields that begin with it.
var efforts = [...]effort{
	{24, 0, 96, 3e-3, 1e-4},
	{48, 48, 192, 2e-3, 1e-4},
	{64, 128, 256, 1e-3, 1e-4},
	{128, 256, 384, 1e-3, 0.02},
}

const hardest = len(efforts) - 1

// verySmooth is the smoothness past which near sites screen off far ones poorly.
const verySmooth = 1.6

// difficulty returns the first effort to try. Near sites screen off far ones the less,
// the smoother the field is and the more dimensions it has.
func (o *observations) difficulty() (level int) {
	for _, term := range o.kernel.Terms {
		switch {
		case term.Shape == covariance.GaussianShape || term.Smoothness > 3:
			level = hardest
		case term.Shape == covariance.SphericalShape || term.Smoothness > verySmooth:
			level = max(level, 2)
		case term.Smoothness > 0.8:
			level = max(level, 1)
		}
	}
	return min(level+max(o.dimensions()-2, 0), hardest)
}

// dimensions counts the surface of the sphere as two.
func (o *observations) dimensions() int { return o.sites.Cols - count(o.data.sphere) }

// newLatent tries greater and greater efforts, first with knots if they suit the data.
// Beside lines and in space they would be too many, and a very smooth field's factor may fail with them.
func newLatent(ctx context.Context, pool *parallel.Pool, o *observations) (l *latent, err error) {
	const (
		fewKnots, sitesPerKnot = 1000, 10 // scattered sites need no more knots than so many, and one for so many sites
		roughening             = 30       // the factor by which the jitter grows if no effort is enough
	)
	l = &latent{observations: o}
	jitter := func(e effort) float64 { return max(o.kernel.leastNoise(), e.jitterShare*slices.Min(o.noise)) }
	if o.fillsSurface() {
		knots := o.knots(ctx)
		if l.nodes, err = newLayout(ctx, pool, Rows{slices.Concat(o.sites.Data, knots.Data), knots.Cols}, o.metric); err != nil {
			return nil, err
		}
		// Where knots are many, distant ones depend on each other given the data. That takes more parents.
		first := min(o.difficulty()+count(knots.Len() > fewKnots+o.distinct/sitesPerKnot), hardest)
		for _, e := range efforts[first:] {
			l.effort, l.jitter, l.near, l.found = e, jitter(e), l.nodes.trees[0], e.size+e.size/8
			if faithful, err := l.attempt(ctx, pool); faithful || err != nil {
				return l, err
			}
		}
	}
	if l.nodes, err = newLayout(ctx, pool, o.sites, o.metric); err != nil {
		return nil, err
	}
	l.near = l.nodes.thinning()
	for level := o.difficulty(); l.jitter <= o.kernel.variance()+slices.Min(o.noise); level++ {
		e := efforts[min(level, hardest)]
		l.effort, l.jitter, l.found = e, jitter(e)*math.Pow(roughening, float64(max(level-hardest, 0))), e.thinned
		if faithful, err := l.attempt(ctx, pool); faithful || err != nil {
			return l, err
		}
	}
	return nil, errors.New("sgd: the kriging equations overflow; a parameter is far from the data's scale")
}

// attempt finds the field given the data, and reports whether the effort was enough.
func (l *latent) attempt(ctx context.Context, pool *parallel.Pool) (bool, error) {
	const leastRest = 1e-4 // of the jitter
	l.given, l.rest = nil, slices.Repeat([]float64{math.Inf(1)}, l.nodes.distinct)
	for i, noise := range l.noise {
		l.rest[l.nodes.ranks[i]] = max(noise-l.jitter, leastRest*l.jitter)
	}
	prior, err := newGraph(ctx, pool, l.kernel, l.nodes, l.size, l.spare, l.jitter, Rows{})
	if err != nil {
		return false, err
	}
	l.absorb(ctx, prior)
	l.means, l.solved = newRows(l.nodes.distinct, l.values.Cols), newRows(l.distinct, l.values.Cols)
	faithful := make([]bool, l.values.Cols)
	pool.Run(len(faithful), func(c, _ int) {
		means, solved := l.smooth(ctx, prior, l.values.column(c))
		l.means.setColumn(c, means)
		l.solved.setColumn(c, solved)
		faithful[c] = means != nil
	})
	if slices.Contains(faithful, false) {
		return false, ctx.Err()
	}
	l.refine(ctx, pool, prior)
	return true, ctx.Err()
}

// absorb finds the graph given the data, with the prior's parents: an incomplete Cholesky factor.
//
// From the last node to the first, the data's log-density has a term −½·a·w² − w·cᵀp in a node w and its
// parents p. With the prior's w ~ N(bᵀp, d), integrating w out leaves the parents the quadratic form
// (a·bbᵀ + bcᵀ + cbᵀ − d·ccᵀ)/(1 + a·d). Only its entries for a node and one of its parents are kept.
func (l *latent) absorb(ctx context.Context, prior *graph) {
	n := prior.size()
	g := &graph{width: prior.stride, stride: prior.stride, parents: prior.parents}
	g.weights, g.variances = make([]float32, len(g.parents)), make([]float64, n)
	l.given, l.others = g, make([]float64, n) // until a node's turn, these hold its c and its a
	unit := l.kernel.variance()               // of 1/c, to suit float32
	b := make([]float32, g.width)
	type pair struct{ b, c float32 }
	of := make([]pair, n) // zero except at the node's parents
	for i := n - 1; i >= 0 && (i%1024 > 0 || ctx.Err() == nil); i-- {
		_, weights, d := prior.node(i)
		parents, c, _ := g.node(i)
		copy(b[g.width-prior.width:], weights)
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

// smooth returns the field's mean given some values at the sites, and Σ⁻¹·values. It solves (Q + N⁻¹)·mean = N⁻¹·values,
// for the prior's precision Q and the noise N, by conjugate gradients that the incomplete factor preconditions.
// With a complete factor a step's length would be 1. It returns nil unless all were near that,
// since the variances rest on the factor.
func (l *latent) smooth(ctx context.Context, prior *graph, observed []float64) (mean, solved []float64) {
	const (
		tolerance = 1e-4  // for the sum over all nodes of their squared errors, in posterior deviations
		rounding  = 1e-28 // of that sum at the start
		mostSteps = 30
		astray    = 2 // a step so many times too long or short
	)
	n, ranks := prior.size(), l.nodes.ranks[:l.distinct]
	values := make([]float64, n)
	for i, rank := range ranks {
		values[rank] = observed[i]
	}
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
			break
		}
		floats.AddScaledTo(direction, work, size/last, direction)
		prior.timesPrecision(work, direction)
		for i, d := range direction {
			work[i] += d / l.rest[i]
		}
		length := size / simd.Dot(direction, work)
		if step == mostSteps || !(length > 1.0/astray && length < astray) || ctx.Err() != nil {
			return nil, nil
		}
		simd.Axpy(length, direction, mean)
		simd.Axpy(-length, work, residual)
		last = size
	}
	// Σ⁻¹·values is both Q·mean and N⁻¹·(values − mean). The smaller precision magnifies errors less.
	prior.timesPrecision(work, mean)
	for i, m := range mean {
		if l.others[i] > 1/l.rest[i] {
			work[i] = (values[i] - m) / l.rest[i]
		}
	}
	return mean, Rows{work, 1}.Select(ranks).Data
}

// refine makes the means exact for a field that no few sites screen, if that is affordable. It solves Σ·dual = y for the
// true Σ, by conjugate gradients that smooth preconditions, and leaves only the rest of y to the nodes.
func (l *latent) refine(ctx context.Context, pool *parallel.Pool, prior *graph) {
	const (
		mostPairs = 2e10 // of sites, in all steps: a minute or two of work
		mostSteps = 60   // beyond which rounding stalls them
		tolerance = 1e-3 // of the rest's squared size at the start; the squared error is then within about 0.5% of exact
	)
	n := l.sites.Len()
	steps := int(min(mostPairs/float64(n)/float64(n), mostSteps))
	if steps < 2 || l.difficulty()+count(l.dimensions() > 2) < hardest {
		return
	}
	rest, solved, direction := l.values.column(0), l.solved.column(0), make([]float64, n)
	size, last := simd.Dot(rest, solved), math.Inf(1)
	l.dual = make([]float64, n)
	for enough := tolerance * size; steps > 0 && size > enough; steps-- {
		floats.AddScaledTo(direction, solved, size/last, direction)
		product := l.kernel.times(ctx, pool, l.sites, l.sites, direction)
		simd.AddProducts(product, l.noise, direction)
		length := size / simd.Dot(direction, product)
		simd.Axpy(-length, product, rest)
		var means []float64
		means, solved = l.smooth(ctx, prior, rest)
		if means == nil {
			return
		}
		simd.Axpy(length, direction, l.dual)
		l.means.setColumn(0, means)
		size, last = simd.Dot(rest, solved), size
	}
}
