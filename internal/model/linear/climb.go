package linear

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/loss"
)

// A climb is one output's part in a step of ascent. It maximises the dual over one row's multiplier at a time,
// and keeps θ in step. The columns are centred, and their intercept always has a proximal term.
type climb struct {
	*ascent
	output int
	rows   []visit // those in play

	w, gains       []float64 // for each column
	pulls, anchors []float64 // of the multipliers and the anchors, from which w follows; empty if it is a multiple of α·x alone
	ones           []float64 // for simd.Shrink
	centred        bool

	intercept, interceptGain, interceptAnchor float64 // of the centred columns
	shift                                     float64 // w·centre
}

// A visit is what a row's step needs beside its values, side by side.
type visit struct {
	row                      int
	y, offset, weight, alpha float64
	norm                     float64 // Σ gain·(x − centre)² with the intercept's gain, or 0 until it is needed
}

// start puts θ where the multipliers and the anchors pull it, with the anchors at the current point.
func (c *climb) start(a *ascent, k int, gains []float64) {
	const interceptShare = 0.05 // of a typical row's squared norm
	c.ascent, c.output, c.gains, c.centred = a, k, gains, !allZero(a.centre)
	c.w, c.pulls, c.anchors = resize(c.w, len(gains)), resize(c.pulls, len(gains)), resize(c.anchors, len(gains))
	if c.ones == nil && a.L1 > 0 {
		c.ones = repeatAfter(0, 1, len(gains))
	}
	c.interceptAnchor = a.at.theta[k]
	slope := a.at.grad[k]
	for j, centre := range a.centre {
		c.anchors[j] = a.column(a.at.theta, j)[k]
		c.interceptAnchor += centre * c.anchors[j]
		c.pulls[j] = centre*slope - a.column(a.at.grad, j)[k]
		if gains[j] > 0 {
			c.pulls[j] += c.anchors[j] / gains[j]
		}
	}
	c.follow()
	even := !slices.ContainsFunc(gains, func(gain float64) bool { return gain != 1/a.L2 })
	if even && a.L1 == 0 && (a.X.Sparse == nil || !c.centred) {
		c.pulls, c.anchors = c.pulls[:0], c.anchors[:0]
	}
	c.interceptGain = 0
	for i, stride := 0, 1+a.X.Rows/blockRows; i < a.X.Rows && a.Intercept; i += stride {
		c.interceptGain += interceptShare * a.squaredDistance(i, gains) * float64(stride) / a.n
	}
	c.intercept = c.interceptAnchor - c.interceptGain*slope

	c.rows = slices.Grow(c.rows[:0], len(a.Y))
	for i := range a.Y {
		if weight := a.Weight(i) / a.n; weight > 0 {
			c.rows = append(c.rows, visit{i, a.Problem.target(i, k), a.offset(i), weight, a.alpha[i*a.Outputs+k], 0})
		}
	}
}

// follow sets w from the pulls.
func (c *climb) follow() {
	copy(c.w, c.pulls)
	if c.L1 > 0 {
		simd.Shrink(c.w, c.ones, c.L1)
	}
	simd.Multiply(c.w, c.gains)
	c.shift = simd.Dot(c.w, c.centre)
}

// moveAnchors moves the columns' up to w.
func (c *climb) moveAnchors() {
	for j, anchor := range c.anchors {
		if c.gains[j] > 0 {
			c.pulls[j] += (1/c.gains[j] - c.L2) * (c.w[j] - anchor)
			c.anchors[j] = c.w[j]
		}
	}
	c.follow()
}

// run takes rounds over the rows in play until they are nearly solved. It returns its visits, in passes.
func (c *climb) run(random *rand.PCG) (spent float64) {
	const (
		mostSpent = 10   // before the rows that were dropped are looked at again
		deepest   = 1e-3 // share of the gap, past which those rows are likely to hold most of it
		anchoring = 0.5  // passes between moves of the anchors; if they lag by more, θ swings about its optimum
	)
	playing, margin := c.rows, math.Inf(1)
	if c.Loss.Kinked() && c.steps > 1 && c.proximity == 0 {
		playing, margin = c.screen()
	}
	goal, anchored := max(c.target()/4, deepest*c.at.excess)/float64(c.Outputs), 0.0
	for gap := math.Inf(1); gap > goal && spent < mostSpent && c.env.Ctx.Err() == nil; {
		if len(c.anchors) > 0 && spent >= anchored+anchoring {
			c.moveAnchors()
			anchored = spent
		}
		spent += float64(len(playing)) / c.n
		shuffle(playing, random)
		playing, margin, gap = c.round(playing, margin)
		c.intercept, c.interceptAnchor = 2*c.intercept-c.interceptAnchor, c.intercept
	}
	return spent
}

// finish writes the output's multipliers, and its part of theta.
func (c *climb) finish(theta []float64) {
	for _, v := range c.rows {
		c.alpha[v.row*c.Outputs+c.output] = v.alpha
	}
	theta[c.output] = c.interceptAnchor - simd.Dot(c.w, c.centre)
	for j, w := range c.w {
		c.column(theta, j)[c.output] = w
	}
}

// shuffle is rand.Shuffle without its two indirect calls for each row.
func shuffle(rows []visit, random *rand.PCG) {
	for i := len(rows) - 1; i > 0; i-- {
		j, _ := bits.Mul64(random.Uint64(), uint64(i+1))
		rows[i], rows[j] = rows[j], rows[i]
	}
}

