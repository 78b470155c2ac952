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
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(120))}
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
