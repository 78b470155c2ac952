package score_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
)

type v = []float64

func TestScores(t *testing.T) {
	const z = 1.959963984540054
	normal := distuv.Normal{Mu: 1, Sigma: 2}
	crps := quad.Fixed(func(x float64) float64 { return math.Pow(normal.CDF(x), 2) }, -30, 4, 200, nil, 0) +
		quad.Fixed(func(x float64) float64 { return math.Pow(normal.Survival(x), 2) }, 4, 30, 200, nil, 0)
	probabilities, nan := mat.NewDense(2, 2, v{0.5, 0.5, 0.875, 0.125}), math.NaN()
	for name, c := range map[string]struct{ got, want float64 }{
		"accuracy":           {score.Accuracy(v{1, 2, 3, 3}, v{1, 2, 3, 1}), 0.75},
		"RMSE":               {score.RMSE(v{0, 0}, v{1, -7}), 5},
		"RMSE, huge":         {score.RMSE(v{0, 0}, v{1e200, -7e200}) / 1e200, 5},
		"MAE":                {score.MAE(v{0, 0}, v{1, -7}), 4},
		"no rows":            {score.RMSE(nil, nil), nan},
		"log loss":           {score.LogLoss(v{-1, 1}, probabilities, v{-1, 1}), 2 * math.Ln2},
		"unknown label":      {1 / score.LogLoss(v{-1, 7}, probabilities, v{-1, 1}), 0},
		"AUC with a tie":     {score.AUC(v{1, -1, 1, -1}, v{9, 2, 2, 1}), 3.5 / 4},
		"AUC, one class":     {score.AUC(v{1, 1}, v{1, 2}), nan},
		"AUC, three classes": {score.AUC(v{1, 2, 3}, v{1, 2, 3}), nan},
		"nothing predicted":  {score.Precision(v{1, 0}, v{0, 0}, 1), nan},
		"nothing found":      {score.F1(v{1, 0}, v{0, 0}, 1) + score.Recall(v{1, 0}, v{0, 0}, 1), 0},
		"Brier, new label":   {score.Brier(v{-1, 7}, probabilities, v{-1, 1}), (0.5 + 1 + 50.0/64) / 4},
		"no curve":           {score.NewPrecisionRecall(v{1, 1}, v{1, 2}).AveragePrecision(), nan},
		"no ROC":             {float64(len(score.NewROC(v{0, 1}, v{1, nan}).Thresholds)), 0},
		"R², constant":       {score.R2(v{0.1, 0.1, 0.1}, v{1, 2, 3}), nan},
		"deviance at zero":   {score.Deviance(v{0, 2}, v{0, 2}, loss.Poisson{}), 0},
		"deviance, certain":  {score.Deviance(v{-1, 1}, v{0, 1}, loss.Logistic{}), 0},
		"deviance, label 2":  {score.Deviance(v{1, 2}, v{0.5, 0.5}, loss.Logistic{}), nan},
		"deviance, negative": {score.Deviance(v{-1}, v{1}, loss.Poisson{}), nan},
		"deviance, no Tau":   {score.Deviance(v{0}, v{1}, loss.Quantile{}), nan},
		"CRPS":               {score.CRPS(v{4}, v{1}, v{4}), crps},
		"CRPS, no variance":  {score.CRPS(v{4}, v{1}, v{0}), 3},
		"interval":           {score.Interval(v{0, 5}, v{0, 0}, v{4, 4}, 0.95), 4*z + 20*(5-2*z)},
		"coverage":           {score.Coverage(v{-3.9, 4}, v{0, 0}, v{4, 4}, 0.95), 0.5},
		"level in percent":   {score.Coverage(v{0}, v{0}, v{1}, 95), nan},
	} {
		if math.IsNaN(c.got) != math.IsNaN(c.want) || math.Abs(c.got-c.want) > 1e-12 {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

func TestLengthsMustAgree(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "2 predictions for 1") {
			t.Errorf("got the panic %s", got)
		}
	}()
	score.MAE(v{1}, v{1, 2})
}

func TestConfusionQuotesControlCodes(t *testing.T) {
	table := score.NewConfusion(v{0}, v{0}, func(float64) string { return "a\tb\x1b[31m" }).String()
	if !strings.Contains(table, `"a\tb\x1b[31m"`) {
		t.Errorf("got %q", table)
	}
}

func ExampleNewConfusion() {
	y, predicted := []float64{0, 0, 0, 1, 1}, []float64{0, 0, 1, 1, 1}
	name := func(class float64) string { return []string{"ham", "spam"}[int(class)] }
	fmt.Println(score.NewConfusion(y, predicted, name))
	// Output:
	// true \ predicted  ham  spam
	//              ham    2     1
	//             spam    0     2
}
