package dataset

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/sgd/sgd/internal/data/cell"
)

// records reads the rows of a text table. Quotes follow RFC 4180, but a quote
// that does not enclose a whole field is an ordinary character, and a row may
// have R's \" in place of "". It exists because it is 2 to 3 times as fast as encoding/csv.
type records struct {
	*lines
	separator byte // ' ' is any run of spaces and tabs
	first     int  // the line that the row starts on
	open      bool // the row has not been read, so it may go on past this line
	spans     []span
	fields    [][]byte

	// Among rows to predict an empty one is a row of gaps, unless only empty ones follow.
	gaps    [][]byte // such a row; nil for rows to learn from
	waiting int      // of them come before the one in the text
}

// A span is a field's place in its row.
type span struct {
	start, end int32
	quoted     bool
}

func (r *records) where() string { return fmt.Sprintf("line %d", r.first-r.waiting) }

// next moves to the next row.
func (r *records) next() error {
	if r.waiting > 0 {
		r.waiting--
		return nil
	}
	if r.open && bytes.IndexByte(r.text(), '"') >= 0 {
		if err := r.split(); err != nil {
			return err
		}
	}
	r.open = false
	for empty := 0; ; {
		if err := r.lines.next(); err != nil {
			return err
		}
		r.first, r.open = r.number, true
		line := r.text()
		content := len(line) > 0 && line[len(line)-1]-'0' < 10 || bytes.ContainsFunc(line, r.isContent)
		if !content {
			if err := r.split(); err != nil {
				return err
			}
		}
		if content || filled(r.fields) > 0 {
			r.waiting = empty
			return nil
		}
		blank := len(r.fields) <= 1 && bytes.IndexByte(r.text(), '"') < 0
		if r.gaps != nil && (!blank || len(r.gaps) == 1) { // a spreadsheet saves a gap in its only column as a blank line
			empty++
		}
	}
}

func (r *records) isContent(c rune) bool { return c != rune(r.separator) && c != '"' && !cell.Blank(c) }

// cells returns the row's fields, trimmed.
func (r *records) cells() (_ [][]byte, err error) {
	if r.waiting > 0 {
		return r.gaps, nil
	}
	if r.open {
		err = r.split()
	}
	return r.fields, err
}

func (r *records) quick(slots []slot, point byte, values []float64, texts [][]byte) bool {
	if !r.open || r.waiting > 0 {
		return false
	}
	r.open = !r.readLine(r.text(), slots, point, values, texts)
	return !r.open
}

// readLine reads the common row in one pass: it has no gaps, and its quotes hold no quote or line break.
func (r *records) readLine(line []byte, slots []slot, point byte, values []float64, texts [][]byte) bool {
	i := 0
	separator, barePoint := r.separator, point
	if point == separator {
		barePoint = noPoint
	}
	for j, s := range slots {
		if i < len(line) && line[i] <= ' ' {
			i = r.skipSpaces(line, i)
		}
		switch start := i; {
		case i >= len(line):
			return false
		case line[i] == '"' && s.numeric:
			values[s.index], i = cell.Scan(line, i+1, point)
			if i < 0 || i == len(line) || line[i] != '"' {
				return false
			}
			i++
		case line[i] == '"':
			n := bytes.IndexByte(line[i+1:], '"')
			if n < 0 || line[i+n] == '\\' {
				return false
			}
			i += n + 2
			if s.index >= 0 {
				texts[j] = cell.Trim(line[start+1 : i-1])
			}
		case s.numeric:
			values[s.index], i = cell.Scan(line, i, barePoint)
			if i < 0 {
				return false
			}
		default:
			i = r.fieldEnd(line, i)
			if s.index >= 0 {
				texts[j] = cell.Trim(line[start:i])
			}
		}
		if i < len(line) && line[i] != separator && !r.endsField(line[i]) {
			return false
		}
		i++
	}
	return r.skipSpaces(line, i) >= len(line)
}

// escapedField is a quoted field with backslashes for escapes, as R's write.table writes it.
const escapedField = `"(?:[^"\\]|\\.)*"`

var (
	escapedStart = regexp.MustCompile(`^` + escapedField)
	// escapedRow matches a row in which each quote belongs to such a field. A path such as "C:\data\" does not.
	escapedRow = regexp.MustCompile(`^(?:(?:[^"]*[,;|\s])?` + escapedField + `(?:[,;|\s]|$))+[^"]*$`)
)

