// Package score measures predictions against the truth.
//
// Every function takes the true values first. Like gonum's stat package, it
// panics if the lengths differ, and returns NaN for no rows.
package score

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Accuracy returns the share of labels that were predicted right.
func Accuracy(y, predicted []float64) float64 {
	return average(y, func(i int) float64 { return indicator(y[i] == predicted[i]) }, predicted)
}

// RMSE returns the root of the mean squared error.
func RMSE(y, predicted []float64) float64 {
	checkLengths(y, predicted)
	return floats.Distance(y, predicted, 2) / math.Sqrt(float64(len(y)))
}

// MAE returns the mean absolute error.
func MAE(y, predicted []float64) float64 {
	return average(y, func(i int) float64 { return math.Abs(y[i] - predicted[i]) }, predicted)
}

// LogLoss returns the mean of −log p, where p is the probability given to the
// true label. probabilities has one row for each label, and one column for each
// of classes. A label that is not among them has probability 0.
func LogLoss(y []float64, probabilities mat.Matrix, classes []float64) float64 {
	if rows, cols := probabilities.Dims(); rows != len(y) || cols != len(classes) {
		panic(fmt.Sprintf("score: %d × %d probabilities for %d labels of %d classes", rows, cols, len(y), len(classes)))
	}
	return average(y, func(i int) float64 {
		k := slices.Index(classes, y[i])
		if k < 0 {
			return math.Inf(1)
		}
		return -math.Log(probabilities.At(i, k))
	})
}

// AUC returns the area under the ROC curve: the chance that a row with the
// larger of two labels scores higher than a row with the smaller. Ties count
// half. It is NaN unless y has exactly two labels and no score is NaN.
func AUC(y, scores []float64) float64 {
	checkLengths(y, scores)
	if len(y) == 0 || floats.HasNaN(scores) {
		return math.NaN()
	}
	var negatives, positives []float64
	low, high := slices.Min(y), slices.Max(y)
	for i, label := range y {
		switch label {
		case low:
			negatives = append(negatives, scores[i])
		case high:
			positives = append(positives, scores[i])
		default:
			return math.NaN()
		}
	}
	slices.Sort(negatives)
	slices.Sort(positives)
	wins, below, notAbove := 0.0, 0, 0
	for _, s := range positives {
		for below < len(negatives) && negatives[below] < s {
			below++
		}
		for notAbove < len(negatives) && negatives[notAbove] <= s {
			notAbove++
		}
		wins += float64(below+notAbove) / 2
	}
	return wins / (float64(len(positives)) * float64(len(negatives)))
}

// average returns the mean of term over the rows of y, after checking that the
// other slices are as long.
func average(y []float64, term func(i int) float64, others ...[]float64) float64 {
	checkLengths(y, others...)
	sum := 0.0
	for i := range y {
		sum += term(i)
	}
	return sum / float64(len(y))
}

func checkLengths(y []float64, others ...[]float64) {
	for _, other := range others {
		if len(other) != len(y) {
			panic(fmt.Sprintf("score: %d predictions for %d true values", len(other), len(y)))
		}
	}
}

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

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
