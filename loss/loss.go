// Package loss holds the losses of linear models. A loss ℓ(z, y) is the cost of
// the linear predictor z = x·w + b for a row whose target is y.
//
// A type of your own that implements [Loss] can be fitted by sgd.Linear, through
// the same solvers and fast paths as the losses here. [Described], [Vectorized] and
// [Kinked] are optional. A type may embed a loss and override its methods: each optional
// method is compared with the plain three at some points, and is used only if it agrees.
package loss

// A Loss is convex in z, and safe for concurrent use. Its slope must be
// continuous, unless it is [Kinked]. A classifier's targets are −1 and +1.
type Loss interface {
	Value(z, y float64) float64     // ℓ
	Slope(z, y float64) float64     // ∂ℓ/∂z
	Curvature(z, y float64) float64 // ∂²ℓ/∂z²
}

// A Vectorized loss does many rows in one call. That changes only the speed.
type Vectorized interface {
	Loss
	// Evaluate fills value, slope and curvature from z and y.
	// The five slices have one length, and do not overlap.
	Evaluate(value, slope, curvature, z, y []float64)
}

// A Kinked loss is made of straight lines. Fits with it stop on a duality gap.
type Kinked interface {
	Loss
	// Shape returns the lines for the target y.
	Shape(y float64) Shape
}

// Shape describes a loss that is zero for z in [From, To], and has the slope
// Left ≤ 0 below that interval and Right ≥ 0 above it.
type Shape struct{ From, To, Left, Right float64 }

// Value returns the loss at z.
func (s Shape) Value(z float64) float64 { return max(s.Left*(z-s.From), s.Right*(z-s.To), 0) }

// Slope returns a subgradient at z.
func (s Shape) Slope(z float64) float64 {
	switch {
	case z < s.From:
		return s.Left
	case z > s.To:
		return s.Right
	}
	return 0
}
