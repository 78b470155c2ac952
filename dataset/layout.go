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
	"strings"
	"unicode/utf8"

	"github.com/sgd/sgd/internal/data/cell"
)

// A layout is what the head of a table shows.
type layout struct {
	width     int
	rows      int         // 0 unless it is certain
	header    []string    // nil if there is none
	doubt     error       // why the header, though likely, has to be confirmed
	rowNames  int         // so many of the first columns only label the rows
	counter   bool        // the column after those may do so too
	separator byte        // 0 unless the rows are text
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
	quoted   bool // its first cell is
}

func (r sampleRow) hasHash() bool { return bytes.HasPrefix(r.cells[0], []byte("#")) }

func (r sampleRow) hasValue() bool { return slices.ContainsFunc(r.cells, isValue) }

func (r sampleRow) joined(by string) []byte { return bytes.Join(r.cells, []byte(by)) }

// openRecords finds the layout of a text table, and returns a decoder that starts at its first row of data.
func openRecords(text *lines, head lines, o *request) (decoder, error) {
	l, err := geoEASLayout(head, &o.Options)
	if l == nil && err == nil {
		l, err = findLayout(head, &o.Options)
	}
	if err != nil {
		return nil, err
	}
	r := &records{lines: text, separator: l.separator}
	for text.number < l.firstLine-1 && err == nil {
		err = text.next()
	}
	if l.header != nil && err == nil {
		err = r.next()
	}
	if err != nil {
		return nil, err
	}
	if !o.training {
		r.gaps = make([][]byte, l.width)
	}
	return newTable(r, l, o)
}

// geoEASLayout returns nil unless the file is GSLIB's: a title, the number of
// columns, a line for the name of each, and rows of that many numbers.
func geoEASLayout(head lines, o *Options) (*layout, error) {
	if o.Header == NoHeader || head.next() != nil || head.next() != nil {
		return nil, nil
	}
	count, _, _ := strings.Cut(strings.TrimSpace(string(head.text())), " ") // a grid's size may follow
	l := &layout{separator: ' '}
	l.width, _ = strconv.Atoi(count)
	var names [][]byte
	for len(names) < l.width && head.next() == nil {
		if words := bytes.Fields(head.text()); len(words) == 0 || isValue(words[0]) {
			return nil, nil
		}
		names = append(names, cell.Trim(head.text()))
	}
	l.firstLine = head.number
	l.sample, _ = sample(head, ' ', sampleRows) // an error recurs when its row is read
	if l.width < 2 || len(l.sample) == 0 || len(l.sample[0].cells) != l.width || countIf(l.sample[0].cells, isValue) < l.width {
		return nil, nil
	}
	return l, l.setHeader(names)
}

// findLayout finds the table in the head of a file.
func findLayout(head lines, o *Options) (*layout, error) {
	l := &layout{separator: byte(o.Separator)}
	if l.separator == 0 {
		l.separator = findSeparator(head, o)
	}
	const leastRows = 3 // show a layout, so that an error below them can wait until its row is read
	rows, err := sample(head, l.separator, sampleRows)
	if len(rows) == 0 || err != nil && len(rows) < leastRows {
		return nil, cmp.Or(err, errNoRows)
	}
	top := rows[0].line
	for len(rows) > 1 && isComment(rows, l.separator) && !uncomment(rows, o) {
		rows = rows[1:]
	}
	if err = l.locate(rows, o); o.Separator == 0 {
		err = cmp.Or(l.checkSpaces(rows, err), err, l.checkComma(o))
	}
	if err != nil {
		return nil, err
	}
	if l.header == nil && l.firstLine == top {
		l.firstLine = head.number + 1 // with any empty rows above
	}
	return l, nil
}

// checkSpaces refuses to split at spaces what may be one column: uneven lines of words, or a word above no clear table.
func (l *layout) checkSpaces(rows []sampleRow, err error) error {
	top := rows[0]
	k := slices.IndexFunc(rows, func(row sampleRow) bool { return len(row.cells) != len(top.cells) })
	if l.separator != ' ' || k < 0 || rows[k].afterGap || l.rowNames > 0 {
		return nil
	}
	ragged := slices.ContainsFunc(l.sample, func(row sampleRow) bool { return len(row.cells) != l.width })
	if slices.ContainsFunc(rows, sampleRow.hasValue) && (len(top.cells) > 1 || err == nil && l.doubt == nil && !ragged) {
		return nil
	}
	return fmt.Errorf("lines %d and %d have %d and %d words; if each line is one value, set Options.Separator to ',', "+
		"and if spaces part the columns, set it to ' ', with SkipLines for any title",
		top.line, rows[k].line, len(top.cells), len(rows[k].cells))
}

