package dataset_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/sparse"
)

type options = dataset.Options

func list(names ...string) []string { return names }

func read(t testing.TB, text string, o options) sgd.Data {
	t.Helper()
	data, err := dataset.Read(strings.NewReader(text), &o)
	if err != nil {
		t.Fatalf("reading %.200q: %v", text, err)
	}
	return data
}

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func gzipped(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	io.WriteString(w, text)
	w.Close()
	return b.String()
}

// rowsOf returns each row as text: Y if there is one, then X.
func rowsOf(data sgd.Data) (rows []string) {
	n, cols := len(data.Y), 0
	if data.X != nil {
		n, cols = data.X.Dims()
	}
	for i := range n {
		var row []string
		if data.Y != nil {
			row = append(row, fmt.Sprint(data.Y[i], " |"))
		}
		if x, ok := data.X.(*sparse.CSR); ok && cols > 100 {
			row = append(row, fmt.Sprint(x.Row(i)))
		} else {
			for j := range cols {
				row = append(row, fmt.Sprint(data.X.At(i, j)+0))
			}
		}
		rows = append(rows, strings.Join(row, " "))
	}
	return rows
}

func show(data sgd.Data) string { return strings.Join(rowsOf(data), "; ") }

const clean = "size,town,sale_price\n1.5,Old Town,200\n-2,Ås,300.25\n3000,Old Town,100\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(replace(",", "\t", "\n", "\r\n"))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":               clean,
		"gzip":                gzipped(clean),
		"semicolons":          replace(",", ";"),
		"tabs":                replace(",", "\t"),
		"bars":                replace(",", "|"),
		"aligned":             replace(",", "  \t ", "Old Town", `"Old Town"`, "\n", " \n  "),
		"decimal commas":      replace(",", ";", ".", ","),
		"quoted decimals":     replace("1.5", `"1,5"`, "300.25", `"300,25"`),
		"all quoted":          `"` + strings.TrimSuffix(replace(",", `", "`, "\n", "\"\n\""), `"`),
		"CRLF":                replace("\n", "\r\n"),
		"CR":                  replace("\n", "\r"),
		"no last line end":    strings.TrimSpace(clean),
		"byte-order mark":     "\ufeff" + clean,
		"UTF-16":              string(wide),
		"empty rows":          replace("\n", "\n\n,,\n  \n\"\",\"\",\n"),
		"stray spaces":        replace(",", " , ", "\n", "\u00a0\n", "Old ", "Old\u00a0"),
		"trailing separators": replace("\n", ",\n"),
		"title":               "Sales\n" + clean,
		"padded title":        "Sales,,\n,,\n" + clean,
		"title with commas":   "Sales, by town, 2024\n\n" + clean,
		"export details":      "Exported,2024-01-01\nRows,3\n\n" + clean,
		"comments":            "# a, b\n# c\n" + clean,
		"sep line":            "sep=;\n" + replace(",", ";"),
		"header as words":     replace("sale_price", "Sale Price"),
		"other spellings":     replace("1.5", "+15e-1", "-2", "−2.", "3000", "3E3", "Ås", "A\u030as", "Town,100", "town.,100"),
		"line break in text":  replace("Old Town", "\"Old\nTown\""),
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			data, err := dataset.Read(r, &options{Target: "sale_price"})
			if err != nil {
				t.Errorf("%s: %v", name, err)
			} else if got := fmt.Sprint(data.Schema.Names(), show(data)); got != "[size town=Old Town town=Ås]200 | 1.5 1 0; 300.25 | -2 0 1; 100 | 3000 1 0" {
				t.Errorf("%s: got %s", name, got)
			}
		}
	}
}

