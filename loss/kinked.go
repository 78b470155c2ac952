package loss

import "fmt"

// Hinge is max(0, 1 − y·z), for y = ±1.
type Hinge struct{}

func (Hinge) Shape(y float64) Shape {
	return Shape{From: y, To: y, Left: (-y - 1) / 2, Right: (1 - y) / 2}
}

func (l Hinge) Value(z, y float64) float64   { return l.Shape(y).Value(z) }
func (l Hinge) Slope(z, y float64) float64   { return l.Shape(y).Slope(z) }
func (Hinge) Curvature(_, _ float64) float64 { return 0 }
func (l Hinge) Traits() Traits               { return Traits{Of: l, Targets: Labels} }

// Quantile is the pinball loss: Tau·(y − z) where z is below y, and (1 − Tau)·(z − y) above.
type Quantile struct{ Tau float64 }

func (l Quantile) Shape(y float64) Shape {
	return Shape{From: y, To: y, Left: -l.Tau, Right: 1 - l.Tau}
}

func (l Quantile) Value(z, y float64) float64   { return l.Shape(y).Value(z) }
func (l Quantile) Slope(z, y float64) float64   { return l.Shape(y).Slope(z) }
func (Quantile) Curvature(_, _ float64) float64 { return 0 }

func (l Quantile) Traits() Traits {
	if !(l.Tau > 0 && l.Tau < 1) {
		return Traits{Err: fmt.Errorf("Quantile.Tau is %v; it must be between 0 and 1", l.Tau)}
	}
	return Traits{Of: l}
}
