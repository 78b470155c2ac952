// Package progress shows how a run is going. Its observers go in [sgd.Settings]:
//
//	model, err := net.Fit(ctx, data, &sgd.Settings{Observer: progress.New()})
//
// An observer serves one run at a time. It never changes the result, and output
// that cannot be written does not end the run.
package progress

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/table"
)

// New returns a [Bar] if standard error is a terminal, and otherwise a [Log] to the default logger.
func New() sgd.Observer {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return Bar(os.Stderr)
	}
	return Log(nil)
}

// Bar returns an observer that redraws one line of a terminal, with the loss,
// the steps a second and, if the run knows its length, a bar and the time left.
func Bar(terminal io.Writer) sgd.Observer {
	return &meter{interval: 100 * time.Millisecond, show: (&bar{terminal: terminal}).show}
}

// Log returns an observer that logs the first loss, then a line every five seconds
// at most, and the end of the run. A nil logger means [slog.Default].
func Log(logger *slog.Logger) sgd.Observer {
	logger = cmp.Or(logger, slog.Default())
	return &meter{interval: 5 * time.Second, show: func(r reading) {
		message, attrs := "sgd running", []any{"step", r.Step}
		if r.Done {
			message = "sgd done"
		}
		add := func(known bool, key string, value any) {
			if known {
				attrs = append(attrs, key, value)
			}
		}
		add(r.Steps > 0, "steps", r.Steps)
		add(table.Finite(r.Loss), "loss", r.Loss)
		add(table.Finite(r.Gap), "gap", r.Gap)
		add(r.rate > 0, "steps_per_second", r.rate)
		add(true, "elapsed", r.Elapsed.Round(time.Millisecond))
		add(r.left > 0, "left", r.left)
		logger.Info(message, attrs...)
	}}
}

// A reading is a snapshot with the pace of its run. Zero means not known.
type reading struct {
	*sgd.Snapshot
	first bool          // nothing of this run has been shown yet
	rate  float64       // steps a second
	left  time.Duration // in whole seconds
}

// A meter times a run, and shows a reading at most once an interval, and at the end.
type meter struct {
	interval time.Duration
	show     func(reading)

	running      bool
	firstStep    int // not zero in a resumed run
	lastStep     int
	began, shown time.Time
}

func (m *meter) Observe(s *sgd.Snapshot) error {
	now := time.Now()
	if !m.running || s.Step < m.lastStep { // a new run
		m.firstStep, m.began, m.shown = s.Step, now, time.Time{}
	}
	m.running = !s.Done
	m.lastStep = s.Step
	r := reading{Snapshot: s, first: m.shown.IsZero()}
	if !s.Done && (math.IsNaN(s.Loss) || !r.first && now.Sub(m.shown) < m.interval) {
		return nil
	}
	if seconds := now.Sub(m.began).Seconds(); seconds > 0 {
		r.rate = float64(s.Step-m.firstStep) / seconds
	}
	const longest = 1e9 // seconds; a budget of centuries is no forecast, and would overflow a Duration
	if seconds := float64(s.Steps-s.Step) / r.rate; !s.Done && seconds > 0 && seconds < longest {
		r.left = time.Duration(math.Ceil(seconds)) * time.Second
	}
	r.rate = scalar.Round(r.rate, 2-int(math.Log10(max(r.rate, 1)))) // to about three digits
	m.shown = now
	m.show(r)
	return nil
}

// A bar draws readings on a terminal.
type bar struct {
	terminal io.Writer
	line     *progressbar.ProgressBar
}

func (b *bar) show(r reading) {
	if r.first {
		b.line = progressbar.NewOptions(cmp.Or(r.Steps, -1), // −1 asks for a spinner
			progressbar.OptionSetWriter(b.terminal),
			progressbar.OptionSetWidth(16),
			progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionSetSpinnerChangeInterval(0), // or it would start a goroutine
		)
	}
	if r.Steps > 0 {
		b.line.Set(r.Step)
	}
	b.line.Describe(describe(r))
	if r.Done {
		fmt.Fprintln(b.terminal)
	}
}

func describe(r reading) string {
	var parts []string
	add := func(known bool, format string, value any) {
		if known {
			parts = append(parts, fmt.Sprintf(format, value))
		}
	}
	add(r.Steps == 0, "step %d", r.Step)
	add(table.Finite(r.Loss), "loss %.5g", r.Loss)
	add(r.Steps == 0 && table.Finite(r.Gap), "gap %.2g", r.Gap)
	add(r.rate > 0, "%v steps/s", strconv.FormatFloat(r.rate, 'f', -1, 64))
	add(r.left > 0, "%v left", r.left)
	add(r.Done, "took %v", r.Elapsed.Round(time.Millisecond))
	return strings.Join(parts, ", ")
}
