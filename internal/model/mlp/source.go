package mlp

import (
	"context"
	"math"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/online"
)

// A Source is the online.Source of a net.
type Source struct {
	online.Table
	Problem *Problem // is replaced when its scales change
	Start   []float64

	settings method.Settings
	measured bool
	rate     float64
}

// NewSource returns a source that replaces the problem's rows with those of a stream.
// Unless there is a warm start, the first of them set its scales.
func NewSource(p *Problem, warm []float64, settings method.Settings) *Source {
	s := &Source{Problem: p, Start: warm, settings: settings, measured: warm != nil, rate: p.rulesOfThumb(&settings).Rate}
	s.Rows.Cols, s.Classes = p.Sizes[0], p.Classes
	if warm == nil {
		s.Start = p.Start(settings.Seed)
	}
	return s
}

// Rate is that of Adam under a nil schedule. It falls slowly, as the end is unknown.
func (s *Source) Rate(t int) float64 {
	const warmup, plateau = 30, 3000
	return s.rate * min(float64(t)/warmup, 1) / math.Sqrt(1+float64(t)/plateau)
}

// Sizes allows one batch at a time, as dropout depends on a row's place.
func (s *Source) Sizes(least int) (int, int) {
	const measuredRows = 1000
	if !s.measured {
		least = max(least, measuredRows)
	}
	return least, least
}

// Bind measures the first rows, and later widens any scale that a value is far beyond.
func (s *Source) Bind() (stale bool, err error) {
	const far, near = 64, 8 // in scales
	p := s.Problem
	p.y, p.weights = s.Rows.Y, nil
	if p.x, err = s.Rows.Table(); err != nil {
		return false, err
	}
	if !s.measured {
		s.measured, stale = true, true
		p.total = len(p.y)
		err = p.measure(context.Background(), nil, float64(p.total))
		s.Start, s.rate = p.Start(s.settings.Seed), p.rulesOfThumb(&s.settings).Rate
	}
	p.weights = s.Rows.Weights
	widen := func(scale *float64, distance float64) {
		if math.Abs(distance) > far**scale {
			*scale, stale = math.Abs(distance)/near, true
		}
	}
	for i, y := range p.y {
		for j, v := range p.x.NonZeros(i) {
			widen(&p.Scale[j], v-p.Center[j])
		}
		if p.Classes == nil {
			widen(&p.TargetScale, y-p.TargetCenter)
		}
	}
	if stale { // it has cached the old scales
		s.Problem = p.on(nil)
	}
	return stale, err
}

// State implements online.Source.
func (s *Source) State() loop.State {
	n := s.Problem.Net
	return loop.State{
		"rows": s.Rows.State(), "measured": &s.measured, "rate": &s.rate,
		"center": &n.Center, "scale": &n.Scale, "target center": &n.TargetCenter, "target scale": &n.TargetScale,
	}
}

// Identify implements online.Source.
func (s *Source) Identify(id loop.Identity) {
	s.Table.Identify(id)
	model := []float64{s.Problem.Dropout, float64(s.Problem.Activation)}
	for _, units := range s.Problem.Sizes {
		model = append(model, float64(units))
	}
	id.Probes["model"] = model
}