func TestOptions(t *testing.T) {
	const gaps = "a,b,y\n1,p,1\n,q,2\n3,NA,3\n8,r,?\n5,p,5\n"
	for _, c := range []struct {
		text    string
		options options
		want    string
	}{
		{"a,b\n1,2\n", options{}, "1 2"},
		{"1 2 3\n4 5 6\n", options{Target: "1"}, "1 | 2 3; 4 | 5 6"},
		{"1,2,b\n4,5,a\n", options{Target: "-1"}, "1 | 1 2; 0 | 4 5"},
		{"# x y\n1 2\n3 4\n", options{}, "1 2; 3 4"},
		{"My data\n\n1,2\n3,4\n", options{}, "1 2; 3 4"},
		{"x,at\n1,2020-01-01 12:30\n2,2020-01-01 12:45\n", options{Ignore: list("at")}, "1; 2"},
		{"y\n1\n2\n", options{Target: "y"}, "1 |; 2 |"},
		{"x\n1,5\n2,5\n", options{Decimal: ','}, "1.5; 2.5"},
		{"a,b,\n\"1,5\",x,\n2,5,\n", options{Columns: list("a")}, "1.5; 2"},
		{"a;b\n1,234;2\n", options{Decimal: ','}, "1.234 2"},
		{"0,1,2\n3,4,5\n", options{Header: dataset.WithHeader}, "3 4 5"},
		{"a,1\nb,2\n", options{Header: dataset.NoHeader}, "1 0 1; 0 1 2"},
		{"id,2019,2020\nu,1,2\n", options{Ignore: list("id")}, "1 2"},
		{"x,y\nm,kg\n1:2\n", options{SkipLines: 2, Separator: ':', Format: dataset.Table}, "1 2"},
		{",a\n0,5\n1,6\n", options{Ignore: list("1")}, "5; 6"},
		{"a,b,c,d\n1,oops,3,4\n5,,7,8\n", options{Target: "d", Columns: list("c", "a")}, "4 | 3 1; 8 | 7 5"},
		{"a\n2\n1.0\nNA\n1\n", options{Categorical: list("a"), Missing: dataset.FillMissing}, "0 0 1; 0 1 0; 1 0 0; 0 1 0"},
		{"a\nAa\nAA\n", options{Categorical: list("a")}, "1 0; 0 1"},
		{"a,y\nq,1\np,2\nr,3\n", options{Target: "y", Reference: true}, "1 | 1 0; 2 | 0 0; 3 | 0 1"},
		{gaps, options{Target: "y", Missing: dataset.DropMissing}, "1 | 1 1; 5 | 5 1"},
		{gaps, options{Target: "y", Missing: dataset.FillMissing}, "1 | 1 0 1 0; 2 | 3 0 0 1; 3 | 3 1 0 0; 5 | 5 0 1 0"},
		{"y,t,n\n1,a A a,2\n0,,3\n", options{Target: "y", Text: list("t"), Buckets: 1}, "1 | 1 2; 0 | 0 3"},
		{"a\t\"stray\nb\t\"one\" more\na\tlast\"\n", options{Target: "1", Text: list("2"), Buckets: 1}, "0 | 1; 1 | 1; 0 | 1"},

		{"+1 1:0.5 3:1 \n-1\n2.5\t2:-1e1 # note\n", options{}, "1 | 0.5 0 1; -1 | 0 0 0; 2.5 | 0 -10 0"},
		{"# from 0\n1 qid:7 2:2 0:1\n", options{}, "1 | 1 0 2"},
		{"1 1:nan\n2 1:3\n", options{Missing: dataset.DropMissing}, "2 | 3"},
	} {
		if got := show(read(t, c.text, c.options)); got != c.want {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
	}

	data := read(t, "x,w,o,y\n1,2,3,no\n4,5,6,yes\n", options{Target: "y", Weights: "w", Offset: "o"})
	if got := fmt.Sprint(show(data), data.Weights, data.Offset, data.Schema.Labels); got != "0 | 1; 1 | 4[2 5] [3 6] [no yes]" {
		t.Errorf("got %s", got)
	}
}

// numbered returns a header and that many rows of the format, which is given each row's number.
func numbered(header, format string, rows int) string {
	var b strings.Builder
	b.WriteString(header + "\n")
	for i := range rows {
		fmt.Fprintf(&b, format+"\n", i)
	}
	return b.String()
}

func TestErrorsNameTheCause(t *testing.T) {
	table, libsvm := read(t, clean, options{Target: "town"}).Schema, read(t, "1 1:1\n", options{}).Schema
	zipped := gzipped(numbered("a", "%d", 1000))
	for _, c := range []struct {
		text    string
		options options
		want    string
	}{
		{"", options{}, "no rows"},
		{"a,b\n", options{}, "no rows"},
		{"PK\x03\x04\x14\x00", options{}, "not text"},
		{zipped[:len(zipped)/2], options{}, "unexpected EOF"},
		{"a,b\n1,2\n3,\n", options{}, `line 3, column "b": the value is missing; set Options.Missing`},
		{"a,b\n1,\n", options{Missing: dataset.DropMissing}, `no rows are left, as each has a missing value: 1 in "b"`},
		{"a,b\n1,\n", options{Missing: dataset.FillMissing}, `column "b": it has no value`},
		{"a,b\n1,2\n3,4O\n", options{}, `line 3, column "b": "4O" is not a finite number`},
		{numbered("a", "%d", 5000) + "x\n", options{}, `line 5002, column "a": "x"`},
		{"a,b\n1,none\n2,none\n3,none\n4,5\n", options{}, `line 2, column "b": "none"`},
		{numbered("a,b", "%d,none", 300) + "1,2\n3,4\n", options{}, `column "b": most of its values are numbers, but "none"`},
		{"a,b\n1,2\n3,1e999\n", options{}, `"1e999" is not a finite`},
		{"a,b\n1,\"1,200\"\n2,\"3,400\"\n", options{}, "Options.Decimal"},
		{"a;b\n1.200;2,5\n", options{Columns: list("a")}, "Options.Decimal"},
		{"a,b\n1,$5\n2,€5\n", options{}, "the column is in $"},
		{"x\n1,5\n2,5\n", options{}, "line 1 is not as wide"},
		{"a,b\nm,kg\n1,2\n", options{}, "second row of the header"},
		{"a,b\n1,2\n3\n4,5\n", options{}, "line 3: the table has 2 columns, but this row has 1"},
		{"a b\nr1 1 2\nr2 3 4\n", options{}, "line 2: the table has 2 columns, but this row has 3"},
		{"a,b\n1,p\n2,q\n3,\"r\n4,s\n", options{}, "line 4: a field opens with a quote"},
		{"a,b\n1,\xe5s\n", options{}, "not UTF-8"},
		{"1,2x\n3,4\n", options{}, `line 1 may be a header, or data with the mistyped number "2x"`},
		{"0,1,2\n3,4,5\n", options{}, "Options.Header"},
		{"id,2019,2020\nu,1,2\n", options{}, "Options.Header"},
		{"a,b\nc,d\n", options{Target: "1"}, "Options.Header"},
		{",a\nOslo,5\n", options{}, "column 1: it has no name"},
		{"a,a\n1,2\n", options{}, `both called "a"`},
		{"a\nAa\nAA\n", options{}, `"AA" and "Aa" may be one level or two`},
		{numbered("id,x", "u%d,1", 50), options{}, `column "id": it has at least 50 different values`},
		{numbered("id,x", "u%d,1", 5000), options{}, `line 1002, column "id"`},
		{clean, options{Target: "prize"}, `in Options.Target, no column is called "prize"; the header has "size", "town", "sale_price"`},
		{clean, options{Target: "0"}, "positions run from 1 to 3"},
		{"1,2\n", options{Target: "y"}, "no header"},
		{clean, options{Target: "size", Columns: list("1")}, `use column "size" twice`},
		{clean, options{Weights: "town"}, "not a finite number"},
		{clean, options{Target: "town", Text: list("town")}, "cannot be text"},
		{clean, options{Buckets: -1}, "Options.Buckets"},
		{clean, options{Separator: '"'}, "Options.Separator"},
		{"size,town\n1,Ås\n", options{Schema: table}, `no column is called "sale_price"`},
		{"size,town,sale_price\n1,Rome,2\n", options{Schema: table}, `the label "Rome"`},
		{clean, options{Schema: table, Missing: dataset.FillMissing}, "has no means"},
		{"1 1:1\n", options{Schema: table}, "schema is of a table"},
		{"1 0:1\n", options{Schema: libsvm}, "count from 1"},
		{"1 1:1\n", options{Target: "y"}, "LIBSVM"},
		{"1 1:1\n1 2:1 2:3\n", options{}, "line 2 has feature 2 twice"},
		{"1 1:1\n1 1:1\n1 2:1 x\n", options{}, `line 3: "x" is not an index:value pair`},
		{"1 1:1\n1 1:1\n1 2:\n", options{}, `line 3, feature 2: "" is not a finite number`},
		{"1,2 1:1\n", options{}, `line 1, label: "1,2"`},
		{"1 99999999999999999999:1\n", options{}, "over the limit"},
		{strings.Repeat("1,", dataset.MaxColumns+5), options{}, "more columns than the limit"},
	} {
		_, err := dataset.Read(strings.NewReader(c.text), &c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got the error %v, want one with %q", c.text, err, c.want)
		}
	}
	if _, err := dataset.Open(filepath.Join(t.TempDir(), "absent"), nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gave %v", err)
	}
	broken := errors.New("broken")
	if _, err := dataset.Read(io.MultiReader(strings.NewReader(numbered("a", "%d", 20000)), iotest.ErrReader(broken)), nil); !errors.Is(err, broken) {
		t.Errorf("a failed read gave %v", err)
	}
}

// endless is one line that never ends.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, bytes.Repeat([]byte{'1'}, len(p))), nil
}

