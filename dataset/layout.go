package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/sgd/sgd/internal/data/cell"
)

// A layout is what the head of a table shows.
type layout struct {
	width     int
	rows      int         // 0 unless it is certain
	header    []string    // nil if there is none
	firstLine int         // of the header, or else of the data
	sample    []sampleRow // of the data; nil unless they are text
}

// The sample is enough rows to show each column's kind, and fewer if they are wide.
const sampleRows, sampleCells = 200, 2000

// A sampleRow is a row of the head.
type sampleRow struct {
	cells    [][]byte
	line     int
	afterGap bool // an empty row comes before it
}

func (r sampleRow) hasHash() bool { return bytes.HasPrefix(r.cells[0], []byte("#")) }

// openRecords finds the layout of a text table, and returns a decoder that starts at its first row of data.
func openRecords(text *lines, head lines, o *Options) (decoder, error) {
	separator := byte(o.Separator)
	if separator == 0 {
		separator = findSeparator(head, o)
	}
	const leastRows = 3 // show a layout, so that an error below them can wait until its row is read
	rows, err := sample(head, separator, sampleRows)
	if len(rows) == 0 || err != nil && len(rows) < leastRows {
		return nil, cmp.Or(err, errNoRows)
	}
	for len(rows) > 1 && isComment(rows, separator) {
		rows = rows[1:]
	}
	l, err := findLayout(rows, o)
	if err != nil {
		return nil, err
	}
	r := &records{lines: text, separator: separator}
	for text.number < l.firstLine-1 && err == nil {
		err = text.next()
	}
	if l.header != nil && err == nil {
		err = r.next()
	}
	if err != nil {
		return nil, err
	}
	return newTable(r, l, o)
}

// findLayout finds the table in a sample of the rows.
func findLayout(rows []sampleRow, o *Options) (*layout, error) {
	title := titleRows(rows)
	setApart := rows[title].afterGap && len(rows[0].cells) < len(rows[title].cells)
	if o.Header == NoHeader && !setApart {
		title = 0
	}
	top := rows[title]
	l := &layout{firstLine: top.line, sample: rows[title:]}
	header, err := hasHeader(l.sample, o)
	switch {
	case err != nil:
		return nil, fmt.Errorf("line %d %w; set Options.Header", top.line, err)
	case header:
		l.sample = l.sample[1:]
		l.width = filled(top.cells)
		l.header = make([]string, l.width)
		for j, name := range top.cells[:l.width] {
			if !utf8.Valid(name) {
				return nil, fmt.Errorf("line %d: %w", top.line, errNotUTF8(name))
			}
			l.header[j] = normal(string(name))
		}
	case title > 0 && !setApart:
		return nil, fmt.Errorf("line %d is not as wide as the rows below it, which have no header; "+
			"if it is a title, set Options.SkipLines", rows[0].line)
	default:
		for _, row := range l.sample {
			l.width = max(l.width, min(filled(row.cells), len(top.cells)))
		}
		if s := o.Schema; s != nil && l.width < s.Positions && s.Positions <= len(top.cells) && s.Target != strconv.Itoa(s.Positions) {
			l.width = s.Positions // the last column is all gaps
		}
	}
	if l.width > MaxColumns {
		return nil, errTooWide(top.line)
	}
	return l, nil
}

// sample returns up to limit rows of the head, and the error that cut them short.
func sample(head lines, separator byte, limit int) (rows []sampleRow, err error) {
	r := records{lines: &head, separator: separator}
	for size := 0; len(rows) < limit && (size < sampleCells || len(rows) < headLines); {
		last := r.number
		if err = r.next(); err != nil {
			break
		}
		if _, err = r.cells(); err != nil {
			break
		}
		rows = append(rows, sampleRow{cells: r.fields, line: r.first, afterGap: r.first > last+1})
		size += len(r.fields)
		r.fields = nil
	}
	if err == io.EOF {
		err = nil
	}
	return rows, err
}

// findSeparator returns the separator that gives the most rows the same number of
// fields. Ties go to the one that is rarer within values, and spaces are the last resort.
func findSeparator(head lines, o *Options) byte {
	candidates := []byte("\t;|,")
	if o.Decimal == ',' && bytes.IndexByte(head.buf, '"') < 0 {
		candidates = candidates[:3]
	}
	best, bestShare := candidates[len(candidates)-1], 0.0
	for _, separator := range candidates {
		if share := agreement(head, separator); share > bestShare {
			best, bestShare = separator, share
		}
	}
	const majority = 0.5
	if bestShare < majority && agreement(head, ' ') >= majority {
		return ' '
	}
	return best
}

