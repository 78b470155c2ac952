package enum_test

import (
	"fmt"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/chart"
	"github.com/sgd/sgd/dataset"
)

func TestEnumerationsPrintTheirNames(t *testing.T) {
	for want, values := range map[string][]any{
		"default Vecchia NearestSubsets RandomSubsets Exact": {
			sgd.Likelihood(0), sgd.Vecchia, sgd.NearestSubsets, sgd.RandomSubsets, sgd.Exact,
		},
		"numeric categorical text":              {sgd.Numeric, sgd.Categorical, sgd.Text},
		"relu tanh sigmoid":                     {sgd.ReLU, sgd.Tanh, sgd.Sigmoid},
		"RefuseMissing DropMissing FillMissing": {dataset.RefuseMissing, dataset.DropMissing, dataset.FillMissing},
		"DetectFormat Table LIBSVM NPY":         {dataset.DetectFormat, dataset.Table, dataset.LIBSVM, dataset.NPY},
		"DetectHeader WithHeader NoHeader":      {dataset.DetectHeader, dataset.WithHeader, dataset.NoHeader},
		"Solid Dashed Faint Dots":               {chart.Solid, chart.Dashed, chart.Faint, chart.Dots},
		"chart.Style(-1) chart.Style(4)":        {chart.Style(-1), chart.Style(4)},
	} {
		if got := fmt.Sprintln(values...); got != want+"\n" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
