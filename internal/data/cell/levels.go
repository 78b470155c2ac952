package cell

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"weak"

	"golang.org/x/text/unicode/norm"
)

const (
	// MissingLevel is the level that fills a gap in a categorical column.
	MissingLevel = "(missing)"
	// OtherLevel is the level that rare ones are pooled in.
	OtherLevel = "(other)"
)

// derived holds what has been made of each list for as long as the list lives. A schema
// thus stays a plain value, and a row costs the same however many levels there are.
var derived sync.Map

// shared returns derive(list, with), for a list that does not change. It takes only one derive for each type of list.
func shared[T any, With comparable, V any](list []T, with With, derive func([]T, With) V) V {
	if len(list) == 0 {
		return derive(nil, with)
	}
	type identity struct {
		first  weak.Pointer[T]
		length int
		with   With
	}
	key := identity{weak.Make(&list[0]), len(list), with}
	v, known := derived.Load(key)
	if !known {
		v = derive(list, with)
		derived.Store(key, v)
		runtime.AddCleanup(&list[0], derived.Delete, any(key))
	}
	return v.(V)
}

// SortLevels puts levels in R's order: by value if all are numbers, and else
// without regard to case. MissingLevel comes first and OtherLevel last.
func SortLevels(levels []string) {
	type key struct {
		place         int
		value         float64
		folded, level string
	}
	keys, numbers := make([]key, len(levels)), true
	for k, level := range levels {
		v, ok := Number([]byte(strings.Replace(level, ",", ".", 1)), '.')
		keys[k] = key{0, v, strings.ToLower(level), level}
		switch level {
		case MissingLevel:
			keys[k].place = -1
		case OtherLevel:
			keys[k].place = 1
		default:
			numbers = numbers && (ok || Missing([]byte(level)))
			if !ok {
				keys[k].value = math.Inf(1) // NA follows the numbers
			}
		}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if a.place != b.place || numbers && a.value != b.value {
			return cmp.Or(a.place-b.place, cmp.Compare(a.value, b.value))
		}
		return cmp.Or(strings.Compare(a.folded, b.folded), strings.Compare(b.level, a.level))
	})
	for k := range keys {
		levels[k] = keys[k].level
	}
}

// Level returns the level that text stands for: its accents are composed, any run
// of spaces is one space, and the code 3.0 is the code 3.
func Level(text string) string {
	text = strings.Join(strings.FieldsFunc(norm.NFC.String(text), Blank), " ")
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
	}, norm.NFC.String(level))
	if letters > 0 {
		level = strings.TrimSuffix(level, ".")
	}
	if lower := strings.ToLower(level); letters > longestCode && !mixed || lower == "no" {
		return lower
	}
	return level
}
