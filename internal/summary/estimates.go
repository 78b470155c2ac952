package summary

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Tests are those of coefficients, by their index.
type Tests interface {
	PValue(j int) float64
	Interval(j int, level float64) (lower, upper float64)
}

// Estimates returns a table of coefficients like R's, with 95% intervals. A standard error is NaN
// for an aliased one and infinite for a separated one; df is infinite for the normal distribution.
func Estimates(names []string, values, stdErrs []float64, df float64, tests Tests) string {
	statistic := "t"
	if math.IsInf(df, 1) {
		statistic = "z"
	}
	var t Table
	t.Add("", "Estimate", "Std. Error", statistic+" value", "Pr(>|"+statistic+"|)", "2.5 %", "97.5 %")
	undefined := slices.Repeat([]string{"NA"}, 6)
	for j, value := range values {
		switch stdErr := stdErrs[j]; {
		case math.IsNaN(stdErr):
			t.Add(names[j], undefined...)
			t.Note("aliased")
		case math.IsInf(stdErr, 1):
			t.Add(names[j], undefined...)
			t.Note("separated")
		default:
			p := tests.PValue(j)
			lower, upper := tests.Interval(j, 0.95)
			t.Add(names[j], Number(value), Number(stdErr), fmt.Sprintf("%.2f", value/stdErr), formatP(p), Number(lower), Number(upper))
			t.Note(stars(p))
		}
	}
	text := t.String() + "---\nSignif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1\n"
	if slices.ContainsFunc(stdErrs, math.IsNaN) {
		text += "aliased: not defined, as the column is a linear combination of earlier ones\n"
	}
	if slices.Contains(stdErrs, math.Inf(1)) {
		text += "separated: the best value is infinite, as it rests on rows that are predicted perfectly\n"
	}
	return text
}

func formatP(p float64) string {
	if p < 2e-16 {
		return "<2e-16"
	}
	return strconv.FormatFloat(p, 'g', 3, 64)
}

func stars(p float64) string {
	for k, level := range []float64{0.001, 0.01, 0.05, 0.1} {
		if p < level {
			return []string{"***", "**", "*", "."}[k]
		}
	}
	return ""
}
