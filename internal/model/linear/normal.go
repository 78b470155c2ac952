package linear

import (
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

// findLayout looks for a factor in sparse data, whose levels' products with the rest take no more room than the data.
func (s *shard) findLayout() *layout {
	const leastLevels = 32 // fewer cost a Hessian little
	var f Factor
	if s.X.Sparse != nil && s.env.Group == nil && s.X.Cols > leastLevels {
		f = s.longestFactor()
	}
	room := max(s.X.NumStored(), maxDirect*maxDirect)
	if f.Width() < leastLevels || !allZero(s.centre[f.From:f.To]) || s.X.Cols-f.Width() > room/f.Width() {
		f = Factor{}
	}
	return s.layoutAround(f)
}

func (s *shard) layoutAround(f Factor) *layout {
	return &layout{f, slices.DeleteFunc(slices.Delete(dense.Sequence[int](s.X.Cols), f.From, f.To), s.holds)}
}

// equationsCost returns the time that factorise takes on so many rows, roughly in cycles.
func (s *shard) equationsCost(l *layout, rows float64) float64 {
	width := len(l.rest) + 1
	if width > maxDirect {
		return math.Inf(1)
	}
	eliminating := float64(l.factor.Width()) * square(float64(width)) / 8
	return rows*s.gramCost(len(l.rest))/float64(s.Outputs) + eliminating + factorCost(width)
}

// normalEquations are those of weighted least squares with one output and a ridge for each column.
// The levels of the factor are eliminated first, which leaves a small matrix however many they are.
type normalEquations struct {
	*shard
	*layout
	levels simd.Sweep // for each, its products with the intercept and the rest, centred, over the root of its diagonal
	roots  []float64  // the inverses of those roots
}

// factorise returns what replaces a right side with the solution, or nil after an error.
func (e *normalEquations) factorise(weights, ridges []float64) func(r []float64) {
	const mostRootWork = 1e7 // multiplications, which QR does slowly
	h := e.gram(e.rest, nil, e.hessian(weights))
	for a, j := range e.rest {
		h.Row(1 + a)[1+a] += ridges[j]
	}
	if e.factor.Width() > 0 {
		e.eliminateLevels(h, weights, ridges)
	}
	free := dense.Sequence[int](h.N)[e.padding():]
	cholesky, err := dense.Factorize(e.env.Ctx, h, free)
	if err == nil && len(cholesky.Nulls) > 0 && e.factor.Width() == 0 && e.size*square(float64(h.N)) <= mostRootWork {
		root := e.root(e.rest, nil, e.hessian(weights))
		for a, j := range e.rest {
			root.AddRidge(1+a, ridges[j])
		}
		cholesky, err = root.Factorize(e.env.Ctx, h, free)
	}
	e.fail(err)
	if e.err != nil {
		return nil
	}
	return func(r []float64) { e.solve(cholesky, r) }
}

// eliminateLevels replaces h with its Schur complement.
func (e *normalEquations) eliminateLevels(h dense.Matrix, weights, ridges []float64) {
	f, width, slots := e.factor, h.N, make([]int, e.X.Cols)
	for a, j := range e.rest {
		slots[j] = 1 + a
	}
	levels := resize(e.levels.Values, f.Width()*width)
	e.levels = simd.Sweep{Values: levels, Cols: width, Stride: width, Rows: dense.Sequence[int](f.Width())}
	e.roots = resize(e.roots, f.Width())
	e.pass(levels, func(sum []float64, b block) {
		for r, i := range e.rowsOf(b) {
			columns, values := e.X.Stored(i)
			for at, level := range columns {
				if !f.holds(int(level)) || values[at] == 0 {
					continue
				}
				products, weight := sum[(int(level)-f.From)*width:][:width], weights[b.lo+r]
				products[0] += weight
				for at, j := range columns {
					if slots[j] > 0 {
						products[slots[j]] += weight * (values[at] - e.centre[j])
					}
				}
			}
		}
	})
	for l := range e.roots {
		products, j := levels[l*width:][:width], f.From+l
		e.roots[l] = 0
		if diagonal := products[0] + ridges[j]; diagonal > 0 && !e.holds(j) {
			e.roots[l] = 1 / math.Sqrt(diagonal)
		}
		simd.Scale(e.roots[l], products)
	}
	for a := range width { // what the levels explain in full must not be left to rounding
		h.Row(a)[a] *= 1 + dense.Singular
	}
	simd.Gemm(simd.TransA|simd.Subtract, width, width, f.Width(), levels, width, levels, width, h.Data, width)
}

// solve replaces r with the solution, given the factor of the Schur complement.
func (e *normalEquations) solve(schur *dense.Cholesky, r []float64) {
	ofLevels, rest, x := r[1+e.factor.From:1+e.factor.To], e.centred(r, e.rest), e.levels
	x.W, x.Z = rest, floats.ScaleTo(make([]float64, len(ofLevels)), -1, ofLevels)
	simd.Multiply(x.Z, e.roots)
	simd.Axpys(&x)
	x.W = schur.Solve(rest)
	e.uncentre(r, x.W, e.rest)
	simd.Dots(&x)
	simd.Multiply(floats.ScaleTo(ofLevels, -1, x.Z), e.roots)
}
