package dataset

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/cell"
)

// A column of text is taken for categories unless it has over maxLevels values,
// or over fewLevels with fewer than two rows for each.
const maxLevels, fewLevels = 1000, 20

// unseen is the id of a level that a settled column does not have.
const unseen = -1

// levels numbers the spellings in a categorical column in the order that they
// come, and relates them to the column's levels once those are known.
type levels struct {
	declared  bool // by Options.Categorical, so that each spelling is a level
	numbered  bool // its first values are all numbers, so that NA is a gap even if it is declared
	sure      bool // it has levels, however many there are and whatever they look like
	leastRows int  // of a level that is not pooled
	ids       map[string]int
	counts    []int      // of each id
	short     []spelling // an open hash table of the first ids, which spares most rows the map

	known *cell.Names // once settled: the Levels, then any Reference
	other int         // the index there of a level that it lacks
	ranks []int       // each id's index in the Levels, or -1

	trained []int               // the column's Counts
	average func() []cell.Entry // the indicators of an unseen level
}

// missing reports whether text is a gap, and not a level. The user's own marks always are.
func (l *levels) missing(text []byte, n *cell.Notation, own []string) bool {
	switch {
	case l.declared && !l.numbered:
		return len(text) == 0 || cell.Marked(text, own)
	case l.known == nil:
		return n.Missing(text)
	}
	return l.known.IsGap(text, n)
}

// A spelling is a text of up to 16 bytes, padded with zeros, and its id. That of any other text has no length.
type spelling struct {
	head, tail uint64
	length, id int32
}

func spell(text []byte) spelling {
	n, order := len(text), binary.LittleEndian
	if n > 16 {
		return spelling{}
	}
	if cap(text) < 16 {
		text = append(make([]byte, 0, 16), text...)
	}
	headBits, tailBits := 8*uint(n), 8*uint(max(n-8, 0)) // masks spare a branch on the length, which is hard to predict
	return spelling{order.Uint64(text[:8]) & (1<<headBits - 1), order.Uint64(text[8:16]) & (1<<tailBits - 1), int32(n), 0}
}

// place returns the entry of the hash table that has the spelling, or else the empty one that it belongs in.
func (l *levels) place(s spelling) *spelling {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing
	size := uint64(len(l.short))      // a power of two
	for i, _ := bits.Mul64((s.tail*golden^s.head)*golden, size); ; i = (i + 1) & (size - 1) {
		if e := &l.short[i]; e.head == s.head && e.tail == s.tail && e.length == s.length || e.length == 0 {
			return e
		}
	}
}

// find returns the id of a spelling, or unseen if it has not been met.
func (l *levels) find(text []byte) int {
	if l.short != nil {
		if e := l.place(spell(text)); e.length > 0 {
			return int(e.id)
		}
	}
	if id, ok := l.ids[string(text)]; ok {
		return id
	}
	return unseen
}

// remember gives a spelling its id.
func (l *levels) remember(text []byte, id int) {
	const room = 8 // entries of the hash table for each spelling, so that few collide
	put(&l.ids, string(text), id)
	if len(l.ids) > maxLevels {
		return
	}
	if old := l.short; room*len(l.ids) > len(old) {
		l.short = make([]spelling, max(2*len(old), 2*room))
		for _, s := range old {
			*l.place(s) = s
		}
	}
	s := spell(text)
	s.id = int32(id)
	*l.place(s) = s
}

// id returns the number of a spelling that has not been met.
func (l *levels) id(text []byte) int {
	if l.known == nil {
		l.remember(text, len(l.counts))
		l.counts = append(l.counts, 1)
		return len(l.counts) - 1
	}
	id := l.known.Find(cell.Level(string(text)))
	if id < 0 {
		return cell.Trained(l.other, l.trained)
	}
	if cell.Trained(id, l.trained) == unseen {
		return unseen
	}
	if len(l.ids) < 2*len(l.counts) { // so that memory does not grow with the file
		l.remember(text, id)
	}
	return id
}

// checkCount refuses a number of levels that is too large for so many rows.
func (l *levels) checkCount(count, rows int) error {
	switch {
	case count > MaxColumns:
		return fmt.Errorf("it has more levels than the limit of %d", MaxColumns)
	case !l.declared && !l.sure && (count > maxLevels || count > fewLevels && 2*count > rows):
		return fmt.Errorf("it has at least %d different values, like an ID or prose; "+
			"name it in Options.Keep, Ignore, Text, Dates or Categorical, or Pool its rare levels", count)
	}
	return nil
}

var errSpelling = errors.New("may be one level or two; spell them alike, or name the column in Options.Categorical to keep both")