func TestLongLineIsRefusedAtTheLimit(t *testing.T) {
	var line endless
	if _, err := dataset.Read(&line, nil); err == nil || !strings.Contains(err.Error(), "line 1: the row is longer") {
		t.Errorf("got %v", err)
	}
	if line.read > dataset.MaxLine+1<<20 {
		t.Errorf("read %d bytes", line.read)
	}
}

func TestSchemaIsFollowed(t *testing.T) {
	const train = "n,c,y\n1,p,no\n3,q,yes\n"
	for _, c := range []struct {
		train      string
		options    options
		test, want string
	}{
		{train, options{Target: "y"}, "Y;extra;C;N\nyes;;q;0,5\nYES;;new;2\n", "1 | 0.5 0 1; 1 | 2 0.5 0.5"},
		{train, options{Target: "y"}, "c,n\np,7\n", "7 1 0"},
		{train, options{Target: "y", Reference: true}, "c,n\np,7\nq,8\nnew,9\n", "7 0; 8 1; 9 0.5"},
		{train, options{Target: "y", Missing: dataset.FillMissing}, "c,n\nq,\nNA,1\n", "2 0 1; 1 0.5 0.5"},
		{"c,y\n1,0\n2,0\n", options{Target: "y", Categorical: list("c")}, "c\n2.0\n", "0 1"},
		{"n;y\n1,5;1\n", options{Target: "y"}, "n;y\n1,250;1\n", "1 | 1.25"},
		{"9,1,p\n8,2,q\n", options{Target: "1"}, "7,3,q\n", "7 | 3 0 1"},
		{"9,1,p\n8,2,q\n", options{Target: "1"}, "3,q\n", "3 0 1"},
		{"1 1:1 3:1\n", options{}, "1 2:5\n0 3:1 4:9\n", "1 | 0 5 0; 0 | 0 0 1"},
		{"1 0:1 1:1\n", options{}, "1 1:5\n", "1 | 0 5"},
		{"1 2:1\n", options{}, "1\n", "1 | 0 0"},
	} {
		schema := read(t, c.train, c.options).Schema
		if got := show(read(t, c.test, options{Schema: schema})); got != c.want {
			t.Errorf("%q after %q: got %q, want %q", c.test, c.train, got, c.want)
		}
	}
}

