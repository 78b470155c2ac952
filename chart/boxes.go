package chart

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Boxes draws Tukey's box plots side by side, such as for the results of repeated runs.
type Boxes struct {
	Title, YLabel string
	Groups        []Group
}

// A Group is the values of one box.
type Group struct {
	Name   string
	Values []float64
}

// Draw implements Chart.
func (b Boxes) Draw(c draw.Canvas) error {
	if len(b.Groups) == 0 {
		return errors.New("chart: Boxes has no Groups")
	}
	p, grid := newPlot(b.Title, "", b.YLabel), newGrid()
	grid.Vertical.Color = nil
	p.Add(grid)
	var names []string
	for i, group := range b.Groups {
		if len(group.Values) == 0 {
			return fmt.Errorf("chart: group %q has no values", group.Name)
		}
		if j := slices.IndexFunc(group.Values, undrawable); j >= 0 {
			return fmt.Errorf("chart: value %d of group %q is %v", j, group.Name, group.Values[j])
		}
		box, err := plotter.NewBoxPlot(min(60, c.Size().X/vg.Length(2*len(b.Groups))), float64(i), plotter.Values(group.Values))
		if err != nil {
			return fmt.Errorf("chart: group %q: %w", group.Name, err)
		}
		box.FillColor = faint(hue(0))
		p.Add(box)
		names = append(names, group.Name)
	}
	setNominal(&p.X, names)
	p.Draw(c)
	return nil
}
