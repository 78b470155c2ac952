package score_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/sparse"
)

// planted returns rows that a model predicts exactly: 3·a, plus −1, 0 or 1 for the town, plus an offset.
func planted(n int) (sgd.Data, *sgd.LinearModel) {
	schema := &sgd.Schema{Columns: []sgd.Column{
		{Name: "noise"}, {Name: "town", Kind: sgd.Categorical, Levels: []string{"p", "q", "r"}}, {Name: "a"},
	}}
	rng, x := rand.New(rand.NewPCG(1, 2)), mat.NewDense(n, 5, nil)
	data := sgd.Data{X: x, Schema: schema}
	for i := range n {
		x.SetRow(i, v{rng.NormFloat64(), 0, 0, 0, rng.NormFloat64()})
		x.Set(i, 1+i%3, 1)
		data.Offset = append(data.Offset, float64(i%7))
		data.Y = append(data.Y, 3*x.At(i, 4)+float64(i%3-1)+data.Offset[i])
	}
	return data, &sgd.LinearModel{Coef: mat.NewDense(1, 5, v{0, -1, 0, 1, 3}), Intercept: v{0}, HasOffset: true, Schema: schema}
}

// Shuffling a term of variance σ² gives an RMSE of √2·σ.
func TestImportance(t *testing.T) {
	data, model := planted(3000)
	original := mat.DenseCopyOf(data.X)
	dense := sgdtest.Must(score.NewImportance(t.Context(), data, score.LossOf(model), 0, 1))(t)
	if !mat.Equal(data.X, original) {
		t.Error("X changed")
	}
	for k, want := range []score.Input{{Name: "a", Rise: 3 * math.Sqrt2}, {Name: "town", Rise: math.Sqrt(4.0 / 3)}, {Name: "noise"}} {
		if got := dense.Inputs[k]; got.Name != want.Name || math.Abs(got.Rise-want.Rise) > 0.04*want.Rise {
			t.Errorf("got %v, want %v", got, want)
		}
	}

	data.X = sparse.From(data.X)
	measure := func(d sgd.Data) (float64, error) {
		x := d.X.(*sparse.CSR)
		for i := range d.Y {
			if x.At(i, 1)+x.At(i, 2)+x.At(i, 3) != 1 {
				t.Fatalf("row %d is not of one town", i)
			}
		}
		return score.LossOf(model)(d)
	}
	for k, got := range sgdtest.Must(score.NewImportance(t.Context(), data, measure, 0, 1))(t).Inputs {
		sgdtest.Close(t, "sparse "+got.Name, v{got.Rise, got.StdErr}, v{dense.Inputs[k].Rise, dense.Inputs[k].StdErr}, 1e-9)
	}
}

func TestImportanceStdErrIsTheSpreadOverSeeds(t *testing.T) {
	const seeds = 300
	data, model := planted(60)
	var sum, squares, claimed float64
	for seed := range uint64(seeds) {
		a := sgdtest.Must(score.NewImportance(t.Context(), data, score.LossOf(model), 4, seed))(t).Inputs[0]
		sum, squares, claimed = sum+a.Rise/seeds, squares+a.Rise*a.Rise/seeds, claimed+a.StdErr*a.StdErr/seeds
	}
	if ratio := math.Sqrt(claimed / (squares - sum*sum)); math.Abs(ratio-1) > 0.15 {
		t.Errorf("the standard error is %v times the spread", ratio)
	}
}

