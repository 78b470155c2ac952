package main

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
)

const seed = 1

var (
	ctx = context.Background()
	rng = rand.New(rand.NewPCG(seed, seed))
)

func main() { pages[os.Args[1]]() }

// check follows each assignment of a snippet.
func check(value any) {
	if err, ok := value.(error); ok {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func values[T any](n int, value func(i int) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = value(i)
	}
	return all
}

func normal(rows, cols int) *mat.Dense {
	return mat.NewDense(rows, cols, values(rows*cols, func(int) float64 { return rng.NormFloat64() }))
}

// chance returns 1 with those log odds, and else 0.
func chance(logOdds float64) float64 {
	if rng.Float64() < 1/(1+math.Exp(-logOdds)) {
		return 1
	}
	return 0
}

// labelled returns rows whose Y is 0 or 1, which serves as a class, a count or an amount.
func labelled(rows, cols int) sgd.Data {
	x := normal(rows, cols)
	return sgd.Data{X: x, Y: values(rows, func(i int) float64 { return chance(2*x.At(i, 0) - x.At(i, 1)) })}
}

// field returns sites, and a smooth surface with noise at them.
func field(n int) (sites *mat.Dense, y []float64) {
	sites = normal(n, 2)
	return sites, values(n, func(i int) float64 { return math.Sin(2*sites.At(i, 0)) + rng.NormFloat64()/4 })
}

// parabolas returns an objective whose optimum is the mean of some points.
func parabolas(rows, dim int) sgd.Objective {
	points := normal(rows, dim)
	return sgd.Func(rows, func(grad, theta []float64, i int) (loss float64) {
		for j, x := range points.RawRowView(i) {
			grad[j] += theta[j] - x
			loss += (theta[j] - x) * (theta[j] - x) / 2
		}
		return loss
	})
}

// writeTable writes a file, and then gives it its name, as the ranks of a cluster all do so. An empty header is left out.
func writeTable(name, header string, rows int, row func(i int) string) {
	file := must(os.CreateTemp(".", "table"))
	var w io.WriteCloser = file
	if strings.HasSuffix(name, ".gz") {
		w = gzip.NewWriter(file)
	}
	must(io.WriteString(w, strings.TrimPrefix(header+"\n", "\n")+strings.Join(values(rows, row), "\n")))
	check(w.Close())
	file.Close()
	check(os.Rename(file.Name(), name))
}

// writePeople writes a table of ages and jobs, with a target of two labels.
func writePeople(name, target string, labels ...string) {
	writeTable(name, "age,job,"+target, 300, func(i int) string {
		age := 20 + rng.IntN(50)
		return fmt.Sprintf("%d,%s,%s", age, []string{"nurse", "clerk", "cook"}[i%3], labels[int(chance(float64(age-45)/10))])
	})
}

func writePolicies(name string, rows int) {
	writeTable(name, "policy,start,age,income,car,claim", rows, func(i int) string {
		age, car := 18+rng.IntN(60), []string{"Sedan", "SUV", "Pickup"}[i%3]
		if i%40 == 0 {
			car = "Van"
		}
		claim := []string{"No", "Yes"}[int(chance(float64(30-age)/20))]
		return fmt.Sprintf(`%08d,2023-%02d-01,%d,"$%d,500.00",%s,%s`, i, 1+i%12, age, 15+rng.IntN(90), car, claim)
	})
}

// A rating is a user's stars for an item, both by their numbers.
type rating struct {
	user, item int
	stars      float64
}

// A made-up population has so many users and items together, and a vector of this width for each.
const population, width = 200, 4

func rate(n int) []rating {
	return values(n, func(int) rating {
		return rating{rng.IntN(population / 2), population/2 + rng.IntN(population/2), float64(1 + rng.IntN(5))}
	})
}

// ratings predicts the stars by the sum of a user's and an item's bias.
type ratings []rating

func (r ratings) Size() int { return len(r) }

func (r ratings) AddGradient(grad, theta []float64, i int) float64 {
	miss := theta[r[i].user] + theta[r[i].item] - r[i].stars
	grad[r[i].user] += miss
	grad[r[i].item] += miss
	return miss * miss / 2
}

// factors predicts them by the product of a user's and an item's vector.
type factors []rating

func (r factors) Size() int { return len(r) }

func (r factors) AddGradient(grad, theta []float64, i int) float64 {
	user, item, miss := r[i].user*width, r[i].item*width, -r[i].stars
	for k := range width {
		miss += theta[user+k] * theta[item+k]
	}
	for k := range width {
		grad[user+k] += miss * theta[item+k]
		grad[item+k] += miss * theta[user+k]
	}
	return miss * miss / 2
}

// A messageQueue holds three chunks.
type messageQueue struct{ next int }

func (q *messageQueue) Seek(position string) { q.next, _ = strconv.Atoi(position) }
func (q *messageQueue) Offset() string       { return strconv.Itoa(q.next) }

func (q *messageQueue) Chunks() iter.Seq[sgd.Data] {
	return func(yield func(sgd.Data) bool) {
		for q.next < 3 {
			q.next++
			if !yield(labelled(50, 20)) {
				return
			}
		}
	}
}
