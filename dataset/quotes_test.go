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
			for _, o := range []options{{}, {Ignore: list("note")}, {Keep: list("note")}, {Text: list("note")}} {
				o.Target, o.Missing = "y", dataset.FillMissing
				if _, err := dataset.Read(strings.NewReader(text), &o); !strings.Contains(fmt.Sprint(err), want) {
					t.Errorf("%s, quotes in rows %v, %+v: got %v", c.header, stray, o, err)
				}
			}
		}
	}
}

func TestStrayQuotesAmongFewClues(t *testing.T) {
	schema := read(t, "note,y\nu,1\nv,2\n", options{Target: "y", Text: list("note")}).Schema
	for text, o := range map[string]options{
		"note,y\nu, 1\n\"big, 2\n" + strings.Repeat("v, 3\n", 20) + "32\",10\n": {Target: "y", Keep: list("note")},
		"id,note\nk1,u\nk2,\"big\nk3,v\nk4,32\"\n":                              {Schema: schema},
		"note,id\nu,1\n\"big,2\nv,3\n32\",4\n":                                  {Schema: schema, Keep: list("id")},
		"y,note\nc,u\na,\"big\n" + strings.Repeat("b,v\na,v\n", 5) + "b,32\"\n": {Target: "y", Text: list("note")},
	} {
		if _, err := dataset.Read(strings.NewReader(text), &o); !strings.Contains(fmt.Sprint(err), "line 3: a stray quote") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestTrustedQuotesMayHoldRows(t *testing.T) {
	const text = "x,note,y\n1,u,2\n3,\"big,4\n5,v,6\n7,32\",8\n"
	schema := read(t, "x,y\n1,2\n3,4\n", options{Target: "y"}).Schema
	for _, o := range []options{{}, {Text: list("note")}, {Keep: list("note"), Schema: schema}} {
		o.Target, o.TrustQuotes = "y", true
		if got := read(t, text, o).Y; fmt.Sprint(got) != "[2 8]" {
			t.Errorf("%+v: got the targets %v", o, got)
		}
	}
}

func TestAddressesAndProseSpanLines(t *testing.T) {
	for _, note := range list("12 Main St,\nSpringfield,\nIL", "Flat 2, Rose Court, Leeds\n12, High Street, Leeds\nLS1 4AB, Yorkshire, UK",
		"Well, yes, it works\nbut, to be fair, slowly\nand, at times, not at all", "Dear Sir,\n\nIt cost 1,200, or so.\n\nYours,\nA. Buyer",
		"May 5, 2020\nThanks", "by May 5, 2020,\nor later", "* salt,\n\n* oil,", "Steps\n1, open it\n2, shut it") {
		for _, layout := range [][2]string{{"x,note,y", "1,%s,2"}, {"note,x,y", "%s,1,2"}, {"y,note", "2,%s"}, {"note,y", "%s,2"},
			{"x,note,y", "u,%s,v"}} {
			text := layout[0] + strings.Repeat("\n"+fmt.Sprintf(layout[1], `"`+note+`"`), 5)
			for _, o := range []options{{Target: "y", Ignore: list("note")}, {Target: "y", Text: list("note")}} {
				if got := read(t, text, o).Y; len(got) != 5 {
					t.Errorf("%q: got %d rows", text, len(got))
				}
			}
		}
	}
}

func TestStrayQuotesAmongCellsOfSeveralLines(t *testing.T) {
	letters := "note,y\n" + strings.Repeat("\"Dear Sir\nThanks\",1\n", 20)
	for _, between := range []int{0, 3, 20} {
		stray := letters + "\"big,2\n" + strings.Repeat("tv,3\n", between) + "32\",4\n"
		_, err := dataset.Read(strings.NewReader(stray), &options{Target: "y", Text: list("note")})
		if !strings.Contains(fmt.Sprint(err), "line 42: a stray quote") {
			t.Errorf("%d rows between: got %v", between, err)
		}
	}
}
