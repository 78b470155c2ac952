package cell

import (
	"strconv"
	"strings"
	"unicode"
)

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
