package dataset_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

// towns has 49 rows each of a and b, and 2 of z, whose effect is far from theirs.
func towns() string {
	text := "town,x,y\n"
	for i := range 100 {
		town := min(i/49, 2)
		text += fmt.Sprintf("%c,%d,%d\n", "abz"[town], i%7, []int{10, 12, 1000}[town]+(1+town)*(i%7))
	}
	return text
}

func TestUnseenLevelHasTheMeanEffect(t *testing.T) {
	const want = 0.49*(10+3) + 0.49*(12+6) + 0.02*(1000+9) // at an x of 3
	for _, reference := range []bool{false, true} {
		o := options{Target: "y", Reference: reference, Terms: terms(dataset.Interaction("town", "x"))}
		for name, text := range map[string]string{"absent": towns(), "held out": towns() + "new,3,0\n"} {
			train := read(t, text, o)
			var test sgd.Data
			if name == "held out" {
				var err error
				if train, test, err = dataset.HoldOut(train, []int{100}); err != nil {
					t.Fatal(err)
				}
			}
			model, err := sgd.LeastSquares{}.Fit(t.Context(), train, nil)
			if err != nil {
				t.Fatal(err)
			}
			for _, data := range []sgd.Data{read(t, "town,x\nnew,3\n", options{Schema: model.Schema}), test} {
				if data.X == nil {
					continue
				}
				got, err := model.Predict(data.X)
				if err != nil || math.Abs(got[0]-want) > 1e-6 || len(data.Report.Unseen["town"]) != 1 {
					t.Errorf("%s, reference %v: got %v, %v, with %v; want %v", name, reference, got, err, data.Report, want)
				}
			}
			p, err := model.PredictRaw(pairs{"town": "new", "x": "3"})
			if err != nil || math.Abs(p.Value-want) > 1e-6 || !slices.Equal(p.Unseen, list("town")) {
				t.Errorf("%s, reference %v: PredictRaw gave %+v, %v; want %v", name, reference, p, err, want)
			}
		}
	}
}

func TestUnseenLevelInASpatialTrend(t *testing.T) {
	text := "east,north,soil,y\n"
	for i := range 60 {
		text += fmt.Sprintf("%d,%d,%c,%v\n", i%8, i/8, "aaab"[i%7%4], math.Sin(float64(i))+float64(i%7%4/3*100))
	}
	data := read(t, text, options{Target: "y", Reference: true})
	model, err := sgd.Geostat{Coordinates: list("east", "north")}.Fit(t.Context(), nil, data, nil)
	if err != nil {
		t.Fatal(err)
	}
	mean, _, err := model.PredictData(read(t, "east,north,soil\n3.5,2,a\n3.5,2,b\n3.5,2,c\n", options{Schema: model.Schema}))
	if err != nil || math.Abs(mean[2]-(51*mean[0]+9*mean[1])/60) > 1e-6 {
		t.Errorf("got %v, %v", mean, err)
	}
}

// shops has 300 shops with skewed effects and slopes, and those rows of the first beyond the three that each has.
// It also returns their mean at an x of 2.
func shops(extra int) (text string, mean float64) {
	text = "shop,x,y\n"
	for i := range 900 + extra {
		shop := max(i-extra, 0) / 3
		effect, slope := math.Exp(5*math.Sin(float64(shop))), float64(shop%11)
		text += fmt.Sprintf("s%d,%d,%v\n", shop, i%3, effect+slope*float64(i%3))
		mean += (effect + 2*slope) / float64(900+extra)
	}
	return text, mean
}

func TestUnseenAmongManyLevelsHasTheMeanEffect(t *testing.T) {
	for _, extra := range []int{0, 600} {
		text, want := shops(extra)
		for _, o := range []options{
			{Terms: terms(dataset.Interaction("shop", "x"))},
			{Terms: terms(dataset.Interaction("x", "shop")), Reference: true},
		} {
			o.Target = "y"
			model := sgdtest.Must(sgd.LeastSquares{}.Fit(t.Context(), read(t, text, o), nil))(t)
			test := read(t, "shop,x\nnew,2\ns0,2\nnewer,2\n", options{Schema: model.Schema})
			rows := sgdtest.Must(model.Predict(test.X))(t)
			raw := sgdtest.Must(model.PredictRaw(pairs{"shop": "new", "x": "2"}))(t)
			got := append(rows, raw.Value, sgdtest.Must(model.PredictRow(mat.Row(nil, 0, test.X)))(t))
			if !floats.EqualApprox(got, []float64{want, 1, want, want, want}, 1e-4) {
				t.Errorf("%d extra rows, reference %v: got %v, want %v", extra, o.Reference, got, want)
			}
			if columns, _ := test.X.(*sparse.CSR).Row(0); len(columns) > 100 {
				t.Errorf("the row has %d values", len(columns))
			}
		}
	}
}

