package score

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/summary"
)

// A Confusion counts the rows by their true and their predicted class.
type Confusion struct {
	Labels []string // the classes, in ascending order of their values
	Counts [][]int  // Counts[i][j] rows of class i were predicted as class j
	// Weights, if the rows have them, holds their sums, which are shown in place of the counts.
	Weights [][]float64
}

// NewConfusion returns the table of the classes that occur in y or predicted.
// label names a class, as a Schema's Label method does; nil prints its number.
func NewConfusion(y, predicted []float64, label func(class float64) string) Confusion {
	return unweighted.Confusion(y, predicted, label)
}

// Confusion is [NewConfusion] with weights.
func (w Weighted) Confusion(y, predicted []float64, label func(class float64) string) Confusion {
	if label == nil {
		label = func(class float64) string { return strconv.FormatFloat(class, 'f', -1, 64) }
	}
	seen := map[float64]bool{}
	for i := range w.rows(y, predicted) {
		seen[y[i]], seen[predicted[i]] = true, true
	}
	classes := slices.Sorted(maps.Keys(seen))
	var c Confusion
	for _, value := range classes {
		c.Labels = append(c.Labels, label(value))
		c.Counts = append(c.Counts, make([]int, len(classes)))
		if w != nil {
			c.Weights = append(c.Weights, make([]float64, len(classes)))
		}
	}
	for i, weight := range w.rows(y) {
		row, _ := class.Index(classes, y[i])
		col, _ := class.Index(classes, predicted[i])
		c.Counts[row][col]++
		if w != nil {
			c.Weights[row][col] += weight
		}
	}
	return c
}

// String returns the table with a row for each true class.
func (c Confusion) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 0, ' ', tabwriter.AlignRight)
	fmt.Fprint(w, "true \\ predicted\t")
	for _, label := range c.Labels {
		fmt.Fprintf(w, "  %s\t", summary.Printable(label))
	}
	for i, counts := range c.Counts {
		fmt.Fprintf(w, "\n%s\t", summary.Printable(c.Labels[i]))
		for j, count := range counts {
			if c.Weights != nil {
				fmt.Fprintf(w, "  %.6g\t", c.Weights[i][j])
			} else {
				fmt.Fprintf(w, "  %d\t", count)
			}
		}
	}
	fmt.Fprintln(w)
	w.Flush()
	return strings.TrimSuffix(text.String(), "\n")
}
