package chart

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/sgd/sgd/internal/data/enum"
)

// Lines draws curves on one pair of axes. It leaves out the points that have no
// place there: NaN, infinite or, on a logarithmic axis, not positive.
type Lines struct {
	Title, XLabel, YLabel string
	LogX, LogY            bool
	Curves                []Curve
}

// A Curve is a series of points. One with no Name is not in the legend,
// and takes the colour of the curve before it.
type Curve struct {
	Name  string
	X, Y  []float64
	Style Style
}

// A Style is a way to draw a Curve.
type Style int

const (
	Solid  Style = iota
	Dashed       // for a bound or a reference
	Faint        // for one run among many
	Dots         // the points alone
)

// String returns the constant's name.
func (s Style) String() string { return enum.Name(s, "Solid", "Dashed", "Faint", "Dots") }

// Draw implements Chart.
func (l Lines) Draw(c draw.Canvas) error {
	p, err := l.plot()
	if err == nil {
		drawBesideLegend(c, p)
	}
	return err
}

func (l Lines) plot() (*plot.Plot, error) {
	p, colour := newPlot(l.Title, l.XLabel, l.YLabel), 0
	p.Add(newGrid())
	for i, curve := range l.Curves {
		if len(curve.X) != len(curve.Y) {
			return nil, fmt.Errorf("chart: curve %d has %d X values and %d Y values", i, len(curve.X), len(curve.Y))
		}
		if i > 0 && curve.Name != "" {
			colour++
		}
		m := curve.Style.mark(l.points(curve), hue(colour))
		p.Add(m)
		if curve.Name != "" {
			p.Legend.Add(printable(curve.Name), m)
		}
	}
	if p.X.Min > p.X.Max {
		return nil, errors.New("chart: there is no point to draw")
	}
	if l.LogX {
		p.X.Tick.Marker = plot.TickerFunc(logTicks)
	}
	if l.LogY {
		p.Y.Tick.Marker = plot.TickerFunc(logTicks)
	}
	return p, nil
}

// points places a curve. It takes logarithms itself, since plot.LogScale
// can panic and leaves a gap above a long label.
func (l Lines) points(c Curve) plotter.XYs {
	var points plotter.XYs
	for i, x := range c.X {
		x, okX := place(x, l.LogX)
		y, okY := place(c.Y[i], l.LogY)
		if okX && okY {
			points = append(points, plotter.XY{X: x, Y: y})
		}
	}
	if c.Style == Dots {
		return points
	}
	return outline(points)
}

func place(x float64, logarithmic bool) (position float64, ok bool) {
	if logarithmic {
		return math.Log10(x), x > tiny && !undrawable(x)
	}
	return x, !undrawable(x)
}

// outline thins a line to what can be seen: of neighbours in one narrow column,
// it keeps the two ends, the lowest and the highest.
func outline(points plotter.XYs) plotter.XYs {
	const columns = 1000
	left, right, _, _ := plotter.XYRange(points)
	width := (right - left) / columns
	var kept plotter.XYs
	for len(points) > 0 {
		n, low, high := 1, 0, 0
		for ; n < len(points) && math.Abs(points[n].X-points[0].X) < width; n++ {
			if points[n].Y < points[low].Y {
				low = n
			} else if points[n].Y > points[high].Y {
				high = n
			}
		}
		for _, i := range slices.Compact([]int{0, min(low, high), max(low, high), n - 1}) {
			kept = append(kept, points[i])
		}
		points = points[n:]
	}
	return kept
}

// A mark can be drawn on the axes and in the legend.
type mark interface {
	plot.Plotter
	plot.Thumbnailer
}

func (s Style) mark(points plotter.XYs, colour color.NRGBA) mark {
	if s == Dots || len(points) == 1 {
		return &plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: colour, Radius: 3, Shape: draw.CircleGlyph{}}}
	}
	line := draw.LineStyle{Color: colour, Width: 1.5}
	switch s {
	case Dashed:
		line.Dashes = []vg.Length{5, 3}
	case Faint:
		line.Color, line.Width = faint(colour), 0.8
	}
	return &plotter.Line{XYs: points, LineStyle: line}
}

// drawBesideLegend puts the legend on the right, where it hides no data.
func drawBesideLegend(c draw.Canvas, p *plot.Plot) {
	const gap = 12
	legend := p.Legend
	legend.Top, legend.Left, legend.Padding = true, true, 4
	p.Legend = plot.NewLegend()
	width := min(legend.Rectangle(c).Size().X, c.Size().X/2)
	axes := draw.Crop(c, 0, -width-gap, 0, 0)
	p.Draw(axes)
	legend.Draw(draw.Crop(c, c.Size().X-width, 0, 0, p.DataCanvas(axes).Max.Y-c.Max.Y))
}
