package variance

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/data/table"
)

// fineStep is that of a difference, in standard errors. A likelihood is a parabola at that scale, and far from its rounding.
// A fit that is all but exact needs coarseStep to clear that.
const fineStep, coarseStep = 1e-3, 1e-2

// hessianRoot finds directions in which the Hessian is nearly the identity, as differences are then
// accurate whatever the parameters' units and correlations. It confirms the Hessian with a longer step.
func (f *Fit) hessianRoot() (*mat.Dense, error) {
	const mostRounds, longer, agreement = 4, 4, 0.01
	const suspect = 100 // an inflation that is the likelier cause of a disagreement
	n := len(f.Free)
	scales := make([]float64, n)
	for k := range scales {
		var err error
		if scales[k], err = f.scale(k); err != nil {
			return nil, err
		}
	}
	root := mat.DenseCopyOf(mat.NewDiagDense(n, scales))
	for range mostRounds {
		curvatures, axes, err := f.curvatures(root, fineStep)
		if err != nil {
			return nil, err
		}
		root.Mul(root, axes)
		root.Apply(func(_, k int, x float64) float64 { return x / math.Sqrt(max(math.Abs(curvatures[k]), leastRemainder)) }, root)
		if nearOne(curvatures[0]) && nearOne(curvatures[n-1]) {
			break
		}
	}
	curvatures, _, err := f.curvatures(root, longer*fineStep)
	if err != nil {
		return nil, err
	}
	inflations := make([]float64, n) // of each standard error, by the other parameters
	for k := range inflations {
		inflations[k] = floats.Norm(root.RawRowView(k), 2) / scales[k]
	}
	switch worst, agrees := floats.MaxIdx(inflations), curvatures[0] > 1-agreement && curvatures[n-1] < 1+agreement; {
	case inflations[worst] > 1/leastRemainder || !agrees && inflations[worst] > suspect:
		return nil, f.errSingular(worst)
	case !agrees:
		return nil, errNoHessian
	}
	return root, nil
}

var errNoHessian = errors.New("sgd: there are no standard errors, as F is no parabola near the solution: " +
	"it has a kink or an edge there, or the data do not determine a parameter")

func nearOne(curvature float64) bool { return curvature > 0.5 && curvature < 2 }

// scale returns about the standard error that parameter k would have if the others were known.
func (f *Fit) scale(k int) (float64, error) {
	const mostTries, mostChange = 30, 100.0
	axis := mat.NewDense(len(f.Free), 1, nil)
	scale := cmp.Or(math.Abs(f.Theta[f.Free[k]]), 1)
	for range mostTries {
		axis.Set(k, 0, scale)
		change, err := f.difference(axis, 0, fineStep)
		if err != nil {
			return 0, err
		}
		curvature := change.AtVec(0)
		switch {
		case nearOne(curvature):
			return scale, nil
		case math.IsNaN(curvature):
			scale /= mostChange
		default:
			scale /= min(max(math.Sqrt(max(curvature, 0)), 1/mostChange), mostChange)
		}
	}
	return 0, fmt.Errorf("sgd: there are no standard errors, as F is no parabola in %s: "+
		"it does not depend on it, has a kink or an edge there, or falls for ever", f.Names[k])
}

// difference returns column k of the Hessian in a basis. It is NaN if a step leaves the bounds.
func (f *Fit) difference(basis *mat.Dense, k int, step float64) (*mat.VecDense, error) {
	var slopes [2]*mat.VecDense
	for side, step := range [2]float64{step, -step} {
		theta := f.along(basis.ColView(k), step)
		if f.checkBounds(theta) != nil {
			_, n := basis.Dims()
			return mat.NewVecDense(n, slices.Repeat([]float64{math.NaN()}, n)), nil
		}
		var err error
		if _, slopes[side], err = f.slope(basis, theta); err != nil {
			return nil, err
		}
	}
	slopes[0].SubVec(slopes[0], slopes[1])
	slopes[0].ScaleVec(1/(2*step), slopes[0])
	return slopes[0], nil
}

// curvatures returns the eigenvalues of the Hessian in a basis, in rising order, and their axes.
func (f *Fit) curvatures(basis *mat.Dense, step float64) ([]float64, *mat.Dense, error) {
	n := len(f.Free)
	hessian := mat.NewDense(n, n, nil)
	for k := range n {
		column, err := f.difference(basis, k, step)
		if err != nil {
			return nil, nil, err
		}
		hessian.SetRow(k, column.RawVector().Data)
	}
	hessian.Add(hessian, hessian.T())
	hessian.Scale(0.5, hessian)
	var eigen mat.EigenSym
	if data := hessian.RawMatrix().Data; table.FirstNonFinite(data) >= 0 || !eigen.Factorize(mat.NewSymDense(n, data), true) {
		return nil, nil, errNoHessian
	}
	var axes mat.Dense
	eigen.VectorsTo(&axes)
	return eigen.Values(nil), &axes, nil
}
