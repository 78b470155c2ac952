package dataset_test

import (
	"testing"

	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
)

func TestPublicFiles(t *testing.T) {
	for _, c := range []struct {
		name       string
		options    options
		rows, cols int
		firstY     float64
	}{
		{"linear/a9a.gz", options{}, 32561, 123, -1},
		{"linear/a9a.t.gz", options{}, 16281, 122, -1},
		{"linear/sms_tfidf.svm.gz", options{}, 5574, 8713, -1},
		{"linear/SMSSpamCollection.gz", options{Target: "1", Text: []string{"2"}}, 5574, 1 << 18, 0},
		{"linear/housing.csv.gz", options{Target: "median_house_value", Missing: dataset.DropMissing}, 20433, 13, 452600},
		{"linear/housing.csv.gz", options{Target: "-2", Missing: dataset.FillMissing, Reference: true}, 20640, 12, 452600},
		{"linear/bank-additional.csv.gz", options{Target: "Y"}, 4119, 63, 0},
		{"linear/winequality-white.csv.gz", options{Target: "quality"}, 4898, 11, 6},
		{"linear/randhie.csv.gz", options{Target: "mdvis"}, 20190, 9, 0},
		{"tables/autoclaim.csv.gz", options{Target: "CLM_FLAG", Keep: []string{"POLICYNO"}, Missing: dataset.FillMissing}, 10296, 52, 0},
		{"tables/ames.csv.gz", options{Target: "Sale_Price"}, 2930, 314, 215000},
		{"tables/check_times.csv.gz", options{Target: "check_time", Ignore: []string{"package"}}, 13626, 23, 49},
		{"tables/credit_data.csv.gz", options{Target: "Status", Missing: dataset.DropMissing}, 4039, 26, 1},
		{"tables/insurance.csv.gz", options{Target: "Claims", Exposure: "Holders"}, 64, 9, 38},
		{"tables/mlc_churn.csv.gz", options{Target: "churn"}, 5000, 73, 0},
		{"tables/pd_speech.csv.gz", options{Target: "class"}, 252, 751, 1},
		{"tables/permeability_qsar.csv.gz", options{Target: "permeability"}, 165, 1107, 12.52},
		{"zip/zip.train.gz", options{Target: "1"}, 7291, 256, 6},
		{"zip/zip.test.gz", options{Target: "1"}, 2007, 256, 9},
		{"geo/usprecip.csv.gz", options{Target: "anomaly"}, 11918, 4, -0.95851},
		{"geo/heaton_train.csv.gz", options{Target: "temp"}, 105569, 2, 42.39},
		{"geo/heaton_test.csv.gz", options{Target: "temp"}, 42740, 2, 47.67},
		{"geo/meuse.csv.gz", options{Target: "zinc", Columns: []string{"x", "y", "dist"}}, 155, 3, 1022},
		{"geo/meuse.csv.gz", options{Target: "zinc", Missing: dataset.DropMissing}, 152, 27, 1022},
		{"geo/meuse_grid.csv.gz", options{Target: "soil"}, 3103, 4, 1},
		{"geo/argo2016.csv.gz", options{Target: "temp100"}, 32436, 5, 13.05633},
		{"geo/jason3.csv.gz", options{Target: "windspeed"}, 18973, 3, 15.846},
	} {
		data, err := dataset.Open(sgdtest.Path(t, c.name), &c.options)
		if err != nil {
			t.Error(err)
			continue
		}
		if rows, cols := data.X.Dims(); rows != c.rows || cols != c.cols || len(data.Y) != rows || data.Y[0] != c.firstY {
			t.Errorf("%s: %d × %d with Y[0] = %v, want %d × %d and %v", c.name, rows, cols, data.Y[0], c.rows, c.cols, c.firstY)
		}
	}
}
