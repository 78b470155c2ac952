package dense

import (
	"context"
	"math"
	"slices"
)

// Refactorize makes c, which is empty or a factor of some rows and columns of h, that of the free
// ones. Each that joins or leaves costs about as much as a Solve.
func (c *Cholesky) Refactorize(ctx context.Context, h Matrix, free []int) error {
	const rowsPerRemoval = 32 // rotations are so much slower than eliminating the rows again
	wanted := make([]bool, h.N)
	for _, column := range free {
		wanted[column] = true
	}
	var leaving []int
	for j, column := range c.free {
		if wanted[column] && c.inverse[j] != 0 {
			wanted[column] = false
		} else { // a column that was left out is judged again
			leaving = append(leaving, j)
		}
	}
	if len(leaving) > 0 && len(leaving)*rowsPerRemoval > len(c.free)+16*rowsPerRemoval {
		*c = Cholesky{}
		return c.extend(ctx, h, free, judgeSingular(h))
	}
	for _, j := range slices.Backward(leaving) {
		c.remove(j)
	}
	c.Nulls = nil
	joining := slices.DeleteFunc(slices.Clone(free), func(column int) bool { return !wanted[column] })
	return c.extend(ctx, h, joining, judgeSingular(h))
}

// remove takes out row and column j, and mends the rows below by Givens rotations. None of those was left out.
func (c *Cholesky) remove(j int) {
	n := len(c.free)
	cosines, sines := make([]float64, n-j-1), make([]float64, n-j-1)
	for i := j + 1; i < n; i++ {
		from, to := c.row(i), c.row(i-1)
		spare := from[j]
		copy(to, from[:j])
		from, to = from[j+1:], to[j:]
		for k, l := range from {
			to[k] = cosines[k]*l + sines[k]*spare
			spare = cosines[k]*spare - sines[k]*l
		}
		diagonal := 1 / c.inverse[i]
		c.inverse[i-1] = 1 / math.Sqrt(diagonal*diagonal+spare*spare)
		cosines[len(from)], sines[len(from)] = diagonal*c.inverse[i-1], spare*c.inverse[i-1]
	}
	c.free, c.inverse = slices.Delete(c.free, j, j+1), c.inverse[:n-1]
	c.lower = c.lower[:rowStart(n-1)]
}
