package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/loss"
)

// A rowLoss is a row's loss at some linear predictors, with its derivatives. A kink is rounded as an
// interior-point method does it, so that every row has curvature, and the slopes bound F* by duality.
type rowLoss struct {
	value, exact     float64 // rounded, and not
	slack            float64 // the row's part of the duality gap, if it is rounded
	slope, curvature []float64
	excess           []float64 // of each output's exact loss over its least; NaN if that is unknown
	chances          []float64 // of a softmax
}

// evaluate fills in the loss of row i of p at z. The rounding is a length on the axis of z.
func (l *rowLoss) evaluate(p *Problem, i int, z []float64, rounding float64) {
	if l.slope == nil {
		l.slope, l.curvature, l.excess = make([]float64, len(z)), make([]float64, len(z)), make([]float64, len(z))
	}
	l.value, l.exact, l.slack = 0, 0, 0
	if p.Softmax() {
		l.chances = append(l.chances[:0], z...)
		l.value = class.Softmax(l.chances) - z[int(p.Y[i])]
		l.exact, l.excess[0] = l.value, l.value
		l.differentiateSoftmax(int(p.Y[i]))
		return
	}
	for k, z := range z {
		if y := p.target(i, k); p.Loss.Kinked() {
			l.addKinked(k, p.Loss.kinked.Shape(y), z, rounding)
		} else {
			l.addSmooth(k, p.Loss, z, y)
		}
	}
}

func (l *rowLoss) differentiateSoftmax(own int) {
	for k, chance := range l.chances {
		l.slope[k], l.curvature[k] = chance, chance*(1-chance)
	}
	l.slope[own]--
}

// outputFades reports whether output k has lost as much curvature as Newton's step into the tail of a loss takes.
func (l *rowLoss) outputFades(before *rowLoss, k int) bool {
	const left = 0.6
	return l.curvature[k] < left*before.curvature[k] && !math.IsNaN(l.excess[k])
}

func (l *rowLoss) fades(before *rowLoss) bool {
	for k := range l.curvature {
		if l.outputFades(before, k) {
			return true
		}
	}
	return false
}

// dropFading leaves the derivatives of a loss without those outputs, which is nowhere
// higher. It returns how much lower it is here. Own is the row's class in a softmax.
func (l *rowLoss) dropFading(before *rowLoss, own int) (lower float64) {
	for k := range l.curvature {
		switch {
		case !l.outputFades(before, k):
		case l.chances == nil:
			l.slope[k], l.curvature[k] = 0, 0
			lower += l.excess[k]
		case k != own:
			l.chances[k] = 0
		}
	}
	if l.chances == nil {
		return lower
	}
	rest := max(floats.Sum(l.chances), tiny)
	floats.Scale(1/rest, l.chances)
	l.differentiateSoftmax(own)
	return -math.Log(rest)
}

func (l *rowLoss) addSmooth(k int, loss *Loss, z, y float64) {
	// Where a loss is nearly straight, a share of the curvature of reweighted least squares keeps Newton's step finite.
	const secantShare, noise = 1e-2, 1e-9
	value, slope := loss.Value(z, y), loss.Slope(z, y)
	excess := value - loss.traits.Least(y)
	l.slope[k], l.curvature[k] = slope, loss.Curvature(z, y)
	if excess > noise*math.Abs(value) {
		l.curvature[k] = max(l.curvature[k], secantShare*slope*slope/(2*excess))
	}
	l.value, l.exact, l.excess[k] = l.value+value, l.exact+value, excess
}

func (l *rowLoss) addKinked(k int, shape loss.Shape, z, rounding float64) {
	l.slope[k], l.curvature[k], l.excess[k] = 0, 0, 0
	for _, side := range [...]struct{ slope, beyond float64 }{{shape.Left, shape.From - z}, {shape.Right, z - shape.To}} {
		if side.slope == 0 {
			continue
		}
		size, u := math.Abs(side.slope), side.beyond
		root := math.Sqrt(u*u + 4*rounding*rounding)
		lift := 2 * rounding * rounding / (root + math.Abs(u)) // of (u + root)/2 over max(u, 0)
		l.excess[k] += size * max(u, 0)
		l.value += size * (max(u, 0) + lift)
		l.slack += size * math.Abs(u) * lift / root
		l.slope[k] += side.slope * (max(u, 0) + lift) / root
		l.curvature[k] += size * 2 * rounding * rounding / (root * root * root)
	}
	l.exact += l.excess[k]
}

// loss returns only the value, which is quicker.
func (l *rowLoss) loss(p *Problem, i int, z []float64, rounding float64) (value float64) {
	if p.Softmax() || p.Loss.Kinked() {
		l.evaluate(p, i, z, rounding)
		return l.value
	}
	for k, z := range z {
		value += p.Loss.Value(z, p.target(i, k))
	}
	return value
}
