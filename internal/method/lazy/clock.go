package lazy

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
)

// A clock sums up the steps since a Vector last settled, for the coordinates
// that share one L2.
type clock struct {
	l2            float64
	scale         float64 // Π (1 − η·L2)
	level, before float64 // Σ η/scale, with and without the latest step

	// Step s adds cₛ·soft(z, L1·levelₛ) to the average, before the factor keep.
	share, levied float64 // Σ cₛ and Σ cₛ·levelₛ
	// With both L1 and an average, each step's level and those two sums.
	levels, shares, levies []float64
}

// record notes the step that is about to be taken in the history.
func (c *clock) record(share float64) {
	c.levied += share * c.level
	c.levels, c.shares, c.levies = append(c.levels, c.level), append(c.shares, c.share), append(c.levies, c.levied)
}

func (c *clock) reset() {
	*c = clock{l2: c.l2, scale: 1, levels: c.levels[:0], shares: c.shares[:0], levies: c.levies[:0]}
}

// past returns Σ cₛ·soft(z, l1·levelₛ) over the steps so far.
func (c *clock) past(z, l1 float64) float64 {
	size, share, levied := math.Abs(z), c.share, c.levied
	if size < l1*c.before {
		if z == 0 {
			return 0
		}
		alive, _ := slices.BinarySearch(c.levels, size/l1)
		if alive == 0 {
			return 0
		}
		share, levied = c.shares[alive-1], c.levies[alive-1]
	}
	return math.Copysign(1, z) * (size*share - l1*levied)
}

func (c *clock) state() loop.State {
	return loop.State{
		"scale": &c.scale, "level": &c.level, "before": &c.before, "share": &c.share, "levied": &c.levied,
		"levels": &c.levels, "shares": &c.shares, "levies": &c.levies,
	}
}

// unsoft returns a z for which soft(z, threshold) is x.
func unsoft(x, threshold float64) float64 {
	if x == 0 {
		return 0
	}
	return x + math.Copysign(threshold, x)
}
