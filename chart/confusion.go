package chart

import (
	"errors"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/sgd/sgd/score"
)

// Confusion draws a confusion table. A cell is darker the more of its true class it holds.
type Confusion struct {
	Title string
	Table score.Confusion
}

const (
	labelShare = 0.7 // of a cell's side, which leaves a gap between labels
	tooDark    = 0.7 // for black digits
)

// Draw implements Chart.
func (t Confusion) Draw(c draw.Canvas) error {
	counts, n := t.cells(), len(t.Table.Labels)
	if n == 0 || len(counts) != n || slices.ContainsFunc(counts, func(row []float64) bool { return len(row) != n }) {
		return errors.New("chart: a confusion table needs labels, and a row and a column for each")
	}
	p := newPlot(t.Title, "predicted", "true")
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		setNominal(axis, t.Table.Labels)
		axis.Padding = 0
		axis.Tick.Label.Font.Size = min(10, labelShare*c.Size().Y/vg.Length(n))
	}
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	labels := &p.X.Tick.Label
	tooWide := func(label string) bool { return labels.Width(label) > labelShare*c.Size().X/vg.Length(n) }
	if slices.ContainsFunc(t.Table.Labels, tooWide) {
		labels.Rotation, labels.XAlign, labels.YAlign = math.Pi/2, draw.XRight, draw.YCenter
	}
	p.Add(counts)
	p.Draw(c)
	return nil
}

// cells is a plot.Plotter of counts, with the first row on top.
type cells [][]float64

func (t Confusion) cells() (counts cells) {
	if t.Table.Weights != nil {
		return t.Table.Weights
	}
	for i, row := range t.Table.Counts {
		counts = append(counts, nil)
		for _, count := range row {
			counts[i] = append(counts[i], float64(count))
		}
	}
	return counts
}

// rounded gives a sum of weights to three digits, or as a whole number.
func rounded(count float64) string {
	if count >= 100 {
		return strconv.FormatFloat(count, 'f', 0, 64)
	}
	return strconv.FormatFloat(count, 'g', 3, 64)
}

func (counts cells) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	style := p.Y.Tick.Label
	style.XAlign = draw.XCenter
	for i, row := range counts {
		total := floats.Sum(row)
		for j, count := range row {
			if count <= 0 {
				continue
			}
			darkness := min(1, math.Sqrt(count/total)) // the root lets rare mistakes show
			shade, u, v := hue(0), float64(j), float64(i)
			shade.A = uint8(255 * darkness)
			c.SetColor(shade)
			c.Fill(vg.Rectangle{Min: vg.Point{X: x(u - 0.5), Y: y(v + 0.5)}, Max: vg.Point{X: x(u + 0.5), Y: y(v - 0.5)}}.Path())
			style.Color = color.Black
			if darkness > tooDark {
				style.Color = color.White
			}
			c.FillText(style, vg.Point{X: x(u), Y: y(v)}, rounded(count))
		}
	}
}
