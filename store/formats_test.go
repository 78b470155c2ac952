package store_test

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/store"
)

// The folders of testdata/saved hold a checkpoint of every engine, solver and stream
// below, in each format that a release has written. Do not change these runs.
var formats = []string{"format1", "format2"}

// table returns n rows of d columns, of which about the given share is not zero.
func table(n, d int, density float64, classes int) sgd.Data {
	rng := rand.New(rand.NewPCG(uint64(n), uint64(d)))
	x, y := mat.NewDense(n, d, nil), make([]float64, n)
	for i := range n {
		for j := range d {
			if rng.Float64() < density && (density == 1 || j%3 == 0) {
				x.Set(i, j, rng.NormFloat64()+1)
				y[i] += x.At(i, j) * math.Cos(float64(j))
			}
		}
		y[i] = float64(float32(y[i] + rng.NormFloat64())) // a checkpoint hashes its bits, which must not depend on the CPU
		if classes > 0 {
			y[i] = min(max(math.Ceil(y[i]), 0), float64(classes-1))
		}
	}
	if density < 1 {
		return sgd.Data{X: sparse.From(x), Y: y}
	}
	return sgd.Data{X: x, Y: y}
}

func part(data sgd.Data, from, to int) sgd.Data {
	_, d := data.X.Dims()
	x := mat.DenseCopyOf(data.X).Slice(from, to, 0, d)
	if _, isSparse := data.X.(*sparse.CSR); isSparse {
		x = sparse.From(x)
	}
	return sgd.Data{X: x, Y: data.Y[from:to]}
}

// byHand is a robust regression through the origin.
type byHand sgd.Data

func (h byHand) Size() int { return len(h.Y) }

func (h byHand) AddGradient(grad, theta []float64, i int) float64 {
	residual := -h.Y[i]
	support := sparseByHand{h}.Support(nil, i)
	for _, j := range support {
		residual += h.X.At(i, j) * theta[j]
	}
	for _, j := range support {
		grad[j] += h.X.At(i, j) * residual / math.Hypot(1, residual)
	}
	return math.Hypot(1, residual)
}

type sparseByHand struct{ byHand }

func (h sparseByHand) Support(dst []int, i int) []int {
	for j, v := range mat.Row(nil, i, h.X) {
		if v != 0 {
			dst = append(dst, j)
		}
	}
	return dst
}

// averagedSigns is a rule of a user's own, with a state.
type averagedSigns []float64

func (averagedSigns) Start(dim int) (sgd.Stepper, error) { return make(averagedSigns, dim), nil }
func (s averagedSigns) State() sgd.State                 { return sgd.State{"mean": []float64(s)} }

func (s averagedSigns) Step(theta, grad []float64, _ int) float64 {
	for j, g := range grad {
		s[j] += (math.Tanh(g) - s[j]) / 4
		theta[j] -= 0.01 * s[j]
	}
	return 0.01
}

// A savedRun is a call of Optimize, whose checkpoint is from the given step or soon after.
type savedRun struct {
	step     int
	obj      func(rank sgd.Cluster) (sgd.Objective, []float64)
	schedule sgd.StepSchedule
	settings sgd.Settings
	ranks    int
}

