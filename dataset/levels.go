package dataset

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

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
	declared bool // by Options.Categorical
	ids      map[string]int
	counts   []int // of each id

	known *cell.Names // once settled: the Levels, then any Reference
	ranks []int       // each id's index in the Levels, or -1
}

func newLevels(declared bool) *levels { return &levels{declared: declared, ids: map[string]int{}} }

// missing reports whether text is a gap, and not a level.
func (l *levels) missing(text []byte) bool {
	switch {
	case l.declared:
		return len(text) == 0
	case l.known == nil:
		return cell.Missing(text)
	}
	return l.known.IsGap(text)
}

// id returns the number of a spelling.
func (l *levels) id(text []byte) (int, error) {
	if id, ok := l.ids[string(text)]; ok {
		l.counts[id]++
		return id, nil
	}
	if !utf8.Valid(text) {
		return 0, errNotUTF8(text)
	}
	if l.known == nil {
		id := len(l.counts)
		l.ids[string(text)] = id
		l.counts = append(l.counts, 1)
		return id, l.checkCount(len(l.counts), math.MaxInt) // the number of rows is not yet known
	}
	id := l.known.Find(levelOf(string(text)))
	if id < 0 {
		return unseen, nil
	}
	if len(l.ids) < 2*len(l.counts) { // so that memory does not grow with the file
		l.ids[string(text)] = id
	}
	return id, nil
}

// checkCount refuses a number of levels that is too large for so many rows.
func (l *levels) checkCount(count, rows int) error {
	switch {
	case count > MaxColumns:
		return fmt.Errorf("it has more levels than the limit of %d", MaxColumns)
	case !l.declared && (count > maxLevels || count > fewLevels && 2*count > rows):
		return fmt.Errorf("it has at least %d different values, like an ID, a date or prose; "+
			"name it in Options.Ignore, Text or Categorical", count)
	}
	return nil
}

// learn returns the levels of a column of so many rows, in order, from the
// spellings of all ranks. Unless the column was declared, spellings of one level
// are merged into the commonest.
func (l *levels) learn(counts map[string]int, rows int) ([]string, error) {
	names := slices.Sorted(maps.Keys(counts))
	if l.declared {
		return names, l.checkCount(len(names), rows)
	}
	commonest := map[string]string{}
	numbers, word := 0, ""
	for _, name := range names {
		if isNumber([]byte(name)) {
			numbers++
		} else if name != cell.MissingLevel {
			word = name
		}
		key := strings.ToLower(cell.Loose(name))
		other, met := commonest[key]
		if met && cell.Loose(other) != cell.Loose(name) {
			return nil, fmt.Errorf("%s and %s may be one level or two; spell them alike, "+
				"or name the column in Options.Categorical to keep both", cell.Quote(other), cell.Quote(name))
		}
		if !met || counts[name] > counts[other] {
			commonest[key] = name
		}
	}
	if 2*numbers > len(names) && word != "" {
		return nil, fmt.Errorf("most of its values are numbers, but %s is not; mend that, or name the column in Options.Categorical",
			cell.Quote(word))
	}
	return slices.Sorted(maps.Values(commonest)), l.checkCount(len(commonest), rows)
}

// pool returns the count of each spelling over all ranks.
func (l *levels) pool(group *cluster.Group) (map[string]int, error) {
	own := map[string]int{}
	for text, id := range l.ids {
		own[levelOf(text)] += l.counts[id]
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
	l.known = cell.NewLevels(c.Levels, c.Reference)
	rank := func(k int) int {
		if k < 0 || k >= len(c.Levels) {
			return -1
		}
		return k
	}
	if len(l.ids) == 0 {
		l.counts = make([]int, len(l.known.List))
	}
	for id := range l.counts {
		l.ranks = append(l.ranks, rank(id))
	}
	for text, id := range l.ids {
		l.ranks[id] = rank(l.known.Find(levelOf(text)))
	}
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

func levelOf(text string) string { return cell.Level(normal(text)) }

// normal returns text with its accents composed, whichever way they were saved.
func normal(text string) string { return norm.NFC.String(text) }

func errNotUTF8(text []byte) error {
	return fmt.Errorf("%s is not UTF-8; save the file in that encoding", cell.Quote(text))
}