// agreement returns the share of the first rows that separator splits into the
// commonest number of fields above one.
func agreement(head lines, separator byte) float64 {
	if bytes.IndexByte(head.buf, separator) < 0 {
		return 0
	}
	rows, err := sample(head, separator, 2*headLines)
	if len(rows) == 0 && err != nil {
		return 1 // the first row is too wide, or has an open quote: let that be the error
	}
	rows = slices.DeleteFunc(rows, sampleRow.hasHash)
	widths, most := map[int]int{}, 0
	for _, row := range rows {
		if n := len(row.cells); n > 1 {
			widths[n]++
			most = max(most, widths[n])
		}
	}
	return float64(most) / float64(max(len(rows), 1))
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
	first, last := rows[0], rows[len(rows)-1]
	return bytes.HasPrefix(first.cells[0], []byte("sep=")) ||
		first.hasHash() && (len(first.cells) != len(last.cells) || separator == ' ' && !last.hasHash())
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

// hasHeader reports whether the first row names the columns.
func hasHeader(rows []sampleRow, o *Options) (bool, error) {
	if o.Header != DetectHeader {
		return o.Header == WithHeader, nil
	}
	top, below := rows[0].cells, rows[1:]
	texts := make([]string, len(top))
	for j, c := range top {
		texts[j] = normal(string(c))
	}
	candidates, positions := cell.NewNames(texts), false
	for _, name := range o.named() {
		if _, err := strconv.Atoi(name); err == nil {
			positions = true
		} else if candidates.Find(name) != cell.Absent {
			return true, nil
		}
	}

	const longestName = 64 // bytes; more is prose
	var word []byte        // above a column of numbers
	var numbers []float64
	recurs, long := false, false
	for j, c := range top {
		switch v, ok := anyNumber(c); {
		case ok:
			numbers = append(numbers, v)
		case cell.Missing(c):
		case sortKinds(below, j).numeric():
			word = c
		default:
			long = long || len(c) > longestName
			recurs = recurs || slices.ContainsFunc(below, func(row sampleRow) bool {
				return j < len(row.cells) && bytes.Equal(row.cells[j], c)
			})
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
		return false, errors.New("may be a header or data, since no column holds numbers")
	}
	return true, nil
}

// countsUp reports whether numbers look like years, or the names that pandas makes up.
func countsUp(numbers []float64) bool {
	const firstYear, lastYear = 1800, 2200
	for k, v := range numbers {
		if v != numbers[0]+float64(k) {
			return false
		}
	}
	return len(numbers) > 2 && numbers[0] == 0 || len(numbers) > 1 && firstYear < numbers[0] && numbers[0] < lastYear
}

// kinds sorts a column's cells in the sample, but for the gaps.
type kinds struct{ numbers, words [][]byte }

// formattedNumber matches words such as 1,234.5, (12) or 5%.
var formattedNumber = regexp.MustCompile(`^[-+−(]?\p{Sc}?[-+−]? ?\p{Nd}[\p{Nd}.,'’\p{Zs}]*[%\p{Sc}]?[-)]?$`)

func sortKinds(rows []sampleRow, j int) kinds {
	k := kinds{numbers: make([][]byte, 0, len(rows))}
	for _, row := range rows {
		switch {
		case j >= len(row.cells) || cell.Missing(row.cells[j]):
		case isNumber(row.cells[j]):
			k.numbers = append(k.numbers, row.cells[j])
		default:
			k.words = append(k.words, row.cells[j])
		}
	}
	return k
}

// numeric reports whether the column is meant to hold numbers, so that a word in
// it is a mistake and not a level.
func (k kinds) numeric() bool {
	plainWords := len(slices.DeleteFunc(slices.Clone(k.words), formattedNumber.Match))
	numbers := len(k.numbers) + len(k.words) - plainWords
	return numbers > 0 && (numbers >= plainWords || distinct(k.numbers) >= distinct(k.words))
}

func distinct(cells [][]byte) int {
	return len(slices.CompactFunc(slices.SortedFunc(slices.Values(cells), bytes.Compare), bytes.Equal))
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
