package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/enum"
)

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
	// Exposure is a column whose logarithm becomes the offset.
	Weights, Offset, Exposure string
	// Keep columns, such as IDs and groups, pass through as text to Data.Kept. They
	// are not inputs, unless Columns or Categorical names them.
	Keep []string

	// Columns are the inputs, in the order wanted. By default they are all the
	// other columns, but for those in Ignore. Unused columns may hold anything.
	Columns, Ignore []string
	// Categorical columns become indicators even if they hold numbers, or too many
	// levels to be taken for categories. In them NA and its like are levels, unless the other values are numbers.
	Categorical []string
	// Numeric columns are numbers even if they look like codes, as 007 does.
	Numeric []string
	// Units gives the text beside a column's numbers, such as "kg". Currency and percent signs need no entry.
	Units map[string]string
	// Dates gives the layout, as in package time, of a column whose day and month
	// could be mistaken: "2/1/2006" has the day first. A time of day may follow it.
	Dates map[string]string
	// Reference leaves out the indicator of each column's first level, as R does.
	Reference bool
	// Text columns hold prose. The words of each are hashed into Buckets sparse
	// columns, 2¹⁸ by default.
	Text    []string
	Buckets int
	// Terms transform inputs and add new ones. The schema keeps them.
	Terms []Term

	// Missing says what to do with a cell that is empty, NA, N/A, NaN, null, ?, \N or a lone dot.
	Missing Missing
	// MissingMarks are more such cells, as "-999" or "unknown".
	MissingMarks []string

	// Schema, if set, encodes the file as an earlier one was. Of the above, only Keep,
	// Units, Dates, MissingMarks and DropMissing still apply, and only the last leaves
	// out a row. Ignore settles which of two columns of one name is meant.
	// The file may lack the target and the weights; a blank one is NaN. It may lack
	// a column that the schema keeps, unless Keep names it too.
	Schema *sgd.Schema

	// Cluster, if set, keeps one rank's share of the rows. All ranks make the call
	// together, on the same file, and get the same schema or the same error.
	Cluster sgd.Cluster

	// MaxBytes limits the memory of the result, or of a chunk. It is by default
	// DefaultMaxBytes of the file's size. Structs and SQL rows have no default.
	MaxBytes int64

	// The layout is found from the file's first lines, unless it is set here.
	Format    Format
	Separator rune // between a table's fields; ' ' is any run of spaces and tabs
	Decimal   rune // '.' or ','
	Header    Header
	SkipLines int    // lines to pass over at the top of the file
	Encoding  string // of the text, by its name on the web, such as "windows-1252"; by default UTF-8
	ZeroBased bool   // a LIBSVM file's indices count from 0, even if it has no 0

	// TrustQuotes takes a quoted cell for one, even if its lines look like rows between two stray quotes.
	TrustQuotes bool
}

// Missing is a way to deal with missing values.
type Missing int

const (
	// RefuseMissing makes a missing value an error that names its cell.
	RefuseMissing Missing = iota
	// DropMissing leaves out the rows that have one in a column that is used.
	DropMissing
	// FillMissing puts in the column's mean, or the level "(missing)". In a training file
	// it leaves out the rows that lack a target, weight or offset.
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

// DefaultMaxBytes returns the limit on the result of a file of that size: 1 GiB, or
// 100 times the size. Real files seldom grow so much, but a small one can be made to.
func DefaultMaxBytes(fileSize int64) int64 { return max(1<<30, 100*fileSize) }

// A request is one pass over the rows: its options, and its account of what it did.
type request struct {
	Options
	ledger
	schema   *sgd.Schema // that was given, or else once it has been learnt
	group    *cluster.Group
	pool     *parallel.Pool
	training bool // the rows are to learn from, and not to predict
	live     bool // the next row may be long in coming
}

func newRequest(options *Options) request {
	o := *cmp.Or(options, &Options{})
	return request{Options: o, training: o.Schema == nil}
}

// dropsGaps reports whether a gap that is not filled leaves out its row.
func (q *request) dropsGaps() bool {
	return q.Missing == DropMissing || q.Missing == FillMissing && q.training
}

// check checks the options, and fills in their defaults.
func (o *Options) check() error {
	const defaultBuckets = 1 << 18 // so many that few of a language's common words collide
	o.Buckets = cmp.Or(o.Buckets, defaultBuckets)
	switch _, unknown := htmlindex.Get(cmp.Or(o.Encoding, "utf-8")); {
	case unknown != nil:
		return fmt.Errorf(`Options.Encoding is %q, and not a name such as "windows-1252" or "shift_jis"`, o.Encoding)
	case o.Buckets < 0 || o.Buckets > MaxIndex:
		return fmt.Errorf("Options.Buckets is %d, outside [1, %d]", o.Buckets, MaxIndex)
	case o.Missing < 0 || o.Missing > FillMissing || o.Format < 0 || o.Format > NPY || o.Header < 0 || o.Header > NoHeader:
		return errors.New("Options.Missing, Format and Header must each be one of their constants")
	case o.Separator < 0 || o.Separator > '~' || slices.Contains([]rune("\"\n\r+-.0123456789eE"), o.Separator):
		return fmt.Errorf("Options.Separator cannot be %q", o.Separator)
	case o.Decimal != 0 && o.Decimal != '.' && o.Decimal != ',':
		return fmt.Errorf("Options.Decimal must be '.' or ',', not %q", o.Decimal)
	case o.SkipLines < 0:
		return fmt.Errorf("Options.SkipLines is negative: %d", o.SkipLines)
	case o.MaxBytes < 0:
		return fmt.Errorf("Options.MaxBytes is negative: %d", o.MaxBytes)
	case o.Offset != "" && o.Exposure != "":
		return errors.New("Options.Offset and Exposure cannot both be set")
	case o.Schema != nil && o.Missing == FillMissing && !o.Schema.Fill && o.Schema.Features == 0:
		return errors.New("Options.Missing is FillMissing, but the Schema has no means; read the training file with FillMissing too")
	}
	return nil
}

// marks returns what stands for a gap, beside what always does. A schema lists
// its own, so that one saved before a mark was known still encodes as it did.
func (o *Options) marks() []string {
	if o.Schema != nil {
		return slices.Concat(o.Schema.MissingMarks, o.MissingMarks)
	}
	return append([]string{`\N`, "."}, o.MissingMarks...)
}

// named returns every column that the options, or else their schema, mention.
func (o *Options) named() []string {
	names := slices.Concat([]string{o.Target, o.Weights, o.Offset, o.Exposure}, o.Columns, o.Ignore,
		o.Categorical, o.Numeric, o.Text, slices.Sorted(maps.Keys(o.Units)), slices.Sorted(maps.Keys(o.Dates)))
	for _, term := range o.Terms {
		names = append(names, term.columns...)
	}
	if s := o.Schema; s != nil {
		names = []string{s.Target}
		for _, c := range s.Columns {
			if c.Kind != sgd.Interaction {
				names = append(names, c.Name)
			}
		}
	}
	return slices.DeleteFunc(append(names, o.Keep...), func(name string) bool { return name == "" })
}