// screen is a round that only chooses the rows, by the current point.
func (c *climb) screen() (playing []visit, margin float64) {
	off := func(v *visit) float64 {
		return offKink(c.Loss.kinked.Shape(v.y), c.at.z[v.row*c.Outputs+c.output], v.alpha)
	}
	for r := range c.rows {
		margin = max(margin, off(&c.rows[r]))
	}
	kept := 0
	for r := range c.rows {
		if off(&c.rows[r]) >= -margin {
			c.rows[kept], c.rows[r] = c.rows[r], c.rows[kept]
			kept++
		}
	}
	return c.rows[:kept], margin
}

// round visits the rows, and keeps in play all but those that rest farther than the margin from a kink.
// It returns the next margin, and the rows' share of the duality gap as it found them.
func (c *climb) round(rows []visit, margin float64) (playing []visit, next, gap float64) {
	const spread = 1.5 // times the root mean square of how far rows were off
	kept, moves, squares := 0, 0.0, 0.0
	for r := range rows {
		if r%blockRows == 0 && c.env.Ctx.Err() != nil {
			break
		}
		if r%burst == 0 {
			c.prefetch(rows[r:])
		}
		v := &rows[r]
		z := [1]float64{c.intercept - c.shift + v.offset}
		AddRowProduct(z[:], &c.X, v.row, c.w)
		if c.Loss.Kinked() {
			shape := c.Loss.kinked.Shape(v.y)
			off := offKink(shape, z[0], v.alpha)
			if off < -margin {
				continue
			}
			if off > 0 {
				moves, squares = moves+1, squares+off*off
				gap += v.weight * (shape.Value(z[0]) - tangent(shape, v.alpha, z[0]))
				alpha, _ := smoothSlope(shape, z[0], v.alpha, 1/max(c.reach(v), leastDivisor))
				c.move(v, alpha)
			}
		} else {
			alpha, excess := logisticStep(z[0], v.y, v.alpha, c.reach(v))
			gap += v.weight * excess
			c.move(v, alpha)
		}
		rows[kept], rows[r] = rows[r], rows[kept]
		kept++
	}
	return rows[:kept], spread * math.Sqrt(squares/max(moves, 1)), gap
}

// offKink returns how far z is outside the interval on which the loss has the slope α. It is negative inside.
func offKink(shape loss.Shape, z, alpha float64) float64 {
	from, to := shape.From, shape.To
	if alpha > 0 {
		from = shape.To
	} else if alpha < 0 {
		to = shape.From
	}
	if alpha == shape.Left {
		from = math.Inf(-1)
	}
	if alpha == shape.Right {
		to = math.Inf(1)
	}
	return max(from-z, z-to)
}

// logisticStep returns a multiplier that is nearer the slope at z, if z falls by reach for each unit that it rises,
// and about the row's share of the duality gap. It takes the greatest curvature on the way, and so never overshoots.
func logisticStep(z, y, alpha, reach float64) (next, excess float64) {
	from, to := -y*alpha, 1/(1+math.Exp(y*z))
	nearest := min(max(0.5, min(from, to)), max(from, to)) // to a half
	curvature := nearest*(1-nearest) + tiny
	return -y * (from + (to-from)/(1+reach*curvature)), square(to-from) / (2 * curvature)
}

// burst is the number of rows that are fetched together, so that the waits for them overlap.
const burst = 8

// prefetch brings the second burst of those rows into the cache and,
// if w is too long to stay there, what the first burst needs of that.
func (c *climb) prefetch(rows []visit) {
	const most = 128 // values; the CPU finds the rest of a row itself
	if len(rows) < 2*burst || c.X.NumStored() < cachedValues {
		return
	}
	var columns [burst][]int32
	var values [burst][]float64
	for r := range burst {
		columns[r], values[r] = c.X.Stored(rows[burst+r].row)
	}
	for r := range burst {
		simd.Prefetch(values[r][:min(len(values[r]), most)])
		if columns[r] != nil {
			simd.Prefetch(columns[r][:min(len(columns[r]), most)])
		}
	}
	if c.X.Sparse != nil && len(c.w) > cachedValues {
		for _, v := range rows[:burst] {
			columns, _ := c.X.Sparse.Row(v.row)
			simd.PrefetchRecords(c.w, 1, columns)
		}
	}
}

// cachedValues is about how many numbers a core's own cache holds.
const cachedValues = 1 << 17

// reach returns how far the row's z falls for each unit that its multiplier rises.
func (c *climb) reach(v *visit) float64 {
	if v.norm > 0 {
		return v.weight * v.norm
	}
	if _, values := c.X.Stored(v.row); c.centred || len(c.pulls) > 0 {
		v.norm = c.interceptGain + c.squaredDistance(v.row, c.gains)
	} else {
		v.norm = c.interceptGain + simd.Dot(values, values)/c.L2
	}
	return v.weight * v.norm
}

// move gives the row that multiplier.
func (c *climb) move(v *visit, alpha float64) {
	pull := v.weight * (v.alpha - alpha)
	v.alpha = alpha
	c.intercept += pull * c.interceptGain
	if len(c.pulls) == 0 {
		AddRowOuter(c.w, &c.X, v.row, []float64{pull / c.L2})
		if c.centred {
			simd.Axpy(-pull/c.L2, c.centre, c.w)
			c.shift = simd.Dot(c.w, c.centre)
		}
		return
	}
	if c.X.Sparse == nil {
		simd.Axpy(pull, c.X.Row(v.row), c.pulls)
		simd.Axpy(-pull, c.centre, c.pulls)
		c.follow()
		return
	}
	w, pulls, gains, centre, l1, shift := c.w, c.pulls, c.gains, c.centre, c.L1, c.shift
	for j, x := range c.X.Entries(v.row) {
		pulls[j] += pull * (x - centre[j])
		next := objective.Shrink(pulls[j], l1) * gains[j]
		shift += (next - w[j]) * centre[j]
		w[j] = next
	}
	c.shift = shift
}
