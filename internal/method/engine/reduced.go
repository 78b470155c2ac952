package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// Reduced is the step of SVRG and SAGA. Their gradient is the change in the batch's
// own since it was last noted, plus the mean of all those noted. The mean and the
// penalty reach a coordinate only when it is read, times the mean wait for that
// (Pedregosa, Leblond and Lacoste-Julien, 2017).
type Reduced struct {
	objective.Penalty
	Rows                float64
	Mean, readers, wait []float64

	Automatic       bool
	eta, smoothness float64 // if automatic: the step, and the largest recent L of a batch
}

// NewReduced returns the step for a problem. It may replace from.Theta; see Terms.Survey.
func NewReduced(p *objective.Problem, terms *Terms, from *loop.Iterates, automatic bool) (Reduced, error) {
	terms.Spans = nil // these rules take every gradient with the key 0
	if terms.Penalty.Project != nil {
		terms.Support = nil
	}
	readers, start, err := terms.Survey(p.Rows, from.Theta, p.Env.Ctx.Err)
	from.Theta = start
	return Reduced{Penalty: terms.Penalty, Rows: float64(p.Rows), readers: readers, Mean: make([]float64, p.Dim),
		Automatic: automatic}, err
}

// Prepare works out the waits, once the size of a batch is known.
func (r *Reduced) Prepare(b *loop.Batches, _ int) error {
	if r.wait == nil {
		r.wait = slices.Repeat([]float64{1}, len(r.Mean))
		for j, count := range r.readers {
			r.wait[j] = 1 / (1 - math.Pow(1-count/r.Rows, float64(b.Size)))
		}
	}
	return nil
}

// Adapt sets the step to share/L, given this batch's L or 0 if that is unknown. An L
// is remembered for a few passes, and the step grows only as fast as the rows seen.
func (r *Reduced) Adapt(smoothness, share float64, rows int) {
	if smoothness > 0 {
		r.smoothness = max(smoothness, r.smoothness/(1+float64(rows)/r.Rows/4))
		r.eta = min(share/r.smoothness, cmp.Or(r.eta*float64(1+rows), math.MaxFloat64))
	} else if r.smoothness == 0 {
		r.eta = min(2*r.eta, 1e100)
	}
}

func (r *Reduced) Move(theta, grad []float64, support []int, eta, _ float64) []float64 {
	if r.Automatic {
		eta = r.eta
	}
	if r.Project != nil { // which needs the same step in every coordinate
		if r.Automatic && r.L2 != nil {
			eta /= 1 + eta*slices.Max(r.L2)
		}
		for j := range theta {
			theta[j] -= eta * (grad[j] + r.Mean[j] + Entry(r.L2, j)*theta[j])
		}
		r.Project(theta)
		return nil
	}
	wait, mean, l1, l2 := r.wait, r.Mean, r.L1, r.L2
	for _, j := range support {
		step := eta * wait[j]
		x := theta[j] - eta*grad[j] - step*mean[j]
		if l1 != nil {
			x = objective.Shrink(x, step*l1[j])
		}
		theta[j] = clip(&r.Penalty, j, x/(1+step*Entry(l2, j)))
	}
	return nil
}

func (r *Reduced) State() loop.State {
	return loop.State{"mean": r.Mean, "eta": &r.eta, "smoothness": &r.smoothness}
}
