package score

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// Accuracy returns the share of labels that were predicted right.
func Accuracy(y, predicted []float64) float64 { return unweighted.Accuracy(y, predicted) }

// Accuracy is [Accuracy] with weights.
func (w Weighted) Accuracy(y, predicted []float64) float64 {
	return w.mean(y, func(i int) float64 { return indicator(y[i] == predicted[i]) }, predicted)
}

// Precision returns the share of the rows predicted as the class that are of it, or NaN if there are none.
func Precision(y, predicted []float64, class float64) float64 {
	return unweighted.Precision(y, predicted, class)
}

// Precision is [Precision] with weights.
func (w Weighted) Precision(y, predicted []float64, class float64) float64 {
	t := w.tallies(y, predicted)[class]
	return t.right / t.predicted
}

// Recall returns the share of the class's rows that were predicted as it, or NaN if it has none.
func Recall(y, predicted []float64, class float64) float64 {
	return unweighted.Recall(y, predicted, class)
}

// Recall is [Recall] with weights.
func (w Weighted) Recall(y, predicted []float64, class float64) float64 {
	t := w.tallies(y, predicted)[class]
	return t.right / t.actual
}

// F1 returns the harmonic mean of the class's precision and recall. It is 0 if none of its rows was found.
func F1(y, predicted []float64, class float64) float64 { return unweighted.F1(y, predicted, class) }

// F1 is [F1] with weights.
func (w Weighted) F1(y, predicted []float64, class float64) float64 {
	return w.tallies(y, predicted)[class].f1()
}

// MacroF1 returns the mean F1 of the classes that occur in y or predicted.
func MacroF1(y, predicted []float64) float64 { return unweighted.MacroF1(y, predicted) }

// MacroF1 is [MacroF1] with weights.
func (w Weighted) MacroF1(y, predicted []float64) float64 {
	tallies, sum := w.tallies(y, predicted), 0.0
	for _, class := range slices.Sorted(maps.Keys(tallies)) { // in one order, for the same bits
		sum += tallies[class].f1()
	}
	return sum / float64(len(tallies))
}

// A tally is the weight of the rows that are of a class, that are predicted as it, and both.
type tally struct{ actual, predicted, right float64 }

func (t tally) f1() float64 { return 2 * t.right / (t.actual + t.predicted) }

func (w Weighted) tallies(y, predicted []float64) map[float64]tally {
	tallies := map[float64]tally{}
	for i, weight := range w.rows(y, predicted) {
		t := tallies[y[i]]
		t.actual += weight
		t.right += weight * indicator(y[i] == predicted[i])
		tallies[y[i]] = t

		t = tallies[predicted[i]]
		t.predicted += weight
		tallies[predicted[i]] = t
	}
	return tallies
}

// LogLoss returns the mean of −log p, where p is the probability given to the
// true label. probabilities has one row for each label, and one column for each
// of classes. A label that is not among them has probability 0.
func LogLoss(y []float64, probabilities mat.Matrix, classes []float64) float64 {
	return unweighted.LogLoss(y, probabilities, classes)
}

// LogLoss is [LogLoss] with weights.
func (w Weighted) LogLoss(y []float64, probabilities mat.Matrix, classes []float64) float64 {
	checkShape(y, probabilities, classes)
	return w.mean(y, func(i int) float64 {
		k := slices.Index(classes, y[i])
		if k < 0 {
			return math.Inf(1)
		}
		return -math.Log(probabilities.At(i, k))
	})
}

// Brier returns the mean squared error of the probabilities, which are as for [LogLoss].
// With two classes that is the error of either; with more, it is summed over them.
func Brier(y []float64, probabilities mat.Matrix, classes []float64) float64 {
	return unweighted.Brier(y, probabilities, classes)
}

// Brier is [Brier] with weights.
func (w Weighted) Brier(y []float64, probabilities mat.Matrix, classes []float64) float64 {
	checkShape(y, probabilities, classes)
	summed := w.mean(y, func(i int) float64 {
		sum := indicator(!slices.Contains(classes, y[i]))
		for k, class := range classes {
			sum += square(probabilities.At(i, k) - indicator(y[i] == class))
		}
		return sum
	})
	if len(classes) == 2 {
		return summed / 2
	}
	return summed
}

func checkShape(y []float64, probabilities mat.Matrix, classes []float64) {
	if rows, cols := probabilities.Dims(); rows != len(y) || cols != len(classes) {
		panic(fmt.Sprintf("score: %d × %d probabilities for %d labels of %d classes", rows, cols, len(y), len(classes)))
	}
}
