package sgd

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/summary"
	"github.com/sgd/sgd/sparse"
)

// Data are the rows that a model is fitted to. They are never changed.
type Data struct {
	X mat.Matrix // one row for each observation; a *sparse.CSR stays sparse
	Y []float64  // the response, or the class label
	// Responses, in place of Y, has a column for each of several numeric responses. Only a Network takes it.
	Responses mat.Matrix

	// Weights, if set, are one for each row and not negative. Each multiplies its
	// row's loss, so to a fit a weight of 2 equals a repeated row.
	Weights []float64
	// WeightKind says what the weights are. Only standard errors depend on it, and they need it.
	WeightKind WeightKind
	// Offset, if set, is added to each row's linear predictor, such as the log of
	// an exposure in a Poisson model.
	Offset []float64
	// Classes, if set, lists the labels in ascending order, for data that may not
	// hold them all. By default they are the values in Y.
	Classes []float64
	// Schema, if set, says how raw values became X and Y. A model keeps it.
	Schema *Schema
	// Cluster, if set, makes these rows one rank's shard. Building an objective
	// is then a call that all ranks make together, so that they agree on classes
	// and scales. Fit takes it from the settings.
	Cluster Cluster

	// Kept holds columns that no model reads, such as IDs and groups, by name: one text for each row.
	Kept map[string][]string
	// Report says what became of the rows, if package dataset read them.
	Report *Report
}

// A Report says what reading did. It numbers the source's rows of data from 0.
type Report struct {
	Rows []int // the number of each row of the Data

	// These list rows of the source, in order, by the name of the column that was the cause.
	Dropped map[string][]int // left out for a gap
	Filled  map[string][]int // given the mean, or the level "(missing)"
	Unseen  map[string][]int // with a level that no training row had
	// Multiline rows have a quoted cell with a line break. If none should, a stray quote has swallowed rows.
	Multiline map[string][]int

	// OwnSchema is set if the schema was learnt from these rows, and not given.
	OwnSchema bool
}

// String returns the counts, such as "98 rows; dropped: age 2; filled: income 7, job 1".
func (r *Report) String() string {
	text := fmt.Sprint(len(r.Rows), " rows")
	for k, columns := range []map[string][]int{r.Dropped, r.Filled, r.Unseen, r.Multiline} {
		lead := [...]string{"; dropped:", "; filled:", "; unseen:", "; multiline:"}[k]
		for _, name := range slices.Sorted(maps.Keys(columns)) {
			text += fmt.Sprintf("%s %s %d", lead, name, len(columns[name]))
			lead = ","
		}
	}
	return text
}

// A WeightKind says what Data.Weights stand for.
type WeightKind string

const (
	// Repeats count identical rows, so the sample is as large as their sum.
	Repeats WeightKind = "repeats"
	// Precisions are in inverse proportion to the rows' variances, as are the sizes of groups whose means
	// are the rows. They are the weights of R's lm and glm. For sampling weights, use them and the sandwich.
	Precisions WeightKind = "precisions"
)

// String returns the kind's name.
func (k WeightKind) String() string { return cmp.Or(string(k), "unstated") }

func (d Data) input() input.Data {
	rows := input.Data{
		X: table.Of(d.X), Y: d.Y, Weights: d.Weights, Offset: d.Offset, Classes: d.Classes,
		SchemaWidth: d.Schema.Width(),
	}
	if d.Schema != nil && len(d.Schema.Labels) > 0 {
		rows.Labels = d.Schema.Labels
	}
	return rows
}

// checkFor returns an error unless a model with that schema, fitted with or without an offset, can predict the rows.
func (d Data) checkFor(schema *Schema, hasOffset bool) error {
	if what := cmp.Or(d.Schema.otherEncoding(schema), d.Schema.otherValues(schema)); what != "" {
		return fmt.Errorf("sgd: the data's schema is not the model's: %s; read them with Options.Schema set to the model's", what)
	}
	switch rows := d.rows(); {
	case rows == 0:
		return errors.New("sgd: x has no rows")
	case d.Offset == nil && hasOffset:
		return errors.New("sgd: the model was fitted with an offset, so Data.Offset must be set; " +
			"zeros give the rate at an exposure of 1")
	case d.Offset == nil:
		return nil
	case !hasOffset:
		return errors.New("sgd: Data.Offset is set, but the model's HasOffset is not; " +
			"if it was fitted without one, set Data.Offset to nil")
	case len(d.Offset) != rows:
		return fmt.Errorf("sgd: Data.Offset has %d values, but Data.X has %d rows", len(d.Offset), rows)
	}
	if i := table.FirstNonFinite(d.Offset); i >= 0 {
		return fmt.Errorf("sgd: Data.Offset has %v in row %d (counted from 0)", d.Offset[i], i)
	}
	return nil
}