// learn returns the count of each level in a column of so many rows, from those of its
// spellings. Unless the column was declared, spellings of one level are merged into the commonest.
func (l *levels) learn(counts map[string]int, rows int) (map[string]int, error) {
	if l.declared {
		return counts, l.checkCount(len(counts), rows)
	}
	commonest, totals := map[string]string{}, map[string]int{}
	numbers, word := 0, ""
	var clash error
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if isNumber([]byte(name)) {
			numbers++
		} else if name != cell.MissingLevel {
			word = name
		}
		key := strings.ToLower(cell.Loose(name))
		other, met := commonest[key]
		if met && clash == nil && cell.Loose(other) != cell.Loose(name) {
			clash = fmt.Errorf("%s and %s %w", cell.Quote(other), cell.Quote(name), errSpelling)
		}
		if !met || counts[name] > counts[other] {
			commonest[key] = name
		}
		totals[key] += counts[name]
	}
	if 2*numbers > len(counts) && word != "" && !l.sure {
		return nil, fmt.Errorf("most of its values are numbers, but %s is not; mend that, put it in Options.MissingMarks, "+
			"or name the column in Options.Categorical or Ignore", cell.Quote(word))
	}
	merged := make(map[string]int, len(commonest))
	for key, name := range commonest {
		merged[name] = totals[key]
	}
	return merged, cmp.Or(l.checkCount(len(merged), rows), clash)
}

// lateMarks returns a declared column's levels such as NA among numbers, which came too late to show that those are gaps.
func (l *levels) lateMarks(counts map[string]int) (marks []string) {
	if !l.declared {
		return nil
	}
	numbers := false
	for name := range counts {
		switch text := []byte(name); {
		case isNumber(text):
			numbers = true
		case isValue(text):
			marks = append(marks, name)
		case name != cell.MissingLevel:
			return nil
		}
	}
	if !numbers {
		return nil
	}
	slices.Sort(marks)
	return marks
}

// common returns the levels in order, with any that are too rare as one other level.
func (l *levels) common(counts map[string]int) (names []string, other string) {
	for name, count := range counts {
		if count < l.leastRows || l.leastRows > 0 && name == cell.OtherLevel {
			name, other = cell.OtherLevel, cell.OtherLevel
		}
		names = append(names, name)
	}
	cell.SortLevels(names)
	return slices.Compact(names), other
}

// countRows returns the Counts of a column whose levels have been chosen, from those that learn gave.
func countRows(c *sgd.Column, counts map[string]int) []int {
	names := slices.Clip(c.Levels)
	if c.Reference != "" {
		names = append(names, c.Reference)
	}
	rows, pooled := make([]int, len(names)), 0
	for _, count := range counts {
		pooled += count
	}
	for k, name := range names {
		rows[k] = counts[name]
		pooled -= rows[k]
	}
	if c.Other != "" {
		rows[slices.Index(names, c.Other)] += pooled
	}
	return rows
}

// pool returns the count of each spelling over all ranks.
func (l *levels) pool(group *cluster.Group) (map[string]int, error) {
	own := map[string]int{}
	for text, id := range l.ids {
		own[cell.Level(text)] += l.counts[id]
	}
	if group == nil {
		return own, nil
	}
	encoded, _ := json.Marshal(own) // a map of strings always can be
	parts, err := group.GatherBytes(encoded)
	all := map[string]int{}
	for k := 0; k < len(parts) && err == nil; k++ {
		var counts map[string]int
		err = json.Unmarshal(parts[k], &counts)
		for name, count := range counts {
			all[name] += count
		}
	}
	return all, err
}

// settle fixes the column's levels. If no spelling has been met yet, ids are from
// now on the levels' indices.
func (l *levels) settle(c *sgd.Column) {
	l.known, l.other = cell.NewLevels(c.Levels, c.Reference), unseen
	l.trained = c.Counts
	l.average = sync.OnceValue(func() []cell.Entry { return averageLevel(c) })
	if c.Other != "" {
		l.other = max(l.known.Find(c.Other), unseen)
	}
	rank := func(k int) int {
		if k < 0 {
			k = l.other
		}
		if k >= len(c.Levels) {
			return -1
		}
		return k
	}
	if len(l.ids) == 0 {
		l.counts = make([]int, len(c.Levels)+1)
	}
	for id := range l.counts {
		l.ranks = append(l.ranks, rank(id))
	}
	for text, id := range l.ids {
		l.ranks[id] = rank(l.known.Find(cell.Level(text)))
	}
}

func averageLevel(c *sgd.Column) []cell.Entry {
	return cell.AverageLevel(c.Levels, c.Counts, c.Reference)
}

// rank returns the index in the settled Levels of a gathered id, or -1.
func (l *levels) rank(id float64) int {
	if id == unseen {
		return -1
	} else if math.IsNaN(id) { // a gap from before the column was known to have levels
		id = 0
	}
	return l.ranks[int(id)]
}

// normal returns text with its accents composed, whichever way they were saved.
func normal(text string) string { return norm.NFC.String(text) }

func errNotUTF8(text []byte) error {
	return fmt.Errorf(`%s is not UTF-8; name the file's encoding in Options.Encoding, such as "windows-1252"`, cell.Quote(text))
}
