// Package gp fits, krigs and simulates Gaussian fields.
//
// All three rest on one small computation, the block: the Cholesky factor of the
// covariance of a few sites, which gives each one's law given those before it.
// A Problem is the likelihood, and a Posterior the field given the data.
package gp

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/dense"
	matrix "github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

// Data are measurements of a field. The sites are Cartesian.
type Data struct {
	Sites     Rows
	X         Rows // the covariates, without the constant
	Y         []float64
	Variances []float64 // of each measurement's error, beyond the nugget; nil for none

	sphere bool // the first three coordinates lie on the Earth
}

// Select returns a copy of the listed rows.
func (d Data) Select(rows []int32) Data {
	selected := Data{Sites: d.Sites.Select(rows), X: d.X.Select(rows), Y: Rows{d.Y, 1}.Select(rows).Data}
	if d.Variances != nil {
		selected.Variances = Rows{d.Variances, 1}.Select(rows).Data
	}
	return selected
}

// known returns the variance of a row's error, beyond the nugget.
func (d Data) known(row int) float64 {
	if d.Variances == nil {
		return 0
	}
	return d.Variances[row]
}

// CheckVariances names the first bad one of the owner's known variances.
func (d Data) CheckVariances(owner string) error {
	if d.Variances != nil && len(d.Variances) != len(d.Y) {
		return fmt.Errorf("sgd: there are %d sites, but %s.ErrorVariances has %d values", len(d.Y), owner, len(d.Variances))
	}
	for i, v := range d.Variances {
		if !(v >= 0 && v <= kinds[nugget].most) {
			return fmt.Errorf("sgd: %s.ErrorVariances has %v in row %d (counted from 0), which is no variance", owner, v, i)
		}
	}
	return nil
}

// A Field is a Gaussian field, and the error of its measurement.
type Field struct {
	Beta   []float64             // the constant first
	Terms  []covariance.Function // with no zero that stands for a default
	Nugget float64

	// Further holds the first term's ranges along the last coordinates. Its own Range is
	// that along those before them. The other terms' ranges are in the same proportions.
	Further []float64
}

// stretch returns the factor that puts coordinate d, of dim, in the unit of the first.
func (f *Field) stretch(d, dim int) float64 {
	if a := d - (dim - len(f.Further)); a >= 0 {
		return f.Terms[0].Range / f.Further[a]
	}
	return 1
}

// mean returns the mean at the covariates x.
func (f *Field) mean(x []float64) float64 { return f.Beta[0] + floats.Dot(f.Beta[1:], x) }

// leastNugget, as a share of the field's variance, is the nugget that keeps every
// covariance matrix positive definite in spite of rounding.
const leastNugget = 1e-11

// variance returns the field's variance, without the nugget.
func (f *Field) variance() (sum float64) {
	for _, term := range f.Terms {
		sum += term.Variance
	}
	return sum
}

func (f *Field) leastNoise() float64 { return leastNugget * f.variance() }

// noise returns the nugget to compute with.
func (f *Field) noise() float64 { return max(f.Nugget, f.leastNoise()) }

// axes returns the rows of the map that takes a lag in the plane to ranges
// along and across the term's angle.
func axes(term covariance.Function) (along, across [2]float64) {
	sin, cos := math.Sincos(term.Angle * math.Pi / 180)
	minor := term.Range * term.Ratio
	return [2]float64{sin / term.Range, cos / term.Range}, [2]float64{cos / minor, -sin / minor}
}

// earthRadius is the Earth's mean radius in kilometres.
const earthRadius = 6371.0088

// OnSphere returns the points in space, in kilometres, of longitudes and latitudes in degrees,
// followed by any further coordinates. Distances between them are chords, in which every Matérn
// covariance is valid; in great-circle distance, only those up to a smoothness of ½ are.
func OnSphere(sites Rows) Rows {
	points := make([]float64, 0, (sites.Cols+1)*sites.Len())
	for i := range sites.Len() {
		site := sites.Row(i)
		sinLon, cosLon := math.Sincos(math.Remainder(site[0], 360) * math.Pi / 180)
		sinLat, cosLat := math.Sincos(site[1] * math.Pi / 180)
		points = append(points, earthRadius*cosLat*cosLon, earthRadius*cosLat*sinLon, earthRadius*sinLat)
		points = append(points, site[2:]...)
	}
	return Rows{points, sites.Cols + 1}
}

