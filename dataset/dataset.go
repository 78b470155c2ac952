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
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
)

// Open reads the file at path. X is a *sparse.CSR for LIBSVM, for Text columns
// and for indicators of very many levels; otherwise it is a *mat.Dense.
func Open(path string, options *Options) (sgd.Data, error) {
	return readAll(source{path: path}, options)
}

// Read is Open for a stream of bytes.
func Read(r io.Reader, options *Options) (sgd.Data, error) {
	return readAll(source{r: r}, options)
}

// A source is a file to read: r, or else the one at path.
type source struct {
	path string
	r    io.Reader
}

// with calls f with a reader of the source, and names the source in any error.
func (s source) with(options *Options, f func(*reader) error) error {
	if s.r == nil {
		file, err := os.Open(s.path)
		if err != nil {
			return fmt.Errorf("dataset: %w", err)
		}
		defer file.Close()
		s.r = file
	}
	r, err := newReader(s.r, options)
	if err == nil {
		err = f(r)
	}
	switch {
	case err == nil:
		return nil
	case s.path == "":
		return fmt.Errorf("dataset: %w", err)
	}
	return fmt.Errorf("dataset: %s: %w", s.path, err)
}

func readAll(s source, options *Options) (sgd.Data, error) {
	var data sgd.Data
	ranks := cmp.Or(options, &Options{}).Cluster
	group := cluster.New(ranks)
	err := s.with(options, func(r *reader) error {
		r.group = group
		if err := r.readAll(); err != nil {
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
