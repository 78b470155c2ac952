// Recommender fits a matrix factorisation as a sparse objective of its own: a step
// touches one user's row and one item's, however many there are.
//
//	go run ./examples/recommender
//	go run ./examples/recommender -file ratings.csv
//
// The file has a header, and starts with the columns user, item and rating, as
// MovieLens's does. Without one, the ratings are simulated.
package main

import (
	"context"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"

	"github.com/sgd/sgd"
)

// Each user and each item has a row of θ: a bias, then eight factors.
const width = 1 + 8

// A rating holds where its user's and its item's rows start.
type rating struct {
	user, item int
	stars      float64 // less the mean
}

func (r rating) residual(theta []float64) float64 {
	user, item := theta[r.user:][:width], theta[r.item:][:width]
	sum := user[0] + item[0] - r.stars
	for k := 1; k < width; k++ {
		sum += user[k] * item[k]
	}
	return sum
}

// ratings is an sgd.SparseObjective.
type ratings []rating

func (all ratings) Size() int { return len(all) }

func (all ratings) Support(dst []int, i int) []int {
	for k := range width {
		dst = append(dst, all[i].user+k, all[i].item+k)
	}
	return dst
}

func (all ratings) AddGradient(grad, theta []float64, i int) float64 {
	r := all[i]
	residual := r.residual(theta)
	grad[r.user] += residual
	grad[r.item] += residual
	for k := 1; k < width; k++ {
		grad[r.user+k] += residual * theta[r.item+k]
		grad[r.item+k] += residual * theta[r.user+k]
	}
	return residual * residual / 2
}

func main() {
	file := flag.String("file", "", "a CSV file of ratings")
	penalty := flag.Float64("penalty", 3, "the L2 penalty, against the summed loss")
	epochs := flag.Int("epochs", 15, "passes over the ratings")
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	rng := rand.New(rand.NewPCG(1, 2))
	all, dim, err := load(*file, rng)
	if err != nil {
		log.Fatal(err)
	}
	rng.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	test, train := all[:len(all)/10], all[len(all)/10:]

	start := make([]float64, dim) // random, since at zero the factors have no gradient
	for j := range start {
		start[j] = rng.NormFloat64() / 10
	}
	obj := sgd.Penalize(train, sgd.Penalty{L2: *penalty / float64(len(train))})
	result, err := sgd.Optimize(ctx, obj, start, nil, &sgd.Settings{Epochs: *epochs})
	if result == nil || err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}

	rmse := func(theta []float64) float64 { return math.Sqrt(2 * sgd.Value(test, theta)) }
	fmt.Printf("%d ratings, %d parameters, %.3g passes in %.2g s\n", len(train), dim, result.Passes, result.Elapsed.Seconds())
	fmt.Printf("test RMSE %.3f, against %.3f for the mean alone\n", rmse(result.Solution), rmse(make([]float64, dim)))
}

// load returns the ratings and the length of θ.
func load(file string, rng *rand.Rand) (all ratings, dim int, err error) {
	if file == "" {
		all, dim = simulate(rng)
		return all, dim, nil
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	records, err := csv.NewReader(f).ReadAll()
	if err != nil {
		return nil, 0, err
	}
	if len(records) <= 10 || len(records[0]) < 3 {
		return nil, 0, fmt.Errorf("%s needs a header and at least ten rows of user, item and rating", file)
	}

	rows, mean := map[string]int{}, 0.0
	row := func(name string) int {
		if _, ok := rows[name]; !ok {
			rows[name] = len(rows) * width
		}
		return rows[name]
	}
	for i, record := range records[1:] {
		stars, err := strconv.ParseFloat(record[2], 64)
		if err != nil {
			return nil, 0, fmt.Errorf("%s, line %d: %w", file, i+2, err)
		}
		all, mean = append(all, rating{row("user " + record[0]), row("item " + record[1]), stars}), mean+stars
	}
	for i := range all {
		all[i].stars -= mean / float64(len(all))
	}
	return all, len(rows) * width, nil
}

// simulate draws ratings from the model itself, with noise of 0.5.
func simulate(rng *rand.Rand) (all ratings, dim int) {
	const users, items, n = 3000, 800, 300_000
	truth := make([]float64, (users+items)*width)
	for j := range truth {
		truth[j] = rng.NormFloat64() / 2
	}
	for range n {
		popular := int(items * math.Pow(rng.Float64(), 2))
		r := rating{user: rng.IntN(users) * width, item: (users + popular) * width}
		r.stars = r.residual(truth) + rng.NormFloat64()/2
		all = append(all, r)
	}
	return all, len(truth)
}
