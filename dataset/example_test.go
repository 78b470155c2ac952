package dataset_test

import (
	"fmt"
	"log"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/dataset"
)

func ExampleOpen() {
	data, err := dataset.Open("../testdata/breast_cancer.csv", &dataset.Options{Target: "diagnosis"})
	if err != nil {
		log.Fatal(err)
	}
	train, test, err := dataset.Split(data, 0.2, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(train.Y), len(test.Y), data.Schema.Width(), data.Schema.Labels)
	// Output: 455 114 30 [benign malignant]
}

// A second file gets the columns and levels of the first.
func ExampleRead() {
	train, err := dataset.Read(strings.NewReader("rooms,town,price\n3,Oslo,500\n4,Bergen,450\n"), &dataset.Options{Target: "price"})
	if err != nil {
		log.Fatal(err)
	}
	test, err := dataset.Read(strings.NewReader("Town;Rooms\nOslo;2,5\nTromsø;5\n"), &dataset.Options{Schema: train.Schema})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(test.Schema.Names())
	fmt.Println(mat.Formatted(test.X))
	// Output:
	// [rooms town=Bergen town=Oslo]
	// ⎡2.5    0    1⎤
	// ⎣  5  0.5  0.5⎦
}

func ExampleChunks() {
	for chunk, err := range dataset.Chunks("../testdata/digits.csv", 1000, &dataset.Options{Target: "digit"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(chunk.Y), "rows of the classes", chunk.Classes)
	}
	// Output:
	// 1000 rows of the classes [0 1 2 3 4 5 6 7 8 9]
	// 797 rows of the classes [0 1 2 3 4 5 6 7 8 9]
}
