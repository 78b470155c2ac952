package gp

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/sgd/sgd/internal/compute/parallel"
)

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
