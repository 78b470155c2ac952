package tune_test

import (
	"context"
	"fmt"
	"log"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/tune"
)

func ExampleChoose() {
	data, err := sample.BreastCancer(nil)
	if err != nil {
		log.Fatal(err)
	}
	options := &tune.Options{Strengths: []float64{0.1, 0.03, 0.01, 0.003, 0.001, 0.0003}}
	options.Settings = &sgd.Settings{Tolerance: 1e-12} // so that all digits shown are sure
	result, err := tune.Choose(context.Background(), sgd.Logistic{L1: 1}, data, options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
	// Output:
	// strength  columns     loss  std. error
	//        0.1        4  0.53243       0.027
	//       0.03        6  0.29728       0.029
	//       0.01        9  0.21213       0.032
	//      0.003       14  0.16613       0.032  simplest
	//      0.001       15  0.16428       0.040  best
	//     0.0003       22  0.25386       0.093
}

func ExampleCrossValidate() {
	data, err := sample.BreastCancer(nil)
	if err != nil {
		log.Fatal(err)
	}
	candidates := []sgd.SVM{{L2: 100, Standardize: true}, {L2: 0.01, Standardize: true}}
	curve, err := tune.CrossValidate(context.Background(), candidates, data, tune.Folds{Count: 5}, nil,
		func(ctx context.Context, candidate sgd.SVM, fold tune.Fold) (float64, error) {
			model, err := candidate.Fit(ctx, fold.Train, fold.Settings)
			if err != nil {
				return 0, err
			}
			return score.LossOf(model)(fold.Test)
		})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the best L2 is", candidates[curve.Best].L2)
	// Output: the best L2 is 0.01
}
