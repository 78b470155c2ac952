package summary_test

import (
	"fmt"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
)

var schema = &sgd.Schema{
	Columns: []sgd.Column{{Name: "age"}, {Name: "job", Kind: sgd.Categorical, Levels: []string{"cook", "nurse"}}},
	Target:  "claim", Labels: []string{"no", "yes"},
}

func Example_linear() {
	fmt.Println(&sgd.LinearModel{
		Coef: mat.NewDense(1, 3, []float64{0.0123456, -2, 0}), Intercept: []float64{1.5}, Classes: []float64{0, 1}, Link: sgd.LogitLink,
		HasOffset: true, Threshold: 0.3, Aliased: []int{2}, Schema: schema, Result: &sgd.Result{Loss: 0.25, Passes: 7, Stop: sgd.Converged},
	})
	// Output:
	// Linear classifier of claim, logit link, with an offset, threshold 0.3
	// Classes: no, yes
	// 3 columns, 2 in use
	//              Coefficient
	// (Intercept)          1.5
	// age             0.012346
	// job=cook              -2
	// job=nurse              0
	// Aliased, and so zero: job=nurse
	// F = 0.25 after 7.0 passes: converged
}

func Example_network() {
	fmt.Println(&sgd.NetworkModel{
		Center: make([]float64, 3), Scale: []float64{1, 1, 1}, Classes: []float64{0, 1}, Schema: schema,
		Layers: []sgd.Layer{{Weights: mat.NewDense(3, 4, nil), Bias: make([]float64, 4)}, {Weights: mat.NewDense(4, 2, nil), Bias: make([]float64, 2)}},
	})
	// Output:
	// Network classifier of claim
	// Classes: no, yes
	// 3 columns: age, job=cook, job=nurse
	// 26 parameters: 1 hidden layer of 4 relu units, and 2 outputs
}

func Example_field() {
	fmt.Println(&sgd.GeostatModel{
		Beta: []float64{7, -2.5}, Variance: 0.15, Range: 170, Nugget: 0.05, Nested: []covariance.Function{{Variance: 1, Range: 9, Ratio: 0.5, Angle: 30}},
		Y: make([]float64, 155), StdErr: map[string]float64{"Beta[1]": 0.2, "Nested[0].Range": 3}, LogLikelihood: -74.92,
		Schema: &sgd.Schema{Columns: []sgd.Column{{Name: "dist"}}, Target: "zinc"},
	})
	// Output:
	// Gaussian field of zinc, with 155 sites
	//                       Value  Std. Error
	// Beta[0] (Intercept)       7
	// Beta[1] dist           -2.5         0.2
	// Variance               0.15
	// Range                   170
	// Smoothness              0.5
	// Nested[0].Variance        1
	// Nested[0].Range           9           3
	// Nested[0].Smoothness    0.5
	// Nested[0].Ratio         0.5
	// Nested[0].Angle          30
	// Nugget                 0.05
	// Log-likelihood: -74.92
}

func TestSummariesStayShortAndPlain(t *testing.T) {
	const wide, many = 1_000_000, 300
	words := &sgd.Schema{Columns: []sgd.Column{{Name: "a\x1b[31m\n" + strings.Repeat("é", 90), Kind: sgd.Text, Buckets: wide}}}
	rising, classes := make([]float64, wide), make([]float64, many)
	for j := range rising {
		rising[j], classes[j%many] = float64(j+1), float64(j%many)
	}
	rising[777] = -2 * wide
	for want, model := range map[string]fmt.Stringer{
		`#777"  `:         &sgd.LinearModel{Coef: mat.NewDense(1, wide, rising), Intercept: rising[:1], Schema: words, Aliased: make([]int, wide)},
		"\n999982  ":      &sgd.LinearModel{Coef: mat.NewDense(1, wide, rising), Intercept: rising[:1], Schema: &sgd.Schema{Features: wide, FirstIndex: 1}},
		"and 294 more":    &sgd.LinearModel{Coef: mat.NewDense(many, 100, rising[:100*many]), Intercept: classes, Classes: classes},
		"and 999980 more": &sgd.GeostatModel{Beta: rising},
		"x7 and 999992 more": &sgd.NetworkModel{
			Center: rising, Scale: make([]float64, wide), TargetScale: 1, Layers: []sgd.Layer{{Weights: mat.NewDense(wide, 1, nil), Bias: rising[:1]}},
		},
		"no coefficients": &sgd.LinearModel{},
		"no layers":       &sgd.NetworkModel{},
		"0 sites":         &sgd.GeostatModel{},
	} {
		if text := model.String(); !strings.Contains(text, want) || strings.Count(text, "\n") > 30 || len(text) > 4000 || strings.Contains(text, "\x1b") {
			t.Errorf("want a short text with %q, got\n%.5000s", want, text)
		}
	}
}
