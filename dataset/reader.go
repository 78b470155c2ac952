package dataset

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
)

// A decoder gathers the rows of one format, and learns their schema unless it
// was given one.
type decoder interface {
	// next moves to the next row, or returns io.EOF.
	next() error
	// decode adds that row to those gathered. A row with a gap gives a *gapError.
	decode() error
	// reserve makes room for that many times the rows gathered.
	reserve(times float64)
	// learn settles the schema from what all ranks have decoded: so many rows.
	learn(group *cluster.Group, rows int) (*sgd.Schema, error)
	// take returns the rows gathered, as the settled schema encodes them, and forgets them.
	take() sgd.Data
	// discard forgets them, and returns their Y if it is numeric.
	discard() []float64
}

// A gapError is a missing value that was not filled.
type gapError struct{ where string }

func (e *gapError) Error() string {
	return e.where + ": the value is missing; set Options.Missing to DropMissing or FillMissing"
}

// A reader takes a decoder through one rank's share of a file: every row whose
// number, divided by the number of ranks, leaves that rank.
type reader struct {
	decoder
	file       *meter
	group      *cluster.Group
	schema     *sgd.Schema
	drop       bool
	seen, kept int
	firstGap   *gapError
}

func newReader(file io.Reader, options *Options) (*reader, error) {
	o, err := options.checked()
	if err != nil {
		return nil, err
	}
	m := newMeter(file)
	d, err := newDecoder(m, &o)
	return &reader{decoder: d, file: m, schema: o.Schema, drop: o.Missing != RefuseMissing}, err
}

const (
	gzipMagic  = "\x1f\x8b"
	magicBytes = 16 // at the start of a binary file hold some control code
)

func newDecoder(file io.Reader, o *Options) (decoder, error) {
	in := bufio.NewReaderSize(file, bufferSize)
	if magic, err := in.Peek(len(gzipMagic)); err != nil && err != io.EOF {
		return nil, err
	} else if string(magic) == gzipMagic {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReader(unzipped)
	}
	if magic, err := in.Peek(len(npyMagic)); err != nil && err != io.EOF {
		return nil, err
	} else if o.Format == NPY || o.Format == DetectFormat && string(magic) == npyMagic {
		return openNPY(in, o)
	}

	text := &lines{r: transform.NewReader(in, unicode.BOMOverride(transform.Nop))}
	for range o.SkipLines {
		if text.next() != nil {
			break // head meets the same error
		}
	}
	head, err := text.head()
	if err != nil {
		return nil, err
	}
	if bytes.ContainsFunc(head.buf[:min(len(head.buf), magicBytes)], func(r rune) bool { return 0 < r && r < '\t' }) {
		return nil, errors.New("the file is not text, gzip or .npy; export it as CSV")
	}
	if o.Format == LIBSVM || o.Format == DetectFormat && (o.Schema != nil && o.Schema.Features > 0 || looksLikeLIBSVM(head)) {
		return newLIBSVM(text, o)
	}
	return openRecords(text, head, o)
}

// read gathers up to limit more rows. It returns fewer only at the end of the file.
func (r *reader) read(limit int) (rows int, err error) {
	rank, size := r.group.Rank(), r.group.Size()
	for rows < limit {
		if err := r.next(); err == io.EOF {
			break
		} else if err != nil {
			return rows, err
		}
		r.seen++
		if size > 1 && (r.seen-1)%size != rank {
			continue
		}
		err := r.decode()
		if gap, ok := err.(*gapError); ok && r.drop {
			r.firstGap = cmp.Or(r.firstGap, gap)
		} else if err != nil {
			return rows, err
		} else {
			rows++
		}
	}
	r.kept += rows
	return rows, nil
}

// readAll gathers the rest of the file. After a part of it, the size of the
// whole is known well enough to make room for it.
func (r *reader) readAll() error {
	const (
		parts  = 8
		rows   = 8   // between looks at the meter
		margin = 1.1 // for later rows that are shorter
	)
	for r.file.size > parts*bufferSize && r.file.read < r.file.size/parts+2*bufferSize {
		if n, err := r.read(rows); err != nil || n == 0 {
			return err
		}
	}
	if done := r.file.read - bufferSize; r.kept > 0 && done < r.file.size/2 {
		r.reserve(margin * float64(r.file.size) / float64(done))
	}
	_, err := r.read(math.MaxInt)
	return err
}

// A meter counts the bytes read from a file.
type meter struct {
	r          io.Reader
	read, size int64 // size is 0 if it is not known
}

func newMeter(r io.Reader) *meter {
	m := &meter{r: r}
	switch r := r.(type) {
	case interface{ Len() int }:
		m.size = int64(r.Len())
	case fs.File:
		if info, err := r.Stat(); err == nil {
			m.size = info.Size()
		}
	}
	return m
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.read += int64(n)
	return n, err
}

// finish checks that there were rows, and settles the schema.
func (r *reader) finish() error {
	counts, err := r.group.Gather([]float64{float64(r.kept), float64(r.seen), float64(r.file.read)})
	if err != nil {
		return err
	}
	total := 0
	for _, rank := range counts {
		total += int(rank[0])
		if !slices.Equal(rank[1:], counts[0][1:]) {
			return errors.New("the ranks read different files; Options.Cluster takes each one's share of the same file")
		}
	}
	switch {
	case total == 0 && r.firstGap != nil:
		return fmt.Errorf("no rows are left: each has a missing value, the first at %s; Options.Ignore leaves out a column",
			r.firstGap.where)
	case total == 0:
		return errNoRows
	case r.schema == nil:
		r.schema, err = r.learn(r.group, total)
	}
	return err
}

var errNoRows = errors.New("the file has no rows of data")
