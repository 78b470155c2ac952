// Package cell says what the text of a table's cell means. Files and single rows
// are both read through it, so that they are encoded alike. Saved models depend
// on Level and Hash, whose results must never change.
package cell

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Trim removes spaces, and the NULs that pad fixed-width fields, from both ends.
func Trim(text []byte) []byte {
	if n := len(text); n > 0 && visible(text[0]) && visible(text[n-1]) {
		return text
	}
	return bytes.TrimFunc(text, Blank)
}

func visible(c byte) bool { return '!' <= c && c <= '~' }

// Blank reports whether Trim removes r.
func Blank(r rune) bool { return unicode.IsSpace(r) || r == 0 || r == '\ufeff' }

// Missing reports whether trimmed text marks a missing value.
func Missing(text []byte) bool {
	var upper [4]byte
	if len(text) > len(upper) {
		return false
	}
	for i, c := range text {
		if 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		upper[i] = c
	}
	switch string(upper[:len(text)]) {
	case "", "?", "NA", "N/A", "#N/A", "<NA>", "NAN", "NULL":
		return true
	}
	return false
}

// Hash calls add for each bucket that a word of text falls in, in rising order,
// with the bucket's count scaled so that the squares sum to 1.
//
// A word is a run of letters, marks and digits, or one Chinese character. Its
// bucket is the 64-bit FNV-1a hash h of its composed lower-case UTF-8, as
// (h XOR h>>32) mod buckets.
func Hash(text []byte, buckets int, add func(bucket int, value float64)) {
	const basis, prime = 14695981039346656037, 1099511628211
	words := make([]int, 0, 64)
	h, inWord := uint64(basis), false
	endWord := func() {
		if inWord {
			words = append(words, int((h^h>>32)%uint64(buckets)))
		}
		h, inWord = basis, false
	}
	var encoded [utf8.UTFMax]byte
	for _, r := range string(norm.NFC.Bytes(text)) {
		alone := r >= utf8.RuneSelf && unicode.Is(unicode.Han, r)
		letter := unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && unicode.IsMark(r)
		if alone || !letter {
			endWord()
		}
		if letter {
			for _, c := range utf8.AppendRune(encoded[:0], unicode.ToLower(r)) {
				h = (h ^ uint64(c)) * prime
			}
			inWord = true
		}
		if alone {
			endWord()
		}
	}
	endWord()

	slices.Sort(words)
	counts := func(each func(bucket int, count float64)) {
		for start, k := 0, 1; k <= len(words); k++ {
			if k == len(words) || words[k] != words[start] {
				each(words[start], float64(k-start))
				start = k
			}
		}
	}
	squares := 0.0
	counts(func(_ int, count float64) { squares += count * count })
	counts(func(bucket int, count float64) { add(bucket, count/math.Sqrt(squares)) })
}

// Quote quotes text for an error message, cut short if it is long.
func Quote[T string | []byte](text T) string {
	const most = 40 // bytes
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(string(text[:most]), "") + "…")
	}
	return strconv.Quote(string(text))
}
