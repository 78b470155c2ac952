package gp

import (
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A graph is a Gaussian vector of mean zero, in which each node is a weighted sum of some
// earlier ones, its parents, plus a normal variable of its own. It is a sparse Cholesky
// factor of the vector's precision.
type graph struct {
	base      *graph // holds the nodes before these; nil if there are none
	width     int    // parents for each node; a short list is filled with node 0, at no weight
	stride    int    // between the ends of their lists, which may start with spare parents
	parents   []int32
	weights   []float32 // their rounding is far below the least nugget's deviation
	variances []float64 // of each node's own variable
}

// size returns the number of nodes, with those of the base.
func (g *graph) size() int {
	if g == nil {
		return 0
	}
	return g.base.size() + len(g.variances)
}

// node returns the parents of node i, their weights, and the variance of its own variable.
func (g *graph) node(i int) ([]int32, []float32, float64) {
	if g.base != nil {
		if i < len(g.base.variances) {
			return g.base.node(i)
		}
		i -= len(g.base.variances)
	}
	return g.parentsOf(i), g.weights[i*g.width:][:g.width], g.variances[i]
}

func (g *graph) parentsOf(i int) []int32 { return g.parents[(i+1)*g.stride-g.width:][:g.width] }

// newGraph returns Vecchia's approximation, from blocks of some size, to a field plus noise at
// the sites of a layout. Unless explained is empty, the covariance of two sites is less by the product of their rows in it.
func newGraph(ctx context.Context, pool *parallel.Pool, k *kernel, x layout, size, spare int, noise float64,
	explained Rows) (*graph, error) {
	n := x.distinct
	g := &graph{width: min(size, n) - 1, stride: min(size+spare, n) - 1, variances: make([]float64, n)}
	g.parents, g.weights = x.neighbours(ctx, pool, nil, g.stride, g.width, true), make([]float32, n*g.width)
	blocks := sync.Pool{New: func() any { return newBlock(g.width+1, x.sites.Cols, len(k.Terms)) }}
	inChunks(pool, n, func(start, end int) {
		b := blocks.Get().(*block)
		defer blocks.Put(b)
		gathered, products := newRows(b.size, explained.Cols), newRows(b.size, b.size)
		for first := start; first < end && ctx.Err() == nil; first += 4 {
			for lane := range 4 {
				i := min(first+lane, end-1)
				b.list(lane, g.parentsOf(i), i)
			}
			b.load(x.sites)
			b.fill(k, noise)
			for i := first; i < min(first+4, end) && explained.Cols > 0; i++ {
				b.subtract(i-first, explained, gathered, products)
			}
			w := b.regress(ctx)[b.size-1-g.width:]
			for i := first; i < min(first+4, end); i++ {
				for j, weight := range w[:g.width] {
					g.weights[i*g.width+j] = float32(weight[i-first])
				}
				g.variances[i] = w[g.width][i-first]
			}
		}
	})
	for j, parent := range g.parents {
		g.parents[j] = max(parent, 0)
	}
	return g, ctx.Err()
}

// subtract takes from a lane's covariances the products of the rows of v that it was loaded with.
func (b *block) subtract(lane int, v Rows, gathered, products Rows) {
	n := 0
	for _, rank := range b.ranks[lane] {
		if rank >= 0 {
			copy(gathered.Row(n), v.Row(int(rank)))
			n++
		}
	}
	simd.Gemm(simd.TransB, n, n, v.Cols, gathered.Data, v.Cols, gathered.Data, v.Cols, products.Data, products.Cols)
	for i := range n {
		for j, product := range products.Row(i)[:i+1] {
			b.at(b.size-n+i, b.size-n+j)[lane] -= product
		}
	}
}

// regress factorises the covariances. It returns the weights of the other sites in the
// prediction of the last one, and in the last one's place the variance that they leave.
func (b *block) regress(ctx context.Context) []quad {
	b.factorise(ctx)
	last := b.size - 1
	w := b.condition([4]int{last, last, last, last}, b.size)
	for lane, precision := range w[last] {
		deviation := 1 / precision
		for i := range last {
			w[i][lane] *= -deviation
		}
		w[last][lane] = deviation * deviation
	}
	return w
}

// draw fills each column of z, which has a row for each node, with a draw.
func (g *graph) draw(ctx context.Context, z Rows, random *rand.Rand) {
	for i := 0; i < z.Len() && (i%1024 > 0 || ctx.Err() == nil); i++ {
		parents, weights, variance := g.node(i)
		row, deviation := z.Row(i), math.Sqrt(variance)
		for c := range row {
			row[c] = deviation * random.NormFloat64()
		}
		if z.Cols == 1 {
			row[0] += gather(parents, weights, z.Data)
			continue
		}
		for j, parent := range parents {
			simd.Axpy(float64(weights[j]), z.Row(int(parent)), row)
		}
	}
}

// gather returns the weighted sum of x at the parents.
func gather(parents []int32, weights []float32, x []float64) float64 {
	var even, odd float64 // two sums do not wait for each other
	weights = weights[:len(parents)]
	for j := 1; j < len(parents); j += 2 {
		even += float64(weights[j-1]) * x[parents[j-1]]
		odd += float64(weights[j]) * x[parents[j]]
	}
	if last := len(parents) - 1; last%2 == 0 {
		even += float64(weights[last]) * x[parents[last]]
	}
	return even + odd
}

// scatter adds a multiple of the weights to x at the parents.
func scatter(parents []int32, weights []float32, multiple float64, x []float64) {
	for j, weight := range weights[:len(parents)] {
		x[parents[j]] += multiple * float64(weight)
	}
}

// An expansion rewrites a weighted sum of a graph's nodes as one of their own variables,
// which are independent. It is one goroutine's room, and is empty between sums.
type expansion struct {
	weights []float64
	marks   []uint64 // a bit for each node that has a weight
	words   []uint64 // a bit for each element of marks that is not zero
	largest float64  // of the first weights

	negligible float64 // a share of a deviation
}

func newExpansion(nodes int, negligible float64) *expansion {
	return &expansion{
		weights: make([]float64, nodes), marks: make([]uint64, nodes/64+1), words: make([]uint64, nodes/64/64+1),
		negligible: negligible,
	}
}

// add adds a node to the sum.
func (e *expansion) add(node int32, weight float64) {
	e.largest = max(e.largest, math.Abs(weight))
	e.weights[node] += weight
	e.marks[node>>6] |= 1 << (node & 63)
	e.words[node>>12] |= 1 << (node >> 6 & 63)
}

// expand returns the variance of the sum, and calls visit, unless it is nil, with its weight on
// each standardised variable. It replaces nodes by their parents, from the last. Weights fade with
// distance, so it leaves out those that are negligible: beside the first ones, or beside some variance
// plus that found so far, given that the variance of each early node is below its ceiling.
// A small weight still counts on a node that is far less certain than the sum, as a knot is beside exact data.
func (e *expansion) expand(g *graph, ceilings []float64, beside float64, visit func(node int, weight float64)) (sum float64) {
	const ownShare = 0.01                // of a node's variance, which may be all that its own variable has
	share := e.negligible * e.negligible // of a variance
	least, weights, marks, words := e.negligible*e.largest, e.weights, e.marks, e.words
	for top := len(words) - 1; top >= 0; top-- {
		for words[top] != 0 {
			word := top<<6 | (bits.Len64(words[top]) - 1)
			for marks[word] != 0 {
				i := word<<6 | (bits.Len64(marks[word]) - 1)
				weight := weights[i]
				weights[i] = 0
				parents, shares, variance := g.node(i)
				floor := share * (beside + sum)
				large := math.Abs(weight) > least || weight*weight*variance > ownShare*floor
				if large && (i >= len(ceilings) || weight*weight*ceilings[i] > floor) {
					sum += weight * weight * variance
					if visit != nil {
						visit(i, weight*math.Sqrt(variance))
					}
					for j, share := range shares[:len(parents)] {
						node := parents[j]
						weights[node] += weight * float64(share)
						marks[node>>6] |= 1 << (node & 63)
						words[node>>12] |= 1 << (node >> 6 & 63)
					}
				}
				marks[word] &^= 1 << (i & 63)
			}
			words[top] &^= 1 << (word & 63)
		}
	}
	e.largest = 0
	return sum
}
