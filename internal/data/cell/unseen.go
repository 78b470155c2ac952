package cell

import (
	"cmp"
	"math"
	"slices"
)

// Trained returns k, the index of a level, or -1 if the counts show that no training row had it.
func Trained(k int, counts []int) int {
	if 0 <= k && k < len(counts) && counts[k] == 0 {
		return -1
	}
	return k
}

const (
	mostExact = 256 // levels, which is as many as a dense X has room for anyway
	drawn     = 32  // rows stand in for those of more levels, so that X stays sparse
)

// AverageLevel returns the indicators of an unseen level: each level's share of the rows that were counted, or a stand-in
// for those if they are many. A count past those of the levels is the reference's. The lists must not change afterwards.
func AverageLevel(levels []string, counts []int, reference string) []Entry {
	if len(counts) == 0 {
		return nil
	}
	type key struct {
		levels    int
		reference string
	}
	return shared(counts, key{len(levels), reference}, func(counts []int, _ key) (indicators []Entry) {
		all := shares(counts, len(levels)+1)
		if len(levels) > mostExact {
			thin(all, append(slices.Clip(levels), reference))
		}
		for k, share := range all[:len(levels)] {
			if share > 0 {
				indicators = append(indicators, Entry{k, share})
			}
		}
		return indicators
	})
}

// shares returns those of the first levels in all the counts.
func shares(counts []int, levels int) []float64 {
	total, shares := 0, make([]float64, levels)
	for _, count := range counts {
		total += count
	}
	for k := 0; k < min(levels, len(counts)) && total > 0; k++ {
		shares[k] = float64(counts[k]) / float64(total)
	}
	return shares
}

// thin keeps the large shares, and gives the sum of the others to the levels of a few rows, evenly spaced by
// their share and name. So it matters not which is the reference, and a stand-in is never one level's indicator.
func thin(shares []float64, names []string) {
	var rare []int
	var total float64
	for k, share := range shares {
		if share < 1.0/drawn {
			rare = append(rare, k)
		}
	}
	slices.SortFunc(rare, func(a, b int) int { return cmp.Or(cmp.Compare(shares[a], shares[b]), cmp.Compare(names[a], names[b])) })
	for _, k := range rare {
		total += shares[k]
	}
	var sum, given float64
	for i := 0; i < len(rare) && total > 0; i++ {
		sum += shares[rare[i]]
		due := math.Round(sum / total * drawn)
		shares[rare[i]], given = (due-given)/drawn*total, due
	}
}
