package chart

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/vg/draw"

	"github.com/sgd/sgd/score"
)

// A Classifier is what one model said of rows with two labels.
type Classifier struct {
	Name    string
	Y       []float64 // the true labels; the larger is the positive one
	Scores  []float64 // its probabilities of the larger label or, but for a Calibration, any scores
	Weights []float64 // optional
}

// ROC draws each classifier's true against its false positive rate, with its AUC in the legend.
type ROC struct {
	Title       string
	Classifiers []Classifier
}

// Draw implements Chart.
func (r ROC) Draw(c draw.Canvas) error {
	lines := Lines{Title: r.Title, XLabel: "false positive rate", YLabel: "true positive rate"}
	for _, m := range r.Classifiers {
		if err := m.check(); err != nil {
			return err
		}
		curve := m.weighted().ROC(m.Y, m.Scores)
		name := m.named("AUC", m.weighted().AUC(m.Y, m.Scores))
		lines.Curves = append(lines.Curves, Curve{Name: name, X: curve.FalsePositiveRate, Y: curve.TruePositiveRate})
	}
	return lines.drawWith(c, Curve{Name: "chance", X: []float64{0, 1}, Y: []float64{0, 1}}, 1)
}

// PrecisionRecall draws each classifier's precision against its recall, with its average precision (AP) in
// the legend. The line of chance is the share of positive rows, among those of the first.
type PrecisionRecall struct {
	Title       string
	Classifiers []Classifier
}

// Draw implements Chart.
func (p PrecisionRecall) Draw(c draw.Canvas) error {
	lines, chance := Lines{Title: p.Title, XLabel: "recall", YLabel: "precision"}, 0.0
	for i, m := range p.Classifiers {
		if err := m.check(); err != nil {
			return err
		}
		curve := m.weighted().PrecisionRecall(m.Y, m.Scores)
		if i == 0 {
			chance = curve.Precision[len(curve.Precision)-1]
		}
		// Steps have the average precision as their area, where straight lines would promise more.
		steps, before := Curve{Name: m.named("AP", curve.AveragePrecision())}, 0.0
		for k, recall := range curve.Recall {
			steps.X, steps.Y = append(steps.X, before, recall), append(steps.Y, curve.Precision[k], curve.Precision[k])
			before = recall
		}
		lines.Curves = append(lines.Curves, steps)
	}
	return lines.drawWith(c, Curve{Name: "chance", X: []float64{0, 1}, Y: []float64{chance, chance}}, 1)
}

// Calibration draws the share of positive rows against their mean probability, in bins of about equal size.
type Calibration struct {
	Title       string
	Classifiers []Classifier
	Bins        int // default 10
}

// Draw implements Chart.
func (b Calibration) Draw(c draw.Canvas) error {
	const defaultBins, headroom = 10, 1.05
	if b.Bins < 0 {
		return fmt.Errorf("chart: Calibration.Bins is %d", b.Bins)
	}
	lines, top := Lines{Title: b.Title, XLabel: "predicted probability", YLabel: "observed share"}, 0.0
	for i, m := range b.Classifiers {
		if err := m.check(); err != nil {
			return err
		}
		if slices.Min(m.Scores) < 0 || slices.Max(m.Scores) > 1 {
			return fmt.Errorf("chart: a calibration needs probabilities, but classifier %d has Scores outside [0, 1]", i)
		}
		bins := m.weighted().Calibration(m.Y, m.Scores, cmp.Or(b.Bins, defaultBins))
		name := cmp.Or(m.Name, fmt.Sprint("model ", i+1))
		lines.Curves = append(lines.Curves, Curve{Name: name, X: bins.Predicted, Y: bins.Observed},
			Curve{X: bins.Predicted, Y: bins.Observed, Style: Dots})
		top = max(top, slices.Max(bins.Predicted), slices.Max(bins.Observed))
	}
	top = min(headroom*top, 1) // rare events would otherwise huddle in a corner
	return lines.drawWith(c, Curve{Name: "perfect", X: []float64{0, top}, Y: []float64{0, top}}, top)
}

func (m Classifier) weighted() score.Weighted { return m.Weights }

func (m Classifier) check() error {
	switch {
	case len(m.Scores) != len(m.Y) || m.Weights != nil && len(m.Weights) != len(m.Y):
		return fmt.Errorf("chart: the classifier %q has %d labels, %d scores and %d weights",
			m.Name, len(m.Y), len(m.Scores), len(m.Weights))
	case slices.ContainsFunc(m.Weights, func(w float64) bool { return !(w >= 0) }):
		return fmt.Errorf("chart: the classifier %q has a weight that is negative or NaN", m.Name)
	case math.IsNaN(m.weighted().AUC(m.Y, m.Scores)):
		return fmt.Errorf("chart: the classifier %q needs rows of exactly two labels, and no NaN among its scores", m.Name)
	}
	return nil
}

func (m Classifier) named(measure string, value float64) string {
	if m.Name == "" {
		return fmt.Sprintf("%s %.3f", measure, value)
	}
	return fmt.Sprintf("%s (%s %.3f)", m.Name, measure, value)
}

// drawWith draws the lines and a grey one for reference, on axes from 0 to top.
func (l Lines) drawWith(c draw.Canvas, reference Curve, top float64) error {
	p, err := l.plot()
	if err != nil {
		return err
	}
	m := Dashed.mark(l.points(reference), rgb(0x777777))
	p.Add(m)
	p.Legend.Add(reference.Name, m)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, top, 0, top
	drawBesideLegend(c, p)
	return nil
}
