package cell_test

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
)

type rawRow = map[string]string

var rawSchema = &sgd.Schema{
	Columns: []sgd.Column{{Name: "age"}, {Name: "job", Kind: sgd.Categorical, Levels: []string{"nurse", "cook"}, Reference: "clerk"}},
	Labels:  []string{"no", "yes"},
}

func TestPredictRaw(t *testing.T) {
	logistic := &sgd.LinearModel{
		Coef: mat.NewDense(1, 3, []float64{1, 2, -4}), Intercept: []float64{-1},
		Classes: []float64{0, 1}, Link: sgd.LogitLink, Schema: rawSchema,
	}
	network := &sgd.NetworkModel{
		Center: make([]float64, 3), Scale: []float64{1, 1, 1}, Float64: true, Classes: []float64{0, 1}, Schema: rawSchema,
		Layers: []sgd.Layer{{Weights: mat.NewDense(3, 2, []float64{0, 1, 0, 2, 0, -4}), Bias: []float64{0, -1}}},
	}
	for _, c := range []struct {
		row    rawRow
		z      float64
		label  string
		unseen []string
	}{
		{rawRow{"age": "0.5", "job": "nurse", "other": "x"}, 1.5, "yes", nil},
		{rawRow{"Age": " 2 ", "JOB": "Cook"}, -3, "no", nil},
		{rawRow{"age": "2", "job": "clerk"}, 1, "yes", nil},
		{rawRow{"age": "2", "job": "pilot"}, 1, "yes", []string{"job"}},
	} {
		for _, predict := range []func(rawRow) (sgd.Prediction, error){logistic.PredictRaw, network.PredictRaw} {
			p, err := predict(c.row)
			yes := 1 / (1 + math.Exp(-c.z))
			if err != nil || p.Label != c.label || !reflect.DeepEqual(p.Unseen, c.unseen) ||
				math.Abs(p.Probabilities["yes"]-yes)+math.Abs(p.Probabilities["no"]-(1-yes)) > 1e-14 {
				t.Errorf("%v: got %+v, %v; want %s and %v", c.row, p, err, c.label, yes)
			}
		}
	}

	poisson := &sgd.LinearModel{
		Coef: mat.NewDense(1, 1, []float64{2}), Intercept: []float64{1}, Link: sgd.LogLink,
		Schema: &sgd.Schema{Columns: []sgd.Column{{Name: "x"}}, Offset: "log_years"},
	}
	if p, err := poisson.PredictRaw(rawRow{"x": "1", "log_years": "-3"}); err != nil || !reflect.DeepEqual(p, sgd.Prediction{Value: 1}) {
		t.Errorf("with an offset, got %+v, %v", p, err)
	}
	if _, err := poisson.PredictRaw(rawRow{"x": "1"}); err == nil {
		t.Error("a row without its offset gave no error")
	}
}

func TestEncodeNumberedFeatures(t *testing.T) {
	x, err := (&sgd.Schema{Features: 3, FirstIndex: 1}).Encode(rawRow{"3": "7", "1": "2", "9": "1"}, nil)
	if err != nil || !mat.Equal(x, mat.NewDense(2, 3, []float64{2, 0, 7, 0, 0, 0})) {
		t.Errorf("got %v, %v", x, err)
	}
}

func TestEncodeErrors(t *testing.T) {
	for _, c := range []struct {
		schema *sgd.Schema
		row    rawRow
		want   string
	}{
		{nil, nil, "no Schema"},
		{rawSchema, rawRow{"age": "1"}, `no value called "job"`},
		{rawSchema, rawRow{"age": "NA", "job": "cook"}, `"age" is missing`},
		{rawSchema, rawRow{"age": "1", "job": ""}, `"job" is missing`},
		{rawSchema, rawRow{"age": "1,5", "job": "cook"}, `"1,5", which is not a finite number`},
		{&sgd.Schema{Features: 3, FirstIndex: 1}, rawRow{"0": "1"}, "numbered from 1"},
		{&sgd.Schema{Columns: []sgd.Column{{Name: "t", Kind: sgd.Text}}}, rawRow{"t": "x"}, "Buckets"},
	} {
		if _, err := c.schema.Encode(c.row); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want an error with %q", c.row, err, c.want)
		}
	}
}

func BenchmarkPredictRaw(b *testing.B) {
	text := &sgd.Schema{Columns: []sgd.Column{{Name: "message", Kind: sgd.Text, Buckets: 1 << 18}}}
	row := rawRow{"age": "41.5", "job": "cook", "message": "Free entry in a weekly draw to win final tickets, text WIN to 87121"}
	many := &sgd.Schema{Columns: []sgd.Column{{Name: "job", Kind: sgd.Categorical}}}
	for k := range 200_000 {
		many.Columns[0].Levels = append(many.Columns[0].Levels, fmt.Sprint("job", k))
		many.Columns[0].Counts = append(many.Columns[0].Counts, 1+k%7)
	}
	for name, schema := range map[string]*sgd.Schema{"table": rawSchema, "text": text, "unseen among many": many} {
		model := &sgd.LinearModel{
			Coef: mat.NewDense(1, schema.Width(), nil), Intercept: []float64{0},
			Classes: []float64{0, 1}, Link: sgd.LogitLink, Schema: schema,
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := model.PredictRaw(row); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
