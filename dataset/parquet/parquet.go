// Package parquet reads Apache Parquet files as package dataset reads a CSV file of the same rows.
//
// Null is missing. A field of a nested group is named by its path, as "address.town". Lists and
// maps are errors unless their columns are unused. The row labels that pandas adds are left out.
package parquet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

// Open reads the file at path.
func Open(path string, options *dataset.Options) (sgd.Data, error) {
	o := limited(path, options)
	source, err := open(path, o.MaxBytes)
	if err != nil {
		return sgd.Data{}, fmt.Errorf("dataset: %w", err)
	}
	return dataset.FromSource(source, o)
}

// Chunks is [dataset.Chunks] for the file at path.
func Chunks(path string, rows int, options *dataset.Options) iter.Seq2[sgd.Data, error] {
	o := limited(path, options)
	return dataset.SourceChunks(func() (dataset.Source, error) { return open(path, o.MaxBytes) }, rows, o)
}

// limited returns the options with the limit that other files have by default.
func limited(path string, options *dataset.Options) *dataset.Options {
	o := *cmp.Or(options, &dataset.Options{})
	var size int64
	if info, err := os.Stat(path); err == nil { // open reports any error
		size = info.Size()
	}
	o.MaxBytes = cmp.Or(o.MaxBytes, dataset.DefaultMaxBytes(size))
	return &o
}

// A source is the dataset.Source of a file.
type source struct {
	file    *os.File
	names   []string
	columns []*column
	left    int64 // rows
}

// A column reads one column's values, a batch at a time.
type column struct {
	cell   func(parquet.Value) dataset.Cell
	pages  parquet.Pages // nil if it cannot be read
	page   parquet.Page
	values parquet.ValueReader // of the page
	batch  []parquet.Value
	next   int // in the batch
}

func open(path string, maxBytes int64) (_ dataset.Source, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s := &source{file: file}
	if err := s.start(maxBytes); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// blame names the file in an error. The library panics on some damaged files, so it also makes that an error.
func (s *source) blame(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("the file is damaged: %v", r)
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w", s.file.Name(), *err)
	}
}

func (s *source) start(maxBytes int64) (err error) {
	defer s.blame(&err)
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	file, err := parquet.OpenFile(s.file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	limit := max(maxBytes, dataset.DefaultMaxBytes(info.Size()))
	for _, group := range file.Metadata().RowGroups {
		s.left += group.NumRows
		if group.TotalByteSize > limit || group.NumRows > limit/8 { // it may have to be unpacked whole
			return fmt.Errorf("a group of %d rows needs more than the limit of %d bytes; raise Options.MaxBytes", group.NumRows, limit)
		}
	}
	schema, _ := file.Lookup("ARROW:schema")
	fields, err := arrowFields(schema)
	if err != nil {
		return err
	}
	for _, c := range file.Root().Columns() {
		if !strings.HasPrefix(c.Name(), "__index_level_") {
			s.add(c, fields[c.Name()])
		}
	}
	return nil
}

// add adds a column, or those of a group.
func (s *source) add(c *parquet.Column, field arrowTable) {
	const batchValues = 128 // make a call's cost small, and still fit many columns in the cache
	isList := c.Repeated() || len(c.Columns()) == 1 && c.Columns()[0].Repeated()
	if !isList && !c.Leaf() {
		fields := field.fields(fieldChildren)
		for _, child := range c.Columns() {
			s.add(child, fields[child.Name()])
		}
		return
	}
	s.names = append(s.names, strings.Join(c.Path(), "."))
	if isList {
		s.columns = append(s.columns, &column{})
	} else {
		batch := make([]parquet.Value, 0, batchValues)
		s.columns = append(s.columns, &column{cell: cellReader(c.Type(), field.zone()), pages: c.Pages(), batch: batch})
	}
}

func (s *source) Columns() []string { return s.names }

func (s *source) Next(row []dataset.Cell) (err error) {
	if s.left <= 0 {
		return io.EOF
	}
	defer s.blame(&err)
	s.left--
	for j, c := range s.columns {
		if c.pages == nil {
			row[j] = dataset.Unreadable("holds lists or maps")
			continue
		}
		if err := c.fill(); err != nil {
			return fmt.Errorf("column %q: %w", s.names[j], err)
		}
		row[j] = dataset.Cell{}
		if v := c.batch[c.next]; !v.IsNull() {
			row[j] = c.cell(v)
		}
		c.next++
	}
	return nil
}

// fill reads on until the batch has a next value.
func (c *column) fill() error {
	for c.next == len(c.batch) {
		if c.values == nil {
			parquet.Release(c.page)
			var err error
			if c.page, err = c.pages.ReadPage(); err == io.EOF {
				return errors.New("it has fewer values than the file has rows")
			} else if err != nil {
				return err
			}
			c.values = c.page.Values()
		}
		n, err := c.values.ReadValues(c.batch[:cap(c.batch)])
		c.batch, c.next = c.batch[:n], 0
		if err != nil && err != io.EOF {
			return err
		}
		if err == io.EOF || n == 0 {
			c.values = nil
		}
	}
	return nil
}

func (s *source) Close() (err error) {
	for _, c := range s.columns {
		if c.pages != nil {
			parquet.Release(c.page)
			err = cmp.Or(err, c.pages.Close())
		}
	}
	return cmp.Or(err, s.file.Close())
}
