package gp

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	matrix "github.com/sgd/sgd/internal/data/table"
)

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
