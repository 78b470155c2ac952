// Package variance gives the covariance of the estimates that minimise a user's objective: a sum of
// negative log-likelihoods, or of squared residuals. It needs only the terms and their gradients.
package variance

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A Fit is the estimation of the parameters that are not frozen.
type Fit struct {
	Free  []int     // their places in θ
	Names []string  // of each
	Theta []float64 // all of θ
	Sum   float64   // Σ fᵢ there
	Rows  int       // but for squares that are zero whatever θ is, as those of no weight are

	Dispersion      float64 // 1 for a likelihood
	Model, Sandwich *mat.SymDense

	problem *objective.Problem
	squares bool
	grad    []float64
}

// mostParameters bounds the work: a checked Hessian takes about ten passes for each, and time with their cube.
const mostParameters = 1000

// New returns a fit that is yet to be measured, or an error if the problem can have no standard errors.
func New(p *objective.Problem, squares bool) (*Fit, error) {
	f := &Fit{Rows: p.Rows, problem: p, squares: squares, grad: make([]float64, p.Dim)}
	penalty, names := &p.Penalty, []string(nil)
	if named, ok := p.Terms.(interface{ Names() []string }); ok {
		names = named.Names()
		if len(names) != p.Dim {
			return nil, fmt.Errorf("sgd: the objective has %d Names for %d parameters", len(names), p.Dim)
		}
	}
	for j := range p.Dim {
		if penalty.Lower != nil && penalty.Lower[j] == penalty.Upper[j] {
			continue
		}
		name := fmt.Sprintf("theta[%d]", j)
		if names != nil {
			name = names[j]
		}
		f.Free, f.Names = append(f.Free, j), append(f.Names, name)
	}
	switch n := len(f.Free); {
	case penalty.Shrinks() || penalty.Project != nil:
		return nil, errors.New("sgd: standard errors do not hold under a penalty or a projection; leave it out")
	case n == 0 || n > mostParameters:
		return nil, fmt.Errorf("sgd: standard errors need from 1 to %d parameters that are not frozen, but there are %d",
			mostParameters, n)
	case squares && p.Rows <= n:
		return nil, f.errFewRows()
	}
	return f, nil
}

func (f *Fit) errFewRows() error {
	return fmt.Errorf("sgd: %d rows leave nothing from which to estimate the noise, beside %d parameters", f.Rows, len(f.Free))
}

// Tolerance is a gap from which a few of Newton's steps reach the optimum. A standard error is worth about 1/n of F.
func (f *Fit) Tolerance() float64 { return min(max(1e-2/float64(f.problem.Rows), 1e-8), 1e-4) }

// Distances from the optimum, in standard errors: one that is not worth a step, and the most that rounding may leave.
const negligible, acceptable = 1e-7, 1e-2

// Measure takes θ from near the optimum onto it, and sets the covariances there.
func (f *Fit) Measure(theta []float64) error {
	const mostRounds = 5
	f.Theta = slices.Clone(theta)
	var root *mat.Dense  // times its transpose, it is the inverse Hessian of Σ fᵢ
	var distance float64 // from where that was measured, as only there does it hold
	for range mostRounds {
		err := f.checkBounds(f.Theta)
		if err == nil && f.squares {
			root, err = f.gaussNewtonRoot()
		} else if err == nil {
			root, err = f.hessianRoot()
		}
		if err != nil {
			return err
		}
		var left float64
		if distance, left, err = f.polish(root); err != nil {
			return err
		}
		if distance-left < acceptable*acceptable { // too little to change the curvature
			break
		}
	}
	if !(distance <= acceptable) {
		return fmt.Errorf("%w: standard errors need the optimum, but θ stays %.2g of them from it; "+
			"F may have a kink there or a wrong gradient, fall for ever, or fit the data exactly", loop.ErrNotConverged, distance)
	}
	if f.squares && f.checkSquares(root, coarseStep) != nil { // as it may be in a sharply bent valley
		if err := f.checkSquares(root, fineStep); err != nil {
			return err
		}
	}
	f.Model = new(mat.SymDense)
	f.Model.SymOuterK(f.Dispersion, root)
	return f.sandwich(root)
}

