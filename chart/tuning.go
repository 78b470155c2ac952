package chart

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/vg/draw"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/tune"
)

// Path draws each coefficient, times its column's spread if that was standardised, against the strength of the penalty.
// The legend names the first few to enter, and dashed lines mark any strengths that were chosen.
type Path struct {
	Title  string
	Result *tune.Result
	Output int // the class to draw, by its place in Classes, if there are more than two
}

// Draw implements Chart.
func (p Path) Draw(c draw.Canvas) error {
	const named = 6 // leaves a colour for the others
	r := p.Result
	if r == nil || len(r.Models) == 0 || len(r.Models) != len(r.Strengths) {
		return errors.New("chart: Path.Result needs a model for each of its strengths, and at least one")
	}
	if outputs, _ := r.Models[0].Coef.Dims(); p.Output < 0 || p.Output >= outputs {
		return fmt.Errorf("chart: Path.Output is %d, but the models have %d outputs", p.Output, outputs)
	}
	lines := Lines{Title: p.Title, XLabel: "strength of the penalty", YLabel: "coefficient", LogX: true}
	if r.Spreads != nil {
		lines.YLabel = "standardised coefficient"
	}
	names, low, high := r.Models[0].Schema.Names(), 0.0, 0.0
	for rank, j := range p.entrants() {
		curve := Curve{X: r.Strengths, Y: make([]float64, len(r.Models))}
		for k, model := range r.Models {
			curve.Y[k] = p.coefficient(model, j)
		}
		switch {
		case rank == named:
			curve.Name, curve.Style = "others", Faint
		case rank > named:
			curve.Style = Faint
		case j < len(names):
			curve.Name = names[j]
		default:
			curve.Name = fmt.Sprint("column ", j)
		}
		lines.Curves = append(lines.Curves, curve)
		low, high = min(low, slices.Min(curve.Y)), max(high, slices.Max(curve.Y))
	}
	lines.Curves = append(lines.Curves, choices(r.Curve, r.Strengths, low, high)...)
	return lines.Draw(c)
}

func (p Path) coefficient(model *sgd.LinearModel, j int) float64 {
	if p.Result.Spreads == nil {
		return model.Coef.At(p.Output, j)
	}
	return model.Coef.At(p.Output, j) * p.Result.Spreads[j]
}

// entrants returns the columns that are ever used, as they enter, and the largest first of those that enter together.
func (p Path) entrants() (columns []int) {
	seen := map[int]bool{}
	for _, model := range p.Result.Models {
		before := len(columns)
		for j, w := range model.Coef.RawRowView(p.Output) {
			if w != 0 && !seen[j] {
				columns, seen[j] = append(columns, j), true
			}
		}
		slices.SortStableFunc(columns[before:], func(a, b int) int {
			return cmp.Compare(math.Abs(p.coefficient(model, b)), math.Abs(p.coefficient(model, a)))
		})
	}
	return columns
}

// Validation draws each candidate's held-out loss with its standard error, and marks the two choices.
type Validation struct {
	Title, XLabel string
	Curve         *tune.Curve
	X             []float64 // each candidate's place, such as its strength; by default its number
	LogX          bool
}

// Draw implements Chart.
func (v Validation) Draw(c draw.Canvas) error {
	if v.Curve == nil || len(v.Curve.Loss) == 0 {
		return errors.New("chart: Validation.Curve is empty; tune.Choose and tune.CrossValidate give one")
	}
	x, losses := v.X, v.Curve.Loss
	for k := 0; k < len(losses) && v.X == nil; k++ {
		x = append(x, float64(k))
	}
	if len(x) != len(losses) {
		return fmt.Errorf("chart: Validation.X has %d values for %d candidates", len(x), len(losses))
	}
	lines := Lines{Title: v.Title, XLabel: v.XLabel, YLabel: "held-out loss", LogX: v.LogX}
	lines.Curves = []Curve{{Name: "mean ± std. error", X: x, Y: losses}}
	low, high := math.Inf(1), math.Inf(-1)
	for k, loss := range losses {
		if e := v.Curve.StdErr[k]; !undrawable(loss + e) {
			lines.Curves = append(lines.Curves, Curve{X: []float64{x[k], x[k]}, Y: []float64{loss - e, loss + e}, Style: Faint})
			low, high = min(low, loss-e), max(high, loss+e)
		}
	}
	lines.Curves = append(lines.Curves, choices(v.Curve, x, low, high)...)
	return lines.Draw(c)
}

// choices returns an upright line at each of the curve's choices, if there is a curve.
func choices(curve *tune.Curve, x []float64, low, high float64) []Curve {
	if curve == nil {
		return nil
	}
	upright := func(name string, k int) Curve {
		return Curve{Name: name, X: []float64{x[k], x[k]}, Y: []float64{low, high}, Style: Dashed}
	}
	return []Curve{upright("best", curve.Best), upright("simplest", curve.Simplest)}
}
