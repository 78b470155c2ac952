package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/online"
	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/internal/model/mlp"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/loss"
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
	learner *online.Learner
	offer   func(ctx context.Context, chunk Chunk) (rows int, err error) // checks it, and hands it to the learner's source
	model   func(theta []float64) Model
}

// A streamed returns a stream's objective on the rows that it holds now, its start, and what a nil schedule means.
type streamed func() (Objective, []float64, *method.Schedule)

// open gives the stream its learner.
func (s *Stream[Chunk, Model]) open(
	source online.Source, current streamed, schedule StepSchedule, own Settings,
) (*Stream[Chunk, Model], error) {
	const mostWaiting = 1 << 29
	named, err := scheduleOf(schedule)
	if err := cmp.Or(own.check("a stream", "Iterations", "Epochs", "Tolerance", "Cluster", "Observer"), err,
		check.That(own.BatchSize <= mostWaiting, "Settings.BatchSize", own.BatchSize, "at most 2²⁹"),
		check.That(own.ShuffleBuffer <= mostWaiting, "Settings.ShuffleBuffer", own.ShuffleBuffer, "at most 2²⁹"),
		check.That(own.Sampling == Shuffled || own.Sampling == InOrder && own.ShuffleBuffer == 0, "Settings.Sampling", own.Sampling,
			"left out for a stream, whose order is set by ShuffleBuffer"),
		check.That(!awaitsHorizon(own.Averaging), "TailAverage.From", 0, "set for a stream, which has no halfway"),
	); err != nil {
		return nil, err
	}
	own.BatchSize = max(own.BatchSize, 1)
	if own.Averaging == nil {
		own.Averaging = PolynomialAverage{Power: 3}
	}
	pose := func() (*method.Problem, *method.Schedule, error) {
		obj, start, schedule := current()
		// Steps are never cut short, so that the stream can go on after a cancelled Feed.
		p, err := newProblem(context.Background(), obj, start, &own)
		return p, schedule, err
	}
	if s.learner, err = online.New(source, pose, named, own.forMethod()); err != nil {
		return nil, err
	}
	return s, nil
}

// Feed learns from the rows of a chunk. Those that do not yet fill a batch or the
// shuffle buffer wait for later ones, or for Flush.
//
// A chunk with a fault is rejected whole, and changes nothing. If the context ends,
// Rows tells how many were taken, and the stream can go on. After ErrDiverged it
// takes no more rows, and its models are the last good ones.
func (s *Stream[Chunk, Model]) Feed(ctx context.Context, chunk Chunk) error {
	return s.learner.Feed(ctx, func() (int, error) { return s.offer(ctx, chunk) }, 0)
}

// Flush learns from any rows that are waiting, with a short last batch. It also judges
// the stream as Optimize does a run that has ended, and so may return ErrDiverged.
func (s *Stream[Chunk, Model]) Flush(ctx context.Context) error { return s.learner.Flush(ctx) }

// Current returns the model after the latest step.
func (s *Stream[Chunk, Model]) Current() Model { return s.view(false) }

// Average returns the averaged model, which is usually the better one. Under
// NoAverage it is the current one, and a schedule with its own answer gives that.
func (s *Stream[Chunk, Model]) Average() Model { return s.view(true) }

func (s *Stream[Chunk, Model]) view(averaged bool) (model Model) {
	s.learner.View(averaged, func(theta []float64) { model = s.model(theta) })
	return model
}

// Rows returns the number of rows taken, those that are waiting included.
func (s *Stream[Chunk, Model]) Rows() int64 { return s.learner.Rows() }

// Checkpoint saves the stream to Settings.Checkpoint, together with the caller's
// position in its input, such as an offset. A stream made later with the same
// arguments goes on from there, and ends on the same bits.
func (s *Stream[Chunk, Model]) Checkpoint(position string) error {
	return s.learner.Checkpoint(position)
}

