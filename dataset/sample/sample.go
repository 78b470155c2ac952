// Package sample has three small real tables to try things on, built into any program that uses them.
// Each function is [dataset.Read] of its table, whose usual target is the default.
package sample

import (
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/testdata"
)

// BreastCancer has 30 measures of 569 tumours, and their "diagnosis". It is by Wolberg,
// Street and Mangasarian (1995), from the UCI Machine Learning Repository.
func BreastCancer(options *dataset.Options) (sgd.Data, error) {
	return read(testdata.BreastCancer, "diagnosis", options)
}

// Digits has 1,797 handwritten digits of 8 × 8 pixels, and each one's "digit". It is by
// Alpaydin and Kaynak (1998), from the UCI Machine Learning Repository.
func Digits(options *dataset.Options) (sgd.Data, error) {
	return read(testdata.Digits, "digit", options)
}

// Precipitation has the "lon", "lat" and "anomaly" of precipitation at 5,906 US stations in
// April 1948. It is by Johns, Nychka, Kittel and Daly (2003), of NCAR.
func Precipitation(options *dataset.Options) (sgd.Data, error) {
	return read(testdata.Precipitation, "anomaly", options)
}

func read(table, target string, options *dataset.Options) (sgd.Data, error) {
	var own dataset.Options
	if options != nil {
		own = *options
	}
	if own.Target == "" && own.Schema == nil {
		own.Target = target
	}
	return dataset.Read(strings.NewReader(table), &own)
}
