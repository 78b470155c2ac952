package linear

import (
	"math"
	"slices"
	"sync"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// A kink is one corner of F, in a row's loss or a coefficient's penalty. Its argument is above − below, and its slope lies
// rise over its least and fall under its most. Those four are kept positive, and at the optimum
// above·fall = below·rise = 0. The fields are exported for checkpoints.
type kink struct {
	Above, Below, Rise, Fall float64
	Least                    float64
	DAbove, DBelow, DRise    float64 // the step
}

// newKink returns the kink with that argument and those slopes at which both products are mu times its size.
func newKink(argument, least, most, mu float64) kink {
	const leastSize = 1e-100 // of one that is no corner at all
	size := max(most-least, leastSize)
	above := mu + (math.Abs(argument)+math.Hypot(argument, 2*mu))/2
	below := mu / (1 - mu/above)
	if argument < 0 {
		above, below = below, above
	}
	return kink{Above: above, Below: below, Rise: size * mu / below, Fall: size * mu / above, Least: least}
}

func (k *kink) size() float64  { return k.Rise + k.Fall }
func (k *kink) slope() float64 { return k.Least + k.Rise }

// curvature returns how fast the slope grows with the argument.
func (k *kink) curvature() float64 { return k.Rise * k.Fall / (k.Above*k.Rise + k.Below*k.Fall) }

// aimAt linearises the equations that make both products mu times the size, with the last step's own products as the
// second-order terms. It returns the slope that they give if the argument does not move.
func (k *kink) aimAt(mu float64) float64 {
	k.DAbove = (mu*k.size()+k.DAbove*k.DRise)/k.Fall - k.Above
	k.DBelow = (mu*k.size()-k.DBelow*k.DRise)/k.Rise - k.Below
	return k.slope() - k.curvature()*(k.DAbove-k.DBelow)
}

// follow completes the step for that change in the argument, and adds it to the outlook.
func (k *kink) follow(change, weight float64, o *outlook) {
	k.DRise = k.curvature() * (change - (k.DAbove - k.DBelow))
	up, down := k.DRise/k.Fall, k.DRise/k.Rise
	k.DAbove += k.Above * up
	k.DBelow -= k.Below * down
	if o.primal*k.Above < -k.DAbove {
		o.primal = -k.DAbove / k.Above
	}
	if o.primal*k.Below < -k.DBelow {
		o.primal = -k.DBelow / k.Below
	}
	if o.dual < up {
		o.dual = up
	}
	if o.dual < -down {
		o.dual = -down
	}
	o.sums[gapNow] += weight * (k.Above*k.Fall + k.Below*k.Rise)
	o.sums[gapByPrimal] += weight * (k.DAbove*k.Fall + k.DBelow*k.Rise)
	o.sums[gapByDual] += weight * (k.Below - k.Above) * k.DRise
	o.sums[gapByBoth] += weight * (k.DBelow - k.DAbove) * k.DRise
	o.sums[productWeights] += weight * 2 * k.size()
}

func (k *kink) move(primal, dual float64) {
	k.Above += primal * k.DAbove
	k.Below += primal * k.DBelow
	k.Rise += dual * k.DRise
	k.Fall -= dual * k.DRise
	k.DRise = 0 // which leaves the next step no second-order terms
}

// An outlook says how far a step can go, and what it gains.
type outlook struct {
	primal, dual float64 // the inverses of the longest steps that keep the kinks' variables positive
	sums         [outlookSums]float64
}

// The weighted sum of the products is bilinear in the two lengths of a step. Its terms lie side by side, for the ranks to add.
const (
	gapNow = iota
	gapByPrimal
	gapByDual
	gapByBoth
	productWeights
	outlookSums
)

func (o *outlook) gapAfter(primal, dual float64) float64 {
	return o.sums[gapNow] + primal*o.sums[gapByPrimal] + dual*o.sums[gapByDual] + primal*dual*o.sums[gapByBoth]
}

// A barrier is the primal-dual interior-point method of Mehrotra (1992), for a shard with one output.
type barrier struct {
	*shard
	factorise func(weights, ridges []float64) func(r []float64) // its normal equations

	theta      []float64
	pull       []float64 // the gradient of the rows that are not in the shard; may be nil
	rows       []kink    // of each row in turn: two, if the loss is flat between them
	corners    []corner  // of the penalty
	columns    []kink    // one for each of those
	gap        float64   // the sum of the products, which is the duality gap once the dual's constraints are met
	steps      int
	infeasible float64 // the share that is left of the first miss of those constraints

	holding []bool // the corners at which their coefficients seem to rest

	step      []float64
	curvature []float64 // room for each row's
	changes   []float64 // in each row's z, for rowEquations; nil for others
}

// A corner is where a coefficient's penalty has a kink, whose argument is its distance from there times the unit.
// The slopes of that run from least to one more.
type corner struct {
	column          int
	at, unit, least float64
}

// l1Corners returns those of the L1, which are idle for a column that has none.
func (s *shard) l1Corners() (corners []corner) {
	for j := 0; j < s.X.Cols && s.L1 > 0; j++ {
		corners = append(corners, corner{j, 0, 2 * s.l1(1+j) * s.n, -0.5})
	}
	return corners
}

// boundCorners returns those of the bounds, given the most that the losses can pull on each column.
// A bound is as good as a kink that is steeper than they and the rest of the penalty can pull.
func (s *shard) boundCorners(pulls []float64) (corners []corner) {
	const margin = 2
	for j, pull := range pulls {
		lower, upper := s.bounds(1 + j)
		unit := margin * s.n * (pull + s.l1(1+j) + s.l2(1+j)*max(lower, -upper, 0))
		if !math.IsInf(lower, -1) {
			corners = append(corners, corner{j, lower, unit, -1})
		}
		if !math.IsInf(upper, 1) {
			corners = append(corners, corner{j, upper, unit, 0})
		}
	}
	return corners
}

// start puts each kink where its products are mu, at θ.
func (b *barrier) start(theta []float64, mu float64) {
	b.theta, b.infeasible, b.gap = theta, 1, math.Inf(1)
	flat := slices.ContainsFunc(b.Y, func(y float64) bool { shape := b.Loss.kinked.Shape(y); return shape.From < shape.To })
	each := 1
	if flat {
		each = 2
	}
	b.rows = resize(b.rows, each*len(b.Y))
	b.pass(nil, func(_ []float64, rows block) {
		z, kinks := rows.z[:rows.hi-rows.lo], b.kinksOf(rows)
		b.multiplyAndOffset(rows, z, theta[:1], theta[1:])
		for r, z := range z {
			if shape := b.Loss.kinked.Shape(b.Y[rows.lo+r]); flat {
				kinks[2*r], kinks[2*r+1] = newKink(z-shape.From, shape.Left, 0, mu), newKink(z-shape.To, 0, shape.Right, mu)
			} else {
				kinks[r] = newKink(z-shape.From, shape.Left, shape.Right, mu)
			}
		}
	})
	b.columns = b.columns[:0]
	for _, c := range b.corners {
		b.columns = append(b.columns, newKink(c.unit*(theta[1+c.column]-c.at), c.least, c.least+1, mu))
	}
}

func (b *barrier) kinksOf(rows block) []kink {
	each := len(b.rows) / len(b.Y)
	return b.rows[rows.lo*each : rows.hi*each]
}

// sumRows sets dst to the sum of f over each row's kinks.
func (b *barrier) sumRows(dst []float64, rows block, f func(k *kink) float64) []float64 {
	kinks, dst := b.kinksOf(rows), dst[:rows.hi-rows.lo]
	shift := len(kinks)/len(dst) - 1 // from a kink to its row
	clear(dst)
	for at := range kinks {
		dst[at>>shift] += f(&kinks[at])
	}
	return dst
}

// iterate predicts how much of the gap a step could close, and takes one that aims at a little less.
// If it can take none, it sets the gap to zero.
func (b *barrier) iterate() {
	const (
		centring = 3     // the power of the share that is predicted to be left, which is aimed at
		reach    = 0.995 // of the way to a bound
	)
	b.steps++
	b.step = resize(b.step, b.dim())
	b.scan(nil, func(_ []float64, rows block) {
		b.weigh(rows, b.sumRows(rows.of(b.curvature, 1), rows, (*kink).curvature))
	})
	ridges := b.ridges()
	for a, c := range b.corners {
		ridges[c.column] += b.columns[a].curvature() * c.unit * c.unit / b.n
	}
	solve := b.factorise(b.curvature, ridges)
	if solve == nil {
		b.gap = 0
		return
	}

	o := b.stepTo(solve, 0)
	left := max(o.gapAfter(b.lengths(o, 1))/o.sums[gapNow], 0)
	o = b.stepTo(solve, math.Pow(left, centring)*o.sums[gapNow]/o.sums[productWeights])
	primal, dual := b.lengths(o, reach)
	b.gap = o.gapAfter(primal, dual)
	if b.err != nil || !(b.gap > 0) {
		b.gap = 0
		return
	}
	b.infeasible *= 1 - dual
	simd.Axpy(primal, b.step, b.theta)
	b.scan(nil, func(_ []float64, rows block) {
		kinks := b.kinksOf(rows)
		for at := range kinks {
			kinks[at].move(primal, dual)
		}
	})
	b.holding = resize(b.holding, len(b.columns))
	for a, before := range b.columns { // of a size and its slack, the one that falls the faster ends at zero (Tapia, 1980)
		k := &b.columns[a]
		k.move(primal, dual)
		b.holding[a] = b.corners[a].unit > 0 && (k.Above+k.Below)/(before.Above+before.Below) < k.Rise*k.Fall/(before.Rise*before.Fall)
	}
}

// lengths returns the steps that go that share of the way to a bound. An L2 ties θ to the slopes, and so the two together.
func (b *barrier) lengths(o outlook, share float64) (primal, dual float64) {
	primal, dual = min(share/o.primal, 1), min(share/o.dual, 1)
	if b.L2 > 0 {
		return min(primal, dual), min(primal, dual)
	}
	return primal, dual
}

// stepTo finds Newton's step towards the point at which all products are mu.
func (b *barrier) stepTo(solve func(r []float64), mu float64) (o outlook) {
	g := b.step
	b.pass(g, func(sum []float64, rows block) {
		slopes := b.sumRows(rows.slope, rows, func(k *kink) float64 { return k.aimAt(mu) })
		if b.changes != nil {
			slopes = b.setAims(rows, slopes)
		}
		b.accumulate(rows, sum[:1], sum[1:], b.rowsOf(rows), b.weigh(rows, slopes))
	})
	if b.err != nil {
		return o
	}
	simd.Axpy(1, b.pull, g)
	b.addRidge(g, b.theta)
	for a, c := range b.corners {
		g[1+c.column] += b.columns[a].aimAt(mu) * c.unit / b.n
	}
	clear(g[:b.padding()])
	simd.Scale(-1, g)
	solve(g)

	var lock sync.Mutex
	b.pass(o.sums[:], func(sum []float64, rows block) {
		var own outlook
		changes, kinks := rows.z[:rows.hi-rows.lo], b.kinksOf(rows)
		shift := len(kinks)/len(changes) - 1
		if b.changes != nil {
			copy(changes, rows.of(b.changes, 1))
		} else {
			b.multiply(rows, changes, b.rowsOf(rows), b.step[:1], b.step[1:])
		}
		for at := range kinks {
			kinks[at].follow(changes[at>>shift], b.Weight(rows.lo+at>>shift), &own)
		}
		simd.Axpy(1, own.sums[:], sum)
		lock.Lock()
		defer lock.Unlock()
		o.primal, o.dual = max(o.primal, own.primal), max(o.dual, own.dual)
	})
	ranks, err := b.env.Group.Gather([]float64{o.primal, o.dual})
	b.fail(err)
	for _, rank := range ranks {
		o.primal, o.dual = max(o.primal, rank[0]), max(o.dual, rank[1])
	}
	for a, c := range b.corners {
		b.columns[a].follow(c.unit*b.step[1+c.column], 1/b.n, &o)
	}
	return o
}

// setAims gives the row equations the changes in z at which the rows would keep their slopes, given the slopes
// that they would have with no change. It returns those that they have now.
func (b *barrier) setAims(rows block, unmoved []float64) []float64 {
	slopes, curvatures := b.sumRows(rows.value, rows, (*kink).slope), b.sumRows(rows.z, rows, (*kink).curvature)
	for r, slope := range slopes {
		b.changes[rows.lo+r] = (slope - unmoved[r]) / curvatures[r]
	}
	return slopes
}

// eachSlope calls f with each row and its multiplier, from any goroutine.
func (b *barrier) eachSlope(f func(i int, slope float64)) {
	b.scan(nil, func(_ []float64, rows block) {
		for r, slope := range b.sumRows(rows.slope, rows, (*kink).slope) {
			f(rows.lo+r, slope)
		}
	})
}

// solution returns θ within the bounds and, if that is wanted, exactly at the corners that hold it.
func (b *barrier) solution(prune bool) []float64 {
	theta := slices.Clone(b.theta)
	for a, holds := range b.holding {
		if holds && prune {
			theta[1+b.corners[a].column] = b.corners[a].at
		}
	}
	b.confine(theta)
	for j, centre := range b.centre {
		theta[0] += centre * (b.theta[1+j] - theta[1+j])
	}
	return theta
}

func (b *barrier) State() loop.State {
	return loop.State{"theta": &b.theta, "kinks": &b.rows, "columns": &b.columns, "steps": &b.steps}
}