// The coefficient of levels j and k together is jk, and one level has nearly all rows.
func TestUnseenInBothFactorsOfAProduct(t *testing.T) {
	const n = 300
	c := sgd.Column{Kind: sgd.Categorical, Counts: slices.Repeat([]int{1}, n)}
	c.Counts[1] = 100_000
	coef := make([]float64, 2*n, 2*n+n*n)
	for j := range n {
		c.Levels = append(c.Levels, fmt.Sprint(j))
		for k := range n {
			coef = append(coef, float64(j*k))
		}
	}
	schema := &sgd.Schema{Columns: []sgd.Column{c, c, {Kind: sgd.Interaction, Of: []int{0, 1}, Levels: make([]string, n*n)}}}
	schema.Columns[0].Name, schema.Columns[1].Name = "a", "b"
	model := &sgd.LinearModel{Coef: mat.NewDense(1, len(coef), coef), Intercept: []float64{0}, Schema: schema}
	const mean = (n*(n-1)/2 + 99_999.0) / (n + 99_999)
	x := sgdtest.Must(schema.Encode(pairs{"a": "new", "b": "new"}, pairs{"a": "new", "b": "7"}, pairs{"a": "1", "b": "new"},
		pairs{"a": "1", "b": "1"}))(t)
	if got := sgdtest.Must(model.Predict(x))(t); !floats.EqualApprox(got, []float64{mean * mean, 7 * mean, mean, 1}, 1e-9) {
		t.Errorf("got %v, for the mean level %v", got, mean)
	}
}

func TestUnseenAmongManyLevelsIgnoresTheReference(t *testing.T) {
	text, _ := shops(0)
	indicators := func(reference bool) map[string]float64 {
		schema := read(t, text, options{Target: "y", Reference: reference}).Schema
		x, named := sgdtest.Must(schema.Encode(pairs{"shop": "new", "x": "0"}))(t), map[string]float64{}
		for j, name := range schema.Names() {
			if v := x.At(0, j); v != 0 && name != "shop=s0" {
				named[name] = v
			}
		}
		return named
	}
	if with, without := indicators(true), indicators(false); len(with) == 0 || !maps.Equal(with, without) {
		t.Errorf("got %v with a reference, and %v without", with, without)
	}
}

func TestUnseenAmongManyLevelsInASpatialTrend(t *testing.T) {
	const levels = 260
	text, all := "east,north,soil,y\n", "east,north,soil\n3.5,2,new\n"
	for i := range 2 * levels {
		text += fmt.Sprintf("%d,%d,s%d,%v\n", i%23, i/23, i/2, math.Exp(5*math.Sin(float64(i/2)))+math.Cos(float64(i)))
		all += fmt.Sprintf("3.5,2,s%d\n", i/2)
	}
	g := sgd.Geostat{Coordinates: list("east", "north"), Covariance: covariance.Exponential{Variance: 1, Range: 3}, Nugget: new(0.1)}
	model := sgdtest.Must(g.Fit(t.Context(), nil, read(t, text, options{Target: "y", Reference: true}), nil))(t)
	mean, _, err := model.PredictData(read(t, all, options{Schema: model.Schema}))
	if err != nil || math.Abs(mean[0]-stat.Mean(mean[1:], nil)) > 1e-6 {
		t.Fatalf("got %.5g, %v", mean, err)
	}

	g.Coordinates = nil // and so the sites are given apart
	model = sgdtest.Must(g.Fit(t.Context(), model.Sites, read(t, text, options{Target: "y", Reference: true, Columns: list("soil")}), nil))(t)
	apart, _, err := model.Predict(mat.NewDense(1, 2, []float64{3.5, 2}), sgdtest.Must(model.Schema.Encode(pairs{"soil": "new"}))(t))
	if err != nil || math.Abs(apart[0]-mean[0]) > 1e-6 {
		t.Errorf("got %v, %v; want %v", apart, err, mean[0])
	}
}

func TestCountsOfPooledLevels(t *testing.T) {
	o := options{Terms: terms(dataset.Pool("g", 2)), Reference: true}
	c := read(t, "g,y\na,1\na,1\nb,1\nb,1\nb,1\nc,1\nd,1\ne,1\nf,1\n", o).Schema.Columns[0]
	if got := fmt.Sprint(c.Levels, c.Counts); got != "[b (other)] [3 4 2]" {
		t.Errorf("got %s", got)
	}
}
