package simd

import "math"

// Gather sets row r of dst to (x[rows[r]] − center)·gain, for each r below count.
// It rounds only the result, and prefetches the rows that are listed after those.
func Gather[T Float](dst []T, ldd int, x []float64, ldx int, rows []int, count int, center, gain []float64) {
	n := len(gain)
	for r, i := range rows[:count] {
		_, _, _ = dst[r*ldd:][n-1], x[i*ldx:][n-1], center[n-1]
	}
	ahead := 1
	if n < 64 {
		ahead = 8
	}
	switch dst := any(dst).(type) {
	case []float32:
		gatherNarrow(dst, ldd, x, ldx, rows, count, ahead, center, gain)
	case []float64:
		gatherWide(dst, ldd, x, ldx, rows, count, ahead, center, gain)
	}
}

// AddMoments adds share times e, e² and |e| to first, second and absolute, where e is x − mean.
func AddMoments(x, mean []float64, share float64, first, second, absolute []float64) {
	n := len(x)
	addMoments(first[:n], second[:n], absolute[:n], x, mean[:n], share)
}

// ReLU replaces x with max(x, 0).
func ReLU[T Float](x []T) { relu(x) }

// Sigmoid replaces x with 1/(1 + e⁻ˣ), to within a few roundings of 1.
func Sigmoid[T Float](x []T) { sigmoid(x) }

// Tanh replaces x with tanh x, to within a few roundings of 1.
func Tanh[T Float](x []T) { tanh(x) }

// ReLUSlope multiplies d by the slope of ReLU where its value is y.
func ReLUSlope[T Float](d, y []T) { reluSlope(d, y[:len(d)]) }

// SigmoidSlope multiplies d by the slope of Sigmoid where its value is y.
func SigmoidSlope[T Float](d, y []T) { sigmoidSlope(d, y[:len(d)]) }

// TanhSlope multiplies d by the slope of Tanh where its value is y.
func TanhSlope[T Float](d, y []T) { tanhSlope(d, y[:len(d)]) }

func gatherNarrowGo(dst []float32, ldd int, x []float64, ldx int, rows []int, count, _ int, center, gain []float64) {
	gatherGo(dst, ldd, x, ldx, rows[:count], center, gain)
}

func gatherWideGo(dst []float64, ldd int, x []float64, ldx int, rows []int, count, _ int, center, gain []float64) {
	gatherGo(dst, ldd, x, ldx, rows[:count], center, gain)
}

func gatherGo[T Float](dst []T, ldd int, x []float64, ldx int, rows []int, center, gain []float64) {
	for r, i := range rows {
		for j, g := range gain {
			dst[r*ldd+j] = T((x[i*ldx+j] - center[j]) * g)
		}
	}
}

func addMomentsGo(first, second, absolute, x, mean []float64, share float64) {
	for j, v := range x {
		e := v - mean[j]
		first[j] += share * e
		second[j] += share * e * e
		absolute[j] += share * math.Abs(e)
	}
}

func reluGo[T Float](x []T) {
	for i, v := range x {
		x[i] = max(v, 0)
	}
}

func sigmoidGo[T Float](x []T) {
	for i, v := range x {
		x[i] = T(1 / (1 + math.Exp(min(-float64(v), 40))))
	}
}

func tanhGo[T Float](x []T) {
	for i, v := range x {
		x[i] = T(math.Tanh(float64(v)))
	}
}

func reluSlopeGo[T Float](d, y []T) {
	for i := range d {
		if !(y[i] > 0) {
			d[i] = 0
		}
	}
}

func sigmoidSlopeGo[T Float](d, y []T) {
	for i := range d {
		d[i] *= y[i] * (1 - y[i])
	}
}

func tanhSlopeGo[T Float](d, y []T) {
	for i := range d {
		d[i] *= 1 - y[i]*y[i]
	}
}
