package sgd

import (
	"cmp"
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/model/gp"
)

// A Variogram is the empirical semivariance by distance. It has an entry for
// each bin that holds a pair of sites.
type Variogram struct {
	Distance     []float64 // the mean distance of the bin's pairs
	Semivariance []float64 // half their mean squared difference
	Pairs        []int
}

// Variogram returns the empirical variogram of the residuals from least squares, or from
// Beta if that is set, in bins of equal width up to the cutoff. Zeros mean a third of the
// sites' extent, and 15 bins. Beyond 30 million pairs, it uses a sample of the sites.
func (g Geostat) Variogram(ctx context.Context, sites mat.Matrix, data Data, cutoff float64, bins int) (*Variogram, error) {
	_, observed, err := g.prepare(ctx, sites, data)
	switch {
	case err != nil:
		return nil, err
	case !(cutoff >= 0 && cutoff <= gp.MaxCoordinate):
		return nil, fmt.Errorf("sgd: a variogram's cutoff must be positive and finite, but is %v", cutoff)
	case bins < 0 || bins > 1e6:
		return nil, fmt.Errorf("sgd: a variogram has from 1 to a million bins, not %d", bins)
	}
	sums, err := gp.Variogram(ctx, cartesian(observed, g.Sphere), g.Beta, cutoff, cmp.Or(bins, 15))
	if err != nil {
		return nil, err
	}
	v := new(Variogram)
	for _, bin := range sums {
		if n := float64(bin.Pairs); n > 0 {
			v.Distance = append(v.Distance, bin.Distance/n)
			v.Semivariance = append(v.Semivariance, bin.Semivariance/n)
			v.Pairs = append(v.Pairs, bin.Pairs)
		}
	}
	return v, nil
}
