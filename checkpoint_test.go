package sgd_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/sgd/sgd"
)

// memoryCheckpoints keeps every state that each rank saves.
type memoryCheckpoints struct {
	mu    sync.Mutex
	saved [4][]map[string][]byte
}

func (m *memoryCheckpoints) Due(int) bool { return true }

func (m *memoryCheckpoints) Save(rank int, state map[string][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.saved[rank] = append(m.saved[rank], state)
	return nil
}

func (m *memoryCheckpoints) Load(rank int) (map[string][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if saved := m.saved[rank]; len(saved) > 0 {
		return saved[len(saved)-1], nil
	}
	return nil, nil
}

func TestAnyResumeGivesTheSameBits(t *testing.T) {
	h := simulateByHand(1, 90, 4, true)
	schedules := everySchedule()
	schedules["nil"] = nil
	for name, schedule := range schedules {
		rapid.Check(t, func(r *rapid.T) {
			obj := h.penalizeSlopes(rapid.SampledFrom([]float64{0, 0.01}).Draw(r, "l1"), 0.01)
			settings := sgd.Settings{
				Iterations: 40, BatchSize: rapid.IntRange(1, 20).Draw(r, "batch"), Seed: rapid.Uint64().Draw(r, "seed"),
				Sampling:  rapid.SampledFrom([]sgd.Sampling{sgd.Shuffled, sgd.Independent, sgd.InOrder}).Draw(r, "sampling"),
				Averaging: rapid.SampledFrom([]sgd.Averaging{nil, sgd.TailAverage{}, sgd.NoAverage{}}).Draw(r, "average"),
			}
			want := mustOptimize(t, obj, h.zeros(), schedule, &settings)
			memory := &memoryCheckpoints{}
			settings.Checkpoint = memory
			wantSameRun(t, mustOptimize(t, obj, h.zeros(), schedule, &settings), want)
			memory.saved[0] = memory.saved[0][:1+rapid.IntRange(0, 99).Draw(r, "save")%len(memory.saved[0])]
			if wantSameRun(t, mustOptimize(t, obj, h.zeros(), schedule, &settings), want); t.Failed() {
				r.Fatal(name)
			}
		})
	}
}

func TestResumeOfEveryStage(t *testing.T) {
	large, small := randomPoints(1, 20, 510), randomPoints(1, 20, 2)
	for name, run := range map[string]func(sgd.Checkpointer) *sgd.Result{
		"many parameters": func(c sgd.Checkpointer) *sgd.Result {
			return mustOptimize(t, large, make([]float64, 510), nil, &sgd.Settings{Checkpoint: c})
		},
		"a tolerance": func(c sgd.Checkpointer) *sgd.Result {
			return mustOptimize(t, small, []float64{0, 0}, sgd.RobbinsMonro{Scale: 0.8}, &sgd.Settings{Checkpoint: c})
		},
		"early stopping": func(c sgd.Checkpointer) *sgd.Result {
			stopping := &sgd.EarlyStopping{Loss: func(theta []float64) (float64, error) { return sgd.Value(points{{0.5, 1}}, theta), nil }}
			return mustOptimize(t, small, []float64{0, 0}, sgd.Constant(0.01), &sgd.Settings{Epochs: 99, Checkpoint: c, Observer: stopping})
		},
	} {
		memory := &memoryCheckpoints{}
		want := run(memory)
		all := memory.saved[0]
		for _, keep := range []int{1, len(all) / 2, len(all) - 1, len(all)} {
			memory.saved[0] = slices.Clone(all[:keep])
			t.Run(name, func(t *testing.T) { wantSameRun(t, run(memory), want) })
		}
	}
}

func TestResumeWithALargerBudget(t *testing.T) {
	obj, schedule := randomPoints(1, 30, 2), sgd.Adam{Rate: sgd.Constant(0.1)}
	memory := &memoryCheckpoints{}
	mustOptimize(t, obj, []float64{0, 0}, schedule, &sgd.Settings{Epochs: 2, Checkpoint: memory})
	wantSameRun(t, mustOptimize(t, obj, []float64{0, 0}, schedule, &sgd.Settings{Epochs: 5, Checkpoint: memory}),
		mustOptimize(t, obj, []float64{0, 0}, schedule, &sgd.Settings{Epochs: 5}))
}

func TestCheckpointOfAnotherRun(t *testing.T) {
	type call struct {
		obj      sgd.Objective
		start    []float64
		schedule sgd.StepSchedule
		settings sgd.Settings
	}
	first := call{randomPoints(1, 30, 2), []float64{0, 0}, sgd.Adam{Rate: sgd.Constant(0.1)}, sgd.Settings{Epochs: 2, Checkpoint: &memoryCheckpoints{}}}
	mustOptimize(t, first.obj, first.start, first.schedule, &first.settings)
	for want, change := range map[string]func(*call){
		"objective or data":    func(c *call) { c.obj = randomPoints(2, 30, 2) },
		"number of rows":       func(c *call) { c.obj = randomPoints(1, 31, 2) },
		"number of parameters": func(c *call) { c.obj, c.start = randomPoints(1, 30, 1), []float64{0} },
		"penalty":              func(c *call) { c.obj = sgd.Penalize(c.obj, sgd.Penalty{L2: 1e-9}) },
		"start":                func(c *call) { c.start = []float64{0, 1} },
		"schedule":             func(c *call) { c.schedule = sgd.Adam{Rate: sgd.Constant(0.1), Betas: [2]float64{0.9, 0.99}} },
		"seed":                 func(c *call) { c.settings.Seed = 1 },
		"batch size":           func(c *call) { c.settings.BatchSize = 2 },
		"sampling":             func(c *call) { c.settings.Sampling = sgd.InOrder },
		"average":              func(c *call) { c.settings.Averaging = sgd.UniformAverage{} },
		"preconditioner":       func(c *call) { c.settings.Preconditioner = sgd.DiagonalPreconditioner{1, 2} },
		"not Stateful":         func(c *call) { c.schedule = ownSchedule{sgd.Constant(0.1)} },
	} {
		c := first
		change(&c)
		if _, err := sgd.Optimize(t.Context(), c.obj, c.start, c.schedule, &c.settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

type fullDisk struct{ memoryCheckpoints }

var errDiskFull = errors.New("disk full")

func (*fullDisk) Save(int, map[string][]byte) error { return errDiskFull }

func TestFailedSaveKeepsTheResult(t *testing.T) {
	result, err := sgd.Optimize(t.Context(), points{{1}}, []float64{0}, sgd.Constant(0.5), &sgd.Settings{Iterations: 9, Checkpoint: &fullDisk{}})
	if !errors.Is(err, errDiskFull) || result.Solution[0] != 0.5 {
		t.Errorf("got %+v, %v", result, err)
	}
}
