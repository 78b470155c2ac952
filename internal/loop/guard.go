package loop

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/sgd/sgd/internal/data/table"
)

// A guard tells when a run has blown up, and keeps the last iterates that looked sound.
//
// A loss or an iterate that is not finite ends a run at once. A finite rise is judged
// only at the end, as the first steps of a falling rate may overshoot by far and still
// recover. The end of a stream is wherever it is flushed.
type guard struct {
	next           int     // the step of the next look
	recent         Mean    // the loss since the last look
	before, lowest float64 // the same at the last look, and its least value so far
	good           Iterates

	// A stream's rows pass, so it is judged while they are there.
	startLoss Mean   // the size of F that the start has had on them
	alarms    uint64 // a bit for each of the latest rows on which F had blown up
}

const (
	// Looks are at steps 1, 2, 4 and so on, until they are this far apart. Each costs a sweep over θ.
	lookSteps = 1 << 14
	// sweptInStep spaces the first looks at a vast θ, of which a sparse step touches far less.
	sweptInStep = 1 << 16
	// fewRows are enough to clear nearly every run.
	fewRows = 256

	// F has blown up if it has risen by plainRise times its size, taken as at least 1.
	plainRise = 100
	// F is near zero at a warm start on noiseless data, so a rise of relativeRise times
	// its own size counts only if θ has moved by farMove times its own.
	relativeRise, farMove = 1e4, 10
	// A log-likelihood rises slowly, so slightRise counts if θ has moved by vastMove.
	slightRise, vastMove = 2, 1e4

	// hopelessRise ends a stream before its flush, which may never come. In its first
	// steps a falling rate may overshoot by far more, and still recover.
	hopelessRise, earlySteps = 1e12, 1000
	// A stream has blown up if F has on most of its latest rows. One odd row proves nothing either way.
	judgedRows = 9
)

func finite(x ...float64) bool { return table.FirstNonFinite(x) < 0 }

func (g *guard) state() State {
	return State{"next": &g.next, "before": &g.before, "lowest": &g.lowest,
		"start loss": State{"sum": &g.startLoss.Sum, "rows": &g.startLoss.Count}, "alarms": &g.alarms}
}

func (g *guard) keep(theta, average []float64) {
	g.good.Theta = append(g.good.Theta[:0], theta...)
	g.good.Average = append(g.good.Average[:0], average...)
}

// checkDivergence ends a run that is beyond recovery, and looks at its iterates if that is due.
func (s *Supervisor) checkDivergence() error {
	g := &s.guard
	if s.Solver {
		return nil
	}
	if !finite(s.Report.Loss) {
		return s.diverged(s.Report.Loss)
	}
	if s.endless() && !s.Bounded {
		if err := s.checkPassingRows(); err != nil {
			return err
		}
	}
	if s.Step < g.next {
		return nil
	}
	loss := g.recent.Take()
	if !s.Trial {
		if err := s.readFinite(); err != nil {
			return err
		}
		if loss <= g.before+math.Abs(g.before) { // it has at most doubled
			g.keep(s.Final, s.Average)
		}
	}
	g.before, g.lowest = loss, min(g.lowest, loss)
	g.next = s.Step + min(max(s.Step, len(s.Start)/sweptInStep), max(lookSteps, len(s.Start)), math.MaxInt-s.Step)
	return nil
}

// readFinite is read, and ends a run whose θ is not finite.
func (s *Supervisor) readFinite() error {
	if err := s.read(); err != nil {
		return err
	}
	if !finite(s.Final...) {
		return s.diverged(math.NaN())
	}
	return nil
}

// checkFinal ends a run whose last F, on these rows, is far above its first.
func (s *Supervisor) checkFinal(last float64, rows []int) error {
	if !finite(last) || !finite(s.Final...) || !finite(s.Average...) {
		return s.diverged(last)
	}
	moved, size := s.distances()
	for _, rows := range [][]int{s.Objective.Sample(fewRows), rows} {
		first, err := s.Objective.Evaluate(nil, s.Start, rows)
		if err != nil || !s.guard.blownUp(first, last, moved, size) {
			return err
		}
	}
	return s.diverged(last)
}

