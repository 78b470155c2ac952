package tune_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/tune"
)

// A reference is a case of testdata/glmnet.R.
type reference struct {
	Name, File, Target, Family, Exposure string
	Columns                              []string
	Intercept, Weighted, Bounded         bool
	Alpha, Top                           float64
	Lambda, Scores, CVM, CVSD            []float64 // the scores are those of three rows, at each lambda
	Min, OneSE                           int
}

func (r reference) problem(t *testing.T) (sgd.Linear, sgd.Data) {
	path := filepath.Join("../testdata", r.File)
	if strings.HasPrefix(r.File, "tables") {
		path = sgdtest.Path(t, r.File)
	}
	options := &dataset.Options{Target: r.Target, Exposure: r.Exposure}
	if len(r.Columns) > 0 {
		options.Columns = r.Columns
	}
	data := sgdtest.Must(dataset.Open(path, options))(t)
	for i := 0; i < len(data.Y) && r.Weighted; i++ {
		data.Weights = append(data.Weights, float64(1+i%3))
	}
	spec := map[string]tune.LinearSpec{
		"gaussian": sgd.LeastSquares{}, "binomial": sgd.Logistic{}, "multinomial": sgd.Logistic{}, "poisson": sgd.Poisson{},
	}[r.Family].Linear()
	spec.L1, spec.L2, spec.NoIntercept = r.Alpha, 1-r.Alpha, !r.Intercept
	if _, p := data.X.Dims(); r.Bounded {
		c := &sgd.PerColumn{Factors: slices.Repeat([]float64{1}, p), Lower: make([]float64, p), Upper: slices.Repeat([]float64{5}, p)}
		c.Factors[0], c.Factors[1], c.Lower[0], c.Upper[0] = 0, 2, math.Inf(-1), math.Inf(1)
		spec.PerColumn = c
	}
	return spec, data
}

func TestChooseAgreesWithGlmnet(t *testing.T) {
	var references []reference
	sgdtest.JSON(t, "testdata/glmnet.json", &references)
	for _, r := range references {
		t.Run(r.Name, func(t *testing.T) {
			spec, data := r.problem(t)
			options := &tune.Options{Strengths: r.Lambda, Settings: &sgd.Settings{Tolerance: 1e-12}}
			for i := range data.Y {
				options.Folds.Assigned = append(options.Folds.Assigned, i%5)
			}
			result := sgdtest.Must(tune.Choose(t.Context(), spec, data, options))(t)
			first := sgdtest.Must(dataset.Select(data, []int{0, 1, 2}))(t)
			var scores []float64
			for k := 0; k < len(r.Scores)/3; k++ {
				scores = append(scores, sgdtest.Must(result.Models[k].Scores(first.X))(t).RawMatrix().Data...)
			}
			sgdtest.Close(t, "scores", scores, r.Scores, 1e-4)
			tolerance := 1e-4
			if r.Name == "permeability" { // columns that are equal on the training rows differ on the others
				tolerance = 0.1
			}
			sgdtest.Close(t, "loss", result.Curve.Loss, r.CVM, tolerance)
			sgdtest.Close(t, "standard error", result.Curve.StdErr, r.CVSD, tolerance)
			if c := result.Curve; c.Best != r.Min || c.Simplest != r.OneSE {
				t.Errorf("chose %d and %d, want %d and %d", c.Best, c.Simplest, r.Min, r.OneSE)
			}
			if r.Alpha > 0 && r.Family != "multinomial" {
				path := sgdtest.Must(tune.Path(t.Context(), spec, data, nil))(t)
				sgdtest.Close(t, "first strength", []float64{path.Strengths[0] / r.Top}, []float64{1}, 1e-5)
			}
		})
	}
}

// In their own units a lasso keeps only the columns in dollars.
func TestStandardizingFindsSmallColumns(t *testing.T) {
	options := &dataset.Options{Target: "CLM_FLAG", Missing: dataset.FillMissing}
	options.Ignore = []string{"POLICYNO", "PLCYDATE", "CLM_AMT", "IN_YY"}
	data := sgdtest.Must(dataset.Open(sgdtest.Path(t, "tables/autoclaim.csv.gz"), options))(t)
	train, test, err := dataset.Split(data, 0.25, 1)
	if err != nil {
		t.Fatal(err)
	}
	for _, ownUnits := range []bool{false, true} {
		model := sgdtest.Must(tune.Choose(t.Context(), sgd.Logistic{L1: 1}, train, &tune.Options{OwnUnits: ownUnits}))(t).Best
		auc := score.AUC(test.Y, sgdtest.Must(model.Scores(test.X))(t).RawMatrix().Data)
		t.Logf("OwnUnits %v: AUC %.3f", ownUnits, auc)
		if ownUnits && auc > 0.72 || !ownUnits && auc < 0.79 {
			t.Errorf("with OwnUnits %v the AUC is %.3f", ownUnits, auc)
		}
	}
}

// Real columns are collinear, duplicated and far from zero, and the last strengths nearly separate the classes.
func TestDefaultPathsOnRawTables(t *testing.T) {
	for _, c := range []struct {
		file, target string
		spec         tune.LinearSpec
	}{
		{"ames", "Sale_Price", sgd.LeastSquares{L1: 1}},
		{"check_times", "check_time", sgd.LeastSquares{L1: 1}},
		{"credit_data", "Status", sgd.Logistic{L1: 1}},
		{"mlc_churn", "churn", sgd.Logistic{L1: 1}},
		{"pd_speech", "class", sgd.Logistic{L1: 1}},
		{"permeability_qsar", "permeability", sgd.LeastSquares{L1: 1}},
	} {
		t.Run(c.file, func(t *testing.T) {
			options := &dataset.Options{Target: c.target, Missing: dataset.FillMissing}
			if c.file == "check_times" {
				options.Ignore = []string{"package"}
			}
			data := sgdtest.Must(dataset.Open(sgdtest.Path(t, "tables/"+c.file+".csv.gz"), options))(t)
			checkPath(t, c.spec.Linear(), data, sgdtest.Must(tune.Path(t.Context(), c.spec, data, nil))(t), 1e-8)
		})
	}
}
