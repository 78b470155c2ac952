package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/sgd/sgd/internal/cell"
)

// A layout is what the head of a table shows.
type layout struct {
	width  int
	rows   int      // 0 unless it is certain
	header []string // nil if there is none
	sample []sampleRow
}

// A sampleRow is a row of the head.
type sampleRow struct {
	cells    [][]byte
	line     int
	afterGap bool // an empty row comes before it
}

// openRecords finds the layout of a text table, and moves text to its first row of data.
func openRecords(text *lines, head lines, o *Options) (*records, *layout, error) {
	separator := byte(o.Separator)
	if separator == 0 {
		separator = findSeparator(head, o)
	}
	rows, err := sample(head, separator, 200)
	if len(rows) == 0 || err != nil && len(rows) < 3 {
		return nil, nil, cmp.Or(err, errNoRows)
	}
	comments := 0
	for comments < len(rows)-1 && isComment(rows[comments:], separator) {
		comments++
	}
	rows = rows[comments:]
	title := titleRows(rows)
	setApart := rows[title].afterGap && len(rows[0].cells) < len(rows[title].cells)
	if o.Header == NoHeader && !setApart {
		title = 0
	}
	top := rows[title]
	l := &layout{sample: rows[title:]}
	hasHeader, err := l.findHeader(o)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("line %d %w; set Options.Header", top.line, err)
	case hasHeader:
		l.width, l.sample = filled(top.cells), l.sample[1:]
		for _, name := range top.cells[:l.width] {
			if !utf8.Valid(name) {
				return nil, nil, fmt.Errorf("line %d: %w", top.line, errNotUTF8(name))
			}
			l.header = append(l.header, normal(string(name)))
		}
	case title > 0 && !setApart:
		return nil, nil, fmt.Errorf("line %d is not as wide as the rows below it, which have no header; if it is a title, set Options.SkipLines", rows[0].line)
	default:
		for _, row := range l.sample {
			l.width = max(l.width, min(filled(row.cells), len(top.cells)))
		}
		if s := o.Schema; s != nil && l.width < s.Positions && s.Positions <= len(top.cells) && s.Target != strconv.Itoa(s.Positions) {
			l.width = s.Positions // the last column is all gaps
		}
	}
	if l.width > MaxColumns {
		return nil, nil, fmt.Errorf("line %d: the row has more columns than the limit of %d", top.line, MaxColumns)
	}

	r := &records{lines: text, separator: separator}
	for text.number < top.line-1 && err == nil {
		err = text.next()
	}
	if hasHeader && err == nil {
		err = r.next()
	}
	return r, l, err
}

// sample returns up to limit rows of the head, and the error that cut them short.
func sample(head lines, separator byte, limit int) (rows []sampleRow, err error) {
	r := records{lines: &head, separator: separator}
	for size := 0; len(rows) < limit && (size < 2000 || len(rows) < headLines); {
		last := r.number
		if err = r.next(); err != nil {
			break
		}
		if _, err = r.cells(); err != nil {
			break
		}
		rows, size = append(rows, sampleRow{slices.Clone(r.fields), r.first, r.first > last+1}), size+len(r.fields)
	}
	if err == io.EOF {
		err = nil
	}
	return rows, err
}

// findSeparator returns the separator that gives the most rows the same number of
// fields. Ties go to the one that is rarer within values, and spaces come last.
func findSeparator(head lines, o *Options) byte {
	best, bestShare := byte(','), 0.0
	for _, separator := range []byte("\t;|, ") {
		if separator == ' ' && bestShare >= 0.5 || bytes.IndexByte(head.buf, separator) < 0 {
			continue
		}
		rows, err := sample(head, separator, 2*headLines)
		rows = slices.DeleteFunc(rows, func(row sampleRow) bool { return bytes.HasPrefix(row.cells[0], []byte("#")) })
		if len(rows) == 0 && err != nil {
			return separator // the row is too wide, or a quote is open: report that
		}
		widths, most := map[int]int{}, 0
		for _, row := range rows {
			if n := len(row.cells); n > 1 && (separator != ' ' || slices.ContainsFunc(row.cells, isNumber) || bestShare == 0) {
				widths[n]++
				most = max(most, widths[n])
			}
		}
		share := float64(most) / float64(max(len(rows), 1))
		if separator == ' ' && share < 0.5 || separator == ',' && o.Decimal == ',' && bytes.IndexByte(head.buf, '"') < 0 {
			continue
		}
		if share > bestShare {
			best, bestShare = separator, share
		}
	}
	if bestShare == 0 && o.Decimal == ',' {
		return ';' // one column
	}
	return best
}

