package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
)

var (
	wholeNumber = regexp.MustCompile(`^\d+$`)
	// formattedNumber matches words such as 1,234.5, (12) or 5%.
	formattedNumber = regexp.MustCompile(`^[-+−(]?(\p{Sc} ?)?[-+−(]? ?\p{Nd}[\p{Nd}.,'’\p{Zs}]*[%\p{Sc}]?[-)]?$`)
	// quantity matches 12 kg and R$ 12, and captures the unit.
	quantity = regexp.MustCompile(`^[-+−]?\d[\d.,]*\p{Zs}?([\pL°][\pL/²³]{0,7})$|^(\pL{1,2}\p{Sc}|[A-Z]{3}\p{Zs})\p{Zs}?\d[\d.,]*$`)
	// doubtfulDate matches 3/4/21 and 3-Apr-21, and captures the mark, the middle and the year.
	doubtfulDate = regexp.MustCompile(`^\d\d?([-/.])(\d\d?|[A-Za-z]{3})[-/.](\d{4}|\d\d)([ T]\d.*)?$`)
)

// column returns the cells of a column of the sample, but for the gaps.
func column(rows []sampleRow, j int, n *cell.Notation) (cells [][]byte) {
	cells = make([][]byte, 0, len(rows))
	for _, row := range rows {
		if j < len(row.cells) && !n.Missing(row.cells[j]) {
			cells = append(cells, row.cells[j])
		}
	}
	return cells
}

// kinds sorts a column's cells.
type kinds struct{ numbers, words [][]byte }

func sortKinds(cells [][]byte) kinds {
	k := kinds{numbers: make([][]byte, 0, len(cells))}
	for _, c := range cells {
		if isNumber(c) {
			k.numbers = append(k.numbers, c)
		} else {
			k.words = append(k.words, c)
		}
	}
	return k
}

// numeric reports whether the column is meant to hold numbers, so that a word in
// it is a mistake and not a level.
func (k kinds) numeric() bool {
	numbers := len(k.numbers) + countIf(k.words, formattedNumber.Match)
	plainWords := len(k.numbers) + len(k.words) - numbers
	return numbers > 0 && (numbers >= plainWords || distinct(k.numbers) >= distinct(k.words))
}

// coded reports whether the column has so few values, and so often, that its whole numbers may be levels, as in 4, f, r.
func (k kinds) coded() bool {
	const mostCodes = 12 // as many as months; more are likelier a count
	if slices.ContainsFunc(k.numbers, func(c []byte) bool { return bytes.ContainsAny(c, ".,") }) {
		return false
	}
	codes := distinct(k.numbers) + distinct(k.words)
	return codes <= mostCodes && 2*codes <= len(k.numbers)+len(k.words)
}

// mostly reports whether over half of the cells are words of some kind.
func (k kinds) mostly(is func([]byte) bool) bool {
	return 2*countIf(k.words, is) > len(k.numbers)+len(k.words)
}

// measured reports whether the column holds numbers or dates, and thus not its own name.
func (k kinds) measured() bool { return k.numeric() || k.mostly(isMeasure) }

// isMeasure reports whether a word is a date or a formatted number.
func isMeasure(c []byte) bool { return formattedNumber.Match(c) || doubtfulDate.Match(c) || isDate(c) }

// isPaddedCode is true of 007, but not of the month 07.
func isPaddedCode(c []byte) bool { return len(c) > 2 && c[0] == '0' && !bytes.ContainsAny(c, ".,eE") }

func isDate(c []byte) bool { return cell.DateLayout(c) != "" }

// classify settles how a field is read, from some of its cells, or finds it at fault.
func (t *table) classify(f *field, cells [][]byte) {
	k := sortKinds(cells)
	first := func(is func([]byte) bool) []byte { return k.words[slices.IndexFunc(k.words, is)] }
	switch {
	case k.mostly(isDate):
		f.form.Date = cell.DateLayout(first(isDate))
	case k.mostly(doubtfulDate.Match):
		t.blameDates(f, first(doubtfulDate.Match), k.words)
	case f.Kind == sgd.Categorical:
		f.form.Date = time.DateOnly // a part of a date is wanted
	case k.numeric():
		f.coded = k.coded()
		for _, word := range k.words {
			if formattedNumber.Match(word) {
				f.form.Unit = cmp.Or(f.form.Unit, cell.Sign(word))
			}
		}
		if i := slices.IndexFunc(k.numbers, isPaddedCode); i >= 0 && f.role == input && !f.number {
			t.refuse(f, cell.Quote(k.numbers[i])+" has leading zeros, like an ID or a code; "+
				"name the column in Options.Keep, Ignore, Categorical or Numeric", t.ignoring(f)...)
		}
	case k.mostly(quantity.Match) && t.blameUnits(f, k.words):
	case !f.number:
		f.Kind, f.levels = sgd.Categorical, &levels{}
	}
}

