package sgd

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/sgd/sgd/internal/data/table"
)

// NewStream returns a stream that minimises the expected value of an objective's
// terms. Its models are θ itself. Each chunk is an objective of the same type as
// like, which also sets the penalty. The rows of like are not read, and it may have none.
//
// A chunk is rejected if a term's loss at the start is not finite. With a BatchSize
// or a ShuffleBuffer its rows may have to wait, so do not reuse its memory.
func NewStream(like Objective, start []float64, schedule StepSchedule, settings *Settings) (*Stream[Objective, []float64], error) {
	inner, penalties := unwrap(like)
	if isNil(inner) {
		return nil, errors.New("sgd: the objective is nil")
	}
	if _, ok := inner.(builtinObjective); ok {
		return nil, fmt.Errorf("sgd: each %T has classes and scales of its own; use the model's Stream method", inner)
	}
	if j := table.FirstNonFinite(start); j >= 0 {
		return nil, fmt.Errorf("sgd: the start has %v in parameter %d", start[j], j)
	}
	source := &termSource{like: inner, penalties: penalties, start: slices.Clone(start), scratch: make([]float64, len(start))}
	if err := source.checkKind(inner, nil); err != nil {
		return nil, err
	}
	return newStream(source, schedule, settings)
}

// A termSource is the source of a user's objective, and the objective of its held terms.
type termSource struct {
	like           Objective
	penalties      []Penalty
	start, scratch []float64

	offered  Objective
	held     []term
	lastLoss float64 // of the last held term, at the start
}

type term struct {
	obj Objective
	i   int
}

// loss returns a term's loss at the start.
func (s *termSource) loss(t term) float64 { return t.obj.AddGradient(s.scratch, s.start, t.i) }

func (s *termSource) checkKind(obj Objective, penalties []Penalty) error {
	alike := func(a, b Penalty) bool {
		projected := (a.Project == nil) == (b.Project == nil)
		a.Project, b.Project = nil, nil
		return projected && reflect.DeepEqual(a, b)
	}
	switch sized, ok := obj.(SizedObjective); {
	case isNil(obj):
		return errors.New("sgd: the chunk is nil")
	case reflect.TypeOf(obj) != reflect.TypeOf(s.like):
		return fmt.Errorf("sgd: the chunk is a %T, but the stream is of %T", obj, s.like)
	case ok && sized.Dim() != len(s.start):
		return checkDim(sized, len(s.start))
	case len(penalties) > len(s.penalties) || !slices.EqualFunc(penalties, s.penalties[:len(penalties)], alike):
		return errors.New("sgd: the chunk's penalty is not the stream's")
	}
	return nil
}

func (s *termSource) offer(ctx context.Context, chunk Objective) (int, error) {
	obj, penalties := unwrap(chunk)
	if err := s.checkKind(obj, penalties); err != nil {
		return 0, err
	}
	if n := len(s.held); n > 0 {
		if last := s.held[n-1]; last.i >= last.obj.Size() || s.loss(last) != s.lastLoss && s.loss(last) == s.loss(last) {
			return 0, errors.New("sgd: an earlier chunk changed while its rows were waiting for a batch; give each chunk memory of its own")
		}
	}
	for i := range obj.Size() {
		if i%16 == 15 && ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if loss := s.loss(term{obj, i}); !finite(loss) {
			return 0, fmt.Errorf("sgd: row %d of the chunk (counted from 0) has the loss %v", i, loss)
		}
	}
	s.offered = obj
	return obj.Size(), nil
}

func (s *termSource) hold(from, to int) {
	for i := from; i < to; i++ {
		s.held = append(s.held, term{s.offered, i})
	}
	s.lastLoss = s.loss(s.held[len(s.held)-1])
}

func (*termSource) sizes(least int) (int, int) { return least, windowRows }
func (*termSource) bind() (bool, error)        { return false, nil }
func (*termSource) state() State               { return nil }

func (s *termSource) release() {
	clear(s.held)
	s.held = s.held[:0]
}

func (s *termSource) model(theta []float64) []float64 { return theta }
func (s *termSource) identity() []float64             { return digits(len(s.start)) }

func (s *termSource) objective() (Objective, []float64, StepSchedule, error) {
	obj := Objective(s)
	if _, ok := s.like.(SparseObjective); ok {
		obj = sparseTermSource{s}
	}
	schedule := StepSchedule(onePass)
	for _, penalty := range s.penalties {
		if obj = Penalize(obj, penalty); penalty.Project != nil {
			schedule = DoG{} // a projection needs the same step in every coordinate
		}
	}
	return obj, slices.Clone(s.start), schedule, nil
}

// Size is of no use to an engine, which reads only the rows that it is given.
func (*termSource) Size() int { return 1 }

func (s *termSource) AddGradient(grad, theta []float64, i int) float64 {
	return s.held[i].obj.AddGradient(grad, theta, s.held[i].i)
}

type sparseTermSource struct{ *termSource }

func (s sparseTermSource) Support(dst []int, i int) []int {
	return s.held[i].obj.(SparseObjective).Support(dst, s.held[i].i)
}
