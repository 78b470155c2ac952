package linear

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/loss"
)

// A Loss is a loss with all that is known of it. A type that embeds another loss inherits
// optional methods that may be untrue of it, so each is first checked against the plain three.
type Loss struct {
	loss.Loss
	traits     loss.Traits // with Least and CurvatureBound always set
	evaluate   evaluator
	kinked     loss.Kinked // nil for a smooth loss
	logistic   bool        // the softmax and the logistic kernels serve
	quadratic  bool        // its curvature does not depend on z
	classifies bool
	residual   bool  // it depends on z − y alone
	unshaped   error // says that it has a kink and no Shape, which would mislead a solver
	shares     bool  // it is the binomial one
}

// An evaluator fills value, slope and curvature for the predictors z and the targets y.
type evaluator func(value, slope, curvature, z, y []float64)

// NewLoss describes l for a classifier or for a regression.
func NewLoss(l loss.Loss, classify bool) (*Loss, error) {
	own := &Loss{Loss: l, evaluate: rowByRow(l), classifies: classify}
	if described, ok := l.(loss.Described); ok {
		own.traits = described.Traits()
	}
	if err := own.check(classify); err != nil {
		return nil, err
	}
	p := probes[own.traits.Targets]
	if classify {
		p = probes[loss.Labels]
	}
	if err := p.checkSlopes(l); err != nil {
		return nil, err
	}
	truth := p.table(own.evaluate)
	agrees := func(e evaluator) bool { return floats.EqualFunc(p.table(e), truth, alike) }

	if of := own.traits.Of; of != nil && !agrees(rowByRow(of)) {
		own.traits = loss.Traits{Link: own.inheritedLink(), Targets: own.traits.Targets}
	}
	// An override may act only on some targets, which no probe need meet.
	if vectorized, ok := check.Own[loss.Vectorized](l); ok && agrees(vectorized.Evaluate) {
		own.evaluate = vectorized.Evaluate
	}
	if _, ok := check.Own[loss.Described](l); ok {
		own.quadratic = own.traits.Quadratic
	}
	own.logistic = own.traits.Link == loss.Logit && agrees(simd.LogisticLoss)
	if kinked, ok := l.(loss.Kinked); ok {
		if p.hasShape(kinked) {
			own.kinked, own.traits.NonNegative = kinked, true
		} else if curvatures := truth[2*len(p.z):]; allZero(curvatures) {
			return nil, fmt.Errorf("sgd: the Shape of %T does not match its Value; if it embeds a loss, override both", l)
		}
	}
	if !own.Kinked() && !own.traits.StrictlyConvex {
		own.unshaped = p.checkSmooth(l)
	}
	own.residual = !classify && ofResiduals(l)
	if own.traits.Least == nil {
		own.traits.Least = own.least
	}
	if own.traits.CurvatureBound == nil {
		own.traits.CurvatureBound = own.curvatureBound
	}
	return own, nil
}

func (l *Loss) check(classify bool) error {
	t := l.traits
	_, knownTargets := probes[t.Targets]
	knownLink := t.Link == loss.Identity || t.Link == loss.Log || t.Link == loss.Logit && t.Targets == loss.Labels
	switch {
	case t.Err != nil:
		return fmt.Errorf("sgd: %w", t.Err)
	case !knownTargets || !knownLink:
		return fmt.Errorf("sgd: the traits of %T give the link %q for the targets %q, which no model has", l.Loss, t.Link, t.Targets)
	case t.Targets != loss.Reals && classify != (t.Targets == loss.Labels):
		return fmt.Errorf("sgd: Linear.Classify is %v; it must be %v with %T", classify, !classify, l.Loss)
	}
	return nil
}

// CheckPenalty refuses a kinked classifier with no penalty.
func (l *Loss) CheckPenalty(l1, l2 float64) error {
	if l.Kinked() && l.traits.Targets == loss.Labels && l1 == 0 && l2 == 0 {
		return errors.New("sgd: an SVM with no penalty has no margin to widen; set an L2, such as 1e-4")
	}
	return nil
}

