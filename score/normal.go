package score

import "math"

// CRPS returns the mean continuous ranked probability score of normal
// predictions (Gneiting and Raftery, 2007). Lower is better; with no variance it
// is the MAE. The variance must be that of a new observation, noise included.
func CRPS(y, mean, variance []float64) float64 {
	return average(y, func(i int) float64 {
		e, sd := y[i]-mean[i], math.Sqrt(variance[i])
		if sd == 0 {
			return math.Abs(e)
		}
		z := e / sd
		return e*math.Erf(z/math.Sqrt2) + sd*(math.Sqrt2*math.Exp(-z*z/2)-1)/math.SqrtPi
	}, mean, variance)
}

// Interval returns the mean interval score of normal predictions at a level such
// as 0.95: the interval's width, plus 2/(1 − level) times any miss. Lower is better.
func Interval(y, mean, variance []float64, level float64) float64 {
	z := quantile(level)
	return average(y, func(i int) float64 {
		half := z * math.Sqrt(variance[i])
		return 2*half + 2/(1-level)*max(math.Abs(y[i]-mean[i])-half, 0)
	}, mean, variance)
}

// Coverage returns the share of y inside the intervals of normal predictions at
// a level such as 0.95.
func Coverage(y, mean, variance []float64, level float64) float64 {
	z := quantile(level)
	return average(y, func(i int) float64 {
		miss := math.Abs(y[i]-mean[i]) - z*math.Sqrt(variance[i])
		if math.IsNaN(miss) {
			return miss
		}
		return indicator(miss <= 0)
	}, mean, variance)
}

// quantile returns the z for which ±z holds that share of a standard normal.
func quantile(level float64) float64 {
	if !(0 < level && level < 1) {
		return math.NaN()
	}
	return math.Sqrt2 * math.Erfinv(level)
}
