package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// factored is the quadraticModel that keeps a Hessian and its factor for as long as they serve, over
// many steps and penalties. For a quadratic loss that is for ever, and no row need be read again.
type factored struct {
	*workingSet
	hessian dense.Matrix // on centred columns, with the ridge in its diagonal; empty if it is due
	factor  dense.Cholesky
	losses  []float64 // that diagonal without the ridge
	ridge   []float64
	noise   []float64 // of the gradient

	curvature []float64 // of the rows, when the Hessian was taken
	fresh     bool      // that was at the current point
	waste     float64   // the time of the steps that a fresh Hessian would have spared
	anchor    *point    // the last that was evaluated on the rows, for a quadratic loss; without those
}

func (f *factored) minimise(step []float64, _ float64) proposal {
	all := dense.Sequence[int](f.X.Cols)
	kept := f.curvatureShare()
	if kept == 0 {
		f.takeHessian(all)
		kept = 1
	}
	if f.err != nil {
		return proposal{gap: math.Inf(1)}
	}
	f.setRidge()
	grad := slices.Clone(f.at.grad)
	f.penalty.AddGradient(grad, f.at.theta)
	q := &dense.Quadratic{
		H: f.hessian, Factor: &f.factor, X: f.at.theta, Grad: f.centred(grad, all), Fixed: f.padding(), Scale: f.scale(),
		L1: f.penalty.L1, Lower: f.penalty.Lower, Upper: f.penalty.Upper, Noise: f.noise,
	}
	found, err := q.Minimise(f.env.Ctx)
	if err != nil {
		f.fail(err)
		return proposal{gap: math.Inf(1)}
	}
	f.uncentre(step, found.D, all)
	if found.Flat {
		return proposal{gain: found.Gain, gap: math.Inf(1)}
	}
	// The true Hessian is at least that share of this one. Twice the gain is exact on an exponential tail.
	return proposal{gain: found.Gain, gap: 2 * found.Gap() / kept, prunes: f.prunes(step)}
}

// curvatureShare returns the least share that any row still has of its curvature in the Hessian, or 0 if a new one is due.
func (f *factored) curvatureShare() float64 {
	const least = 1e-3 // below which the gap would take more than a step longer to close
	switch {
	case f.hessian.N == 0:
		return 0
	case f.Loss.quadratic:
		return 1
	}
	share := 1.0
	for i, h := range f.at.curvature {
		if h < share*f.curvature[i] {
			share = h / f.curvature[i]
		}
	}
	if share < least {
		return 0
	}
	return share
}

func (f *factored) takeHessian(all []int) {
	f.hessian = f.gram(all, nil, f.shard.hessian(f.at.curvature))
	f.noise = f.gradientNoise(f.hessian, all, f.at.slope)
	f.curvature = append(f.curvature[:0], f.at.curvature...)
	f.factor, f.ridge, f.losses = dense.Cholesky{}, nil, f.losses[:0]
	for a := range f.hessian.N {
		f.losses = append(f.losses, f.hessian.Row(a)[a])
	}
	f.fresh, f.waste = true, 0
}

// setRidge puts the penalty's L2 in the Hessian.
func (f *factored) setRidge() {
	if slices.Equal(f.ridge, f.penalty.L2) {
		return
	}
	f.factor, f.ridge = dense.Cholesky{}, f.penalty.L2
	for a, l2 := range f.ridge {
		f.hessian.Row(a)[a] = f.losses[a] + l2
	}
}

// learn asks for a new Hessian once the old one has misled a step, or wasted as much time as a new one takes.
func (f *factored) learn(length float64, steps int) (renewed bool) {
	k := float64(f.dim())
	if steps > 0 {
		f.waste += f.n*f.passCost() + 2*k*k
	}
	renewed = !f.Loss.quadratic && (length < 1 && !f.fresh || f.waste > f.n*f.gramCost(f.X.Cols)+k*k*k/64)
	if renewed {
		f.hessian = dense.Matrix{}
	}
	f.fresh = false
	return renewed
}

func (f *factored) exact() bool { return f.Loss.quadratic }

func (f *factored) evaluate(at *point) {
	if f.anchor != nil && f.hessian.N > 0 && f.expand(at) {
		return
	}
	f.evaluateRows(at)
	if f.Loss.quadratic {
		f.anchor = &point{theta: slices.Clone(at.theta), grad: slices.Clone(at.grad), value: at.value, slope: at.slope}
	}
}

// expand evaluates a quadratic loss by its Taylor series about the anchor, unless rounding could hide the gap.
func (f *factored) expand(at *point) bool {
	const margin = 0.1 // of the tolerance
	d := slices.Clone(at.theta)
	simd.Axpy(-1, f.anchor.theta, d)
	rise := simd.Dot(f.anchor.grad, d)
	d[0] += simd.Dot(f.centre, d[1:])

	size, product := 0.0, at.grad
	clear(product)
	for a, v := range d {
		if v != 0 {
			own := product[a] + v*f.losses[a]
			simd.Axpy(v, f.hessian.Row(a), product)
			product[a] = own
			size += math.Abs(v) * math.Sqrt(f.losses[a])
		}
	}
	at.value, at.slope = f.anchor.value+rise+simd.Dot(d, product)/2, f.anchor.slope
	simd.Axpy(product[0], f.centre, product[1:])
	simd.Axpy(1, f.anchor.grad, product)
	clear(product[:f.padding()])
	return dense.Singular*size*size <= margin*f.solver.tolerance*max(math.Abs(f.value(at)), f.solver.floor)
}
