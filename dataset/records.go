package dataset

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/sgd/sgd/internal/data/cell"
)

// records reads the rows of a text table. Quotes follow RFC 4180, but a quote
// that does not enclose a whole field is an ordinary character.
type records struct {
	*lines
	separator byte // ' ' is any run of spaces and tabs
	first     int  // the line that the row starts on
	open      bool // the row has not been read, so it may go on past this line
	spans     []span
	fields    [][]byte
}

// A span is a field's place in its row.
type span struct {
	start, end int32
	quoted     bool
}

func (r *records) where() string { return fmt.Sprintf("line %d", r.first) }

// next moves to the next row that is not empty.
func (r *records) next() error {
	if r.open && bytes.IndexByte(r.text(), '"') >= 0 {
		if err := r.split(); err != nil {
			return err
		}
	}
	for r.open = false; ; {
		if err := r.lines.next(); err != nil {
			return err
		}
		r.first, r.open = r.number, true
		if line := r.text(); len(line) > 0 && line[len(line)-1]-'0' < 10 || bytes.ContainsFunc(line, r.isContent) {
			return nil
		}
		if err := r.split(); err != nil || filled(r.fields) > 0 {
			return err
		}
	}
}

func (r *records) isContent(c rune) bool { return c != rune(r.separator) && c != '"' && !cell.Blank(c) }

// cells returns the row's fields, trimmed.
func (r *records) cells() (_ [][]byte, err error) {
	if r.open {
		err = r.split()
	}
	return r.fields, err
}

// quick reads the common row in one pass: it has no gaps, and its quotes hold no
// quote or line break.
func (r *records) quick(slots []slot, point byte, values []float64, texts [][]byte) bool {
	if !r.open {
		return false
	}
	line, separator, barePoint, i := r.text(), r.separator, point, 0
	if point == separator {
		barePoint = '0' // never met after digits
	}
	for _, s := range slots {
		if i < len(line) && line[i] <= ' ' {
			i = r.skipSpaces(line, i)
		}
		switch start := i; {
		case i >= len(line):
			return false
		case line[i] == '"' && s.numeric:
			if values[s.index], i = cell.Scan(line, i+1, point); i < 0 || i == len(line) || line[i] != '"' {
				return false
			}
			i++
		case line[i] == '"':
			n := bytes.IndexByte(line[i+1:], '"')
			if i += n + 2; n < 0 {
				return false
			} else if s.index >= 0 {
				texts[s.index] = cell.Trim(line[start+1 : i-1])
			}
		case s.numeric:
			if values[s.index], i = cell.Scan(line, i, barePoint); i < 0 {
				return false
			}
		default:
			if i = r.fieldEnd(line, i); s.index >= 0 {
				texts[s.index] = cell.Trim(line[start:i])
			}
		}
		if i < len(line) && line[i] != separator && !r.endsField(line[i]) {
			return false
		}
		i++
	}
	r.open = i < len(line) && r.skipSpaces(line, i) < len(line)
	return !r.open
}

// split finds the row's fields, reading on where a quoted one holds line breaks.
func (r *records) split() error {
	r.open, r.spans = false, r.spans[:0]
	for i := 0; i <= len(r.text()); i++ {
		line := r.text()
		if i = r.skipSpaces(line, i); i == len(line) && r.separator == ' ' {
			break
		}
		if len(r.spans) > MaxColumns { // one more may follow a last separator
			return errTooWide(r.first)
		}
		if i < len(line) && line[i] == '"' {
			closing, end, err := r.closeQuote(i + 1)
			if err != nil {
				return err
			} else if closing >= 0 {
				r.spans, i = append(r.spans, span{int32(i + 1), int32(closing), true}), end
				continue
			}
		}
		end := r.fieldEnd(r.text(), i)
		r.spans, i = append(r.spans, span{int32(i), int32(end), false}), end
	}
	r.fields = slices.Grow(r.fields[:0], len(r.spans))
	for line, k := r.text(), 0; k < len(r.spans); k++ {
		s := r.spans[k]
		text := line[s.start:s.end]
		if s.quoted && bytes.IndexByte(text, '"') >= 0 {
			text = bytes.ReplaceAll(text, []byte(`""`), []byte(`"`))
		}
		r.fields = append(r.fields, cell.Trim(text))
	}
	return nil
}

// closeQuote returns the quote that closes the field whose text begins at start,
// and the end of that field; or -1 if the opening quote was an ordinary character.
//
// Tab-separated text is seldom quoted and often has stray quotes, so there a
// field cannot hold both a line break and a tab: that would swallow whole rows.
func (r *records) closeQuote(start int) (closing, end int, err error) {
	length, number := len(r.text()), r.number
	for i, tabs := start, false; ; {
		line := r.text()
		k := bytes.IndexByte(line[i:], '"')
		if closing = i + k; k < 0 {
			closing = len(line)
		}
		if tabs = tabs || r.separator == '\t' && bytes.IndexByte(line[i:closing], '\t') >= 0; tabs && (k < 0 || r.number > number) {
			break
		}
		if k < 0 {
			if i, err = len(line), r.extend(); err != nil {
				break
			}
		} else if end = closing + 1; end < len(line) && line[end] == '"' {
			i = end + 1
		} else {
			if r.separator != ' ' {
				end = r.skipSpaces(line, end)
			}
			if end == len(line) || r.endsField(line[end]) {
				return closing, end, nil
			}
			break
		}
	}
	switch {
	case err != nil && err != io.EOF && err == r.err:
		return 0, 0, err
	case r.separator != '\t' && (err != nil || r.number > number):
		return 0, 0, fmt.Errorf("line %d: a field opens with a quote that is never closed", number)
	}
	r.truncate(length, number)
	return -1, 0, nil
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
