package loop_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// stateless is a user's rule that cannot be saved.
type stateless struct{}

func (s stateless) Start(int) (sgd.Stepper, error)   { return s, nil }
func (stateless) Step(_, _ []float64, _ int) float64 { return 1 }

func TestResumeOfEveryStage(t *testing.T) {
	large, small := sgdtest.RandomPoints(1, 20, 510), sgdtest.RandomPoints(1, 20, 2)
	for name, run := range map[string]func(sgd.Checkpointer) *sgd.Result{
		"many parameters": func(c sgd.Checkpointer) *sgd.Result {
			return optimize(t, large, make([]float64, 510), nil, &sgd.Settings{Checkpoint: c})
		},
		"a tolerance": func(c sgd.Checkpointer) *sgd.Result {
			return optimize(t, small, []float64{0, 0}, sgd.RobbinsMonro{Scale: 0.8}, &sgd.Settings{Checkpoint: c})
		},
		"early stopping": func(c sgd.Checkpointer) *sgd.Result {
			stopping := &sgd.EarlyStopping{Loss: func(theta []float64) (float64, error) { return sgd.Value(sgdtest.Points{{0.5, 1}}, theta), nil }}
			return optimize(t, small, []float64{0, 0}, sgd.Constant(0.01), &sgd.Settings{Epochs: 99, Checkpoint: c, Observer: stopping})
		},
	} {
		memory := &sgdtest.Checkpoints{}
		want := run(memory)
		all := memory.Saved[0]
		for _, keep := range []int{1, len(all) / 2, len(all) - 1, len(all)} {
			memory.Saved[0] = slices.Clone(all[:keep])
			t.Run(name, func(t *testing.T) { wantSameRun(t, run(memory), want) })
		}
	}
}

func TestResumeWithALargerBudget(t *testing.T) {
	obj, schedule := sgdtest.RandomPoints(1, 30, 2), sgd.Adam{Rate: sgd.Constant(0.1)}
	memory := &sgdtest.Checkpoints{}
	optimize(t, obj, []float64{0, 0}, schedule, &sgd.Settings{Epochs: 2, Checkpoint: memory})
	wantSameRun(t, optimize(t, obj, []float64{0, 0}, schedule, &sgd.Settings{Epochs: 5, Checkpoint: memory}),
		optimize(t, obj, []float64{0, 0}, schedule, &sgd.Settings{Epochs: 5}))
}

