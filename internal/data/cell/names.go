package cell

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Names finds columns or levels as people type them. It is safe for concurrent use.
type Names struct {
	List         []string
	loosen       func(string) string // gives what the spellings of a name have in common
	exact, loose func() map[string]int
}

// What Find returns in place of an index.
const (
	Absent    = -1
	Ambiguous = -2
)

// NewNames indexes the names of columns, which may be typed in another letter
// case and with other marks between their words.
func NewNames(list []string) *Names { return newNames(list, looseName) }

// NewLevels indexes levels and then the reference level, if there is one, in any spelling that Loose allows.
func NewLevels(levels []string, reference string) *Names {
	all := slices.Clone(levels) // so that the index does not keep the original alive
	if reference != "" {
		all = append(all, reference)
	}
	return newNames(all, Loose)
}

func newNames(list []string, loosen func(string) string) *Names {
	return &Names{list, loosen, index(list, func(name string) string { return name }), index(list, loosen)}
}

// Find returns the index of name or, failing that, of its one other spelling.
func (n *Names) Find(name string) int {
	if i, ok := n.exact()[name]; ok {
		return i
	}
	if i, ok := n.loose()[n.loosen(name)]; ok {
		return i
	}
	return Absent
}

// IsGap reports whether trimmed text marks a missing value, and is not a level such as "NA".
func (n *Names) IsGap(text []byte, notation *Notation) bool {
	if !notation.Missing(text) {
		return false
	}
	_, isLevel := n.exact()[string(text)]
	return len(text) == 0 || !isLevel
}

// index returns the map from each name's key to its index, which is made when it is first wanted.
func index(list []string, key func(string) string) func() map[string]int {
	return sync.OnceValue(func() map[string]int {
		m := make(map[string]int, len(list))
		for i, name := range list {
			k := key(name)
			if _, taken := m[k]; taken {
				i = Ambiguous
			}
			m[k] = i
		}
		return m
	})
}

func looseName(name string) string {
	if !strings.ContainsFunc(name, unicode.IsLetter) {
		return name
	}
	words := strings.FieldsFunc(norm.NFC.String(name), func(r rune) bool { return Blank(r) || strings.ContainsRune("_-.#", r) })
	return strings.ToLower(strings.Join(words, " "))
}
