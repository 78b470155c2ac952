package linear

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/objective"
)

// coordinates is the strategy for one output on one machine, where too many columns can rest to factorise them. It is
// coordinate descent and, where that is slow, conjugate gradients on the columns in use. It stops on the model's duality
// gap. Each column is centred on its mean under the curvature, which keeps the intercept at its best.
type coordinates struct {
	*newton
	transposed table.Table // X, with each column as a row
	columns    simd.Sweep  // the same, times the roots of the rows' curvatures over n

	mass            float64 // the mean curvature
	means, diagonal []float64
	first           []float64 // the losses' slope in each centred column, at the current point
	live            []int     // the columns that a sweep visits
	iterate
}

// An iterate is a point of the model. All of it is linear in the coefficients.
type iterate struct {
	coef  []float64 // with a place for the intercept
	image []float64 // the columns times the change in those
	shift float64   // their means times that change
}

func (*coordinates) learn(_, _ float64) {}

func (c *coordinates) propose(target float64) proposal {
	const (
		maxSweeps = 200
		slow      = 0.5 // a sweep that gains over this share of the one before is held up by correlated columns
		loosest   = 0.1 // share of the gain, that a sweep may still add where the model is far from F
	)
	c.prepare()
	passes := c.passes
	gain, previous, slack, ratio := 0.0, math.Inf(1), math.Inf(1), 0.0
	for sweeps := 0; sweeps < maxSweeps && c.err == nil; sweeps++ {
		last := c.sweep()
		gain += last
		forcing := min(loosest, math.Sqrt(gain/c.scale()))
		final := gain <= target/4 && c.settled
		if !final && last <= forcing*gain {
			break
		}
		if final && ratio*math.Sqrt(last) <= target/2 { // the duality gap falls as the root of the gain
			slack = c.dualityGap()
			if slack <= target/2 || last == 0 && sweeps > 0 && previous == 0 {
				break
			}
			ratio = slack / math.Sqrt(last+tiny)
		}
		if last > slow*previous {
			gain += c.followFace()
		}
		previous = last
		c.fail(c.env.Ctx.Err())
	}
	c.conjugate.iterations = int((c.passes - passes) * c.breadth / max(c.stored, tiny)) // which a direct step is weighed against
	p := proposal{gain: c.gainAt(c.iterate)}
	floats.SubTo(c.step, c.coef, c.at.theta)
	c.step[0] = -c.at.grad[0]/c.mass - c.shift
	p.gap = 2*max(p.gain, 0) + slack
	for at, x := range c.at.theta {
		p.prunes = p.prunes || at > 0 && c.l1(at) > 0 && x != 0 && c.coef[at] == 0
	}
	return p
}

// prepare makes the model of the current point.
func (c *coordinates) prepare() {
	cols, theta, grad := c.X.Cols, c.at.theta, c.at.grad
	if c.means == nil {
		c.transposed = table.Of(c.X.Matrix().T())
		c.means, c.diagonal, c.first = make([]float64, cols), make([]float64, cols), make([]float64, cols)
		(&Problem{X: c.transposed}).over(&c.columns, []int{0}, nil, []float64{0})
		c.columns.Values = make([]float64, len(c.columns.Values))
		c.weighColumns()
	} else if !c.Loss.quadratic {
		c.weighColumns()
	}
	for j, mean := range c.means {
		c.first[j] = grad[1+j] - c.l2(1+j)*theta[1+j] - mean*grad[0]
	}
	c.iterate = iterate{append(c.coef[:0], theta...), resize(c.image, len(c.Y)), 0}
	clear(c.image)
	c.revive(func(j int) float64 { return c.first[j] })
}

func (c *coordinates) weighColumns() {
	roots := make([]float64, len(c.Y))
	for i, h := range c.at.curvature {
		roots[i] = math.Sqrt(h / c.n)
	}
	c.mass = max(simd.Dot(roots, roots), leastDivisor)
	weighted := c.columns.Values
	for j := range c.means {
		rows, values := c.transposed.Stored(j)
		column, sum := weighted[:len(values)], 0.0
		weighted = weighted[len(values):]
		if c.X.Sparse == nil {
			sum = simd.Dot(floats.MulTo(column, values, roots), roots)
		}
		for at, i := range rows {
			root := roots[i]
			v := root * values[at]
			column[at], sum = v, sum+root*v
		}
		if c.Intercept {
			c.means[j] = sum / c.mass
		}
		squares := simd.Dot(column, column)
		c.diagonal[j] = max(squares-square(c.means[j])*c.mass, dense.Singular*squares+leastDivisor)
	}
}