func TestCheckpointOfAnotherRun(t *testing.T) {
	type call struct {
		obj      sgd.Objective
		start    []float64
		schedule sgd.StepSchedule
		settings sgd.Settings
	}
	first := call{sgdtest.RandomPoints(1, 30, 2), []float64{0, 0}, sgd.Adam{Rate: sgd.Constant(0.1)}, sgd.Settings{Epochs: 2, Checkpoint: &sgdtest.Checkpoints{}}}
	optimize(t, first.obj, first.start, first.schedule, &first.settings)
	dense := sgdtest.Must(sgd.NewDensePreconditioner(mat.NewDiagDense(2, []float64{1, 2})))(t)
	for want, change := range map[string]func(*call){
		"objective or data":    func(c *call) { c.obj = sgdtest.RandomPoints(2, 30, 2) },
		"number of rows":       func(c *call) { c.obj = sgdtest.RandomPoints(1, 31, 2) },
		"number of parameters": func(c *call) { c.obj, c.start = sgdtest.RandomPoints(1, 30, 1), []float64{0} },
		"penalty":              func(c *call) { c.obj = sgd.Penalize(c.obj, sgd.Penalty{L2: 1e-9}) },
		"start":                func(c *call) { c.start = []float64{0, 1} },
		"schedule":             func(c *call) { c.schedule = sgd.Adam{Rate: sgd.Constant(0.1), Betas: [2]float64{0.9, 0.99}} },
		"seed":                 func(c *call) { c.settings.Seed = 1 },
		"batch size":           func(c *call) { c.settings.BatchSize = 2 },
		"sampling":             func(c *call) { c.settings.Sampling = sgd.InOrder },
		"average":              func(c *call) { c.settings.Averaging = sgd.UniformAverage{} },
		"preconditioner":       func(c *call) { c.settings.Preconditioner = dense },
		"not Stateful":         func(c *call) { c.schedule = stateless{} },
	} {
		c := first
		change(&c)
		if _, err := sgd.Optimize(t.Context(), c.obj, c.start, c.schedule, &c.settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

type fullDisk struct{ sgdtest.Checkpoints }

func (*fullDisk) Save(int, map[string][]byte) error { return errDiskFull }

var errDiskFull = errors.New("disk full")

func TestFailedSaveKeepsTheResult(t *testing.T) {
	result, err := sgd.Optimize(t.Context(), sgdtest.Points{{1}}, []float64{0}, sgd.Constant(0.5), &sgd.Settings{Iterations: 9, Checkpoint: &fullDisk{}})
	if !errors.Is(err, errDiskFull) || result.Solution[0] != 0.5 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestResumeWithoutPrivateState(t *testing.T) {
	obj := sgdtest.RandomPoints(1, 30, 2)
	for _, schedule := range []sgd.StepSchedule{nil, sgd.Adam{Rate: sgd.LinearDecay{From: 0.1}}, sgd.SVRG{}, sgd.ScheduleFree{Rate: sgd.Constant(0.1)}} {
		memory, trace := &sgdtest.Checkpoints{}, &sgd.Trace{Paths: true}
		settings := &sgd.Settings{Epochs: 60, Checkpoint: memory, Observer: trace, ObserveEvery: 1}
		want := optimize(t, obj, []float64{5, 5}, schedule, settings)
		memory.Saved[0] = memory.Saved[0][:len(memory.Saved[0])/2]
		maps.DeleteFunc(sgdtest.Must(memory.Load(0))(t), func(name string, _ []byte) bool { return strings.HasPrefix(name, "private/") })

		resumed := &sgd.Trace{Paths: true}
		settings.Observer = resumed
		got := optimize(t, obj, []float64{5, 5}, schedule, settings)
		step := resumed.Steps[0]
		if step == 0 {
			t.Errorf("%T started afresh", schedule)
		}
		sgdtest.Close(t, "θ", resumed.FinalPath[0], trace.FinalPath[step], 0)
		sgdtest.Close(t, "the average", resumed.AveragePath[0], trace.AveragePath[step], 0)
		sgdtest.Close(t, "F", []float64{got.Loss}, []float64{want.Loss}, 0.01)
	}
}

// polled counts the looks at a context, which measure the work of a run.
type polled struct {
	context.Context
	looks atomic.Int64
}

func (c *polled) Err() error {
	c.looks.Add(1)
	return nil
}

func TestFinishedNetworkFitRepeatsNoTrial(t *testing.T) {
	points := sgdtest.RandomPoints(1, 60, 2)
	data := sgd.Data{X: mat.NewDense(60, 2, slices.Concat(points...))}
	for _, p := range points {
		data.Y = append(data.Y, p[0]*p[1])
	}
	settings := &sgd.Settings{Checkpoint: &sgdtest.Checkpoints{}}
	first, again := &polled{Context: t.Context()}, &polled{Context: t.Context()}
	want := sgdtest.Must(sgd.Network{Hidden: []int{4}}.Fit(first, data, settings))(t)
	got := sgdtest.Must(sgd.Network{Hidden: []int{4}}.Fit(again, data, settings))(t)
	wantSameRun(t, got.Result, want.Result)
	if 10*again.looks.Load() > first.looks.Load() {
		t.Errorf("the second fit looked at its context %d times, and the first %d", again.looks.Load(), first.looks.Load())
	}
}