// checkPassingRows is checkFinal on a stream's latest rows, if their loss is suspect.
// It leaves the verdict to Flush, unless the rise is hopeless.
func (s *Supervisor) checkPassingRows() error {
	g, loss := &s.guard, s.Report.Loss
	rows := s.Objective.Sample(judgedRows)
	if loss <= min(plainRise*max(g.scale(), 1), relativeRise*g.scale()) {
		g.alarms <<= len(rows)
		return nil
	}
	if err := s.readFinite(); err != nil {
		return err
	}
	moved, size := s.distances()
	last := s.Objective.EvaluateEach(s.Final, rows)
	for k, first := range s.Objective.EvaluateEach(s.Start, rows) {
		g.startLoss.Add(math.Abs(first), 1)
		g.alarms <<= 1
		if g.blownUp(first, last[k], moved, size) {
			g.alarms |= 1
		}
	}
	if s.Step > earlySteps && loss > hopelessRise*max(g.scale(), 1) && g.alarmed() {
		return s.diverged(loss)
	}
	return nil
}

func (g *guard) scale() float64 { return g.startLoss.Sum / max(g.startLoss.Count, 1) }

func (g *guard) alarmed() bool { return bits.OnesCount64(g.alarms%(1<<judgedRows)) > judgedRows/2 }

// Flush judges a stream as if it had ended.
func (s *Supervisor) Flush() {
	if s.Err == nil && !s.Bounded && s.guard.alarmed() {
		s.Err = s.diverged(s.Report.Loss)
	}
}

// distances returns how far θ has moved from the start, and the size of that.
func (s *Supervisor) distances() (moved, size float64) {
	for j, start := range s.Start {
		moved, size = max(moved, math.Abs(s.Final[j]-start)), max(size, math.Abs(start))
	}
	return moved, size
}

// blownUp reports whether the rise of F from first to last is a blow-up, given those distances.
func (g *guard) blownUp(first, last, moved, size float64) bool {
	rise, scale := last-first, max(math.Abs(first), -g.lowest, g.scale())
	return rise > plainRise*max(scale, 1) ||
		rise > relativeRise*scale && scale > 0 && moved > farMove*size ||
		rise > slightRise*max(scale, 1) && size > 0 && moved > vastMove*size
}

// diverged falls back to the last good iterates, and names the cause.
func (s *Supervisor) diverged(loss float64) error {
	advice := "lower the rate, scale the inputs, or use a nil schedule"
	if s.Planned {
		advice = "check the gradient, look for wild values, scale the inputs, or name a schedule with a low rate"
	}
	if s.endless() { // its latest rows say little of how good those iterates are
		s.fallBack()
		return fmt.Errorf("%w: by step %d, the loss is %.4g; %s", ErrDiverged, s.Step, loss, advice)
	}
	rows := s.Objective.Sample(manyRows)
	first, err := s.Objective.Evaluate(nil, s.Start, rows)
	good := math.NaN()
	if err == nil && s.guard.good.Theta != nil {
		good, err = s.Objective.Evaluate(nil, s.guard.good.Theta, rows)
	}
	if !(good <= first) {
		good, s.guard.good = first, Iterates{}
	}
	s.fallBack()
	s.Solution, s.Report.Loss, s.Report.Gap = s.Final, good, math.NaN()
	if s.kept != nil {
		s.Solution, s.Report.Loss = s.kept, math.NaN()
	}
	if err := cmp.Or(err, s.Objective.CheckRows(s.Start)); err != nil {
		return err
	}
	return fmt.Errorf("%w: by step %d, F went from %.4g to %.4g; %s", ErrDiverged, s.Step, first, loss, advice)
}

func (s *Supervisor) fallBack() {
	good := s.LastGood()
	copy(s.Final, good.Theta)
	copy(s.Average, good.Average)
}

// LastGood returns a copy of the last iterates that looked sound, or else of the start.
func (s *Supervisor) LastGood() Iterates {
	good := s.guard.good
	if good.Theta == nil {
		good = Iterates{Theta: s.Start, Average: s.Start[:len(s.Average)]}
	}
	return Iterates{Theta: slices.Clone(good.Theta), Average: slices.Clone(good.Average)}
}
