package tune

import (
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/loss"
)

// deviances returns twice each model's mean loss on the test rows, above that of a perfect prediction.
// Models that found a Delta or a Theta each are all measured by that of the last.
func deviances(spec sgd.Linear, last *sgd.LinearModel, models []*sgd.LinearModel, test sgd.Data) ([]float64, error) {
	spec.Standardize = false // the penalty is not read
	if last.Delta > 0 {
		spec.Loss = loss.Huber{Delta: last.Delta}
	} else if last.Theta > 0 {
		spec.Loss = loss.NegativeBinomial{Theta: last.Theta}
	}
	objective, err := spec.Objective(test)
	if err != nil {
		return nil, err
	}
	least, err := leastLoss(spec, test)
	if err != nil {
		return nil, err
	}
	rows, deviances := dense.Sequence[int](len(test.Y)), make([]float64, len(models))
	for k, model := range models {
		sum := objective.AddBatchGradient(nil, model.Result.Solution, rows, 0)
		deviances[k] = 2 * (sum/float64(len(rows)) - least)
	}
	return deviances, nil
}

// leastLoss returns the mean loss of perfect predictions, or zero if that is not known.
// Left in, it would differ from fold to fold, and so swell the standard errors.
func leastLoss(spec sgd.Linear, test sgd.Data) (float64, error) {
	l, err := linear.NewLoss(spec.Loss, spec.Classify)
	if err != nil || test.Classes != nil {
		return 0, err
	}
	least := make([]float64, len(test.Y))
	for i, y := range test.Y {
		if spec.Classify { // y is a share of successes
			least[i] = stat.Entropy([]float64{y, 1 - y})
		} else if v := l.Known().Least(y); !math.IsNaN(v) {
			least[i] = v
		}
	}
	return stat.Mean(least, test.Weights), nil
}
