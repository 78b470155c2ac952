package online_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

// noisyLine is least squares on one standard normal column.
func noisyLine(seed uint64, n int) sgdtest.Regression {
	rng, line := rand.New(rand.NewPCG(seed, 21)), sgdtest.Regression{Loss: sgdtest.Squared}
	for range n {
		x := rng.NormFloat64()
		line.X, line.Y = append(line.X, []float64{x}), append(line.Y, 1-x/2+rng.NormFloat64())
	}
	return line
}

// stepByHand takes one step for each row, in order, and returns θ with F as a multiple of the first.
func stepByHand(line sgdtest.Regression, rate sgd.Rate) (theta []float64, growth float64) {
	theta = line.Zeros()
	for i := range line.Y {
		grad := line.Zeros()
		line.AddGradient(grad, theta, i)
		floats.AddScaled(theta, -rate.At(i+1), grad)
	}
	return theta, sgd.Value(line, theta) / sgd.Value(line, line.Zeros())
}

// inEveryChunking gives check the last θ and the first error of each kind of stream, in chunks of several sizes.
func inEveryChunking(t *testing.T, line sgdtest.Regression, rate sgd.Rate, check func(what string, theta []float64, err error)) {
	n := line.Size()
	for _, size := range []int{1, 7, 16, 150, n} {
		own := sgdtest.Must(sgd.NewStream(sgdtest.Regression{}, line.Zeros(), rate, nil))(t)
		dense := sgdtest.Must(sgd.LeastSquares{}.Stream(sgd.Layout{Columns: 1}, rate, nil))(t)
		csr := sgdtest.Must(sgd.LeastSquares{}.Stream(sgd.Layout{Columns: 1}, rate, nil))(t)
		var ownErr, denseErr, csrErr error
		for from := 0; from < n; from += size {
			to := min(from+size, n)
			chunk := sgdtest.Regression{X: line.X[from:to], Y: line.Y[from:to], Loss: line.Loss}
			x := mat.NewDense(to-from, 1, slices.Concat(chunk.X...))
			ownErr = cmp.Or(ownErr, own.Feed(t.Context(), chunk))
			denseErr = cmp.Or(denseErr, dense.Feed(t.Context(), sgd.Data{X: x, Y: chunk.Y}))
			csrErr = cmp.Or(csrErr, csr.Feed(t.Context(), sgd.Data{X: sparse.From(x), Y: chunk.Y}))
		}
		ownErr = cmp.Or(ownErr, own.Flush(t.Context()))
		check(fmt.Sprint("own terms in chunks of ", size), own.Current(), ownErr)
		finish := func(kind string, s *linearStream, err error) {
			err = cmp.Or(err, s.Flush(t.Context()))
			model := s.Current()
			check(fmt.Sprint(kind, " in chunks of ", size), []float64{model.Intercept[0], model.Coef.At(0, 0)}, err)
		}
		finish("dense rows", dense, denseErr)
		finish("sparse rows", csr, csrErr)
	}
}

func TestStreamThatBlowsUpDivergesInAnyChunks(t *testing.T) {
	const blownUp = 1e5 // times the first F
	for _, c := range []struct {
		rows int
		rate sgd.Constant
	}{{40, 3}, {200, 1.25}, {400, 1.05}} {
		blowUps := 0
		for seed := range uint64(30) {
			line := noisyLine(seed, c.rows)
			_, growth := stepByHand(line, c.rate)
			if growth < blownUp {
				continue // near the edge of stability, some draws of the rows stay tame
			}
			blowUps++
			inEveryChunking(t, line, c.rate, func(what string, _ []float64, err error) {
				if !errors.Is(err, sgd.ErrDiverged) {
					t.Errorf("%+v, seed %d, %s: F grows %.2g times, but got %v", c, seed, what, growth, err)
				}
			})
		}
		if blowUps == 0 {
			t.Errorf("%+v never blows up", c)
		}
	}
}

func TestStreamThatOvershootsAndSettlesIsNoError(t *testing.T) {
	for seed := range uint64(20) {
		rate := sgd.RobbinsMonro{Scale: 4 + 11*float64(seed%2)}
		line := noisyLine(seed, 400)
		want, growth := stepByHand(line, rate)
		if growth > 1 {
			t.Fatalf("seed %d: the steps do not settle", seed)
		}
		inEveryChunking(t, line, rate, func(what string, theta []float64, err error) {
			if err != nil || !floats.EqualApprox(theta, want, 1e-9) {
				t.Errorf("seed %d, %s: got %v, %v; want %v", seed, what, theta, err, want)
			}
		})
	}
}

func TestAnOddRowOrAFlushIsNoBlowUp(t *testing.T) {
	for seed := range uint64(20) {
		line := noisyLine(seed, 300)
		line.X[299][0] = 1000
		s := sgdtest.Must(sgd.LeastSquares{}.Stream(sgd.Layout{Columns: 1}, nil, nil))(t)
		for i, x := range line.X {
			if err := cmp.Or(s.Feed(t.Context(), sgd.Data{X: mat.NewDense(1, 1, x), Y: line.Y[i : i+1]}), s.Flush(t.Context())); err != nil {
				t.Fatalf("seed %d, row %d: %v", seed, i, err)
			}
		}
	}
}

func TestDivergenceUnderANilScheduleDoesNotAdviseOne(t *testing.T) {
	line := noisyLine(1, 1000)
	line.Loss = func(z, y float64) (value, slope float64) { return (z - y) * (z - y) / 2, y - z } // which leads uphill
	s := sgdtest.Must(sgd.NewStream(sgdtest.Regression{}, line.Zeros(), nil, nil))(t)
	err := cmp.Or(s.Feed(t.Context(), line), s.Flush(t.Context()))
	if !errors.Is(err, sgd.ErrDiverged) || strings.Contains(err.Error(), "nil schedule") {
		t.Errorf("got %v", err)
	}
}
