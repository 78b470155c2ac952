// Package dense is the linear algebra that the solvers share: Cholesky factors,
// the quadratic subproblem of a Newton step, and BFGS.
package dense

// A Matrix is square and symmetric, and stored whole by rows.
type Matrix struct {
	N    int
	Data []float64
}

// NewMatrix returns an n×n Matrix of zeros.
func NewMatrix(n int) Matrix { return Matrix{n, make([]float64, n*n)} }

// Row returns row i, in the matrix's own memory.
func (m Matrix) Row(i int) []float64 { return m.Data[i*m.N:][:m.N] }

// Sequence returns the indices 0, 1, …, n−1.
func Sequence[I int | int32](n int) []I {
	s := make([]I, n)
	for i := range s {
		s[i] = I(i)
	}
	return s
}