var (
	// decimalsOnly matches 3,05 and -0,5, as two whole numbers are not written.
	decimalsOnly = regexp.MustCompile(`^(-?\d+,0\d+|-0,\d+)$`)
	// lastDecimals matches a line whose last word may be a number with a decimal comma.
	lastDecimals = regexp.MustCompile(` -?\d+,\d+$`)
)

// checkComma refuses two columns with no header if the comma between them shows signs of being a decimal one.
func (l *layout) checkComma(o *Options) error {
	if l.separator != ',' || l.header != nil || l.width != 2 || o.Decimal != 0 || o.Schema != nil {
		return nil
	}
	spaced := 0
	for _, row := range l.sample {
		line := row.joined(",")
		if lastDecimals.Match(line) && !isDate(row.cells[0]) {
			spaced++
		}
		if decimalsOnly.Match(line) || spaced == len(l.sample) {
			return fmt.Errorf("line %d: the comma of %s may be a decimal mark or part two columns; "+
				"set Options.Decimal or Options.Separator to ','", row.line, cell.Quote(line))
		}
	}
	return nil
}

// uncomment turns the first row into a header if it is a comment like NumPy's, and the options name one of its columns.
func uncomment(rows []sampleRow, o *Options) bool {
	names := slices.Clone(rows[0].cells)
	names[0] = bytes.TrimLeft(names[0], "#")
	if len(names[0]) == 0 {
		names = names[1:]
	}
	next := rows[1]
	if o.Header == NoHeader || len(names) != len(next.cells) || next.hasHash() || !namesAny(names, o) || namesAny(next.cells, o) {
		return false
	}
	rows[0].cells = names
	return true
}

// namesAny reports whether the options call a column by one of the cells, and not by its position.
func namesAny(cells [][]byte, o *Options) bool {
	texts := make([]string, len(cells))
	for j, c := range cells {
		texts[j] = normal(string(c))
	}
	candidates := cell.NewNames(texts)
	return slices.ContainsFunc(o.named(), func(name string) bool {
		return !isPosition(name) && candidates.Find(name) != cell.Absent
	})
}

func isPosition(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil
}

func (l *layout) setHeader(names [][]byte) error {
	l.width, l.header = len(names), make([]string, len(names))
	for j, name := range names {
		if !utf8.Valid(name) {
			return fmt.Errorf("line %d: %w", l.firstLine, errNotUTF8(name))
		}
		if word, ok := bytes.CutPrefix(name, []byte("# ")); ok && j == 0 && !bytes.Contains(word, []byte(" ")) {
			name = word // NumPy's mark for a header
		}
		l.header[j] = normal(string(name))
	}
	return nil
}

// locate finds the header and the data in a sample of the rows.
func (l *layout) locate(rows []sampleRow, o *Options) error {
	title := titleRows(rows)
	setApart := rows[title].afterGap && len(rows[0].cells) < len(rows[title].cells)
	if o.Header == NoHeader && !setApart {
		title = 0
	}
	top := rows[title]
	l.firstLine, l.sample = top.line, rows[title:]
	header, err := hasHeader(l.sample, o)
	if err != nil {
		l.doubt = fmt.Errorf("line %d %w; set Options.Header", top.line, err)
	}
	switch {
	case err != nil && !header:
		return l.doubt
	case header:
		l.sample = l.sample[1:]
		if err := l.setHeader(top.cells[:filled(top.cells)]); err != nil {
			return err
		}
		l.findRowNames(top)
	case title > 0 && !setApart:
		return fmt.Errorf("line %d is not as wide as the rows below it, which have no header; "+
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
		return errTooWide(top.line)
	}
	return nil
}

// sampled reports whether so many rows and cells are enough.
func sampled(rows, cells, limit int) bool {
	return rows >= limit || cells >= sampleCells && rows >= headLines
}

// sample returns up to limit rows of the head, and the error that cut them short.
func sample(head lines, separator byte, limit int) (rows []sampleRow, err error) {
	r := records{lines: &head, separator: separator}
	for size := 0; !sampled(len(rows), size, limit); size += len(r.spans) {
		last := r.number
		if err = r.next(); err == nil {
			_, err = r.cells()
		}
		if err == io.EOF {
			break
		} else if err != nil {
			return rows, err
		}
		rows = append(rows, sampleRow{cells: r.fields, line: r.first, afterGap: r.first > last+1, quoted: r.spans[0].quoted})
		r.fields = nil
	}
	return rows, nil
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
	if bestShare >= majority && best != '\t' {
		return best
	}
	spaces := agreement(head, ' ')
	strayTabs := spaces == 1 && bestShare < 1 || spaces >= bestShare && alignedNumbers.Match(head.buf)
	if spaces >= majority && (bestShare < majority || strayTabs) && !isOneColumn(head, o) {
		return ' '
	}
	return best
}

// isOneColumn reports whether the spaces lie within values: the options name the whole first
// line and no word below it, or that line is one word above amounts that all have one unit.
func isOneColumn(head lines, o *Options) bool {
	rows, _ := sample(head, ' ', headLines)
	if len(rows) < 2 || slices.ContainsFunc(rows[1:], func(row sampleRow) bool { return namesAny(row.cells, o) }) {
		return false
	}
	top, below := rows[0], rows[1:]
	amounts := countIf(below, func(row sampleRow) bool { return quantity.Match(row.joined(" ")) }) == len(below)
	oneUnit := distinct(column(below, 0, &cell.Notation{})) == 1 || distinct(column(below, 1, &cell.Notation{})) == 1
	return namesAny([][]byte{top.joined(" ")}, o) || len(top.cells) == 1 && amounts && oneUnit
}

var alignedNumbers = regexp.MustCompile(`\d  +[-+.]?\d`)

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
			!rows[k].hasValue() && slices.ContainsFunc(rows[k+1].cells, isNumber) {
			return k
		}
	}
	for n < len(rows)-1 && filled(rows[n].cells) <= width/2 && !isNumber(rows[n].cells[0]) {
		n++
	}
	return n
}

