package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/objective"
)

// coordinates is the strategy for one output on one machine, where too many columns can rest to factorise them. It is
// coordinate descent, which stops on the model's duality gap. Each column is centred on its mean under the curvature,
// which keeps the intercept at its best.
type coordinates struct {
	*newton
	columns table.Table // X with each column as a row, and each value times its row's root
	roots   []float64   // of the rows' curvatures over n

	mass            float64 // the mean curvature
	means, diagonal []float64
	first           []float64 // the losses' slope in each centred column, at the current point
	live            []int     // the columns that a sweep visits
	gains           []float64 // of each one's last visit
	iterate
}

// An iterate is a point of the model, or the difference of two. All of it is linear in the coefficients.
type iterate struct {
	coef  []float64 // with a place for the intercept
	image []float64 // the columns times the change in those
	shift float64   // their means times that change
}

func (*coordinates) learn(_, _ float64) {}

func (c *coordinates) propose(target float64) (p proposal) {
	const (
		maxSweeps = 1000
		slow      = 0.3  // a sweep that gains over this share of the one before is held up by correlated columns
		loosest   = 0.1  // share of the gain, that a sweep may still add where the model is far from F
		tightest  = 1e-9 // and where it is near: the image has gathered too much rounding error for less
		recheck   = 1e-3 // a fall in the sweeps' gains after which other columns may have come alive
	)
	c.prepare()
	passes, sweep := c.passes, func() float64 { return c.visit(c.live) }
	p.gain = square(c.at.grad[0]) / c.mass / 2
	previous, hastened := math.Inf(1), false
	checkAt, checked, slack := math.Inf(1), 0.0, math.Inf(1)
	for sweeps := 0; sweeps < maxSweeps && c.err == nil; sweeps++ {
		last := sweep()
		p.gain += last
		final := p.gain <= target/4 && c.settled
		if !final && last <= min(loosest, math.Sqrt(p.gain/c.scale()))*p.gain {
			break
		}
		exhausted := last <= tightest*p.gain
		if final && (last <= checkAt || exhausted) {
			checked, slack = c.dualityGap()
			if slack <= target/2 || exhausted && previous <= tightest*p.gain {
				break
			}
			checkAt = last * max(square(target/2/slack), recheck) // the duality gap falls as the root of the gain
		}
		if !hastened && last > slow*previous {
			sweep, hastened = newSubspace(c).sweep, true
		}
		previous = last
		c.fail(c.env.Ctx.Err())
	}
	p.gap = 2*max(p.gain, checked) + slack
	c.iterations = int((c.passes - passes) * c.breadth / max(c.stored, tiny))
	floats.SubTo(c.step, c.coef, c.at.theta)
	c.step[0] = -c.at.grad[0]/c.mass - c.shift
	for at, x := range c.at.theta {
		p.prunes = p.prunes || at > 0 && c.l1(at) > 0 && x != 0 && c.coef[at] == 0
	}
	return p
}

// prepare makes the model of the current point.
func (c *coordinates) prepare() {
	cols, theta, grad := c.X.Cols, c.at.theta, c.at.grad
	if c.roots == nil || !c.direct.keeps { // columns that were weighed before have other bits than a checkpoint would give
		c.columns, c.roots = table.Of(c.X.Matrix().T()), repeatAfter(0, 1, len(c.Y))
		c.means, c.diagonal = make([]float64, cols), make([]float64, cols)
		c.first, c.gains = make([]float64, cols), make([]float64, cols)
		c.weighColumns()
	} else if c.curvatureMoved() {
		c.weighColumns()
	}
	for j, mean := range c.means {
		c.first[j] = grad[1+j] - c.l2(1+j)*theta[1+j] - mean*grad[0]
	}
	c.iterate = iterate{append(c.coef[:0], theta...), resize(c.image, len(c.Y)), 0}
	clear(c.image)
	c.revive(func(j int) float64 { return c.first[j] })
}

// curvatureMoved reports whether some row's is far from what the columns were weighed by.
func (c *coordinates) curvatureMoved() bool {
	const far = 0.2 // of it; the gap's margin covers more
	for i, root := range c.roots {
		if math.Abs(c.at.curvature[i]/c.n+leastDivisor-root*root) > far*root*root {
			return true
		}
	}
	return false
}

