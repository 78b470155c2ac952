// Package gp fits, krigs and simulates Gaussian fields.
//
// All three rest on one small computation, the block: the Cholesky factor of the
// covariance of a few sites, which gives each one's law given those before it.
package gp

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	matrix "github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

// Rows is a matrix stored by rows, with no gaps.
type Rows struct {
	Data []float64
	Cols int
}

// Len returns the number of rows, or 0 if there are no columns.
func (r Rows) Len() int { return len(r.Data) / max(r.Cols, 1) }

// Row returns row i.
func (r Rows) Row(i int) []float64 { return r.Data[i*r.Cols:][:r.Cols] }

// Select returns a copy of the listed rows.
func (r Rows) Select(rows []int32) Rows {
	data := make([]float64, 0, len(rows)*r.Cols)
	for _, i := range rows {
		data = append(data, r.Row(int(i))...)
	}
	return Rows{data, r.Cols}
}

// bounds sets the least and the greatest value of each column.
func (r Rows) bounds(low, high []float64) {
	for d := range r.Cols {
		least, greatest := math.Inf(1), math.Inf(-1)
		for i := d; i < len(r.Data); i += r.Cols {
			if v := r.Data[i]; v < least {
				least = v
			}
			if v := r.Data[i]; v > greatest {
				greatest = v
			}
		}
		low[d], high[d] = least, greatest
	}
}

// box returns the centre and the diagonal of the least box that holds the rows.
func (r Rows) box() (centre []float64, diagonal float64) {
	low, high := make([]float64, r.Cols), make([]float64, r.Cols)
	r.bounds(low, high)
	diagonal = floats.Distance(low, high, 2)
	floats.Add(low, high)
	floats.Scale(0.5, low)
	return low, diagonal
}

// Data are measurements of a field. The sites are Cartesian.
type Data struct {
	Sites Rows
	X     Rows // the covariates, without the constant
	Y     []float64
}

// Select returns a copy of the listed rows.
func (d Data) Select(rows []int32) Data {
	return Data{d.Sites.Select(rows), d.X.Select(rows), Rows{d.Y, 1}.Select(rows).Data}
}

// A Field is a Gaussian field, and the error of its measurement.
type Field struct {
	Beta   []float64             // the constant first
	Terms  []covariance.Function // with no zero that stands for a default
	Nugget float64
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

// noise returns the nugget to compute with.
func (f *Field) noise() float64 { return max(f.Nugget, leastNugget*f.variance()) }

// axes returns the rows of the map that takes a lag in the plane to ranges
// along and across the term's angle.
func axes(term covariance.Function) (along, across [2]float64) {
	sin, cos := math.Sincos(term.Angle * math.Pi / 180)
	minor := term.Range * term.Ratio
	return [2]float64{sin / term.Range, cos / term.Range}, [2]float64{cos / minor, -sin / minor}
}

// earthRadius is the Earth's mean radius in kilometres.
const earthRadius = 6371.0088

// OnSphere returns the points in space, in kilometres, of longitudes and latitudes
// in degrees. Distances between them are chords, in which every Matérn covariance
// is valid; in great-circle distance, only those up to a smoothness of ½ are.
func OnSphere(sites Rows) Rows {
	points := make([]float64, 0, 3*sites.Len())
	for i := range sites.Len() {
		site := sites.Row(i)
		sinLon, cosLon := math.Sincos(math.Remainder(site[0], 360) * math.Pi / 180)
		sinLat, cosLat := math.Sincos(site[1] * math.Pi / 180)
		points = append(points, earthRadius*cosLat*cosLon, earthRadius*cosLat*sinLon, earthRadius*sinLat)
	}
	return Rows{points, 3}
}

// Semivariance returns half the expected squared difference of two measurements so far apart.
func (f Field) Semivariance(lag []float64) float64 {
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
	case sphere && d.Sites.Cols != 2:
		return d, fmt.Errorf("sgd: sites on the sphere have a longitude and a latitude, but these have %d coordinates", d.Sites.Cols)
	}
	for i, v := range d.Sites.Data {
		switch row := i / d.Sites.Cols; {
		case math.Abs(v) > MaxCoordinate:
			return d, fmt.Errorf("sgd: site %d (counted from 0) has the coordinate %v, beyond the limit of %v", row, v, MaxCoordinate)
		case sphere && i%2 == 1 && math.Abs(v) > 90:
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
		d.Sites = OnSphere(d.Sites)
	}
	return d
}

// Dense returns the rows as a matrix in the same memory, or nil if they have no columns.
func (r Rows) Dense() *mat.Dense {
	if r.Cols == 0 {
		return nil
	}
	return mat.NewDense(r.Len(), r.Cols, r.Data)
}

// Identify implements method.Family.Identify. The model shows in the objective's values.
func (d Data) Identify(id loop.Identity, _ bool) {
	var digest loop.Digest
	digest.Add(slices.Concat(d.Sites.Data, d.X.Data, d.Y)...)
	id.Fact("objective or data", digest)
}
