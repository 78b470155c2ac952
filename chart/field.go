package chart

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/sgd/sgd"
)

// Map draws a kriged field and, beside it, its standard deviation. Sites on a grid,
// which may have holes, become its cells. Scattered sites are averaged in square cells.
type Map struct {
	Title    string
	Sites    mat.Matrix // a row of x and y for each site
	Mean     []float64
	Variance []float64 // optional
}

// Draw implements Chart.
func (m Map) Draw(c draw.Canvas) error {
	if m.Sites == nil || len(m.Mean) == 0 {
		return errors.New("chart: a Map needs Sites and Mean")
	}
	n, dims := m.Sites.Dims()
	if dims != 2 || len(m.Mean) != n || m.Variance != nil && len(m.Variance) != n {
		return fmt.Errorf("chart: a Map needs n × 2 sites and n values, not %d × %d sites, %d means and %d variances",
			n, dims, len(m.Mean), len(m.Variance))
	}
	x, y, deviation := mat.Col(nil, 0, m.Sites), mat.Col(nil, 1, m.Sites), apply(m.Variance, math.Sqrt)
	for k, values := range [][]float64{x, y, m.Mean, deviation} {
		if i := slices.IndexFunc(values, undrawable); i >= 0 {
			return fmt.Errorf("chart: site %d has the %s %v", i, [...]string{"x", "y", "mean", "standard deviation"}[k], values[i])
		}
	}
	r := newRaster(x, y)
	if m.Variance != nil {
		half := c.Size().X / 2
		r.draw(draw.Crop(c, half+6, 0, 0, 0), "standard deviation", deviation, ramp(0x46005a, 0xe15a5a, 0xffe1aa))
		c = draw.Crop(c, 0, -half-6, 0, 0)
	}
	r.draw(c, cmp.Or(m.Title, "mean"), m.Mean, ramp(0x281464, 0x1e968c, 0xfae628))
	return nil
}

// ramp blends three colours into 256, evenly in lightness.
func ramp(dark, middle, light uint32) []color.Color {
	scale, err := moreland.NewLuminance([]color.Color{rgb(dark), rgb(middle), rgb(light)})
	if err != nil {
		panic(err) // they are out of order
	}
	return scale.Palette(256).Colors()
}

const (
	pixels       = 600   // about the number across a map, and so the most cells that it can show
	leastGap     = 1e-9  // of the extent; coordinates any nearer differ only by rounding
	leastRange   = 1e-12 // of the values, likewise
	doubleGap    = 1.5   // times the median gap; a wider one spans a hole in the grid
	cellsPerSite = 20    // with more, the sites are too sparse for a grid
)

// A ruler cuts an axis into cells, and holds the coordinates of the sites.
type ruler struct {
	sites       []float64
	first, last float64 // the centres of the outer cells
	step        float64
}

// newRuler takes its step from the usual gap between the sites' distinct coordinates.
func newRuler(sites []float64) ruler {
	sorted := slices.Sorted(slices.Values(sites))
	r := ruler{sites: sites, first: sorted[0], last: sorted[len(sorted)-1]}
	var gaps []float64
	for i, x := range sorted[1:] {
		if gap := x - sorted[i]; gap > leastGap*r.extent() {
			gaps = append(gaps, gap)
		}
	}
	slices.Sort(gaps)
	if len(gaps) > 0 { // their mean undoes the rounding of coordinates
		usual, _ := slices.BinarySearch(gaps, doubleGap*gaps[len(gaps)/2])
		r.step = stat.Mean(gaps[:usual], nil)
	}
	return r
}

func (r ruler) extent() float64    { return r.last - r.first }
func (r ruler) cell(x float64) int { return int(math.Round((x - r.first) / r.step)) }
func (r ruler) cells() int         { return r.cell(r.last) + 1 }

// edges returns where the cells begin and end.
func (r ruler) edges() (low, high float64) {
	return r.first - r.step/2, r.first + (float64(r.cells())-0.5)*r.step
}

// A raster is the grid of a map's cells.
type raster struct{ x, y ruler }

func newRaster(x, y []float64) raster {
	r, n := raster{newRuler(x), newRuler(y)}, float64(len(x))
	least := cmp.Or(max(r.x.extent(), r.y.extent())/pixels, 1)
	if area := r.x.extent() * r.y.extent(); area > cellsPerSite*n*r.x.step*r.y.step {
		least = max(least, math.Sqrt(area/n))
	}
	r.x.step, r.y.step = max(cmp.Or(r.x.step, r.y.step), least), max(cmp.Or(r.y.step, r.x.step), least)
	return r
}

