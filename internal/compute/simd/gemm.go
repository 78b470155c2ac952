package simd

import "golang.org/x/exp/constraints"

// Op is a set of options for [Gemm]. Zero means C = A·B.
type Op uint8

const (
	TransA   Op = 1 << iota // a holds Aᵀ, k × m
	TransB                  // b holds Bᵀ, n × k
	Add                     // C += A·B
	Subtract                // C −= A·B
)

const (
	// These agree with gen/gemm.go.
	tileRows   = 6
	rowVectors = 8   // the width of a panel of one row
	maxDepth   = 256 // of a packed panel

	portableWidth = 256       // of panelGo's panels
	blockBytes    = 192 << 10 // of A, which stays in the second-level cache
	farBytes      = 16 << 10  // a strip of B that spans more crowds the first-level cache
)

// Gemm multiplies the m × k matrix A by the k × n matrix B into the m × n matrix C.
// All are row-major, with rows lda, ldb and ldc elements apart. It uses one thread and allocates nothing.
//
// Each element of C takes its k terms one by one, in order. So its bits stay the same when callers
// split m or n among threads, or k among calls that add.
func Gemm[T constraints.Float](op Op, m, n, k int, a []T, lda int, b []T, ldb int, c []T, ldc int) {
	add, negate, transpose := op&(Add|Subtract) != 0, op&Subtract != 0, op&TransB != 0
	if m <= 0 || n <= 0 {
		return
	}
	if k <= 0 {
		for i := 0; i < m && !add; i++ {
			clear(c[i*ldc:][:n])
		}
		return
	}
	aDown, aAcross := strides(lda, op&TransA != 0)
	bDown, bAcross := strides(ldb, transpose)
	if lda|ldb|ldc < 0 || (m-1)*aDown+(k-1)*aAcross >= len(a) || (k-1)*bDown+(n-1)*bAcross >= len(b) || (m-1)*ldc+n > len(c) {
		panic("simd: matrix larger than its slice")
	}
	if op&^TransA == 0 && isStrip[T](m, n, k) {
		strip(m, n, k, a, aDown, aAcross, b, ldb, c, ldc)
		return
	}

	lanes, width := 32/sizeOf[T](), 64/sizeOf[T]()
	switch active {
	case portable:
		lanes, width = n, portableWidth
	case avx512:
		lanes, width = 2*lanes, 4*width
	}
	depth, height := k, m
	limit := maxDepth
	if op&TransA != 0 {
		limit /= 2 // a tile then reads a cache line of A for each term
	}
	if k > limit {
		depth = evenly(k, limit, 8)
	}
	if m*depth*sizeOf[T]() > blockBytes {
		height = evenly(m, blockBytes/sizeOf[T]()/depth, tileRows)
	}
	// Packing pays where several tiles read a strip whose rows lie far apart.
	pack := transpose || negate || m > 2*tileRows && depth*ldb*sizeOf[T]() > farBytes && ldb > width

	for p := 0; p < k; p += depth {
		for i := 0; i < m; i += height {
			for j, cols := 0, 0; j < n; j += cols {
				cols = min(width, n-j)
				if m == 1 && !pack && n-j >= rowVectors*lanes {
					cols = rowVectors * lanes
				}
				panel(min(height, m-i), cols, min(depth, k-p), a[i*aDown+p*aAcross:], aDown, aAcross,
					b[p*bDown+j*bAcross:], ldb, c[i*ldc+j:], ldc, add || p > 0, negate, transpose, pack)
			}
		}
	}
}

// strides returns the distances to the next row and to the next column.
func strides(ld int, transposed bool) (down, across int) {
	if transposed {
		return 1, ld
	}
	return ld, 1
}

// evenly returns the size, a multiple of unit, that cuts n into near-equal pieces of about limit or less.
func evenly(n, limit, unit int) int {
	pieces := (n + limit - 1) / limit
	return (n + pieces*unit - 1) / (pieces * unit) * unit
}

func panelGo[T constraints.Float](rows, cols, depth int, a []T, down, across int, b []T, ldb int, c []T, ldc int,
	add, negate, transpose, pack bool,
) {
	const band = 16 // rows of C that share one reading of B
	var gathered [portableWidth]T
	sign := T(1)
	if negate {
		sign = -1
	}
	for i := 0; i < rows && !add; i++ {
		clear(c[i*ldc:][:cols])
	}
	for top := 0; top < rows; top += band {
		for p := range depth {
			for j := 0; j < cols && transpose; j++ {
				gathered[j] = b[j*ldb+p]
			}
			for i := top; i < min(top+band, rows); i++ {
				x, row := sign*a[i*down+p*across], c[i*ldc:][:cols]
				if !transpose {
					axpyGo(x, b[p*ldb:][:cols], row)
					continue
				}
				for j, y := range gathered[:cols] { // gonum would move it to the heap
					row[j] += x * y
				}
			}
		}
	}
}

// isStrip reports whether a product is so small, and of such a width, that strip does it best.
func isStrip[T constraints.Float](m, n, k int) bool {
	const short, long = 8, 32 // the sides of A, beyond which panel repays its setting up
	bytes := n * sizeOf[T]()
	return bytes%32 == 0 && bytes <= 32*rowVectors && min(m, k) <= short && max(m, k) <= long
}

func stripGo[T constraints.Float](rows, cols, depth int, a []T, down, across int, b []T, ldb int, c []T, ldc int) {
	panelGo(rows, cols, depth, a, down, across, b, ldb, c, ldc, false, false, false, false)
}
