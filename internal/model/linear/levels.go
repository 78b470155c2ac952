package linear

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/sparse"
)

// byLevels is the shape of sparse data. The indicators of one factor have a diagonal Hessian, so they
// are eliminated first, and only the Schur complement of the other columns is factorised.
type byLevels struct {
	*metric
	*layout
	members *sparse.CSR // each level's rows; nil until they are needed
}

func newByLevels(m *metric) *byLevels {
	return &byLevels{metric: m, layout: m.layoutAround(m.longestFactor())}
}

func (l *byLevels) cost() float64 {
	const steps, passes = 6, 4 // to take after it, and to sum it
	levels, rest := float64(l.factor.Width()), len(l.rest)+1
	eliminating := levels * square(min(float64(rest), l.size*l.stored/(levels+1)))
	return (l.size*l.gramCost(rest)+eliminating+l.boundedCost(rest))/l.passTime() + passes + steps
}

func (l *byLevels) weigh() []float64 { return slices.Clone(l.at.curvature) }

func (l *byLevels) factorise(weights []float64) func(r []float64) {
	const rounding = 1e-10 // of the diagonal: a ridge, as a full set of indicators is aliased
	schur, equations := l.eliminate(weights, rounding)
	factor := l.factorWithRidge(schur.N, rounding, func(a int, row []float64) { copy(row, schur.Row(a)) })
	if factor == nil {
		return nil
	}
	return func(r []float64) { equations.solve(factor, r) }
}

// eliminate is eliminateLevels for levels that each meet few of the other columns. It returns
// the Schur complement in its lower triangle, with that share added to the levels' diagonal.
func (l *byLevels) eliminate(weights []float64, ridge float64) (schur dense.Matrix, e *normalEquations) {
	width, levels := len(l.rest)+1, l.factor.Width()
	schur, e = dense.NewMatrix(width), &normalEquations{shard: l.shard, layout: l.layout, roots: make([]float64, levels)}
	e.levels = simd.Sweep{Starts: []int{0}, Rows: dense.Sequence[int](levels)}
	links := &e.levels
	w, entries := l.worker(0), l.sparseEntries(l.rest, float64(l.First()))
	for i, weight := range weights {
		slots, x := entries(w, i)
		simd.AddOuterLower(schur.Data, width, weight/l.n, x, slots)
	}
	if l.members == nil {
		indicators := l.X.SelectColumns(dense.Sequence[int](l.factor.To)[l.factor.From:])
		l.members = sparse.From(indicators.Sparse.T())
	}
	sums, used := make([]float64, width), []int32(nil)
	for level := range levels {
		rows, ones := l.members.Row(level)
		used = used[:0]
		mass := 0.0
		for k, i := range rows {
			weight := ones[k] * weights[i] / l.n
			mass += weight
			slots, x := entries(w, int(i))
			for at, slot := range slots {
				if sums[slot] == 0 {
					used = append(used, slot)
				}
				sums[slot] += weight * x[at]
			}
		}
		if !l.holds(l.factor.From + level) {
			e.roots[level] = 1 / math.Sqrt(mass*(1+ridge)+l.l2(1+l.factor.From+level)+leastDivisor)
		}
		slices.Sort(used)
		used = slices.Compact(used)
		for _, slot := range used {
			links.Indices, links.Values = append(links.Indices, slot), append(links.Values, e.roots[level]*sums[slot])
			sums[slot] = 0
		}
		simd.AddOuterLower(schur.Data, width, -1, links.Values[links.Starts[level]:], used)
		links.Starts = append(links.Starts, len(links.Values))
	}
	for a, j := range l.rest {
		schur.Row(1 + a)[1+a] += l.l2(1 + j)
	}
	l.passes += 2
	return schur, e
}

// besideLevels is the shape of sparse data that are one factor beside a few other columns. Unlike
// byLevels it reads the rows in order, as each level has room for its products with all of those.
type besideLevels struct {
	*metric
	equations *normalEquations
}

// sparseShape returns besideLevels if the data suit it, and otherwise byLevels.
func (m *metric) sparseShape() shape {
	const fewColumns = 64
	if m.stored <= fewColumns {
		if l := m.findLayout(); l.factor.Width() > 0 && len(l.rest) <= fewColumns {
			return besideLevels{m, &normalEquations{shard: m.shard, layout: l}}
		}
	}
	return newByLevels(m)
}

// mayBeOneFactor reports, without a pass, whether a row has at most one value outside the columns that all rows have.
func (s *shard) mayBeOneFactor() bool {
	return s.stored <= 1+float64(floats.Count(func(centre float64) bool { return centre != 0 }, s.centre))
}

func (l besideLevels) cost() float64 {
	const steps, passes = 4, 1 // to take after it, and to sum the levels
	return l.equationsCost(l.equations.layout, l.size)/l.passTime() + passes + steps
}

func (l besideLevels) weigh() []float64 { return slices.Clone(l.at.curvature) }

func (l besideLevels) factorise(weights []float64) func(r []float64) {
	return l.equations.factorise(weights, l.ridges())
}
