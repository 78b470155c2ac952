package simd

import "golang.org/x/exp/constraints"

// isStrip reports whether a product is so small, and of such a width, that strip does it best.
func isStrip[T constraints.Float](m, n, k int) bool {
	const short, long = 8, 32 // the sides of A, beyond which panel repays its setting up
	bytes := n * sizeOf[T]()
	return bytes%32 == 0 && bytes <= 32*rowVectors && min(m, k) <= short && max(m, k) <= long
}

func stripGo[T constraints.Float](rows, cols, depth int, a []T, down, across int, b []T, ldb int, c []T, ldc int) {
	panelGo(rows, cols, depth, a, down, across, b, ldb, c, ldc, false, false, false, false)
}