func savedRuns() map[string]savedRun {
	type maker = func(sgd.Cluster) (sgd.Objective, []float64)
	shard := func(data sgd.Data, rank sgd.Cluster) sgd.Data {
		if rank != nil {
			data = part(data, 80*rank.Rank(), 80+120*rank.Rank())
			data.Cluster = rank
		}
		return data
	}
	own := func(d int) maker {
		return func(rank sgd.Cluster) (sgd.Objective, []float64) {
			return byHand(shard(table(200, d, 1, 0), rank)), make([]float64, d)
		}
	}
	ownSparse := func(d int) maker {
		return func(sgd.Cluster) (sgd.Objective, []float64) {
			return sparseByHand{byHand(table(200, d, 0.2, 0))}, make([]float64, d)
		}
	}
	linear := func(model interface {
		Objective(sgd.Data) (*sgd.LinearObjective, error)
	}, data sgd.Data) maker {
		return func(rank sgd.Cluster) (sgd.Objective, []float64) {
			obj := must(model.Objective(shard(data, rank)))
			return obj, obj.Start(0)
		}
	}
	net := func(model sgd.Network, data sgd.Data) maker {
		return func(rank sgd.Cluster) (sgd.Objective, []float64) {
			obj := must(model.Objective(shard(data, rank)))
			return obj, obj.Start(0)
		}
	}
	penalized := func(inner maker, penalty sgd.Penalty, free int) maker {
		return func(rank sgd.Cluster) (sgd.Objective, []float64) {
			obj, start := inner(rank)
			penalty.Scale = slices.Repeat([]float64{1}, len(start))
			clear(penalty.Scale[:free])
			return sgd.Penalize(obj, penalty), start
		}
	}
	field := func(sgd.Cluster) (sgd.Objective, []float64) {
		data := table(400, 2, 1, 0)
		obj := must(sgd.Geostat{SubsetSize: 10}.Objective(data.X, sgd.Data{Y: data.Y}))
		return obj, obj.Start(0)
	}
	dense, labels, thin := table(200, 5, 1, 0), table(200, 5, 1, 2), table(200, 60, 0.2, 2)
	rate, epochs := sgd.Constant(0.01), sgd.Settings{Epochs: 10}
	batches, local := sgd.Settings{Epochs: 10, BatchSize: 8}, sgd.Settings{Epochs: 10, BatchSize: 8, LocalSteps: 5}
	small := sgd.Network{Hidden: []int{3}}
	return map[string]savedRun{
		"scalar":            {100, own(3), sgd.RobbinsMonro{Scale: 0.3, Power: 0.6}, epochs, 0},
		"momentum":          {100, own(10), sgd.Momentum{Rate: rate, Gamma: 0.5}, batches, 0},
		"adam":              {100, own(10), sgd.Adam{Rate: sgd.CosineDecay{From: 0.03}}, batches, 0},
		"adaptive-norm":     {100, own(10), sgd.AdaptiveNorm{Rate: rate}, batches, 0},
		"dog":               {100, own(10), sgd.DoG{}, batches, 0},
		"prodigy":           {100, own(10), sgd.Prodigy{Rate: sgd.LinearDecay{From: 1}}, batches, 0},
		"schedule-free":     {100, own(10), sgd.ScheduleFree{Rate: rate, Adaptive: true}, batches, 0},
		"own-stepper":       {100, own(10), averagedSigns{}, batches, 0},
		"tolerance":         {500, own(3), sgd.RobbinsMonro{Scale: 3, Offset: 20}, sgd.Settings{Tolerance: 1e-5, Epochs: 20}, 0},
		"tuning-free":       {100, own(10), nil, epochs, 0},
		"lazy":              {300, penalized(ownSparse(60), sgd.Penalty{L1: 1e-3, L2: 1e-2}, 1), rate, epochs, 0},
		"lazy-adagrad":      {300, penalized(ownSparse(60), sgd.Penalty{L1: 1e-3}, 0), sgd.AdaGrad{Rate: sgd.Constant(0.1)}, epochs, 0},
		"lazy-tuning-free":  {300, ownSparse(60), nil, epochs, 0},
		"svrg":              {300, own(10), sgd.SVRG{}, epochs, 0},
		"newton":            {2, own(10), nil, sgd.Settings{}, 0},
		"newton-many":       {2, own(70), nil, sgd.Settings{}, 0},
		"lbfgs":             {3, penalized(ownSparse(501), sgd.Penalty{L2: 0.1}, 0), nil, sgd.Settings{}, 0},
		"linear-fused":      {300, linear(sgd.Logistic{L2: 1e-2}, labels), rate, epochs, 0},
		"linear-fused-l1":   {300, linear(sgd.Logistic{L1: 1e-3}, thin), rate, epochs, 0},
		"linear-adagrad":    {300, linear(sgd.Logistic{}, thin), sgd.AdaGrad{Rate: sgd.Constant(0.1)}, epochs, 0},
		"linear-penalized":  {300, penalized(linear(sgd.Logistic{}, thin), sgd.Penalty{L2: 1e-2}, 1), rate, epochs, 0},
		"linear-svrg":       {300, linear(sgd.Logistic{L2: 1e-2}, thin), sgd.SVRG{}, epochs, 0},
		"linear-saga":       {300, linear(sgd.Logistic{L2: 1e-2}, thin), sgd.SAGA{}, epochs, 0},
		"solver":            {2, linear(sgd.Logistic{L2: 1e-3}, labels), nil, sgd.Settings{}, 0},
		"solver-narrowed":   {2, linear(sgd.Logistic{L1: 1e-3, NoIntercept: true}, table(200, 600, 0.02, 2)), nil, sgd.Settings{}, 0},
		"solver-softmax":    {2, linear(sgd.Logistic{L2: 1e-3}, table(200, 5, 1, 3)), nil, sgd.Settings{}, 0},
		"solver-kinked":     {2, linear(sgd.Quantile{}, dense), nil, sgd.Settings{}, 0},
		"solver-ascent":     {1, linear(sgd.SVM{L2: 1e-2}, table(100, 3000, 0.02, 2)), nil, sgd.Settings{}, 0},
		"solver-penalized":  {2, penalized(linear(sgd.Logistic{}, labels), sgd.Penalty{L2: 1e-2}, 1), nil, sgd.Settings{}, 0},
		"network":           {100, net(small, dense), sgd.Adam{Rate: rate}, batches, 0},
		"network-sparse":    {100, net(sgd.Network{Hidden: []int{3}, Classify: true, Float64: true}, thin), sgd.Momentum{Rate: rate, Gamma: 0.9}, batches, 0},
		"network-trials":    {100, net(small, dense), nil, sgd.Settings{}, 0},
		"network-penalized": {100, penalized(net(small, dense), sgd.Penalty{}, 0), sgd.Adam{Rate: rate}, batches, 0},
		"geostat":           {2, field, nil, sgd.Settings{}, 0},
		"synchronous":       {100, own(10), sgd.Momentum{Rate: rate, Gamma: 0.5}, batches, 2},
		"local":             {100, own(10), rate, local, 2},
		"local-network":     {100, net(small, dense), sgd.Adam{Rate: rate}, local, 2},
		"solver-cluster":    {2, linear(sgd.Logistic{L2: 1e-3}, labels), nil, sgd.Settings{}, 2},
	}
}

