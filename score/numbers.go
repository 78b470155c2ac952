package score

import (
	"math"

	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/loss"
)

// RMSE returns the root of the mean squared error.
func RMSE(y, predicted []float64) float64 { return unweighted.RMSE(y, predicted) }

// RMSE is [RMSE] with weights.
func (w Weighted) RMSE(y, predicted []float64) float64 {
	return w.rootMeanSquare(y, func(i int) float64 { return y[i] - predicted[i] }, predicted)
}

// rootMeanSquare divides the terms by the largest, so that their squares do not overflow.
func (w Weighted) rootMeanSquare(y []float64, term func(i int) float64, others ...[]float64) float64 {
	largest := math.SmallestNonzeroFloat64
	for i := range w.rows(y, others...) {
		largest = max(largest, math.Abs(term(i)))
	}
	if math.IsInf(largest, 1) {
		return largest
	}
	return largest * math.Sqrt(w.mean(y, func(i int) float64 { return square(term(i) / largest) }))
}

func square(x float64) float64 { return x * x }

// MAE returns the mean absolute error.
func MAE(y, predicted []float64) float64 { return unweighted.MAE(y, predicted) }

// MAE is [MAE] with weights.
func (w Weighted) MAE(y, predicted []float64) float64 {
	return w.mean(y, func(i int) float64 { return math.Abs(y[i] - predicted[i]) }, predicted)
}

// R2 returns the share of y's variance that the predictions explain. It is
// negative if they are worse than y's mean, and NaN if y is constant.
func R2(y, predicted []float64) float64 { return unweighted.R2(y, predicted) }

// R2 is [R2] with weights.
func (w Weighted) R2(y, predicted []float64) float64 {
	var origin float64 // one of y, from which a constant's differences are exactly zero
	for i := range w.rows(y, predicted) {
		origin = y[i]
		break
	}
	mean := w.mean(y, func(i int) float64 { return y[i] - origin })
	spread := w.rootMeanSquare(y, func(i int) float64 { return y[i] - origin - mean })
	if spread == 0 {
		return math.NaN()
	}
	return 1 - square(w.RMSE(y, predicted)/spread)
}

// Deviance returns the mean deviance: twice the loss, above that of a perfect prediction. Under a log
// link, predicted holds the means, as a model predicts them. A classifier's loss takes the labels
// 0 and 1 or −1 and +1, and the probability of 1 or, if its link is not the logit, the margin.
//
// It is NaN if the loss does not take y, is not valid, or has no known least value; see [loss.Traits].
func Deviance(y, predicted []float64, l loss.Loss) float64 {
	return unweighted.Deviance(y, predicted, l)
}

// Deviance is [Deviance] with weights.
func (w Weighted) Deviance(y, predicted []float64, l loss.Loss) float64 {
	described, ok := l.(loss.Described)
	checked, err := linear.NewLoss(l, ok && described.Traits().Targets == loss.Labels)
	if err != nil {
		return math.NaN()
	}
	return w.mean(y, func(i int) float64 { return deviance(l, checked.Known(), y[i], predicted[i]) }, predicted)
}

func deviance(l loss.Loss, traits *loss.Traits, y, predicted float64) float64 {
	switch {
	case traits.Targets == loss.Labels && y == 0:
		y = -1
	case traits.Targets == loss.Labels && math.Abs(y) != 1,
		traits.Targets == loss.NonNegativeReals && y < 0,
		traits.Targets == loss.PositiveReals && y <= 0:
		return math.NaN()
	}
	z := predicted
	switch traits.Link {
	case loss.Log:
		if y == 0 && predicted == 0 {
			return 0 // the limit, where the loss would take 0·∞
		}
		z = math.Log(predicted)
	case loss.Logit:
		z = math.Log(predicted / (1 - predicted))
	}
	return 2 * (l.Value(z, y) - traits.Least(y))
}

// CRPS returns the mean continuous ranked probability score of normal
// predictions (Gneiting and Raftery, 2007). Lower is better; with no variance it
// is the MAE. The variance must be that of a new observation, noise included.
func CRPS(y, mean, variance []float64) float64 { return unweighted.CRPS(y, mean, variance) }

// CRPS is [CRPS] with weights.
func (w Weighted) CRPS(y, mean, variance []float64) float64 {
	return w.mean(y, func(i int) float64 {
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
	return unweighted.Interval(y, mean, variance, level)
}

// Interval is [Interval] with weights.
func (w Weighted) Interval(y, mean, variance []float64, level float64) float64 {
	z := quantile(level)
	return w.mean(y, func(i int) float64 {
		half := z * math.Sqrt(variance[i])
		return 2*half + 2/(1-level)*max(math.Abs(y[i]-mean[i])-half, 0)
	}, mean, variance)
}

// Coverage returns the share of y inside the intervals of normal predictions at
// a level such as 0.95.
func Coverage(y, mean, variance []float64, level float64) float64 {
	return unweighted.Coverage(y, mean, variance, level)
}

// Coverage is [Coverage] with weights.
func (w Weighted) Coverage(y, mean, variance []float64, level float64) float64 {
	z := quantile(level)
	return w.mean(y, func(i int) float64 {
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
