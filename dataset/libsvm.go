package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"sort"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/data/cell"
)

// A libsvm decodes lines of a label and index:value pairs.
type libsvm struct {
	*lines
	*request
	line []byte // the current one, without its comment
	// The indices gathered lie in [lowest, highest]. They are kept as written
	// until it is known whether they count from 0 or from 1.
	lowest, highest int
}

var libsvmStart = regexp.MustCompile(`^[ \t]*(([^\s,;|"]+|\d+(,\d+)+)[ \t]+(qid:\d+[ \t]+)?)?\d+:[^\s,;:]+([ \t]+\d+:|[ \t]*$)`)

// looksLikeLIBSVM reports whether most of the first rows with more than a label
// start as its rows do.
func looksLikeLIBSVM(head lines) bool {
	const voters, startBytes = 5, 200 // outvote an odd row, and hold a label and its first pair
	s := libsvm{lines: &head}
	yes, no := 0, 0
	for yes+no < voters && s.next() == nil {
		if libsvmStart.Match(s.line[:min(len(s.line), startBytes)]) {
			yes++
		} else if !isNumber(s.line) {
			no++
		}
	}
	return yes > no
}

func newLIBSVM(text *lines, o *request) (decoder, error) {
	switch names := o.named(); {
	case o.Schema != nil && o.Schema.Features <= 0:
		return nil, errors.New("the schema is of a table, but this is a LIBSVM file")
	case o.Schema != nil && (o.Schema.Features > MaxIndex+1 || o.Schema.FirstIndex < 0 || o.Schema.FirstIndex > 1):
		return nil, fmt.Errorf("the schema cannot have %d Features from index %d", o.Schema.Features, o.Schema.FirstIndex)
	case o.Schema == nil && len(names) > 0 && (len(names) > 1 || o.Target != "1"):
		return nil, fmt.Errorf("the options name the column %q, but a LIBSVM file has only a label and numbered features; "+
			"if it is a table, set Options.Format", names[0])
	}
	s := &libsvm{lines: text, request: o, lowest: 1, highest: -1}
	if o.ZeroBased && o.Schema == nil {
		s.lowest = 0
	}
	return s, nil
}

func (s *libsvm) next() error {
	for {
		if err := s.lines.next(); err != nil {
			return err
		}
		line, _, _ := bytes.Cut(s.text(), []byte{'#'})
		s.line = cell.Trim(line)
		if len(s.line) > 0 {
			return nil
		}
	}
}

func (s *libsvm) skim(int) int { return 0 }

func (s *libsvm) decode() (err error) {
	line := s.line
	label, i := cell.Scan(line, 0, '.')
	if i < 0 || i < len(line) && line[i] > ' ' {
		if label, i, err = s.oddNumber(0, "label"); i < 0 {
			return err
		}
	}
	indices, values := s.entries.rowIndices[:0], s.entries.rowValues[:0]
	last, sorted := -1, true
	for i < len(line) {
		if line[i] <= ' ' {
			i++
			continue
		}
		start, index := i, 0
		for ; i < len(line) && line[i]-'0' < 10 && index <= MaxIndex; i++ {
			index = 10*index + int(line[i]-'0')
		}
		if i == start || i == len(line) || line[i] != ':' || index > MaxIndex {
			switch word := s.word(start); {
			case bytes.HasPrefix(word, []byte("qid:")):
				i = start + len(word)
				continue
			case index > MaxIndex:
				return fmt.Errorf("line %d: the index of %s is over the limit of %d", s.number, cell.Quote(word), MaxIndex)
			default:
				return fmt.Errorf("line %d: %s is not an index:value pair", s.number, cell.Quote(word))
			}
		}
		v, end := 1.0, i+2 // an indicator, which needs no scan
		if end >= len(line) || line[i+1] != '1' || line[end] != ' ' {
			v, end = cell.Scan(line, i+1, '.')
			if end < 0 || end < len(line) && line[end] > ' ' {
				if v, end, err = s.oddNumber(i+1, fmt.Sprint("feature ", index)); end < 0 {
					return err
				}
			}
		}
		if index <= last {
			sorted = false
		}
		indices, values = append(indices, int32(index)), append(values, v)
		last = index
		i = end + 1
	}
	s.entries.rowIndices, s.entries.rowValues = indices, values
	return s.gather(label, sorted)
}