// A savedState is where a checkpoint stands, and the F that its run ends at.
type savedState struct {
	Step           int
	Theta, Average []float64
	Loss           float64
}

// run returns the first state that rank 0 observes, with the last F.
func (r savedRun) run(t *testing.T, checkpoint func() sgd.Checkpointer) (first savedState) {
	optimize := func(rank sgd.Cluster) {
		settings, seen := r.settings, savedState{}
		settings.Cluster, settings.Checkpoint, settings.ObserveEvery = rank, checkpoint(), 1
		settings.Observer = sgd.ObserverFunc(func(s *sgd.Snapshot) error {
			if seen.Theta == nil {
				seen = savedState{Step: s.Step, Theta: slices.Clone(s.Theta), Average: slices.Clone(s.Average)}
			}
			return nil
		})
		obj, start := r.obj(rank)
		result, err := sgd.Optimize(t.Context(), obj, start, r.schedule, &settings)
		if err != nil {
			t.Error(err)
		} else if rank == nil || rank.Rank() == 0 {
			first, first.Loss = seen, result.Loss
		}
	}
	if r.ranks == 0 {
		optimize(nil)
	} else {
		sgdtest.Ranks(r.ranks, func(rank *sgdtest.Rank) { optimize(rank) })
	}
	return first
}

// savedAt keeps a run's state at one step.
type savedAt struct {
	*store.Checkpoint
	step int
	due  bool
}

func (c *savedAt) Due(step int) bool {
	c.due = step == c.step
	return c.due
}

func (c *savedAt) Save(rank int, state map[string][]byte) error {
	if !c.due {
		return nil
	}
	c.due = false
	return c.Checkpoint.Save(rank, state)
}

// copyCheckpoint copies the files of all ranks, as a run writes to its checkpoint.
func copyCheckpoint(t *testing.T, path string, ranks int) string {
	copied := copyOf(t, path)
	for rank := 1; rank < ranks; rank++ {
		suffix := "." + strconv.Itoa(rank)
		must(0, os.WriteFile(copied+suffix, must(os.ReadFile(path+suffix)), 0o666))
	}
	return copied
}

