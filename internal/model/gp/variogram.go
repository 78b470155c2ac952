package gp

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
)

// A Bin sums over the pairs of sites in a range of distances.
type Bin struct {
	Pairs                  int
	Distance, Semivariance float64
}

// maxPairs is far more than a variogram needs, and takes a fraction of a second.
const maxPairs = 30_000_000

// Variogram bins the pairs of residuals from least squares, or from a fixed β, up to a
// cutoff; zero is a third of the sites' extent. It thins out sites with over maxPairs.
func Variogram(ctx context.Context, data Data, beta []float64, cutoff float64, count int) ([]Bin, error) {
	_, columns, err := newMean(ctx, data.X, data.Y, beta)
	if err != nil {
		return nil, err
	}
	if cutoff == 0 {
		_, extent := data.Sites.box()
		cutoff = max(extent/3, 1/MaxCoordinate)
	}
	residuals, bins := columns[0], make([]Bin, count)
	// sum adds the pairs among a sample of the sites to the bins.
	sum := func(share float64) (pairs int) {
		random := rand.New(rand.NewPCG(1, 1))
		rows := slices.DeleteFunc(dense.Sequence[int32](len(residuals)), func(int32) bool { return random.Float64() >= share })
		t := newTree(ctx, data.Sites.Select(rows))
		values := Rows{residuals, 1}.Select(rows).Select(t.ids).Data
		limit, perBin := cutoff*cutoff, float64(count)*(1-1e-12)/cutoff // so that the cutoff is in the last bin
		var s search
		for i := 0; i < len(rows) && ctx.Err() == nil; i++ {
			s.within(t, t.points.Row(i), math.Nextafter(limit, math.Inf(1)), func(start int, squares []float64) {
				for j := max(start, i+1); j < start+len(squares); j++ {
					if square := squares[j-start]; square <= limit {
						distance, difference := math.Sqrt(square), values[i]-values[j]
						bin := &bins[int(distance*perBin)]
						bin.Pairs++
						bin.Distance += distance
						bin.Semivariance += difference * difference / 2
						pairs++
					}
				}
			})
		}
		return pairs
	}
	// Start from a sample that cannot have too many pairs, and grow it while there is room.
	for share := math.Sqrt(2*maxPairs) / float64(len(residuals)); ; {
		pairs := sum(share)
		if share >= 1 || pairs > maxPairs/4 || ctx.Err() != nil {
			return bins, ctx.Err()
		}
		share *= math.Sqrt(maxPairs / float64(pairs+100))
		clear(bins)
	}
}

// Means returns the empirical variogram: the means of each bin that holds a pair.
func Means(bins []Bin) (distance, semivariance []float64, pairs []int) {
	for _, bin := range bins {
		if n := float64(bin.Pairs); n > 0 {
			distance = append(distance, bin.Distance/n)
			semivariance = append(semivariance, bin.Semivariance/n)
			pairs = append(pairs, bin.Pairs)
		}
	}
	return distance, semivariance, pairs
}
