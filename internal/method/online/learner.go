// Package online learns from rows as they arrive, under the same Supervisor as a run.
package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/stream"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/engine"
)

// A Source holds the rows of a stream's objective, from the chunk that it was last offered.
type Source interface {
	// Hold adds some of the chunk's rows.
	Hold(from, to int)
	// Sizes returns the least and the most rows to hold, given the least that are wanted.
	Sizes(least int) (int, int)
	// Bind readies the held rows, and reports whether the problem must be posed again.
	Bind() (stale bool, err error)
	// Release drops them.
	Release()

	State() loop.State // nil if it cannot save its rows
	Identify(id loop.Identity)
}

// A Narrowing Source leaves out the columns that no row has had, so its problem grows.
type Narrowing interface {
	// Grown reports whether a chunk has brought new ones since the last call of Bind.
	Grown() bool
	// Omitted returns the number of parameters that the problem has no room for.
	Omitted() int
	// KeepAllColumns stops that before the first row, for a checkpoint that has them all.
	KeepAllColumns()
}

// WindowRows is enough rows to repay the cost of a call of the engine.
const WindowRows = 256

// A Pose returns the problem on a source's rows, and what a nil schedule means for it.
type Pose func() (*method.Problem, *method.Schedule, error)

// A Learner is an sgd.Stream.
type Learner struct {
	HasOffset bool // some chunk has had one; read it only inside View

	source   Source
	pose     Pose
	schedule *method.Schedule // nil if the user's was
	settings method.Settings
	fed      atomic.Int64

	feeding  sync.Mutex // guards the source's rows and this group of fields
	window   stream.Window
	position []byte
	saved    uint64    // fed, for a checkpoint
	loss     loop.Mean // of all rows, each before it was learnt
	saves    *loop.Checkpoints

	stepping sync.Mutex // guards this group, for a few milliseconds at a time
	run      *loop.Supervisor
	problem  *method.Problem
	descent  *engine.Descent
	dense    bool // as in method.Problem
}

// New returns a learner, which goes on from any checkpoint.
func New(source Source, pose Pose, schedule *method.Schedule, settings method.Settings) (*Learner, error) {
	if schedule != nil && schedule.Engine != nil {
		return nil, fmt.Errorf("sgd: the schedule %s needs all the rows at once, so a stream cannot use it", schedule.Name)
	}
	if schedule == nil && settings.Preconditioner != nil {
		return nil, method.ErrOwnPreconditioner
	}
	l := &Learner{source: source, pose: pose, schedule: schedule, settings: settings}
	l.descent = &engine.Descent{Averager: settings.Averager(0)}
	if err := l.repose(); err != nil {
		return nil, err
	}
	if settings.Checkpoint != nil {
		return l, l.resume()
	}
	return l, nil
}

// repose makes the engine for the source's problem as it is now. It goes on from any earlier one.
func (l *Learner) repose() error {
	p, schedule, err := l.pose()
	if err != nil {
		return err
	}
	old := l.descent
	p.Dense = l.dense
	from := loop.Iterates{Theta: p.Start, Average: l.blankAverage(p)}
	if source, ok := l.source.(Narrowing); ok {
		from.Omitted = source.Omitted()
	}
	d, err := p.Descent(cmp.Or(l.schedule, schedule), old.Averager, 0, 0, from)
	if err == nil && old.T > 0 {
		err = loop.Copy(d.State(), old.State())
	}
	if err != nil {
		return err
	}
	if l.run == nil {
		l.run = loop.Supervise(loop.Job{Start: p.Start, Averager: d.Averager.State(), Planned: l.schedule == nil})
		l.run.Bounded = l.schedule == nil && p.Family.OnePass != nil
	} else {
		l.problem.Env.Pool.Close()
		l.run.Final, l.run.Average = lengthened(l.run.Final, p.Dim), lengthened(l.run.Average, p.Dim)
	}
	d.Source = (*windowSource)(l)
	l.problem, l.descent = p, d
	l.run.Env, l.run.Objective, l.run.Method, l.run.Start = p.Env, latestRows{p, d}, d, p.Start
	return nil
}

// lengthened returns x with zeros for any parameters that are new, unless it is empty.
func lengthened(x []float64, dim int) []float64 {
	if len(x) == 0 {
		return x
	}
	return append(x, make([]float64, dim-len(x))...)
}

