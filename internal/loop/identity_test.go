package loop_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// timedRows returns rows whose last column is a Unix time, which dwarfs the others.
func timedRows() sgd.Data {
	const n = 300
	rng, x, y := rand.New(rand.NewPCG(1, 31)), mat.NewDense(n, 3, nil), make([]float64, n)
	for i := range n {
		x.SetRow(i, []float64{rng.NormFloat64(), rng.NormFloat64(), 1.7e9 + 3e7*rng.Float64()})
		y[i] = 100 + 20*x.At(i, 0) + rng.NormFloat64()
	}
	return sgd.Data{X: x, Y: y, Schema: &sgd.Schema{Columns: []sgd.Column{{Name: "a"}, {Name: "b"}, {Name: "time"}}}}
}

func TestCheckpointBelongsToOneRun(t *testing.T) {
	type run = func(sgd.Settings) error
	changed := func(change func(*sgd.Data)) sgd.Data {
		data := timedRows()
		change(&data)
		return data
	}
	data := timedRows()
	swapped := changed(func(d *sgd.Data) { d.Y[0], d.Y[1] = d.Y[1], d.Y[0] })
	nudged := changed(func(d *sgd.Data) { d.X.(*mat.Dense).Set(7, 0, d.X.At(7, 0)+1e-3) })
	renamed := changed(func(d *sgd.Data) { d.Schema.Columns[0].Name = "c" })
	weighted := changed(func(d *sgd.Data) { d.Weights = slices.Repeat([]float64{1, 2}, len(d.Y)/2) })
	linear := func(model interface {
		Objective(sgd.Data) (*sgd.LinearObjective, error)
	}, data sgd.Data, schedule sgd.StepSchedule, epochs int) run {
		return func(s sgd.Settings) error {
			obj := sgdtest.Must(model.Objective(data))(t)
			s.Epochs = epochs
			_, err := sgd.Optimize(t.Context(), obj, obj.Start(0), schedule, &s)
			return err
		}
	}
	net := func(model sgd.Network, data sgd.Data) run {
		return func(s sgd.Settings) error {
			model.Hidden, s.Epochs = []int{3}, 2
			_, err := model.Fit(t.Context(), data, &s)
			return err
		}
	}
	own := func(data sgd.Data, penalty sgd.Penalty) run {
		obj := sgd.Func(len(data.Y), func(grad, theta []float64, i int) float64 {
			x := mat.Row(nil, i, data.X)
			z := floats.Dot(x, theta) * 1e-6
			floats.AddScaled(grad, 2e-6*z*data.Y[i], x) // which is zero at the start, like the loss
			return z * z * data.Y[i]
		})
		return func(s sgd.Settings) error {
			s.Epochs = 1
			_, err := sgd.Optimize(t.Context(), sgd.Penalize(obj, penalty), make([]float64, 3), sgd.Constant(1e-12), &s)
			return err
		}
	}
	lopsided := func(above float64) run { // the weight of residuals above zero, of which the start has none
		return func(s sgd.Settings) error {
			_, err := sgd.Optimize(t.Context(), sgd.Func(len(data.Y), func(grad, theta []float64, i int) float64 {
				r := theta[0] - data.Y[i]
				slope := min(r, 0) + above*max(r, 0)
				grad[0] += slope
				return slope * r / 2
			}), []float64{0}, nil, &s)
			return err
		}
	}
	ball := func(radius float64) sgd.Penalty {
		return sgd.Penalty{Project: func(x []float64) { floats.Scale(min(1, radius/floats.Norm(x, 2)), x) }}
	}
	dropsAt := func(step int) sgd.RateFunc {
		return func(t int) float64 { return 1e-20 / float64(1+min(t/step, 1)) }
	}
	plain, slow, slower := sgd.LeastSquares{}, sgd.Constant(1e-20), sgd.Constant(1e-21)
	for k, c := range []struct {
		want          string
		first, second run
	}{
		{"data", linear(sgd.Quantile{}, data, nil, 3), linear(sgd.Quantile{}, swapped, nil, 3)},
		{"data", linear(sgd.Huber{Delta: 1}, data, nil, 3), linear(sgd.Huber{Delta: 1}, swapped, nil, 3)},
		{"data", linear(plain, data, nil, 0), linear(plain, nudged, nil, 0)},
		{"data", linear(plain, data, nil, 0), linear(plain, weighted, nil, 0)},
		{"schema", linear(plain, data, nil, 0), linear(plain, renamed, nil, 0)},
		{"loss", linear(sgd.Huber{Delta: 500}, data, nil, 3), linear(sgd.Huber{Delta: 900}, data, nil, 3)},
		{"rates", linear(plain, data, sgd.SVRG{Rate: slow}, 3), linear(plain, data, sgd.SVRG{Rate: slower}, 3)},
		{"rates", linear(plain, data, sgd.SAGA{Rate: slow}, 3), linear(plain, data, sgd.SAGA{Rate: slower}, 3)},
		{"rates", linear(plain, data, dropsAt(200), 3), linear(plain, data, dropsAt(300), 3)},
		{"has taken", linear(plain, data, slow, 3), linear(plain, data, slow, 2)},
		{"model", net(sgd.Network{}, data), net(sgd.Network{Dropout: 0.5}, data)},
		{"data", net(sgd.Network{}, data), net(sgd.Network{}, nudged)},
		{"schema", net(sgd.Network{}, data), net(sgd.Network{}, renamed)},
		{"data", own(data, sgd.Penalty{}), own(nudged, sgd.Penalty{})},
		{"data", own(data, sgd.Penalty{}), own(swapped, sgd.Penalty{})},
		{"objective", lopsided(1), lopsided(10)},
		{"projection", own(data, ball(1)), own(data, ball(2))},
		{"penalty", own(data, sgd.Penalty{L2: 1, Scale: []float64{1, 1, 1e9}}), own(data, sgd.Penalty{L2: 1, Scale: []float64{2, 1, 1e9}})},
	} {
		settings := sgd.Settings{Checkpoint: new(sgdtest.Checkpoints)}
		for range 2 {
			if err := c.first(settings); err != nil {
				t.Fatalf("case %d: %v", k, err)
			}
		}
		if err := fmt.Sprint(c.second(settings)); !strings.Contains(err, "another run") || !strings.Contains(err, c.want) {
			t.Errorf("case %d: got %v, want a refusal with %q", k, err, c.want)
		}
	}
}

