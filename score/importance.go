package score

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/summary"
)

// A Measure says how badly a model predicts the data. It must not keep their X.
type Measure func(sgd.Data) (float64, error)

// LossOf returns the usual measure of a model, with the data's weights and offset: the
// log loss if it gives probabilities, another classifier's error rate, or else the RMSE.
// Several responses' errors are each divided by the model's ResponseScale, so that their units do not matter.
func LossOf[Model *sgd.LinearModel | *sgd.NetworkModel](model Model) Measure {
	if m, ok := any(model).(*sgd.LinearModel); ok {
		return lossOf(m, m.Classes, m.Link == sgd.LogitLink)
	}
	m := any(model).(*sgd.NetworkModel)
	if len(m.ResponseScale) > 0 {
		return lossOfResponses(m)
	}
	return lossOf(m, m.Classes, len(m.Classes) > 0)
}

func lossOfResponses(model *sgd.NetworkModel) Measure {
	return func(data sgd.Data) (float64, error) {
		predicted, err := model.PredictResponses(data)
		if err != nil {
			return 0, err
		}
		rows, responses := predicted.Dims()
		if y := table.Of(data.Responses); y.Rows != rows || y.Cols != responses {
			return 0, fmt.Errorf("score: Data.Responses is %d×%d, but the model predicts %d×%d", y.Rows, y.Cols, rows, responses)
		}
		errs := make([]float64, responses)
		for k, scale := range model.ResponseScale {
			errs[k] = Weighted(data.Weights).RMSE(mat.Col(nil, k, data.Responses), mat.Col(nil, k, predicted)) / scale
		}
		return floats.Norm(errs, 2) / math.Sqrt(float64(responses)), nil
	}
}

// firstTarget returns Y, or else the first of the Responses.
func firstTarget(data sgd.Data) []float64 {
	if check.IsNil(data.Responses) || table.Of(data.Responses).Cols == 0 {
		return data.Y
	}
	return mat.Col(nil, 0, data.Responses)
}

type predictor interface {
	PredictData(sgd.Data) ([]float64, error)
	ProbabilitiesData(sgd.Data) (*mat.Dense, error)
}

func lossOf(model predictor, classes []float64, hasProbabilities bool) Measure {
	const leastProbability = 0x1p-52 // so that one row that is far out does not decide the mean
	return func(data sgd.Data) (float64, error) {
		w := Weighted(data.Weights)
		if hasProbabilities {
			p, err := model.ProbabilitiesData(data)
			if err != nil {
				return 0, err
			}
			p.Apply(func(_, _ int, p float64) float64 { return max(p, leastProbability) }, p)
			return w.LogLoss(data.Y, p, classes), nil
		}
		predicted, err := model.PredictData(data)
		switch {
		case err != nil:
			return 0, err
		case len(classes) > 0:
			return 1 - w.Accuracy(data.Y, predicted), nil
		}
		return w.RMSE(firstTarget(data), predicted), nil
	}
}

// Importance is how much a model relies on each input (Breiman, 2001). Printed, it is a table.
type Importance struct {
	Baseline float64 // the measure of the data as they are
	Inputs   []Input // the most important first
}

// An Input is a column of the file, or of X if the data have no schema.
type Input struct {
	Name   string
	Rise   float64 // of the measure when the input is shuffled among the rows: the mean of the repeats
	StdErr float64 // of that mean, for these rows and this model
}

// NewImportance shuffles each input in turn, and measures the data again, for that many repeats; zero means 5.
// All the columns of X that an input became, such as a category's indicators, move together, and its interactions
// are formed again. A sparse X stays sparse, and rows of no weight are left out of the shuffles.
// Use rows that the model was not fitted to.
func NewImportance(ctx context.Context, data sgd.Data, measure Measure, repeats int, seed uint64) (*Importance, error) {
	const defaultRepeats = 5
	x, repeats := table.Of(data.X), cmp.Or(repeats, defaultRepeats)
	if err := checkImportance(ctx, data, &x, measure, repeats); err != nil {
		return nil, err
	}
	baseline, err := measure(data)
	if err != nil {
		return nil, err
	}
	if !table.Finite(baseline) {
		return nil, fmt.Errorf("score: the measure of the data is %v; check that each row has a target that the model knows", baseline)
	}
	var counted []int
	for i := range Weighted(data.Weights).rows(firstTarget(data)) {
		counted = append(counted, i)
	}
	importance, shuffler := &Importance{Baseline: baseline}, table.NewShuffler(x, counted)
	rng := rand.New(rand.NewPCG(seed, 0))
	for _, source := range sources(data.Schema, x.Cols) {
		rises := make([]float64, repeats)
		for r := 0; r < repeats && shuffler.Holds(source.Group); r++ {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			data.X = shuffler.Shuffle(source.Group, rng)
			value, err := measure(data)
			if err != nil {
				return nil, err
			}
			rises[r] = value - baseline
		}
		rise, deviation := stat.MeanStdDev(rises, nil)
		importance.Inputs = append(importance.Inputs, Input{source.name, rise, deviation / math.Sqrt(float64(repeats))})
	}
	slices.SortStableFunc(importance.Inputs, func(a, b Input) int { return cmp.Compare(b.Rise, a.Rise) })
	return importance, nil
}

