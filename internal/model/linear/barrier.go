package linear

import (
	"math"
	"slices"
	"sync"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// A kink is one corner of F, in a row's loss or a coefficient's L1. Its argument is above − below, and its slope lies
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
	columns    []kink    // of the L1, whose arguments are the coefficients times unit
	gap        float64   // the sum of the products, which is the duality gap once the dual's constraints are met
	steps      int
	infeasible float64 // the share that is left of the first miss of those constraints

	zeros []bool // the coefficients that the L1 seems to hold at zero

	step      []float64
	curvature []float64 // room for each row's
}

// unit gives the kink of column j the size of a row's. With no L1 on it, that kink is idle.
func (b *barrier) unit(j int) float64 { return 2 * b.l1(1+j) * b.n }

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
	for j := 0; j < b.X.Cols && b.L1 > 0; j++ {
		b.columns = append(b.columns, newKink(b.unit(j)*theta[1+j], -0.5, 0.5, mu))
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
	for j := range b.columns {
		ridges[j] += b.columns[j].curvature() * b.unit(j) * b.unit(j) / b.n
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
	b.zeros = resize(b.zeros, len(b.columns))
	for j, before := range b.columns { // of a size and its slack, the one that falls the faster ends at zero (Tapia, 1980)
		k := &b.columns[j]
		k.move(primal, dual)
		b.zeros[j] = b.unit(j) > 0 && (k.Above+k.Below)/(before.Above+before.Below) < k.Rise*k.Fall/(before.Rise*before.Fall)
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
		b.accumulate(rows, sum[:1], sum[1:], b.rowsOf(rows), b.weigh(rows, slopes))
	})
	if b.err != nil {
		return o
	}
	simd.Axpy(1, b.pull, g)
	b.addRidge(g, b.theta)
	for j := range b.columns {
		g[1+j] += b.columns[j].aimAt(mu) * b.unit(j) / b.n
	}
	clear(g[:b.padding()])
	simd.Scale(-1, g)
	solve(g)

	var lock sync.Mutex
	b.pass(o.sums[:], func(sum []float64, rows block) {
		var own outlook
		changes, kinks := rows.z[:rows.hi-rows.lo], b.kinksOf(rows)
		shift := len(kinks)/len(changes) - 1
		b.multiply(rows, changes, b.rowsOf(rows), b.step[:1], b.step[1:])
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
	for j := range b.columns {
		b.columns[j].follow(b.unit(j)*b.step[1+j], 1/b.n, &o)
	}
	return o
}

// eachSlope calls f with each row and its multiplier, from any goroutine.
func (b *barrier) eachSlope(f func(i int, slope float64)) {
	b.scan(nil, func(_ []float64, rows block) {
		for r, slope := range b.sumRows(rows.slope, rows, (*kink).slope) {
			f(rows.lo+r, slope)
		}
	})
}

// solution returns θ, with exact zeros if they are wanted.
func (b *barrier) solution(prune bool) []float64 {
	theta := slices.Clone(b.theta)
	for j, zero := range b.zeros {
		if zero && prune {
			theta[0] += b.centre[j] * theta[1+j]
			theta[1+j] = 0
		}
	}
	return theta
}

func (b *barrier) State() loop.State {
	return loop.State{"theta": &b.theta, "kinks": &b.rows, "columns": &b.columns, "steps": &b.steps}
}
