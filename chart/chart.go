// Package chart draws runs and fitted models, as PNG or SVG. A chart is a plain struct:
//
//	var trace sgd.Trace // the run's Observer
//	...
//	err := chart.Save("loss.png", chart.Loss{Runs: []chart.Run{{Trace: &trace}}})
//
// Titles and names are drawn as plain text.
package chart

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/sgd/sgd/internal/atomicfile"
)

// A Chart can be saved. To choose its size, or to put several on a page,
// call Draw with a gonum/plot canvas of your own.
type Chart interface {
	Draw(c draw.Canvas) error
}

// Save writes a chart to a file whose name ends in .png or .svg.
// If the chart cannot be drawn, the file is left alone.
func Save(path string, chart Chart) error {
	var picture bytes.Buffer
	if err := Write(&picture, strings.TrimPrefix(filepath.Ext(path), "."), chart); err != nil {
		return err
	}
	return atomicfile.Replace(path, picture.Bytes())
}

// Write encodes a chart in the format "png" or "svg".
func Write(w io.Writer, format string, chart Chart) error {
	const width, height, margin = 8 * vg.Inch, 4.5 * vg.Inch, 8
	if chart == nil {
		return errors.New("chart: the chart is nil")
	}
	var canvas vg.CanvasWriterTo
	switch strings.ToLower(format) {
	case "png":
		canvas = pngCanvas{vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(120))}}
	case "svg":
		canvas = vgsvg.New(width, height)
	default:
		return fmt.Errorf("chart: the format %q is neither png nor svg", format)
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Rectangle.Path())
	if err := chart.Draw(draw.Crop(page, margin, -margin, margin, -margin)); err != nil {
		return err
	}
	_, err := canvas.WriteTo(w)
	return err
}

type pngCanvas struct{ vgimg.PngCanvas }

// Stroke paints a jagged line a segment at a time. Whole, its time would grow with the square of how often it goes up and down.
func (c pngCanvas) Stroke(path vg.Path) {
	const mostTravel = 100 // heights of the page, which take some hundredths of a second
	var travel vg.Length
	for i := 1; i < len(path); i++ {
		travel += max(path[i].Pos.Y-path[i-1].Pos.Y, path[i-1].Pos.Y-path[i].Pos.Y)
	}
	curved := func(part vg.PathComp) bool { return part.Type != vg.LineComp }
	if _, height := c.Size(); travel <= mostTravel*height || slices.ContainsFunc(path[1:], curved) {
		c.PngCanvas.Stroke(path)
		return
	}
	for i := 1; i < len(path); i++ {
		c.PngCanvas.Stroke(vg.Path{{Type: vg.MoveComp, Pos: path[i-1].Pos}, path[i]})
	}
}
