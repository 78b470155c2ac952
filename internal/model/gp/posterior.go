package gp

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// observations are data by site, from coarse to fine. The rows at one site tell
// as much about the field as their mean does, with each weighed by its precision.
type observations struct {
	layout
	kernel *kernel
	data   Data
	root   Rows      // the error of β is Σ zᵢ·(row i), for standard normal z; empty if β is known
	values Rows      // the residual, and then the change in the mean for each z
	noise  []float64 // the variance of the residual's error
}

func observe(ctx context.Context, pool *parallel.Pool, f Field, root Rows, data Data) (*observations, error) {
	x, err := f.layout(ctx, pool, data.Sites)
	if err != nil {
		return nil, err
	}
	o := &observations{x, newKernel(f), data, root, newRows(x.distinct, 1+root.Len()), make([]float64, x.distinct)}
	for row, site := range o.ranks {
		if noise := o.noiseOf(row); o.noise[site] == 0 {
			o.noise[site] = noise
		} else {
			o.noise[site] = 1 / (1/o.noise[site] + 1/noise)
		}
	}
	var values []float64
	for row, site := range o.ranks {
		values = o.valuesOf(values[:0], row)
		floats.AddScaled(o.values.Row(int(site)), o.noise[site]/o.noiseOf(row), values)
	}
	return o, ctx.Err()
}

// noiseOf returns the variance of a row's error.
func (o *observations) noiseOf(row int) float64 { return o.kernel.noise() + o.data.known(row) }

// valuesOf appends a row's values to dst.
func (o *observations) valuesOf(dst []float64, row int) []float64 {
	x := o.data.X.Row(row)
	return o.changes(append(dst, o.data.Y[row]-o.kernel.mean(x)), x)
}

// changes appends the change in the mean at the covariates x for each z.
func (o *observations) changes(dst, x []float64) []float64 {
	for i := range o.root.Len() {
		dst = append(dst, (&Field{Beta: o.root.Row(i)}).mean(x))
	}
	return dst
}

// A conditional is the field given the observations, with β known. Its sites are centred.
// If ctx ends, its results mean nothing.
type conditional interface {
	// krige returns the prediction at each site from each column of the values, and its variance.
	krige(ctx context.Context, pool *parallel.Pool, sites Rows) (Rows, []float64)
	// invert returns Σ⁻¹·values and the diagonal of Σ⁻¹, for the observations' covariance Σ.
	invert(ctx context.Context, pool *parallel.Pool) (Rows, []float64)
	// covariance returns that of the errors of kriging.
	covariance(ctx context.Context, pool *parallel.Pool, sites Rows) Rows
	// varianceOfMean returns that of the mean of those errors.
	varianceOfMean(ctx context.Context, sites Rows) float64
	// errors returns a graph that has those errors, and the node of each site.
	errors(ctx context.Context, pool *parallel.Pool, sites Rows) (*graph, []int32, error)
}

// A Posterior is a field given its observations. No prediction depends on what else
// is asked for. It is safe for concurrent use.
type Posterior struct {
	*observations
	conditional
}

// mostExact holds, by difficulty, the most sites for which to use dense algebra. Up to there
// a prediction costs about as much either way.
var mostExact = []int{1000, 3000, 8000, maxExact}

