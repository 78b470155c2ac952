package score_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
)

// rows are made up, with ties among P and zeros among the weights.
type rows struct{ Y, P, Weights, Class, Guess, Probabilities, Mean, Count, Distinct v }

func (r rows) scores(w score.Weighted) map[string]v {
	n, classes := len(r.Y), v{0, 1, 2}
	three, two := mat.NewDense(n, 3, r.Probabilities), mat.NewDense(n, 2, nil)
	for i, p := range r.P {
		two.SetRow(i, v{1 - p, p})
	}
	each := func(f func(y, predicted v, class float64) float64) v {
		return v{f(r.Class, r.Guess, 0), f(r.Class, r.Guess, 1), f(r.Class, r.Guess, 2)}
	}
	roc, pr, table := w.ROC(r.Y, r.P), w.PrecisionRecall(r.Y, r.P), w.Confusion(r.Class, r.Guess, nil)
	confusion := slices.Concat(table.Weights...)
	if w == nil {
		for _, count := range slices.Concat(table.Counts...) {
			confusion = append(confusion, float64(count))
		}
	}
	threshold, f1 := pr.BestF1()
	bins := w.Calibration(r.Y, r.P, 4)
	return map[string]v{
		"accuracy": {w.Accuracy(r.Class, r.Guess)}, "confusion": confusion,
		"precision": each(w.Precision), "recall": each(w.Recall), "F1": each(w.F1), "macro F1": {w.MacroF1(r.Class, r.Guess)},
		"log loss": {w.LogLoss(r.Class, three, classes)},
		"Brier":    {w.Brier(r.Class, three, classes)}, "Brier of two": {w.Brier(r.Y, two, classes[:2])},
		"AUC": {w.AUC(r.Y, r.P)}, "ROC": slices.Concat(roc.FalsePositiveRate, roc.TruePositiveRate, roc.Thresholds[1:]),
		"precision-recall":  slices.Concat(pr.Precision, pr.Recall, pr.Thresholds),
		"average precision": {pr.AveragePrecision()}, "best F1": {f1, threshold},
		"calibration": slices.Concat(bins.Predicted, bins.Observed, bins.Rows),
		"RMSE":        {w.RMSE(r.Count, r.Mean)}, "MAE": {w.MAE(r.Count, r.Mean)}, "R2": {w.R2(r.Count, r.Mean)},
		"normal": {w.CRPS(r.Count, r.Mean, r.Mean), w.Interval(r.Count, r.Mean, r.Mean, 0.8), w.Coverage(r.Count, r.Mean, r.Mean, 0.8)},

		"Poisson":  {w.Deviance(r.Count, r.Mean, loss.Poisson{})},
		"squared":  {w.Deviance(r.Count, r.Mean, loss.Squared{})},
		"quantile": {w.Deviance(r.Count, r.Mean, loss.Quantile{Tau: 0.8})},
		"logistic": {w.Deviance(r.Y, r.P, loss.Logistic{})},
		"hinge":    {w.Deviance(r.Y, r.P, loss.Hinge{})},
		"Tweedie":  {w.Deviance(r.Count, r.Mean, tweedie{})},
		"gamma":    {w.Deviance(r.Distinct, r.Mean, gamma{})},
	}
}

// gamma and tweedie, of power 1.5, are losses that a user might write.
type (
	gamma   struct{}
	tweedie struct{}
)

func (gamma) Value(z, y float64) float64     { return z + y*math.Exp(-z) }
func (gamma) Slope(z, y float64) float64     { return 1 - y*math.Exp(-z) }
func (gamma) Curvature(z, y float64) float64 { return y * math.Exp(-z) }
func (l gamma) Traits() loss.Traits {
	return loss.Traits{Of: l, Link: loss.Log, Targets: loss.PositiveReals, Least: func(y float64) float64 { return 1 + math.Log(y) }}
}

func (tweedie) Value(z, y float64) float64       { return 2 * (math.Exp(z/2) + y*math.Exp(-z/2)) }
func (tweedie) Slope(z, y float64) float64       { return math.Exp(z/2) - y*math.Exp(-z/2) }
func (l tweedie) Curvature(z, y float64) float64 { return l.Value(z, y) / 4 }
func (l tweedie) Traits() loss.Traits {
	return loss.Traits{Of: l, Link: loss.Log, Targets: loss.NonNegativeReals, Least: func(y float64) float64 { return 4 * math.Sqrt(y) }}
}

func TestAgainstScikitLearn(t *testing.T) {
	var file struct {
		rows
		Plain, Weighted map[string]v
		Calibration     v
	}
	sgdtest.JSON(t, "../testdata/scores.json", &file)
	plain, weighted := file.scores(nil), file.scores(file.Weights)
	for name, want := range file.Plain {
		sgdtest.Close(t, name, plain[name], want, 1e-12)
		sgdtest.Close(t, "weighted "+name, weighted[name], file.Weighted[name], 1e-12)
	}
	bins := score.NewCalibration(file.Y, file.Distinct, 5)
	sgdtest.Close(t, "calibration", slices.Concat(bins.Observed, bins.Predicted), file.Calibration, 1e-12)
}

func TestAWeightIsARepeatedRow(t *testing.T) {
	var r, repeated rows
	sgdtest.JSON(t, "../testdata/scores.json", &r)
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range r.Y {
		r.Weights[i] = float64(rng.IntN(4))
		if r.Weights[i] == 0 {
			r.Y[i], r.P[i], r.Class[i], r.Mean[i] = 7, math.NaN(), 7, math.Inf(1) // an absent row may hold anything
		}
		for range int(r.Weights[i]) {
			repeated = rows{
				Y: append(repeated.Y, r.Y[i]), P: append(repeated.P, r.P[i]), Distinct: append(repeated.Distinct, r.Distinct[i]),
				Class: append(repeated.Class, r.Class[i]), Guess: append(repeated.Guess, r.Guess[i]),
				Mean: append(repeated.Mean, r.Mean[i]), Count: append(repeated.Count, r.Count[i]),
				Probabilities: append(repeated.Probabilities, r.Probabilities[3*i:][:3]...),
			}
		}
	}
	weighted := r.scores(r.Weights)
	for name, want := range repeated.scores(nil) {
		sgdtest.Close(t, name, weighted[name], want, 1e-12)
	}
}