// CheckTargets names the first of Data.Y that the loss does not take.
func (l *Loss) CheckTargets(y []float64) error {
	const advice = "in row %d (counted from 0); correct it or, for a response that can be so, fit %s"
	switch l.traits.Targets {
	case loss.NonNegativeReals:
		if i := slices.IndexFunc(y, func(y float64) bool { return y < 0 }); i >= 0 {
			return fmt.Errorf("sgd: Data.Y has the negative count %v "+advice, y[i], i, "LeastSquares")
		}
	case loss.PositiveReals:
		if i := slices.IndexFunc(y, func(y float64) bool { return y <= 0 }); i >= 0 {
			return fmt.Errorf("sgd: Data.Y has %v, which is not positive, "+advice, y[i], i,
				"loss.Tweedie, which takes zeros, or LeastSquares")
		}
	}
	return nil
}

// Known returns the traits that hold of the loss, with Least always set.
func (l *Loss) Known() *loss.Traits { return &l.traits }

// Link returns what z stands for.
func (l *Loss) Link() loss.Link { return l.traits.Link }

// Least returns the least loss for the target, or NaN if it is not known.
func (l *Loss) Least(y float64) float64 { return l.traits.Least(y) }

// Kinked reports whether the loss is made of straight lines.
func (l *Loss) Kinked() bool { return l.kinked != nil }

// inheritedLink returns the link of a loss that another has changed, if z still stands for the same.
func (l *Loss) inheritedLink() loss.Link {
	for _, z := range []float64{-2, 0.5, 3} {
		var holds bool
		switch l.traits.Link {
		case loss.Log: // z is best for the target exp z
			holds = alike(l.Slope(z, math.Exp(z)), 0)
		case loss.Logit: // z is best where the odds are exp z, times any ratio of the classes' weights
			holds = alike(l.Slope(z, -1)/l.Slope(z, 1), math.Exp(z)*l.Slope(0, -1)/l.Slope(0, 1))
		}
		if !holds {
			return loss.Identity
		}
	}
	return l.traits.Link
}

// least stands in for Traits.Least. A convex loss is least where it has no slope.
func (l *Loss) least(y float64) float64 {
	switch {
	case l.Kinked():
		return 0
	case l.Slope(y, y) == 0:
		return l.Value(y, y)
	}
	return math.NaN()
}

// curvatureBound stands in for Traits.CurvatureBound: it looks at z, at the best z, and at a typical row.
func (l *Loss) curvatureBound(z, y float64) float64 {
	if l.traits.Link == loss.Log {
		return max(l.Curvature(z, y), l.Curvature(l.logMean(y), y))
	}
	return max(l.Curvature(z, y), l.Curvature(y, y), l.Curvature(0, 1))
}

// logMean returns the z that one target suggests under the log link. Half a count keeps a zero's finite.
func (l *Loss) logMean(y float64) float64 {
	if l.traits.Targets == loss.PositiveReals {
		return math.Log(y)
	}
	return math.Log(y + 0.5)
}

// saturates reports whether some target is fitted best by an infinite z.
func (l *Loss) saturates() bool {
	return l.traits.Link == loss.Logit || l.traits.Link == loss.Log && l.traits.Targets != loss.PositiveReals
}

// resistant reports whether the loss is one of residuals that is not a likelihood, as Huber's and a quantile's are.
func (l *Loss) resistant() bool {
	t := l.traits
	return l.residual && t.Link == loss.Identity && t.Targets == loss.Reals && t.LogNormalizer == nil && !t.FixedDispersion
}

// ofResiduals reports whether the slope stays the same when z and y move together.
func ofResiduals(l loss.Loss) bool {
	differs := func(r float64) bool { return !alike(l.Slope(3+r, 3), l.Slope(50+r, 50)) }
	return !slices.ContainsFunc([]float64{-2.75, -0.25, 0.75, 30}, differs)
}

// quantile returns the shape of a loss that is a quantile's: two lines of fixed slopes that meet at y.
func (l *Loss) quantile() (shape loss.Shape, ok bool) {
	if !l.Kinked() {
		return shape, false
	}
	shape = l.kinked.Shape(1)
	differs := func(y float64) bool {
		return l.kinked.Shape(y) != loss.Shape{From: y, To: y, Left: shape.Left, Right: shape.Right}
	}
	return shape, !slices.ContainsFunc(probes[l.traits.Targets].y, differs)
}

func rowByRow(l loss.Loss) evaluator {
	return func(value, slope, curvature, z, y []float64) {
		for i, z := range z {
			value[i], slope[i], curvature[i] = l.Value(z, y[i]), l.Slope(z, y[i]), l.Curvature(z, y[i])
		}
	}
}