// NewPosterior returns a Posterior. A nil betaCovariance means that β is known.
func NewPosterior(ctx context.Context, pool *parallel.Pool, f Field, betaCovariance *mat.SymDense,
	data Data) (*Posterior, error) {
	root, err := betaRoot(ctx, pool, f, betaCovariance, data)
	if err != nil {
		return nil, err
	}
	o, err := observe(ctx, pool, f, root, data)
	if err != nil {
		return nil, err
	}
	p := &Posterior{observations: o}
	if o.sites.Len() <= mostExact[o.difficulty()] {
		p.conditional, err = newExact(ctx, pool, o)
	} else {
		p.conditional, err = newLatent(ctx, pool, o)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// predict returns the field's means, its variances if β were known, and how much each z moves it.
func (p *Posterior) predict(ctx context.Context, pool *parallel.Pool, sites, x Rows) (means, variances []float64, moves Rows) {
	kriged, variances := p.krige(ctx, pool, sites)
	means, moves = make([]float64, len(variances)), newRows(len(variances), p.root.Len())
	for i := range means {
		means[i] = p.kernel.mean(x.Row(i)) + kriged.Row(i)[0]
		floats.Sub(p.changes(moves.Row(i)[:0], x.Row(i)), kriged.Row(i)[1:])
	}
	return means, variances, moves
}

// Predict returns the mean and the variance of the field at some sites.
func (p *Posterior) Predict(ctx context.Context, pool *parallel.Pool, at Data) (means, variances []float64, err error) {
	means, variances, moves := p.predict(ctx, pool, at.Sites.clone().centre(p.centre), at.X)
	for i := range variances {
		variances[i] += floats.Dot(moves.Row(i), moves.Row(i))
	}
	return means, variances, ctx.Err()
}

// mostJoint is the most sites for Joint, whose matrix then takes 800 MB.
const mostJoint = 10_000

// Joint returns the mean and the covariance of the field at some sites.
func (p *Posterior) Joint(ctx context.Context, pool *parallel.Pool, at Data) ([]float64, *mat.SymDense, error) {
	n, sites := at.Sites.Len(), at.Sites.clone().centre(p.centre)
	if n > mostJoint {
		return nil, nil, fmt.Errorf("sgd: a joint covariance takes at most %d sites, but there are %d; use Sample", mostJoint, n)
	}
	means, _, moves := p.predict(ctx, pool, sites, at.X)
	c := p.covariance(ctx, pool, sites)
	simd.Gemm(simd.TransB|simd.Add, n, n, moves.Cols, moves.Data, moves.Cols, moves.Data, moves.Cols, c.Data, n)
	for i := range n {
		c.Row(i)[i] = max(c.Row(i)[i], 0)
	}
	return means, mat.NewSymDense(n, c.Data), ctx.Err()
}

// Blocks returns the mean and the variance of the field's average over each block of sites.
func (p *Posterior) Blocks(ctx context.Context, pool *parallel.Pool, at Data, block []int) ([]float64, []float64, error) {
	blocks, err := members(block, at.Sites.Len())
	if err != nil {
		return nil, nil, err
	}
	sites := at.Sites.clone().centre(p.centre)
	points, _, moves := p.predict(ctx, pool, sites, at.X)
	means, variances := make([]float64, len(blocks)), make([]float64, len(blocks))
	pool.Run(len(blocks), func(b, _ int) {
		share, move := 1/float64(len(blocks[b])), make([]float64, moves.Cols)
		for _, i := range blocks[b] {
			means[b] += share * points[i]
			floats.AddScaled(move, share, moves.Row(int(i)))
		}
		variances[b] = p.varianceOfMean(ctx, sites.Select(blocks[b])) + floats.Dot(move, move)
	})
	return means, variances, ctx.Err()
}

// members returns the sites of each block, given the block of each of n sites.
func members(block []int, n int) ([][]int32, error) {
	if len(block) != n {
		return nil, fmt.Errorf("sgd: there are %d sites, but the blocks of %d are given", n, len(block))
	}
	if least, most := slices.Min(block), slices.Max(block); least < 0 || most >= n {
		return nil, fmt.Errorf("sgd: blocks are numbered from 0 with no gaps, but those of %d sites go from %d to %d", n, least, most)
	}
	blocks := make([][]int32, slices.Max(block)+1)
	for i, b := range block {
		blocks[b] = append(blocks[b], int32(i))
	}
	if b := slices.IndexFunc(blocks, func(sites []int32) bool { return sites == nil }); b >= 0 {
		return nil, fmt.Errorf("sgd: block %d has no site", b)
	}
	return blocks, nil
}

// Sample returns a row for each draw of the field at some sites.
func (p *Posterior) Sample(ctx context.Context, pool *parallel.Pool, at Data, draws int, seed uint64) (Rows, error) {
	const (
		together   = 32            // draws, which share a pass over the graph
		mostValues = math.MaxInt32 // keeps a mistyped count from exhausting memory
	)
	if most := mostValues / at.Sites.Len(); draws < 1 || draws > most {
		return Rows{}, fmt.Errorf("sgd: a sample at %d sites has from 1 to %d draws, not %d", at.Sites.Len(), most, draws)
	}
	sites := at.Sites.clone().centre(p.centre)
	means, _, moves := p.predict(ctx, pool, sites, at.X)
	g, nodes, err := p.errors(ctx, pool, sites)
	if err != nil {
		return Rows{}, err
	}
	result, errors := newRows(draws, len(means)), make([]Rows, pool.Size())
	pool.Run((draws+together-1)/together, func(task, worker int) {
		if errors[worker].Data == nil {
			errors[worker] = newRows(g.size(), min(together, draws))
		}
		random, z := rand.New(rand.NewPCG(loop.Key(seed, task), 0x6472617773)), make([]float64, moves.Cols)
		g.draw(ctx, errors[worker], random)
		for draw := task * together; draw < min((task+1)*together, draws) && ctx.Err() == nil; draw++ {
			for c := range z {
				z[c] = random.NormFloat64()
			}
			for i, node := range nodes {
				result.Row(draw)[i] = means[i] + errors[worker].Row(int(node))[draw%together] + floats.Dot(z, moves.Row(i))
			}
		}
	})
	if err := ctx.Err(); err != nil {
		return Rows{}, err
	}
	return result, nil
}

// LeaveOneOut returns the mean and the variance of the field at each row's site, given the other rows.
// For the rows' precision P, with β projected out, a row misses by (P·y)ᵢ/Pᵢᵢ, with the variance 1/Pᵢᵢ (Dubrule, 1983).
func (p *Posterior) LeaveOneOut(ctx context.Context, pool *parallel.Pool) (means, variances []float64, err error) {
	const undetermined = 1e-9 // a row keeps no more of its precision than this if it alone fixes a coefficient
	bySite, diagonal := p.invert(ctx, pool)
	n, width := len(p.ranks), p.values.Cols
	solved, precisions, products := newRows(n, width), make([]float64, n), dense.NewMatrix(width)
	var values []float64
	for row, site := range p.ranks {
		noise := p.noiseOf(row)
		share := p.noise[site] / noise
		values = p.valuesOf(values[:0], row)
		for c, mean := range p.values.Row(int(site)) {
			solved.Row(row)[c] = (values[c]-mean)/noise + share*bySite.Row(int(site))[c]
			floats.AddScaled(products.Row(c), solved.Row(row)[c], values)
		}
		precisions[row] = (1-share)/noise + share*share*diagonal[site]
	}
	information, err := dense.Factorize(ctx, products, dense.Sequence[int](width)[1:])
	if err != nil {
		return nil, nil, err
	}
	shift := information.Solve(products.Row(0)) // to the β of generalised least squares
	means, variances = make([]float64, n), make([]float64, n)
	for row, precision := range precisions {
		s := solved.Row(row)
		left := precision - floats.Dot(s, information.Solve(s))
		means[row], variances[row] = p.data.Y[row]-(s[0]-floats.Dot(s, shift))/left, max(1/left-p.noiseOf(row), 0)
		if left <= undetermined*precision {
			means[row], variances[row] = math.NaN(), math.Inf(1)
		}
	}
	return means, variances, ctx.Err()
}
