package engine

import (
	"fmt"

	"github.com/sgd/sgd/internal/check"
)

// A Preconditioner is an sgd.Preconditioner.
type Preconditioner interface {
	Precondition(grad, theta []float64, t int)
}

// A Metric is a preconditioner Mₜ that has been checked. The zero value is the identity.
type Metric struct {
	Preconditioner
	inverse []float64 // of Mₜ, if it is a fixed diagonal
}

// NewMetric checks a preconditioner, which may be nil, for dim parameters.
func NewMetric(m Preconditioner, dim int) (Metric, error) {
	metric := Metric{Preconditioner: m}
	if sized, ok := m.(interface{ Dim() int }); ok && sized.Dim() != dim {
		return metric, fmt.Errorf("sgd: Settings.Preconditioner is for %d parameters, but there are %d", sized.Dim(), dim)
	}
	if diagonal, ok := check.Own[interface{ Diagonal() []float64 }](m); ok {
		for j, v := range diagonal.Diagonal() {
			if check.Positive("", v) != nil {
				return metric, check.Positive(fmt.Sprintf("DiagonalPreconditioner[%d]", j), v)
			}
			metric.inverse = append(metric.inverse, 1/v)
		}
	}
	return metric, nil
}