func (l *Learner) blankAverage(p *method.Problem) []float64 {
	if l.descent.Averager == nil {
		return nil
	}
	return make([]float64, p.Dim)
}

// windowSource draws the batches of a sealed window.
type windowSource Learner

func (l *windowSource) Draw(b *loop.Batches, _, most int) {
	b.Size, b.Steps = l.settings.BatchSize, most
	b.Rows = l.window.Next(most * b.Size)
}

// latestRows is the objective on the rows that were drawn last, as no others are left.
type latestRows struct {
	*method.Problem
	descent *engine.Descent
}

func (o latestRows) Sample(m int) []int {
	rows := o.descent.Batches.Rows
	return rows[max(len(rows)-m, 0):]
}

// Feed learns from the rows of the chunk that offer checks, but for the first skip of them.
func (l *Learner) Feed(ctx context.Context, offer func() (rows int, err error), skip int) error {
	const mostAtOnce = 1 << 14 // rows, between looks at the context
	l.feeding.Lock()
	defer l.endTurn()
	if err := l.ready(ctx); err != nil {
		return err
	}
	n, err := offer()
	if err == nil {
		err = l.makeRoom()
	}
	if err == nil {
		err = l.learn(ctx)
	}
	batch, buffer := l.settings.BatchSize, l.settings.ShuffleBuffer
	for at := skip; at < n && err == nil; {
		least, most := l.source.Sizes(max(batch, buffer))
		least = (least + batch - 1) / batch * batch
		if buffer > 0 {
			most = least
		}
		taken, full := l.window.Fill(min(n-at, mostAtOnce), least, most)
		l.source.Hold(at, at+taken)
		l.fed.Add(int64(taken))
		at += taken
		if full {
			l.seal()
		}
		err = l.learn(ctx)
	}
	return err
}

// Flush learns from any rows that are waiting, and judges the stream as if it had ended.
func (l *Learner) Flush(ctx context.Context) error {
	l.feeding.Lock()
	defer l.endTurn()
	if err := l.ready(ctx); err != nil {
		return err
	}
	l.seal()
	if err := l.learn(ctx); err != nil {
		return err
	}
	l.stepping.Lock()
	defer l.stepping.Unlock()
	l.run.Flush()
	return l.run.Err
}

func (l *Learner) ready(ctx context.Context) error {
	if ctx == nil {
		return check.ErrNilContext
	}
	return l.run.Err
}

// endTurn lets another goroutine feed, and leaves no worker behind.
func (l *Learner) endTurn() {
	l.problem.Env.Pool.Close()
	l.feeding.Unlock()
}

func (l *Learner) seal() {
	var key uint64
	if l.settings.ShuffleBuffer > 0 {
		key = loop.Key(^l.settings.Seed, l.run.Step)
	}
	l.window.Seal(key)
}

