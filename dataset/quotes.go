package dataset

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/sgd/sgd/internal/data/cell"
)

// checkLineBreaks reports the row's cells of several lines. It refuses one that two stray quotes
// seem to have made of whole rows.
func (t *table) checkLineBreaks() error {
	for j, text := range t.texts {
		if bytes.IndexByte(text, '\n') < 0 {
			continue
		}
		if !t.TrustQuotes && t.linesAreRows(j) {
			return fmt.Errorf("%s: a stray quote in %q seems to join the rows up to line %d in one cell; "+
				"put each cell that holds a quote in quotes, and double the inner one, or, if that is one cell, "+
				"set Options.TrustQuotes", t.source.where(), t.names.List[j], t.records.number)
		}
		t.note(&t.report.Multiline, t.names.List[j])
	}
	return nil
}

// isProse reports whether a space follows half of the separators within the lines of a cell, but none of the rest of its row.
func (r *records) isProse(text []byte) bool {
	count := func(text []byte, next ...byte) int { return bytes.Count(text, append([]byte{r.separator}, next...)) }
	spaced, within := count(text, ' '), count(bytes.TrimSuffix(text, []byte{r.separator}))-count(text, '\n')-count(text, '\r')
	return 2*spaced >= within && spaced == count(r.text(), ' ')
}

// linesAreRows reports whether most of the row's lines would be rows, if the quotes of the cell at a position were plain text.
// A few of them are allowed in prose.
func (t *table) linesAreRows(position int) bool {
	const longestList = 10 // lines of prose, such as "1, open it", that may look like rows
	r, rows, above := t.records, 0, map[placedText]bool{}
	for line := range bytes.Lines(r.text()) {
		cells := bytes.Split(line, []byte{r.separator})
		if r.separator == ' ' {
			cells = bytes.Fields(line)
		}
		for j := range cells {
			cells[j] = bytes.Trim(cell.Trim(cells[j]), `"`)
		}
		if len(cells) < len(t.slots) || filled(cells) > len(t.slots) {
			continue
		}
		if t.looksLikeRow(cells, above, position) {
			rows++
		}
	}
	mostlyRows := 2*rows > r.number-r.first+1
	return mostlyRows && (rows > longestList || !r.isProse(t.texts[position]))
}

// A placedText is a cell's text with its position in the row.
type placedText struct {
	position int
	text     string
}

// idLike matches one word with a digit.
var idLike = regexp.MustCompile(`^\S*\d\S*$`)

// looksLikeRow reports whether the cells, but for one, have no word where a number belongs, and have some number or ID, or a
// level that is known or is in a line above. Prose and addresses often have the separators of a row, but not those.
func (t *table) looksLikeRow(cells [][]byte, above map[placedText]bool, except int) (likely bool) {
	notation := t.notation // which would remember their marks
	for k := range t.fields {
		switch f := &t.fields[k]; {
		case f.position < 0 || f.position == except || f.refused || notation.Missing(cells[f.position]):
		case f.isNumber() || f.form.Date != "":
			form := cell.Form{Unit: f.form.Unit, Date: f.form.Date, Grouped: true}
			if _, _, err := notation.Value(cells[f.position], &form); err != nil {
				return false
			}
			likely = true
		case f.levels != nil:
			place := placedText{f.position, string(cells[f.position])}
			likely = likely || f.levels.find(cells[f.position]) != unseen || above[place]
			above[place] = true
		}
	}
	for j := range t.slots {
		likely = likely || j != except && idLike.Match(cells[j]) && idLike.Match(t.texts[j])
	}
	return likely
}
