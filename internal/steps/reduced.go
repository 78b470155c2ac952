package steps

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/lazy"
	"github.com/sgd/sgd/internal/linear"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/loss"
)

// reduced is the step of SVRG and SAGA. Their gradient is the change in the batch's
// own since it was last noted, plus the mean of all those noted. The mean and the
// penalty reach a coordinate only when it is read, times the mean wait for that
// (Pedregosa, Leblond and Lacoste-Julien, 2017).
type reduced struct {
	objective.Penalty
	rows                float64
	mean, readers, wait []float64

	automatic       bool
	eta, smoothness float64 // if automatic: the step, and the largest recent L of a batch
}

// newReduced returns the step for a problem, and the start to use.
func newReduced(p *objective.Problem, terms *Terms, start []float64, automatic bool) (reduced, []float64, error) {
	if terms.Penalty.Project != nil {
		terms.Support = nil
	}
	readers, start, err := terms.Survey(p.Rows, start, p.Env.Ctx.Err)
	return reduced{Penalty: terms.Penalty, rows: float64(p.Rows), readers: readers, mean: make([]float64, p.Dim), automatic: automatic}, start, err
}

// prepare works out the waits, once the size of a batch is known.
func (r *reduced) prepare(b *loop.Batches, _ int) error {
	if r.wait == nil {
		r.wait = slices.Repeat([]float64{1}, len(r.mean))
		for j, count := range r.readers {
			r.wait[j] = 1 / (1 - math.Pow(1-count/r.rows, float64(b.Size)))
		}
	}
	return nil
}

// adapt sets the step to share/L, given this batch's L or 0 if that is unknown. An L
// is remembered for a few passes, and the step grows only as fast as the rows seen.
func (r *reduced) adapt(smoothness, share float64, rows int) {
	if smoothness > 0 {
		r.smoothness = max(smoothness, r.smoothness/(1+float64(rows)/r.rows/4))
		r.eta = min(share/r.smoothness, cmp.Or(r.eta*float64(1+rows), math.MaxFloat64))
	} else if r.smoothness == 0 {
		r.eta = min(2*r.eta, 1e100)
	}
}

func (r *reduced) move(theta, grad []float64, support []int, eta, _ float64) []float64 {
	if r.automatic {
		eta = r.eta
	}
	if r.Project != nil { // which needs the same step in every coordinate
		if r.automatic && r.L2 != nil {
			eta /= 1 + eta*slices.Max(r.L2)
		}
		for j := range theta {
			theta[j] -= eta * (grad[j] + r.mean[j] + entry(r.L2, j)*theta[j])
		}
		r.Project(theta)
		return nil
	}
	wait, mean, l1, l2 := r.wait, r.mean, r.L1, r.L2
	for _, j := range support {
		step := eta * wait[j]
		x := theta[j] - eta*grad[j] - step*mean[j]
		if l1 != nil {
			x = objective.Shrink(x, step*l1[j])
		}
		theta[j] = clip(&r.Penalty, j, x/(1+step*entry(l2, j)))
	}
	return nil
}

func (r *reduced) state() loop.State {
	return loop.State{"mean": r.mean, "eta": &r.eta, "smoothness": &r.smoothness}
}

// svrg notes the gradients at an anchor, which it renews after every two passes.
type svrg struct {
	reduced
	engine        *sparse
	problem       *objective.Problem // without the penalty
	anchor, noted []float64
	left          int // rows before the next anchor
}

// NewSVRG returns an engine for the problem, whose terms are given too.
// If it is automatic, it ignores the batches' rates.
func NewSVRG(p *objective.Problem, terms Terms, start []float64, automatic, average bool) (loop.Engine, error) {
	step, start, err := newReduced(p, &terms, start, automatic)
	if err != nil {
		return nil, err
	}
	e := &svrg{reduced: step, problem: p.Alone(), anchor: make([]float64, p.Dim), noted: make([]float64, p.Dim)}
	e.problem.Penalty = objective.Penalty{}
	addGradient := terms.AddGradient
	terms.AddGradient = func(grad, theta []float64, rows []int, _ uint64) float64 {
		addGradient(e.noted, e.anchor, rows, 0)
		defer e.subtractNoted(grad, theta, len(rows))
		return addGradient(grad, theta, rows, 0)
	}
	prepare := terms.prepare
	terms.prepare = func(b *loop.Batches, k int) (err error) {
		if prepare != nil {
			err = prepare(b, k)
		}
		return cmp.Or(err, e.renew(len(b.Batch(k))), e.prepare(b, k))
	}
	e.engine = newSparse(terms, e, lazy.New(start, 0, 0, average), p.Dim)
	return e.engine, nil
}

