package gp

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/parallel"
)

// A parent is a node to predict from, and how fully it counts: from 0 to 1.
type parent struct {
	rank  int32
	share float64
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
	return &predictor{blocks: map[int]*block{}, expansion: newExpansion(l.given.size(), l.negligible)}
}

// block returns one for so many sites.
func (l *latent) block(p *predictor, sites int) *block {
	size := (sites + 3) &^ 3
	if p.blocks[size] == nil {
		p.blocks[size] = newBlock(size, l.sites.Cols, l.sites.Cols, len(l.kernel.Terms), nil)
	}
	return p.blocks[size]
}

// around sets a lane's parents to the nodes nearest to a site. The last quarter fade out
// with their distance, so that none enters with a jump.
func (l *latent) around(p *predictor, lane int, site []float64) {
	p.point = l.index.snap(p.point[:0], site)
	found := l.index.before(&p.search, p.point, l.size+l.size/8, l.nodes.Len())
	slices.Sort(found)
	inner, outer := found[len(found)*3/4].square(), found[len(found)-1].square()
	parents := p.parents[lane][:0]
	for _, node := range found[:len(found)-1] {
		if node.square() <= inner {
			parents = append(parents, parent{node.id(), 1})
		} else if node.square() < outer {
			parents = append(parents, parent{node.id(), (outer - node.square()) / (outer - inner)})
		}
	}
	p.parents[lane] = parents
}

// regress predicts up to four sites from their parents, which are nodes or, beyond those, rows of later.
// It returns what block.regress does, with each lane's parents at the end.
func (l *latent) regress(p *predictor, sites, later Rows) []quad {
	most := 0
	for _, parents := range p.parents[:sites.Len()] {
		most = max(most, len(parents))
	}
	b := l.block(p, most+1)
	last := b.size - 1
	for lane := range 4 {
		used := min(lane, sites.Len()-1)
		b.load(lane, l.nodes, nil, sites.Row(used))
		for j, parent := range p.parents[used] {
			if i, rank := last-len(p.parents[used])+j, int(parent.rank); rank < l.nodes.Len() {
				b.set(lane, i, l.nodes.Row(rank))
			} else {
				b.set(lane, i, later.Row(rank-l.nodes.Len()))
			}
		}
	}
	b.fill(l.kernel, l.jitter)

	// A parent fades as if it were measured with a growing error (Rivoirard and Romary, 2011).
	const fadeScale = 0.01 // with the fourth power, the error passes evenly through all sizes that matter
	fading := b.spare[:b.size]
	clear(fading)
	for lane, parents := range p.parents[:sites.Len()] {
		for j, parent := range parents {
			if i := last - len(parents) + j; parent.share < 1 {
				semivariance, odds := b.at(last, last)[lane]-b.at(last, i)[lane], 1/parent.share-1
				fading[i][lane] = fadeScale * semivariance * odds * odds * odds * odds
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
	const reliable = 0.1 // the least share of a sum that may be left by a subtraction
	solved, diagonal := l.solved.clone(), make([]float64, l.sites.Len())
	inChunks(pool, len(diagonal), func(start, end int) {
		p := l.predictor()
		defer l.predictors.Put(p)
		for i := start; i < end && ctx.Err() == nil; i++ {
			rank := l.ranks[i]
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
				diagonal[i] = l.invertNearby(p, i, solved.Row(i))
			}
		}
	})
	return solved, diagonal
}

// invertNearby is invert for one site, from the observations nearest to it. It serves where a site's
// noise is small beside what the others leave unknown, and so those suffice.
func (l *latent) invertNearby(p *predictor, site int, solved []float64) float64 {
	x := l.observations.index
	var ranks []int32
	for _, other := range x.before(&p.search, x.points.Row(site), 2*l.size, x.distinct) {
		if int(other.id()) != site {
			ranks = append(ranks, other.id())
		}
	}
	b := l.block(p, len(ranks)+1)
	for lane := range 4 {
		b.load(lane, l.sites, ranks, l.sites.Row(site))
	}
	b.fill(l.kernel, 0)
	ranks = append(ranks, int32(site))
	first := b.size - len(ranks)
	for j, rank := range ranks {
		b.at(first+j, first+j)[0] += l.noise[rank]
	}
	w := b.regress(context.Background())
	copy(solved, l.values.Row(site))
	for j, rank := range ranks[:len(ranks)-1] {
		floats.AddScaled(solved, -w[first+j][0], l.values.Row(int(rank)))
	}
	precision := 1 / w[b.size-1][0]
	floats.Scale(precision, solved)
	return precision
}

// errors adds the sites to the graph, from coarse to fine. The parents of each are the nodes
// around it, and the nearest of those added before it.
func (l *latent) errors(ctx context.Context, pool *parallel.Pool, sites Rows) (*graph, []int32, error) {
	x, err := newIndex(ctx, pool, sites, l.index.metric)
	if err != nil {
		return nil, nil, err
	}
	sites = sites.Select(x.rows[:x.distinct])
	n, observed := sites.Len(), int32(l.nodes.Len())
	g := &graph{base: l.given, width: 2 * l.size, stride: 2 * l.size, variances: make([]float64, n)}
	g.parents, g.weights = make([]int32, n*g.width), make([]float32, n*g.width)
	inChunks(pool, n, func(start, end int) {
		p := l.predictor()
		defer l.predictors.Put(p)
		for first := start; first < end && ctx.Err() == nil; first += 4 {
			four := sites.slice(first, min(first+4, end))
			for lane := range four.Len() {
				l.around(p, lane, four.Row(lane))
				for _, site := range x.before(&p.search, x.points.Row(first+lane), l.size/2, first+lane) {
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

func (l *latent) varianceOfMean(ctx context.Context, sites Rows) float64 {
	g, nodes, err := l.errors(ctx, nil, sites)
	if err != nil {
		return 0
	}
	p := l.predictor()
	defer l.predictors.Put(p)
	if len(p.expansion.weights) < g.size() {
		p.expansion = newExpansion(g.size(), l.negligible)
	}
	for _, node := range nodes {
		p.expansion.add(node, 1/float64(len(nodes)))
	}
	return p.expansion.expand(g, l.rest, 0, nil)
}