// draw maps the values, with one unit of length on both axes, beside their colour scale.
func (r raster) draw(c draw.Canvas, title string, values []float64, colours []color.Color) {
	const scaleWidth = 52
	const tickWidth, tickHeight = 40, 25 // points that a label needs along each axis
	low, high := slices.Min(values), slices.Max(values)
	if high-low <= leastRange*math.Abs(low) {
		low, high = low-max(1, math.Abs(low)), high+max(1, math.Abs(low))
	}
	colour := func(v float64) color.Color { return colours[int(math.Round(255*(v-low)/(high-low)))] }

	p, axes := newPlot(title, "", ""), draw.Crop(c, 0, -scaleWidth-8, 0, 0)
	left, right := r.x.edges()
	bottom, top := r.y.edges()
	p.Add(plotter.NewImage(r.paint(values, colour), left, bottom, right, top))
	room := p.DataCanvas(axes).Size()
	unit := min(float64(room.X)/(right-left), float64(room.Y)/(top-bottom))
	width, height := fitAxis(&p.X, unit, room.X, tickWidth), fitAxis(&p.Y, unit, room.Y, tickHeight)
	spare := p.DataCanvas(axes).Size().Sub(vg.Point{X: width, Y: height}).Scale(0.5)
	c, axes = draw.Crop(c, spare.X, -spare.X, spare.Y, -spare.Y), draw.Crop(axes, spare.X, -spare.X, spare.Y, -spare.Y)
	p.Draw(axes)

	strip := image.NewNRGBA(image.Rect(0, 0, 32, len(colours)))
	for i, colour := range colours {
		for j := range 32 {
			strip.Set(j, len(colours)-1-i, colour)
		}
	}
	key, data := newPlot("", "", ""), p.DataCanvas(axes)
	key.HideX()
	key.Add(plotter.NewImage(strip, 0, low, 1, high))
	key.Y.Padding = 0
	key.Draw(draw.Crop(c, c.Size().X-scaleWidth, 0, data.Min.Y-c.Min.Y, data.Max.Y-c.Max.Y))
}

// fitAxis returns the length of a map's axis at so many points to the unit, and gives it ticks to suit.
// It pads only an axis that would be too short to label.
func fitAxis(axis *plot.Axis, unit float64, room, perTick vg.Length) vg.Length {
	const shortest = 100 // points
	const sureGaps = 5   // give two ticks on any axis
	extent := axis.Max - axis.Min
	length := max(vg.Length(unit*extent), min(shortest, room))
	pad := (float64(length)/unit - extent) / 2
	axis.Min, axis.Max = axis.Min-pad, axis.Max+pad
	gaps := linearTicks(min(max(length/perTick, 1), tickGaps))
	for gaps < sureGaps && len(gaps.Ticks(axis.Min, axis.Max)) < 2 {
		gaps++
	}
	axis.Tick.Marker = gaps
	return length
}

// paint colours each cell by the mean of its sites. A cell has many pixels, so that scaling does not blur it.
func (r raster) paint(values []float64, colour func(float64) color.Color) image.Image {
	width, height := r.x.cells(), r.y.cells()
	means, counts := make([]float64, width*height), make([]float64, width*height)
	for i, v := range values {
		cell := (height-1-r.y.cell(r.y.sites[i]))*width + r.x.cell(r.x.sites[i])
		counts[cell]++
		means[cell] += (v - means[cell]) / counts[cell]
	}
	zoomX, zoomY := 1+pixels/width, 1+pixels/height
	picture := image.NewNRGBA(image.Rect(0, 0, width*zoomX, height*zoomY))
	for y := range height * zoomY {
		for x := range width * zoomX {
			if cell := y/zoomY*width + x/zoomX; counts[cell] > 0 {
				picture.Set(x, y, colour(means[cell]))
			}
		}
	}
	return picture
}

// Variogram draws an empirical variogram as dots, and a model's as a curve.
type Variogram struct {
	Title     string
	Empirical *sgd.Variogram    // required
	Model     *sgd.GeostatModel // optional; if it is anisotropic, the curve is along its Angle
}

// Draw implements Chart.
func (v Variogram) Draw(c draw.Canvas) error {
	if v.Empirical == nil || len(v.Empirical.Distance) == 0 {
		return errors.New("chart: Variogram.Empirical is empty")
	}
	lines := Lines{Title: v.Title, XLabel: "distance", YLabel: "semivariance", Curves: []Curve{
		{Name: "empirical", X: v.Empirical.Distance, Y: v.Empirical.Semivariance, Style: Dots},
	}}
	if v.Model != nil {
		lags := floats.Span(make([]float64, 200), 0, slices.Max(v.Empirical.Distance))
		fitted := apply(lags, func(lag float64) float64 { return v.Model.Semivariance(lag) })
		lines.Curves = append(lines.Curves, Curve{Name: "model", X: lags, Y: fitted})
	}
	p, err := lines.plot()
	if err != nil {
		return err
	}
	p.X.Min, p.Y.Min = 0, 0
	drawBesideLegend(c, p)
	return nil
}
