package loop_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

func TestTrace(t *testing.T) {
	obj, trace := sgdtest.RandomPoints(1, 10, 2), &sgd.Trace{Paths: true}
	const nap = 20 * time.Millisecond
	sleeper := sgd.ObserverFunc(func(*sgd.Snapshot) error { time.Sleep(nap); return nil })
	began := time.Now()
	result := optimize(t, obj, []float64{0, 0}, sgd.Constant(0.1), &sgd.Settings{Iterations: 25, Observer: sgd.Observers{trace, sleeper}})
	if took := time.Since(began); result.Elapsed > took-5*nap || trace.Seconds[3] > result.Elapsed.Seconds() {
		t.Errorf("of %v, with 5 naps, the run counts %v and its trace %v", took, result.Elapsed, trace.Seconds)
	}
	if !slices.Equal(trace.Steps, []int{0, 10, 20, 25}) {
		t.Fatalf("steps %v", trace.Steps)
	}
	sgdtest.Close(t, "the last F", []float64{trace.Final[3], trace.Average[3]}, []float64{sgd.Value(obj, result.Final), sgd.Value(obj, result.Average)}, 0)
	sgdtest.Close(t, "the path's end", trace.AveragePath[3], result.Average, 0)
	wantSameRun(t, result, optimize(t, obj, []float64{0, 0}, sgd.Constant(0.1), &sgd.Settings{Iterations: 25}))
}

func TestObserverEndsTheRun(t *testing.T) {
	own := errors.New("own")
	for signal, want := range map[error]error{sgd.ErrStop: nil, own: own} {
		done := false
		observer := sgd.ObserverFunc(func(s *sgd.Snapshot) error {
			if done = s.Done; s.Step == 6 {
				return signal
			}
			return nil
		})
		result, err := sgd.Optimize(t.Context(), sgdtest.Points{{1}}, []float64{0}, sgd.Constant(0.5), &sgd.Settings{Iterations: 99, Observer: observer, ObserveEvery: 3})
		if err != want || !done || result.Iterations != 6 || result.Final[0] != 63.0/64 || (result.Stop == sgd.Stopped) != (want == nil) {
			t.Errorf("got %+v, %v", result, err)
		}
	}
}

func TestEarlyStoppingKeepsTheBest(t *testing.T) {
	// θ goes 4, 6, 7, 7.5 and on, and 6 is best on the validation data.
	stopping := &sgd.EarlyStopping{Patience: 2, Loss: func(theta []float64) (float64, error) { return math.Abs(theta[0] - 6), nil }}
	for range 2 { // it can be used again
		result := optimize(t, sgdtest.Points{{8}}, []float64{0}, sgd.Constant(0.5), &sgd.Settings{Iterations: 99, Observer: stopping})
		if result.Solution[0] != 6 || result.Loss != 2 || result.Iterations != 4 || result.Stop != sgd.Stopped || stopping.BestStep != 2 {
			t.Errorf("got %+v and %+v", result, stopping)
		}
	}
}

func TestObserverOnOneRankSpeaksForAll(t *testing.T) {
	sgdtest.Ranks(2, func(rank *sgdtest.Rank) {
		settings := sgd.Settings{Iterations: 99, Cluster: rank}
		if rank.Rank() == 1 {
			settings.Observer = &sgd.EarlyStopping{Patience: 2, Loss: func(theta []float64) (float64, error) { return math.Abs(theta[0] - 6), nil }}
		}
		result, err := sgd.Optimize(t.Context(), sgdtest.Points{{8}}, []float64{0}, sgd.Constant(0.5), &settings)
		if err != nil || result.Solution[0] != 6 || result.Stop != sgd.Stopped {
			t.Errorf("rank %d got %+v, %v", rank.Rank(), result, err)
		}
	})
}
