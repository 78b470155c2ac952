package dataset_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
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

func TestUnseenAmongManyLevelsStaysSparse(t *testing.T) {
	var text strings.Builder
	text.WriteString("shop,y\n")
	for i := range 6000 {
		shop := max(i/2, 1500) // half of the rows have the first
		fmt.Fprintf(&text, "s%d,%d\n", shop, shop)
	}
	data := read(t, text.String(), options{Target: "y", Categorical: list("shop")})
	model, err := sgd.LeastSquares{}.Fit(t.Context(), data, nil)
	if err != nil {
		t.Fatal(err)
	}
	test := read(t, "shop\nnew\n", options{Schema: model.Schema})
	got, err := model.PredictData(test)
	columns, _ := test.X.(*sparse.CSR).Row(0)
	if want := stat.Mean(data.Y, nil); err != nil || math.Abs(got[0]-want) > 2 || len(columns) > 32 {
		t.Errorf("got %v, %v, from %d values; want %v", got, err, len(columns), want)
	}
}

func TestCountsOfPooledLevels(t *testing.T) {
	o := options{Terms: terms(dataset.Pool("g", 2)), Reference: true}
	c := read(t, "g,y\na,1\na,1\nb,1\nb,1\nb,1\nc,1\nd,1\ne,1\nf,1\n", o).Schema.Columns[0]
	if got := fmt.Sprint(c.Levels, c.Counts); got != "[b (other)] [3 4 2]" {
		t.Errorf("got %s", got)
	}
}
