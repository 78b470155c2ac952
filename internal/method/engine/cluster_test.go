package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

func wantSameRun(t testing.TB, got, want *sgd.Result) {
	t.Helper()
	sameTheta := slices.Equal(got.Final, want.Final) && slices.Equal(got.Average, want.Average)
	if !sameTheta || !slices.Equal(got.Solution, want.Solution) || got.Iterations != want.Iterations {
		t.Errorf("runs differ:\n got %+v\nwant %+v", got, want)
	}
}

// unevenShards are of 0, 170, 3 and 127 rows, from data sorted by label.
func unevenShards() (all sgdtest.Regression, shards []sgdtest.Regression) {
	h := textbook(5, 300)
	all.Loss = h.Loss
	for _, label := range []float64{0, 1} {
		for i, y := range h.Y {
			if y == label {
				all.X, all.Y = append(all.X, h.X[i]), append(all.Y, y)
			}
		}
	}
	for _, cut := range [][2]int{{0, 0}, {0, 170}, {170, 173}, {173, 300}} {
		shards = append(shards, sgdtest.Regression{X: all.X[cut[0]:cut[1]], Y: all.Y[cut[0]:cut[1]], Loss: all.Loss})
	}
	return all, shards
}

// onShards runs one rank for each shard, and checks that all give the same result.
func onShards(t *testing.T, shards []sgdtest.Regression, schedule sgd.StepSchedule, settings sgd.Settings) *sgd.Result {
	t.Helper()
	results, errs := make([]*sgd.Result, len(shards)), make([]error, len(shards))
	sgdtest.Ranks(len(shards), func(rank *sgdtest.Rank) {
		r, own := rank.Rank(), settings
		own.Cluster = rank
		results[r], errs[r] = sgd.Optimize(t.Context(), sgd.Penalize(shards[r], sgd.Penalty{L2: 0.01}), []float64{0, 0}, schedule, &own)
	})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	for _, result := range results {
		wantSameRun(t, result, results[0])
	}
	return results[0]
}

func TestClusterReachesThePooledOptimum(t *testing.T) {
	all, shards := unevenShards()
	optimum := optimize(t, sgd.Penalize(all, sgd.Penalty{L2: 0.01}), all.Zeros(), nil, &sgd.Settings{Tolerance: 1e-12}).Loss
	for _, test := range []struct {
		schedule sgd.StepSchedule
		settings sgd.Settings
	}{
		{nil, sgd.Settings{}},
		{sgd.RobbinsMonro{Scale: 20, Offset: 20}, sgd.Settings{}},
		{sgd.LinearDecay{From: 0.1}, sgd.Settings{Epochs: 40, BatchSize: 3}},
		{sgd.Constant(0.5), sgd.Settings{Epochs: 400, Sampling: sgd.FullBatch, LocalSteps: 10}},
		{sgd.LinearDecay{From: 0.1}, sgd.Settings{Epochs: 300, BatchSize: 30, LocalSteps: 20}},
		{sgd.Adam{Rate: sgd.LinearDecay{From: 0.01}}, sgd.Settings{Epochs: 600, BatchSize: 60, LocalSteps: 10}},
	} {
		if gap := onShards(t, shards, test.schedule, test.settings).Loss/optimum - 1; math.Abs(gap) > 1e-4 {
			t.Errorf("%#v, %+v: gap %g", test.schedule, test.settings, gap)
		}
	}
}

func TestFailureOnOneRankEndsAll(t *testing.T) {
	own := errors.New("own fault")
	for _, local := range []int{0, 5} {
		for fault, want := range map[string]string{
			"settings": "Settings.Workers is -1", "seed": "differ in Seed", "observer": "own fault (on rank 2)",
			"cancel": "context canceled", "diverge": "diverged", "NaN": "row 1 has NaN", "panic": "panicked (on rank 2)",
		} {
			sgdtest.Ranks(3, func(rank *sgdtest.Rank) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				shard := sgdtest.RandomPoints(1, 10, 1)
				var obj sgd.Objective = shard
				settings := sgd.Settings{Epochs: 1e6, Cluster: rank, LocalSteps: local}
				late := func(do func() error) sgd.Observer {
					return sgd.ObserverFunc(func(s *sgd.Snapshot) error {
						if s.Step > 30 {
							return do()
						}
						return nil
					})
				}
				if rank.Rank() == 2 {
					switch fault {
					case "settings":
						settings.Workers = -1
					case "seed":
						settings.Seed = 1
					case "observer":
						settings.Observer = late(func() error { return own })
					case "cancel":
						settings.Observer = late(func() error { cancel(); return nil })
					case "diverge":
						obj = sgd.Func(10, func(g, x []float64, _ int) float64 { g[0] += 1e4 * x[0]; return 5e3 * x[0] * x[0] })
					case "NaN":
						shard[1][0] = math.NaN()
					case "panic":
						defer func() { _ = recover() }()
						settings.Observer = late(func() error { panic("own") })
					}
				}
				_, err := sgd.Optimize(ctx, obj, []float64{0}, sgd.Constant(0.1), &settings)
				if !strings.Contains(fmt.Sprint(err), want) || errors.Is(err, context.Canceled) != (fault == "cancel") || errors.Is(err, sgd.ErrDiverged) != (fault == "diverge") {
					t.Errorf("%s, local steps %d: rank %d got %v", fault, local, rank.Rank(), err)
				}
			})
		}
	}
}

func TestClusterResumesWhenOnlySomeRanksSaved(t *testing.T) {
	_, shards := unevenShards()
	for _, test := range []struct {
		schedule sgd.StepSchedule
		local    int
	}{{nil, 0}, {sgd.Adam{Rate: sgd.Constant(0.05)}, 0}, {sgd.Adam{Rate: sgd.Constant(0.05)}, 7}} {
		memory := &sgdtest.Checkpoints{}
		settings := sgd.Settings{Iterations: 100, BatchSize: 9, LocalSteps: test.local, Checkpoint: memory}
		want := onShards(t, shards, test.schedule, settings)
		for _, keep := range []int{3, 2, 0} {
			for rank := range shards {
				memory.Saved[rank] = memory.Saved[rank][:keep+rank%2]
			}
			wantSameRun(t, onShards(t, shards, test.schedule, settings), want)
		}
	}
}
