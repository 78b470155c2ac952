// Package testdata embeds the tables that the tests read, for package dataset/sample.
package testdata

import _ "embed"

// Each is the text of a CSV file, and is linked only into programs that use it.
var (
	//go:embed breast_cancer.csv
	BreastCancer string
	//go:embed digits.csv
	Digits string
	//go:embed precipitation.csv
	Precipitation string
)
