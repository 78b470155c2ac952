package mlp

import (
	"context"
	"math"

	"github.com/sgd/sgd/internal/data/input"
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
	far      []int32 // for each column, by how many its values beyond the clip have lately outnumbered the others
}

// NewSource returns a source that replaces the problem's rows with those of a stream.
// Unless there is a warm start, the first of them set its scales.
func NewSource(p *Problem, warm []float64, settings method.Settings) *Source {
	s := &Source{Problem: p, Start: warm, settings: settings, measured: warm != nil, rate: p.rulesOfThumb(&settings).Rate}
	s.Rows.Cols, s.Classes, p.streamed = len(p.Scale), p.Classes, true
	if p.Clip > 0 && p.Embeddings == nil {
		s.far = make([]int32, len(p.Scale))
	}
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

// Offer checks a chunk, and makes it the one to hold rows from.
func (s *Source) Offer(ctx context.Context, chunk input.Data) error {
	if l := s.Problem.Loss; l != nil {
		if err := l.CheckTargets(chunk.Y); err != nil {
			return err
		}
	}
	return s.Table.Offer(ctx, chunk)
}

// Hold counts the values that lie beyond the clip, which it sees once each, unlike Bind.
func (s *Source) Hold(from, to int) {
	p := s.Problem
	for i := from; i < to && s.far != nil && s.measured; i++ {
		for j, v := range s.Offered.X.NonZeros(i) {
			if math.Abs(v-p.Center[j]) > p.Clip*p.Scale[j] {
				s.far[j]++
			} else if s.far[j] > 0 {
				s.far[j]--
			}
		}
	}
	s.Table.Hold(from, to)
}

// Bind measures the first rows, and later widens any scale that the values have outgrown.
func (s *Source) Bind() (stale bool, err error) {
	p := s.Problem
	p.y, p.weights, p.offsets = column(s.Rows.Y), nil, s.Rows.Offsets
	if p.x, err = s.Rows.Table(); err != nil {
		return false, err
	}
	if !s.measured {
		s.measured, stale = true, true
		p.total = p.y.Rows
		_, err = p.measure(context.Background(), nil)
		s.Start, s.rate = p.Start(s.settings.Seed), p.rulesOfThumb(&s.settings).Rate
	}
	p.weights = s.Rows.Weights
	if s.widen() {
		stale = true
	}
	if stale { // it has cached the old scales
		s.Problem = p.on(nil)
	}
	return stale, err
}

// widen reports whether the held rows have made a scale grow. Where values are clipped, a wild one
// does no harm, and only many show that a column has changed. Otherwise one that is far out must do.
func (s *Source) widen() (grown bool) {
	const (
		far, near = 64, 8 // in scales
		many      = 16
	)
	p := s.Problem
	beyond := func(limit float64, scale *float64, distance float64) bool {
		if math.Abs(distance) <= limit**scale {
			return false
		}
		*scale, grown = math.Abs(distance)/(limit/near), true
		return true
	}
	for i, y := range p.y.Data {
		for j, v := range p.x.NonZeros(i) {
			if p.Plain() {
				beyond(far, &p.Scale[j], v-p.Center[j])
			} else if s.far != nil && s.far[j] >= many && beyond(p.Clip, &p.Scale[j], v-p.Center[j]) {
				s.far[j] = 0
			}
		}
		if p.Classes == nil && p.Loss == nil {
			beyond(far, &p.TargetScale[0], y-p.offsetOf(i)-p.TargetCenter[0])
		}
	}
	return grown
}

// State implements online.Source.
func (s *Source) State() loop.State {
	p := s.Problem
	state := loop.State{
		"rows": s.Rows.State(), "measured": &s.measured, "rate": &s.rate,
		"center": &p.Center, "scale": &p.Scale, "target center": p.TargetCenter, "target scale": p.TargetScale,
	}
	if s.far != nil {
		state["far"] = s.far
	}
	if p.Loss != nil {
		state["loss unit"] = p.lossUnit
	}
	return state
}

// Identify implements online.Source.
func (s *Source) Identify(id loop.Identity) {
	s.Table.Identify(id)
	model := []float64{s.Problem.Dropout, float64(s.Problem.Activation)}
	for _, units := range s.Problem.Sizes {
		model = append(model, float64(units))
	}
	id.Probes["model"], id.Probes["loss"] = model, nil
	if l := s.Problem.Loss; l != nil {
		id.Probes["loss"] = []float64{l.Slope(-1, 2), l.Slope(0.5, 2), l.Slope(3, 2)}
	}
}
