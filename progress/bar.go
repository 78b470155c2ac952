package progress

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/sgd/sgd/internal/data/table"
)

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