func TestRowsAreEncodedAsFilesAre(t *testing.T) {
	names := list("n", "c", "code", "t")
	cells := [][]string{{"1,5", "Red", "NA", "Free entry, FREE"}, {"", "red ", "7", ""}, {"-2", "blue", "7.0", "中文 text"}, {"4", "?", "", "x"}, {"4", "red", "8", "y"}}
	text, rows := strings.Join(names, ";"), []map[string]string{}
	for _, row := range cells {
		text, rows = text+"\n"+strings.Join(row, ";"), append(rows, map[string]string{})
		for j, name := range names {
			rows[len(rows)-1][strings.ToUpper(name)] = row[j]
		}
	}
	for _, reference := range []bool{false, true} {
		data := read(t, text, options{Missing: dataset.FillMissing, Categorical: list("code"), Text: list("t"), Buckets: 50, Reference: reference})
		if x, err := data.Schema.Encode(rows...); err != nil || !mat.Equal(x, data.X) {
			t.Errorf("Encode gave %v and %s, want %s", err, show(sgd.Data{X: x}), show(data))
		}
	}
}

// Room is made from the start of a large file, whether or not the rest is like it.
func TestLargeFiles(t *testing.T) {
	const n = 30_000
	padding := strings.Repeat(" ", 20)
	for name, text := range map[string]string{
		"even":         numbered("y,a,b", "1,1%05d,2", 2*n),
		"longer rows":  numbered("y,a,b", "1,%d,2", n) + numbered("", "1,%d,2"+padding, n),
		"shorter rows": numbered("y,a,b", "1,%d,2"+padding, n) + numbered("", "1,%d,2", n),
		"levels":       numbered("y,a,b", "1,1%05d,p", n) + numbered("", "1,1%05d,p", n),
		"late levels":  numbered("y,a,b", "1,1%05d,p", n) + numbered("", "1,1%05d,q", n),
		"LIBSVM":       numbered("", "1 1:%06d 2:2", 2*n),
		"by columns":   npy("<f8", "True", fmt.Sprintf("(%d, 3)", 2*n), strings.Repeat("\x00\x00\x00\x00\x00\x00\xf0?", 6*n)),
	} {
		data := read(t, text, options{Target: "1"})
		unsized, err := dataset.Read(io.MultiReader(strings.NewReader(text)), &options{Target: "1"})
		if err != nil || len(data.Y) != 2*n || !slices.Equal(data.Y, unsized.Y) || !mat.Equal(data.X, unsized.X) {
			t.Errorf("%s: got %d rows that differ from a stream's, and %v", name, len(data.Y), err)
		}
		if data.Weights != nil || data.Offset != nil {
			t.Errorf("%s: the weights and offset are not nil", name)
		}
	}
}

