package gp

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

// An exact posterior holds the Cholesky factor L of the covariance of all observations.
// With v = L⁻¹c for their covariances c with a site, they explain vᵀv of its variance.
type exact struct {
	*observations
	panels   []Rows // of L, each as wide as its last row
	whitened Rows   // L⁻¹·values
}

const (
	panelRows = 192 // of L, which are added together
	solveRows = 24  // of L, which are applied in one product
	batch     = 64  // sites, whose vectors stay in the cache together
)

func newExact(ctx context.Context, pool *parallel.Pool, o *observations) (*exact, error) {
	e, n := &exact{observations: o}, o.sites.Len()
	for start := 0; start < n; start += panelRows {
		if err := e.addPanel(ctx, pool, start, min(start+panelRows, n)); err != nil {
			return nil, err
		}
	}
	e.whitened = o.values.clone()
	e.solve(e.whitened, 0)
	return e, nil
}

// row returns row i of L.
func (e *exact) row(i int) []float64 { return e.panels[i/panelRows].Row(i % panelRows) }

// addPanel adds some rows to L.
func (e *exact) addPanel(ctx context.Context, pool *parallel.Pool, start, end int) error {
	panel := newRows(end-start, end|8) // never a large power of two, whose rows would evict each other from the cache
	sites := e.sites.slice(start, end)
	e.project(ctx, pool, sites, start, func(first int, v Rows) { v.transposeInto(panel.slice(first, first+v.Cols)) })
	e.panels = append(e.panels, panel)
	scratch := make([]quad, panelRows/4)
	for i := range sites.Len() {
		e.kernel.covariances(panel.Row(i)[start:][:i+1], sites.Row(i), sites, scratch)
		panel.Row(i)[start+i] += e.noise[start+i]
	}
	simd.Gemm(simd.TransB|simd.Subtract, end-start, end-start, start,
		panel.Data, panel.Cols, panel.Data, panel.Cols, panel.Data[start:], panel.Cols)
	for i := range sites.Len() {
		row := panel.Row(i)[start:]
		for j := range i {
			above := panel.Row(j)[start:]
			row[j] = (row[j] - simd.Dot(row[:j], above)) / above[j]
		}
		row[i] = math.Sqrt(row[i] - simd.Dot(row[:i], row))
		if !(row[i] > 0) && ctx.Err() == nil {
			return fmt.Errorf("sgd: the covariance of %d sites is too smooth to factorise; give it a nugget", e.sites.Len())
		}
	}
	return ctx.Err()
}

// solve replaces the columns of x with L⁻¹x. They are zero above a row, a multiple of solveRows.
func (e *exact) solve(x Rows, from int) {
	for start := from; start < x.Len(); start += solveRows {
		end, panel := min(start+solveRows, x.Len()), e.panels[start/panelRows]
		simd.Gemm(simd.Subtract, end-start, x.Cols, start-from, panel.Data[start%panelRows*panel.Cols+from:], panel.Cols,
			x.Data[from*x.Cols:], x.Cols, x.Data[start*x.Cols:], x.Cols)
		for i := start; i < end; i++ {
			l := e.row(i)
			simd.Gemm(simd.Subtract, 1, x.Cols, i-start, l[start:], len(l), x.Data[start*x.Cols:], x.Cols, x.Row(i), x.Cols)
			simd.Scale(1/l[i], x.Row(i))
		}
	}
}

// project calls use, in parallel, with the first site of each batch and with the
// batch's vectors v as columns. They are those of the first n observations.
func (e *exact) project(ctx context.Context, pool *parallel.Pool, sites Rows, n int, use func(first int, v Rows)) {
	inChunks(pool, sites.Len(), func(start, end int) {
		memory, column, scratch := make([]float64, n*min(batch, end-start)), make([]float64, n), make([]quad, n/4+1)
		for first := start; first < end && ctx.Err() == nil; first += batch {
			some := sites.slice(first, min(first+batch, end))
			v := Rows{memory[:n*some.Len()], some.Len()}
			for j := range some.Len() {
				e.kernel.covariances(column, some.Row(j), e.sites, scratch)
				v.setColumn(j, column)
			}
			e.solve(v, 0)
			use(first, v)
		}
	})
}

// read sets the kriged values of the sites whose vectors are the columns of v, and adds each vᵀv to squares.
func (e *exact) read(kriged Rows, squares []float64, v Rows) {
	simd.Gemm(simd.TransA, v.Cols, kriged.Cols, v.Len(), v.Data, v.Cols, e.whitened.Data, kriged.Cols, kriged.Data, kriged.Cols)
	for i := range v.Len() {
		simd.AddProducts(squares[:v.Cols], v.Row(i), v.Row(i))
	}
}

