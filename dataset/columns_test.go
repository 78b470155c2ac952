package dataset_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

// An outcome is a part of the names and the report that a file gives, or of its error.
type outcome struct {
	text string
	o    options
	want string
}

func checkOutcomes(t *testing.T, cases []outcome) {
	t.Helper()
	for _, c := range cases {
		data, err := dataset.Read(strings.NewReader(c.text), &c.o)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%v %v", data.Schema.Names(), data.Report)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.60q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func TestNAAmongCodesIsAGap(t *testing.T) {
	const codes = "a\n2\nNA\n1\n"
	late, a := "a\n"+strings.Repeat("NA\n", 300), list("a")
	saved := &sgd.Schema{Columns: []sgd.Column{{Name: "a", Kind: sgd.Categorical, Levels: list("1", "2", "NA")}}}
	checkOutcomes(t, []outcome{
		{codes, options{Categorical: a}, `line 3, column "a": the value is missing`},
		{codes, options{Categorical: a, Missing: dataset.DropMissing}, "[a=1 a=2] 2 rows; dropped: a 1"},
		{codes, options{Categorical: a, Missing: dataset.FillMissing}, "[a=(missing) a=1 a=2] 3 rows; filled: a 1"},
		{codes, options{Schema: saved, Missing: dataset.DropMissing}, "[a=1 a=2 a=NA] 3 rows"},
		{"a\nZA\nNA\n1\n", options{Categorical: a}, "[a=1 a=NA a=ZA] 3 rows"},
		{late + "ZA\n", options{Categorical: a}, "[a=NA a=ZA] 301 rows"},
		{late + "1\n", options{Categorical: a}, `but for "NA", which looks like a gap`},
		{late + "null\n1\n", options{Categorical: a}, "\tMissing: dataset.FillMissing,\n\t" + `MissingMarks: []string{"NA", "null"},`},
		{late + "1\n", options{Categorical: a, Missing: dataset.FillMissing}, "options:\n\t" + `MissingMarks: []string{"NA"},`},
		{late + "1\n", options{Categorical: a, MissingMarks: list("NA"), Missing: dataset.FillMissing}, "[a=(missing) a=1] 301 rows"},
		{late + "1\n", options{Categorical: a, MissingMarks: list("NA"), Missing: dataset.DropMissing}, "[a=1] 1 row"},
	})
}

func TestRowNumbersAreNoInput(t *testing.T) {
	const rows, twice = "\n1,5,7\n2,3,9\n", "\n0,1,5,7\n1,2,3,9\n"
	saved := &sgd.Schema{Columns: []sgd.Column{{Name: "Unnamed: 0"}, {Name: "a"}}}
	checkOutcomes(t, []outcome{
		{"Unnamed: 0,a,b" + rows, options{}, "[a b]"},
		{"...1,a,b" + rows, options{}, "[a b]"},
		{",Unnamed: 0,a,b" + twice, options{}, "[a b]"},
		{"Unnamed: 0.1,Unnamed: 0,a,b" + twice, options{}, "[a b]"},
		{"Unnamed: 0,a,b" + rows, options{Numeric: list("Unnamed: 0")}, "[Unnamed: 0 a b]"},
		{"Unnamed: 0,a,b" + rows, options{Schema: saved}, "[Unnamed: 0 a]"},
		{"Unnamed: 0,a\nFiat,1\nFord,2\n", options{}, "no name in the header"},
		{`"X","a","b"` + rows, options{}, "like the row numbers"},
		{`"","X","a","b"` + twice, options{}, "like the row numbers"},
		{`"X","a","b"` + rows, options{Numeric: list("X")}, "[X a b]"},
		{`"X","a","b"` + rows + "4,1,1\n", options{}, "[X a b]"},
		{"X,a,b" + rows, options{}, "[X a b]"},
	})
}

func TestANewFileNeedsOnlyTheKeptColumnsThatItsReadNames(t *testing.T) {
	schema := read(t, "id,a\nu,1\nv,2\n", options{Keep: list("id")}).Schema
	checkOutcomes(t, []outcome{
		{"a,b\n1,2\n", options{Schema: schema}, "[a] 1 row"},
		{"a,b\n1,2\n", options{Schema: schema, Keep: list("id")}, `in Options.Keep, no column is called "id"`},
	})
	if kept := read(t, "a,id\n1,w\n", options{Schema: schema, Keep: list("id")}).Kept; !slices.Equal(kept["id"], list("w")) {
		t.Errorf("kept %v", kept)
	}
}

func TestCopyGivesATrendInTheCoordinates(t *testing.T) {
	r, text := rand.New(rand.NewPCG(1, 2)), "east,north,y\nNA,1,1\n"
	sites, y := mat.NewDense(60, 2, nil), make([]float64, 60)
	for i := range y {
		east, north := r.Float64(), r.Float64()
		sites.SetRow(i, []float64{east, north})
		y[i] = 9*east - 5*north + math.Sin(9*east*north) + r.NormFloat64()/10
		text += fmt.Sprintf("%v,%v,%v\n", east, north, y[i])
	}
	fit := func(list ...dataset.Term) (*sgd.GeostatModel, error) {
		data := read(t, text, options{Target: "y", Missing: dataset.DropMissing, Terms: list})
		if got := data.Report.String(); got != "60 rows; dropped: east 1" {
			t.Errorf("the report is %s", got)
		}
		return sgd.Geostat{Coordinates: []string{"east", "north"}}.Fit(t.Context(), nil, data, nil)
	}
	want, err := sgd.Geostat{}.Fit(t.Context(), sites, sgd.Data{X: sites, Y: y}, nil)
	if err != nil {
		t.Fatal(err)
	}
	model, err := fit(dataset.Copy("east"), dataset.Copy("north"))
	if err != nil || !floats.EqualApprox(model.Beta, want.Beta, 1e-9) || !strings.Contains(model.String(), "Beta[2] north") {
		t.Fatalf("got %v and %v, want %v", model, err, want)
	}
	far := mat.NewDense(1, 2, []float64{3, 4})
	mean, _, _ := want.Predict(far, far)
	if p, err := model.PredictRaw(map[string]string{"east": "3", "north": "4"}); err != nil || math.Abs(p.Value-mean[0]) > 1e-6 {
		t.Errorf("predicted %v and %v, want %v", p, err, mean)
	}
	if _, err := fit(dataset.Spline("north", 2)); err == nil || !strings.Contains(err.Error(), `put dataset.Copy("north") before`) {
		t.Errorf("a spline of a coordinate gave %v", err)
	}
	curved, err := fit(dataset.Copy("north"), dataset.Spline("north", 2))
	if err != nil || len(curved.Beta) != 3 || !mat.Equal(curved.Sites, sites) {
		t.Errorf("a spline after a copy gave %v and %v", curved, err)
	}
}
