package dataset

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
)

// checkLineBreaks reports the row's cells of several lines. It refuses one that two stray quotes
// seem to have made of whole rows, unless its column was named as text or to be kept.
func (t *table) checkLineBreaks() error {
	for j, text := range t.texts {
		if bytes.IndexByte(text, '\n') < 0 {
			continue
		}
		named := slices.ContainsFunc(t.fields, func(f field) bool { return f.position == j && (f.Kind == sgd.Text || f.role == kept) })
		if !named && t.linesAreRows(j) {
			return fmt.Errorf("%s: a stray quote in %q seems to join the rows up to line %d in one cell; "+
				"put each cell that holds a quote in quotes, and double the inner one, or, if that is one cell, "+
				"name the column in Options.Text or Keep", t.source.where(), t.names.List[j], t.records.number)
		}
		t.note(&t.report.Multiline, t.names.List[j])
	}
	return nil
}

// linesAreRows reports whether most of the row's lines would be rows, if the quotes of the cell at a position were plain text.
func (t *table) linesAreRows(position int) bool {
	r, rows := t.records, 0
	var above [][]byte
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
		above = cells
	}
	return 2*rows > r.number-r.first+1
}

// looksLikeRow reports whether the cells, but for one, have no word where a number belongs, and have some number, or a
// level that is known or is that of the line above. Prose and addresses often have the separators of a row, but not those.
func (t *table) looksLikeRow(cells, above [][]byte, except int) (likely bool) {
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
			text := cells[f.position]
			likely = likely || f.levels.find(text) != unseen || above != nil && bytes.Equal(text, above[f.position])
		}
	}
	return likely
}
