package variance

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/loop"
)

// A parameter is undetermined if the others explain its effect to this share of its size. Half the digits are then left.
const leastRemainder = 1e-8

// gaussNewtonRoot takes 2·JᵀJ for the Hessian, as is the custom. A term r² gives its row of J: ∇fᵢ = 2r·∇r.
func (f *Fit) gaussNewtonRoot() (*mat.Dense, error) {
	const nudge = 1e-9 // which makes a residual of exactly zero show its gradient
	n := len(f.Free)
	direction := mat.NewVecDense(n, nil)
	for k, j := range f.Free {
		direction.SetVec(k, (1+loop.Uniform(j))*cmp.Or(f.Theta[j], 1))
	}
	nudged, qr := f.along(direction, nudge), dense.Root{N: n, Data: make([]float64, n*n)}
	f.Rows = 0
	for i := range f.problem.Rows {
		if err := f.problem.Env.Ctx.Err(); err != nil {
			return nil, err
		}
		value, grad := f.term(f.Theta, i)
		if value == 0 {
			value, grad = f.term(nudged, i)
		}
		if value < 0 {
			return nil, fmt.Errorf("sgd: the term of row %d is %.4g, which is no squared residual", i, value)
		}
		if value > 0 {
			grad.ScaleVec(1/math.Sqrt(2*value), grad)
			qr.Add(grad.RawVector().Data)
			f.Rows++
		}
	}
	for k := range n {
		if column := dense.Matrix(qr).Row(k); !(column[k] > leastRemainder*floats.Norm(column, 2)) {
			return nil, f.errSingular(k)
		}
	}
	if f.Rows <= n {
		return nil, f.errFewRows()
	}
	var inverse mat.TriDense
	_ = inverse.InverseTri(mat.NewTriDense(n, mat.Lower, qr.Data)) // it warns of units that differ widely
	return mat.DenseCopyOf(inverse.T()), nil
}

// checkCurvature refuses an F that curves nothing like its squares in some direction, as where a parameter has run off.
func (f *Fit) checkCurvature(root *mat.Dense, step float64) error {
	const mostRatio = 30 // the noise of a few rows explains less
	curvatures, _, err := f.curvatures(root, step*math.Sqrt(f.Dispersion))
	if err == nil && (curvatures[0] < 1.0/mostRatio || curvatures[len(curvatures)-1] > mostRatio) {
		return errNoHessian
	}
	return err
}

// checkSquares refuses terms that do not curve as squares do. Along any line, fᵢ″ − fᵢ′²/(2fᵢ) is 2r·r″, whose sum
// is small or within its noise if the model fits. It is neither for several squares, an added constant, or a robust loss.
func (f *Fit) checkSquares(root *mat.Dense, step float64) error {
	const leastShare, leastScore = 0.1, 4
	const mostRatio = 4 // between the true curvature and that of the squares, noise or no noise
	n := len(f.Free)
	var direction mat.VecDense // of one standard error, along which the squares' curvature is the dispersion
	direction.MulVec(root, mat.NewVecDense(n, slices.Repeat([]float64{math.Sqrt(f.Dispersion / float64(n))}, n)))
	ahead, behind := f.along(&direction, step), f.along(&direction, -step)
	var sum, squares float64
	for i := range f.problem.Rows {
		if err := f.problem.Env.Ctx.Err(); err != nil {
			return err
		}
		value, grad := f.term(f.Theta, i)
		if value == 0 {
			continue
		}
		_, after := f.term(ahead, i)
		_, before := f.term(behind, i)
		slope := mat.Dot(grad, &direction)
		excess := (mat.Dot(after, &direction)-mat.Dot(before, &direction))/(2*step) - slope*slope/(2*value)
		sum, squares = sum+excess, squares+excess*excess
	}
	share := sum / f.Dispersion
	alike := 1+share < mostRatio && 1+share > 1.0/mostRatio
	if !alike || math.Abs(share) > leastShare && math.Abs(sum) > leastScore*math.Sqrt(squares) {
		return errors.New("sgd: the terms do not curve as the squared residuals of a model that fits; " +
			"each must be one square, with nothing added. For any other loss, ask for a likelihood and use its Sandwich errors")
	}
	return f.checkCurvature(root, step)
}