// Position returns that of the latest checkpoint, or "" if there is none.
func (s *Stream[Chunk, Model]) Position() string { return s.learner.Position() }

// NewStream returns a stream that minimises the expected value of an objective's
// terms. Its models are θ itself. Each chunk is an objective of the same type as
// like, which also sets the penalty. The rows of like are not read, and it may have none.
//
// A chunk is rejected if a term's loss at the start is not finite. With a BatchSize
// or a ShuffleBuffer its rows may have to wait, so do not reuse its memory.
func NewStream(
	like Objective, start []float64, schedule StepSchedule, settings *Settings,
) (*Stream[Objective, []float64], error) {
	inner, parts := unwrap(like)
	if check.IsNil(inner) {
		return nil, errNilObjective
	}
	if _, ok := inner.(modelObjective); ok {
		return nil, fmt.Errorf("sgd: each %T has classes and scales of its own; use the model's Stream method", inner)
	}
	start = slices.Clone(start)
	if err := cmp.Or(checkStart(start), checkChunk(inner, inner, len(start))); err != nil {
		return nil, err
	}
	source := online.NewTerms(start)
	obj, byDefault := Objective(source), method.OnePass(pace(Constant(1)))
	switch inner.(type) {
	case SparseObjective, SpanObjective:
		obj = &online.SparseTerms{Terms: source}
	}
	for _, part := range parts {
		obj = Penalize(obj, Penalty(part))
		if part.Project != nil { // which needs the same step in every coordinate
			byDefault = steppedBy(DoG{})
		}
	}
	s := &Stream[Objective, []float64]{model: func(theta []float64) []float64 { return theta }}
	s.offer = func(ctx context.Context, given Objective) (int, error) {
		chunk, own := unwrap(given)
		if err := checkChunk(chunk, inner, len(start)); err != nil {
			return 0, err
		}
		if len(own) > len(parts) || !slices.EqualFunc(own, parts[:len(own)], objective.Part.Like) {
			return 0, errors.New("sgd: the chunk's penalty is not the stream's")
		}
		return chunk.Size(), source.Offer(ctx, chunk)
	}
	return s.open(source, func() (Objective, []float64, *method.Schedule) { return obj, start, byDefault }, schedule, settings.own())
}

func checkChunk(chunk, like Objective, dim int) error {
	switch sized, ok := chunk.(SizedObjective); {
	case check.IsNil(chunk):
		return errors.New("sgd: the chunk is nil")
	case reflect.TypeOf(chunk) != reflect.TypeOf(like):
		return fmt.Errorf("sgd: the chunk is a %T, but the stream is of %T", chunk, like)
	case ok:
		return checkDim(sized, dim)
	}
	return nil
}

// offerData returns a stream's offer for chunks that follow a schema, if there is one.
func (s *Stream[Chunk, Model]) offerData(
	schema *Schema, offer func(context.Context, input.Data) error,
) func(context.Context, Data) (int, error) {
	return func(ctx context.Context, chunk Data) (int, error) {
		rows := chunk.input()
		if err := rows.Check(true); err != nil || rows.X.Rows == 0 {
			return 0, err
		}
		if what := chunk.Schema.otherEncoding(schema); what != "" {
			return 0, fmt.Errorf("sgd: the chunk's columns, levels or labels are not the stream's: %s; read it with the stream's Schema",
				what)
		}
		err := offer(ctx, rows)
		if err == nil && chunk.Offset != nil {
			s.learner.NoteOffset()
		}
		return rows.X.Rows, err
	}
}