// weighColumns brings the columns to the current point's curvatures.
func (c *coordinates) weighColumns() {
	ratios := resize(c.image, len(c.Y))
	roots := c.roots
	for i, h := range c.at.curvature {
		root := math.Sqrt(h/c.n + leastDivisor)
		ratios[i], roots[i] = root/roots[i], root
	}
	c.mass = simd.Dot(roots, roots)
	for j := range c.means {
		rows, values := c.columns.Stored(j)
		sum := 0.0
		if c.X.Sparse == nil {
			simd.Multiply(values, ratios)
			sum = simd.Dot(values, roots)
		}
		for at, i := range rows {
			v := ratios[i] * values[at]
			values[at], sum = v, sum+roots[i]*v
		}
		if c.Intercept {
			c.means[j] = sum / c.mass
		}
		squares := simd.Dot(values, values)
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
	slope := [1]float64{c.first[j] - c.means[j]*c.mass*c.shift}
	AddRowProduct(slope[:], &c.columns, j, c.image)
	return slope[0]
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

// visit minimises over each of those columns' coefficients in turn, and returns the gain.
func (c *coordinates) visit(columns []int) (sum float64) {
	values := 0
	for _, j := range columns {
		to, gain := c.best(1+j, c.slope(j), c.diagonal[j])
		if to != c.coef[1+j] {
			c.move(&c.iterate, j, to)
			sum += max(gain, 0)
		}
		c.gains[j] = gain
		values += c.work(j) - visitWork
	}
	c.passes += float64(values) / max(c.n*c.breadth, 1)
	return sum
}

// visitWork is the time of a visit to an empty column, in values.
const visitWork = 30

// work returns that of a visit to column j.
func (c *coordinates) work(j int) int {
	_, values := c.columns.Stored(j)
	return visitWork + len(values)
}

// move gives column j that coefficient.
func (c *coordinates) move(it *iterate, j int, to float64) {
	d := to - it.coef[1+j]
	AddRowOuter(it.image, &c.columns, j, []float64{d})
	it.coef[1+j] = to
	it.shift += d * c.means[j]
}

// alignShift takes the shift from the image. One that has drifted from it could make a curvature negative.
func (c *coordinates) alignShift(it *iterate) {
	if c.Intercept {
		it.shift = simd.Dot(c.roots, it.image) / c.mass
	}
}

// curvature returns aᵀHb for the losses.
func (c *coordinates) curvature(a, b iterate) float64 {
	return simd.Dot(a.image, b.image) - c.mass*a.shift*b.shift
}

// dualityGap returns two parts of a bound on all that the model can gain: the iterate's gain, and the slack beyond it.
// The dual point is the rows' slopes, as they are or shrunk until the L1 can hold every column. What no penalty
// holds is left to a bound on the condition number.
func (c *coordinates) dualityGap() (gain, slack float64) {
	const condition = 1e4 * worstCondition // as no basis replaces nearly dependent columns under an L1
	c.alignShift(&c.iterate)
	gain = (c.curvature(c.iterate, c.iterate) + square(c.at.grad[0])/c.mass) / 2
	slopes, shrink := make([]float64, c.X.Cols), 1.0
	for j := range slopes {
		slopes[j] = c.slope(j)
		from, now, l1 := c.at.theta[1+j], c.coef[1+j], c.l1(1+j)
		gain -= (now-from)*(slopes[j]+c.l2(1+j)*(now+from)/2) + l1*(math.Abs(now)-math.Abs(from))
		to, _ := c.best(1+j, slopes[j], c.diagonal[j]/condition)
		if l1 > 0 && to*slopes[j] < 0 && to != now {
			shrink = min(shrink, l1/math.Abs(slopes[j]))
		}
	}
	c.countPass()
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
		_, gain := c.best(1+j, slope, c.diagonal[j]/condition)
		plain += gain
		_, gain = c.best(1+j, shrink*slope, c.diagonal[j]/condition)
		shrunk += gain
	}
	if shrunk < plain {
		return gain, max(shrunk, 0)
	}
	return gain, max(plain, 0)
}
