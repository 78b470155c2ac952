// Package rule implements the update rules once, for float32 and float64.
package rule

// Kind names a rule whose update of one coordinate needs no other coordinate.
type Kind int

const (
	Plain    Kind = iota // θ ← θ − η·g
	Momentum             // Beta1 is γ
	Adaptive             // v ← Beta2·v + Gain·g²; θ ← θ − η·g/(√v + ε)
	Adam
)

// A Spec is a validated rule of some Kind, in no particular precision.
type Spec struct {
	Kind              Kind
	Rate              interface{ At(t int) float64 }
	Beta1, Beta2      float64
	Gain              float64
	Epsilon, Decay    float64
	Nesterov, AMSGrad bool
}
