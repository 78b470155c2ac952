package linear

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A layout divides the columns that can move between a factor, whose block of a Hessian is diagonal, and the rest.
type layout struct {
	factor Factor
	rest   []int
}

func (s *shard) layoutAround(f Factor) *layout {
	return &layout{f, slices.DeleteFunc(slices.Delete(dense.Sequence[int](s.X.Cols), f.From, f.To), s.holds)}
}

// levelEquations are the normal equations of weighted least squares on sparse rows, with one output and a ridge for each
// column. The levels of the factor are eliminated first, which leaves a small matrix however many they are.
type levelEquations struct {
	*shard
	*layout
	slack float64    // the least share that is added to the diagonal, as a full set of indicators is aliased
	links simd.Sweep // for each level, its products with the intercept and the rest, centred, over the root of its diagonal
	roots []float64  // the inverses of those roots; nil until the links are laid out
}

// levelsCost returns the time that factorise takes on so many rows, roughly in cycles.
func (s *shard) levelsCost(l *layout, rows float64) float64 {
	levels, width := float64(l.factor.Width()), len(l.rest)+1
	links := min(float64(width), rows*s.stored/(levels+1))
	return rows*(s.gramCost(len(l.rest))+s.passCost())/float64(s.Outputs) + levels*links*links + s.boundedCost(width)
}

// factorise returns what replaces a right side with the solution, or nil after an error or if they are not finite.
func (e *levelEquations) factorise(weights, ridges []float64) func(r []float64) {
	const rise = 30
	if e.roots == nil {
		e.layOutLinks()
	}
	for share := e.slack; share < 1 && e.err == nil; share *= rise {
		schur := e.sumProducts(weights)
		for a, ridge := range slices.Insert(pick(ridges, e.rest), 0, 0) {
			schur.Row(a)[a] = cmp.Or(schur.Row(a)[a]*(1+share)+ridge, 1)
		}
		e.eliminate(schur, ridges)
		factor := schur.Factorize(e.env.Ctx)
		e.fail(e.env.Ctx.Err())
		if factor != nil && e.err == nil {
			return func(r []float64) { e.solve(factor, r) }
		}
	}
	return nil
}

// layOutLinks gives each level a place for each column that its rows have or, if a row has most of them, for all.
func (e *levelEquations) layOutLinks() {
	lists := slices.Repeat([][]int32{dense.Sequence[int32](len(e.rest) + 1)}, e.factor.Width())
	if float64(len(e.rest)) > 2*e.stored {
		lists = slices.Repeat([][]int32{{0}}, len(lists)) // which have no room, and so part as they grow
		entries := e.sparseEntries(e.rest, 1)
		for lo := 0; lo < len(e.Y); lo += blockRows {
			for _, i := range e.rowsOf(block{lo, min(lo+blockRows, len(e.Y)), e.worker(0)}) {
				level := e.levelOf(i, e.factor)
				slots, _ := entries(e.worker(0), i)
				for k := 0; k < len(slots) && level >= 0; k++ {
					if at, listed := slices.BinarySearch(lists[level], slots[k]); !listed {
						lists[level] = slices.Insert(lists[level], at, slots[k])
					}
				}
			}
		}
	}
	e.links = simd.Sweep{Starts: make([]int, len(lists)+1), Indices: slices.Concat(lists...), Rows: dense.Sequence[int](len(lists))}
	for level, list := range lists {
		e.links.Starts[level+1] = e.links.Starts[level] + len(list)
	}
	e.roots = make([]float64, len(lists))
}

