package dataset

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sgd/sgd"
)

// A decoder gathers the rows of one format, and learns their schema unless it
// was given one.
type decoder interface {
	// next moves to the next row, or returns io.EOF.
	next() error
	// decode adds that row to those gathered. It may leave it out for a gap.
	decode() error
	// skim is next and decode for up to limit rows, or for none if they have no quicker way.
	skim(limit int) (rows int)
	// learn settles the schema from what all ranks have decoded: so many rows.
	learn(rows int) error
	// encode completes the data of the rows gathered, as the settled schema encodes them.
	encode(data *sgd.Data) error
}

// A reader takes a decoder through one rank's share of a file: every row whose
// number, divided by the number of ranks, leaves that rank.
type reader struct {
	decoder
	*request
}

const (
	gzipMagic  = "\x1f\x8b"
	bzip2Magic = "BZh"
	magicBytes = 16 // at the start of a binary file hold some control code
)

var jsonStart = regexp.MustCompile(`^\s*(\[\s*\[|(\[\s*)?\{\s*"[^"]*"\s*:)`)

// unpacked returns the content of a file that may be compressed.
func unpacked(file io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(file, bufferSize)
	switch magic, err := in.Peek(len(bzip2Magic) + 1); {
	case err != nil && err != io.EOF:
		return nil, err
	case bytes.HasPrefix(magic, []byte(gzipMagic)):
		unzipped, err := gzip.NewReader(in)
		return bufio.NewReader(unzipped), err
	case err == nil && bytes.HasPrefix(magic, []byte(bzip2Magic)) && isNumber(magic[len(bzip2Magic):]):
		return bufio.NewReader(bzip2.NewReader(in)), nil
	}
	return in, nil
}

// asUTF8 decodes text by its byte-order mark, or else by the name of its encoding.
func asUTF8(in *bufio.Reader, encoding string) io.Reader {
	if named, err := htmlindex.Get(encoding); err == nil {
		return transform.NewReader(in, unicode.BOMOverride(named.NewDecoder()))
	}
	if first, _ := in.Peek(1); len(first) > 0 && first[0] < utf8.RuneSelf {
		return in // it has no mark, and need not be copied
	}
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

// openFile returns the decoder of the file's format.
func openFile(o *request) (decoder, error) {
	in, err := unpacked(o.file)
	if err != nil {
		return nil, err
	}
	if magic, err := in.Peek(len(npyMagic)); err != nil && err != io.EOF {
		return nil, err
	} else if o.Format == NPY || o.Format == DetectFormat && string(magic) == npyMagic {
		return openNPY(in, o)
	}

	text := &lines{r: asUTF8(in, o.Encoding)}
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
		return nil, errors.New("the file is not text, gzip, bzip2 or .npy; " +
			"export it as CSV, or read Parquet with package dataset/parquet")
	}
	if o.Format == DetectFormat && jsonStart.Match(head.buf) {
		return nil, errors.New("the file is JSON; decode it with encoding/json, and pass the rows to FromStructs")
	}
	if o.Format == LIBSVM || o.Format == DetectFormat && (o.Schema != nil && o.Schema.Features > 0 || looksLikeLIBSVM(head)) {
		return newLIBSVM(text, o)
	}
	return openRecords(text, head, o)
}

// read gathers rows until the batch has that many, and returns io.EOF if the file ends first.
func (r *reader) read(rows int) error {
	rank, ranks := r.group.Rank(), r.group.Size()
	for r.count < rows {
		if r.skim(rows-r.count) == 0 {
			if err := r.next(); err != nil {
				return err
			}
			r.seen++
			if ranks > 1 && (r.seen-1)%ranks != rank {
				continue
			}
			if err := r.decode(); err != nil {
				return err
			}
		}
		if err := r.allow(r.sizeOfX()); err != nil {
			return err
		}
	}
	return nil
}

// readAll gathers the rest of the file, and settles the schema.
// After a part of it, the size of the whole is known well enough to make room for it.
func (r *reader) readAll() error {
	const (
		parts = 16
		least = 8 * bufferSize // is long beside what is read ahead
		rows  = 8              // between looks at the meter
	)
	t, isTable := r.decoder.(*table)
	if isTable && t.reserveAll() {
		return r.finish(r.read(math.MaxInt))
	}
	var done int64 // the bytes of the rows gathered: when the file is read on, all but a buffer of it has been used
	for r.file.size > 4*least && done < r.file.size/parts+least {
		before := r.file.read
		if err := r.read(r.count + rows); err != nil {
			return r.finish(err)
		}
		if r.file.read > before {
			done = before - bufferSize
		}
	}
	if times := float64(r.file.size) / float64(done); done > 0 && r.allow(int64(times*float64(r.sizeOfX()))) == nil {
		r.reserve(times, !isTable || t.plain())
	}
	return r.finish(r.read(math.MaxInt))
}

// data returns the rows gathered, with their report, and forgets them.
func (r *reader) data() (data sgd.Data, err error) {
	data.Y, data.Weights, data.Offset = r.others[target].whole(), r.others[weights].whole(), r.others[offset].whole()
	data.Schema, data.Report = r.schema, new(r.report)
	data.Report.Rows, data.Report.OwnSchema = r.keptRows(r.group.Rank(), r.group.Size()), r.training && !r.live
	err = r.encode(&data)
	r.forget()
	return data, err
}

// finish returns the error that ended the reading or, at io.EOF, checks that there were rows and settles the schema.
func (r *reader) finish(end error) error {
	if end != io.EOF {
		return end
	}
	counts, err := r.group.Gather([]float64{float64(r.earlier + r.count), float64(r.seen), float64(r.file.read)})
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
	case total == 0 && r.report.Dropped != nil:
		return r.errAllDropped()
	case total == 0:
		return errNoRows
	case r.schema == nil:
		return r.learn(total)
	}
	return nil
}

var errNoRows = errors.New("the file has no rows of data")