// Stream returns a stream that learns the model from chunks of Data. Its nil
// schedule is an AdaGrad that standardises the columns as it goes, at a cost in
// proportion to the non-zeros. From a WarmStart it begins gently.
func (m Linear) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *LinearModel], error) {
	if m.Standardize || m.PerColumn != nil {
		return nil, errors.New("sgd: a stream takes neither Standardize nor PerColumn; scale the columns first, or use Fit")
	}
	if !check.IsNil(m.Loss) {
		if _, err := linear.NewLoss(m.Loss, m.Classify); err != nil { // as for a Theta that is left to the fit
			return nil, err
		}
	}
	var delta float64
	if _, unset := m.Loss.(linear.ScaledHuber); unset && m.WarmStart != nil && m.WarmStart.Delta > 0 {
		delta = m.WarmStart.Delta
		m.Loss = linear.ScaledHuber{Huber: loss.Huber{Delta: delta}}
	}
	var saved Layout
	if w := m.WarmStart; w != nil && w.Coef != nil {
		saved = Data{X: w.Coef, Classes: w.Classes, Schema: w.Schema}.Layout()
	}
	data, err := layout.complete(saved, m.Classify)
	if err != nil {
		return nil, err
	}
	if data.Schema.namesOffset() && len(data.Classes) <= 2 || m.WarmStart != nil && m.WarmStart.HasOffset {
		data.Offset = []float64{0}
	}
	obj, err := m.objective(data, true)
	if err != nil {
		return nil, err
	}
	obj.problem.Delta = cmp.Or(delta, obj.problem.Delta)
	var warm []float64
	if m.WarmStart != nil {
		warm = obj.Start(0)
	}
	named, _ := scheduleOf(schedule) // open reports any error
	separable := named == nil || named.Separable(obj.Dim()) && settings.own().Preconditioner == nil
	source := linear.NewSource(obj.problem, warm, separable)
	s := new(Stream[Data, *LinearModel])
	s.offer = s.offerData(data.Schema, source.Offer)
	s.model = func(theta []float64) *LinearModel {
		model := obj.model(theta)
		model.Coef, model.HasOffset = source.Widen(model.Coef), model.HasOffset || s.learner.HasOffset
		return model
	}
	return s.open(source, func() (Objective, []float64, *method.Schedule) {
		_, _ = source.Bind() // so that a checkpoint's rows decide the engine; their steps report any error
		return obj, source.Start(), method.OnePass(pace(Constant(1)))
	}, schedule, settings.own())
}

// Stream returns a stream that learns the network from chunks of Data. Unless there is a
// WarmStart, it takes no step until the first 1,000 rows, or the first shuffle
// buffer, have set the scales of the columns and the target. A scale grows if many
// later values are far beyond it. There are no embeddings but those of a WarmStart. The nil schedule is Adam on batches of 32.
func (m Network) Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, *NetworkModel], error) {
	var saved Layout
	if w := m.WarmStart; w != nil {
		saved = Layout{len(w.Scale), w.Classes, w.Schema}
	}
	own := settings.own()
	if check.IsNil(schedule) {
		own.BatchSize = cmp.Or(own.BatchSize, 32)
	}
	data, err := layout.complete(saved, m.Classify)
	if err := cmp.Or(err, check.That(!m.ExactOutput, "Network.ExactOutput", true, "left out for a stream")); err != nil {
		return nil, err
	}
	if plain, _ := mlp.SavedPlain(own.Checkpoint, nil); plain && m.WarmStart == nil { // only a cluster can fail
		m.PlainInputs = true
	}
	if !m.Classify && data.Schema.namesOffset() || m.WarmStart != nil && m.WarmStart.HasOffset {
		data.Offset = []float64{0}
	}
	obj, err := m.objective(context.Background(), data, true)
	if err != nil {
		return nil, err
	}
	own.Checkpoint = obj.problem.Marked(own.Checkpoint)
	source := mlp.NewSource(obj.problem, obj.warm, own.forMethod())
	s := new(Stream[Data, *NetworkModel])
	s.model = func(theta []float64) *NetworkModel {
		source.Provisional(theta)
		model := obj.model(theta)
		model.HasOffset = model.HasOffset || s.learner.HasOffset
		return model
	}
	s.offer = s.offerData(data.Schema, func(ctx context.Context, chunk input.Data) error {
		return cmp.Or(m.check(Data{Offset: chunk.Offset}), source.Offer(ctx, chunk))
	})
	return s.open(source, func() (Objective, []float64, *method.Schedule) {
		obj.problem = source.Problem
		return obj, source.Start, steppedBy(Adam{Rate: RateFunc(source.Rate)})
	}, schedule, own)
}