func (e *exact) krige(ctx context.Context, pool *parallel.Pool, sites Rows) (Rows, []float64) {
	kriged, variances := newRows(sites.Len(), e.values.Cols), make([]float64, sites.Len())
	e.project(ctx, pool, sites, e.sites.Len(), func(first int, v Rows) {
		e.read(kriged.slice(first, first+v.Cols), variances[first:], v)
	})
	for i, explained := range variances {
		variances[i] = max(e.kernel.variance()-explained, 0)
	}
	return kriged, variances
}

func (e *exact) invert(ctx context.Context, pool *parallel.Pool) (Rows, []float64) {
	const width = 2 * solveRows
	n := e.sites.Len()
	solved, diagonal := newRows(n, e.values.Cols), make([]float64, n)
	pool.Run((n+width-1)/width, func(task, _ int) {
		if ctx.Err() != nil {
			return
		}
		first := task * width
		v := newRows(n, min(width, n-first)) // columns of the identity, and then of L⁻¹
		for j := range v.Cols {
			v.Row(first + j)[j] = 1
		}
		e.solve(v, first)
		e.read(solved.slice(first, first+v.Cols), diagonal[first:], v)
	})
	return solved, diagonal
}

// vectors returns each site's v as a row.
func (e *exact) vectors(ctx context.Context, pool *parallel.Pool, sites Rows) Rows {
	rows := newRows(sites.Len(), e.sites.Len())
	e.project(ctx, pool, sites, rows.Cols, func(first int, v Rows) { v.transposeInto(rows.slice(first, first+v.Cols)) })
	return rows
}

func (e *exact) covariance(ctx context.Context, pool *parallel.Pool, sites Rows) Rows {
	n, v := sites.Len(), e.vectors(ctx, pool, sites)
	c := newRows(n, n)
	inChunks(pool, n, func(start, end int) {
		scratch := make([]quad, n/4+1)
		for i := start; i < end && ctx.Err() == nil; i++ {
			e.kernel.covariances(c.Row(i), sites.Row(i), sites, scratch)
		}
		if ctx.Err() == nil {
			simd.Gemm(simd.TransB|simd.Subtract, end-start, n, v.Cols, v.Data[start*v.Cols:], v.Cols, v.Data, v.Cols, c.Data[start*n:], n)
		}
	})
	return c
}

func (e *exact) varianceOfMean(ctx context.Context, sites Rows) float64 {
	shares := slices.Repeat([]float64{1 / float64(sites.Len())}, sites.Len())
	v := e.kernel.times(ctx, nil, e.sites, sites, shares)
	e.solve(Rows{v, 1}, 0)
	return max(simd.Dot(shares, e.kernel.times(ctx, nil, sites, sites, shares))-simd.Dot(v, v), 0)
}

// errors is Vecchia's approximation to the covariance that the observations leave.
func (e *exact) errors(ctx context.Context, pool *parallel.Pool, sites Rows) (*graph, []int32, error) {
	const mostValues = 1 << 25 // in the sites' vectors, which then take 270 MB
	if sites.Len() > mostValues/e.sites.Len() {
		l, err := newLatent(ctx, pool, e.observations)
		if err != nil {
			return nil, nil, err
		}
		return l.errors(ctx, pool, sites)
	}
	x, err := newLayout(ctx, pool, sites, e.metric)
	if err != nil {
		return nil, nil, err
	}
	v := e.vectors(ctx, pool, x.sites)
	g, err := newGraph(ctx, pool, e.kernel, x, defaultSize(Vecchia, x.distinct), 0, e.kernel.leastNoise(), v)
	return g, x.ranks, err
}

// maxExact is the most sites for LogLikelihood, whose factor then takes 600 MB.
const maxExact = 12_000

// LogLikelihood returns the exact log-likelihood.
func LogLikelihood(ctx context.Context, pool *parallel.Pool, f Field, data Data) (float64, error) {
	o, err := observe(ctx, pool, f, Rows{}, data)
	if err != nil {
		return 0, err
	}
	if n := o.sites.Len(); n > maxExact {
		return 0, fmt.Errorf("sgd: the exact log-likelihood takes at most %d sites, but there are %d", maxExact, n)
	}
	e, err := newExact(ctx, pool, o)
	if err != nil {
		return 0, err
	}
	deviance := float64(len(data.Y)) * math.Log(2*math.Pi)
	for i, z := range e.whitened.Data {
		deviance += z*z + 2*math.Log(e.row(i)[i]) - math.Log(o.noise[i])
	}
	for row, site := range o.ranks { // the rows, given their sites' means
		miss := o.valuesOf(nil, row)[0] - o.values.Data[site]
		deviance += miss*miss/o.noiseOf(row) + math.Log(o.noiseOf(row))
	}
	return -deviance / 2, nil
}