// blameDates asks for the layout of dates like the example, and offers it if only one fits.
func (t *table) blameDates(f *field, example []byte, cells [][]byte) {
	parts := doubtfulDate.FindStringSubmatch(string(example))
	year := "2006"[4-len(parts[3]):]
	orders := [][]string{{"2", "1", year}, {"1", "2", year}, {year, "1", "2"}}
	if !wholeNumber.MatchString(parts[2]) {
		orders = [][]string{{"2", "Jan", year}, {year, "Jan", "2"}}
	}
	var layouts []string
	var fix []setting
	for _, order := range orders {
		layout := strings.Join(order, parts[1])
		if countIf(cells, func(c []byte) bool { return cell.Fits(c, layout) }) == len(cells) {
			layouts = append(layouts, fmt.Sprintf("%q", layout))
			fix = []setting{entry("Dates", t.key(f), layout)}
		}
	}
	century := ""
	if year == "06" {
		century = "; the years 69 to 99 will be 1969 to 1999, and 00 to 68 will be 2000 to 2068, so write any others in full"
	}
	if len(layouts) > 1 || len(layouts) == 1 && century != "" {
		fix = nil // only the user can tell
	} else if layouts == nil {
		layouts, fix = []string{`as in package time`}, t.ignoring(f)
	}
	t.refuse(f, fmt.Sprintf("%s looks like a date, whose day and month are never guessed; in Options.Dates give its layout, %s "+
		"(2 is the day and 1 the month), or name the column in Options.Categorical or Ignore%s",
		cell.Quote(example), strings.Join(layouts, " or "), century), fix...)
}

// blameUnits reports whether the cells are amounts of some unit, and asks for it.
func (t *table) blameUnits(f *field, cells [][]byte) bool {
	const leastAmounts = 3 // with fewer, levels fit as the numbers would
	const mostUnits = 3    // more are the letters of codes
	amounts := map[string][][]byte{}
	commonest := ""
	for _, c := range cells {
		if parts := quantity.FindSubmatch(c); parts != nil {
			unit := string(cell.Trim(slices.Concat(parts[1], parts[2])))
			amounts[unit] = append(amounts[unit], c)
			if len(amounts[unit]) > len(amounts[commonest]) {
				commonest = unit
			}
		}
	}
	if distinct(amounts[commonest]) < leastAmounts || len(amounts) > mostUnits || commonest == "th" {
		return false
	}
	why := cell.Quote(amounts[commonest][0]) + " may be a number with a unit, or a level; " +
		"if all have one unit, give it in Options.Units, or else name the column in Options.Categorical or Ignore"
	if len(amounts) > 1 {
		t.refuse(f, why, t.ignoring(f)...)
	} else {
		f.form.Unit = commonest
		fix := []setting{entry("Units", t.key(f), commonest)}
		t.faults[faultKey{f.position, ofUnit}] = &fault{message: t.name(f) + ": " + why, fix: fix}
	}
	return true
}

// findPoint settles the decimal mark. Only the numbers of columns in use can prove
// it, and 1,234 proves nothing. That has thousands only if its own column has a proof.
func (t *table) findPoint(l *layout) {
	n := &t.notation
	const enough = 20 // dots outvote a stray comma
	var proofs [256]int
	mixed := false   // some column has both whole numbers and ones like 1.250
	amounts := false // some column has a currency or a unit
	for k := range t.fields {
		if f := &t.fields[k]; f.isNumber() && f.form.Date == "" {
			cells := column(l.sample, f.position, n)
			for _, c := range cells {
				if !f.form.Grouped || proofs['.'] < enough || proofs[','] > 0 || bytes.IndexByte(c, ',') >= 0 {
					point := cell.ProvenPoint(c, f.form.Unit)
					proofs[point]++
					f.form.Grouped = f.form.Grouped || point != 0
				}
			}
			amounts = amounts || f.form.Unit != "" && f.form.Unit != "%"
			mixed = mixed || proofs['.'] == 0 && slices.ContainsFunc(cells, wholeNumber.Match) &&
				slices.ContainsFunc(cells, func(c []byte) bool { return bytes.Contains(c, []byte(".")) })
		}
	}
	dots, commas := proofs['.'], proofs[',']
	n.Point = '.'
	grouped := t.Schema != nil && t.Schema.Thousands && !t.Schema.DecimalComma // in every column
	switch {
	case t.Decimal != 0:
		n.Point, grouped = byte(t.Decimal), true
	case commas > dots:
		n.Point, grouped = ',', false
	case dots > 0:
		grouped = grouped || l.separator == ',' // a locale with decimal commas would have another separator
	case l.sample == nil:
	case t.Schema != nil && t.Schema.DecimalComma:
		n.Point = ','
	default: // as spreadsheets with decimal commas save
		n.Unsure = l.separator == ';' || t.Schema == nil && (amounts || l.separator == '\t' && mixed)
	}
	t.point = n.Point
	if n.Unsure {
		t.point = noPoint
	}
	agreed := min(dots, commas) == 0 || t.Decimal != 0
	for k := range t.fields {
		form := &t.fields[k].form
		form.Grouped = agreed && (grouped || form.Grouped)
	}
}

func countIf[T any](list []T, is func(T) bool) (n int) {
	for _, v := range list {
		if is(v) {
			n++
		}
	}
	return n
}

func distinct(cells [][]byte) int {
	return len(slices.CompactFunc(slices.SortedFunc(slices.Values(cells), bytes.Compare), bytes.Equal))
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
func isValue(c []byte) bool {
	return isNumber(c) || len(c) > 0 && cell.Missing(c) || string(c) == `\N` || string(c) == "."
}
