package cell

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Names finds columns or levels as people type them. It is not safe for concurrent use.
type Names struct {
	List         []string
	key          func(string) string
	exact, loose map[string]int
}

// What Find returns in place of an index.
const (
	Absent    = -1
	Ambiguous = -2
)

// NewNames indexes the names of columns, which may be typed in another letter
// case and with other marks between their words.
func NewNames(list []string) *Names { return &Names{List: list, key: looseName} }

// NewLevels indexes levels and then the reference level, if there is one. They
// may be typed in any way that Loose allows.
func NewLevels(levels []string, reference string) *Names {
	if reference != "" {
		levels = append(slices.Clip(levels), reference)
	}
	return &Names{List: levels, key: Loose}
}

// Find returns the index of name or, failing that, of its one other spelling.
func (n *Names) Find(name string) int {
	if n.exact == nil {
		n.exact = index(n.List, func(name string) string { return name })
	}
	if i, ok := n.exact[name]; ok {
		return i
	}
	if n.loose == nil {
		n.loose = index(n.List, n.key)
	}
	if i, ok := n.loose[n.key(name)]; ok {
		return i
	}
	return Absent
}

// IsGap reports whether trimmed text marks a missing value, and is not a level such as "NA".
func (n *Names) IsGap(text []byte) bool {
	return len(text) == 0 || Missing(text) && !slices.Contains(n.List, string(text))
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
	words := strings.FieldsFunc(name, func(r rune) bool { return Blank(r) || strings.ContainsRune("_-.#", r) })
	return strings.ToLower(strings.Join(words, " "))
}

// MissingLevel is the level that fills a gap in a categorical column.
const MissingLevel = "(missing)"

// Level returns the level that text stands for: any run of spaces is one space,
// and the code 3.0 is the code 3.
func Level(text string) string {
	text = strings.Join(strings.FieldsFunc(text, Blank), " ")
	if code, ok := strings.CutSuffix(text, ".0"); ok {
		if _, err := strconv.ParseInt(code, 10, 64); err == nil {
			return code
		}
	}
	return text
}

// Loose returns what the spellings of a level have in common, such as "yes" for
// "Yes", "YES." and the full-width "ｙｅｓ". It keeps the letter case of short or
// mixed codes, such as "Aa" and "mSv", where that may matter.
func Loose(level string) string {
	const longestCode = 2 // letters
	letters, mixed, last := 0, false, ' '
	level = strings.Map(func(r rune) rune {
		if '！' <= r && r <= '～' {
			r -= '！' - '!'
		}
		if unicode.IsLetter(r) {
			letters++
		}
		mixed = mixed || unicode.IsLower(last) && unicode.IsUpper(r)
		last = r
		return r
	}, level)
	if letters > 0 {
		level = strings.TrimSuffix(level, ".")
	}
	if lower := strings.ToLower(level); letters > longestCode && !mixed || lower == "no" {
		return lower
	}
	return level
}
