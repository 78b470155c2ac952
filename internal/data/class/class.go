// Package class relates a classifier's labels to its outputs. Classes are always
// distinct and ascending. A classifier gives a score to each, or to the second of
// two, and then the first scores 0.
package class

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/exp/constraints"
)

// Index returns the place of label among the classes, or else where it would go.
func Index(classes []float64, label float64) (k int, found bool) {
	if len(classes) > 0 { // labels usually count up, and a search would mispredict its branches
		if k := label - classes[0]; k >= 0 && k < float64(len(classes)) && classes[int(k)] == label {
			return int(k), true
		}
	}
	return slices.BinarySearch(classes, label)
}

// FirstUnknown returns the index of the first label that is none of the classes, or -1.
func FirstUnknown(classes, labels []float64) int {
	return slices.IndexFunc(labels, func(label float64) bool {
		_, found := Index(classes, label)
		return !found
	})
}

// Best returns the class with the highest score, or the first of those that tie.
func Best[T constraints.Float](classes []float64, scores []T) float64 {
	if len(scores) < len(classes) && scores[0] > 0 {
		return classes[1]
	}
	best := 0
	for k, score := range scores {
		if score > scores[best] {
			best = k
		}
	}
	return classes[best]
}

// Decide returns the second of two classes if its score reaches the threshold, and otherwise the first.
func Decide(classes []float64, score, threshold float64) float64 {
	if score >= threshold {
		return classes[1]
	}
	return classes[0]
}

// CheckThreshold refuses a model's threshold, on a probability or on any score, if it is set and can decide nothing.
func CheckThreshold(threshold float64, classes []float64, probability bool) error {
	switch {
	case threshold == 0:
	case len(classes) != 2:
		return fmt.Errorf("sgd: a Threshold decides between two classes, but the model has %d", len(classes))
	case probability && !(threshold > 0 && threshold <= 1):
		return fmt.Errorf("sgd: the model's Threshold is %v; it must be a probability, from 0 to 1", threshold)
	case math.IsNaN(threshold):
		return errors.New("sgd: the model's Threshold is NaN")
	}
	return nil
}

// Probabilities sets dst to the probability of each class. The scores may be the end of dst.
func Probabilities(dst, scores []float64) {
	first := len(dst) - len(scores)
	copy(dst[first:], scores)
	clear(dst[:first])
	Softmax(dst)
}

// Softmax replaces z with probabilities, and returns log Σ exp z.
func Softmax(z []float64) float64 {
	top, sum := slices.Max(z), 0.0
	for k := range z {
		z[k] = math.Exp(z[k] - top)
		sum += z[k]
	}
	for k := range z {
		z[k] /= sum
	}
	return top + math.Log(sum)
}

// Whole returns the values of y in ascending order, or nil unless they are whole and few enough to be labels.
func Whole(y []float64) (labels []float64) {
	const most = 1000
	for _, label := range y {
		k, found := slices.BinarySearch(labels, label)
		if found {
			continue
		}
		if label != math.Trunc(label) || len(labels) == most {
			return nil
		}
		labels = slices.Insert(labels, k, label)
	}
	return labels
}
