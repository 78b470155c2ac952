package simd

// Op is a set of options for [Gemm]. Zero means C = A·B.
type Op uint8

const (
	TransA   Op = 1 << iota // a holds Aᵀ, k × m
	TransB                  // b holds Bᵀ, n × k
	Add                     // C += A·B
	Subtract                // C −= A·B
)

// Gemm multiplies the m × k matrix A by the k × n matrix B into the m × n matrix C.
// All are row-major, with rows lda, ldb and ldc elements apart.
func Gemm[T Float](op Op, m, n, k int, a []T, lda int, b []T, ldb int, c []T, ldc int) {
	if n == 0 {
		return
	}
	down, across := lda, 1
	if op&TransA != 0 {
		down, across = 1, lda
	}
	for i := range m {
		row := c[i*ldc:][:n]
		if op&(Add|Subtract) == 0 {
			clear(row)
		}
		for p := range k {
			s := a[i*down+p*across]
			if op&Subtract != 0 {
				s = -s
			}
			if op&TransB == 0 {
				Axpy(s, b[p*ldb:][:n], row)
				continue
			}
			for j := range row {
				row[j] += s * b[j*ldb+p]
			}
		}
	}
}
