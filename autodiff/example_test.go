package autodiff_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	ad "github.com/sgd/sgd/autodiff"
)

func ExampleParse() {
	columns := map[string][]float64{"x": {1, 2, 4, 8}, "y": {3.9, 6.3, 8.7, 9.8}}
	obj, err := ad.Parse("pow(y - top*(1-exp(-rate*x)), 2)", columns, map[string]float64{"top": 1, "rate": 1})
	if err != nil {
		log.Fatal(err)
	}
	result, err := sgd.Optimize(context.Background(), obj, obj.Start(0), nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s = %.1f\n", obj.Names(), result.Solution)
	// Output: [rate top] = [0.5 10.0]
}

// A net with dropout learns exclusive or.
func ExampleNew() {
	x, labels := mat.NewDense(4, 2, []float64{0, 0, 0, 1, 1, 0, 1, 1}), []int{0, 1, 1, 0}
	hidden := ad.ReLU(ad.MatMul(ad.Rows(x), ad.Param("w1", ad.Random(1), 2, 32)).Add(ad.Param("b1", nil, 32)))
	w2, kept := ad.Param("w2", ad.Random(0.1), 32, 2), ad.Uniform(32).Less(ad.Const(0.9)).Scale(1/0.9)
	b2 := ad.Param("b2", nil, 2)
	logChances := func(hidden *ad.Expr) *ad.Expr { return ad.LogSoftmax(ad.MatMul(hidden, w2).Add(b2)) }
	obj, err := ad.New(ad.Neg(logChances(hidden.Mul(kept)).At(ad.Column(labels))))
	if err != nil {
		log.Fatal(err)
	}
	adam := sgd.Adam{Rate: sgd.Constant(0.01)}
	result, err := sgd.Optimize(context.Background(), obj, obj.Start(1), adam, &sgd.Settings{Epochs: 1000, BatchSize: 4})
	if err != nil {
		log.Fatal(err)
	}
	chances, err := obj.Eval(ad.Exp(logChances(hidden)).At(ad.Const(1)), result.Solution)
	fmt.Printf("%.1f %v\n", mat.Col(nil, 0, chances), err)
	// Output: [0.0 1.0 1.0 0.0] <nil>
}
