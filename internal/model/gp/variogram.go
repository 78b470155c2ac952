package gp

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
)

// An Empirical variogram has the means of each bin of distances that holds a pair of sites.
type Empirical struct {
	Distance     []float64
	Semivariance []float64
	Pairs        []int
}

// maxPairs is far more than a variogram needs, and takes a fraction of a second.
const maxPairs = 30_000_000

// A Sector holds the directions within a tolerance of an angle, in degrees clockwise from north, or of its opposite.
type Sector struct{ Angle, Tolerance float64 }

// Variogram bins the pairs of residuals from least squares, or from a fixed β, up to a
// cutoff; zero is a third of the sites' extent. It thins out sites with over maxPairs.
// Unless the sector is nil, it leaves out the pairs in other directions.
func Variogram(ctx context.Context, data Data, beta []float64, cutoff float64, size int, sector *Sector) (*Empirical, error) {
	_, columns, err := newMean(ctx, data.X, data.Y, beta)
	if err != nil {
		return nil, err
	}
	if cutoff == 0 {
		_, sides := data.Sites.box()
		cutoff = max(floats.Norm(sides, 2)/3, 1/MaxCoordinate)
	}
	const rounding = 1e-12 // so that a lattice's pairs on the edge of a bin or the sector count
	var inSector func(a, b []float64) bool
	if sector != nil {
		sin, cos := math.Sincos(sector.Angle * math.Pi / 180)
		least := math.Cos(sector.Tolerance*math.Pi/180) - rounding
		inSector = func(a, b []float64) bool {
			dx, dy := a[0]-b[0], a[1]-b[1]
			return math.Abs(dx*sin+dy*cos) >= least*math.Sqrt(dx*dx+dy*dy)
		}
	}
	residuals, bins := columns[0], make([]struct{ pairs, distance, semivariance float64 }, size)
	// sum adds the pairs among a sample of the sites to the bins.
	sum := func(share float64) (pairs int) {
		random := rand.New(rand.NewPCG(1, 1))
		rows := slices.DeleteFunc(dense.Sequence[int32](len(residuals)), func(int32) bool { return random.Float64() >= share })
		t := newTree(ctx, data.Sites.Select(rows))
		values := Rows{residuals, 1}.Select(rows).Select(t.ids).Data
		limit, perBin := cutoff*cutoff, float64(size)*(1-rounding)/cutoff
		var s search
		for i := 0; i < len(rows) && ctx.Err() == nil; i++ {
			s.within(t, t.points.Row(i), math.Nextafter(limit, math.Inf(1)), func(start int, squares []float64) {
				for j := max(start, i+1); j < start+len(squares); j++ {
					square := squares[j-start]
					pairs += count(square <= limit)
					if square <= limit && (sector == nil || inSector(t.points.Row(i), t.points.Row(j))) {
						distance, difference := math.Sqrt(square), values[i]-values[j]
						bin := &bins[int(distance*perBin)]
						bin.pairs++
						bin.distance += distance
						bin.semivariance += difference * difference / 2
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
			break
		}
		share *= math.Sqrt(maxPairs / float64(pairs+100))
		clear(bins)
	}
	v := new(Empirical)
	for _, bin := range bins {
		if n := bin.pairs; n > 0 {
			v.Distance, v.Semivariance = append(v.Distance, bin.distance/n), append(v.Semivariance, bin.semivariance/n)
			v.Pairs = append(v.Pairs, int(n))
		}
	}
	return v, ctx.Err()
}