func (d Data) rows() (rows int) {
	if !check.IsNil(d.X) {
		rows, _ = d.X.Dims()
	}
	return rows
}

var errNeedsOffset = errors.New("sgd: the model was fitted with an offset, which this call would leave out; " +
	"use PredictData or ProbabilitiesData, with Data.Offset")

// namesOffset reports whether a column is the offset. Models saved by v0.1.0 have no other sign of one.
func (s *Schema) namesOffset() bool { return s != nil && s.Offset != "" }

// fitted returns the schema for a model to keep, which names no offset if the fit had none.
func (s *Schema) fitted(hasOffset bool) *Schema {
	if s.namesOffset() && !hasOffset {
		s = new(*s)
		s.Offset, s.Exposure = "", false
	}
	return s
}

// otherEncoding names the first column or label that means something else than in want.
// It returns "" if there is none, or if either schema is unknown.
func (s *Schema) otherEncoding(want *Schema) string {
	if s == nil || want == nil || s == want {
		return ""
	}
	for j := range min(len(s.Columns), len(want.Columns)) {
		a, b := s.Columns[j], want.Columns[j]
		levels := otherItem("level", a.Levels, b.Levels)
		a.Mean, a.Levels, a.Counts, b.Mean, b.Levels, b.Counts = 0, nil, nil, 0, nil, nil
		switch {
		case a.Term() != b.Term():
			return fmt.Sprintf("input %d is %q, not %q", j+1, a.Term(), b.Term())
		case a.Kind != b.Kind:
			return fmt.Sprintf("%q is %v, not %v", a.Name, a.Kind, b.Kind)
		case s.Units[a.Name] != "" && want.Units[a.Name] != "" && s.Units[a.Name] != want.Units[a.Name]:
			return fmt.Sprintf("%q is in %s, not %s", a.Name, s.Units[a.Name], want.Units[a.Name])
		case levels != "":
			return fmt.Sprintf("in %q, %s", a.Name, levels)
		case a.Reference != b.Reference:
			return fmt.Sprintf("the reference level of %q is %q, not %q", a.Name, a.Reference, b.Reference)
		case !reflect.DeepEqual(a, b):
			return fmt.Sprintf("%q is encoded as %+v, not %+v", a.Name, a, b)
		}
	}
	switch have, need := len(s.Columns), len(want.Columns); {
	case have < need:
		return fmt.Sprintf("the column %q is absent", want.Columns[have].Term())
	case have > need:
		return fmt.Sprintf("the column %q is new", s.Columns[need].Term())
	case s.FirstIndex != want.FirstIndex:
		return fmt.Sprintf("the features are numbered from %d, not %d", s.FirstIndex, want.FirstIndex)
	}
	return otherItem("label", s.Labels, want.Labels)
}

// checkWarmStart returns an error unless the columns and labels mean what they do to a model with that schema.
func (s *Schema) checkWarmStart(saved *Schema) error {
	if what := s.otherEncoding(saved); what != "" {
		return fmt.Errorf("sgd: the data's schema is not that of WarmStart: %s; read them with Options.Schema set to the model's", what)
	}
	return nil
}

// identified returns the family of a model that follows the schema, so that a checkpoint of another is refused.
func (s *Schema) identified(family method.Family) method.Family {
	model := family.Identify
	family.Identify = func(id loop.Identity, rows bool) {
		model(id, rows)
		if s == nil {
			return
		}
		meaning := Schema{Columns: slices.Clone(s.Columns), Target: s.Target, Labels: s.Labels, FirstIndex: s.FirstIndex}
		for j := range meaning.Columns {
			meaning.Columns[j].Mean, meaning.Columns[j].Counts = 0, nil // a stream's next sample gives others
		}
		text, _ := json.Marshal(meaning) // which leaves out the zeros, such as the fields of later releases
		id.Fact("schema", sha256.Sum256(text))
	}
	return family
}

// otherValues is otherEncoding for what fills the gaps and the offset.
func (s *Schema) otherValues(want *Schema) string {
	if s == nil || want == nil || s == want {
		return ""
	}
	if s.namesOffset() && want.namesOffset() && s.Offset != want.Offset {
		return fmt.Sprintf("the offset is %q, not %q", s.Offset, want.Offset)
	}
	if s.namesOffset() && want.namesOffset() && s.Exposure != want.Exposure {
		return fmt.Sprintf("%q is an exposure in only one of them", s.Offset)
	}
	for j := range min(len(s.Columns), len(want.Columns)) {
		if a, b := &s.Columns[j], &want.Columns[j]; s.Fill && want.Fill && a.Mean != b.Mean {
			return fmt.Sprintf("the gaps in %q are filled with %v, not %v", a.Name, a.Mean, b.Mean)
		}
	}
	return ""
}