// hasHeader reports whether the first row names the columns. With an error, true means that it very likely does.
func hasHeader(rows []sampleRow, o *Options) (bool, error) {
	if o.Header != DetectHeader {
		return o.Header == WithHeader, nil
	}
	top, below := rows[0].cells, rows[1:]
	if namesAny(top, o) {
		return true, nil
	}

	const longestName = 64 // bytes; more is prose
	const longRun = 5      // data hardly ever count up across so many columns
	var word []byte        // above a column of numbers
	var numbers []float64
	recurs, long := false, false
	for j, c := range top {
		switch v, ok := anyNumber(c); {
		case ok || isMeasure(c):
			numbers = append(numbers, v)
		case isValue(c) || len(c) == 0 || word != nil:
		case sortKinds(column(below, j, &cell.Notation{Marks: o.marks()})).measured():
			word = c
		default:
			long = long || len(c) > longestName
			recurs = recurs || slices.ContainsFunc(below, func(row sampleRow) bool {
				return j < len(row.cells) && bytes.Equal(row.cells[j], c)
			})
		}
	}
	likely := len(numbers) >= longRun && countsUp(numbers)
	switch {
	case word != nil && numbers != nil:
		return likely, fmt.Errorf("may be a header, or data with the mistyped number %s", cell.Quote(word))
	case word != nil:
		return true, nil
	case o.Schema != nil && o.Schema.Positions > 0:
		return false, nil
	case countsUp(numbers) && !recurs && len(below) > 0:
		return likely, fmt.Errorf("may be data, or a header of columns numbered from %v", numbers[0])
	case !recurs && labelsColumns(top, below):
		return false, errors.New("may be data, or a header of numbers, as it is unlike the rows below")
	case numbers != nil || recurs || long:
		return false, nil
	case slices.ContainsFunc(o.named(), isPosition) && len(below) > 0:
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

// labelsColumns reports whether the top row's numbers rise or fall, as wavelengths do, and each is unlike
// those below it: far outside their range, or whole above fractions.
func labelsColumns(top [][]byte, below []sampleRow) bool {
	const leastRows, far = 3, 5 // rows that show a range, and its multiple
	var labels []float64
	for j, c := range top {
		label, ok := anyNumber(c)
		if !ok {
			continue
		}
		var values []float64
		for _, text := range sortKinds(column(below, j, &cell.Notation{})).numbers {
			v, _ := anyNumber(text)
			values = append(values, v)
		}
		if len(values) < leastRows {
			return false
		}
		low, high := slices.Min(values), slices.Max(values)
		fractions := countIf(values, func(v float64) bool { return v != math.Trunc(v) })
		if max(low-label, label-high) <= far*(high-low) && !(wholeNumber.Match(c) && 2*fractions > len(values)) {
			return false
		}
		labels = append(labels, label)
	}
	if len(labels) > 1 && labels[0] > labels[1] {
		slices.Reverse(labels)
	}
	return len(labels) > 1 && slices.IsSorted(labels) && len(slices.Compact(labels)) == len(labels)
}
