package gp

import (
	"context"
	"math/rand/v2"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

// krigingNeighbours is the number of observations that a site is predicted from.
const krigingNeighbours = 63

// A Kriger predicts a field from observations: from all if they are few, and otherwise
// from those around each site. No prediction depends on what else is asked for.
// It is safe for concurrent use.
type Kriger struct {
	kernel         *kernel
	betaCovariance *mat.SymDense
	centre         []float64
	records        Rows   // the coordinates, the residual, 1, the covariates
	index          *index // nil if all observations are used
	blocks         sync.Pool
}

// NewKriger returns a Kriger. A nil betaCovariance means that β is known.
func NewKriger(pool *parallel.Pool, f Field, betaCovariance *mat.SymDense, data Data) *Kriger {
	k := &Kriger{kernel: newKernel(f), betaCovariance: betaCovariance}
	k.centre, _ = data.Sites.box()
	rows := dense.Sequence[int32](len(data.Y))
	if len(rows) > fewSites {
		k.index, _ = newIndex(context.Background(), pool, data.Sites, f.Terms[0]) // only a context fails
		rows = k.index.rows
	}
	k.records.Cols = data.Sites.Cols + 1 + len(f.Beta)
	k.records.Data = make([]float64, 0, len(rows)*k.records.Cols)
	for _, row := range rows {
		x := data.X.Row(int(row))
		k.records.Data = k.record(k.records.Data, data.Sites.Row(int(row)), data.Y[row]-f.mean(x), x)
	}
	return k
}

func (k *Kriger) record(dst, site []float64, residual float64, x []float64) []float64 {
	return append(append(centred(dst, site, k.centre), residual, 1), x...)
}

// centred appends site − centre to dst.
func centred(dst, site, centre []float64) []float64 {
	for d, v := range site {
		dst = append(dst, v-centre[d])
	}
	return dst
}

// A predictor is one goroutine's room to krige in.
type predictor struct {
	*block
	search        search
	ranks         []int32
	point, record []float64
	unexplained   []quad // of each covariate, by the kriging weights
	ready         int    // the rows of the factor that stay as they are
}

// Predict returns the mean and the variance of the field at some sites.
func (k *Kriger) Predict(pool *parallel.Pool, sites, x Rows) (means, variances []float64) {
	means, variances = make([]float64, sites.Len()), make([]float64, sites.Len())
	inChunks(pool, len(means), func(start, end int) {
		p := k.predictor()
		defer k.blocks.Put(p)
		for i := start; i < end; i += 4 {
			n := min(4, end-i)
			for lane := range n {
				k.load(p, lane, sites.Row(i+lane), x.Row(i+lane))
				means[i+lane] = k.kernel.mean(x.Row(i + lane))
			}
			k.krige(p, means[i:i+n], variances[i:i+n])
		}
	})
	return means, variances
}

func (k *Kriger) predictor() *predictor {
	if p, ok := k.blocks.Get().(*predictor); ok {
		return p
	}
	p := &predictor{unexplained: make([]quad, len(k.kernel.Beta)), ranks: dense.Sequence[int32](krigingNeighbours)}
	if k.index == nil {
		p.ranks = dense.Sequence[int32](k.records.Len())
	}
	p.block = newBlock(len(p.ranks)+1, len(k.centre), k.records.Cols, len(k.kernel.Terms), nil)
	for lane := range 4 {
		p.load(lane, k.records, p.ranks, k.records.Row(0))
	}
	return p
}

// load puts a site in a lane, after the observations to predict it from.
func (k *Kriger) load(p *predictor, lane int, site, x []float64) {
	p.record = k.record(p.record[:0], site, 0, x)
	if k.index == nil {
		p.set(lane, p.size-1, p.record)
		return
	}
	p.point = k.index.snap(p.point[:0], site)
	k.index.around(p.ranks, &p.search, p.point)
	p.load(lane, k.records, p.ranks, p.record)
}

// krige adds the field's departure to the means of the first lanes, and sets their variances.
func (k *Kriger) krige(p *predictor, means, variances []float64) {
	p.factorise(context.Background(), k.kernel, p.ready)
	if k.index == nil {
		p.ready = p.size - 4
	}
	last := p.size - 1
	w := p.condition([4]int{last, last, last, last}, p.size)
	departure := simd.QuadDot(w, p.column(p.dim))
	for a := range p.unexplained {
		p.unexplained[a] = simd.QuadDot(w, p.column(p.dim+1+a))
	}
	for lane := range means {
		deviation, fromBeta := 1/w[last][lane], 0.0
		for a := 0; a < len(p.unexplained) && k.betaCovariance != nil; a++ {
			for b := range p.unexplained {
				fromBeta += p.unexplained[a][lane] * k.betaCovariance.At(a, b) * p.unexplained[b][lane]
			}
		}
		means[lane] -= deviation * departure[lane]
		variances[lane] = max(deviation*deviation*(1+max(fromBeta, 0))-k.kernel.noise(), 0)
	}
}

// Simulate draws a measurement at each site. It goes from coarse to fine,
// and draws each one given the nearest of those before it.
func Simulate(ctx context.Context, pool *parallel.Pool, f Field, sites, x Rows, seed uint64) ([]float64, error) {
	index, err := newIndex(ctx, pool, sites, f.Terms[0])
	if err != nil {
		return nil, err
	}
	n, kernel := sites.Len(), newKernel(f)
	others := min(defaultSize(Vecchia, n), n) - 1
	lists, err := index.neighbours(ctx, pool, n, others, func(rank int) int { return rank })
	if err != nil {
		return nil, err
	}
	points := Rows{make([]float64, 0, len(sites.Data)), sites.Cols}
	for _, row := range index.rows {
		points.Data = centred(points.Data, sites.Row(int(row)), index.centre)
	}

	// The weights of a stretch of sites are found in parallel, and then used in turn.
	const stretch = 4096
	weights := Rows{make([]float64, min(n, stretch)*(others+1)), others + 1}
	blocks := sync.Pool{New: func() any { return newBlock(others+1, sites.Cols, sites.Cols, len(f.Terms), nil) }}
	random := rand.New(rand.NewPCG(seed, 0x6669656c64))
	drawn, y := make([]float64, n), make([]float64, n)
	for first := 0; first < n; first += stretch {
		m := min(stretch, n-first)
		inChunks(pool, m, func(start, end int) {
			b := blocks.Get().(*block)
			defer blocks.Put(b)
			for i := start; i < end && ctx.Err() == nil; i += 4 {
				for lane := range 4 {
					rank := first + min(i+lane, end-1)
					b.load(lane, points, lists[rank*others:][:others], points.Row(rank))
				}
				b.factorise(ctx, kernel, 0)
				last := b.size - 1
				for j, w := range b.condition([4]int{last, last, last, last}, b.size)[last-others:] {
					for lane := range min(4, end-i) {
						weights.Row(i + lane)[j] = w[lane]
					}
				}
			}
		})
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for i := range m {
			rank, w, z := first+i, weights.Row(i), random.NormFloat64()
			for j, other := range lists[rank*others:][:others] {
				if other >= 0 {
					z -= w[j] * drawn[other]
				}
			}
			drawn[rank] = z / w[others]
			row := int(index.rows[rank])
			y[row] = f.mean(x.Row(row)) + drawn[rank]
		}
	}
	return y, nil
}
