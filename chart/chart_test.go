package chart_test

import (
	"bytes"
	"encoding/xml"
	"image"
	"image/png"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/chart"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/tune"
)

// gallery returns one chart of each kind, with the text wherever it takes one.
func gallery(text string) map[string]chart.Chart {
	runs := []chart.Run{{Name: text, Trace: &sgd.Trace{
		Steps: []int{0, 10, 20}, Seconds: []float64{0, 1, 2}, Final: []float64{3, 2, 1}, Average: []float64{3, 2.5, 2},
		FinalPath: [][]float64{{0, 1}, {2, 3}, {1, 4}}, AveragePath: [][]float64{{0, 1}, {1, 2}, {1, 3}},
	}}}
	x := []float64{1, 2, 3}
	classifiers := []chart.Classifier{{Name: text, Y: []float64{0, 1, 0}, Scores: []float64{0.1, 0.6, 0.6}, Weights: x}}
	curve := &tune.Curve{Loss: x, StdErr: x, Best: 1}
	model := &sgd.LinearModel{Coef: mat.NewDense(1, 1, x[:1]), Schema: &sgd.Schema{Columns: []sgd.Column{{Name: text}}}}
	return map[string]chart.Chart{
		"path":        chart.Path{Result: &tune.Result{Strengths: x, Models: []*sgd.LinearModel{model, model, model}, Curve: curve}},
		"validation":  chart.Validation{XLabel: text, Curve: curve},
		"ROC":         chart.ROC{Title: text, Classifiers: classifiers},
		"precision":   chart.PrecisionRecall{Classifiers: classifiers},
		"calibration": chart.Calibration{Classifiers: classifiers},
		"lines":       chart.Lines{Title: text, XLabel: text, YLabel: text, Curves: []chart.Curve{{Name: text, X: x, Y: x}}},
		"loss":        chart.Loss{Runs: runs, Seconds: true, LogX: true, LogY: true, Optimum: 1},
		"paths":       chart.Paths{Runs: runs, Parameters: []int{1}},
		"all paths":   chart.Paths{Title: text, Runs: runs, Names: []string{text}},
		"boxes":       chart.Boxes{Groups: []chart.Group{{Name: text, Values: x}, {Name: "one", Values: x[:1]}}},
		"confusion":   chart.Confusion{Table: score.Confusion{Labels: []string{text, "b"}, Counts: [][]int{{5, 1}, {0, 0}}}},
		"variogram": chart.Variogram{Title: text, Empirical: &sgd.Variogram{Distance: x, Semivariance: x},
			Model: &sgd.GeostatModel{Variance: 3, Range: 2, Smoothness: 0.5, Ratio: 1}},
		"map": chart.Map{Title: text, Sites: mat.NewDense(3, 2, []float64{0, 0, 0, 1, 1, 0}), Mean: x, Variance: x},
	}
}

// svgText draws a chart as SVG, which must be well-formed, and returns its text.
func svgText(t *testing.T, c chart.Chart) string {
	t.Helper()
	var svg bytes.Buffer
	if err := chart.Write(&svg, "svg", c); err != nil {
		t.Fatal(err)
	}
	if s := svg.String(); len(s) > 1<<20 || strings.Contains(s, "NaN,") || strings.Contains(s, "Inf,") {
		t.Fatalf("the SVG has %d bytes, or a point that is not finite", len(s))
	}
	var text strings.Builder
	for decoder := xml.NewDecoder(&svg); ; {
		token, err := decoder.Token()
		if err == io.EOF {
			return text.String()
		} else if err != nil {
			t.Fatal(err)
		}
		if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		}
	}
}

