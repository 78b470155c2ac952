package progress_test

import (
	"context"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/progress"
)

// play shows an observer 100 steps a second, from one step to another, with a loss of 1/step.
func play(observer sgd.Observer, from, to, budget int, done bool) {
	began := time.Now()
	observer.Observe(&sgd.Snapshot{Step: from, Steps: budget, Loss: math.NaN(), Gap: math.NaN()})
	for step := from + 100; step <= to; step += 100 {
		time.Sleep(time.Second)
		observer.Observe(&sgd.Snapshot{
			Step: step, Steps: budget, Loss: 1 / float64(step), Gap: math.NaN(),
			Elapsed: time.Since(began), Done: done && step == to,
		})
	}
}

// without returns handler options that drop some keys.
func without(keys ...string) *slog.HandlerOptions {
	return &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if slices.Contains(keys, a.Key) {
			return slog.Attr{}
		}
		return a
	}}
}

func TestLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		observer := progress.Log(slog.New(slog.NewTextHandler(&out, without("time", "level", "loss"))))
		play(observer, 0, 800, 800, true)
		play(observer, 5000, 5100, 6000, false) // resumed, and never done
		play(observer, 0, 100, 0, false)
		const want = `msg="sgd running" step=100 steps=800 steps_per_second=100 elapsed=1s left=7s
msg="sgd running" step=600 steps=800 steps_per_second=100 elapsed=6s left=2s
msg="sgd done" step=800 steps=800 steps_per_second=100 elapsed=8s
msg="sgd running" step=5100 steps=6000 steps_per_second=100 elapsed=1s left=9s
msg="sgd running" step=100 steps_per_second=100 elapsed=1s
`
		if out.String() != want {
			t.Errorf("got\n%swant\n%s", &out, want)
		}
	})
}

// The bubble also fails the test if a bar leaves a goroutine behind.
func TestBar(t *testing.T) {
	for _, c := range []struct {
		budget int
		done   bool
		want   []string // in the last line drawn
	}{
		{1000, false, []string{"40%", "loss 0.0025, 100 steps/s, 6s left"}},
		{1000, true, []string{"40%", "took 4s", "\n"}},
		{400, true, []string{"100%", "loss 0.0025", "took 4s", "\n"}},
		{0, false, []string{"step 400, loss 0.0025, 100 steps/s"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			play(progress.Bar(&out), 0, 400, c.budget, c.done)
			last := out.String()[strings.LastIndex(out.String(), "\r"):]
			for _, want := range c.want {
				if !strings.Contains(last, want) {
					t.Errorf("%q lacks %q", last, want)
				}
			}
		})
	}
}

// bowl is F(θ) = θ²/2.
type bowl struct{}

func (bowl) Size() int { return 1 }

func (bowl) AddGradient(grad, theta []float64, _ int) float64 {
	grad[0] += theta[0]
	return theta[0] * theta[0] / 2
}

func ExampleLog() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, without("time", "elapsed", "steps_per_second", "left")))
	settings := &sgd.Settings{Iterations: 3, Observer: progress.Log(logger)}
	if _, err := sgd.Optimize(context.Background(), bowl{}, []float64{8}, sgd.Constant(0.5), settings); err != nil {
		logger.Error(err.Error())
	}
	// Output:
	// level=INFO msg="sgd running" step=1 steps=3 loss=32
	// level=INFO msg="sgd done" step=3 steps=3 loss=0.5
}
