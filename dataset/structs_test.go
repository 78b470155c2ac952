package dataset_test

import (
	"database/sql"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

type address struct{ Town string }

type customer struct {
	ID uint64
	*address
	Age    *int
	Income sql.NullFloat64 `dataset:"pay"`
	Score  float32
	Since  time.Time
	Member bool
	Fee    string
	Host   netip.Addr
	Extra  any
	Tags   []string `dataset:"-"`
	secret int
}

func TestStructsReadAsTheirCSV(t *testing.T) {
	var rows []*customer
	text := "ID,Town,Age,pay,Score,Since,Member,Fee,Host,Extra\n"
	for i := range 500 {
		c := &customer{
			ID: math.MaxUint64 - uint64(i), Score: float32(i) / 4, Member: i%3 == 0, Fee: fmt.Sprintf("$%d.50", i), secret: i,
			Since: time.Date(2020, 1, i, 0, 0, 0, 0, time.UTC), Host: netip.MustParseAddr(list("fe80::1", "fe80::2")[i%2]), Extra: int8(i),
		}
		town, age, pay := "", "", ""
		if i%4 > 0 {
			town, age = list("Oslo", " Bergen")[i%2], fmt.Sprint(i)
			c.address, c.Age = &address{town}, &i
		}
		if i > 300 {
			c.Income, pay = sql.NullFloat64{Float64: float64(i) / 7, Valid: true}, fmt.Sprint(float64(i)/7)
		}
		rows = append(rows, c)
		text += fmt.Sprintf("%d,%s,%s,%s,%v,%s,%v,%s,%v,%d\n",
			c.ID, town, age, pay, c.Score, c.Since.Format(time.DateOnly), c.Member, c.Fee, c.Host, c.Extra)
	}
	for _, missing := range []dataset.Missing{dataset.FillMissing, dataset.DropMissing} {
		o := options{Target: "member", Keep: list("ID"), Missing: missing, Terms: terms(dataset.Log1p("Score"))}
		want := read(t, text, o)
		if got, err := dataset.FromStructs(rows, &o); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got.Schema, err, want.Schema)
		}
		var got []string
		for chunk, err := range dataset.StructChunks(slices.Values(rows), 64, &o) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, rowsOf(chunk)...)
		}
		if !slices.Equal(got, rowsOf(want)) {
			t.Errorf("the chunks are %.200q", got)
		}
	}
}

func TestStructErrors(t *testing.T) {
	type row struct {
		X    float64
		List []int
	}
	errorOf := func(_ any, err error) string { return fmt.Sprint(err) }
	for want, got := range map[string]string{
		"not a struct":                   errorOf(dataset.FromStructs([]int{1}, nil)),
		"no rows":                        errorOf(dataset.FromStructs([]row{}, nil)),
		`"List": it has the type []int`:  errorOf(dataset.FromStructs([]row{{}}, nil)),
		`row 2, column "X": "+Inf"`:      errorOf(dataset.FromStructs([]row{{X: 1}, {X: math.Inf(1)}}, &options{Ignore: list("List")})),
		`row 1, column "X": the value i`: errorOf(dataset.FromStructs([]*row{nil, {X: 1}}, &options{Ignore: list("List")})),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want an error with %q", got, want)
		}
	}
}

func TestTimesKeepTheirClock(t *testing.T) {
	rows := []struct{ At time.Time }{{time.Date(1970, 1, 1, 9, 0, 30, 0, time.FixedZone("", -3*60*60+30))}}
	data, err := dataset.FromStructs(rows, &dataset.Options{Terms: []dataset.Term{dataset.DatePart("At", sgd.Hour)}})
	if err != nil || named(data) != "[At hour(At)=9] 0.5 1" {
		t.Errorf("got %+v, %v", data, err)
	}
}
