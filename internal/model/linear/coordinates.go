package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/sparse"
)

// coordinates is the quadraticModel for too many columns to factorise. It is coordinate descent and,
// where that is slow, conjugate gradients on the columns in use. It stops on the model's duality gap.
// Each column is centred on its mean under the curvature, which keeps the intercept at its best.
type coordinates struct {
	*workingSet
	columns  simd.Sweep // Xᵀ, with each column as a row
	weighted simd.Sweep // the same, times the rows' curvatures

	mass            float64 // the sum of those
	means, diagonal []float64
	first           []float64 // the rows' slopes at the current point
	iterate
}

// An iterate is a point of the model. All of it is linear in the coefficients.
type iterate struct {
	coef   []float64 // with a place for the intercept
	slopes []float64 // of the rows, over n, if the intercept stayed where it is
	total  float64   // their sum, or 0 if there is no intercept
}

func newCoordinates(w *workingSet) *coordinates {
	c := &coordinates{workingSet: w, first: make([]float64, len(w.Y))}
	starts, rows, values := sparse.From(w.X.Matrix().T()).Raw()
	c.columns = simd.Sweep{Starts: starts, Indices: rows, Values: values, Rows: []int{0}, Z: []float64{0}}
	c.weighted = c.columns
	c.weighted.Values = make([]float64, len(values))
	return c
}

func (c *coordinates) evaluate(at *point)      { c.evaluateRows(at) }
func (c *coordinates) learn(float64, int) bool { return false }
func (c *coordinates) exact() bool             { return false }

func (c *coordinates) minimise(step []float64, target float64) proposal {
	const (
		maxSweeps = 200
		slow      = 0.5  // a sweep that gains over this share of the one before is held up by correlated columns
		forcing   = 1e-3 // a model that is not exact is solved only until a sweep gains this share of all
	)
	c.prepare()
	gain, previous, slack, ratio := 0.0, math.Inf(1), math.Inf(1), 0.0
	for sweeps := 0; sweeps < maxSweeps && c.err == nil; sweeps++ {
		last := c.sweep()
		gain += last
		if gain > target/8 && last < max(forcing*gain, target/64) { // this step cannot be the last
			break
		}
		if gain <= target/8 && ratio*math.Sqrt(last) <= target/2 { // the duality gap falls as the root of the gain
			slack = c.dualityGap()
			if slack <= target/2 || last == 0 {
				break
			}
			ratio = slack / math.Sqrt(last)
		}
		if last > slow*previous {
			gain += c.followFace()
		}
		previous = last
		c.fail(c.env.Ctx.Err())
	}
	copy(step, c.coef)
	simd.Axpy(-1, c.at.theta, step)
	step[0] = -c.total / c.mass
	gain = c.value(c.at) - c.at.value - c.modelValue(c.iterate)
	return proposal{gain: gain, gap: 2*max(gain, 0) + slack, prunes: c.prunes(step)}
}

// prepare makes the model of the current point.
func (c *coordinates) prepare() {
	h := c.at.curvature
	c.scan(nil, func(_ []float64, b block) {
		c.losses(b, b.curvature[:b.hi-b.lo], b.of(c.at.z, 1))
		copy(c.first[b.lo:b.hi], c.weigh(b, b.slope))
	})
	simd.Scale(1/c.n, c.first)
	c.iterate = iterate{append(c.coef[:0], c.at.theta...), append(c.slopes[:0], c.first...), c.at.grad[0]}
	if c.Loss.quadratic && c.means != nil {
		return
	}
	c.mass = max(simd.Sum(h)/c.n, leastDivisor)
	c.means, c.diagonal = resize(c.means, c.X.Cols), resize(c.diagonal, c.X.Cols)
	for j := range c.X.Cols {
		lo, hi := c.columns.Starts[j], c.columns.Starts[j+1]
		values, weighted := c.columns.Values[lo:hi], c.weighted.Values[lo:hi]
		for at, i := range c.columns.Indices[lo:hi] {
			weighted[at] = h[i] * values[at]
		}
		simd.Scale(1/c.n, weighted)
		if c.Intercept {
			c.means[j] = simd.Sum(weighted) / c.mass
		}
		square := simd.Dot(weighted, values)
		c.diagonal[j] = max(square-c.means[j]*c.means[j]*c.mass, dense.Singular*square+leastDivisor)
	}
}

// slope returns that of the model's losses in column j.
func (c *coordinates) slope(j int) float64 {
	x := &c.columns
	x.Rows[0], x.W, x.Z[0] = j, c.slopes, -c.means[j]*c.total
	simd.Dots(x)
	return x.Z[0]
}

// best returns where parameter a is best, given the slope and the curvature of the losses in it, and the fall in F.
func (c *coordinates) best(a int, slope, curvature float64) (to, gain float64) {
	p, from := &c.penalty, c.coef[a]
	l1, l2 := engine.Entry(p.L1, a), engine.Entry(p.L2, a)
	to = objective.Shrink(curvature*from-slope, l1) / (curvature + l2)
	if p.Lower != nil {
		to = min(max(to, p.Lower[a]), p.Upper[a])
	}
	d := to - from
	return to, -d*(slope+l2*from+(curvature+l2)*d/2) - l1*(math.Abs(to)-math.Abs(from))
}

