package dataset

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/check"
)

// A ledger is the account of a pass: how much was read, what became of each row, and what is held of them.
type ledger struct {
	file          *meter
	seen, earlier int   // rows so far, and those that were kept before this batch
	nameBytes     int64 // of all levels
	batch
}

// A batch is the rows that have been gathered since the last result.
type batch struct {
	first, count int // the number of the first that was seen, from 0, and how many were kept
	report       sgd.Report
	otherBytes   int64 // of the report's lists and the kept texts

	x       pile[float64] // a table's inputs, with one value for each
	entries sparseRows    // of a table's Text columns in the order of x, or of LIBSVM rows
	lengths pile[int]     // of LIBSVM rows
	others  [roles]pile[float64]
	kept    []pile[string]
}

// forget starts the next batch.
func (l *ledger) forget() {
	clear(l.kept)
	l.earlier += l.count
	l.batch = batch{first: l.seen, kept: l.kept}
}

// reserve makes room for that many times the rows gathered. What X is to be expanded from need not be whole.
func (b *batch) reserve(times float64, whole bool) {
	b.x.reserve(times, whole)
	b.entries.indices.reserve(times, whole)
	b.entries.values.reserve(times, whole)
	b.lengths.reserve(times, true)
	for role := range b.others {
		b.others[role].reserve(times, true)
	}
}

// sizeOfX returns the bytes that have been gathered for X.
func (b *batch) sizeOfX() int64 {
	return 8*int64(b.x.size+b.lengths.size) + 12*int64(b.entries.values.size)
}

// note adds the current row to a column's list.
func (l *ledger) note(lists *map[string][]int, column string) {
	if rows := (*lists)[column]; len(rows) == 0 || rows[len(rows)-1] != l.seen-1 {
		put(lists, column, append(rows, l.seen-1))
		l.otherBytes += 8
	}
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

// errAllDropped is for a pass that has kept no row, and so has had only this batch.
func (b *batch) errAllDropped() error {
	dropped := b.report.Dropped
	names := slices.Sorted(maps.Keys(dropped))
	slices.SortStableFunc(names, func(a, b string) int { return len(dropped[b]) - len(dropped[a]) })
	var counts []string
	for _, name := range names[:min(len(names), mostShown)] {
		counts = append(counts, fmt.Sprintf("%d in %q", len(dropped[name]), name))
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

// allow returns an error if an X of so many bytes, with the rest of the batch, is past the limit.
func (q *request) allow(bytes int64) error {
	numbers := q.count + q.others[target].size + q.others[weights].size + q.others[offset].size
	if bytes+8*int64(numbers)+q.otherBytes+q.nameBytes <= q.limit() {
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

func newMeter(r io.Reader) *meter { return &meter{r: r, size: check.Unread(r)} }

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.read += int64(n)
	return n, err
}