// revive has the sweeps visit the columns that are not held firmly at zero, given their slopes.
func (c *coordinates) revive(slope func(j int) float64) {
	const firm = 0.95 // of the L1
	c.live = c.live[:0]
	for j := range c.means {
		if c.coef[1+j] != 0 || math.Abs(slope(j)) > firm*c.l1(1+j) {
			c.live = append(c.live, j)
		}
	}
}

// slope returns that of the model's losses in column j.
func (c *coordinates) slope(j int) float64 {
	x := &c.columns
	x.Rows[0], x.W, x.Z[0] = j, c.image, c.first[j]-c.means[j]*c.mass*c.shift
	simd.Dots(x)
	return x.Z[0]
}

// best returns where parameter a is best, given the slope and the curvature of the losses in it, and the fall in F.
func (c *coordinates) best(a int, slope, curvature float64) (to, gain float64) {
	from, l1, l2 := c.coef[a], c.l1(a), c.l2(a)
	to = objective.Shrink(curvature*from-slope, l1) / (curvature + l2)
	if c.bounded() {
		to = min(max(to, c.uneven.Lower[a]), c.uneven.Upper[a])
	}
	d := to - from
	if to*from > 0 { // the terms would cancel
		return to, -d * (slope + math.Copysign(l1, to) + l2*from + (curvature+l2)*d/2)
	}
	return to, -d*(slope+l2*from+(curvature+l2)*d/2) - l1*(math.Abs(to)-math.Abs(from))
}

// sweep minimises over each live coefficient in turn, and returns the gain.
func (c *coordinates) sweep() (sum float64) {
	for _, j := range c.live {
		to, gain := c.best(1+j, c.slope(j), c.diagonal[j])
		if to != c.coef[1+j] {
			c.move(&c.iterate, j, to)
			sum += max(gain, 0)
		}
	}
	c.countPass()
	return sum
}

// move gives column j that coefficient.
func (c *coordinates) move(it *iterate, j int, to float64) {
	x, d := &c.columns, to-it.coef[1+j]
	x.Rows[0], x.W, x.Z[0] = j, it.image, d
	simd.Axpys(x)
	it.coef[1+j] = to
	it.shift += d * c.means[j]
}

// gainAt returns how far the model is below F at the current point.
func (c *coordinates) gainAt(it iterate) float64 {
	rise := (simd.Dot(it.image, it.image) - c.mass*square(it.shift) - square(c.at.grad[0])/c.mass) / 2
	for j, slope := range c.first {
		if from, to := c.at.theta[1+j], it.coef[1+j]; to != from {
			rise += (to-from)*(slope+c.l2(1+j)*(to+from)/2) + c.l1(1+j)*(math.Abs(to)-math.Abs(from))
		}
	}
	return -rise
}

// dualityGap bounds how far the model is above its least. The dual point is the rows' slopes, as they
// are or shrunk until the L1 can hold every column. What no penalty holds is left to worstCondition.
func (c *coordinates) dualityGap() float64 {
	slopes, shrink := make([]float64, c.X.Cols), 1.0
	for j := range slopes {
		slopes[j] = c.slope(j)
		to, _ := c.best(1+j, slopes[j], c.diagonal[j]/worstCondition)
		if l1 := c.l1(1 + j); l1 > 0 && to*slopes[j] < 0 && to != c.coef[1+j] {
			shrink = min(shrink, l1/math.Abs(slopes[j]))
		}
	}
	c.revive(func(j int) float64 { return slopes[j] })
	squares := c.meanOfBlocks(func(b block) (sum float64) { // of the rows' slopes, over their curvatures
		c.losses(b, b.curvature[:b.hi-b.lo], b.of(c.at.z, 1))
		for r, slope := range c.weigh(b, b.slope) {
			sum += slope * slope / (c.at.curvature[b.lo+r] + tiny)
		}
		return sum
	})
	plain, shrunk := 0.0, square((1-shrink)*(math.Sqrt(squares)+math.Sqrt(simd.Dot(c.image, c.image))))/2
	for j, slope := range slopes {
		_, gain := c.best(1+j, slope, c.diagonal[j]/worstCondition)
		plain += gain
		_, gain = c.best(1+j, shrink*slope, c.diagonal[j]/worstCondition)
		shrunk += gain
	}
	if shrunk < plain {
		return max(shrunk, 0)
	}
	return max(plain, 0)
}

