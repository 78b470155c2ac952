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
	file        *meter
	seen, total int            // rows so far, and those of them that were kept
	dropCounts  map[string]int // by column

	// These are of the rows since the last report.
	first, count int // the number of the first, from 0, and how many were kept
	report       sgd.Report
	notes        int // in its lists
}

// keep notes that the current row is kept.
func (l *ledger) keep() {
	l.total++
	l.count++
}

// note adds the current row to a column's list.
func (l *ledger) note(lists *map[string][]int, column string) {
	if *lists == nil {
		*lists = map[string][]int{}
	}
	if rows := (*lists)[column]; len(rows) == 0 || rows[len(rows)-1] != l.seen-1 {
		(*lists)[column] = append(rows, l.seen-1)
		l.notes++
	}
}

// drop notes that a gap in the column leaves out the current row.
func (l *ledger) drop(column string) {
	if l.dropCounts == nil {
		l.dropCounts = map[string]int{}
	}
	l.dropCounts[column]++
	l.note(&l.report.Dropped, column)
}

// keptRows returns the numbers of the rows since the last report that one of so many ranks has kept.
func (l *ledger) keptRows(rank, ranks int) []int {
	dropped := make([]bool, l.seen-l.first)
	for _, rows := range l.report.Dropped {
		for _, row := range rows {
			dropped[row-l.first] = true
		}
	}
	rows := zeros[int](l.count)[:0]
	for i := rank; i < len(dropped); i += ranks {
		if !dropped[i] {
			rows = append(rows, l.first+i)
		}
	}
	return rows
}

// forget starts the next report.
func (l *ledger) forget() { l.first, l.count, l.report, l.notes = l.seen, 0, sgd.Report{}, 0 }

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
	if bytes+8*int64(q.count+q.notes) <= q.limit() {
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
