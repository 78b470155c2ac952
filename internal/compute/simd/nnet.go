package simd

import (
	"math"
	"math/bits"
	"slices"

	"golang.org/x/exp/constraints"
)

// Gather sets row r of dst to (x[rows[r]] − center)·gain, for each r below count.
// It rounds only the result, and prefetches the rows that are listed after those.
func Gather[T constraints.Float](dst []T, ldd int, x []float64, ldx int, rows []int, count int, center, gain []float64) {
	GatherClipped(dst, ldd, x, ldx, rows, count, center, gain, math.Inf(1))
}

// GatherClipped is Gather with each result moved into [−limit, limit].
func GatherClipped[T constraints.Float](
	dst []T, ldd int, x []float64, ldx int, rows []int, count int, center, gain []float64, limit float64,
) {
	n, last := len(gain), 0
	for _, i := range rows[:count] {
		last = int(max(uint(last), uint(i)))
	}
	if count == 0 {
		return
	}
	_, _, _ = dst[(count-1)*ldd:][n-1], x[last*ldx:][n-1], center[n-1]
	ahead := max(1, 8>>bits.Len(uint(n)/256)) // some 8 kB
	gather(dst, ldd, x, ldx, rows, count, ahead, center, gain, limit)
}

// leastLog keeps what is made from a probability clear of subnormals. It agrees with gen/nnet.go.
const leastLog = -40

// Softmax sets a row of dst to its weight times the softmax of that row of z, for each
// weight. The logarithm of a row's divisor is its top + log(total). No probability is
// below exp(leastLog) of the largest.
func Softmax[T constraints.Float](dst, z []T, ld, classes int, weights, tops, totals []T) {
	if n := len(weights); n > 0 {
		_, _, _, _ = dst[(n-1)*ld:][classes-1], z[(n-1)*ld:][classes-1], tops[n-1], totals[n-1]
		softmax(dst, z, ld, classes, weights, tops, totals)
	}
}

// Activation names the function of a net's hidden units.
type Activation int

const (
	ReLU Activation = iota
	Tanh
	Sigmoid
)

// RowDots sets each element of dst to bias plus the dot product of x and a row of a.
func RowDots[T constraints.Float](dst, a []T, lda int, x []T, bias T) {
	if len(dst) > 0 {
		_ = a[(len(dst)-1)*lda:][len(x)-1]
		rowDots(dst, a, lda, x, bias)
	}
}

// Head takes rows of hidden units y through a single output and back. A row's residual
// holds its target on entry and RowDots less that on return, and its pull is multiplied by
// that. The row of d becomes the Slope of pull·beta. Beta holds a weight for each of so many
// units, then the bias, and is read up to the width of d: a multiple of a vector is fastest.
func Head[T constraints.Float](a Activation, d, y []T, ld, width, units int, beta, residuals, pulls []T) {
	if n := len(pulls); n > 0 {
		last := (n-1)*ld + max(width, units) - 1
		_, _, _, _ = d[last], y[last], beta[width-1], residuals[n-1]
		head(a, d, y, ld, width, beta[:units], beta[units], residuals, pulls)
	}
}

func gatherGo[T constraints.Float](
	dst []T, ldd int, x []float64, ldx int, rows []int, count, ahead int, center, gain []float64, limit float64,
) {
	for r, i := range rows[:count] {
		for j, g := range gain {
			dst[r*ldd+j] = T(min(max((x[i*ldx+j]-center[j])*g, -limit), limit))
		}
	}
}

// addMomentsGo adds share times e, e² and |e| to first, second and absolute, where e is x − mean.
func addMomentsGo(x, mean []float64, share float64, first, second, absolute []float64) {
	for j, v := range x {
		e := v - mean[j]
		first[j] += share * e
		second[j] += share * e * e
		absolute[j] += share * math.Abs(e)
	}
}

func softmaxGo[T constraints.Float](dst, z []T, ld, classes int, weights, tops, totals []T) {
	for r, weight := range weights {
		row, logits := dst[r*ld:][:classes], z[r*ld:][:classes]
		tops[r], totals[r] = slices.Max(logits), 0
		for k, v := range logits {
			row[k] = T(math.Exp(float64(max(v-tops[r], leastLog))))
			totals[r] += row[k]
		}
		scaleGo(weight/totals[r], row)
	}
}

// activateGo applies the function to x, with an error of a few roundings of 1.
func activateGo[T constraints.Float](kind Activation, x []T) {
	for i, v := range x {
		switch kind {
		case ReLU:
			x[i] = max(v, 0)
		case Tanh:
			x[i] = T(math.Tanh(float64(v)))
		case Sigmoid:
			x[i] = T(1 / (1 + math.Exp(min(-float64(v), -leastLog))))
		}
	}
}

// slopeGo multiplies d by the slope of the function where its value is y.
func slopeGo[T constraints.Float](kind Activation, d, y []T) {
	for i := range d {
		switch v := y[i]; {
		case kind == Tanh:
			d[i] *= 1 - v*v
		case kind == Sigmoid:
			d[i] *= v * (1 - v)
		case !(v > 0):
			d[i] = 0
		}
	}
}

func rowDotsGo[T constraints.Float](dst, a []T, lda int, x []T, bias T) {
	for r := range dst {
		dst[r] = dotGo(x, a[r*lda:][:len(x)]) + bias
	}
}

func headGo[T constraints.Float](kind Activation, d, y []T, ld, width int, beta []T, bias T, residuals, pulls []T) {
	for r := range pulls {
		row, units := d[r*ld:][:width], y[r*ld:]
		residuals[r] = dotGo(beta, units[:len(beta)]) + bias - residuals[r]
		pulls[r] *= residuals[r]
		copy(row, beta[:width])
		scaleGo(pulls[r], row)
		slopeGo(kind, row, units)
	}
}