// lateValues has two columns that hold only gaps at first.
var lateValues = numbered("n,pool,area", "%d,NA,", 300) + "300,good,7\n"

func TestKindWaitsForTheFirstValue(t *testing.T) {
	rows := rowsOf(read(t, lateValues, options{Missing: dataset.FillMissing}))
	if rows[0] != "0 1 0 7" || rows[300] != "300 0 1 7" {
		t.Errorf("got the rows %q and %q", rows[0], rows[300])
	}
	if got := show(read(t, lateValues, options{Missing: dataset.DropMissing})); got != "300 1 7" {
		t.Errorf("got %q", got)
	}
	checkChunks(t, write(t, lateValues), 100, options{Missing: dataset.FillMissing})
}

func TestManyLevelsAreSparse(t *testing.T) {
	data := read(t, numbered("id,x", "u%04d,2", 2000), options{Categorical: list("id")})
	x, ok := data.X.(*sparse.CSR)
	if !ok {
		t.Fatalf("X is a %T", data.X)
	}
	if got := fmt.Sprint(x.Row(1234)); got != "[1234 2000] [1 2]" {
		t.Errorf("got the row %s", got)
	}
}

// checkChunks checks that the chunks of a file add up to what Open gives, or fail as it does.
func checkChunks(t *testing.T, path string, size int, o options) {
	t.Helper()
	whole, wholeErr := dataset.Open(path, &o)
	var rows []string
	for chunk, err := range dataset.Chunks(path, size, &o) {
		if (err == nil) != (wholeErr == nil) {
			t.Fatalf("Chunks gave the error %v, and Open %v", err, wholeErr)
		} else if err != nil {
			return
		}
		if rows = append(rows, rowsOf(chunk)...); !reflect.DeepEqual(chunk.Schema, whole.Schema) {
			t.Fatalf("a chunk has the schema %+v, want %+v", chunk.Schema, whole.Schema)
		}
	}
	if !slices.Equal(rows, rowsOf(whole)) {
		t.Fatalf("the chunks are %.300q, want %.300q", rows, rowsOf(whole))
	}
}