// eachSaved calls test for each format of each case, with its file and the state that
// it should hold. With -remake, save first writes the latest format's.
func eachSaved[Case any](t *testing.T, kind string, cases map[string]Case,
	save func(t *testing.T, c Case, path string) savedState, test func(t *testing.T, c Case, path string, want savedState),
) {
	for k, format := range formats {
		folder, states := filepath.Join("../testdata/saved", format), map[string]savedState{}
		path := func(name string) string { return filepath.Join(folder, kind+"-"+name+".safetensors") }
		index := filepath.Join(folder, kind+"s.json")
		if *remake && k == len(formats)-1 {
			must(0, os.MkdirAll(folder, 0o777))
			for name, c := range cases {
				os.Remove(path(name))
				os.Remove(path(name) + ".1")
				states[name] = save(t, c, path(name))
			}
			must(0, os.WriteFile(index, append(must(json.Marshal(states)), '\n'), 0o666))
		}
		sgdtest.JSON(t, index, &states)
		for name, c := range cases {
			t.Run(format+"/"+name, func(t *testing.T) { test(t, c, path(name), states[name]) })
		}
	}
}

func wantState(t *testing.T, got, want savedState, lossTolerance float64) {
	t.Helper()
	if got.Step != want.Step || want.Step == 0 {
		t.Errorf("it goes on from step %d, want %d", got.Step, want.Step)
	}
	if !floats.EqualApprox(got.Theta, want.Theta, 1e-6) || !floats.EqualApprox(got.Average, want.Average, 1e-6) {
		t.Errorf("it goes on from θ = %.4g and the average %.4g, want %.4g and %.4g", got.Theta, got.Average, want.Theta, want.Average)
	}
	if !(math.Abs(got.Loss-want.Loss) <= lossTolerance*math.Abs(want.Loss)) {
		t.Errorf("it ends at %v, want %v", got.Loss, want.Loss)
	}
}

func TestSavedRunsGoOn(t *testing.T) {
	resume := func(t *testing.T, r savedRun, path string) savedState {
		path = copyCheckpoint(t, path, r.ranks)
		return r.run(t, func() sgd.Checkpointer { return &store.Checkpoint{Path: path} })
	}
	save := func(t *testing.T, r savedRun, path string) savedState {
		r.run(t, func() sgd.Checkpointer { return &savedAt{Checkpoint: &store.Checkpoint{Path: path}, step: r.step} })
		return resume(t, r, path)
	}
	eachSaved(t, "run", savedRuns(), save, func(t *testing.T, r savedRun, path string, want savedState) {
		got := resume(t, r, path)
		got.Loss = max(got.Loss, want.Loss) // a method that is rebuilt may end lower
		wantState(t, got, want, 0.02)
	})
}

// A savedStream is fed rows up to cut before its checkpoint, and the rest after it.
// It returns its state in between, and a number that sums up its last model.
type savedStream func(t *testing.T, checkpoint sgd.Checkpointer) savedState

func streamCase[Chunk, Model any](open func(*sgd.Settings) (*sgd.Stream[Chunk, Model], error), settings sgd.Settings,
	data sgd.Data, cut int, chunk func(sgd.Data) Chunk, numbers func(Model) []float64,
) savedStream {
	return func(t *testing.T, checkpoint sgd.Checkpointer) savedState {
		settings.Checkpoint = checkpoint
		s, err := open(&settings)
		if err != nil {
			t.Fatal(err)
		}
		if s.Position() != "cut" {
			must(0, s.Feed(t.Context(), chunk(part(data, 0, cut))))
			must(0, s.Checkpoint("cut"))
		}
		state := savedState{Step: int(s.Rows()), Theta: numbers(s.Current()), Average: numbers(s.Average())}
		must(0, s.Feed(t.Context(), chunk(part(data, cut, len(data.Y)))))
		must(0, s.Flush(t.Context()))
		state.Loss = floats.Norm(numbers(s.Current()), 1) + floats.Norm(numbers(s.Average()), 1)
		return state
	}
}

func linearNumbers(m *sgd.LinearModel) []float64 {
	return slices.Concat(m.Intercept, m.Coef.RawMatrix().Data)
}

