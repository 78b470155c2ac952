package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// byColumns is the shape of dense data with more rows than columns. It factorises the Hessian of a
// sample of the rows. It is summed in float32, which is twice as fast, until that has proved too rough.
type byColumns struct{ *metric }

// rowCost returns the time that a row adds to the Hessian, roughly in cycles.
func (c byColumns) rowCost() float64 {
	width, perCycle := float64(c.X.Cols), 48.0
	if c.precise {
		perCycle /= 2
	}
	return width * ((width+strip)/perCycle + 3)
}

func (c byColumns) rows() float64 {
	const (
		leastRows = 8 // for each column: a step then cuts the gap about tenfold
		passes    = 4 // that more rows may cost
	)
	return min(c.size, max(leastRows*float64(c.X.Cols), passes*c.passTime()/c.rowCost()))
}

func (c byColumns) cost() float64 {
	steps := 14.0
	if c.Loss.quadratic {
		steps /= 2
	}
	return (c.rows()*c.rowCost()+c.boundedCost(c.X.Cols))/c.passTime() + steps
}

func (c byColumns) weigh() []float64 {
	drawn, weights := c.drawByCurvature(c.rows()), make([]float64, len(c.Y))
	for r, i := range drawn.rows {
		weights[i] = c.at.curvature[i] * drawn.inverse[r]
	}
	return weights
}

func (c byColumns) factorise(weights []float64) func(r []float64) {
	cols, gains := c.X.Cols, c.gains()
	for _, j := range c.held {
		gains[j] = 0
	}
	mass := max(simd.Sum(weights)/c.n, leastDivisor)
	sum, rounding := tiledGram[float32], 1e-6
	if c.precise {
		sum, rounding = tiledGram[float64], dense.Singular
	}
	gram := sum(c.shard, weights, c.n*mass, gains)
	factor := c.factorWithRidge(cols+1, rounding, func(j int, row []float64) {
		gram(j, row)
		if j < cols {
			row[j] += c.l2(1+j) * square(gains[j]) / mass
		} else if !c.Intercept {
			clear(row)
		}
	})
	if factor == nil {
		return nil
	}
	return func(r []float64) {
		x := append(slices.Clone(r[1:]), r[0]/mass)
		simd.Axpy(-r[0], c.centre, x)
		simd.Multiply(x[:cols], gains)
		simd.Scale(1/mass, x[:cols])
		x = factor.Solve(x)
		simd.Multiply(x[:cols], gains)
		copy(r[1:], x)
		r[0] = x[cols] - simd.Dot(c.centre, x)
	}
}

// gains returns what brings each centred column to a size near 1, for float32.
func (s *shard) gains() []float64 {
	gains := make([]float64, s.X.Cols)
	s.probe(gains, func(i int, weight float64) { s.addSquares(gains, i, weight) })
	for j, variance := range gains {
		gains[j] = 1 / math.Sqrt(cmp.Or(min(variance, math.MaxFloat64), 1))
	}
	return gains
}

// factorWithRidge returns the factor of a Gram matrix whose diagonal has been raised by that share or, if
// rounding calls for it, by more. An empty row gets a 1. It returns nil if the matrix is not finite.
func (j *job) factorWithRidge(n int, share float64, source dense.Source) (factor *dense.Cholesky) {
	const rise = 30
	for ; factor == nil && share < 1 && j.err == nil; share *= rise {
		factor = dense.FactorizeDefinite(j.env.Ctx, n, func(a int, row []float64) {
			source(a, row)
			row[a] = cmp.Or(row[a]*(1+share), 1)
		})
		j.fail(j.env.Ctx.Err())
	}
	return factor
}

// strip is the side of a tile of a Gram matrix.
const strip = 64

// tiledGram returns Σ weight·x̃x̃ᵀ/total, where x̃ is a dense row's centred values times their gains, and then 1.
// It packs a band of rows in strips of columns, whose products stay in the cache. Each tile has one worker.
func tiledGram[T float32 | float64](s *shard, weights []float64, total float64, gains []float64) dense.Source {
	const band = 512
	var rows []int
	for i, weight := range weights {
		if weight > 0 {
			rows = append(rows, i)
		}
	}
	strips, pool := s.X.Cols/strip+1, s.env.Pool
	tiles, packed := make([]T, strips*(strips+1)/2*strip*strip), make([]T, strips*band*strip)
	tile := func(a, b int) []T { return tiles[(a*(a+1)/2+b)*strip*strip:] }
	lines := make([]T, pool.Size()*strips*strip)
	for rows := range slices.Chunk(rows, band) {
		s.fail(s.env.Ctx.Err())
		if s.err != nil {
			break
		}
		inX := rows
		if s.index != nil {
			inX = pick(s.index, rows)
		}
		pool.Run((len(rows)+strip-1)/strip, func(task, worker int) {
			line := lines[worker*strips*strip:][:strips*strip]
			for r := task * strip; r < min((task+1)*strip, len(rows)); r++ {
				simd.Gather(line, 0, s.X.Data, s.X.Stride, inX[r:], 1, s.centre, gains)
				line[s.X.Cols] = 1
				simd.Scale(T(math.Sqrt(weights[rows[r]]/total)), line)
				for a := range strips {
					copy(packed[(a*band+r)*strip:][:strip], line[a*strip:])
				}
			}
		})
		pool.Run(strips, func(task, _ int) {
			a := strips - 1 - task // the longest first
			for b := range a + 1 {
				simd.Gemm(simd.TransA|simd.Add, min(strip, s.X.Cols+1-a*strip), strip, len(rows),
					packed[a*band*strip:], strip, packed[b*band*strip:], strip, tile(a, b), strip)
			}
		})
		s.passes += float64(len(rows)) / s.n
	}
	return func(j int, row []float64) {
		for from := 0; from <= j; from += strip {
			simd.Convert(row[from:min(from+strip, j+1)], tile(j/strip, from/strip)[j%strip*strip:])
		}
	}
}
