package dataset

import (
	"bytes"
	"math"
	"regexp"

	"github.com/sgd/sgd/internal/data/cell"
)

// kinds counts a column's cells in the sample.
type kinds struct {
	numbers, words                 int
	distinctNumbers, distinctWords int
	formatted                      int // words such as 1,234.5, (12) or 5%
}

var formattedNumber = regexp.MustCompile(`^[-+−(]?\p{Sc}?[-+−]? ?\p{Nd}[\p{Nd}.,'’\p{Zs}]*[%\p{Sc}]?[-)]?$`)

func countKinds(rows []sampleRow, j int) (k kinds) {
	column := func(yield func([]byte) bool) {
		for _, row := range rows {
			if j < len(row.cells) && !cell.Missing(row.cells[j]) && !yield(row.cells[j]) {
				return
			}
		}
	}
	for c := range column {
		if isNumber(c) {
			k.numbers++
		} else {
			k.words++
		}
	}
	if k.words == 0 {
		return k
	}
	counts := map[string]int{}
	for c := range column {
		counts[string(c)]++
	}
	for text, count := range counts {
		if isNumber([]byte(text)) {
			k.distinctNumbers++
			continue
		}
		k.distinctWords++
		if formattedNumber.MatchString(text) {
			k.formatted += count
		}
	}
	return k
}

// numeric reports whether the column is meant to hold numbers, so that a word in
// it is a mistake and not a level.
func (k kinds) numeric() bool {
	return k.numbers+k.formatted > 0 && (k.numbers+k.formatted >= k.words-k.formatted || k.distinctNumbers >= k.distinctWords)
}

var thousands = regexp.MustCompile(`^[-+−]?[1-9]\d{0,2}[.,]\d{3}$`)

// findPoint returns the decimal mark. It is a comma only if some number of the
// sample proves it, which 1,234 does not.
func (l *layout) findPoint(slots []slot, o *Options) byte {
	if o.Decimal != 0 {
		return byte(o.Decimal)
	}
	proofs := func(point byte, enough int) (n int) {
		for _, row := range l.sample {
			for j, c := range row.cells[:min(len(row.cells), len(slots))] {
				if bytes.IndexByte(c, point) >= 0 && (slots[j].numeric || point == ',') && isNumber(c) && !thousands.Match(c) {
					n++
				}
				if n == enough {
					return n
				}
			}
		}
		return n
	}
	commas := proofs(',', math.MaxInt)
	if commas == 0 && o.Schema != nil && o.Schema.DecimalComma {
		commas = 1
	}
	if commas > 0 && proofs('.', commas) < commas {
		return ','
	}
	return '.'
}

func anyNumber(c []byte) (float64, bool) {
	if v, ok := cell.Number(c, '.'); ok {
		return v, true
	}
	return cell.Number(c, ',')
}

func isNumber(c []byte) bool {
	_, ok := anyNumber(c)
	return ok
}

// isValue reports whether c is a number or a mark for a missing one.
func isValue(c []byte) bool { return isNumber(c) || len(c) > 0 && cell.Missing(c) }