// A Streamer is a model that can learn from a stream, such as Logistic or Network.
type Streamer[Model any] interface {
	Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, Model], error)
}

// FitChunks fits a model to more rows than fit in memory, such as those of dataset.Chunks.
// It feeds them to the model's stream under a nil schedule, through a ShuffleBuffer of about
// 16 MB unless the sampling is InOrder.
//
// For a linear model it then ranges over the chunks again, at least twice, until the relative gap
// is within Settings.Tolerance, by default 1%. If it cannot, it returns ErrNotConverged.
//
// With Settings.Epochs and no Tolerance, and for a network, it returns the stream's average after
// that many passes, by default one. That is not checked, but rows whose order outlasts the
// buffer, as in a file sorted by label, may give ErrNotConverged.
//
// With a Checkpoint it saves and resumes. Beside an error it returns any model so far.
func FitChunks[Model any](
	ctx context.Context, model Streamer[Model], chunks iter.Seq2[Data, error], settings *Settings,
) (fitted Model, err error) {
	f := chunkFit[Model]{model: model, settings: settings.own()}
	err = cmp.Or(f.settings.check("FitChunks"),
		check.That(ctx != nil && !check.IsNil(model) && chunks != nil, "an argument of FitChunks", "nil", "set"))
	for err == nil && (f.passes == nil || !f.passes.Done()) {
		err = f.pass(ctx, chunks)
	}
	if f.passes == nil || errors.Is(err, online.ErrOtherRows) {
		return fitted, err
	}
	theta, report := f.passes.Result()
	fitted = f.stream.model(theta)
	if m, ok := any(fitted).(*LinearModel); ok && report != nil && report.Converged {
		m.Result = &Result{Passes: float64(f.passes.Count()), Loss: report.Loss, Gap: report.Gap, Stop: Converged}
	}
	return fitted, cmp.Or(err, f.passes.Verdict())
}

type chunkFit[Model any] struct {
	model    Streamer[Model]
	settings Settings
	stream   *Stream[Data, Model]
	passes   *online.Passes
}

func (f *chunkFit[Model]) pass(ctx context.Context, chunks iter.Seq2[Data, error]) error {
	if f.passes == nil {
		chunks = online.UnlessCancelled(ctx, chunks)
	}
	for chunk, err := range chunks {
		if err == nil && len(chunk.Y) == 0 && check.IsNil(chunk.X) {
			continue
		}
		if err == nil && f.passes == nil {
			err = f.open(ctx, chunk)
		}
		if err != nil {
			return err
		}
		if err := f.passes.Feed(ctx, chunk.input(), func() (int, error) { return f.stream.offer(ctx, chunk) }); err != nil {
			return err
		}
	}
	if f.passes == nil {
		return input.ErrNoRows
	}
	return f.passes.End(ctx)
}

func (f *chunkFit[Model]) open(ctx context.Context, first Data) (err error) {
	s := f.settings
	s.Epochs, s.Tolerance = 0, 0
	if s.Sampling == Shuffled {
		s.ShuffleBuffer = cmp.Or(s.ShuffleBuffer, online.ShuffleBuffer(table.Of(first.X)))
	}
	if f.stream, err = f.model.Stream(first.Layout(), nil, &s); err != nil {
		return err
	}
	f.passes, err = online.NewPasses(f.stream.learner, f.settings.Epochs, f.settings.Tolerance, func(d input.Data) error {
		_, err := f.stream.offer(ctx, Data{X: d.X.Matrix(), Y: d.Y, Weights: d.Weights, Offset: d.Offset})
		return err
	})
	return err
}
