package dataset

import (
	"regexp"
	"slices"
	"strconv"
)

// madeUpName matches what pandas and readr call a first column that had no name, after one round trip or more.
var madeUpName = regexp.MustCompile(`^(Unnamed: 0(\.\d+)*|\.\.\.1)$`)

// nameless reports whether a header lacks a real name for a column.
func (l *layout) nameless(j int) bool {
	return l.header != nil && (l.header[j] == "" || madeUpName.MatchString(l.header[j]))
}

// findRowNames notes the first columns that R or pandas has added to label the rows.
// Their names are empty, made up or, from R's write.table, absent.
func (l *layout) findRowNames(header sampleRow) {
	if l.lacksFirstName(header) {
		l.header = slices.Insert(l.header, 0, "")
		l.width++
		l.rowNames++
	}
	for j := l.rowNames; j < l.width && l.nameless(j) && (j == 0 || l.header[j] != ""); j++ {
		labels := l.labels(j)
		if labels == nil || countIf(labels, wholeNumber.Match) < len(labels) {
			return
		}
		l.rowNames++
	}
	// R's read.csv calls such a column X. So may a user call an input, and surely does if only one column follows.
	if j := l.rowNames; header.quoted && j+2 < l.width && l.header[j] == "X" {
		labels := l.labels(j)
		l.counter = len(labels) > 1
		for i, label := range labels {
			l.counter = l.counter && string(label) == strconv.Itoa(i+1)
		}
	}
}

// lacksFirstName reports whether each row has a label before the cells that the header names.
func (l *layout) lacksFirstName(header sampleRow) bool {
	for i, row := range l.sample {
		marked := row.quoted || l.separator == '\t' || string(row.cells[0]) == strconv.Itoa(i+1)
		if !marked || len(row.cells) != l.width+1 {
			return false
		}
	}
	return l.labels(0) != nil && l.header[0] != "" && len(header.cells) == l.width && (l.width > 1 || header.quoted) &&
		slices.ContainsFunc(l.sample, func(row sampleRow) bool { return filled(row.cells) > l.width })
}

// labels returns a column of the sample, or nil unless each row has a cell of its own there.
func (l *layout) labels(j int) (cells [][]byte) {
	for _, row := range l.sample {
		if j < len(row.cells) {
			cells = append(cells, row.cells[j])
		}
	}
	if distinct(cells) < len(l.sample) {
		return nil
	}
	return cells
}