// subtractNoted also measures L from the change in the gradient.
func (e *svrg) subtractNoted(grad, theta []float64, rows int) {
	var change, distance, product float64
	for _, j := range e.engine.support.list {
		g, d := grad[j]-e.noted[j], theta[j]-e.anchor[j]
		grad[j], e.noted[j] = g, 0
		change, distance, product = change+g*g, distance+d*d, product+g*d
	}
	var smoothness float64
	if change > 0 && distance > 0 {
		// For a convex term this is at most its L. For others, the product may vanish.
		smoothness = change / max(product, 0.05*math.Sqrt(change)*math.Sqrt(distance)) / float64(rows)
	}
	e.adapt(smoothness, 0.5, rows)
}

// renew moves the anchor, if that is due before a step on so many rows.
func (e *svrg) renew(rows int) (err error) {
	if e.left <= 0 {
		e.engine.Read(e.anchor, nil)
		_, err = e.problem.Evaluate(e.mean, e.anchor, nil)
		// The first step is a probe, just long enough to measure L.
		probe := 1e-9 * (1 + floats.Norm(e.anchor, 2)) / cmp.Or(floats.Norm(e.mean, 2), 1)
		e.left, e.eta = 2*e.problem.Rows, cmp.Or(e.eta, probe)
	}
	e.left -= rows
	return err
}

func (e *svrg) state() loop.State {
	return loop.State{"step": e.reduced.state(), "anchor": e.anchor, "left": &e.left}
}

// saga notes each row's slopes whenever it is in a batch.
type saga struct {
	reduced
	slopes
	bound func(z, y float64) float64
	noted []float64 // each row's slopes

	// Of the latest batch: its size, its largest curvature, and Σ (slope − noted)².
	batch              int
	curvature, changes float64
}

// NewSAGA is NewSVRG for a problem whose terms are those of a linear model.
func NewSAGA(p *objective.Problem, model *linear.Problem, start []float64, automatic, average bool) (loop.Engine, error) {
	terms := LinearTerms(model)
	terms.Penalty = p.Penalty
	step, start, err := newReduced(p, &terms, start, automatic)
	if err != nil {
		return nil, err
	}
	m := &saga{reduced: step, slopes: newSlopes(model), bound: curvatureBound(model), noted: make([]float64, p.Rows*model.Outputs)}
	terms.AddGradient, terms.prepare = m.addChange, func(b *loop.Batches, k int) error {
		return cmp.Or(m.slopes.prepare(b, k), m.reduced.prepare(b, k))
	}
	return newSparse(terms, m, lazy.New(start, 0, 0, average), p.Dim), nil
}

func (m *saga) addChange(grad, theta []float64, rows []int, _ uint64) (sum float64) {
	m.batch, m.curvature, m.changes = len(rows), 0, 0
	for _, i := range rows {
		if m.predict(theta, i); m.automatic && m.p.Weight(i) > 0 {
			m.curvature = larger(m.curvature, m.p.Weight(i)*m.bound(m.z[0], m.p.Y[i]))
		}
		sum += m.differentiate(m.z, i)
		noted := m.noted[i*len(m.z):]
		for k, slope := range m.z {
			m.z[k], noted[k] = slope-noted[k], slope
			m.changes += m.z[k] * m.z[k]
		}
		m.addTo(grad, i)
	}
	return sum
}

// curvatureBound returns a bound on the loss's curvature between a prediction z and a good one.
func curvatureBound(p *linear.Problem) func(z, y float64) float64 {
	switch p.Loss.(type) {
	case loss.Logistic:
		bound := 0.25 * float64(min(p.Outputs, 2))
		return func(_, _ float64) float64 { return bound }
	case loss.Poisson:
		return func(z, y float64) float64 { return max(math.Exp(z), y) }
	}
	return func(z, y float64) float64 {
		return max(p.Loss.Curvature(z, y), p.Loss.Curvature(y, y), p.Loss.Curvature(0, 1))
	}
}

// move measures L by how much the rows stretch the changes in their slopes.
func (m *saga) move(theta, grad []float64, support []int, eta, loss float64) []float64 {
	if m.changes > 1e-200 {
		var squares float64
		for _, j := range support {
			squares += grad[j] * grad[j]
		}
		m.adapt(m.curvature*squares*float64(m.batch)/m.changes, 1.0/3, m.batch)
	}
	m.reduced.move(theta, grad, support, eta, loss)
	mean, share := m.mean, float64(m.batch)/m.rows
	for _, j := range support {
		mean[j] += share * grad[j]
	}
	return nil
}

func (m *saga) state() loop.State { return loop.State{"step": m.reduced.state(), "noted": m.noted} }
