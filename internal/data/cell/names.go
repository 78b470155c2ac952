package cell

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Names finds columns as people type them. It is not safe for concurrent use.
type Names struct {
	List         []string
	exact, loose map[string]int
}

// What Find returns in place of an index.
const (
	Absent    = -1
	Ambiguous = -2
)

// NewNames indexes the names of columns, which may be typed in another letter
// case and with other marks between their words.
func NewNames(list []string) *Names { return &Names{List: list} }

// Find returns the index of name or, failing that, of its one other spelling.
func (n *Names) Find(name string) int {
	if n.exact == nil {
		n.exact = index(n.List, func(name string) string { return name })
	}
	if i, ok := n.exact[name]; ok {
		return i
	}
	if n.loose == nil {
		n.loose = index(n.List, looseName)
	}
	if i, ok := n.loose[looseName(name)]; ok {
		return i
	}
	return Absent
}

func index(list []string, key func(string) string) map[string]int {
	m := make(map[string]int, len(list))
	for i, name := range list {
		k := key(name)
		if _, taken := m[k]; taken {
			i = Ambiguous
		}
		m[k] = i
	}
	return m
}

func looseName(name string) string {
	if !strings.ContainsFunc(name, unicode.IsLetter) {
		return name
	}
	words := strings.FieldsFunc(norm.NFC.String(name), func(r rune) bool { return Blank(r) || strings.ContainsRune("_-.#", r) })
	return strings.ToLower(strings.Join(words, " "))
}
