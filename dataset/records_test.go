package dataset

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/sgd/sgd/internal/data/cell"
)

func newRecords(text string, separator byte) *records {
	return &records{lines: &lines{r: strings.NewReader(text)}, separator: separator}
}

// FuzzQuick checks the one-pass reading of a row against splitting it.
func FuzzQuick(f *testing.F) {
	for k, text := range []string{
		"1,2,3\n4, \"5\",\"6,5\"\n", "1;\"a\"\"b\";3\n1;a\"b;2;\n", " 1 \t2  \"3 4\"\n", "\"a\nb\"\t1\t2\n\"\t\t\n", `"a\",b",1`,
	} {
		f.Add(text, byte(k), byte(5))
		f.Add(text, byte(k), byte(15))
	}
	f.Fuzz(func(t *testing.T, text string, separators, flags byte) {
		separator, point := ",; \t"[separators%4], ".,"[flags>>3&1]
		slots, values, texts := make([]slot, 3), make([]float64, 3), make([][]byte, 3)
		for j := range slots {
			slots[j] = slot{int32(j), flags>>j&1 == 1}
		}
		quick, plain := newRecords(text, separator), newRecords(text, separator)
		for plain.next() == nil {
			if err := quick.next(); err != nil || quick.first != plain.first {
				t.Fatalf("at line %d, the quick reader is at line %d with %v", plain.first, quick.first, err)
			}
			cells, err := plain.cells()
			if ok := quick.quick(slots, point, values, texts); err != nil && !ok {
				return
			} else if !ok {
				continue
			} else if err != nil || len(cells) < 3 || filled(cells) > 3 {
				t.Fatalf("took the row %q, %v", cells, err)
			}
			for j, s := range slots {
				v, ok := cell.Number(cells[j], point)
				if s.numeric && (!ok || math.Float64bits(v) != math.Float64bits(values[j])) || !s.numeric && !bytes.Equal(texts[j], cells[j]) {
					t.Fatalf("read %q as %v and %q", cells, values, texts)
				}
			}
		}
	})
}

// FuzzRecords checks that whatever encoding/csv writes is read back.
func FuzzRecords(f *testing.F) {
	f.Add("a,b", "\"", "x\n\ny\"\"z")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		want := []string{"1", a, b, c}
		var text strings.Builder
		csv.NewWriter(&text).WriteAll([][]string{want, want})
		r := newRecords(text.String(), ',')
		for range 2 {
			if err := r.next(); err != nil {
				t.Fatal(err)
			}
			cells, err := r.cells()
			all := a + b + c
			if strings.ContainsAny(all, "\r\n") && (strings.Contains(all, `\"`) || strings.Contains(fmt.Sprint(err), "ditto")) {
				t.Skip("a row of several lines may look like one of R's, or like ditto marks")
			}
			if err != nil || !slices.EqualFunc(cells, want, func(got []byte, want string) bool {
				return bytes.Equal(got, cell.Trim([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(want))))
			}) {
				t.Fatalf("got %q, %v; want %q", cells, err, want)
			}
		}
		if err := r.next(); err != io.EOF {
			t.Fatalf("after the rows, got %v", err)
		}
	})
}
