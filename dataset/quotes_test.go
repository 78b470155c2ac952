package dataset_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/sgd/sgd/dataset"
)

func TestStrayQuotesSwallowNoRows(t *testing.T) {
	for _, c := range []struct{ header, row string }{
		{"x,note,y", "1.5,%s,2"},
		{"note;x;y", "%s;1,5;2"},
		{"x y note", "1 2 %s"},
		{"x,z,note,y", "NA,3,%s,2"},
		{"day,note,y", "2024-03-01,%s,$5"},
		{"cap,note,y", "flat,%s,edible"},
	} {
		for _, stray := range [][2]int{{0, 299}, {10, 250}, {260, 261}} {
			lines := list(c.header)
			for i := range 300 {
				notes := map[int]string{stray[0]: `"big`, stray[1]: `32"`}
				lines = append(lines, fmt.Sprintf(c.row, cmp.Or(notes[i], "tv")))
			}
			text := strings.Join(lines, "\n")
			if strings.Contains(c.row, "NA") {
				text += "\n1,3,tv,2"
			}
			want := fmt.Sprintf(`line %d: a stray quote in "note" seems to join the rows up to line %d`, stray[0]+2, stray[1]+2)
			o := options{Target: "y", Missing: dataset.FillMissing}
			for _, o.Ignore = range [][]string{nil, list("note")} {
				if _, err := dataset.Read(strings.NewReader(text), &o); !strings.Contains(fmt.Sprint(err), want) {
					t.Errorf("%s, quotes in rows %v, ignoring %q: got %v", c.header, stray, o.Ignore, err)
				}
			}
		}
	}
}

func TestNamedColumnMayHoldRows(t *testing.T) {
	const text = "x,note,y\n1,u,2\n3,\"big,4\n5,v,6\n7,32\",8\n"
	schema := read(t, "x,y\n1,2\n3,4\n", options{Target: "y"}).Schema
	for _, o := range []options{{Text: list("note")}, {Keep: list("note")}, {Keep: list("note"), Schema: schema}} {
		o.Target = "y"
		if got := read(t, text, o).Y; fmt.Sprint(got) != "[2 8]" {
			t.Errorf("%+v: got the targets %v", o, got)
		}
	}
}

func TestAddressesAndProseSpanLines(t *testing.T) {
	for _, note := range list("12 Main St,\nSpringfield,\nIL", "Flat 2, Rose Court, Leeds\n12, High Street, Leeds\nLS1 4AB, Yorkshire, UK",
		"Well, yes, it works\nbut, to be fair, slowly\nand, at times, not at all", "Dear Sir,\n\nIt cost 1,200, or so.\n\nYours,\nA. Buyer") {
		for _, layout := range [][2]string{{"x,note,y", "1,%s,2"}, {"note,x,y", "%s,1,2"}, {"y,note", "2,%s"}, {"x,note,y", "u,%s,v"}} {
			text := layout[0] + strings.Repeat("\n"+fmt.Sprintf(layout[1], `"`+note+`"`), 5)
			if got := read(t, text, options{Target: "y", Ignore: list("note")}).Y; len(got) != 5 {
				t.Errorf("%q: got %d rows", text, len(got))
			}
		}
	}
}