// describe returns what the summary of any model tells. The schema and the result may be nil.
func (s *Schema) describe(columns int, classes []float64, result *Result) summary.Model {
	m := summary.Model{Columns: columns, Name: func(j int) string { return "x" + strconv.Itoa(j) }}
	if s != nil {
		m.Target = s.Target
		if names := s.Names(); len(names) == columns {
			m.Name = func(j int) string { return names[j] }
		} else if s.Features == columns {
			m.Name = func(j int) string { return strconv.Itoa(s.FirstIndex + j) }
		}
	}
	for _, y := range classes {
		m.Labels = append(m.Labels, s.Label(y))
	}
	if result != nil {
		m.Run = fmt.Sprintf("F = %.7g after %.1f passes: %s", result.Loss, result.Passes, result.Stop)
	}
	return m
}

// otherItem names the first difference of two lists, or returns "".
func otherItem(kind string, got, want []string) string {
	k := 0
	for k < min(len(got), len(want)) && got[k] == want[k] {
		k++
	}
	switch {
	case k < len(want) && !slices.Contains(got, want[k]):
		return fmt.Sprintf("the %s %q is absent", kind, want[k])
	case k < len(got) && !slices.Contains(want[k:], got[k]):
		return fmt.Sprintf("the %s %q is new", kind, got[k])
	case k < len(want):
		return fmt.Sprintf("the %s %q is in another place", kind, want[k])
	}
	return ""
}

// on returns the data as a shard of the cluster in the settings, if there is one.
func (d Data) on(settings *Settings) Data {
	if settings != nil && settings.Cluster != nil {
		d.Cluster = settings.Cluster
	}
	return d
}

// checkShard returns an error unless an objective was built as one rank's shard.
func checkShard(c Cluster) error {
	if c == nil {
		return errNoShard
	}
	return nil
}

var errNoShard = errors.New("sgd: Settings.Cluster is set, but the objective was built without Data.Cluster, " +
	"so the ranks may not agree on its classes and scales")

// A Layout declares the rows of a stream. What it leaves out comes from its
// Schema, or from the model's WarmStart.
type Layout struct {
	Columns int       // of X
	Classes []float64 // a classifier's labels, ascending
	Schema  *Schema   // optional; the models keep it
}

// Layout returns the layout of the data, for a stream of more rows like them. Unless
// the data list their classes, those are the values of Y, if they are a few whole numbers.
func (d Data) Layout() Layout {
	layout := Layout{Classes: d.Classes, Schema: d.Schema}
	if !check.IsNil(d.X) {
		_, layout.Columns = d.X.Dims()
	}
	if d.Classes == nil && (d.Schema == nil || d.Schema.Labels == nil) {
		layout.Classes = class.Whole(d.Y)
	}
	return layout
}

// complete fills in the layout from that of a saved model. It returns data of one
// empty row like that, from which to build a stream's objective.
func (l Layout) complete(saved Layout, classify bool) (Data, error) {
	const mostColumns = 1 << 28
	l.Schema = cmp.Or(l.Schema, saved.Schema)
	if width := l.Schema.Width(); width > 0 {
		if l.Columns != 0 && l.Columns != width {
			return Data{}, fmt.Errorf("sgd: Layout.Columns is %d, but its Schema has %d", l.Columns, width)
		}
		l.Columns = width
	}
	l.Columns = cmp.Or(l.Columns, saved.Columns)
	switch {
	case !classify:
		l.Classes = nil
	case saved.Classes != nil && class.FirstUnknown(saved.Classes, l.Classes) < 0:
		l.Classes = saved.Classes
	case l.Classes != nil:
	case l.Schema != nil:
		for k := range l.Schema.Labels {
			l.Classes = append(l.Classes, float64(k))
		}
	}
	if err := cmp.Or(
		check.That(l.Columns > 0 && l.Columns <= mostColumns, "Layout.Columns", l.Columns, "the number of columns, from 1 to 2²⁸"),
		check.That(!classify || len(l.Classes) >= 2, "Layout.Classes", l.Classes, "all the labels that a classifier will see"),
	); err != nil {
		return Data{}, err
	}
	x, err := sparse.NewCSR(1, l.Columns, []int{0, 0}, nil, nil)
	data := Data{X: x, Y: []float64{1}, Classes: l.Classes, Schema: l.Schema} // every loss takes a y of 1
	copy(data.Y, l.Classes)
	return data, err
}
