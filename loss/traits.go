package loss

import "cmp"

// A Described loss says what its three methods cannot, and so gets all that the losses here get.
type Described interface {
	Loss
	// Traits is called once for each fit, objective or stream.
	Traits() Traits
}

// Traits are facts about a loss. Any may be left out.
type Traits struct {
	// Of is the loss that the traits are true of: set it to the receiver. A type that embeds
	// that loss and changes its values inherits only Err, Targets and, if it still holds, Link.
	Of Loss

	Err     error  // says which of the loss's own parameters is not valid
	Link    Link   // what z stands for
	Targets Domain // a fit refuses any other

	// Least returns the infimum of ℓ(z, y) over z, from which deviances are measured.
	// Without it, that is known only where z = y has no slope; otherwise they are NaN.
	Least func(y float64) float64
	// LogNormalizer returns c(y, φ), where the log of y's density is c(y, φ) − ℓ(z, y)/φ
	// at the dispersion φ. Without it, the log-likelihood is NaN.
	LogNormalizer func(y, dispersion float64) float64
	// FixedDispersion says that φ is 1. Otherwise standard errors estimate it.
	FixedDispersion bool

	// The rest only save time.
	NonNegative    bool                       // ℓ is never below zero
	StrictlyConvex bool                       // its curvature is never zero
	Quadratic      bool                       // its curvature does not depend on z
	CurvatureBound func(z, y float64) float64 // the most curvature between z and the best z for y
}

// A Link says what the linear predictor z stands for.
type Link string

const (
	Identity Link = ""      // the response itself, or a classifier's margin
	Log      Link = "log"   // the log of the mean
	Logit    Link = "logit" // the log odds of the label +1
)

// A Domain is the targets that a loss takes.
type Domain string

const (
	Reals            Domain = ""
	NonNegativeReals Domain = "non-negative reals"
	PositiveReals    Domain = "positive reals"
	Labels           Domain = "labels" // −1 and +1
)

// String returns "identity", "log" or "logit".
func (l Link) String() string { return cmp.Or(string(l), "identity") }

// String returns the domain's name.
func (d Domain) String() string { return cmp.Or(string(d), "reals") }