// polish takes Newton's steps with one Hessian, while they help. It returns the distances before and after.
func (f *Fit) polish(root *mat.Dense) (before, after float64, err error) {
	const mostSteps = 50
	var first float64
	trial := f.Theta
	for step := range mostSteps {
		sum, slope, err := f.slope(root, trial)
		if err != nil {
			return 0, 0, err
		}
		dispersion := 1.0
		if f.squares {
			dispersion = 2 * sum / float64(f.Rows-len(f.Free))
		}
		length := mat.Norm(slope, 2)
		if step == 0 {
			first = length
		} else if !(length < after*math.Sqrt(f.Dispersion)) {
			break
		}
		f.Theta, f.Sum, f.Dispersion, after = trial, sum, dispersion, length/math.Sqrt(dispersion)
		if !(after > negligible) {
			break
		}
		var move mat.VecDense
		move.MulVec(root, slope)
		trial = f.along(&move, -1)
		if err := f.checkBounds(trial); err != nil {
			return 0, 0, err
		}
	}
	return first / math.Sqrt(f.Dispersion), after, nil
}

// slope returns Σ fᵢ, and its derivatives along the columns of basis.
func (f *Fit) slope(basis mat.Matrix, theta []float64) (sum float64, slope *mat.VecDense, err error) {
	mean, err := f.problem.Evaluate(f.grad, theta, nil)
	n, slope := float64(f.problem.Rows), new(mat.VecDense)
	slope.MulVec(basis.T(), f.free(f.grad))
	slope.ScaleVec(n, slope)
	return n * mean, slope, err
}

// term returns fᵢ and its gradient in the free parameters.
func (f *Fit) term(theta []float64, i int) (float64, *mat.VecDense) {
	clear(f.grad)
	value := f.problem.Terms.AddGradient(f.grad, theta, i)
	return value, f.free(f.grad)
}

func (f *Fit) free(all []float64) *mat.VecDense {
	part := mat.NewVecDense(len(f.Free), nil)
	for k, j := range f.Free {
		part.SetVec(k, all[j])
	}
	return part
}

// along returns θ after a step in a direction of the free parameters.
func (f *Fit) along(direction mat.Vector, step float64) []float64 {
	theta := slices.Clone(f.Theta)
	for k, j := range f.Free {
		theta[j] += step * direction.AtVec(k)
	}
	return theta
}

func (f *Fit) checkBounds(theta []float64) error {
	penalty := &f.problem.Penalty
	for k, j := range f.Free {
		if penalty.Lower != nil && (theta[j] <= penalty.Lower[j] || theta[j] >= penalty.Upper[j]) {
			return fmt.Errorf("sgd: %s is at a bound, where standard errors do not hold; "+
				"for those of the others with it held there, put it in Penalty.Frozen", f.Names[k])
		}
	}
	return nil
}

func (f *Fit) errSingular(k int) error {
	return fmt.Errorf("sgd: there are no standard errors, as the data do not determine %s: the Hessian is singular; "+
		"look for parameters that stand in for each other or run off, and freeze or drop one", f.Names[k])
}

// sandwich sets H⁻¹·Σ ∇fᵢ∇fᵢᵀ·H⁻¹, unless the rows are too few for that to have full rank.
func (f *Fit) sandwich(root *mat.Dense) error {
	n := len(f.Free)
	if f.problem.Rows <= n {
		return nil
	}
	f.Sandwich = mat.NewSymDense(n, nil)
	var score, influence mat.VecDense
	for i := range f.problem.Rows {
		if err := f.problem.Env.Ctx.Err(); err != nil {
			return err
		}
		_, grad := f.term(f.Theta, i)
		score.MulVec(root.T(), grad)
		influence.MulVec(root, &score)
		f.Sandwich.SymRankOne(f.Sandwich, 1, &influence)
	}
	return nil
}