func checkImportance(ctx context.Context, data sgd.Data, x *table.Table, measure Measure, repeats int) error {
	switch width, targets := data.Schema.Width(), len(firstTarget(data)); {
	case ctx == nil:
		return check.ErrNilContext
	case measure == nil:
		return errors.New("score: the measure is nil; LossOf gives a model's")
	case repeats < 2:
		return fmt.Errorf("score: a standard error needs at least 2 repeats, not %d", repeats)
	case x.Rows < 2 || targets != x.Rows:
		return fmt.Errorf("score: Data.X has %d rows and Data.Y or Responses %d; importance needs two or more, each with its target",
			x.Rows, targets)
	case data.Weights != nil && len(data.Weights) != x.Rows,
		slices.ContainsFunc(data.Weights, func(w float64) bool { return !(w >= 0) }):
		return errors.New("score: Data.Weights must be one for each row, and not negative")
	case width != 0 && width != x.Cols:
		return fmt.Errorf("score: Data.X has %d columns, but its Schema has %d", x.Cols, width)
	}
	return checkInteractions(data.Schema)
}

func checkInteractions(schema *sgd.Schema) error {
	for i := 0; schema != nil && i < len(schema.Columns); i++ {
		c, width := &schema.Columns[i], 1
		for _, k := range c.Of {
			if k < 0 || k >= i {
				return fmt.Errorf("score: the interaction %q is of column %d, which does not come before it", c.Name, k)
			}
			width *= schema.Columns[k].Width()
		}
		if len(c.Of) > 0 && width != c.Width() {
			return fmt.Errorf("score: the interaction %q names %d of its %d columns", c.Name, c.Width(), width)
		}
	}
	return nil
}

// A source is an input, with the columns of X that it became.
type source struct {
	name string
	table.Group
}

func sources(schema *sgd.Schema, width int) (all []source) {
	if schema == nil || len(schema.Columns) == 0 {
		prefix, first := "x", 0
		if schema.Width() > 0 {
			prefix, first = "", schema.FirstIndex
		}
		for j := range width {
			all = append(all, source{prefix + strconv.Itoa(first+j), table.Group{Moved: []table.Span{{First: j, Width: 1}}}})
		}
		return all
	}
	var spans []table.Span // of each term
	var inputs [][]int     // of each term, as indices of all
	indices, next := map[string]int{}, 0
	for _, c := range schema.Columns {
		term := table.Product{Span: table.Span{First: next, Width: c.Width()}}
		var own []int
		for _, k := range c.Of {
			term.Factors, own = append(term.Factors, spans[k]), append(own, inputs[k]...)
		}
		own = slices.Compact(slices.Sorted(slices.Values(own)))
		for _, k := range own {
			all[k].Products = append(all[k].Products, term)
		}
		if len(c.Of) == 0 {
			k, known := indices[c.Name]
			if !known {
				k = len(all)
				indices[c.Name], all = k, append(all, source{name: c.Name})
			}
			all[k].Moved, own = append(all[k].Moved, term.Span), []int{k}
		}
		spans, inputs, next = append(spans, term.Span), append(inputs, own), next+term.Width
	}
	return all
}

// String returns the table of the most important inputs.
func (m *Importance) String() string {
	var t summary.Table
	t.Add("", "Rise", "Std. Error")
	shown := m.Inputs[:min(len(m.Inputs), summary.MostRows)]
	for _, input := range shown {
		t.Add(input.Name, summary.Number(input.Rise), strconv.FormatFloat(input.StdErr, 'g', 2, 64))
	}
	text := fmt.Sprintf("Permutation importance, from a baseline of %s\n%v", summary.Number(m.Baseline), &t)
	if more := len(m.Inputs) - len(shown); more > 0 {
		text += fmt.Sprintf("and %d more", more)
	}
	return strings.TrimSuffix(text, "\n")
}
