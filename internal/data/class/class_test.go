package class_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/data/class"
)

func TestIndexAgreesWithASearch(t *testing.T) {
	for _, classes := range [][]float64{nil, {0, 1, 2}, {-1, 1}, {1, 1.5, 2, 3}, {-1e308, 1e308}} {
		for _, label := range []float64{-1e308, -1, 0, 0.5, 1, 1.5, 2, 3, 4, 1e308, math.Inf(1), math.NaN()} {
			k, found := class.Index(classes, label)
			if want, is := slices.BinarySearch(classes, label); k != want || found != is {
				t.Errorf("%v among %v is at %d, %v; want %d, %v", label, classes, k, found, want, is)
			}
		}
	}
	if i := class.FirstUnknown([]float64{2, 5}, []float64{5, 2, 3, 4}); i != 2 {
		t.Errorf("the first unknown label is at %d, want 2", i)
	}
}

func TestScoresBecomePredictions(t *testing.T) {
	for _, c := range []struct {
		classes, scores, probabilities []float64
		best                           float64
	}{
		{[]float64{3, 7}, []float64{math.Log(3)}, []float64{0.25, 0.75}, 7},
		{[]float64{3, 7}, []float64{0}, []float64{0.5, 0.5}, 3},
		{[]float64{3, 7}, []float64{math.Log(4), 0}, []float64{0.8, 0.2}, 3},
		{[]float64{3, 7, 9}, []float64{-1000, 1000, 1000}, []float64{0, 0.5, 0.5}, 7},
	} {
		if best := class.Best(c.classes, c.scores); best != c.best {
			t.Errorf("the scores %v give the class %v, want %v", c.scores, best, c.best)
		}
		p := slices.Repeat([]float64{math.NaN()}, len(c.classes))
		end := p[len(p)-len(c.scores):]
		copy(end, c.scores)
		class.Probabilities(p, end)
		if !floats.EqualApprox(p, c.probabilities, 1e-15) {
			t.Errorf("the scores %v give the probabilities %v, want %v", c.scores, p, c.probabilities)
		}
	}
}
