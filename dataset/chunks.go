package dataset

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/sgd/sgd"
)

// Chunks reads the file at path that many rows at a time, in memory that does not
// grow with the file. Together the chunks are what Open returns, and each may be
// kept. An error ends the sequence.
//
// Without Options.Schema, a first pass over the file learns the schema, and the
// Classes if Y is text or has up to 1,000 whole values. Ranging over the sequence
// again reads the file again, without that pass.
func Chunks(path string, rows int, options *Options) iter.Seq2[sgd.Data, error] {
	return chunks(origin{path: path}, rows, options)
}

// ReadChunks is Chunks for a stream of bytes. Since that can be read only once, it
// needs Options.Schema.
func ReadChunks(r io.Reader, rows int, options *Options) iter.Seq2[sgd.Data, error] {
	return chunks(origin{r: r}, rows, options)
}

func chunks(s origin, rows int, options *Options) iter.Seq2[sgd.Data, error] {
	o := newRequest(options)
	o.live = true
	var classes []float64
	prepare := sync.OnceValue(func() error {
		switch {
		case s.r != nil && o.Schema == nil:
			return errors.New("dataset: ReadChunks needs Options.Schema; take it from a model, or from a sample of the rows")
		case rows < 1:
			return fmt.Errorf("dataset: a chunk cannot have %d rows", rows)
		case o.Cluster != nil:
			return errors.New("dataset: Options.Cluster is for Open and Read, not for chunks")
		case o.Schema != nil:
			classes = labelClasses(o.Schema)
			return nil
		}
		if info, err := os.Stat(s.path); err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0 {
			return fmt.Errorf("dataset: %s can be read only once, so its chunks need Options.Schema", s.path)
		}
		return s.with(newRequest(&o.Options), func(r *reader) (err error) {
			classes, err = survey(r)
			o.follow(r)
			return err
		})
	})
	return func(yield func(sgd.Data, error) bool) {
		err := prepare()
		if err == nil {
			err = s.with(o, func(r *reader) error {
				for {
					if err := r.read(rows); err != nil && (err != io.EOF || r.count == 0) {
						return r.finish(err)
					}
					chunk, err := r.data()
					if err != nil {
						return err
					}
					chunk.Classes = classes
					if !yield(chunk, nil) {
						return nil
					}
				}
			})
		}
		if err != nil {
			yield(sgd.Data{}, err)
		}
	}
}

// labelClasses returns the values of Y that stand for the schema's labels.
func labelClasses(s *sgd.Schema) (classes []float64) {
	for k := range s.Labels {
		classes = append(classes, float64(k))
	}
	return classes
}

// survey reads to the end for the schema, and returns the values of Y if they could be classes.
func survey(r *reader) (classes []float64, err error) {
	const heldRows = 64 // at once; few, since a row may be wide
	labels := map[float64]bool{}
	for err == nil {
		r.forget()
		err = r.read(heldRows)
		for _, y := range r.others[target].whole() {
			if y != math.Trunc(y) || len(labels) > maxLevels {
				labels = nil
			} else if labels != nil {
				labels[y] = true
			}
		}
	}
	if err := r.finish(err); err != nil {
		return nil, err
	}
	if len(r.schema.Labels) > 0 {
		return labelClasses(r.schema), nil
	}
	return slices.Sorted(maps.Keys(labels)), nil
}

// follow sets the options to read r's file again by its schema.
func (o *Options) follow(r *reader) {
	o.Schema = r.schema
	if t, ok := r.decoder.(*table); ok {
		o.Decimal, o.Header = rune(t.notation.Point), NoHeader
		if t.header {
			o.Header = WithHeader
		}
		if t.records != nil {
			o.Separator = rune(t.records.separator)
		}
	}
}
