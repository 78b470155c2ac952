package gp

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/parallel"
)

// A parent is a node to predict from.
type parent struct {
	rank   int32
	share  float64 // how fully it counts, from 0 to 1
	weight float64 // in the prediction
}

// A predictor is one goroutine's room to predict in.
type predictor struct {
	blocks    map[int]*block // by their size
	expansion *expansion
	search    search
	parents   [4][]parent
	point     []float64
}

// inChunks is inChunks with a predictor for each call.
func (l *latent) inChunks(pool *parallel.Pool, n int, f func(p *predictor, start, end int)) {
	inChunks(pool, n, func(start, end int) {
		p, ok := l.predictors.Get().(*predictor)
		if !ok {
			p = &predictor{blocks: map[int]*block{}, expansion: newExpansion(l.given.size(), l.negligible)}
		}
		defer l.predictors.Put(p)
		f(p, start, end)
	})
}

// block returns one for so many sites.
func (l *latent) block(p *predictor, sites int) *block {
	size := (sites + 3) &^ 3
	if p.blocks[size] == nil {
		p.blocks[size] = newBlock(size, l.sites.Cols, len(l.kernel.Terms))
	}
	return p.blocks[size]
}

// around appends the nodes nearest to a site. The last quarter fade out with their distance, so that none enters with a jump.
func (l *latent) around(p *predictor, parents []parent, site []float64) []parent {
	p.point = l.nodes.snap(p.point[:0], site)
	found := p.search.nearest(l.near, p.point, l.found, l.nodes.distinct)
	slices.Sort(found)
	inner, outer := found[len(found)*3/4].square(), found[len(found)-1].square()
	for _, node := range found[:len(found)-1] {
		if node.square() <= inner {
			parents = append(parents, parent{rank: node.id(), share: 1})
		} else if node.square() < outer {
			parents = append(parents, parent{rank: node.id(), share: (outer - node.square()) / (outer - inner)})
		}
	}
	return parents
}

// regressEach calls use, in parallel, with each site's parents and the variance that they leave. They are the nodes
// around it and, if the sites are in the order of an index, the nearest of those before it, which follow the nodes in rank.
func (l *latent) regressEach(ctx context.Context, pool *parallel.Pool, sites Rows, x *index,
	use func(p *predictor, i int, parents []parent, variance float64)) {
	l.inChunks(pool, sites.Len(), func(p *predictor, start, end int) {
		for first := start; first < end && ctx.Err() == nil; first += 4 {
			lanes := p.parents[:min(4, end-first)]
			for lane := range lanes {
				i := first + lane
				lanes[lane] = l.around(p, lanes[lane][:0], sites.Row(i))
				if x == nil {
					continue
				}
				for _, site := range x.before(&p.search, x.points.Row(i), l.size/2, i) {
					lanes[lane] = append(lanes[lane], parent{rank: int32(l.nodes.distinct) + site.id(), share: 1})
				}
			}
			variances := l.regress(p, lanes, sites, first)
			for lane, parents := range lanes {
				use(p, first+lane, parents, variances[lane])
			}
		}
	})
}

// regress sets the weights of the parents of up to four sites, from the first on, and returns the variances that they leave.
func (l *latent) regress(p *predictor, lanes [][]parent, sites Rows, first int) quad {
	most := 0
	for _, parents := range lanes {
		most = max(most, len(parents))
	}
	b := l.block(p, most+1)
	last := b.size - 1
	for lane := range 4 {
		b.list(lane, nil, -1)
	}
	b.load(l.nodes.sites)
	for lane, parents := range lanes {
		b.set(lane, last, sites.Row(first+lane))
		for j, parent := range parents {
			if i, rank := last-len(parents)+j, int(parent.rank); rank < l.nodes.distinct {
				b.set(lane, i, l.nodes.sites.Row(rank))
			} else {
				b.set(lane, i, sites.Row(rank-l.nodes.distinct))
			}
		}
	}
	b.fill(l.kernel, l.jitter)

	// A parent fades as if it were measured with a growing error (Rivoirard and Romary, 2011).
	const fadeScale = 0.01 // with the fourth power, the error passes evenly through all sizes that matter
	fading := b.spare[:b.size]
	for lane, parents := range lanes {
		for j, parent := range parents {
			i := last - len(parents) + j
			semivariance, odds := b.at(last, last)[lane]-b.at(last, i)[lane], 1/parent.share-1
			fading[i][lane] = fadeScale * semivariance * odds * odds * odds * odds
			b.at(i, i)[lane] += fading[i][lane]
		}
	}
	w := b.regress(context.Background())
	for lane, parents := range lanes {
		for j := range parents {
			i := last - len(parents) + j
			parents[j].weight = w[i][lane]
			w[last][lane] -= w[i][lane] * w[i][lane] * fading[i][lane]
		}
	}
	return w[last]
}

