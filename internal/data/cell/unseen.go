package cell

import "math"

// Trained returns k, the index of a level, or -1 if the counts show that no training row had it.
func Trained(k int, counts []int) int {
	if 0 <= k && k < len(counts) && counts[k] == 0 {
		return -1
	}
	return k
}

// AverageLevel returns the indicators of an unseen level: each level's share of the rows that were counted. A linear model
// then gives it the mean effect, whichever level has no coefficient. A count past those of the levels is the reference's.
func AverageLevel(counts []int, levels int) (shares []Entry) {
	const (
		mostExact = 256 // levels, which is as many as a dense X has room for anyway
		drawn     = 32  // rows, evenly spaced by level, stand for more: X stays sparse, and an error's variance grows by about 3%
	)
	total := 0
	for _, count := range counts {
		total += count
	}
	parts := total
	if levels > mostExact {
		parts = drawn
	}
	rows, given := 0, 0.0
	for k, count := range counts[:min(levels, len(counts))] {
		if count <= 0 || total <= 0 {
			continue
		}
		rows += count
		if due := math.Round(float64(rows) / float64(total) * float64(parts)); due > given {
			shares, given = append(shares, Entry{k, (due - given) / float64(parts)}), due
		}
	}
	return shares
}
