package simd

// AddRows adds to z each value times the row of w that its index names. The rows are
// stride apart, and the indices ascend from 0 or more.
func AddRows(z, w []float64, stride int, values []float64, indices []int32) {
	if n := len(values); n > 0 {
		_ = w[int(indices[n-1])*stride+len(z)-1]
		addRows(z, w, stride, values, indices)
	}
}

// AddToRows is the reverse of AddRows: it adds each value times a to the row of w that its index names.
func AddToRows(a, w []float64, stride int, values []float64, indices []int32) {
	if n := len(values); n > 0 {
		_ = w[int(indices[n-1])*stride+len(a)-1]
		addToRows(a, w, stride, values, indices)
	}
}

func addRowsGo(z, w []float64, stride int, values []float64, indices []int32) {
	for at, v := range values {
		for k, w := range w[int(indices[at])*stride:][:len(z)] {
			z[k] += v * w
		}
	}
}

func addToRowsGo(a, w []float64, stride int, values []float64, indices []int32) {
	for at, v := range values {
		w := w[int(indices[at])*stride:][:len(a)]
		for k, a := range a {
			w[k] += v * a
		}
	}
}
