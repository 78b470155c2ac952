package mlp

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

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
	farY     int     // the same for the target
	farthest float64 // from the center, of the targets that were not clipped
	clipped  int     // targets since the last Bind

	early atomic.Pointer[[]float64] // until the scales are set, the constant that fits the rows so far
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
	held := len(s.Rows.Y)
	if s.measured {
		for i := held - (to - from); i < held && s.clipsTargets(); i++ {
			s.clipTarget(i)
		}
	} else if p.Classes == nil && bits.Len(uint(held)) > bits.Len(uint(held-(to-from))) { // the rows have doubled
		s.fitConstant()
	}
}

// A value is far out beyond so many scales, and a scale that grows puts it near. Many are no accident.
const far, near, many = 64, 8, 16

func (s *Source) clipsTargets() bool {
	return s.Problem.Clip > 0 && s.Problem.Classes == nil && s.Problem.Loss == nil
}

// clipTarget brings a held target that is far out near, unless many have been so lately, or it only goes on a heavy tail.
func (s *Source) clipTarget(i int) {
	const mostRecords = 8 // a heavy tail's next record is seldom so many times its last
	center, scale := s.Problem.TargetCenter[0]+s.Rows.Offsets[i], s.Problem.TargetScale[0]
	distance := math.Abs(s.Rows.Y[i] - center)
	if distance <= far*scale {
		s.farY = max(s.farY-1, 0)
	} else {
		s.farY = min(s.farY+1, many)
	}
	if distance <= max(far*scale, mostRecords*s.farthest) || s.farY == many {
		s.farthest = max(s.farthest, distance)
		return
	}
	s.Rows.Y[i] = center + math.Copysign(near*scale, s.Rows.Y[i]-center)
	s.clipped++
}

// clipFirstTargets keeps a wild one from setting the scale.
func (s *Source) clipFirstTargets() {
	const tail = 100 // one row in so many may be wild
	sorted := slices.Sorted(slices.Values(s.Rows.Y))
	low, high := sorted[len(sorted)/tail], sorted[len(sorted)-1-len(sorted)/tail]
	for i, y := range s.Rows.Y {
		if width := high - low; width > 0 && (y < low-far*width || y > high+far*width) {
			s.Rows.Y[i] = min(max(y, low-width), high+width)
			s.clipped++
		}
	}
}

func (s *Source) fitConstant() {
	p := s.Problem.on(nil)
	p.Net = new(*p.Net)
	p.y, p.weights, p.offsets, p.total = column(s.Rows.Y), nil, s.Rows.Offsets, len(s.Rows.Y)
	if p.measureTargets(context.Background(), nil) == nil { // Bind will report an error
		s.early.Store(&p.TargetCenter)
	}
}

// Provisional makes theta predict the best constant, if the net has rows but has taken no step.
func (s *Source) Provisional(theta []float64) {
	if p, early := s.Problem, s.early.Load(); early != nil {
		weights, bias := p.Layer(theta, len(p.Sizes)-2)
		clear(weights)
		bias[0] = ((*early)[0] - p.TargetCenter[0]) / p.TargetScale[0]
	}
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
		s.early.Store(nil)
		if s.clipsTargets() {
			s.clipFirstTargets()
		}
		p.total = p.y.Rows
		_, err = p.measure(context.Background(), nil)
		s.Start, s.rate = p.Start(s.settings.Seed), p.rulesOfThumb(&s.settings).Rate
		for i := 0; i < len(s.Rows.Y) && err == nil && s.clipsTargets(); i++ {
			s.farthest = max(s.farthest, math.Abs(s.Rows.Y[i]-s.Rows.Offsets[i]-p.TargetCenter[0]))
		}
	}
	p.weights = s.Rows.Weights
	p.Discounted, s.clipped = p.Discounted+s.clipped, 0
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
		if p.Classes == nil && p.Loss == nil && (!s.clipsTargets() || s.farY == many) {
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
	if s.clipsTargets() {
		state["far targets"], state["farthest"] = &s.farY, &s.farthest
		state["clipped"], state["discounted"] = &s.clipped, &p.Discounted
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
