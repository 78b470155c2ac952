package linear

import (
	"cmp"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/lazy"
	"github.com/sgd/sgd/internal/objective"
)

// saga notes each row's slopes whenever it is in a batch.
type saga struct {
	engine.Reduced
	slopes
	noted []float64 // each row's slopes

	// Of the latest batch: its size, its largest curvature, and Σ (slope − noted)².
	batch              int
	curvature, changes float64
}

// newSAGA is engine.NewSVRG for a problem whose terms are those of the model.
func (model *Problem) newSAGA(p *objective.Problem, from loop.Iterates, automatic bool) (loop.Engine, error) {
	terms := model.Terms()
	terms.Penalty = p.Penalty
	step, err := engine.NewReduced(p, &terms, &from, automatic)
	if err != nil {
		return nil, err
	}
	m := &saga{Reduced: step, slopes: newSlopes(model), noted: make([]float64, p.Rows*model.Outputs)}
	terms.AddGradient = m.addChange
	terms.Prepare = func(b *loop.Batches, k int) error { return cmp.Or(m.slopes.prepare(b, k), m.Reduced.Prepare(b, k)) }
	return engine.NewMoving(terms, m, lazy.New(from, 0, 0), p.Dim), nil
}

func (m *saga) addChange(grad, theta []float64, rows []int, _ uint64) (sum float64) {
	m.batch, m.curvature, m.changes = len(rows), 0, 0
	for _, i := range rows {
		m.p.predict(m.z, theta, i)
		if m.Automatic && m.p.Weight(i) > 0 {
			m.curvature = engine.Larger(m.curvature, m.p.Weight(i)*m.bound(m.z[0], m.p.Y[i]))
		}
		sum += m.differentiate(m.z, i)
		noted := m.noted[i*len(m.z):]
		for k, slope := range m.z {
			m.z[k], noted[k] = slope-noted[k], slope
			m.changes += m.z[k] * m.z[k]
		}
		m.p.addSlopes(grad, m.z, i)
	}
	return sum
}

// bound returns a bound on the loss's curvature between a prediction z and a good one.
func (m *saga) bound(z, y float64) float64 {
	if m.p.Softmax() {
		return 0.5 // no eigenvalue of diag(p) − ppᵀ is larger
	}
	return m.p.Loss.traits.CurvatureBound(z, y)
}

// Move measures the smoothness L by how much the rows stretch the changes in their slopes.
func (m *saga) Move(theta, grad []float64, support []int, eta, loss float64) []float64 {
	const safeRate = 1.0 / 3 // over L, as its authors prove
	if m.changes > leastDivisor {
		var squares float64
		for _, j := range support {
			squares += grad[j] * grad[j]
		}
		m.Adapt(m.curvature*squares*float64(m.batch)/m.changes, safeRate, m.batch)
	}
	m.Reduced.Move(theta, grad, support, eta, loss)
	mean, share := m.Mean, float64(m.batch)/m.Rows
	for _, j := range support {
		mean[j] += share * grad[j]
	}
	return nil
}

func (m *saga) State() loop.State { return loop.State{"step": m.Reduced.State(), "noted": m.noted} }
