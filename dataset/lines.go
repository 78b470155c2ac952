package dataset

import (
	"bytes"
	"fmt"
	"io"
)

const (
	bufferSize = 32 << 10
	// A file's layout is found from its head: as many lines as give both of these.
	headBytes, headLines = 32 << 10, 20
	maxHeadBytes         = MaxLine / 16 // unless the lines are very long
)

// lines reads text by lines, which may end in LF, CRLF or CR. Unlike a
// bufio.Scanner it can look ahead, and join a line to the next.
type lines struct {
	r       io.Reader
	err     error // from r
	afterCR bool

	buf        []byte
	start, end int // the current line is buf[start:end]
	rest       int // where the next one starts
	number     int // of the last line read, from 1
}

// text returns the current line. It is valid until the next call that reads.
func (l *lines) text() []byte { return l.buf[l.start:l.end] }

// next moves to the next line, or returns io.EOF.
func (l *lines) next() error {
	l.start, l.end = l.rest, l.rest
	return l.extend()
}

// extend adds the next line to the current one, with the line feed between them.
func (l *lines) extend() error {
	searched := 0 // bytes after rest that hold no line feed
	for {
		k := bytes.IndexByte(l.buf[l.rest+searched:], '\n')
		end := l.rest + searched + k
		if k < 0 {
			end = len(l.buf)
			searched = end - l.rest
		}
		switch {
		case end-l.start > MaxLine:
			return fmt.Errorf("line %d: the row is longer than the limit of %d MiB", l.number+1, MaxLine>>20)
		case k >= 0 || l.err == io.EOF && searched > 0:
			l.end, l.rest = end, min(end+1, len(l.buf))
			l.number++
			return nil
		case l.err != nil:
			return l.err
		}
		l.fill()
	}
}

// buffered returns the whole lines that follow in the buffer. If it may wait for them, it first fills that.
func (l *lines) buffered(wait bool) []byte {
	for wait && l.err == nil && len(l.buf) < cap(l.buf) {
		l.fill()
	}
	text := l.buf[l.rest:]
	return text[:bytes.LastIndexByte(text, '\n')+1]
}

// pass passes over the next line, which has that length with its line feed.
func (l *lines) pass(length int) {
	l.rest += length
	l.number++
}

// truncate undoes calls to extend, back to a text of that length and line number.
func (l *lines) truncate(length, number int) {
	l.end, l.number = l.start+length, number
	l.rest = min(l.end+1, len(l.buf))
}

// head returns a reader of the next few lines, without passing them. It is valid
// until l reads on.
func (l *lines) head() (lines, error) {
	l.start, l.end = l.rest, l.rest
	number := l.number
	for len(l.text()) < headBytes || l.number < number+headLines && len(l.text()) < maxHeadBytes {
		before := l.number
		if err := l.extend(); err == io.EOF || err != nil && l.err == nil && before > number {
			break // a line too long for the head may still be short enough alone
		} else if err != nil {
			return lines{}, err
		}
	}
	head := lines{err: io.EOF, buf: l.buf[l.start:l.rest], number: number}
	l.end, l.rest = l.start, l.start
	l.number = number
	return head, nil
}

// fill reads more text, and keeps the current line.
func (l *lines) fill() {
	if len(l.buf) == cap(l.buf) {
		kept := l.buf[l.start:]
		if len(kept) >= cap(l.buf)/2 {
			l.buf = make([]byte, 0, min(max(4*cap(l.buf), bufferSize), MaxLine+bufferSize))
		}
		l.buf = append(l.buf[:0], kept...)
		l.start, l.end, l.rest = 0, l.end-l.start, l.rest-l.start
	}
	space := l.buf[len(l.buf):cap(l.buf)]
	n, err := l.r.Read(space)
	l.buf = l.buf[:len(l.buf)+l.toLF(space[:n])]
	l.err = err
}

// toLF turns the line ends in text into line feeds, and returns its new length.
func (l *lines) toLF(text []byte) (n int) {
	for rest := text; len(rest) > 0; {
		if l.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		var line []byte
		line, rest, l.afterCR = bytes.Cut(rest, []byte{'\r'})
		if len(line) == len(text) {
			return len(text)
		}
		n += copy(text[n:], line)
		if l.afterCR {
			text[n] = '\n'
			n++
		}
	}
	return n
}