func savedStreams() map[string]savedStream {
	same := func(data sgd.Data) sgd.Data { return data }
	layout := func(data sgd.Data) sgd.Layout {
		data.Classes = []float64{0, 1}
		return data.Layout()
	}
	linear := func(model sgd.Streamer[*sgd.LinearModel], data sgd.Data, schedule sgd.StepSchedule, settings sgd.Settings) savedStream {
		return streamCase(func(s *sgd.Settings) (*sgd.Stream[sgd.Data, *sgd.LinearModel], error) {
			return model.Stream(layout(data), schedule, s)
		}, settings, data, 150, same, linearNumbers)
	}
	net := func(cut int) savedStream {
		data := table(1400, 2, 1, 0)
		return streamCase(func(s *sgd.Settings) (*sgd.Stream[sgd.Data, *sgd.NetworkModel], error) {
			return sgd.Network{Hidden: []int{3}, Activation: sgd.Tanh}.Stream(layout(data), nil, s)
		}, sgd.Settings{}, data, cut, same, func(m *sgd.NetworkModel) []float64 { return must(m.Predict(part(data, 0, 9).X)) })
	}
	own := func(chunk func(sgd.Data) sgd.Objective, data sgd.Data, schedule sgd.StepSchedule) savedStream {
		return streamCase(func(s *sgd.Settings) (*sgd.Stream[sgd.Objective, []float64], error) {
			return sgd.NewStream(sgd.Penalize(chunk(sgd.Data{}), sgd.Penalty{L2: 1e-3}), make([]float64, layout(data).Columns), schedule, s)
		}, sgd.Settings{}, data, 150, chunk, slices.Clone)
	}
	plain := func(data sgd.Data) sgd.Objective { return byHand(data) }
	dense, thin := table(200, 5, 1, 0), table(200, 60, 0.2, 2)
	return map[string]savedStream{
		"linear":         linear(sgd.LeastSquares{L2: 1e-3}, dense, nil, sgd.Settings{}),
		"linear-sparse":  linear(sgd.Logistic{L1: 1e-3}, thin, nil, sgd.Settings{ShuffleBuffer: 64, Seed: 3}),
		"linear-fused":   linear(sgd.Logistic{L2: 1e-3}, thin, sgd.Constant(0.1), sgd.Settings{BatchSize: 4}),
		"linear-general": linear(sgd.Huber{Delta: 2}, dense, sgd.Adam{Rate: sgd.Constant(0.05)}, sgd.Settings{BatchSize: 16}),
		"network":        net(1200),
		"network-early":  net(90),
		"own":            own(plain, dense, nil),
		"own-rule":       own(plain, dense, sgd.ScheduleFree{Rate: sgd.Constant(0.05)}),
		"own-sparse":     own(func(data sgd.Data) sgd.Objective { return sparseByHand{byHand(data)} }, thin, nil),
		"chunks":         savedChunks,
	}
}

// savedChunks is FitChunks, cancelled in its second epoch.
func savedChunks(t *testing.T, checkpoint sgd.Checkpointer) savedState {
	data, read := table(200, 5, 1, 0), 0
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	fresh := must(checkpoint.Load(0)) == nil
	chunks := func(yield func(sgd.Data, error) bool) {
		for from := 0; from < 200 && yield(part(data, from, from+50), nil); from += 50 {
			read++
			if fresh && read == 6 {
				cancel()
			}
		}
	}
	model, err := sgd.FitChunks(ctx, sgd.LeastSquares{}, chunks, &sgd.Settings{Epochs: 2, ShuffleBuffer: 64, Checkpoint: checkpoint})
	if err != nil && !fresh {
		t.Fatal(err)
	}
	return savedState{Step: read, Loss: floats.Norm(linearNumbers(model), 1)}
}

// A stream keeps all that it has learnt, so it ends very near where it would have.
func TestSavedStreamsGoOn(t *testing.T) {
	resume := func(t *testing.T, s savedStream, path string) savedState {
		return s(t, &store.Checkpoint{Path: copyOf(t, path)})
	}
	save := func(t *testing.T, s savedStream, path string) savedState {
		s(t, &store.Checkpoint{Path: path})
		return resume(t, s, path)
	}
	eachSaved(t, "stream", savedStreams(), save, func(t *testing.T, s savedStream, path string, want savedState) {
		wantState(t, resume(t, s, path), want, 1e-4)
	})
}
