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
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/enum"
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

// Options say what to read from a file. Nil and the zero value are the defaults.
//
// A column is given by its name, in any letter case, or by its position: "1" is
// the first and "-1" the last.
type Options struct {
	// Target is the column that becomes Y; text labels become 0, 1, … in sorted
	// order. It is never guessed: without it a table has no Y. A LIBSVM file's
	// target is its label.
	Target string
	// Weights and Offset are the columns that become those fields of the data.
	Weights, Offset string

	// Columns are the inputs, in the order wanted. By default they are all the
	// other columns, but for those in Ignore. Unused columns may hold anything.
	Columns, Ignore []string
	// Categorical columns become indicators even if they hold numbers, or too many
	// levels to be taken for categories. In them only an empty cell is missing.
	Categorical []string
	// Reference leaves out the indicator of each column's first level, as R does.
	Reference bool
	// Text columns hold prose. The words of each are hashed into Buckets sparse
	// columns, 2¹⁸ by default.
	Text    []string
	Buckets int

	// Missing says what to do with a cell that is empty, NA, N/A, NaN, null or ?.
	Missing Missing

	// Schema, if set, encodes the file as an earlier one was, and overrides all of
	// the above but DropMissing. The file may lack the target.
	Schema *sgd.Schema

	// Cluster, if set, keeps one rank's share of the rows. All ranks make the call
	// together, on the same file, and get the same schema or the same error.
	Cluster sgd.Cluster

	// The layout is found from the file's first lines, unless it is set here.
	Format    Format
	Separator rune // between a table's fields; ' ' is any run of spaces and tabs
	Decimal   rune // '.' or ','
	Header    Header
	SkipLines int // lines to pass over at the top of the file
}

// Missing is a way to deal with missing values.
type Missing int

const (
	// RefuseMissing makes a missing value an error that names its cell.
	RefuseMissing Missing = iota
	// DropMissing leaves out the rows that have one in a column that is used.
	DropMissing
	// FillMissing puts in the column's mean, or the level "(missing)". It leaves
	// out the rows that lack a target, weight or offset.
	FillMissing
)

// String returns the constant's name.
func (m Missing) String() string { return enum.Name(m, "RefuseMissing", "DropMissing", "FillMissing") }

// Format is a kind of file.
type Format int

const (
	DetectFormat Format = iota
	Table               // delimited or space-separated text
	LIBSVM              // a label, then index:value pairs
	NPY                 // a NumPy array of one or two dimensions
)

// String returns the constant's name.
func (f Format) String() string { return enum.Name(f, "DetectFormat", "Table", "LIBSVM", "NPY") }

// Header says whether a table's first row names its columns.
type Header int

const (
	DetectHeader Header = iota
	WithHeader
	NoHeader
)

// String returns the constant's name.
func (h Header) String() string { return enum.Name(h, "DetectHeader", "WithHeader", "NoHeader") }

// Files past these limits are refused.
const (
	MaxLine    = 16 << 20    // bytes in a row of text
	MaxColumns = 1_000_000   // columns in a table, and levels in a Categorical one
	MaxIndex   = 100_000_000 // a LIBSVM index, and the width of X
)

// checked returns a copy of o with its defaults filled in.
func (o *Options) checked() (Options, error) {
	const defaultBuckets = 1 << 18 // so many that few of a language's common words collide
	c := *cmp.Or(o, &Options{})
	c.Buckets = cmp.Or(c.Buckets, defaultBuckets)
	switch {
	case c.Buckets < 0 || c.Buckets > MaxIndex:
		return c, fmt.Errorf("Options.Buckets is %d, outside [1, %d]", c.Buckets, MaxIndex)
	case c.Missing < 0 || c.Missing > FillMissing || c.Format < 0 || c.Format > NPY || c.Header < 0 || c.Header > NoHeader:
		return c, errors.New("Options.Missing, Format and Header must each be one of their constants")
	case c.Separator < 0 || c.Separator > '~' || slices.Contains([]rune("\"\n\r+-.0123456789eE"), c.Separator):
		return c, fmt.Errorf("Options.Separator cannot be %q", c.Separator)
	case c.Decimal != 0 && c.Decimal != '.' && c.Decimal != ',':
		return c, fmt.Errorf("Options.Decimal must be '.' or ',', not %q", c.Decimal)
	case c.SkipLines < 0:
		return c, fmt.Errorf("Options.SkipLines is negative: %d", c.SkipLines)
	case c.Schema != nil && c.Missing == FillMissing && !c.Schema.Fill && c.Schema.Features == 0:
		return c, errors.New("Options.Missing is FillMissing, but the Schema has no means; read the training file with FillMissing too")
	}
	return c, nil
}

// named returns every column that the options, or else their schema, mention.
func (o *Options) named() []string {
	names := slices.Concat([]string{o.Target, o.Weights, o.Offset}, o.Columns, o.Ignore, o.Categorical, o.Text)
	if s := o.Schema; s != nil {
		names = []string{s.Target}
		for _, c := range s.Columns {
			names = append(names, c.Name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
