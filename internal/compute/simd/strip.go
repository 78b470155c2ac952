package simd

import "golang.org/x/exp/constraints"

// isStrip reports whether a product is so small, and of such a width, that strip does it best.
func isStrip[T constraints.Float](m, n, k int) bool {
	bytes := n * sizeOf[T]()
	return bytes%32 == 0 && bytes <= 32*rowVectors && min(m, k) <= 8 && max(m, k) <= 32
}

func stripGo[T constraints.Float](rows, cols, depth int, a []T, down, across int, b []T, ldb int, c []T, ldc int) {
	panelGo(rows, cols, depth, a, down, across, b, ldb, c, ldc, false, false, false, false)
}
