package chart

import (
	"image/color"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
)

// hue returns a colour of Okabe and Ito's set, which stay distinct to the colour-blind.
func hue(i int) color.NRGBA {
	hues := [...]uint32{0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000}
	return rgb(hues[i%len(hues)])
}

func rgb(hex uint32) color.NRGBA {
	return color.NRGBA{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: 255}
}

func faint(c color.NRGBA) color.NRGBA {
	c.A = 70
	return c
}

// newPlot returns empty axes in the package's style.
func newPlot(title, xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = printable(title), printable(xLabel), printable(yLabel)
	for style, size := range map[*text.Style]vg.Length{
		&p.Title.TextStyle: 13, &p.X.Label.TextStyle: 11, &p.Y.Label.TextStyle: 11,
		&p.X.Tick.Label: 10, &p.Y.Tick.Label: 10, &p.Legend.TextStyle: 10,
	} {
		style.Font.Variant, style.Font.Size = "Sans", size
	}
	p.Title.Padding, p.X.Label.Padding, p.Y.Label.Padding = 8, 4, 4
	p.X.Tick.Marker, p.Y.Tick.Marker = linearTicks(tickGaps), linearTicks(tickGaps)
	return p
}

func newGrid() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 215}, color.Gray{Y: 215}
	return grid
}

// printable replaces the characters that XML cannot hold.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) || r == 0xfffe || r == 0xffff {
			return ' '
		}
		return r
	}, s)
}

const (
	tiny, huge = 1e-300, 1e300 // nearer the ends of float64, an axis's arithmetic would overflow
	finestStep = 1e-14         // relative to the ticks' values; their labels show no finer one
	tickGaps   = 8             // leave room for the labels
)

// undrawable reports whether an axis has no place for x.
func undrawable(x float64) bool { return !(math.Abs(x) < huge) }

// linearTicks marks round numbers, with at most so many gaps between them.
type linearTicks float64

func (gaps linearTicks) Ticks(low, high float64) []plot.Tick {
	rough := max((high-low)/float64(gaps), finestStep*math.Abs(low), tiny)
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < rough {
			step *= factor
		}
	}
	var ticks []plot.Tick
	for i := math.Ceil(low / step); i*step <= high; i++ {
		ticks = append(ticks, tick(i*step))
	}
	return ticks
}

// logTicks marks powers of ten, and their multiples if there is room, on an axis of logarithms.
func logTicks(low, high float64) (ticks []plot.Tick) {
	multiples, stride := []float64{1}, math.Ceil((high-low)/tickGaps)
	if high-low < 3 {
		multiples = []float64{1, 2, 5}
	}
	if high-low < 1 {
		ticks = linearTicks(tickGaps).Ticks(math.Pow(10, low), math.Pow(10, high))
	} else {
		for power := stride * math.Floor(low/stride); power <= high+1; power += stride {
			for _, multiple := range multiples {
				ticks = append(ticks, tick(multiple*math.Pow(10, power)))
			}
		}
	}
	for i := range ticks {
		ticks[i].Value = math.Log10(ticks[i].Value)
	}
	return slices.DeleteFunc(ticks, func(t plot.Tick) bool { return t.Value < low || t.Value > high })
}

func tick(x float64) plot.Tick {
	return plot.Tick{Value: x, Label: strconv.FormatFloat(x+0, 'g', 15, 64)} // adding 0 drops the sign of −0
}

// setNominal gives the axis a unit of room for each name.
func setNominal(axis *plot.Axis, names []string) {
	ticks := make(plot.ConstantTicks, len(names))
	for i, name := range names {
		ticks[i] = plot.Tick{Value: float64(i), Label: printable(name)}
	}
	axis.Tick.Marker = ticks
	axis.Min, axis.Max = -0.5, float64(len(names))-0.5
}