func TestClassifiers(t *testing.T) {
	y, weights := []float64{0, 1, 0, 1}, []float64{1, 1, 3, 0.5}
	good := []chart.Classifier{{Y: y, Scores: []float64{1, 2, 3, 4}, Weights: weights}}
	for want, c := range map[string]chart.Chart{
		"AUC 0.500": chart.ROC{Classifiers: good},
		"AP 0.556":  chart.PrecisionRecall{Classifiers: good},
		"10.5":      chart.Confusion{Table: score.Weighted{10.5}.Confusion(y[:1], y[:1], nil)},
	} {
		if got := svgText(t, c); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
	for want, c := range map[string]chart.Chart{
		"outside [0, 1]": chart.Calibration{Classifiers: good},
		"no point":       chart.ROC{},
		"4 labels, 0":    chart.ROC{Classifiers: []chart.Classifier{{Y: y}}},
		"two labels":     chart.PrecisionRecall{Classifiers: []chart.Classifier{{Y: weights, Scores: y}}},
	} {
		if err := chart.Write(io.Discard, "svg", c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	const text = `</text><b a="1">&amp; $\x$ 100%d é`
	for name, c := range gallery(text + "\x00\xff") {
		if !strings.Contains(svgText(t, c), text) {
			t.Errorf("%s lacks its text", name)
		}
	}
}

func TestAwkwardNumbers(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	long := make([]float64, 200_000)
	for i := range long {
		long[i] = 1 + rng.Float64()
	}
	for _, y := range [][]float64{
		{1}, {1e-20, 1e-20}, {1e20, 1e20}, {1, 1 + 1e-15}, {1e-290, 1e290}, {-1, 0, 2, math.NaN(), math.Inf(1), math.MaxFloat64}, long,
	} {
		x := make([]float64, len(y))
		for i := range x {
			x[i] = float64(i + 1)
		}
		for _, logarithmic := range []bool{false, true} {
			svgText(t, chart.Lines{LogX: logarithmic, LogY: logarithmic, Curves: []chart.Curve{{X: x, Y: y}, {Name: "empty"}}})
		}
		if len(y) <= 2 {
			svgText(t, chart.Boxes{Groups: []chart.Group{{Values: y}}})
			svgText(t, chart.Map{Sites: mat.NewDense(2, len(y), append(x, x...)).T(), Mean: y})
		}
	}
}

// The one high value, in the north-east, must be the yellow part of the picture.
func TestMapPutsSitesInPlace(t *testing.T) {
	var file bytes.Buffer
	sites := mat.NewDense(4, 2, []float64{10, 5, 11, 6, 10, 6, 11, 5})
	if err := chart.Write(&file, "PNG", chart.Map{Sites: sites, Mean: []float64{0, 1, 0, 0}}); err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(&file)
	if err != nil {
		t.Fatal(err)
	}
	centre := picture.Bounds().Max.Div(2)
	for _, offset := range []image.Point{{100, -100}, {100, 100}, {-100, -100}, {-100, 100}} {
		r, _, b, _ := picture.At(centre.X+offset.X, centre.Y+offset.Y).RGBA()
		if yellow := r > b; yellow != (offset == image.Pt(100, -100)) {
			t.Errorf("at %v: red %d, blue %d", offset, r, b)
		}
	}
}

func TestMapAxesFitTheSites(t *testing.T) {
	var sites []float64
	for i := range 18 * 11 {
		sites = append(sites, -109.5+float64(i%18)/2, 36.5+float64(i/18)/2)
	}
	zeros := make([]float64, len(sites)/2)
	labels := strings.Fields(svgText(t, chart.Map{Sites: mat.NewDense(len(zeros), 2, sites), Mean: zeros, Variance: zeros}))
	for label, want := range map[string]bool{"-108": true, "-102": true, "38": true, "40": true, "36": false, "42": false} {
		if slices.Contains(labels, label) != want {
			t.Errorf("a tick at %s should be %v, among %q", label, want, labels)
		}
	}
}

func TestErrorsLeaveTheFileAlone(t *testing.T) {
	path, one := filepath.Join(t.TempDir(), "chart.png"), []float64{1}
	if err := os.WriteFile(path, []byte("old"), 0o666); err != nil {
		t.Fatal(err)
	}
	paths := []chart.Run{{Trace: &sgd.Trace{FinalPath: [][]float64{one}}}}
	for want, c := range map[string]chart.Chart{
		"is nil":             nil,
		"no point":           chart.Lines{},
		"1 X values and 0 Y": chart.Lines{Curves: []chart.Curve{{X: one}}},
		"no Trace":           chart.Loss{Runs: []chart.Run{{}}},
		"set Trace.Paths":    chart.Paths{Runs: []chart.Run{{Trace: &sgd.Trace{}}}},
		"Parameters holds 1": chart.Paths{Runs: paths, Parameters: []int{1}},
		"no Groups":          chart.Boxes{},
		"no values":          chart.Boxes{Groups: []chart.Group{{}}},
		`"a" is NaN`:         chart.Boxes{Groups: []chart.Group{{Name: "a", Values: []float64{math.NaN()}}}},
		"a row and a column": chart.Confusion{Table: score.Confusion{Labels: []string{"a"}}},
		"Empirical":          chart.Variogram{},
		"needs Sites":        chart.Map{},
		"1 × 3 sites":        chart.Map{Sites: mat.NewDense(1, 3, nil), Mean: one},
		"deviation NaN":      chart.Map{Sites: mat.NewDense(1, 2, nil), Mean: one, Variance: []float64{-1}},
	} {
		if err := chart.Save(path, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if err := chart.Save(path+".gif", gallery("")["lines"]); err == nil {
		t.Error("saved a GIF")
	}
	if text, _ := os.ReadFile(path); string(text) != "old" {
		t.Error("the file was overwritten")
	}
}

func ExampleSave() {
	trace := &sgd.Trace{Steps: []int{0, 100, 200}, Final: []float64{0.69, 0.41, 0.38}} // as a run's Observer leaves it
	loss := chart.Loss{Title: "Training", Runs: []chart.Run{{Name: "Adam", Trace: trace}}}
	if err := chart.Save("loss.svg", loss); err != nil {
		log.Fatal(err)
	}
}

func TestAJaggedLineIsPaintedFromEndToEnd(t *testing.T) {
	var curve chart.Curve
	for i := range 5000 {
		curve.X, curve.Y = append(curve.X, float64(i)), append(curve.Y, float64(i%2))
	}
	var file bytes.Buffer
	if err := chart.Write(&file, "png", chart.Lines{Curves: []chart.Curve{curve}}); err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(&file)
	if err != nil {
		t.Fatal(err)
	}
	size := picture.Bounds().Size()
	for x := size.X / 8; x < size.X*7/8; x++ {
		if red, _, blue, _ := picture.At(x, size.Y/2).RGBA(); red > blue/2 {
			t.Fatalf("the line is missing at %d", x)
		}
	}
}
