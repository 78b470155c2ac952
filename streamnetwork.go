package sgd

import (
	"cmp"
	"context"
	"math"
)

// Stream returns a stream that learns the network from chunks of Data. Unless there is a
// WarmStart, it takes no step until the first 1,000 rows, or the first shuffle
// buffer, have set the scales of the columns and the target. A scale grows if a
// later value is far beyond it. The nil schedule is Adam on batches of 32.
func (m Network) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *NetworkModel], error) {
	var saved Layout
	if w := m.WarmStart; w != nil {
		saved = Layout{len(w.Scale), w.Classes, w.Schema}
	}
	own := *cmp.Or(settings, &Settings{})
	if isNil(schedule) {
		own.BatchSize = cmp.Or(own.BatchSize, 32)
	}
	source := &networkSource{spec: m, settings: own, measured: m.WarmStart != nil}
	data, err := source.declare(layout, saved, m.Classify)
	if err = cmp.Or(err, require(!m.ExactOutput, "Network.ExactOutput", true, "left out for a stream")); err == nil {
		err = source.measure(data)
	}
	if err != nil {
		return nil, err
	}
	return newStream(source, schedule, &own)
}

type networkSource struct {
	dataSource
	spec     Network
	settings Settings
	measured bool
	frame    *NetworkModel // the starting weights, and the present scales
	rate     float64
	obj      *NetworkObjective
}

// measure sets the frame from the data.
func (s *networkSource) measure(data Data) error {
	obj, err := s.spec.Objective(data)
	if err == nil {
		s.frame, s.rate = obj.model(obj.Start(s.settings.Seed)), obj.plan(&s.settings).rate
	}
	return err
}

func (s *networkSource) offer(ctx context.Context, chunk Data) (int, error) {
	if err := s.spec.check(chunk); err != nil {
		return 0, err
	}
	return s.dataSource.offer(ctx, chunk)
}

// sizes allows one batch at a time, as dropout depends on a row's place.
func (s *networkSource) sizes(least int) (int, int) {
	if !s.measured {
		least = max(least, 1000)
	}
	return least, least
}

func (s *networkSource) bind() (stale bool, err error) {
	x, err := s.rows.Table()
	if stale = !s.measured; stale && err == nil {
		err = s.measure(Data{X: x.Matrix(), Y: s.rows.Y, Classes: s.layout.Classes, Schema: s.layout.Schema})
		s.measured = true
	}
	if err != nil {
		return false, err
	}
	widen := func(scale *float64, distance float64) {
		if math.Abs(distance) > 64**scale {
			*scale, stale = math.Abs(distance)/8, true
		}
	}
	f := s.frame
	for i, y := range s.rows.Y {
		for j, v := range x.NonZeros(i) {
			widen(&f.Scale[j], v-f.Center[j])
		}
		if !s.spec.Classify {
			widen(&f.TargetScale, y-f.TargetCenter)
		}
	}
	s.obj.problem.SetRows(x, s.rows.Y, s.rows.Weights)
	return stale, nil
}

func (s *networkSource) objective() (obj Objective, start []float64, schedule StepSchedule, err error) {
	spec := s.spec
	spec.WarmStart = s.frame
	data, err := s.declare(s.layout, Layout{}, spec.Classify)
	if err == nil {
		s.obj, err = spec.Objective(data)
	}
	if err != nil {
		return nil, nil, nil, err
	}
	rate := s.rate
	return s.obj, s.obj.Start(0), Adam{Rate: RateFunc(func(t int) float64 {
		return rate * min(float64(t)/30, 1) / math.Sqrt(1+float64(t)/3000)
	})}, nil
}

func (s *networkSource) model(theta []float64) *NetworkModel { return s.obj.model(theta) }

func (s *networkSource) state() State {
	f := s.frame
	return State{"rows": s.rows.State(), "measured": &s.measured, "rate": &s.rate,
		"center": f.Center, "scale": f.Scale, "target center": &f.TargetCenter, "target scale": &f.TargetScale}
}

func (s *networkSource) identity() []float64 {
	p := s.obj.problem
	identity := append(s.dataSource.identity(), p.Dropout, float64(p.Activation))
	for _, units := range p.Sizes {
		identity = append(identity, float64(units))
	}
	return identity
}
