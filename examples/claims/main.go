// Claims goes from a raw table of made-up car policies to the risk of each applicant.
package main

import (
	"context"
	"embed"
	"fmt"
	"log"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

//go:embed policies.csv applicants.csv
var files embed.FS // for files of your own, call dataset.Open with their paths

func main() {
	policies := must(dataset.Read(must(files.Open("policies.csv")), &dataset.Options{
		Target: "claim", Keep: []string{"policy"}, Missing: dataset.FillMissing, Reference: true,
		Terms: []dataset.Term{dataset.Log("income"), dataset.Spline("age", 3), dataset.Pool("car", 30)},
	}))
	model := must(sgd.Logistic{}.Fit(context.Background(), policies, nil))
	fmt.Printf("%v\n%v\n", policies.Report, model)

	applicants := must(dataset.Read(must(files.Open("applicants.csv")), &dataset.Options{
		Schema: model.Schema, Keep: []string{"policy"},
	}))
	risk := must(model.ProbabilitiesData(applicants))
	for i, id := range applicants.Kept["policy"] {
		fmt.Printf("%s,%.3f\n", id, risk.At(i, 1))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
