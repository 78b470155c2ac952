package sgd

import (
	"context"
	"slices"
)

// Stream returns a stream that learns the model from chunks of Data. Its nil
// schedule is an AdaGrad that standardises the columns as it goes, at a cost in
// proportion to the non-zeros. From a WarmStart it begins gently.
func (m Linear) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	var saved Layout
	if w := m.WarmStart; w != nil && w.Coef != nil {
		saved = Data{X: w.Coef, Classes: w.Classes, Schema: w.Schema}.Layout()
	}
	source := &linearSource{}
	data, err := source.declare(layout, saved, m.Classify)
	if err == nil {
		if !m.Classify {
			data.Y[0] = 1 // which every loss takes
		}
		source.obj, err = m.Objective(data)
	}
	if err != nil {
		return nil, err
	}
	source.start = source.obj.Start(0)
	return newStream(source, schedule, settings)
}

// Stream is [Linear.Stream].
func (m Logistic) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

// Stream is [Linear.Stream].
func (m SVM) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

// Stream is [Linear.Stream].
func (m LeastSquares) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

// Stream is [Linear.Stream].
func (m Poisson) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

// Stream is [Linear.Stream].
func (m Huber) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

// Stream is [Linear.Stream].
func (m Quantile) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	return m.linear().Stream(layout, schedule, settings)
}

type linearSource struct {
	dataSource
	obj   *LinearObjective
	start []float64
}

func (s *linearSource) offer(ctx context.Context, chunk Data) (int, error) {
	n, err := s.dataSource.offer(ctx, chunk)
	if err == nil {
		s.offered.Y, err = s.obj.targets(chunk)
	}
	return n, err
}

func (*linearSource) sizes(least int) (int, int) { return least, windowRows }

// bind asks for another engine if the rows have turned out to be dense.
func (s *linearSource) bind() (stale bool, err error) {
	p := &s.obj.problem
	stale = s.rows.Dense() != (p.X.Sparse == nil)
	p.Y, p.Weights, p.Offset = s.rows.Y, s.rows.Weights, s.rows.Offsets
	p.X, err = s.rows.Table()
	return stale, err
}

func (s *linearSource) objective() (Objective, []float64, StepSchedule, error) {
	_, err := s.bind()
	s.obj.problem.X.Rows = max(s.obj.problem.X.Rows, 1)
	return s.obj, slices.Clone(s.start), onePass, err
}

func (s *linearSource) model(theta []float64) *LinearModel { return s.obj.model(theta) }
func (s *linearSource) state() State                       { return State{"rows": s.rows.State()} }

func (s *linearSource) identity() []float64 {
	p := &s.obj.problem
	return append(s.dataSource.identity(), float64(p.First()), p.Loss.Value(-0.5, 1), p.Loss.Value(1e9, 1))
}
