package sgd

import (
	"errors"
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	descent "github.com/sgd/sgd/internal/method/engine"
)

// A Preconditioner is the positive definite Mₜ in θ ← θ − ηₜ·Mₜ⁻¹·g. The closer it
// is to the Hessian of F, the less the scales of the parameters matter. One that
// learns as it goes must be Stateful to be resumed from a checkpoint.
type Preconditioner interface {
	// Precondition replaces grad, taken at theta in step t, with Mₜ⁻¹·grad.
	Precondition(grad, theta []float64, t int)
}

// DiagonalPreconditioner is the diagonal of a fixed M. It is the only
// preconditioner that can be used with an L1 penalty or bounds.
type DiagonalPreconditioner []float64

// Precondition implements Preconditioner.
func (m DiagonalPreconditioner) Precondition(grad, _ []float64, _ int) { floats.Div(grad, m) }

// NewDensePreconditioner returns the preconditioner with a fixed M.
func NewDensePreconditioner(m mat.Symmetric) (Preconditioner, error) {
	var cholesky mat.Cholesky
	if isNil(m) || m.SymmetricDim() == 0 || !cholesky.Factorize(m) {
		return nil, errors.New("sgd: a dense preconditioner must be a positive definite matrix")
	}
	var u mat.TriDense
	cholesky.UTo(&u)
	return densePreconditioner(u.RawTriangular()), nil
}

// densePreconditioner is the U of M = UᵀU.
type densePreconditioner blas64.Triangular

func (u densePreconditioner) Precondition(grad, _ []float64, _ int) {
	x := blas64.Vector{N: len(grad), Data: grad, Inc: 1}
	blas64.Trsv(blas.Trans, blas64.Triangular(u), x)
	blas64.Trsv(blas.NoTrans, blas64.Triangular(u), x)
}

func newMetric(preconditioner Preconditioner, dim int) (metric descent.Metric, err error) {
	size := dim
	switch m := preconditioner.(type) {
	case nil:
		return metric, nil
	case densePreconditioner:
		size = m.N
	case interface{ Dim() int }:
		size = m.Dim()
	case DiagonalPreconditioner:
		size, metric.Diagonal = len(m), m
		for j, v := range m {
			if checkPositive("", v) != nil {
				return metric, checkPositive(fmt.Sprintf("DiagonalPreconditioner[%d]", j), v)
			}
		}
	}
	if size != dim {
		return metric, fmt.Errorf("sgd: Settings.Preconditioner is for %d parameters, but there are %d", size, dim)
	}
	metric.Apply = preconditioner.Precondition
	return metric, nil
}
