// Package summary writes models and estimates as text for people to read.
package summary

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MostRows keeps a table on one screen.
const MostRows = 20

// Printable quotes a name that holds a tab, a line break or a terminal's codes.
func Printable(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.Quote(name)
	}
	return name
}

// Number returns x to the five digits that a summary shows.
func Number(x float64) string { return strconv.FormatFloat(x+0, 'g', 5, 64) } // adding 0 drops the sign of −0

// A Table has names on the left, then cells aligned to the right, and any notes after them.
type Table struct{ rows []row }

type row struct {
	cells []string // the name first
	note  string
}

// Add adds a row.
func (t *Table) Add(name string, cells ...string) {
	r := row{cells: []string{Printable(name)}}
	for _, cell := range cells {
		r.cells = append(r.cells, Printable(cell))
	}
	t.rows = append(t.rows, r)
}

// Note gives the last row a note.
func (t *Table) Note(note string) { t.rows[len(t.rows)-1].note = note }

// String returns a line for each row.
func (t *Table) String() string {
	var widths []int
	for _, r := range t.rows {
		for k, cell := range r.cells {
			if k == len(widths) {
				widths = append(widths, 0)
			}
			widths[k] = max(widths[k], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, r := range t.rows {
		line := fmt.Sprintf("%-*s", widths[0], r.cells[0])
		for k, cell := range r.cells[1:] {
			line += fmt.Sprintf("  %*s", widths[k+1], cell)
		}
		text.WriteString(strings.TrimRight(line+" "+r.note, " ") + "\n")
	}
	return text.String()
}
