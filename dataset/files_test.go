package dataset_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

type pairs = map[string]string

var zoned = options{Dates: pairs{"t": "2006-01-02 15:04 MST"}}

func named(data sgd.Data) string { return fmt.Sprint(data.Schema.Names(), " ", show(data)) }

func TestWhatPeopleHave(t *testing.T) {
	bzip2, _ := base64.StdEncoding.DecodeString(
		"QlpoOTFBWSZTWTLUDFEAABXZgAAQAAV+4CaAiCAgADFMmJkGRhE1P0mk/UZE2pTmCdQ6PbiTONFYsMASpULdkYe+ML137tP+LuSKcKEgZagYog==")
	y, drop := options{Target: "y"}, options{Target: "y", Missing: dataset.DropMissing}
	for _, c := range []struct {
		text    string
		options options
		want    string
	}{
		{"d\n1970-01-02\n1971/1/1\n\"Feb 1, 1970\"\n1969-12-31T18:00:00Z\n1970-01-01 18:00:00+06:00\n", options{}, "[d] 1; 365; 31; -0.25; 0.5"},
		{"1970-01-02,3\n1970-01-05,4\n", options{}, "[1 2] 1 3; 4 4"},
		{"x,t\n1,06:00\n2,6:00 PM\n", options{}, "[x t] 1 0.25; 2 0.75"},
		{"d\n02/01/1970\n3/2/1970 12:00\n", options{Dates: pairs{"d": "2/1/2006"}}, "[d] 1; 33.5"},
		{"d\n19700201\n", options{Dates: pairs{"D": "20060102"}}, "[d] 31"},
		{"\"height\" \"y\"\n\"1\" 2.5 3\n\"2\" 3.5 1\n", y, "[height] 3 | 2.5; 1 | 3.5"},
		{"a\ty\nBRCA1\t2.5\t3\nTP53\t3.5\t1\n", y, "[a] 3 | 2.5; 1 | 3.5"},
		{",a,y\n0,0.13,1\n1,0.1,0\n", y, "[a] 1 | 0.13; 0 | 0.1"},
		{"Soil, east field\n3\neast\nnorth m\ny\n1.5 2.5 0.31\n4.0 1.0 0.52\n", y, "[east north m] 0.31 | 1.5 2.5; 0.52 | 4 1"},
		{"# run 7\n# a b y\n1.0e+00 2.0e+00 3.0e+00\n2.0e+00 5.0e+00 4.0e+00\n", y, "[a b] 3 | 1 2; 4 | 2 5"},
		{"# a,y\n1,2\n", y, "[a] 2 | 1"},
		{"21.5   4\t\"blue van\"\n17.0   6\t\"red van\"\n30.5   4\t\"blue van\"\n", options{Target: "1"},
			"[2 3=blue van 3=red van] 21.5 | 4 1 0; 17 | 6 0 1; 30.5 | 4 1 0"},
		{"a b y\n1 2\t3\n4 5\t6\n7 8 9\n", y, "[a b] 3 | 1 2; 6 | 4 5; 9 | 7 8"},
		{"a,y\n\"$41,200.00\",£3\n-$7,£4\n\"($1,000)\",5\n", y, "[a] 3 | 41200; 4 | -7; 5 | -1000"},
		{"a\n\"$67,349\"\n$0\n", options{}, "[a] 67349; 0"},
		{"a;b\n1.250,5 €;2\u00a0000\n1.300 €;1'500\n", options{}, "[a b] 1250.5 2000; 1300 1500"},
		{"a,b\n0.5,\"1,250\"\n1,\"12,34,567\"\n", options{}, "[a b] 0.5 1250; 1 1.234567e+06"},
		{"a;y\n1.250;890\n", options{Target: "y", Decimal: ','}, "[a] 890 | 1250"},
		{"rate\n12.5%\n7 %\n19.99%\n0\n", options{}, "[rate] 0.125; 0.07; 0.1999; 0"},
		{"m\n12 kg\n17.5kg\n9\n", options{Units: pairs{"m": "kg"}}, "[m] 12; 17.5; 9"},
		{"n\n1st\n2nd\n3rd\n", options{}, "[n=1st n=2nd n=3rd] 1 0 0; 0 1 0; 0 0 1"},
		{"n\n007\n010\n", options{Numeric: list("n")}, "[n] 7; 10"},
		{"a\tg\ty\n1.5\tu\t1\n\\N\tu\t2\n2.5\t\\N\t3\n.\tv\t4\n4.5\tv\t5\n", drop, "[a g=u g=v] 1 | 1.5 1 0; 5 | 4.5 0 1"},
		{"a,g\n1,u\n-999.0,u\n3,unknown\n", options{MissingMarks: list("-999", "unknown"), Missing: dataset.FillMissing},
			"[a g=(missing) g=u] 1 0 1; 2 0 1; 3 1 0"},
		{"town\n\xc5s\n", options{Encoding: "latin1"}, "[town=Ås] 1"},
		{string(bzip2), y, "[dose age] 12 | 0.5 31; 15 | 1.5 47; 19 | 2 28; 23 | 4.25 52"},
		{"x,y\n1,Yes\n2,no\n", y, "[x] 1 | 1; 0 | 2"},
		{"f\napple\nBanana\ncherry\n", options{}, "[f=apple f=Banana f=cherry] 1 0 0; 0 1 0; 0 0 1"},
		{"d\n10\n2\n30\n", options{Categorical: list("d"), Reference: true}, "[d=10 d=30] 1 0; 0 0; 0 1"},
		{`"a" "y"` + "\n" + `"1" "5\" pipe" 1` + "\n" + `"2" "\"x\"" 2`, y, `[a="x" a=5" pipe] 1 | 0 1; 2 | 1 0`},
		{"a,b\n" + `"x\", y",1`, options{}, `[a=x", y b] 1 1`},
		{"a,b\n" + `"C:\d\","x\"", y"`, options{}, `[a=C:\d\ b=x\", y] 1 1`},
		{"a,b,y\n1,\"p, q\nr, s\",2\n", y, "[a b=p, q r, s] 2 | 1 1"},
		{"t,\n1970-01-01 06:00 UTC,\n1970-01-01 12:00 GMT,\n", zoned, "[t] 0.25; 0.5"},
		{"t,y\n1970-01-01 07:00:00 -0500 EST,1\n", y, "[t] 1 | 0.5"},
		{"a;b\n1.250 €;1\n980 €;2\n", options{Decimal: ','}, "[a b] 1250 1; 980 2"},
		{"x,x,y\n1,2,3\n", options{Ignore: list("2")}, "[x y] 1 3"},
		{"city\nNew York\nOslo\nNew York\n", options{Columns: list("city")}, "[city=New York city=Oslo] 1 0; 0 1; 1 0"},
		{"due date\n2 Jan 1970\n3 Jan 1970\n", options{Target: "due_date"}, "[] 1 |; 2 |"},
		{"name\nAnn Lee\nBo Ek\n", options{Separator: ','}, "[name=Ann Lee name=Bo Ek] 1 0; 0 1"},
		{"y\nx y\n1 2\n", y, "[x] 2 | 1"},
		{"12,50\n3,05\n", options{Decimal: ','}, "[1] 12.5; 3.05"},
		{"12,50\n3,05\n", options{Separator: ','}, "[1 2] 12 50; 3 5"},
		{"u 1,5\nv 2,25\n", options{Decimal: ','}, "[1=u 1=v 2] 1 0 1.5; 0 1 2.25"},
		{"2 Jan 1970,5\n3 Jan 1970,7\n", options{}, "[1 2] 1 5; 2 7"},
		{"12,50\n3,0\n", options{}, "[1 2] 12 50; 3 0"},
		{"p\nR$ 1.250\nR$ 980\nR$ 2.400\n", options{Units: pairs{"p": "R$"}, Decimal: ','}, "[p] 1250; 980; 2400"},
		{"1 1:5 2:6\n", options{ZeroBased: true}, "[] 1 | 0 5 6"},
	} {
		if got := named(read(t, c.text, c.options)); got != c.want {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
		checkChunks(t, write(t, c.text), 2, c.options)
	}
}

func TestWhatCouldBeMisreadIsRefused(t *testing.T) {
	for _, c := range []struct {
		text    string
		options options
		want    string
	}{
		{"floors,y\nground,890\n\"1,2\",\"1,250\"\nattic,\"2,100\"\n", options{}, `"1,250" may have decimals or thousands`},
		{"price,tags\n\"1,200\",\"3,4\"\n900,\"5,6\"\n", options{Ignore: list("tags")}, "Options.Decimal"},
		{"a;y\n2;890\n3;1.250\n", options{}, "Options.Decimal"},
		{"a\ty\n2\t890\n3\t1.250\n", options{}, "Options.Decimal"},
		{numbered("a;y", "%d;890", 500) + "3;1.250\n", options{}, `line 502, column "y": "1.250" may have`},
		{"sample,410,455\nA,0.1,0.2\nB,0.2,0.1\nA,0.3,0.3\n", options{Target: "1"}, "Options.Header"},
		{"410.5,411.5\n0.1,0.2\n0.2,0.1\n0.3,0.3\n", options{}, "Options.Header"},
		{"0,1\n0.13,-0.13\n0.1,0.25\n1.3,0.95\n", options{}, "Options.Header"},
		{"mass\n12kg\n15kg\n17.5kg\n", options{}, `Units: map[string]string{"mass": "kg"},`},
		{"mass,x\n12 kg,1\n15 kg,1\n17 kg,1\n900 g,1\n", options{}, `Ignore: []string{"mass"},`},
		{"r\n12%\n0.5\n", options{}, "lacks the %"},
		{`{"y":4,"a":1}` + "\n" + `{"y":5,"a":2}`, options{Target: "1"}, "JSON"},
		{"account\n00412\n10087\n", options{}, "leading zeros"},
		{"d\n01/02/2024\n03/04/2024\n", options{}, `"2/1/2006" or "1/2/2006"`},
		{"d\n01.02.2024\n25.04.2024\n", options{}, `Dates: map[string]string{"d": "2.1.2006"},`},
		{"d\n2024-01-02\n2024-02-03\n2024-02-30\n", options{}, `line 4, column "d": "2024-02-30" is not a date`},
		{"name age\nJohn Smith 30\nMary Jones 40\n", options{}, "has 2 columns, but this row has 3"},
		{"a,b\n1,\xe5s\n", options{}, "Options.Encoding"},
		{"a\n1\n", options{Encoding: "klingon"}, "Options.Encoding"},
		{numbered("build,x", "4.1.%d.1,1", 30), options{}, `Ignore: []string{"build"},`},
		{numbered("voucher,x\nK/7 3301,1", "488%d,1", 30), options{}, `Ignore: []string{"voucher"},`},
		{"a\n1\n-\n2\n?!\n", options{}, "Missing: dataset.FillMissing,\n\tMissingMarks: []string{\"-\", \"?!\"},"},
		{"price;lat\n1.200,5;48.137\n2,5;9.993\n", options{}, `column "lat": "48.137" may have decimals or thousands`},
		{"x,x\n1,2\n", options{Keep: list("2")}, "rename one"},
		{"x,x\n1,2\n", options{Terms: []dataset.Term{dataset.Log("2")}}, "rename one"},
		{"a;b\n1.5;48,137\n", options{}, "Options.Decimal"},
		{"a,y\n1.250 €,0\n980 €,1\n", options{}, "Options.Decimal"},
		{"t,y\n2024-03-01 10:00 UTC,1\n2024-03-01 10:00 EST,2\n", zoned, "without its offset"},
		{"t,y\n2024-03-01 10:00 GMT+3,1\n", zoned, "without its offset"},
		{"g,h,y\na,u,1\nb,\",2\na,\",3\nb,v,4\n", options{Ignore: list("h")}, "line 3: a lone quote"},
		{numbered("y,h", "%d,u", 300) + "1,\"\n2,\"\n", options{}, "line 302: a lone quote"},
		{"h y\nu 1\nu 1\nv 1\n\" 2\n\" 3\n", options{}, "line 5: a lone quote"},
		{"12,50\n3,05\n", options{}, `line 2: the comma of "3,05" may be a decimal mark`},
		{"1,5\n-0,5\n", options{}, `line 2: the comma of "-0,5" may be a decimal mark`},
		{"u 1,5\nv 2,25\n", options{Target: "-1"}, "may be a decimal mark"},
		{"street\nMain St\n12 Oak Ave\nElm St\n", options{}, "if each line is one value"},
		{"city\nNew York\nOslo\nLos Angeles\n", options{}, "if each line is one value"},
		{"name\nAnn Lee\nBo Ek\n", options{}, "if each line is one value"},
		{"address\n12 Main St\n5 Oak Ave\n", options{}, "if each line is one value"},
		{"t,y\n1,1\n0,2\n", options{Exposure: "t"}, `line 3, column "t": "0" has no logarithm`},
	} {
		_, err := dataset.Read(strings.NewReader(c.text), &c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got the error %v, want one with %q", c.text, err, c.want)
		}
	}
}

// The options to paste are all that a file needs, and never change what it means.
func TestOptionsToPaste(t *testing.T) {
	for _, c := range []struct{ text, says, paste string }{
		{"drv\n4\nf\nr\n4\nf\n4\n", "", `Categorical: []string{"drv"},`},
		{"x\n1.5\nlow\n2.5\nlow\n3.5\n", "", `Ignore: []string{"x"},`},
		{"kids\n1\nnone\n2\n1\nnone\n2\n", "", `Categorical: []string{"kids"},`},
		{"x,sign\n1,+\n-,-\n3,+\n", "Options.MissingMarks", ""},
		{"born\n01-Mar-55\n15-Jun-72\n", "00 to 68 will be 2000 to 2068", ""},
		{"m,y\n5 kg,1\n6 kg,1\n,1\n7 kg,1\n", "", `Missing: dataset.FillMissing, Units: map[string]string{"m": "kg"},`},
		{"p,y\nR$ 1.250,1\nR$ 980,0\nR$ 2.400,1\n", "set Options.Decimal", `Units: map[string]string{"p": "R$"},`},
		{"p\nR$ 1.250\nR$ 980\nR$ 2.400\n", "set Options.Decimal", `Units: map[string]string{"p": "R$"},`},
		{"g,2001,2002,2003,2004,2005,2006\na,,,,,,\nb,1,1,1,1,1,\n", `missing in 2 more: column "2004", column "2005"`,
			`Header: dataset.WithHeader, Ignore: []string{"2006"}, Missing: dataset.FillMissing,`},
		{"0,1,2\n3,1,2\n", "Options.Header", ""},
		{"x,x,z\n1,2,\n3,4,5\n", "both called", `Ignore: []string{"2"}, Missing: dataset.FillMissing,`},
	} {
		_, err := dataset.Read(strings.NewReader(c.text), nil)
		says, paste, _ := strings.Cut(fmt.Sprint(err), "these options:\n\t")
		if err == nil || !strings.Contains(says, c.says) || strings.ReplaceAll(paste, "\n\t", " ") != c.paste {
			t.Errorf("%q: got %v", c.text, err)
		}
	}
}

func TestDotOfNewRowsIsNeverGuessed(t *testing.T) {
	schema := read(t, "x;z\n1,5;1\n1.200,5;1\n", options{}).Schema
	values := map[string]float64{"12.12": 12.12, "12,125": 12.125, "1.200,5": 1200.5, "0.125": 0.125, "12125": 12125}
	for text, want := range values {
		if x, err := schema.Encode(pairs{"x": text, "z": "1"}); err != nil || x.At(0, 0) != want {
			t.Errorf("%s: got %v, %v", text, x, err)
		}
	}
	_, rawErr := schema.Encode(pairs{"x": "12.125", "z": "1"})
	_, fileErr := dataset.Read(strings.NewReader("x,z\n12.125,1\n2.375,1\n"), &options{Schema: schema})
	if strings.Count(fmt.Sprint(rawErr, fileErr), "may have decimals or thousands") != 2 {
		t.Errorf("got %v from a row, and %v from a file", rawErr, fileErr)
	}
	schema.Thousands = false // as in all schemas of v0.1.0
	if x, err := schema.Encode(pairs{"x": "12.125", "z": "1"}); err != nil || x.At(0, 0) != 12.125 {
		t.Errorf("with no thousands, got %v, %v", x, err)
	}
}

func TestReportTellsOfCellsThatSpanLines(t *testing.T) {
	data := read(t, "a,note,y\n1,u,2\n3,\"big\ntv\",7\n8,v,9\n", options{Keep: list("note")})
	if fmt.Sprint(data.Report) != "3 rows; multiline: note 1" || !slices.Equal(data.Report.Multiline["note"], []int{1}) {
		t.Errorf("got %#v", data.Report)
	}
}

// Taken for a gap, such a row would be kept as data.
func TestStrayRowIsNoMark(t *testing.T) {
	for _, text := range list("year,a\n2020,1\n2021,2\nTotal,3\n", "a,b\nm,kg\n1,2\n3,4\n") {
		if _, err := dataset.Read(strings.NewReader(text), nil); err == nil || !strings.HasSuffix(err.Error(), "remove it") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestOneErrorListsEveryColumn(t *testing.T) {
	text := numbered("ticket,x,old,spare,account,day,age", "t%[1]d,%[1]d,z,,00%[1]d,31/1/2024,40", 300) + "t,1,z,,1,1/1/2024,NA\n"
	_, err := dataset.Read(strings.NewReader(text), &options{Ignore: list("old")})
	const want = `
	Dates: map[string]string{"day": "2/1/2006"},
	Ignore: []string{"old", "ticket", "spare", "account"},
	Missing: dataset.FillMissing,`
	if err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Fatalf("got %v", err)
	}
	data := read(t, text, options{
		Dates: pairs{"day": "2/1/2006"}, Ignore: list("old", "ticket", "spare", "account"), Missing: dataset.FillMissing,
	})
	if got := data.Schema.Names(); !slices.Equal(got, list("x", "day", "age")) {
		t.Errorf("got the inputs %q", got)
	}
}

func TestNoRowToPredictIsLost(t *testing.T) {
	fill := options{Target: "y", Missing: dataset.FillMissing}
	two := read(t, "a,b,y\n1,10,no\n2,30,yes\n3,20,no\n", fill).Schema
	one, bare := read(t, "a,y\n1,3\n3,4\n", fill).Schema, read(t, "1,10,5\n3,30,6\n", options{Target: "3", Missing: dataset.FillMissing}).Schema
	for _, c := range []struct {
		text   string
		schema *sgd.Schema
		want   string
	}{
		{"a,b\n,\n10,2\n\n,\n30,5\n,\n\n", two, "2 20; 10 2; 2 20; 30 5"},
		{"a\n10\n\"\"\n\n30\n\n", one, "10; 2; 2; 30"},
		{",\n7,8\n", bare, "2 20; 7 8"},
		{"a,b,y\n5,1,\n6,2,\n", two, "NaN | 5 1; NaN | 6 2"},
		{"a,b,y\n5,1,\n6,2,yes\n7,3,NA\n", two, "NaN | 5 1; 1 | 6 2; NaN | 7 3"},
		{"nan 1:2\n", read(t, "1 1:1\n", options{}).Schema, "NaN | 2"},
	} {
		for _, missing := range []dataset.Missing{dataset.RefuseMissing, dataset.FillMissing} {
			if got := show(read(t, c.text, options{Schema: c.schema, Missing: missing})); got != c.want {
				t.Errorf("%q: got %q, want %q", c.text, got, c.want)
			}
			checkChunks(t, write(t, c.text), 3, options{Schema: c.schema, Missing: missing})
		}
	}
	strict := read(t, "a,b\n1,2\n", options{}).Schema
	if _, err := dataset.Read(strings.NewReader("a,b\n1,2\n,\n3,4\n"), &options{Schema: strict}); !strings.Contains(fmt.Sprint(err), "line 3") {
		t.Errorf("with no means, an empty row gave %v", err)
	}
}

func TestReportAndKeptColumns(t *testing.T) {
	const text = "id,g,a,y\n007,p,1,1\n008,q,,2\n009,p,3,\n010,,5,4\n"
	data := read(t, text, options{Target: "y", Keep: list("id", "g"), Categorical: list("g"), Missing: dataset.FillMissing})
	want := &sgd.Report{
		Rows: []int{0, 1, 3}, Dropped: map[string][]int{"y": {2}}, Filled: map[string][]int{"a": {1}, "g": {3}}, OwnSchema: true,
	}
	if !reflect.DeepEqual(data.Report, want) || fmt.Sprint(data.Report) != "3 rows; dropped: y 1; filled: a 1, g 1" {
		t.Errorf("got the report %#v", data.Report)
	}
	picked, err := dataset.Select(data, []int{2, 1})
	if got := fmt.Sprint(picked.Kept, picked.Report.Rows, data.Kept["id"], err); got != "map[g:[ q] id:[010 008]] [3 1] [007 008 010] <nil>" {
		t.Errorf("got %s", got)
	}
	var got []string
	for chunk, err := range dataset.ReadChunks(strings.NewReader("a,g,id\n1,p,011\n2,r,012\n"), 1, &options{Schema: data.Schema}) {
		got = append(got, fmt.Sprint(chunk.Kept["id"], chunk.Report.Rows, chunk.Report.Unseen, err))
	}
	if !slices.Equal(got, list("[011] [0] map[] <nil>", "[012] [1] map[g:[1]] <nil>")) {
		t.Errorf("got the chunks %q", got)
	}
}

func TestResultIsLimited(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		options options
	}{
		"numbers":    {strings.Repeat("0,0,0,0\n", 1e5), options{}},
		"indicators": {strings.Repeat(numbered("", "%d", 200), 10), options{Categorical: list("1"), Header: dataset.NoHeader}},
		"kept":       {strings.Repeat("0,"+strings.Repeat("x", 1000)+"\n", 2000), options{Keep: list("2")}},
		"dropped":    {"a\n1\n" + strings.Repeat("NA\n", 2e5), options{Missing: dataset.DropMissing}},
		"LIBSVM":     {strings.Repeat("0 1:1\n", 1e5), options{}},
		"index":      {"0 100000:1\n", options{}},
	} {
		read(t, gzipped(c.text), c.options)
		c.options.MaxBytes = 1 << 20
		if _, err := dataset.Read(strings.NewReader(gzipped(c.text)), &c.options); !strings.Contains(fmt.Sprint(err), "Options.MaxBytes") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := dataset.Read(strings.NewReader("1 1:1 100000000:1\n"), nil); !strings.Contains(fmt.Sprint(err), "the index 100000000") {
		t.Errorf("by default, a huge index gave %v", err)
	}
	checkChunks(t, write(t, numbered("a", "%d", 1000)), 10, options{MaxBytes: 1 << 20})
}

// A schema of v0.1.0 has its levels in the order of their bytes, and knows fewer marks for a gap.
func TestOldSchemaEncodesAsItDid(t *testing.T) {
	var schema sgd.Schema
	const saved = `{"columns":[{"name":"c","kind":"categorical","levels":["(missing)","10","2","Zoo","ant"]},` +
		`{"name":"d","kind":"categorical","levels":["2020-01-01"]}],"fill":true}`
	if err := json.Unmarshal([]byte(saved), &schema); err != nil {
		t.Fatal(err)
	}
	data := read(t, "c,d\nant,2020-01-01\n.,2021-01-01\n2,2020-01-01\n", options{Schema: &schema})
	x, err := schema.Encode(pairs{"c": "ant", "d": "2020-01-01"}, pairs{"c": ".", "d": "2021-01-01"}, pairs{"c": "2", "d": "2020-01-01"})
	if got := show(data); got != "0 0 0 0 1 1; 0 0 0 0 0 0; 0 0 1 0 0 1" || err != nil || !mat.Equal(x, data.X) {
		t.Errorf("got %s, and from Encode %s, %v", got, show(sgd.Data{X: x}), err)
	}
}

func TestExposureAndSchemaWidth(t *testing.T) {
	data := read(t, "x,t,y\n0,10,10\n1,100,200\n2,20,80\n3,50,400\n", options{Target: "y", Exposure: "t"}) // y = t·2ˣ
	model, err := sgd.Poisson{}.Fit(context.Background(), data, nil)
	if err != nil {
		t.Fatal(err)
	}
	raw, err := model.PredictRaw(pairs{"x": "2", "t": "10"})
	file, fileErr := model.PredictData(read(t, "t,x\n10,2\n", options{Schema: model.Schema}))
	if err != nil || fileErr != nil || math.Abs(raw.Value-40) > 1e-3 || file[0] != raw.Value {
		t.Errorf("got %v, %v from a row and %v, %v from a file; want 40", raw, err, file, fileErr)
	}
	data.X = mat.NewDense(4, 2, []float64{0, 0, 1, 1, 2, 4, 3, 9})
	if _, err := (sgd.Poisson{}).Fit(context.Background(), data, nil); !strings.Contains(fmt.Sprint(err), "Data.Schema has 1") {
		t.Errorf("an X wider than its schema gave %v", err)
	}
}

func TestSplitKeepsEveryClassForTraining(t *testing.T) {
	for _, rare := range list("0", "2", "9") {
		data := read(t, numbered("y,x", "1,%d", 7)+numbered("", "3,%d", 8)+rare+",0\n", options{Target: "y"})
		for seed := range uint64(50) {
			for _, share := range []float64{0.07, 0.2, 0.7} {
				train, test, err := dataset.Split(data, share, seed)
				if err != nil || !slices.Contains(train.Y, data.Y[15]) || len(test.Y) == 0 || math.Abs(float64(len(test.Y))-16*share) > 1.5 {
					t.Fatalf("a share of %v gave %v and %v, %v", share, train.Y, test.Y, err)
				}
			}
		}
	}
}