func TestChunks(t *testing.T) {
	table := write(t, numbered("x,c,t,y", "%d,p,some \"\"words,0", 20000)+",q,\"a\nb\",2\n")
	o := options{Target: "y", Text: list("t"), Buckets: 3, Missing: dataset.FillMissing}
	checkChunks(t, table, 777, o)
	checkChunks(t, write(t, gzipped(numbered("", "1 1:%d", 1000)+"0 7:1\n")), 1, options{})

	chunks := dataset.Chunks(table, 100, &o)
	for range 2 {
		for chunk, err := range chunks {
			if err != nil || len(chunk.Y) != 100 || chunk.X.At(1, 0) != 1 || !slices.Equal(chunk.Classes, []float64{0, 2}) {
				t.Fatalf("the first chunk has %d rows, the classes %v and the error %v", len(chunk.Y), chunk.Classes, err)
			}
			break
		}
	}

	var got []string
	schema := read(t, "x,y\n1,a\n2,b\n", options{Target: "y"}).Schema
	for chunk, err := range dataset.ReadChunks(strings.NewReader("x,y\n5,b\n6,b\n7,c\n"), 2, &options{Schema: schema}) {
		got = append(got, fmt.Sprint(show(chunk), chunk.Classes, err != nil))
	}
	if !slices.Equal(got, list("1 | 5; 1 | 6[0 1] false", "[] true")) {
		t.Errorf("got %q", got)
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range []string{
		clean, "a;b\n1,5;\"x\"\"\ny\"\n", "T\n\n1 2\n3 4\n", "a\tb\n\"x\t1\ny\t2\r", "1 qid:1 3:1 2:.5 #\n-1\n", "#\nsep=;\na|b\nNA|Yes\n2|yes.\n",
		"d,m\n2024-02-29 12:00,\"$1,200.5\"\n\\N,($3)\n", "T\n2\na\nb\n1 2\n", "\"a\"\n\"1\" 5%\n", "# a b\n1/2/03 12kg\n",
		npy("<f4", "False", "(2, 1)", "\x00\x00\x80?\x00\x00\xc0\x7f"), npy(">i2", "True", "(2, 2)", "abcdefgh"),
	} {
		for flags := range 4 {
			f.Add(text, byte(37*flags))
		}
	}
	f.Add("x\n;\n\",5\"\ny", byte(67))
	f.Fuzz(func(t *testing.T, text string, flags byte) {
		o := options{Missing: dataset.Missing(flags % 3), Reference: flags&4 != 0, Header: dataset.Header(flags >> 6 % 3)}
		if flags&8 != 0 {
			o.Target = "-1"
		}
		if flags&16 != 0 {
			o.Text, o.Buckets = list("1"), 5
		} else if flags&32 != 0 {
			o.Categorical = list("1")
		}
		if flags&48 == 48 {
			o.Text, o.Keep, o.Terms = nil, list("-1"), []dataset.Term{dataset.Spline("1", 3), dataset.Interaction("1", "2")}
		}
		checkChunks(t, write(t, text), 2, o)
		if data, err := dataset.Read(strings.NewReader(text), &o); err == nil {
			dataset.Split(data, 0.5, 1)
			dataset.Read(strings.NewReader(text), &options{Schema: data.Schema})
		}
	})
}

func TestSplit(t *testing.T) {
	for _, text := range []string{numbered("y x", "0 %d", 95) + strings.Repeat("1 -1\n", 5), numbered("", "0 1:%d", 95) + strings.Repeat("1 1:-1\n", 5)} {
		data := read(t, text, options{Target: "1"})
		data.Weights = mat.Col(nil, 0, data.X)
		splits := map[string]bool{}
		for seed := range uint64(10) {
			train, test, err := dataset.Split(data, 0.2, seed)
			if err != nil {
				t.Fatal(err)
			}
			splits[show(test)] = true
			if len(test.Y) != 20 || slices.Index(test.Y, 1) != 19 || !slices.Equal(test.Weights, mat.Col(nil, 0, test.X)) || test.Schema != data.Schema {
				t.Errorf("held out %s with the weights %v", show(test), test.Weights)
			}
			if both := append(rowsOf(train), rowsOf(test)...); !slices.Equal(slices.Sorted(slices.Values(both)), slices.Sorted(slices.Values(rowsOf(data)))) {
				t.Errorf("the parts hold %q", both)
			}
		}
		if len(splits) != 10 {
			t.Errorf("ten seeds gave %d splits", len(splits))
		}
		for _, share := range []float64{0, 0.001, 1, 20, math.NaN()} {
			if _, _, err := dataset.Split(data, share, 0); err == nil {
				t.Errorf("a share of %v gave no error", share)
			}
		}
		if picked, err := dataset.Select(data, []int{99, 3, 3}); err != nil || show(picked) != "1 | -1; 0 | 3; 0 | 3" {
			t.Errorf("Select gave %s, %v", show(picked), err)
		}
		if _, err := dataset.Select(data, []int{100}); err == nil {
			t.Error("row 100 of 100 gave no error")
		}
	}
}

func TestSeveralTextColumnsReadAsTheyEncode(t *testing.T) {
	var rows []map[string]string
	text := "a,x,b\n"
	for i := range 2000 {
		a, b := strings.Repeat(fmt.Sprintf("w%d ", i), i%3), fmt.Sprintf("p%d q%d r", i%7, i)
		rows = append(rows, map[string]string{"a": a, "x": fmt.Sprint(i), "b": b})
		text += fmt.Sprintf("%s,%d,%s\n", a, i, b)
	}
	data, err := dataset.Read(strings.NewReader(text), &options{Text: list("b", "a"), Buckets: 16})
	if err != nil {
		t.Fatal(err)
	}
	if want, err := data.Schema.Encode(rows...); err != nil || !mat.Equal(data.X, want) {
		t.Errorf("the file and its rows are encoded differently (%v)", err)
	}
}
