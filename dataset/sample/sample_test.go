package sample_test

import (
	"fmt"
	"log"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
)

func Example() {
	show := func(data sgd.Data, err error) {
		if err != nil {
			log.Fatal(err)
		}
		rows, columns := data.X.Dims()
		fmt.Println(rows, columns, data.Schema.Target)
	}
	show(sample.BreastCancer(nil))
	show(sample.Digits(nil))
	show(sample.Precipitation(&dataset.Options{Columns: []string{"lon", "lat"}}))
	show(sample.Precipitation(&dataset.Options{Target: "lat", Columns: []string{"lon"}}))
	// Output:
	// 569 30 diagnosis
	// 1797 64 digit
	// 5906 2 anomaly
	// 5906 1 lat
}