// word returns the line from start up to the next space.
func (s *libsvm) word(start int) []byte {
	if k := bytes.IndexAny(s.line[start:], " \t"); k >= 0 {
		return s.line[start : start+k]
	}
	return s.line[start:]
}

// oddNumber reads a word that is not a number in its usual form. Its end is -1 if the row is left out, or at fault.
func (s *libsvm) oddNumber(start int, what string) (v float64, end int, err error) {
	word := s.word(start)
	switch v, ok := cell.Number(word, '.'); {
	case ok:
		return v, start + len(word), nil
	case len(word) == 0 || !cell.Missing(word):
		return 0, -1, fmt.Errorf("line %d, %s: %s is not a finite number", s.number, what, cell.Quote(word))
	case s.dropsGaps():
		s.note(&s.report.Dropped, what)
		return 0, -1, nil
	case start == 0 && !s.training:
		return math.NaN(), len(word), nil // a row to predict needs no label
	}
	return 0, -1, fmt.Errorf("line %d, %s: the value is missing; set Options.Missing to DropMissing", s.number, what)
}

// gather adds the current row, without the features that the schema lacks.
func (s *libsvm) gather(label float64, sorted bool) error {
	row := &s.entries
	if !sorted {
		sort.Sort((*byIndex)(row))
		for k := 1; k < len(row.rowIndices); k++ {
			if row.rowIndices[k] == row.rowIndices[k-1] {
				return fmt.Errorf("line %d has feature %d twice", s.number, row.rowIndices[k])
			}
		}
	}
	if n := len(row.rowIndices); n > 0 {
		s.lowest, s.highest = min(s.lowest, int(row.rowIndices[0])), max(s.highest, int(row.rowIndices[n-1]))
	}
	if s.schema != nil {
		if s.lowest < s.schema.FirstIndex {
			return fmt.Errorf("line %d has feature 0, but the schema's features count from 1", s.number)
		}
		n, _ := slices.BinarySearch(row.rowIndices, int32(s.schema.FirstIndex+s.schema.Features))
		if n < len(row.rowIndices) {
			s.note(&s.report.Unseen, "features")
		}
		row.rowIndices, row.rowValues = row.rowIndices[:n], row.rowValues[:n]
	}
	s.lengths.add(row.endRow())
	s.others[target].add(label)
	s.count++
	return nil
}

type byIndex sparseRows

func (r *byIndex) Len() int           { return len(r.rowIndices) }
func (r *byIndex) Less(a, b int) bool { return r.rowIndices[a] < r.rowIndices[b] }
func (r *byIndex) Swap(a, b int) {
	r.rowIndices[a], r.rowIndices[b] = r.rowIndices[b], r.rowIndices[a]
	r.rowValues[a], r.rowValues[b] = r.rowValues[b], r.rowValues[a]
}

func (s *libsvm) learn(int) error {
	ranges, err := s.group.Gather([]float64{float64(s.lowest), float64(s.highest)})
	if err != nil {
		return err
	}
	for _, r := range ranges {
		s.lowest, s.highest = min(s.lowest, int(r[0])), max(s.highest, int(r[1]))
	}
	if s.highest < 0 {
		return errors.New("no row has a feature")
	}
	const columnBytes = 32 // that a fit keeps for each column, however few rows there are
	if limit := s.limit(); columnBytes*int64(s.highest) > limit {
		return fmt.Errorf("the index %d makes so many columns that a fit needs more than the limit of %d bytes; "+
			"number the features more closely, or raise Options.MaxBytes", s.highest, limit)
	}
	s.schema = &sgd.Schema{Features: s.highest - s.lowest + 1, FirstIndex: s.lowest}
	return nil
}

func (s *libsvm) encode(data *sgd.Data) (err error) {
	indices, first := s.entries.indices.whole(), int32(s.schema.FirstIndex)
	for k := range indices {
		indices[k] -= first
	}
	data.X, err = newCSR(s.schema.Features, slices.Insert(s.lengths.whole(), 0, 0), indices, s.entries.values.whole())
	return err
}
