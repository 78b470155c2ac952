// Recommender fits a matrix factorisation to simulated ratings. Only the loss is written out,
// and a step touches one user's row and one item's, however many there are.
//
//	go run ./examples/recommender
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/sgd/sgd"
	ad "github.com/sgd/sgd/autodiff"
)

const users, items, factors, n, train = 3000, 800, 8, 300_000, 270_000

// predict is the model. The factors start at random, since at zero they have no gradient.
func predict(user, item []int, deviation float64) *ad.Expr {
	u, i, start := ad.Column(user), ad.Column(item), ad.Random(deviation)
	biases := ad.Param("user bias", start, users).At(u).Add(ad.Param("item bias", start, items).At(i))
	return ad.MatMul(ad.Param("user", start, users, factors).At(u), ad.Param("item", start, items, factors).At(i)).Add(biases)
}

func main() {
	user, item, stars := simulate()
	squaredError := func(from, to int) *ad.Objective {
		return must(ad.New(ad.Square(predict(user[from:to], item[from:to], 0.1).Sub(ad.Column(stars[from:to])))))
	}
	fit, test := squaredError(0, train), squaredError(train, n)
	obj := sgd.Penalize(fit, sgd.Penalty{L2: 6.0 / train})
	result := must(sgd.Optimize(context.Background(), obj, fit.Start(1), nil, &sgd.Settings{Epochs: 15}))

	rmse := func(theta []float64) float64 { return math.Sqrt(sgd.Value(test, theta)) }
	fmt.Printf("%d ratings, %d parameters, %.3g passes in %.2g s\n", train, fit.Dim(), result.Passes, result.Elapsed.Seconds())
	fmt.Printf("test RMSE %.3f, against %.3f for the mean alone\n", rmse(result.Solution), rmse(make([]float64, fit.Dim())))
}

// simulate draws ratings from the model itself, with noise of 0.5. Some items are far more popular than others.
func simulate() (user, item []int, stars []float64) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range n {
		user, item = append(user, rng.IntN(users)), append(item, int(items*math.Pow(rng.Float64(), 2)))
	}
	rating := predict(user, item, 0.5).Add(ad.Normal().Scale(0.5))
	truth := must(ad.New(rating))
	return user, item, must(truth.Eval(rating, truth.Start(2))).RawMatrix().Data
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
