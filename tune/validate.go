package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/table"
)

// A Fold is some rows to fit a model to, and others to measure it on.
type Fold struct {
	Train, Test         sgd.Data      // copies, as from dataset.HoldOut; they must not be changed
	TrainRows, TestRows []int         // their numbers in the data, for whatever else a row has, such as a site
	Settings            *sgd.Settings // for the fit: the caller's, with this fold's share of the workers
}

// A Curve is how each candidate did on the rows that were held out. Printed, it is a table.
type Curve struct {
	Loss   []float64   // the mean over the folds, each of which counts as much as its rows' weight
	StdErr []float64   // of that mean, from the spread between the folds
	ByFold [][]float64 // each fold's losses

	Best     int // the candidate with the least Loss
	Simplest int // the first whose Loss is within one standard error of that
}

// CrossValidate calls try for each candidate on each fold. Try fits a model to the fold's training
// rows, and returns how badly it predicts the test rows. The folds run at the same time, on the
// settings' Workers, and are drawn from their Seed.
//
// List the candidates from the simplest on, for Curve.Simplest. Data.X may be nil.
func CrossValidate[Candidate any](ctx context.Context, candidates []Candidate, data sgd.Data, folds Folds, settings *sgd.Settings,
	try func(ctx context.Context, candidate Candidate, fold Fold) (float64, error),
) (*Curve, error) {
	s := *cmp.Or(settings, &sgd.Settings{})
	switch {
	case ctx == nil:
		return nil, check.ErrNilContext
	case len(candidates) == 0 || try == nil:
		return nil, errors.New("tune: CrossValidate needs candidates, and a function that tries them")
	case !check.IsNil(s.Observer) || s.Checkpoint != nil || s.Cluster != nil:
		return nil, errors.New("tune: folds cannot share Settings.Observer, Checkpoint or Cluster; leave them out")
	}
	splits, err := folds.split(data, s.Seed)
	if err := cmp.Or(err, check.Size("Settings.Workers", s.Workers)); err != nil {
		return nil, err
	}
	part := func(s split) (Fold, error) { return s.copies(data) }
	return validate(ctx, splits, s, part, func(ctx context.Context, fold Fold) (losses []float64, err error) {
		losses = make([]float64, len(candidates))
		for k, candidate := range candidates {
			if losses[k], err = try(ctx, candidate, fold); err != nil || ctx.Err() != nil {
				return nil, fmt.Errorf("%w (with candidate %d, counted from 0)", cmp.Or(err, ctx.Err()), k)
			}
		}
		return losses, nil
	})
}

// validate makes a curve of the losses that try gives for each fold. The first error ends all folds.
func validate(ctx context.Context, splits []split, settings sgd.Settings, part func(split) (Fold, error),
	try func(ctx context.Context, fold Fold) ([]float64, error),
) (*Curve, error) {
	workers := cmp.Or(settings.Workers, runtime.GOMAXPROCS(0))
	pool := parallel.New(min(workers, len(splits)))
	defer pool.Close()
	settings.Workers = workers / pool.Size()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	byFold, weights := make([][]float64, len(splits)), make([]float64, len(splits))
	pool.Run(len(splits), func(k, _ int) {
		if ctx.Err() != nil {
			return
		}
		fold, err := part(splits[k])
		if err == nil {
			fold.TrainRows, fold.TestRows, fold.Settings = splits[k].train, splits[k].test, new(settings)
			byFold[k], err = try(ctx, fold)
		}
		if err == nil && floats.HasNaN(byFold[k]) {
			err = errors.New("tune: the measure is NaN, as an AUC is on rows of one class; use fewer folds, or another measure")
		}
		if err != nil {
			cancel(fmt.Errorf("%w (in fold %d of %d)", err, k+1, len(splits)))
		}
		weights[k] = cmp.Or(floats.Sum(fold.Test.Weights), float64(len(fold.TestRows)))
	})
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return newCurve(byFold, weights)
}

// copies returns the split's two parts of the data.
func (s split) copies(data sgd.Data) (fold Fold, err error) {
	held := s.test
	if rows := slices.Concat(s.train, s.test); len(rows) < len(data.Y) { // the others must not fill any gap
		slices.Sort(rows)
		held = make([]int, len(s.test))
		for k, i := range s.test {
			held[k], _ = slices.BinarySearch(rows, i)
		}
		if data, err = dataset.Select(data, rows); err != nil {
			return fold, err
		}
	}
	fold.Train, fold.Test, err = dataset.HoldOut(data, held)
	return fold, err
}

// mostCopied is the values of X, 32 MB of them, beyond which a copy for each worker is not worth the time that it saves.
const mostCopied = 1 << 22

// masked is copies for a linear model, to which a row of no weight is no row. So the folds can share a
// large X, unless their own rows must fill its gaps, or most of it would be read in vain.
func (s split) masked(data sgd.Data) (fold Fold, err error) {
	x, hasGaps := table.Of(data.X), data.Report != nil && len(data.Report.Filled) > 0
	if x.NumStored() <= mostCopied || hasGaps || 2*len(s.train) < len(data.Y) {
		data.Schema = withoutCounts(data.Schema)
		return s.copies(data)
	}
	fold.Train = data
	fold.Train.Weights = make([]float64, len(data.Y))
	for _, i := range s.train {
		fold.Train.Weights[i] = 1
	}
	if data.Weights != nil {
		floats.Mul(fold.Train.Weights, data.Weights)
	}
	fold.Test, err = dataset.Select(data, s.test)
	return fold, err
}

// withoutCounts returns a schema under which copies, like a shared X, leave a level that only held-out rows
// have as it is. The penalty then gives it no effect, as in glmnet.
func withoutCounts(s *sgd.Schema) *sgd.Schema {
	if s == nil {
		return nil
	}
	s = new(*s)
	s.Columns = slices.Clone(s.Columns)
	for k := range s.Columns {
		s.Columns[k].Counts = nil
	}
	return s
}

func newCurve(byFold [][]float64, weights []float64) (*Curve, error) {
	c, losses := &Curve{ByFold: byFold}, make([]float64, len(byFold))
	for candidate := range byFold[0] {
		for k, fold := range byFold {
			losses[k] = fold[candidate]
		}
		mean, variance := stat.PopMeanVariance(losses, weights)
		c.Loss, c.StdErr = append(c.Loss, mean), append(c.StdErr, math.Sqrt(max(variance, 0)/float64(len(byFold)-1)))
	}
	c.Best = floats.MinIdx(c.Loss)
	c.Simplest = slices.IndexFunc(c.Loss, func(loss float64) bool { return loss <= c.Loss[c.Best]+c.StdErr[c.Best] })
	if c.Simplest < 0 {
		return nil, fmt.Errorf("tune: the least loss of any candidate is %v, so none can be chosen", c.Loss[c.Best])
	}
	return c, nil
}

const curveHeader = "loss\tstd. error\t"

// row returns the cells of a table for candidate k.
func (c *Curve) row(k int) string {
	cells := fmt.Sprintf("%#.5g\t%#.2g\t", c.Loss[k], c.StdErr[k])
	if k == c.Best {
		cells += "  best"
	}
	if k == c.Simplest {
		cells += "  simplest"
	}
	return cells
}

// String returns a table of the candidates.
func (c *Curve) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "candidate\t"+curveHeader)
	for k := range c.Loss {
		fmt.Fprintf(table, "\n%d\t%s", k, c.row(k))
	}
	fmt.Fprintln(table)
	_ = table.Flush() // a Builder cannot fail
	return strings.TrimSuffix(text.String(), "\n")
}
