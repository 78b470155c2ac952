package dataset_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

func terms(list ...dataset.Term) []dataset.Term { return list }

func TestTerms(t *testing.T) {
	for _, c := range []struct {
		text    string
		options options
		want    string
	}{
		{"a,b\n1,0\n", options{Terms: terms(dataset.Log("a"), dataset.Log1p("b"))}, "[log(a) log1p(b)] 0 0"},
		{"x,g\n2,p\n3,q\n5,r\n", options{Terms: terms(dataset.ReferenceLevel("g", "q"), dataset.Interaction("x", "g"))},
			"[x g=p g=r x:g=p x:g=r] 2 1 0 2 0; 3 0 0 0 0; 5 0 1 0 5"},
		{"a,b\np,u\nq,u\np,v\n", options{Terms: terms(dataset.Interaction("a", "b"))},
			"[a=p a=q b=u b=v a=p:b=u a=p:b=v a=q:b=u a=q:b=v] 1 0 1 0 1 0 0 0; 0 1 1 0 0 0 1 0; 1 0 0 1 0 1 0 0"},
		{"g\n7\n7\n8\n9\n", options{Terms: terms(dataset.Pool("g", 2))}, "[g=7 g=(other)] 1 0; 1 0; 0 1; 0 1"},
		{"a\n1\nNA\n3\n", options{Missing: dataset.FillMissing, Terms: terms(dataset.MissingIndicator("a"))}, "[a missing(a)] 1 0; 2 1; 3 0"},
		{"d\n2024-10-06T23:30:00-05:00\n2023-02-06\n", options{Ignore: list("d"), Reference: true, Terms: terms(
			dataset.DatePart("d", sgd.Year), dataset.DatePart("d", sgd.Month), dataset.DatePart("d", sgd.Weekday), dataset.DatePart("d", sgd.Hour),
		)}, "[year(d)=2024 month(d)=10 weekday(d)=7 hour(d)=23] 1 1 1 1; 0 0 0 0"},
	} {
		if got := named(read(t, c.text, c.options)); got != c.want {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
	}
	for want, term := range map[string]dataset.Term{
		"has no logarithm": dataset.Log("x"), "not a finite number": dataset.Log("g"), "from 2 to 20": dataset.Spline("x", 1),
		"two inputs": dataset.Interaction("x"), "not an input": dataset.Log("y"), "no column": dataset.Pool("z", 2),
		"FillMissing": dataset.MissingIndicator("x"), "not among": dataset.ReferenceLevel("g", "z"), "two inputs or more": {},
		"not a date": dataset.DatePart("g", sgd.Month), "no part": dataset.DatePart("g", sgd.Log),
	} {
		_, err := dataset.Read(strings.NewReader("x,g,y\n0,p,1\n"), &options{Target: "y", Terms: terms(term)})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// The wanted values are those of R's lm(y ~ ns(x, 4)).
func TestSplineIsRs(t *testing.T) {
	text := "x,y\n"
	for i := range 30 {
		x := math.Pow(float64(i), 1.5)
		text += fmt.Sprintln(x, ",", float64(i%7)+x/10)
	}
	model, err := sgd.LeastSquares{}.Fit(context.Background(), read(t, text, options{Target: "y", Terms: terms(dataset.Spline("x", 4))}), nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := model.PredictData(read(t, "x\n-10\n3\n50\n120\n200\n", options{Schema: model.Schema}))
	if want := []float64{-0.1624081196, 2.328399266, 7.895174848, 15.20028929, 20.44581603}; err != nil || !floats.EqualApprox(got, want, 1e-6) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

// policies returns the header and the rows of a table with some of everything.
func policies(n int) (names []string, rows [][]string) {
	r := rand.New(rand.NewPCG(1, 2))
	orGap := func(text string) string { return list(text, text, text, text, "", "-1")[r.IntN(6)] }
	for i := range n {
		rows = append(rows, list(fmt.Sprintf("%06d", i), orGap(fmt.Sprintf("%d.%03d,00 €", 1+r.IntN(90), r.IntN(1000))),
			orGap(fmt.Sprintf("%d,5", r.IntN(60))), orGap(list("Z\u00fcrich", "Zu\u0308rich", "Bern", fmt.Sprint("village", i))[r.IntN(4)]),
			orGap(fmt.Sprintf("%d.%d.2024", 1+r.IntN(28), 1+r.IntN(3))), list("caf\u00e9", "cafe\u0301 noir")[r.IntN(2)], fmt.Sprint(r.IntN(9))))
	}
	return list("id", "income", "age", "town", "day", "note", "y"), rows
}

func semicolons(names []string, rows [][]string) string {
	lines := list(strings.Join(names, ";"))
	for _, row := range rows {
		lines = append(lines, strings.Join(row, ";"))
	}
	return strings.Join(lines, "\n")
}

func policyOptions(sparse bool) options {
	o := options{
		Target: "y", Keep: list("id"), Missing: dataset.FillMissing, MissingMarks: list("-1"), Dates: pairs{"day": "2.1.2006"},
		Terms: terms(dataset.Log("income"), dataset.MissingIndicator("income"), dataset.Spline("age", 3), dataset.Pool("town", 5),
			dataset.DatePart("day", sgd.Month), dataset.Interaction("income", "age", "town"), dataset.Interaction("month(day)", "income")),
	}
	if sparse {
		o.Text, o.Buckets = list("note"), 7
	}
	return o
}

func TestTermsAreTheSameEveryWay(t *testing.T) {
	names, rows := policies(300)
	text := semicolons(names, rows)
	var raw []pairs
	for _, row := range rows {
		raw = append(raw, pairs{})
		for j, name := range names {
			raw[len(raw)-1][name] = row[j]
		}
	}
	for _, sparse := range []bool{false, true} {
		o := policyOptions(sparse)
		data, path := read(t, text, o), filepath.Join(t.TempDir(), "model")
		checkChunks(t, write(t, text), 70, o)
		model := &sgd.LinearModel{Coef: mat.NewDense(1, data.Schema.Width(), nil), Intercept: []float64{0}, Schema: data.Schema}
		if err := store.Save(path, model); err != nil {
			t.Fatal(err)
		}
		loaded, err := store.Load[*sgd.LinearModel](path)
		if err != nil {
			t.Fatal(err)
		}
		if x, err := loaded.Schema.Encode(raw...); err != nil || !mat.Equal(x, data.X) {
			t.Errorf("raw rows are encoded otherwise than the file (%v)", err)
		}
		if again := read(t, text, options{Schema: loaded.Schema}); !mat.Equal(again.X, data.X) || !reflect.DeepEqual(again.Kept, data.Kept) {
			t.Error("the file is encoded otherwise by its saved schema")
		}
	}
}

func TestMeansComeFromTheTrainingRows(t *testing.T) {
	names, rows := policies(300)
	for _, sparse := range []bool{false, true} {
		data := read(t, semicolons(names, rows), policyOptions(sparse))
		before := show(data)
		train, test, err := dataset.Split(data, 0.3, 1)
		if err != nil || show(data) != before {
			t.Fatalf("Split changed the data, or gave %v", err)
		}
		for k, part := range []sgd.Data{train, test} {
			var own [][]string
			for _, i := range part.Report.Rows {
				own = append(own, rows[i])
			}
			text := semicolons(names, own)
			if want := read(t, text, options{Schema: train.Schema}); !mat.Equal(part.X, want.X) || !reflect.DeepEqual(part.Kept, want.Kept) {
				t.Errorf("part %d is not as the training schema encodes it", k)
			}
			for j, c := range read(t, text, policyOptions(sparse)).Schema.Columns {
				if k == 0 && math.Abs(c.Mean-test.Schema.Columns[j].Mean) > 1e-9 {
					t.Errorf("%s has the mean %v, want %v", c.Term(), test.Schema.Columns[j].Mean, c.Mean)
				}
			}
		}
		if part, _, err := dataset.HoldOut(test, []int{0}); err != nil || part.Schema != train.Schema {
			t.Errorf("test rows got means of their own, or %v", err)
		}
	}
}

func TestKnotsOfManyRows(t *testing.T) {
	text, o := numbered("x", "%d", 100_001), options{Terms: terms(dataset.Spline("x", 4))}
	knots := read(t, text, o).Schema.Columns[0].Knots
	if len(knots) != 5 || floats.Distance(knots, []float64{0, 25e3, 50e3, 75e3, 100e3}, math.Inf(1)) > 1000 {
		t.Errorf("got the knots %v", knots)
	}
	sgdtest.Ranks(3, func(rank *sgdtest.Rank) {
		o := o
		o.Cluster = rank
		if shard, err := dataset.Read(strings.NewReader(text), &o); err != nil || !slices.Equal(shard.Schema.Columns[0].Knots, knots) {
			t.Errorf("rank %d got %+v, %v", rank.Rank(), shard.Schema, err)
		}
	})
}
