// Package score measures predictions against the truth.
//
// Every score takes the true values first. Like gonum's stat package, it panics if
// the lengths differ, and returns NaN for no rows. Each is also a method of [Weighted]:
//
//	score.RMSE(test.Y, predicted)
//	score.Weighted(test.Weights).RMSE(test.Y, predicted)
package score

import (
	"fmt"
	"iter"
)

// Weighted holds a weight for each row, or is nil for equal weights. A weight of 2 equals
// a repeated row, and one of 0 an absent row. Its methods panic if a weight is negative or NaN.
type Weighted []float64

var unweighted Weighted

// rows yields each row of y that counts, with its weight, after checking that the other slices are as long.
func (w Weighted) rows(y []float64, others ...[]float64) iter.Seq2[int, float64] {
	for _, other := range others {
		if len(other) != len(y) {
			panic(fmt.Sprintf("score: %d predictions for %d true values", len(other), len(y)))
		}
	}
	if w != nil && len(w) != len(y) {
		panic(fmt.Sprintf("score: %d weights for %d true values", len(w), len(y)))
	}
	return func(yield func(int, float64) bool) {
		for i := range y {
			weight := w.at(i)
			if !(weight >= 0) {
				panic(fmt.Sprintf("score: row %d (counted from 0) has the weight %v", i, weight))
			}
			if weight > 0 && !yield(i, weight) {
				return
			}
		}
	}
}

func (w Weighted) at(i int) float64 {
	if w == nil {
		return 1
	}
	return w[i]
}

// mean returns the weighted mean of term over the rows.
func (w Weighted) mean(y []float64, term func(i int) float64, others ...[]float64) float64 {
	var sum, total float64
	for i, weight := range w.rows(y, others...) {
		sum += weight * term(i)
		total += weight
	}
	return sum / total
}

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
