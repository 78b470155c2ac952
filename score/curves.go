package score

import (
	"cmp"
	"math"
	"slices"
)

// A tie is the rows that share a score, with the weight of the positive ones and of the negative.
type tie struct{ score, positive, negative float64 }

// rank returns the ties from the highest score down, and their sum. The larger of two labels is
// the positive one. There are no ties unless y has exactly two labels and no score is NaN.
func (w Weighted) rank(y, scores []float64) (ties []tie, all tie) {
	low, high := math.Inf(1), math.Inf(-1)
	for i := range w.rows(y, scores) {
		low, high = min(low, y[i]), max(high, y[i])
	}
	rows := make([]tie, 0, len(y))
	for i, weight := range w.rows(y) {
		if low == high || y[i] != low && y[i] != high || math.IsNaN(scores[i]) {
			return nil, tie{}
		}
		rows = append(rows, tie{scores[i], weight * indicator(y[i] == high), weight * indicator(y[i] == low)})
	}
	slices.SortFunc(rows, func(a, b tie) int { return cmp.Compare(b.score, a.score) })
	ties = rows[:0]
	for _, row := range rows {
		if last := len(ties) - 1; last >= 0 && ties[last].score == row.score {
			ties[last].add(row)
		} else {
			ties = append(ties, row)
		}
	}
	for _, t := range ties {
		all.add(t)
	}
	return ties, all
}

func (t *tie) add(other tie) {
	t.positive += other.positive
	t.negative += other.negative
}

func (t tie) weight() float64 { return t.positive + t.negative }

// AUC returns the area under the ROC curve: the chance that a row with the
// larger of two labels scores higher than a row with the smaller. Ties count
// half. It is NaN unless y has exactly two labels and no score is NaN.
func AUC(y, scores []float64) float64 { return unweighted.AUC(y, scores) }

// AUC is [AUC] with weights.
func (w Weighted) AUC(y, scores []float64) float64 {
	ties, all := w.rank(y, scores)
	var wins, above float64
	for _, t := range ties {
		wins += t.negative * (above + t.positive/2)
		above += t.positive
	}
	return wins / (all.positive * all.negative)
}

// A ROC is the receiver operating characteristic. Its point k holds the rates of
// calling positive the rows that score Thresholds[k] or more.
type ROC struct {
	Thresholds                          []float64 // +Inf, and then each score, falling
	FalsePositiveRate, TruePositiveRate []float64
}

// NewROC returns the curve for the larger of two labels. It is empty where [AUC] is NaN.
func NewROC(y, scores []float64) ROC { return unweighted.ROC(y, scores) }

// ROC is [NewROC] with weights.
func (w Weighted) ROC(y, scores []float64) (c ROC) {
	ties, all := w.rank(y, scores)
	if len(ties) == 0 {
		return c
	}
	var called tie
	for _, t := range slices.Insert(ties, 0, tie{score: math.Inf(1)}) {
		called.add(t)
		c.Thresholds = append(c.Thresholds, t.score)
		c.FalsePositiveRate = append(c.FalsePositiveRate, called.negative/all.negative)
		c.TruePositiveRate = append(c.TruePositiveRate, called.positive/all.positive)
	}
	return c
}

// A PrecisionRecall is a curve whose point k holds the precision and the recall of
// calling positive the rows that score Thresholds[k] or more.
type PrecisionRecall struct {
	Thresholds        []float64 // each score, falling
	Precision, Recall []float64
}

// NewPrecisionRecall returns the curve for the larger of two labels. It is empty where [AUC] is NaN.
func NewPrecisionRecall(y, scores []float64) PrecisionRecall {
	return unweighted.PrecisionRecall(y, scores)
}

// PrecisionRecall is [NewPrecisionRecall] with weights.
func (w Weighted) PrecisionRecall(y, scores []float64) (c PrecisionRecall) {
	ties, all := w.rank(y, scores)
	var called tie
	for _, t := range ties {
		called.add(t)
		c.Thresholds = append(c.Thresholds, t.score)
		c.Precision = append(c.Precision, called.positive/called.weight())
		c.Recall = append(c.Recall, called.positive/all.positive)
	}
	return c
}

// AveragePrecision returns the area under the curve's steps: the mean precision at which a positive row is found.
func (c PrecisionRecall) AveragePrecision() float64 {
	var area, found float64
	for k, recall := range c.Recall {
		area += (recall - found) * c.Precision[k]
		found = recall
	}
	return area / found // which is 1, or 0 for an empty curve
}

// BestF1 returns the highest threshold with the best F1, for a model's Threshold, and that F1.
func (c PrecisionRecall) BestF1() (threshold, f1 float64) {
	threshold, f1 = math.NaN(), math.NaN()
	for k, recall := range c.Recall {
		if f := 2 / (1/c.Precision[k] + 1/recall); k == 0 || f > f1 {
			threshold, f1 = c.Thresholds[k], f
		}
	}
	return threshold, f1
}

// A Calibration compares probabilities with what happened, in bins of rising probability.
type Calibration struct {
	Predicted []float64 // the bin's mean probability
	Observed  []float64 // the share of its rows that have the larger label
	Rows      []float64 // their number, or their weight
}

// NewCalibration cuts the rows into bins of about equal size, by their probabilities of the larger of
// two labels. Rows that tie stay together, so there may be fewer bins. It is empty where [AUC] is NaN.
func NewCalibration(y, probabilities []float64, bins int) Calibration {
	return unweighted.Calibration(y, probabilities, bins)
}

// Calibration is [NewCalibration] with weights.
func (w Weighted) Calibration(y, probabilities []float64, bins int) (c Calibration) {
	if bins < 1 {
		panic("score: a calibration needs at least one bin")
	}
	ties, all := w.rank(y, probabilities)
	below, current := 0.0, -1
	for _, t := range slices.Backward(ties) {
		middle := (below + t.weight()/2) / all.weight()
		below += t.weight()
		if bin := min(int(middle*float64(bins)), bins-1); bin > current {
			current = bin
			c.Predicted, c.Observed, c.Rows = append(c.Predicted, 0), append(c.Observed, 0), append(c.Rows, 0)
		}
		last := len(c.Rows) - 1
		c.Predicted[last] += t.weight() * t.score
		c.Observed[last] += t.positive
		c.Rows[last] += t.weight()
	}
	for k, rows := range c.Rows {
		c.Predicted[k] /= rows
		c.Observed[k] /= rows
	}
	return c
}