// sumProducts returns the Gram matrix of the intercept and the rest, and sets the links to the levels' products with those.
func (e *levelEquations) sumProducts(weights []float64) dense.Triangle {
	width, entries, starts := len(e.rest)+1, e.sparseEntries(e.rest, float64(e.First())), e.links.Starts
	size := dense.TriangleLength(width)
	e.links.Values = nil // the last are not to be kept beside the new
	sums := make([]float64, size+len(e.links.Indices))
	e.pass(sums, func(sum []float64, b block) {
		gram, links := dense.Triangle{N: width, Data: sum[:size]}, sum[size:]
		rows := e.rowsOf(b)
		var from, to [blockRows]int // of each row's links; found first, so that the waits for them overlap
		for r, i := range rows {
			if level := e.levelOf(i, e.factor); level >= 0 {
				from[r], to[r] = starts[level], starts[level+1]
			}
		}
		for r, i := range rows {
			slots, x := entries(b.scratch, i)
			weight, listed, products := weights[b.lo+r], e.links.Indices[from[r]:to[r]], links[from[r]:to[r]]
			gram.AddOuter(weight, x, slots)
			if len(listed) == 0 {
				continue
			}
			x[0] = 1 // for the level's own diagonal, even with no intercept
			for k, slot := range slots {
				at := int(slot)
				if len(listed) < width {
					at, _ = slices.BinarySearch(listed, slot)
				}
				products[at] += weight * x[k]
			}
		}
	})
	e.links.Values = sums[size:]
	return dense.Triangle{N: width, Data: sums[:size]}
}

// eliminate turns that matrix into its Schur complement.
func (e *levelEquations) eliminate(gram dense.Triangle, ridges []float64) {
	for level := 0; level < len(e.roots) && e.env.Ctx.Err() == nil; level++ {
		from, to, j := e.links.Starts[level], e.links.Starts[level+1], e.factor.From+level
		products := e.links.Values[from:to]
		diagonal := products[0] + ridges[j]
		products[0] *= float64(e.First())
		e.roots[level] = 0
		if diagonal > 0 && !e.holds(j) {
			e.roots[level] = 1 / math.Sqrt(diagonal)
		}
		simd.Scale(e.roots[level], products)
		gram.AddOuter(-1, products, e.links.Indices[from:to])
	}
}

// solve replaces r with the solution, given the factor of the Schur complement.
func (e *levelEquations) solve(schur *dense.Cholesky, r []float64) {
	ofLevels, rest, x := r[1+e.factor.From:1+e.factor.To], e.centred(r, e.rest), e.links
	x.W, x.Z = rest, floats.ScaleTo(make([]float64, len(ofLevels)), -1, ofLevels)
	simd.Multiply(x.Z, e.roots)
	simd.Axpys(&x)
	x.W = schur.Solve(rest)
	e.uncentre(r, x.W, e.rest)
	simd.Dots(&x)
	simd.Multiply(floats.ScaleTo(ofLevels, -1, x.Z), e.roots)
}

// levelOf returns the level of the factor that sparse row i has, or −1.
func (p *Problem) levelOf(i int, f Factor) int {
	columns, values := p.X.Sparse.Row(i)
	for at, j := range columns {
		if f.holds(int(j)) && values[at] != 0 {
			return int(j) - f.From
		}
	}
	return -1
}

// byLevels is the shape of sparse data, whose longest factor is eliminated.
type byLevels struct {
	*metric
	equations *levelEquations
}

func newByLevels(m *metric) byLevels {
	const slack = 1e-10 // a metric need not be exact, and must not magnify the gradient's rounding
	return byLevels{m, &levelEquations{shard: m.shard, layout: m.layoutAround(m.longestFactor()), slack: slack}}
}

// mayBeOneFactor reports, without a pass, whether a row has at most one value outside the columns that all rows have.
func (s *shard) mayBeOneFactor() bool {
	return s.stored <= 1+float64(floats.Count(func(centre float64) bool { return centre != 0 }, s.centre))
}

func (l byLevels) cost() float64 {
	const steps = 4 // to take after it
	return l.levelsCost(l.equations.layout, l.size)/l.passTime() + steps
}

func (l byLevels) weigh() []float64 { return slices.Clone(l.at.curvature) }

func (l byLevels) factorise(weights []float64) func(r []float64) {
	return l.equations.factorise(weights, l.ridges())
}