func TestResumedFitMeetsItsNewTolerance(t *testing.T) {
	data, model := timedRows(), sgd.Quantile{Tau: 0.9}
	best := sgdtest.Must(model.Fit(t.Context(), data, &sgd.Settings{Tolerance: 1e-8}))(t).Result.Loss
	for tolerance, within := range map[float64]float64{0: 1e-4, 1e-7: 1e-7} {
		settings := &sgd.Settings{Tolerance: 0.5, Checkpoint: new(sgdtest.Checkpoints)}
		loose := sgdtest.Must(model.Fit(t.Context(), data, settings))(t).Result
		settings.Tolerance = tolerance
		tight := sgdtest.Must(model.Fit(t.Context(), data, settings))(t).Result
		if tight.Loss/best-1 > within || !(tight.Gap <= within) || loose.Gap <= within {
			t.Errorf("F went from %v to %v, want %v; the gap from %v to %v", loose.Loss, tight.Loss, best, loose.Gap, tight.Gap)
		}
	}
}

func TestSavedStreamsAndWarmStartsNeedTheirSchema(t *testing.T) {
	data, other := timedRows(), timedRows()
	slices.Reverse(other.Schema.Columns)
	saving := &sgd.Settings{Checkpoint: new(sgdtest.Checkpoints)}
	if err := sgdtest.Must(sgd.LeastSquares{}.Stream(data.Layout(), nil, saving))(t).Checkpoint("saved"); err != nil {
		t.Fatal(err)
	}
	linear := sgd.LeastSquares{WarmStart: sgdtest.Must(sgd.LeastSquares{}.Fit(t.Context(), data, nil))(t)}
	net := sgd.Network{WarmStart: sgdtest.Must(sgd.Network{Hidden: []int{2}}.Fit(t.Context(), data, &sgd.Settings{Epochs: 1}))(t)}
	second := func(_ any, err error) error { return err }
	for want, data := range map[bool]sgd.Data{false: timedRows(), true: other} {
		for k, err := range []error{
			second(sgd.LeastSquares{}.Stream(data.Layout(), nil, saving)),
			second(linear.Stream(data.Layout(), nil, nil)), second(linear.Fit(t.Context(), data, nil)),
			second(net.Stream(data.Layout(), nil, nil)), second(net.Fit(t.Context(), data, &sgd.Settings{Epochs: 1})),
		} {
			if (err != nil) != want || want && !strings.Contains(err.Error(), "schema") {
				t.Errorf("call %d, with another schema %v: got %v", k, want, err)
			}
		}
	}
}

func TestACancelledRunResumes(t *testing.T) {
	for _, rows := range []int{50, 4000, 40_000} {
		points := sgdtest.RandomPoints(1, rows, 2)
		run := func(ctx context.Context, checkpoint sgd.Checkpointer, observe sgd.ObserverFunc) (*sgd.Result, error) {
			settings := &sgd.Settings{Epochs: 3, BatchSize: 10, Checkpoint: checkpoint, Observer: observe}
			return sgd.Optimize(ctx, points, []float64{0, 0}, sgd.Constant(0.01), settings)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		saved := new(sgdtest.Checkpoints)
		_, err := run(ctx, saved, func(s *sgd.Snapshot) error {
			if s.Step > 0 {
				cancel()
			}
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("%d rows: %v", rows, err)
		}
		resumed, whole := sgdtest.Must(run(t.Context(), saved, nil))(t), sgdtest.Must(run(t.Context(), nil, nil))(t)
		sgdtest.Close(t, "the resumed run", resumed.Final, whole.Final, 0)
	}
}
