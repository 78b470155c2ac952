package linear

import (
	"github.com/sgd/sgd/internal/simd"
	"github.com/sgd/sgd/internal/table"
)

// AddRowProduct adds xᵢᵀW to z, where W has len(z) columns.
func AddRowProduct(z []float64, x *table.Table, i int, w []float64) {
	outputs := len(z)
	switch {
	case x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		for at, j := range indices {
			for k := range z {
				z[k] += values[at] * w[int(j)*outputs+k]
			}
		}
	case outputs == 1:
		z[0] += simd.Dot(x.Row(i), w)
	default:
		for j, v := range x.Row(i) {
			for k := range z {
				z[k] += v * w[j*outputs+k]
			}
		}
	}
}

// AddRowOuter adds xᵢ·aᵀ to W, which has len(a) columns.
func AddRowOuter(w []float64, x *table.Table, i int, a []float64) {
	outputs := len(a)
	switch {
	case x.Sparse != nil:
		indices, values := x.Sparse.Row(i)
		for at, j := range indices {
			for k := range a {
				w[int(j)*outputs+k] += values[at] * a[k]
			}
		}
	case outputs == 1:
		simd.Axpy(a[0], x.Row(i), w)
	default:
		for j, v := range x.Row(i) {
			for k := range a {
				w[j*outputs+k] += v * a[k]
			}
		}
	}
}
