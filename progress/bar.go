package progress

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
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
	text := fmt.Sprintf("loss %.5g", r.Loss)
	if r.Steps == 0 {
		text = fmt.Sprintf("step %d, %s", r.Step, text)
		if finite(r.Gap) {
			text += fmt.Sprintf(", gap %.1e", r.Gap)
		}
	}
	if r.rate >= 100 {
		text += fmt.Sprintf(", %.0f steps/s", r.rate)
	} else if r.rate > 0 {
		text += fmt.Sprintf(", %.3g steps/s", r.rate)
	}
	if r.left > 0 {
		text += fmt.Sprintf(", %v left", r.left)
	}
	if r.Done {
		text += fmt.Sprintf(", took %v", r.Elapsed.Round(time.Millisecond))
	}
	return text
}
