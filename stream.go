package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sgd/sgd/internal/data/stream"
	"github.com/sgd/sgd/internal/loop"
	descent "github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/rule"
)

// A Stream learns from rows as they arrive, for as long as they do, in constant
// memory. It takes the steps that Optimize takes with InOrder sampling, and ends on
// the same bits however the rows were cut into chunks. It is safe for concurrent use.
//
// Each model has a Stream method, and [NewStream] serves any objective. Their nil
// schedule needs one pass and no tuning, whatever the scales of the columns. Of the
// settings they use BatchSize, ShuffleBuffer, Seed, Averaging (by default
// PolynomialAverage{3}), Preconditioner, Workers and Checkpoint, and refuse the rest.
type Stream[Chunk, Model any] struct {
	source   source[Chunk, Model]
	schedule StepSchedule
	settings Settings
	fed      atomic.Int64

	feeding  sync.Mutex // guards the source's rows and this group of fields
	window   stream.Window
	pace     int // steps between looks at the context
	position []byte
	identity map[string][]float64

	stepping sync.Mutex // guards this group, for a few milliseconds at a time
	problem  *problem
	start    []float64
	driver   *descent.Driver
	stepper  Stepper
	guard    streamGuard
	err      error // that ended the stream
}

// A source turns a stream's chunks into the rows of one objective.
type source[Chunk, Model any] interface {
	// offer checks a chunk and returns its number of rows. It changes nothing
	// but the chunk that hold reads.
	offer(ctx context.Context, chunk Chunk) (rows int, err error)
	// hold adds some of those rows to the objective's.
	hold(from, to int)
	// sizes returns the least and the most rows to hold, given the least that are wanted.
	sizes(least int) (int, int)
	// bind readies the held rows, and reports whether objective must be called again.
	bind() (stale bool, err error)
	release()

	// objective returns an objective over the held rows, its start, and what a nil schedule means.
	objective() (Objective, []float64, StepSchedule, error)
	model(theta []float64) Model
	state() State
	identity() []float64 // numbers that tell it from other sources
}

// windowRows is enough rows to repay the cost of a call of the engine.
const windowRows = 256

