package cell

import (
	"strings"
	"unicode"
)

// Names finds columns by their names as people type them.
type Names struct {
	List          []string
	exact, folded map[string]int
}

// What Find returns in place of an index.
const (
	Absent    = -1
	Ambiguous = -2
)

// NewNames indexes a list of names.
func NewNames(list []string) *Names {
	return &Names{List: list, exact: index(list, func(name string) string { return name })}
}

// Find returns the index of name or, failing that, of the one name that differs
// from it only in letter case and in the marks between words.
func (n *Names) Find(name string) int {
	if i, ok := n.exact[name]; ok {
		return i
	}
	if n.folded == nil {
		n.folded = index(n.List, fold)
	}
	if i, ok := n.folded[fold(name)]; ok {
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

func fold(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return Blank(r) || strings.ContainsRune("_-.#", r) })
	if len(words) == 0 || !strings.ContainsFunc(name, unicode.IsLetter) {
		return name
	}
	return strings.ToLower(strings.Join(words, " "))
}
