// Package dataset reads files into the data that models are fitted to.
//
// It reads delimited and space-separated tables, LIBSVM and .npy, gzipped or
// not, and tells them apart by their content. What it cannot read with certainty
// is an error that names the line and the option that settles it.
//
//	train, err := dataset.Open("train.csv", &dataset.Options{Target: "price"})
//	test, err := dataset.Open("test.csv", &dataset.Options{Schema: train.Schema})
package dataset

import (
	"fmt"
	"io"
	"math"
	"os"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/cluster"
)

// Open reads the file at path. X is a *sparse.CSR for LIBSVM, for Text columns
// and for indicators of very many levels; otherwise it is a *mat.Dense.
func Open(path string, options *Options) (sgd.Data, error) {
	return readAll(fileSource(path), options)
}

// Read is Open for a stream of bytes.
func Read(r io.Reader, options *Options) (sgd.Data, error) {
	return readAll(readerSource(r), options)
}

// A source is somewhere to read a file from.
type source struct {
	name string // for errors; may be empty
	open func() (io.ReadCloser, error)
}

func fileSource(path string) source {
	return source{path, func() (io.ReadCloser, error) { return os.Open(path) }}
}

func readerSource(r io.Reader) source {
	return source{open: func() (io.ReadCloser, error) { return io.NopCloser(r), nil }}
}

// with calls f with a reader of the source, and names the source in any error.
func (s source) with(options *Options, f func(*reader) error) error {
	file, err := s.open()
	if err != nil {
		return fmt.Errorf("dataset: %w", err)
	}
	defer file.Close()
	r, err := newReader(file, options)
	if err == nil {
		err = f(r)
	}
	switch {
	case err == nil:
		return nil
	case s.name == "":
		return fmt.Errorf("dataset: %w", err)
	}
	return fmt.Errorf("dataset: %s: %w", s.name, err)
}

func readAll(s source, options *Options) (sgd.Data, error) {
	var data sgd.Data
	var ranks sgd.Cluster
	if options != nil {
		ranks = options.Cluster
	}
	group := cluster.New(ranks)
	err := s.with(options, func(r *reader) error {
		r.group = group
		if _, err := r.read(math.MaxInt); err != nil {
			return err
		}
		if err := r.finish(); err != nil {
			return err
		}
		data = r.take()
		return nil
	})
	if err := group.Finish(err); err != nil {
		return sgd.Data{}, err
	}
	data.Cluster = ranks
	return data, nil
}