// A probe is the points at which two forms of a loss are compared. They reach far into
// the tails, where a loss that was clipped first differs.
type probe struct{ z, y []float64 }

var probes = map[loss.Domain]probe{
	loss.Reals:            newProbe(-1e6, -1, 0.4, 1e6),
	loss.NonNegativeReals: newProbe(0, 3, 1e6),
	loss.PositiveReals:    newProbe(1e-6, 3, 1e6),
	loss.Labels:           newProbe(-1, 1),
}

func newProbe(targets ...float64) (p probe) {
	for _, y := range targets {
		for _, z := range []float64{-300, -2.9, -0.3, 0.8, 2.9, 300} {
			p.z, p.y = append(p.z, z), append(p.y, y)
		}
	}
	return p
}

// table returns the values at all points, then the slopes, then the curvatures.
func (p probe) table(evaluate evaluator) []float64 {
	n := len(p.z)
	table := make([]float64, 3*n)
	evaluate(table[:n], table[n:2*n], table[2*n:], p.z, p.y)
	return table
}

// checkSlopes refuses a loss whose Slope is not that of its Value, on which a solver would find the wrong optimum.
func (p probe) checkSlopes(l loss.Loss) error {
	const step, slack, rounding = 1e-4, 1e-3, 1e-14 // the last two are relative
	for i := 1; i < len(p.z); i += 3 {              // a point on either side of zero, for each target
		z, y := p.z[i], p.y[i]
		before, after := l.Slope(z-step, y), l.Slope(z+step, y)
		secant := (l.Value(z+step, y) - l.Value(z-step, y)) / (2 * step)
		margin := slack*math.Abs(secant) + rounding/step*(math.Abs(l.Value(z, y))+math.Abs(z)+math.Abs(y)+1)
		if table.Finite(margin) && (secant < min(before, after)-margin || secant > max(before, after)+margin) {
			return fmt.Errorf("sgd: the Slope of %T is %.4g at z = %v and y = %v, but its Value changes by %.4g for each unit of z",
				l, l.Slope(z, y), z, y, secant)
		}
	}
	return nil
}

// checkSmooth refuses a loss whose Slope jumps. It searches ever wider intervals on either side of each target.
func (p probe) checkSmooth(l loss.Loss) error {
	const nearest, growth, farthest = 1.0 / 64, 4, 1e12
	for _, y := range slices.Compact(slices.Clone(p.y)) {
		for near, far := 0.0, nearest; far < farthest; near, far = far, growth*far {
			for _, ends := range [][2]float64{{y - far, y - near}, {y + near, y + far}} {
				if z, found := findKink(l, y, ends[0], ends[1]); found {
					return fmt.Errorf("sgd: the Slope of %T jumps at z = %.4g for y = %v, so no optimum can be checked; "+
						"implement loss.Kinked if it is made of straight lines, or smooth it, "+
						"or give Optimize a schedule with Epochs and no Tolerance", l, z, y)
				}
			}
		}
	}
	return nil
}

// findKink closes in on the steepest rise of the slope from a to b, and reports whether no curvature explains it.
func findKink(l loss.Loss, y, a, b float64) (z float64, found bool) {
	const halvings, slack, rounding = 40, 100, 1e-6 // the last is relative to the slopes
	low, high := l.Slope(a, y), l.Slope(b, y)
	least := rounding * (math.Abs(low) + math.Abs(high) + math.Abs(l.Slope(y-1, y)) + math.Abs(l.Slope(y+1, y)))
	for k := 0; k < halvings && high-low > least; k++ {
		z = (a + b) / 2
		if slope := l.Slope(z, y); slope-low > high-slope {
			b, high = z, slope
		} else {
			a, low = z, slope
		}
	}
	explained := slack * (b - a) * max(l.Curvature(a, y), l.Curvature(b, y))
	return z, high-low > max(least, explained) && table.Finite(l.Value(a, y)+l.Value(b, y))
}

func (p probe) hasShape(l loss.Kinked) bool {
	for i, z := range p.z {
		if !alike(l.Shape(p.y[i]).Value(z), l.Value(z, p.y[i])) {
			return false
		}
	}
	return true
}

// alike reports whether two ways to compute a number differ by no more than rounding.
func alike(a, b float64) bool {
	const rounding = 1e-10
	return scalar.EqualWithinAbsOrRel(a, b, rounding, rounding) || math.IsNaN(a) && math.IsNaN(b)
}