func newStream[Chunk, Model any](source source[Chunk, Model], schedule StepSchedule, settings *Settings) (*Stream[Chunk, Model], error) {
	s := &Stream[Chunk, Model]{source: source, settings: *cmp.Or(settings, &Settings{}), pace: 1}
	if err := s.settings.checkStream(); err != nil {
		return nil, err
	}
	if _, own := schedule.(engineSchedule); own {
		return nil, fmt.Errorf("sgd: the schedule %T needs all the rows at once, so a stream cannot use it", schedule)
	} else if !isNil(schedule) {
		s.schedule = schedule
	} else if s.settings.Preconditioner != nil {
		return nil, errOwnPreconditioner
	}
	if s.settings.BatchSize = max(s.settings.BatchSize, 1); isNil(s.settings.Averaging) {
		s.settings.Averaging = PolynomialAverage{Power: 3}
	}
	if err := s.build(); err != nil {
		return nil, err
	}
	if r, ok := s.stepper.(*rule.Stepper); ok && over(r.Rate.(Rate), 1).At(math.MaxInt32) != r.Rate.At(math.MaxInt32) {
		return nil, errors.New("sgd: a stream has no end, so a rate that decays needs its Steps")
	}
	if err := s.resume(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Settings) checkStream() error {
	const unset = "left out for a stream"
	tail, isTail := byValue(s.Averaging).(TailAverage)
	return cmp.Or(s.check(),
		require(max(s.BatchSize, s.ShuffleBuffer) <= 1<<29, "Settings.BatchSize or ShuffleBuffer", max(s.BatchSize, s.ShuffleBuffer), "at most 2²⁹"),
		require(s.Iterations == 0, "Settings.Iterations", s.Iterations, unset),
		require(s.Epochs == 0, "Settings.Epochs", s.Epochs, unset),
		require(s.Tolerance == 0, "Settings.Tolerance", s.Tolerance, unset),
		require(s.Cluster == nil, "Settings.Cluster", "set", unset),
		require(isNil(s.Observer), "Settings.Observer", "set", unset+", which can be read at any time"),
		require(s.Sampling == Shuffled || s.Sampling == InOrder && s.ShuffleBuffer == 0, "Settings.Sampling", s.Sampling, unset+", whose order is set by ShuffleBuffer"),
		require(!isTail || tail.From > 0, "TailAverage.From", 0, "set for a stream, which has no halfway"))
}

// build makes the engine for the source's objective. It goes on from the steps of any earlier one.
func (s *Stream[Chunk, Model]) build() error {
	obj, start, schedule, err := s.source.objective()
	if err != nil {
		return err
	}
	if s.schedule != nil {
		schedule = s.schedule
	}
	// Steps are never cut short, so that the stream can go on after a cancelled Feed.
	p, err := newProblem(context.Background(), obj, len(start), &s.settings)
	if err != nil {
		return err
	}
	p.Penalty.Prox(start, 0, nil)
	averager, err := newAverager(s.settings.Averaging, 0)
	if err != nil {
		return err
	}
	driver, stepper, err := p.driver(start, schedule, s.settings.Preconditioner, averager, 0, false)
	if err == nil && s.driver != nil && s.driver.T > 0 {
		var saved map[string][]byte
		if saved, err = loop.Encode(s.driver.State()); err == nil {
			err = loop.Decode(saved, driver.State())
		}
	}
	if err != nil {
		return err
	}
	if s.problem != nil {
		s.problem.Env.Pool.Close()
	}
	s.problem, s.start, s.driver, s.stepper = p, start, driver, stepper
	return nil
}

// Feed learns from the rows of a chunk. Those that do not yet fill a batch or the
// shuffle buffer wait for later ones, or for Flush.
//
// A chunk with a fault is rejected whole, and changes nothing. If the context ends,
// Rows tells how many were taken, and the stream can go on. After ErrDiverged it
// takes no more rows, and its models are the last good ones.
func (s *Stream[Chunk, Model]) Feed(ctx context.Context, chunk Chunk) error {
	return s.feed(ctx, chunk, 0)
}

func (s *Stream[Chunk, Model]) feed(ctx context.Context, chunk Chunk, at int) error {
	defer s.take()()
	if err := s.ready(ctx); err != nil {
		return err
	}
	n, err := s.source.offer(ctx, chunk)
	if err == nil {
		err = s.learn(ctx)
	}
	batch := s.settings.BatchSize
	for at < n && err == nil {
		least, most := s.source.sizes(max(batch, s.settings.ShuffleBuffer))
		if least = (least + batch - 1) / batch * batch; s.settings.ShuffleBuffer > 0 {
			most = least
		}
		taken, full := s.window.Fill(min(n-at, 1<<14), least, most)
		s.source.hold(at, at+taken)
		s.fed.Add(int64(taken))
		if at += taken; full {
			s.seal()
		}
		err = s.learn(ctx)
	}
	return err
}

// Flush learns from any rows that are waiting, with a short last batch.
func (s *Stream[Chunk, Model]) Flush(ctx context.Context) error {
	defer s.take()()
	if err := s.ready(ctx); err != nil {
		return err
	}
	s.seal()
	return s.learn(ctx)
}

func (s *Stream[Chunk, Model]) ready(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	return s.err
}

// take waits for its turn to feed. The function that it returns ends the turn,
// and leaves no goroutine behind.
func (s *Stream[Chunk, Model]) take() func() {
	s.feeding.Lock()
	return s.give
}

func (s *Stream[Chunk, Model]) give() {
	s.problem.Env.Pool.Close()
	s.feeding.Unlock()
}

func (s *Stream[Chunk, Model]) seal() {
	var key uint64
	if s.settings.ShuffleBuffer > 0 {
		key = loop.Key(^s.settings.Seed, s.driver.T)
	}
	s.window.Seal(key)
}

// learn takes the steps of a sealed window.
func (s *Stream[Chunk, Model]) learn(ctx context.Context) error {
	for bound := false; ctx.Err() == nil && s.window.Sealed(); bound = true {
		if err := s.stretch(bound); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// bind readies the engine for the held rows.
func (s *Stream[Chunk, Model]) bind() error {
	for {
		if stale, err := s.source.bind(); !stale || err != nil {
			return err
		}
		if err := s.build(); err != nil {
			return err
		}
	}
}

var errStreamPanicked = errors.New("sgd: the stream has ended, as a step panicked")

// stretch takes a few milliseconds of steps. Any error ends the stream.
func (s *Stream[Chunk, Model]) stretch(bound bool) (err error) {
	const target = 2 * time.Millisecond
	s.stepping.Lock()
	defer s.stepping.Unlock()
	err = errStreamPanicked
	defer func() { s.err = err }()

	if !bound {
		if err := s.bind(); err != nil {
			return err
		}
	}
	batch, began := s.settings.BatchSize, time.Now()
	rows := s.window.Next(s.pace * batch)
	loss, failure := s.driver.Steps(rows, batch)
	if took := time.Since(began); took > 2*target {
		s.pace = max(s.pace/4, 1)
	} else if took < target/2 && len(rows) == s.pace*batch {
		s.pace *= 2
	}
	if failure == nil {
		failure = s.checkDivergence(loss, rows)
	}
	if !s.window.Sealed() {
		s.source.release()
	}
	return failure
}

// read returns new copies of θ and of its average, which is θ if none is kept.
func (s *Stream[Chunk, Model]) read() (theta, average []float64) {
	theta = make([]float64, len(s.start))
	if s.driver.Averager != nil {
		average = make([]float64, len(s.start))
	}
	if s.driver.Read(theta, average); average == nil {
		average = theta
	}
	if own, ok := s.stepper.(answerer); ok && s.driver.T > 0 {
		average = slices.Clone(own.Solution())
	}
	return theta, average
}

// Current returns the model after the latest step.
func (s *Stream[Chunk, Model]) Current() Model { return s.model(false) }

// Average returns the averaged model, which is usually the better one. Under
// NoAverage it is the current one, and a schedule with its own answer gives that.
func (s *Stream[Chunk, Model]) Average() Model { return s.model(true) }

func (s *Stream[Chunk, Model]) model(averaged bool) Model {
	s.stepping.Lock()
	defer s.stepping.Unlock()
	theta, average := s.read()
	if errors.Is(s.err, ErrDiverged) || !finite(theta...) {
		if theta, average = slices.Clone(s.guard.final), slices.Clone(s.guard.average); theta == nil {
			theta = slices.Clone(s.start)
			average = theta
		}
	}
	if averaged {
		theta = average
	}
	return s.source.model(theta)
}

// Rows returns the number of rows taken, those that are waiting included.
func (s *Stream[Chunk, Model]) Rows() int64 { return s.fed.Load() }