func (l *latent) krige(ctx context.Context, pool *parallel.Pool, sites Rows) (Rows, []float64) {
	kriged, variances := newRows(sites.Len(), l.values.Cols), make([]float64, sites.Len())
	if l.dual != nil {
		kriged.setColumn(0, l.kernel.times(ctx, pool, sites, l.sites, l.dual))
	}
	l.regressEach(ctx, pool, sites, nil, func(p *predictor, i int, parents []parent, variance float64) {
		for _, parent := range parents {
			p.expansion.add(parent.rank, parent.weight)
			floats.AddScaled(kriged.Row(i), parent.weight, l.means.Row(int(parent.rank)))
		}
		own := max(variance-l.jitter, 0)
		variances[i] = own + p.expansion.expand(l.given, l.rest, own, nil)
	})
	return kriged, variances
}

func (l *latent) invert(ctx context.Context, pool *parallel.Pool) (Rows, []float64) {
	const reliable = 0.1 // the least share of a sum that may be left by a subtraction
	solved, diagonal := l.solved.clone(), make([]float64, l.sites.Len())
	l.inChunks(pool, len(diagonal), func(p *predictor, start, end int) {
		var unreliable []int32
		for i := start; i < end && ctx.Err() == nil; i++ {
			rank := l.nodes.ranks[i]
			parents, weights, own := l.given.node(int(rank))
			for j, parent := range parents {
				p.expansion.add(parent, float64(weights[j]))
			}
			// Σ⁻¹ has (N − own − inherited)/N² for the noise N, and this is N − own without its cancellation.
			noise := l.rest[rank]
			gap := noise * own * l.others[rank]
			inherited := p.expansion.expand(l.given, l.rest, min(own, gap), nil)
			diagonal[i] = (gap - inherited) / noise / noise
			if gap-inherited < reliable*gap {
				unreliable = append(unreliable, int32(i))
			}
		}
		for first := 0; first < len(unreliable) && ctx.Err() == nil; first += 4 {
			l.invertNearby(p, unreliable[first:min(first+4, len(unreliable))], solved, diagonal)
		}
	})
	return solved, diagonal
}

// invertNearby is invert for up to four sites, from the observations nearest to each. It serves where a site's
// noise is small beside what the others leave unknown, and so those suffice.
func (l *latent) invertNearby(p *predictor, sites []int32, solved Rows, diagonal []float64) {
	n := min(max(2*l.size, l.found), l.distinct)
	b := l.block(p, n)
	first := b.size - n
	for lane, ranks := range b.ranks {
		site := sites[min(lane, len(sites)-1)]
		found := l.before(&p.search, l.points.Row(int(site)), n, l.distinct)
		slices.Sort(found)
		b.list(lane, nil, -1)
		for j, other := range found { // the site itself last
			ranks[b.size-1-j] = other.id()
		}
	}
	b.load(l.sites)
	b.fill(l.kernel, 0)
	for lane, ranks := range b.ranks {
		for i := first; i < b.size; i++ {
			b.at(i, i)[lane] += l.noise[ranks[i]]
		}
	}
	w := b.regress(context.Background())[first:]
	for lane, site := range sites {
		row := solved.Row(int(site))
		diagonal[site] = 1 / w[n-1][lane]
		floats.ScaleTo(row, diagonal[site], l.values.Row(int(site)))
		for j, rank := range b.ranks[lane][first:][:n-1] {
			floats.AddScaled(row, -diagonal[site]*w[j][lane], l.values.Row(int(rank)))
		}
	}
}

// errors adds the sites to the graph, from coarse to fine.
func (l *latent) errors(ctx context.Context, pool *parallel.Pool, sites Rows) (*graph, []int32, error) {
	x, err := newLayout(ctx, pool, sites, l.metric)
	if err != nil {
		return nil, nil, err
	}
	n, width := x.distinct, l.found+l.size/2
	g := &graph{base: l.given, width: width, stride: width, variances: make([]float64, n)}
	g.parents, g.weights = make([]int32, n*width), make([]float32, n*width)
	l.regressEach(ctx, pool, x.sites, x.index, func(_ *predictor, i int, parents []parent, variance float64) {
		for j, parent := range parents {
			g.parents[i*width+j], g.weights[i*width+j] = parent.rank, float32(parent.weight)
		}
		g.variances[i] = max(variance, 0)
	})
	for i := range x.ranks {
		x.ranks[i] += int32(l.nodes.distinct)
	}
	return g, x.ranks, ctx.Err()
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
	e, sums, spread := newExpansion(g.size(), l.negligible), make([][]term, len(nodes)), make([]float64, g.size())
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

func (l *latent) varianceOfMean(ctx context.Context, sites Rows) (variance float64) {
	g, nodes, err := l.errors(ctx, nil, sites)
	if err != nil {
		return 0
	}
	l.inChunks(nil, 1, func(p *predictor, _, _ int) {
		if len(p.expansion.weights) < g.size() {
			p.expansion = newExpansion(g.size(), l.negligible)
		}
		for _, node := range nodes {
			p.expansion.add(node, 1/float64(len(nodes)))
		}
		variance = p.expansion.expand(g, l.rest, 0, nil)
	})
	return variance
}
