package gp

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/parallel"
)

// betaRoot returns a square root of β's covariance c, which may be nil. With nearly dependent covariates, rounding
// leaves too little of c for that. The root then comes from the data's information on the orthogonal ones.
func betaRoot(ctx context.Context, pool *parallel.Pool, f Field, c *mat.SymDense, data Data) (Rows, error) {
	if c == nil {
		return Rows{}, nil
	}
	if !cancels(c, data.X) {
		return squareRoot(c), nil
	}
	spec := specOf(f, func(parameter) bool { return false })
	if len(data.Y) <= mostExact[0] {
		spec.Design = Exact
	}
	p, err := NewProblem(ctx, pool, spec, data)
	if err != nil {
		return Rows{}, err
	}
	e, err := p.evaluateStart(ctx, pool, p.start, nil)
	if err != nil {
		return Rows{}, err
	}
	inverse, err := invert(ctx, e.information, make([]bool, p.Dim()))
	if err != nil {
		return Rows{}, err
	}
	root := squareRoot(mat.NewSymDense(inverse.N, inverse.Data))
	for i := range root.Len() {
		floats.ScaleTo(root.Row(i), 1/math.Sqrt(p.sitesPerTerm()), multiply(p.mean.toBeta, root.Row(i)))
	}
	return root, nil
}

// cancels reports whether the variance of the mean at the covariates x is a small difference of the terms of c.
func cancels(c *mat.SymDense, x Rows) bool {
	var variance, terms float64
	row := mat.NewVecDense(1+x.Cols, nil)
	row.SetVec(0, 1)
	for i := range x.Len() {
		copy(row.RawVector().Data[1:], x.Row(i))
		variance += mat.Inner(row, c, row)
		for j, v := range row.RawVector().Data {
			terms += v * v * c.At(j, j)
		}
	}
	return terms > cancelling*cancelling*variance
}

// squareRoot returns the rows of R for which RᵀR is c, by Cholesky's method. It leaves out those that are zero.
func squareRoot(c *mat.SymDense) Rows {
	root := Rows{Cols: c.SymmetricDim()}
	for i := range root.Cols {
		row := mat.Row(nil, i, c)
		for k := range root.Len() {
			floats.AddScaled(row, -root.Row(k)[i], root.Row(k))
		}
		if row[i] > 0 {
			clear(row[:i])
			floats.Scale(1/math.Sqrt(row[i]), row)
			root.Data = append(root.Data, row...)
		}
	}
	return root
}