func TestImportanceLeavesOutRowsOfNoWeight(t *testing.T) {
	data, model := planted(30)
	data.Weights = make(v, 30)
	for i := range 20 {
		data.Weights[i] = 1
	}
	first := sgd.Data{X: data.X.(*mat.Dense).Slice(0, 20, 0, 5), Y: data.Y[:20], Offset: data.Offset[:20], Schema: data.Schema}
	got := sgdtest.Must(score.NewImportance(t.Context(), data, score.LossOf(model), 0, 1))(t)
	if want := sgdtest.Must(score.NewImportance(t.Context(), first, score.LossOf(model), 0, 1))(t); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Each shuffled X must be what the schema makes of some raw rows.
func TestImportanceFormsInteractionsAgain(t *testing.T) {
	schema := &sgd.Schema{Columns: []sgd.Column{
		{Name: "a"}, {Name: "town", Kind: sgd.Categorical, Levels: []string{"p", "q"}},
		{Name: "a", Kind: sgd.Spline, Transform: sgd.Log, Knots: v{0, 1, 2, 3}}, {Name: "b"},
		{Name: "a:town", Kind: sgd.Interaction, Of: []int{2, 1}, Levels: make([]string, 6)},
		{Name: "a:town:b", Kind: sgd.Interaction, Of: []int{4, 3}, Levels: make([]string, 6)},
	}}
	encode := func(n int, row func(i int) (a, town, b float64)) mat.Matrix {
		var rows []map[string]string
		for i := range n {
			a, town, b := row(i)
			rows = append(rows, map[string]string{"a": fmt.Sprint(a), "town": "pq"[int(town):][:1], "b": fmt.Sprint(b)})
		}
		return sgdtest.Must(schema.Encode(rows...))(t)
	}
	const n = 20
	x := encode(n, func(i int) (a, town, b float64) { return float64(i + 1), float64(i % 2), float64(i % 5) })
	measure := func(d sgd.Data) (float64, error) {
		want := encode(n, func(i int) (a, town, b float64) { return d.X.At(i, 0), d.X.At(i, 2), d.X.At(i, 6) })
		if !mat.EqualApprox(d.X, want, 1e-12) {
			t.Fatalf("got\n%v, want\n%v", mat.Formatted(d.X), mat.Formatted(want))
		}
		var moved mat.Dense
		moved.Sub(d.X, x)
		return moved.Norm(2), nil
	}
	for _, x := range []mat.Matrix{x, sparse.From(x)} {
		got := sgdtest.Must(score.NewImportance(t.Context(), sgd.Data{X: x, Y: make(v, n), Schema: schema}, measure, 0, 1))(t)
		if len(got.Inputs) != 3 || got.Inputs[2].Rise <= 0 {
			t.Errorf("want a rise for each of a, town and b, got %v", got)
		}
	}
}

func TestImportanceOfClassifiers(t *testing.T) {
	data, _ := planted(300)
	data.Offset, data.Schema = nil, nil
	for i := range data.Y {
		data.Y[i] = math.Copysign(1, data.X.At(i, 4))
	}
	for name, measure := range map[string]score.Measure{
		"logistic": score.LossOf(sgdtest.Must(sgd.Logistic{L2: 1e-9}.Fit(t.Context(), data, nil))(t)),
		"SVM":      score.LossOf(sgdtest.Must(sgd.SVM{L2: 1e-3}.Fit(t.Context(), data, nil))(t)),
		"network":  score.LossOf(sgdtest.Must(sgd.Network{Hidden: []int{8}, Classify: true}.Fit(t.Context(), data, nil))(t)),
	} {
		got := sgdtest.Must(score.NewImportance(t.Context(), data, measure, 0, 1))(t)
		if top := got.Inputs[0]; top.Name != "x4" || !(top.Rise > 5*got.Inputs[1].Rise && top.StdErr < top.Rise/5) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestImportanceErrors(t *testing.T) {
	data, model := planted(6)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	try := func(ctx context.Context, data sgd.Data, repeats int) string {
		_, err := score.NewImportance(ctx, data, score.LossOf(model), repeats, 0)
		return fmt.Sprint(err)
	}
	for want, got := range map[string]string{
		"canceled":           try(cancelled, data, 0),
		"at least 2 repeats": try(t.Context(), data, 1),
		"its target":         try(t.Context(), sgd.Data{X: data.X}, 0),
		"Data.Weights":       try(t.Context(), sgd.Data{X: data.X, Y: data.Y, Weights: v{1}}, 0),
		"Data.Offset":        try(t.Context(), sgd.Data{X: data.X, Y: data.Y}, 0),
		"is NaN":             try(t.Context(), sgd.Data{X: data.X, Y: v{1, 1, 1, 1, 1, math.NaN()}, Offset: data.Offset}, 0),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want an error with %q", got, want)
		}
	}
}

// Each input drives one response, and those are in very different units.
func TestImportanceOfSeveralResponses(t *testing.T) {
	r, x, y := rand.New(rand.NewPCG(1, 1)), mat.NewDense(300, 3, nil), mat.NewDense(300, 2, nil)
	for i := range 300 {
		x.SetRow(i, []float64{r.NormFloat64(), r.NormFloat64(), r.NormFloat64()})
		y.SetRow(i, []float64{1e6 * x.At(i, 0), 1e-6 * x.At(i, 1)})
	}
	data := sgd.Data{X: x, Responses: y}
	model := sgdtest.Must(sgd.Network{}.Fit(t.Context(), data, &sgd.Settings{Epochs: 30}))(t)
	got := sgdtest.Must(score.NewImportance(t.Context(), data, score.LossOf(model), 0, 1))(t)
	if in := got.Inputs; in[0].Rise > 1.2 || in[1].Rise < 0.7 || in[2].Name != "x2" || in[2].Rise > 0.05 {
		t.Errorf("want rises of about 1, 1 and 0, but got\n%v", got)
	}
	data.Responses = x
	if _, err := score.NewImportance(t.Context(), data, score.LossOf(model), 0, 1); err == nil {
		t.Error("three responses were scored against a model of two")
	}
}