// learn takes the steps of a sealed window.
func (l *Learner) learn(ctx context.Context) error {
	for bound := false; ctx.Err() == nil && l.window.Sealed(); bound = true {
		if err := l.stretch(bound); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// makeRoom gives the engine the columns that the offered chunk has brought.
func (l *Learner) makeRoom() error {
	if source, ok := l.source.(Narrowing); !ok || !source.Grown() {
		return nil
	}
	l.stepping.Lock()
	defer l.stepping.Unlock()
	return l.bind()
}

// bind readies the engine for the held rows.
func (l *Learner) bind() error {
	for {
		if stale, err := l.source.Bind(); !stale || err != nil {
			return err
		}
		if err := l.repose(); err != nil {
			return err
		}
	}
}

var errPanicked = errors.New("sgd: the stream has ended, as a step panicked")

// stretch takes a few milliseconds of steps. Any error ends the stream.
func (l *Learner) stretch(bound bool) error {
	l.stepping.Lock()
	defer l.stepping.Unlock()
	l.run.Err = errPanicked // until the review
	if !bound {
		if err := l.bind(); err != nil {
			l.run.Err = err
			return err
		}
	}
	steps := l.run.Stretch((l.window.Left()-1)/l.settings.BatchSize + 1)
	l.run.Review(l.descent.Advance(steps))
	l.loss.Add(l.run.Report.Loss, len(l.descent.Batches.Rows))
	if !l.window.Sealed() {
		l.source.Release()
	}
	return l.run.Err
}

// View calls f, between steps, with a copy of θ or of the stream's answer: its average, if it keeps one.
func (l *Learner) View(averaged bool, f func(theta []float64)) {
	l.stepping.Lock()
	defer l.stepping.Unlock()
	f(l.read(averaged))
}

func (l *Learner) read(averaged bool) []float64 {
	it := loop.Iterates{Theta: make([]float64, l.problem.Dim), Average: l.blankAverage(l.problem)}
	_ = l.descent.Read(it.Theta, it.Average) // only a cluster can fail
	if errors.Is(l.run.Err, loop.ErrDiverged) || table.FirstNonFinite(it.Theta) >= 0 {
		good := l.run.LastGood()
		it = loop.Iterates{Theta: lengthened(good.Theta, l.problem.Dim), Average: lengthened(good.Average, l.problem.Dim)}
	} else if own := l.descent.Answer(); own != nil {
		it.Average = slices.Clone(own)
	}
	if averaged && len(it.Average) > 0 {
		return it.Average
	}
	return it.Theta
}

// NoteOffset sets HasOffset, which checkpoints keep.
func (l *Learner) NoteOffset() {
	l.stepping.Lock()
	defer l.stepping.Unlock()
	l.HasOffset = true
}

// Rows returns the number of rows taken.
func (l *Learner) Rows() int64 { return l.fed.Load() }

// Position returns that of the latest checkpoint.
func (l *Learner) Position() string {
	l.feeding.Lock()
	defer l.endTurn()
	return string(l.position)
}

// Checkpoint saves the stream with the caller's position.
func (l *Learner) Checkpoint(position string) error {
	l.feeding.Lock()
	defer l.endTurn()
	switch {
	case l.run.Err != nil:
		return l.run.Err
	case l.settings.Checkpoint == nil:
		return errors.New("sgd: Settings.Checkpoint is nil, so the stream has nowhere to save")
	case l.source.State() == nil && l.window.Len() > 0:
		return errors.New("sgd: a checkpoint cannot hold rows of your own objective, and some are waiting; call Flush first")
	}
	before := l.position
	l.position, l.saved = []byte(position), uint64(l.Rows())
	l.stepping.Lock()
	write, err := l.run.Snapshot()
	l.stepping.Unlock()
	if err == nil {
		err = write()
	}
	if err != nil {
		l.position = before
	}
	return err
}

func (l *Learner) resume() error {
	s := &l.settings
	c, err := loop.Load(s.Checkpoint, l.problem.Env)
	if err != nil {
		return err
	}
	c.Identity = l.problem.Identify(l.schedule, 0)
	c.Identity.Fact("kind", "stream")
	c.Identity.Fact("batch size", s.BatchSize, s.ShuffleBuffer)
	l.source.Identify(c.Identity)
	if err := c.Check(s.Seed); err != nil {
		return err
	}
	l.saves, c.Plan = c, loop.State{"has offset": &l.HasOffset}
	c.Read(loop.State{"plan": c.Plan}) // which older checkpoints lack
	// The source's state decides which engine there is.
	if c.Format() > 0 {
		if source, ok := l.source.(Narrowing); ok && !c.Read(loop.State{"source": l.source.State()}) {
			source.KeepAllColumns()
		}
		c.ReadSome(loop.State{"source": l.source.State()})
		l.dense = engine.WasGeneral(c)
		if err := l.repose(); err != nil {
			return err
		}
	}
	c.Owned = func() loop.State {
		return loop.State{
			"position": &l.position, "rows": &l.saved, "source": l.source.State(), "window": l.window.State(),
			"loss": loop.State{"sum": &l.loss.Sum, "rows": &l.loss.Count}, "preconditioner": loop.StateOf(s.Preconditioner),
		}
	}
	forgotten := func(int, loop.Iterates) (loop.Method, error) {
		return nil, errors.New("sgd: the checkpoint is of another stream, which used another method; delete it or use another")
	}
	err = l.run.Resume(c, forgotten, func(int, loop.Iterates) (loop.Method, error) { return l.descent, nil })
	l.fed.Store(int64(l.saved))
	return err
}