// sweep minimises over each coefficient in turn, and returns the gain.
func (c *coordinates) sweep() (sum float64) {
	for j, curvature := range c.diagonal {
		to, gain := c.best(1+j, c.slope(j), curvature)
		if to != c.coef[1+j] {
			c.move(&c.iterate, j, to)
			sum += max(gain, 0)
		}
	}
	c.passes += c.stored / c.solver.stored
	return sum
}

// move gives column j that coefficient.
func (c *coordinates) move(it *iterate, j int, to float64) {
	x, d := &c.weighted, to-it.coef[1+j]
	x.Rows[0], x.W, x.Z[0] = j, it.slopes, d
	simd.Axpys(x)
	it.coef[1+j] = to
	it.total += d * c.means[j] * c.mass
}

// modelValue returns the model's F, less the losses at the current point.
func (c *coordinates) modelValue(it iterate) float64 {
	value := c.penalty.Value(it.coef) - it.total*it.total/(2*c.mass)
	for j := range c.X.Cols { // a quadratic rises by the mean of its slopes at both ends
		value += (it.coef[1+j] - c.at.theta[1+j]) * c.at.grad[1+j]
	}
	for i, h := range c.at.curvature {
		if d := it.slopes[i] - c.first[i]; h > 0 {
			value += d * d * c.n / (2 * h)
		}
	}
	return value
}

// dualityGap bounds how far the model is above its least. The dual point is the rows' slopes, as they
// are or shrunk until the L1 can hold every column. What no penalty holds is left to worstCondition.
func (c *coordinates) dualityGap() float64 {
	slopes, shrink := make([]float64, c.X.Cols), 1.0
	for j := range slopes {
		slopes[j] = c.slope(j)
		to, _ := c.best(1+j, slopes[j], c.diagonal[j]/worstCondition)
		if l1 := engine.Entry(c.penalty.L1, 1+j); l1 > 0 && to*slopes[j] < 0 && to != c.coef[1+j] {
			shrink = min(shrink, l1/math.Abs(slopes[j]))
		}
	}
	var plain, shrunk float64
	for i, h := range c.at.curvature {
		if slope := c.slopes[i]*c.n - h*c.total/c.mass; slope != 0 {
			shrunk += slope * slope / h
		}
	}
	shrunk *= (1 - shrink) * (1 - shrink) / (2 * c.n)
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
	p, w := &c.penalty, c.coef[1+j]
	lower, upper = entryOr(p.Lower, 1+j, math.Inf(-1)), entryOr(p.Upper, 1+j, math.Inf(1))
	if engine.Entry(p.L1, 1+j) > 0 && w >= 0 {
		lower = max(lower, 0)
	}
	if engine.Entry(p.L1, 1+j) > 0 && w <= 0 {
		upper = min(upper, 0)
	}
	return lower, upper
}

// followFace moves the coefficients that are not at rest towards their joint minimum, and returns the gain.
func (c *coordinates) followFace() (gain float64) {
	const shortest = 1e-3 // share of the step; less is no better than a sweep
	var free []int
	for j := range c.X.Cols {
		if lower, upper := c.face(j); lower < c.coef[1+j] && c.coef[1+j] < upper {
			free = append(free, j)
		}
	}
	if free == nil {
		return 0
	}
	end, before := c.conjugateGradients(free), c.modelValue(c.iterate)
	for length := 1.0; length > shortest; length /= 4 {
		trial := c.iterate.clone()
		simd.Lerp(trial.coef, end.coef, length)
		simd.Lerp(trial.slopes, end.slopes, length)
		trial.total += length * (end.total - trial.total)
		for _, j := range free {
			if lower, upper := c.face(j); trial.coef[1+j] < lower || trial.coef[1+j] > upper {
				c.move(&trial, j, min(max(trial.coef[1+j], lower), upper))
			}
		}
		gain = before - c.modelValue(trial)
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
		ridge[a] = engine.Entry(c.penalty.L2, 1+j)
		inverse[a] = 1 / (c.diagonal[j] + ridge[a])
		residual[a] = -c.slope(j) - ridge[a]*c.coef[1+j] - engine.Entry(c.penalty.L1, 1+j)*sign(c.coef[1+j])
	}
	weighted, columns := c.weighted, c.columns
	weighted.Rows, weighted.W, weighted.Z = free, image, direction
	columns.Rows, columns.W, columns.Z = free, image, product
	first, previous := 0.0, math.Inf(1)
	for range maxIterations {
		copy(product, residual)
		simd.Multiply(product, inverse)
		norm := simd.Dot(product, residual)
		first = max(first, norm)
		if norm <= forcing*first || c.env.Ctx.Err() != nil {
			break
		}
		simd.Scale(norm/previous, direction)
		simd.Axpy(1, product, direction)
		previous = norm

		clear(image)
		simd.Axpys(&weighted)
		total := c.mass * simd.Dot(means, direction)
		for a := range product {
			product[a] = ridge[a]*direction[a] - means[a]*total
		}
		simd.Dots(&columns)
		c.passes += c.stored / c.solver.stored

		length := norm / max(simd.Dot(direction, product), norm*norm/c.scale()) // a flat direction may promise no more than F
		simd.Axpy(-length, product, residual)
		simd.Axpy(length, image, it.slopes)
		it.total += length * total
		for a, j := range free {
			it.coef[1+j] += length * direction[a]
		}
	}
	return it
}

func (it iterate) clone() iterate {
	return iterate{slices.Clone(it.coef), slices.Clone(it.slopes), it.total}
}