// face returns the values around column j's coefficient over which the penalty is smooth.
func (c *coordinates) face(j int) (lower, upper float64) {
	lower, upper = c.bounds(1 + j)
	if c.l1(1+j) > 0 && c.coef[1+j] >= 0 {
		lower = max(lower, 0)
	}
	if c.l1(1+j) > 0 && c.coef[1+j] <= 0 {
		upper = min(upper, 0)
	}
	return lower, upper
}

// followFace moves the coefficients that are not at rest towards their joint minimum, and returns the gain.
func (c *coordinates) followFace() (gain float64) {
	const shortest = 1e-3 // share of the step; less is no better than a sweep
	free := slices.DeleteFunc(slices.Clone(c.live), func(j int) bool {
		lower, upper := c.face(j)
		return !(lower < c.coef[1+j] && c.coef[1+j] < upper)
	})
	if len(free) == 0 {
		return 0
	}
	end, before := c.conjugateGradients(free), c.gainAt(c.iterate)
	for length := 1.0; length > shortest; length /= 4 {
		trial := c.iterate.clone()
		simd.Lerp(trial.coef, end.coef, length)
		simd.Lerp(trial.image, end.image, length)
		trial.shift += length * (end.shift - trial.shift)
		for _, j := range free {
			if lower, upper := c.face(j); trial.coef[1+j] < lower || trial.coef[1+j] > upper {
				c.move(&trial, j, min(max(trial.coef[1+j], lower), upper))
			}
		}
		gain = c.gainAt(trial) - before
		if gain > -resolution*c.scale() {
			c.iterate = trial
			return max(gain, 0)
		}
	}
	return 0
}

// conjugateGradients returns the iterate near the minimum over those columns, as if none changed its sign.
func (c *coordinates) conjugateGradients(free []int) iterate {
	const (
		maxIterations = 50   // after which the face has likely changed
		forcing       = 1e-3 // the share of the residual's squared norm that may be left
	)
	it, k := c.iterate.clone(), len(free)
	means, ridge, inverse := pick(c.means, free), make([]float64, k), make([]float64, k)
	residual, direction, product, image := make([]float64, k), make([]float64, k), make([]float64, k), make([]float64, len(c.Y))
	for a, j := range free {
		ridge[a] = c.l2(1 + j)
		inverse[a] = 1 / (c.diagonal[j] + ridge[a])
		residual[a] = -c.slope(j) - ridge[a]*c.coef[1+j] - c.l1(1+j)*sign(c.coef[1+j])
	}
	x := c.columns
	x.Rows, x.W = free, image
	first, previous := 0.0, math.Inf(1)
	for range maxIterations {
		norm := simd.Dot(floats.MulTo(product, residual, inverse), residual)
		first = max(first, norm)
		if norm <= forcing*first || c.env.Ctx.Err() != nil {
			break
		}
		simd.Scale(norm/previous, direction)
		simd.Axpy(1, product, direction)
		previous = norm

		clear(image)
		x.Z = direction
		simd.Axpys(&x)
		shift := simd.Dot(means, direction)
		for a := range product {
			product[a] = ridge[a]*direction[a] - means[a]*c.mass*shift
		}
		x.Z = product
		simd.Dots(&x)
		c.countPass()

		length := norm / max(simd.Dot(direction, product), norm*norm/c.scale()) // a flat direction may promise no more than F
		simd.Axpy(-length, product, residual)
		simd.Axpy(length, image, it.image)
		it.shift += length * shift
		for a, j := range free {
			it.coef[1+j] += length * direction[a]
		}
	}
	return it
}

func (it iterate) clone() iterate {
	return iterate{slices.Clone(it.coef), slices.Clone(it.image), it.shift}
}
