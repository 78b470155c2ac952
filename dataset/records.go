package dataset

import (
	"bytes"
	"fmt"
	"io"

	"github.com/sgd/sgd/internal/cell"
)

// records reads the rows of a text table. Quotes follow RFC 4180, but a quote
// that does not enclose a whole field is an ordinary character.
type records struct {
	*lines
	separator byte // ' ' is any run of spaces and tabs
	first     int  // the line that the row starts on
	quoted    bool // the row has a quote, so next has split it
	spans     []span
	fields    [][]byte
}

// A span is a field's place in its row.
type span struct {
	start, end int
	quoted     bool
}

func (r *records) where() string { return fmt.Sprintf("line %d", r.first) }

// next moves to the next row that is not empty.
func (r *records) next() error {
	for {
		if err := r.lines.next(); err != nil {
			return err
		}
		r.first = r.number
		line := r.text()
		if r.quoted = bytes.IndexByte(line, '"') >= 0; r.quoted {
			if err := r.split(); err != nil {
				return err
			}
			if filled(r.fields) > 0 {
				return nil
			}
		} else if len(line) > 0 && line[len(line)-1]-'0' < 10 || bytes.ContainsFunc(line, func(c rune) bool { return c != rune(r.separator) && !cell.Blank(c) }) {
			return nil
		}
	}
}

// cells returns the row's fields, trimmed.
func (r *records) cells() ([][]byte, error) {
	if r.quoted {
		return r.fields, nil
	}
	err := r.split()
	return r.fields, err
}

// quick reads the common row, with no quotes and no gaps, in one pass.
func (r *records) quick(slots []slot, point byte, values []float64, texts [][]byte) bool {
	if r.quoted {
		return false
	}
	line, separator, i := r.text(), r.separator, 0
	for _, s := range slots {
		if i > len(line) {
			return false
		}
		if i < len(line) && line[i] <= ' ' {
			i = r.skipSpaces(line, i)
		}
		if s.numeric {
			if values[s.index], i = cell.Scan(line, i, point); i < 0 || i < len(line) && line[i] != separator && !r.endsField(line[i]) {
				return false
			}
		} else {
			end := r.fieldEnd(line, i)
			if end == i && separator == ' ' {
				return false
			} else if s.index >= 0 {
				texts[s.index] = cell.Trim(line[i:end])
			}
			i = end
		}
		i++
	}
	return i >= len(line) || r.skipSpaces(line, i) == len(line)
}

// split finds the row's fields, reading on where a quoted one holds line breaks.
func (r *records) split() error {
	r.spans = r.spans[:0]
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
				r.spans, i = append(r.spans, span{i + 1, closing, true}), end
				continue
			}
		}
		end := r.fieldEnd(r.text(), i)
		r.spans, i = append(r.spans, span{i, end, false}), end
	}
	r.fields = r.fields[:0]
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
