// Package dataset reads files into the data that models are fitted to.
//
// It reads delimited and space-separated tables, LIBSVM and .npy, compressed or
// not, and tells them apart by their content. It also reads structs and the results
// of SQL queries. What it cannot read with certainty is an error that names every
// column at fault, and the options that settle them.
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
	"github.com/sgd/sgd/internal/compute/parallel"
)

// Open reads the file at path. X is a *sparse.CSR for LIBSVM, for Text columns
// and for indicators of very many levels; otherwise it is a *mat.Dense.
func Open(path string, options *Options) (sgd.Data, error) {
	return readAll(origin{path: path}, options)
}

// Read is Open for a stream of bytes.
func Read(r io.Reader, options *Options) (sgd.Data, error) {
	return readAll(origin{r: r}, options)
}

// An origin is what to read: typed rows, or else r, or else the file at path.
type origin struct {
	path string
	r    io.Reader
	rows func() (Source, error)
}

// with calls f with a reader of the origin, and names the origin in any error.
func (s origin) with(q request, f func(*reader) error) error {
	name := "dataset"
	if s.r == nil && s.rows == nil {
		file, err := os.Open(s.path)
		if err != nil {
			return fmt.Errorf("dataset: %w", err)
		}
		defer file.Close()
		s.r, name = file, "dataset: "+s.path
	}
	q.file, q.schema, q.pool = newMeter(s.r), q.Schema, parallel.New(0)
	defer q.pool.Close()
	if err := s.read(&reader{request: &q}, f); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (s origin) read(r *reader, f func(*reader) error) (err error) {
	open := openFile
	if s.rows != nil {
		var source Source
		if source, err = s.rows(); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, source.Close()) }()
		open = func(q *request) (decoder, error) { return openSource(source, q) }
	}
	if err := r.check(); err != nil {
		return err
	}
	if r.decoder, err = open(r.request); err != nil {
		return err
	}
	return f(r)
}

func readAll(s origin, options *Options) (data sgd.Data, err error) {
	q := newRequest(options)
	q.group = cluster.New(q.Cluster)
	err = s.with(q, func(r *reader) (err error) {
		if err := r.readAll(); err != nil {
			return err
		}
		data, err = r.data()
		return err
	})
	if err := q.group.Finish(err); err != nil {
		return sgd.Data{}, err
	}
	data.Cluster = q.Cluster
	return data, nil
}
