package dataset

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/cell"
)

// A column of text is taken for categories unless it has over maxLevels values,
// or over fewLevels with fewer than two rows for each.
const maxLevels, fewLevels = 1000, 20

// levels numbers the values of a categorical column in the order that they come.
type levels struct {
	declared bool // by Options.Categorical
	frozen   bool // by a schema
	names    []string
	ids      map[string]int // by name, and by the other spellings met
	ranks    []int          // each id's index in the settled Levels, or -1
}

// unseen is the id of a level that a frozen column does not have.
const unseen = -1

func frozenLevels(c *sgd.Column) *levels {
	l := &levels{frozen: true, names: slices.Clip(c.Levels), ids: map[string]int{}}
	if c.Reference != "" {
		l.names = append(l.names, c.Reference)
	}
	for id, name := range l.names {
		l.ids[name] = id
	}
	l.settle(c)
	return l
}

// missing reports whether text is a gap, and not a level.
func (l *levels) missing(text []byte) bool {
	if len(text) == 0 || l.declared || !cell.Missing(text) {
		return len(text) == 0
	}
	_, known := l.ids[string(text)]
	return !known
}

// id returns the number of the level that text spells.
func (l *levels) id(text []byte) (int, error) {
	if id, ok := l.ids[string(text)]; ok {
		return id, nil
	}
	if !utf8.Valid(text) {
		return 0, errNotUTF8(text)
	}
	name := cell.Level(normal(text))
	id, ok := l.ids[name]
	switch {
	case !ok && l.frozen:
		return unseen, nil
	case !ok:
		if l.ids == nil {
			l.ids = map[string]int{}
		}
		id, l.names = len(l.names), append(l.names, name)
		l.ids[name] = id
	}
	if len(l.ids) < 2*len(l.names)+fewLevels {
		l.ids[string(text)] = id
	}
	return id, l.checkCount(len(l.names), 2*MaxColumns)
}

// checkCount refuses a number of levels that is too large for so many rows.
func (l *levels) checkCount(count, rows int) error {
	switch {
	case l.frozen:
	case count > MaxColumns:
		return fmt.Errorf("it has more levels than the limit of %d", MaxColumns)
	case !l.declared && (count > maxLevels || count > fewLevels && 2*count > rows):
		return fmt.Errorf("it has at least %d different values, like an ID, a date or prose; name it in Options.Ignore, Text or Categorical", count)
	}
	return nil
}

// settle relates the ids to the column's final levels.
func (l *levels) settle(c *sgd.Column) {
	l.ranks = slices.Repeat([]int{-1}, len(l.names))
	for rank, name := range c.Levels {
		if id, ok := l.ids[name]; ok {
			l.ranks[id] = rank
		}
	}
}

// rank returns the index in the settled Levels of a gathered id, or -1.
func (l *levels) rank(id float64) int {
	if id == unseen {
		return -1
	}
	return l.ranks[int(id)]
}

// normal returns text with its accents composed, whichever way they were saved.
func normal(text []byte) string { return norm.NFC.String(string(text)) }

func errNotUTF8(text []byte) error {
	return fmt.Errorf("%s is not UTF-8; save the file in that encoding", cell.Quote(text))
}