// split finds the row's fields, reading on where a quoted one holds line breaks.
func (r *records) split() error {
	r.open = false
	r.spans = r.spans[:0]
	quote := []byte(`\"`)
	escaped := bytes.Contains(r.text(), quote) && escapedRow.Match(r.text())
	if !escaped {
		quote = []byte(`""`)
	}
	for i := 0; i <= len(r.text()); i++ {
		line := r.text()
		i = r.skipSpaces(line, i)
		if i == len(line) && r.separator == ' ' {
			break
		}
		if len(r.spans) > MaxColumns { // one more may follow a last separator
			return errTooWide(r.first)
		}
		s, end, err := r.field(i, escaped)
		if err != nil {
			return err
		}
		r.spans = append(r.spans, s)
		i = end
	}
	r.fields = slices.Grow(r.fields[:0], len(r.spans))
	line := r.text()
	for _, s := range r.spans {
		text := line[s.start:s.end]
		if r.number > r.first && r.betweenDittos(text) {
			return fmt.Errorf("line %d: a lone quote, like a ditto mark, joins the rows up to line %d in one cell; "+
				"write out the values that such marks stand for", r.first, r.number)
		}
		if s.quoted && bytes.IndexByte(text, '"') >= 0 {
			text = bytes.ReplaceAll(text, quote, []byte(`"`))
		}
		r.fields = append(r.fields, cell.Trim(text))
	}
	return nil
}

// betweenDittos reports whether a field's text is the end of one row and the start of another.
func (r *records) betweenDittos(text []byte) bool {
	if r.separator != ' ' {
		text = bytes.Trim(text, " ")
	}
	isEdge := func(c byte) bool { return c == '\n' || r.endsField(c) }
	return bytes.IndexByte(text, '\n') >= 0 && isEdge(text[0]) && isEdge(text[len(text)-1]) &&
		bytes.Count(text, []byte{r.separator}) >= len(r.spans)-1 && (text[0] != '\n' || text[len(text)-1] != '\n')
}

// field returns the text of the field that starts at i, and where the field ends.
func (r *records) field(i int, escaped bool) (s span, end int, err error) {
	length, number := len(r.text()), r.number
	if escaped {
		end = i + len(escapedStart.Find(r.text()[i:]))
		if end > i && r.fieldEnd(r.text(), end) == end {
			return span{int32(i + 1), int32(end - 1), true}, end, nil
		}
	}
	if i < length && r.text()[i] == '"' {
		closing, end, err := r.closeQuote(i + 1)
		switch {
		case closing >= 0:
			return span{int32(i + 1), int32(closing), true}, end, nil
		case err != nil && err != io.EOF && err == r.err:
			return s, 0, err
		case r.separator != '\t' && (err != nil || r.number > number):
			return s, 0, fmt.Errorf("line %d: a field opens with a quote that is never closed", number)
		}
		r.truncate(length, number) // the quote is an ordinary character
	}
	end = r.fieldEnd(r.text(), i)
	return span{int32(i), int32(end), false}, end, nil
}

// closeQuote reads on to the quote that closes the field whose text begins at i.
// It returns that and the end of the field, or -1 if no quote does.
//
// Tab-separated text is seldom quoted and often has stray quotes, so there a
// field cannot hold both a line break and a tab: that would swallow whole rows.
func (r *records) closeQuote(i int) (closing, end int, err error) {
	number, tabs := r.number, false
	for {
		line := r.text()
		text, rest, found := bytes.Cut(line[i:], []byte{'"'})
		tabs = tabs || r.separator == '\t' && bytes.IndexByte(text, '\t') >= 0
		i += len(text)
		switch {
		case tabs && (!found || r.number > number):
			return -1, 0, nil
		case !found:
			if err := r.extend(); err != nil {
				return -1, 0, err
			}
		case len(rest) > 0 && rest[0] == '"': // a doubled quote is text
			i += 2
		default:
			end = i + 1
			if r.separator != ' ' {
				end = r.skipSpaces(line, end)
			}
			if end < len(line) && !r.endsField(line[end]) {
				return -1, 0, nil
			}
			return i, end, nil
		}
	}
}

func (r *records) endsField(c byte) bool { return c == r.separator || c == '\t' && r.separator == ' ' }

// fieldEnd returns the end of the unquoted field at line[i].
func (r *records) fieldEnd(line []byte, i int) int {
	if r.separator != ' ' {
		if k := bytes.IndexByte(line[i:], r.separator); k >= 0 {
			return i + k
		}
		return len(line)
	}
	for i < len(line) && !r.endsField(line[i]) {
		i++
	}
	return i
}

func (r *records) skipSpaces(line []byte, i int) int {
	for i < len(line) && (line[i] == ' ' || line[i] == '\t' && r.separator != '\t') {
		i++
	}
	return i
}

func errTooWide(line int) error {
	return fmt.Errorf("line %d: the row has more columns than the limit of %d", line, MaxColumns)
}

// filled returns the number of cells up to the last that is not empty.
func filled(cells [][]byte) int {
	n := len(cells)
	for n > 0 && len(cells[n-1]) == 0 {
		n--
	}
	return n
}
