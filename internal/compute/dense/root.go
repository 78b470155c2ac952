package dense

import (
	"context"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A Root is the triangle R of a QR factorisation, stored by columns. It stands for the matrix RᵀR,
// and keeps the digits that forming that would lose.
type Root Matrix

// rootSingular is Singular for a matrix that is known by its Root.
const rootSingular = 1e-28

// Add adds x·xᵀ to the matrix, by Givens rotations. It overwrites x.
func (r Root) Add(x []float64) {
	for i := range x {
		if x[i] == 0 {
			continue
		}
		length := math.Hypot(r.Data[i*r.N+i], x[i])
		cos, sin := r.Data[i*r.N+i]/length, x[i]/length
		for j := i; j < r.N; j++ {
			v := &r.Data[j*r.N+i]
			*v, x[j] = cos**v+sin*x[j], cos*x[j]-sin**v
		}
	}
}

// AddRidge adds to element j of the matrix's diagonal.
func (r Root) AddRidge(j int, ridge float64) {
	unit := make([]float64, r.N)
	unit[j] = math.Sqrt(ridge)
	r.Add(unit)
}

// Merge adds the matrix of another Root.
func (r Root) Merge(other Root) {
	row := make([]float64, r.N)
	for i := range row {
		for j := range row {
			row[j] = other.column(j)[i]
		}
		r.Add(row)
	}
}

func (r Root) column(j int) []float64 { return Matrix(r).Row(j) }

// Factorize is the function of that name for the matrix h of the Root, by modified Gram–Schmidt.
func (r Root) Factorize(ctx context.Context, h Matrix, free []int) (*Cholesky, error) {
	c, remainders := new(Cholesky), make([][]float64, len(free))
	c.grow(free)
	for j, column := range free {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		v, l := slices.Clone(r.column(column)), c.row(j)
		for i, earlier := range remainders[:j] {
			l[i] = simd.Dot(earlier, v) * c.inverse[i]
			simd.Axpy(-l[i]*c.inverse[i], earlier, v)
		}
		remainders[j] = v
		null := c.null(h, j, simd.Dot(v, v))
		null.Floor *= rootSingular / Singular
		if null.Pivot > null.Floor {
			c.inverse[j] = 1 / math.Sqrt(null.Pivot)
		} else {
			c.Nulls = append(c.Nulls, null)
		}
	}
	return c, nil
}
