package dataset

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sgd/sgd"
)

// A ledger is the account of a pass: what became of each row, and how much was read.
type ledger struct {
	file *meter
	row  int // the number of the current one

	// These are of the rows since the last report.
	runs                               []run // that were kept
	keptRows                           int
	dropped, filled, unseen, multiline map[string][]int
	notes                              int // in those four

	dropCounts map[string]int // of the whole pass, by column
}

// A run is count rows, at even steps from the first. It takes less room than their numbers.
type run struct{ first, count int }

// keep notes that the current row is kept. A rank reads one row in every step.
func (l *ledger) keep(step int) {
	l.keptRows++
	if n := len(l.runs); n > 0 && l.runs[n-1].first+l.runs[n-1].count*step == l.row {
		l.runs[n-1].count++
	} else {
		l.runs = append(l.runs, run{l.row, 1})
	}
}

// note adds the current row to a column's list.
func (l *ledger) note(lists *map[string][]int, column string) {
	if *lists == nil {
		*lists = map[string][]int{}
	}
	if rows := (*lists)[column]; len(rows) == 0 || rows[len(rows)-1] != l.row {
		(*lists)[column] = append(rows, l.row)
		l.notes++
	}
}

// drop notes that a gap in the column leaves out the current row.
func (l *ledger) drop(column string) {
	if l.dropCounts == nil {
		l.dropCounts = map[string]int{}
	}
	l.dropCounts[column]++
	l.note(&l.dropped, column)
}

// report returns what has been noted.
func (l *ledger) report(step int) *sgd.Report {
	rows := make([]int, 0, l.keptRows)
	for _, r := range l.runs {
		for k := range r.count {
			rows = append(rows, r.first+k*step)
		}
	}
	return &sgd.Report{Rows: rows, Dropped: l.dropped, Filled: l.filled, Unseen: l.unseen, Multiline: l.multiline}
}

// forget starts the next report.
func (l *ledger) forget() { *l = ledger{file: l.file, row: l.row, dropCounts: l.dropCounts} }

func (l *ledger) errAllDropped() error {
	names := slices.Sorted(maps.Keys(l.dropCounts))
	slices.SortStableFunc(names, func(a, b string) int { return l.dropCounts[b] - l.dropCounts[a] })
	var counts []string
	for _, name := range names[:min(len(names), mostShown)] {
		counts = append(counts, fmt.Sprintf("%d in %q", l.dropCounts[name], name))
	}
	return fmt.Errorf("no rows are left, as each has a missing value: %s; Options.Ignore leaves out a column",
		strings.Join(counts, ", "))
}

// limit returns the most bytes that the result may take.
func (q *request) limit() int64 {
	switch {
	case q.MaxBytes > 0:
		return q.MaxBytes
	case q.file.r == nil:
		return math.MaxInt
	}
	return min(DefaultMaxBytes(max(q.file.size, q.file.read)), math.MaxInt)
}

// allow returns an error if a result of so many bytes, with its report, is past the limit.
func (q *request) allow(bytes int64) error {
	if bytes+8*int64(q.keptRows+q.notes) <= q.limit() {
		return nil
	}
	return fmt.Errorf("the result needs more than the limit of %d bytes; "+
		"raise Options.MaxBytes, or read fewer rows at a time with Chunks", q.limit())
}

// A meter counts the bytes read from a file.
type meter struct {
	r          io.Reader
	read, size int64 // size is 0 if it is not known
}

func newMeter(r io.Reader) *meter {
	m := &meter{r: r}
	switch r := r.(type) {
	case interface{ Len() int }:
		m.size = int64(r.Len())
	case fs.File:
		if info, err := r.Stat(); err == nil {
			m.size = info.Size()
		}
	}
	return m
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.read += int64(n)
	return n, err
}