// usualWidth returns how many cells a row of data fills.
func usualWidth(rows []sampleRow) int {
	var widths []int
	for _, row := range rows[len(rows)/2:] {
		widths = append(widths, filled(row.cells))
	}
	slices.Sort(widths)
	return widths[len(widths)/2]
}

// isComment reports whether the first row is Excel's sep= line, or starts with #
// and is not a row of the table.
func isComment(rows []sampleRow, separator byte) bool {
	last := rows[len(rows)-1].cells
	return bytes.HasPrefix(rows[0].cells[0], []byte("sep=")) || bytes.HasPrefix(rows[0].cells[0], []byte("#")) &&
		(len(rows[0].cells) != len(last) || separator == ' ' && !bytes.HasPrefix(last[0], []byte("#")))
}

// titleRows counts the rows above the table: those that an empty row parts from a
// header, and those that are much narrower than it.
func titleRows(rows []sampleRow) (n int) {
	width := usualWidth(rows)
	for k := 1; k < len(rows)-1 && !isNumber(rows[k-1].cells[0]) && (k == 1 || filled(rows[0].cells) != width); k++ {
		if rows[k].afterGap && filled(rows[k].cells) >= width &&
			!slices.ContainsFunc(rows[k].cells, isValue) && slices.ContainsFunc(rows[k+1].cells, isNumber) {
			return k
		}
	}
	for n < len(rows)-1 && filled(rows[n].cells) <= width/2 && !isNumber(rows[n].cells[0]) {
		n++
	}
	return n
}

// findHeader reports whether the sample's first row names the columns.
func (l *layout) findHeader(o *Options) (bool, error) {
	if o.Header != DetectHeader {
		return o.Header == WithHeader, nil
	}
	top, below := l.sample[0].cells, l.sample[1:]
	var texts []string
	for _, c := range top {
		texts = append(texts, normal(string(c)))
	}
	candidates, positions := cell.NewNames(texts), false
	for _, name := range o.named() {
		if _, err := strconv.Atoi(name); err == nil {
			positions = true
		} else if candidates.Find(name) != cell.Absent {
			return true, nil
		}
	}

	var word []byte // above a column of numbers
	var numbers []float64
	recurs, long := false, false
	for j, c := range top {
		switch v, ok := anyNumber(c); {
		case ok:
			numbers = append(numbers, v)
		case cell.Missing(c):
		case countKinds(below, j).numeric():
			word = c
		default:
			long = long || len(c) > 64
			recurs = recurs || slices.ContainsFunc(below, func(row sampleRow) bool { return j < len(row.cells) && bytes.Equal(row.cells[j], c) })
		}
	}
	switch {
	case word != nil && numbers != nil:
		return false, fmt.Errorf("may be a header, or data with the mistyped number %s", cell.Quote(word))
	case word != nil:
		return true, nil
	case o.Schema != nil && o.Schema.Positions > 0:
		return false, nil
	case countsUp(numbers) && !recurs && len(below) > 0:
		return false, fmt.Errorf("may be data, or a header of columns numbered from %v", numbers[0])
	case numbers != nil || recurs || long:
		return false, nil
	case positions && len(below) > 0:
		return false, fmt.Errorf("may be a header or data, since no column holds numbers")
	}
	return true, nil
}

// countsUp reports whether numbers look like years, or the names that pandas makes up.
func countsUp(numbers []float64) bool {
	for k, v := range numbers {
		if v != numbers[0]+float64(k) {
			return false
		}
	}
	return len(numbers) > 2 && numbers[0] == 0 || len(numbers) > 1 && 1800 < numbers[0] && numbers[0] < 2200
}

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
	formatted := map[string]bool{}
	for c := range column {
		is, seen := formatted[string(c)]
		if !seen && isNumber(c) {
			formatted[string(c)] = false
			k.distinctNumbers++
		} else if !seen {
			is = formattedNumber.Match(c)
			formatted[string(c)] = is
			k.distinctWords++
		}
		if is {
			k.formatted++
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
					if n++; n >= enough {
						return n
					}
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
