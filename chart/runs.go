package chart

import (
	"fmt"
	"strings"

	"gonum.org/v1/plot/vg/draw"

	"github.com/sgd/sgd"
)

// A Run is a trace, and its name in the legend.
type Run struct {
	Name  string
	Trace *sgd.Trace
}

// Loss draws F for each run: solid at the iterate, and dashed at the average if there is one.
type Loss struct {
	Title      string
	Runs       []Run
	Seconds    bool    // against time, and not steps
	Optimum    float64 // F*, which is subtracted
	LogX, LogY bool
}

// Draw implements Chart.
func (l Loss) Draw(c draw.Canvas) error {
	lines := Lines{Title: l.Title, YLabel: "loss", LogX: l.LogX, LogY: l.LogY}
	if l.Optimum != 0 {
		lines.YLabel = "loss above the optimum"
	}
	excess := func(f float64) float64 { return f - l.Optimum }
	for i, run := range l.Runs {
		if run.Trace == nil {
			return fmt.Errorf("chart: run %d has no Trace", i)
		}
		lines.addRun(run, l.Seconds, apply(run.Trace.Final, excess), apply(run.Trace.Average, excess))
	}
	return lines.Draw(c)
}

// Paths draws parameters as they move: solid for the iterate, and dashed for the
// average if there is one. The traces must have Paths set.
type Paths struct {
	Title      string
	Runs       []Run
	Parameters []int    // the indices in θ to draw; default all, up to the first seven
	Names      []string // of the parameters, by their index in θ; default θ[0], θ[1], …
	Seconds    bool     // against time, and not steps
	LogX       bool
}

// Draw implements Chart.
func (p Paths) Draw(c draw.Canvas) error {
	lines := Lines{Title: p.Title, LogX: p.LogX}
	for i, run := range p.Runs {
		if run.Trace == nil || len(run.Trace.FinalPath) == 0 {
			return fmt.Errorf("chart: run %d has no paths; set Trace.Paths before the run", i)
		}
		dim, chosen := len(run.Trace.FinalPath[0]), p.Parameters
		if len(chosen) == 0 {
			chosen = []int{0, 1, 2, 3, 4, 5, 6}[:min(dim, 7)]
		}
		for _, j := range chosen {
			if j < 0 || j >= dim {
				return fmt.Errorf("chart: Parameters holds %d, but run %d has %d parameters", j, i, dim)
			}
			name, parameter := run.Name, fmt.Sprintf("θ[%d]", j)
			if j < len(p.Names) {
				parameter = p.Names[j]
			}
			if len(chosen) == 1 {
				lines.YLabel = parameter
			} else {
				name = strings.TrimSpace(name + " " + parameter)
			}
			pick := func(theta []float64) float64 { return theta[j] }
			lines.addRun(Run{name, run.Trace}, p.Seconds, apply(run.Trace.FinalPath, pick), apply(run.Trace.AveragePath, pick))
		}
	}
	return lines.Draw(c)
}

// addRun adds a quantity's curves at the iterate and at the average.
func (l *Lines) addRun(run Run, seconds bool, final, average []float64) {
	x, unit := run.Trace.Seconds, "seconds"
	if !seconds {
		x, unit = apply(run.Trace.Steps, func(t int) float64 { return float64(t) }), "steps"
	}
	l.XLabel = unit
	l.Curves = append(l.Curves, Curve{Name: run.Name, X: x, Y: final})
	if len(average) > 0 {
		l.Curves = append(l.Curves, Curve{X: x, Y: average, Style: Dashed})
		l.XLabel += " (dashed: the average)"
	}
}

func apply[T any](xs []T, f func(T) float64) []float64 {
	ys := make([]float64, len(xs))
	for i, x := range xs {
		ys[i] = f(x)
	}
	return ys
}
