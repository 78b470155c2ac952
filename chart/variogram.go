package chart

import (
	"errors"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/plot/vg/draw"

	"github.com/sgd/sgd"
)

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