// Semivariance returns half the expected squared difference of two measurements so far apart.
func (f Field) Semivariance(lag []float64) float64 {
	if f.Further != nil && len(lag) > len(f.Further) {
		var distance float64
		for d, v := range lag {
			distance = math.Hypot(distance, v*f.stretch(d, len(lag)))
		}
		lag = []float64{distance}
	}
	sum := f.Nugget
	for _, term := range f.Terms {
		sum += term.Variance - term.At(lag...)
	}
	return sum
}

// ReadSites checks some sites and their covariates, which errors call xName, and
// returns them by rows. On the sphere they are not yet Cartesian.
func ReadSites(sites, x mat.Matrix, xName string, sphere bool) (d Data, err error) {
	if d.Sites, err = finiteRows(sites, "the matrix of sites"); err != nil {
		return d, err
	}
	if d.X, err = finiteRows(x, xName); err != nil {
		return d, err
	}
	switch n := d.Sites.Len(); {
	case n == 0:
		return d, errors.New("sgd: the matrix of sites is nil or empty")
	case d.X.Cols > 0 && d.X.Len() != n:
		return d, fmt.Errorf("sgd: there are %d sites, but %s has %d rows", n, xName, d.X.Len())
	case sphere && d.Sites.Cols < 2:
		return d, errors.New("sgd: sites on the sphere have a longitude and a latitude, but these have one coordinate")
	}
	for i, v := range d.Sites.Data {
		switch row := i / d.Sites.Cols; {
		case math.Abs(v) > MaxCoordinate:
			return d, fmt.Errorf("sgd: site %d (counted from 0) has the coordinate %v, beyond the limit of %v", row, v, MaxCoordinate)
		case sphere && i%d.Sites.Cols == 1 && math.Abs(v) > 90:
			return d, fmt.Errorf("sgd: site %d (counted from 0) has the latitude %v; give the longitude first, and both in degrees",
				row, v)
		}
	}
	return d, nil
}

func finiteRows(m mat.Matrix, name string) (Rows, error) {
	t := matrix.Of(m)
	if t.Rows == 0 || t.Cols == 0 {
		return Rows{}, nil
	}
	if t.Sparse != nil || t.Stride != t.Cols {
		t = matrix.Of(mat.DenseCopyOf(m))
	}
	return Rows{Data: t.Data[:t.Rows*t.Cols], Cols: t.Cols}, t.CheckFinite(name)
}

// Cartesian returns the data with sites between which distances are Euclidean.
func (d Data) Cartesian(sphere bool) Data {
	if sphere {
		d.Sites, d.sphere = OnSphere(d.Sites), true
	}
	return d
}

// Identify implements method.Family.Identify.
func (d Data) Identify(id loop.Identity, _ bool) {
	var digest loop.Digest
	digest.Add(slices.Concat(d.Sites.Data, d.X.Data, d.Y, d.Variances)...)
	id.Fact("objective or data", digest)
}

// Locate splits a matrix into the listed columns, which are sites, and the others, which are nil if there are none.
func Locate(m mat.Matrix, columns []int) (sites, x mat.Matrix, err error) {
	all, err := finiteRows(m, "Data.X")
	if err != nil {
		return nil, nil, err
	}
	if slices.Min(columns) < 0 || slices.Max(columns) >= all.Cols {
		return nil, nil, fmt.Errorf("sgd: the coordinates are the columns %v of Data.X, but it has %d", columns, all.Cols)
	}
	pick := func(columns []int) mat.Matrix {
		if len(columns) == 0 {
			return nil
		}
		picked := newRows(all.Len(), len(columns))
		for j, column := range columns {
			picked.setColumn(j, all.column(column))
		}
		return picked.Dense()
	}
	return pick(columns), pick(Without(dense.Sequence[int](all.Cols), columns)), nil
}

// Without returns a copy of a list that lacks the elements at some places.
func Without[T any](list []T, places []int) (rest []T) {
	for i, v := range list {
		if !slices.Contains(places, i) {
			rest = append(rest, v)
		}
	}
	return rest
}
