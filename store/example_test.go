package store_test

import (
	"fmt"
	"log"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/store"
)

func ExampleLoad() {
	model, err := store.Load[*sgd.LinearModel]("../testdata/saved/linear.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	p, err := model.PredictRaw(map[string]string{"mean_radius": "15", "mean_texture": "21", "mean_smoothness": "0.1"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.1f\n", p.Label, p.Probabilities[p.Label])
	// Output: malignant 0.8
}
