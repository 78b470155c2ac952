package autodiff_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	. "github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
)

// A workload is one model twice: as an expression, and with its gradient written out by hand
// in plain Go and gonum. bench/peers/autodiff.py has the same ones.
type workload struct {
	term *Expr
	hand func(grad, theta []float64, rows []int) float64
}

const benchRows, benchBatch = 16384, 32

func normals(rng *rand.Rand, n int) []float64 { return Random(1)(n, rng) }

// regression is a decay and a peak.
func regression(rng *rand.Rand) workload {
	xs, ys := normals(rng, benchRows), normals(rng, benchRows)
	x, b := Column(xs), func(k int) *Expr { return Param(fmt.Sprint("b", k), Values(1)) }
	curve := b(0).Mul(Exp(Neg(b(1)).Mul(x))).Add(b(2).Mul(Exp(Neg(Square(x.Sub(b(3)).Div(b(4)))))))
	return workload{Square(curve.Sub(Column(ys))), func(grad, b []float64, rows []int) (loss float64) {
		var sums [5]float64
		inverse := 1 / b[4]
		for _, i := range rows {
			z := (xs[i] - b[3]) * inverse
			decay, peak := math.Exp(-b[1]*xs[i]), math.Exp(-z*z)
			r := b[0]*decay + b[2]*peak - ys[i]
			loss += r * r
			sums[0] += r * decay
			sums[1] += r * decay * xs[i]
			sums[2] += r * peak
			sums[3] += r * peak * z
			sums[4] += r * peak * z * z
		}
		for j, factor := range [5]float64{2, -2 * b[0], 2, 4 * b[2] * inverse, 4 * b[2] * inverse} {
			grad[j] += factor * sums[j]
		}
		return loss
	}}
}

// mixture has five Gaussians in four dimensions, each with its own scale on each axis.
func mixture(rng *rand.Rand) workload {
	const k, d = 5, 4
	data := mat.NewDense(benchRows, d, normals(rng, benchRows*d))
	logits, logScale, mean := Param("logits", nil, k), Param("logScale", nil, k, d), Param("mean", Random(1), k, d)
	z := Rows(data).Sub(mean).Mul(Exp(Neg(logScale)))
	term := Neg(LogSumExp(LogSoftmax(logits).Sub(Sum(logScale, 1)).Sub(Sum(Square(z), 1).Scale(0.5))))
	return workload{term, func(grad, theta []float64, rows []int) (loss float64) {
		var inverse, z [k][d]float64
		var base, share [k]float64
		logScale, logits, mean := theta[:k*d], theta[k*d:][:k], theta[k*d+k:]
		total := floats.LogSumExp(logits)
		for c := range k {
			base[c] = logits[c] - total
			grad[k*d+c] += float64(len(rows)) * math.Exp(base[c])
			for j := range d {
				base[c], inverse[c][j] = base[c]-logScale[c*d+j], math.Exp(-logScale[c*d+j])
			}
		}
		for _, i := range rows {
			x, top, sum := data.RawRowView(i)[:d], math.Inf(-1), 0.0
			for c := range k {
				squares := 0.0
				for j, m := range mean[c*d:][:d] {
					z[c][j] = (x[j] - m) * inverse[c][j]
					squares += z[c][j] * z[c][j]
				}
				share[c] = base[c] - squares/2
				top = max(top, share[c])
			}
			for c := range k {
				share[c] = math.Exp(share[c] - top)
				sum += share[c]
			}
			loss -= top + math.Log(sum)
			for c := range k {
				w, toScale, toMean := share[c]/sum, grad[c*d:][:d], grad[k*d+k+c*d:][:d]
				grad[k*d+c] -= w
				for j, z := range &z[c] {
					toScale[j] += w * (1 - z*z)
					toMean[j] -= w * z * inverse[c][j]
				}
			}
		}
		return loss
	}}
}

// factorisation has the size of MovieLens 100k, and 16 factors.
func factorisation(rng *rand.Rand) workload {
	const users, items, rank = 943, 1682, 16
	user, item, stars := make([]int, benchRows), make([]int, benchRows), normals(rng, benchRows)
	for i := range user {
		user[i], item[i] = rng.IntN(users), rng.IntN(items)
	}
	u, v := Param("u", Random(0.1), users, rank).At(Column(user)), Param("v", Random(0.1), items, rank).At(Column(item))
	return workload{Square(MatMul(u, v).Sub(Column(stars))), func(grad, theta []float64, rows []int) (loss float64) {
		for _, i := range rows {
			a, b := user[i]*rank, (users+item[i])*rank
			u, v := theta[a:][:rank], theta[b:][:rank]
			r := floats.Dot(u, v) - stars[i]
			loss += r * r
			floats.AddScaled(grad[a:][:rank], 2*r, v)
			floats.AddScaled(grad[b:][:rank], 2*r, u)
		}
		return loss
	}}
}

// autoencoder is 256-8-256, with tanh in the middle. The first weights are stored by unit, which suits gonum's kernels.
func autoencoder(rng *rand.Rand) workload {
	const wide, narrow = 256, 8
	data := mat.NewDense(benchRows, wide, normals(rng, benchRows*wide))
	x := Rows(data)
	code := Tanh(MatMul(Param("w1", Random(0.05), narrow, wide), x).Add(Param("b1", nil, narrow)))
	term := Sum(Square(MatMul(code, Param("w2", Random(0.05), narrow, wide)).Add(Param("b2", nil, wide)).Sub(x)))

	matrix := func(rows, cols int, data []float64) blas64.General {
		return blas64.General{Rows: rows, Cols: cols, Stride: cols, Data: data}
	}
	h, back, residual := make([]float64, narrow), make([]float64, narrow), make([]float64, wide)
	vector := func(x []float64) blas64.Vector { return blas64.Vector{N: len(x), Inc: 1, Data: x} }
	return workload{term, func(grad, theta []float64, rows []int) (loss float64) {
		const first, second = narrow + wide, narrow + wide + narrow*wide
		w1, w2 := matrix(narrow, wide, theta[first:]), matrix(narrow, wide, theta[second:])
		for _, i := range rows {
			x := data.RawRowView(i)
			blas64.Gemv(blas.NoTrans, 1, w1, vector(x), 0, vector(h))
			for j := range h {
				h[j] = math.Tanh(h[j] + theta[j])
			}
			floats.SubTo(residual, theta[narrow:first], x)
			blas64.Gemv(blas.Trans, 1, w2, vector(h), 1, vector(residual))
			loss += floats.Dot(residual, residual)
			floats.AddScaled(grad[narrow:first], 2, residual)
			blas64.Ger(2, vector(h), vector(residual), matrix(narrow, wide, grad[second:]))
			blas64.Gemv(blas.NoTrans, 2, w2, vector(residual), 0, vector(back))
			for j := range back {
				back[j] *= 1 - h[j]*h[j]
				grad[j] += back[j]
			}
			blas64.Ger(1, vector(back), vector(x), matrix(narrow, wide, grad[first:]))
		}
		return loss
	}}
}

var workloads = map[string]func(*rand.Rand) workload{
	"regression": regression, "mixture": mixture, "factorisation": factorisation, "autoencoder": autoencoder,
}

// byHand is the workload's hand-written objective.
type byHand struct {
	workload
	spare []float64
}

func (byHand) Size() int { return benchRows }

func (h byHand) AddGradient(grad, theta []float64, i int) float64 {
	return h.hand(grad, theta, []int{i})
}

func (h byHand) AddBatchGradient(grad, theta []float64, rows []int, _ uint64) float64 {
	if grad == nil {
		grad = h.spare
	}
	return h.hand(grad, theta, rows)
}

func TestGradientsMatchThoseByHand(t *testing.T) {
	for name, build := range workloads {
		w := build(rand.New(rand.NewPCG(1, 2)))
		obj, rows := sgdtest.Must(New(w.term))(t), rand.New(rand.NewPCG(3, 4)).Perm(600)
		theta, got, want := obj.Start(1), make([]float64, obj.Dim()), make([]float64, obj.Dim())
		floats.AddScaled(theta, 0.1, normals(rand.New(rand.NewPCG(5, 6)), obj.Dim()))
		losses := []float64{obj.AddBatchGradient(got, theta, rows, 1), w.hand(want, theta, rows)}
		sgdtest.Close(t, name, append(got, losses[0]), append(want, losses[1]), 1e-10)
	}
}

// timeSteps reports the time of one step in a call of Optimize, apart from its setting up and its last evaluation.
func timeSteps(b *testing.B, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, batch int) {
	b.StopTimer()
	watch := sgd.ObserverFunc(func(s *sgd.Snapshot) error {
		if s.Step == b.N {
			b.StartTimer()
		} else if s.Step == 2*b.N {
			b.StopTimer()
		}
		return nil
	})
	settings := sgd.Settings{
		Iterations: 2 * b.N, BatchSize: batch, Workers: 1, Averaging: sgd.NoAverage{}, Observer: watch, ObserveEvery: b.N,
	}
	sgdtest.Must(sgd.Optimize(b.Context(), obj, start, schedule, &settings))(b)
}

func BenchmarkAdam(b *testing.B) {
	for name, build := range workloads {
		w, adam := build(rand.New(rand.NewPCG(1, 2))), sgd.Adam{Rate: sgd.Constant(0.001)}
		obj := sgdtest.Must(New(w.term))(b)
		b.Run(name+"/autodiff", func(b *testing.B) { timeSteps(b, obj, obj.Start(1), adam, benchBatch) })
		b.Run(name+"/hand", func(b *testing.B) {
			timeSteps(b, byHand{w, make([]float64, obj.Dim())}, obj.Start(1), adam, benchBatch)
		})
	}
}

// A skipGram is the model of words, trained by loops written by hand.
type skipGram struct {
	theta             []float64
	centres, contexts []int
	rng               *rand.Rand
}

const vocabulary, wordWidth, wordRate = 50_000, 64, 0.01

// pair draws one, and calls visit with the place of each of its six output rows and the slope of its loss.
// It returns the centre's place, and leaves its gradient in pull.
func (s *skipGram) pair(pull []float64, visit func(place int, slope float64, centre []float64)) int {
	i := s.rng.IntN(len(s.centres))
	centre, word, label := s.theta[s.centres[i]*wordWidth:][:wordWidth], s.contexts[i], 1.0
	clear(pull)
	for range 6 {
		place := (vocabulary + word) * wordWidth
		out := s.theta[place:][:wordWidth]
		slope := 1/(1+math.Exp(-floats.Dot(centre, out))) - label
		floats.AddScaled(pull, slope, out)
		visit(place, slope, centre)
		word, label = s.rng.IntN(vocabulary), 0
	}
	return s.centres[i] * wordWidth
}

func (s *skipGram) plain(b *testing.B) {
	pull := make([]float64, wordWidth)
	add := func(place int, slope float64, x []float64) {
		floats.AddScaled(s.theta[place:][:wordWidth], -wordRate*slope, x)
	}
	for b.Loop() {
		add(s.pair(pull, add), 1, pull)
	}
}

// lazyAdam sums a batch's gradient in a compact buffer.
func (s *skipGram) lazyAdam(b *testing.B, batch int) {
	m, v := slices.Repeat([]float64{1e-9}, len(s.theta)), slices.Repeat([]float64{1e-9}, len(s.theta)) // so that their pages exist
	pull, grad := make([]float64, wordWidth), make([]float64, 7*batch*wordWidth)
	slots, places := make([]int32, 2*vocabulary), []int(nil)
	add := func(place int, slope float64, x []float64) {
		slot := &slots[place/wordWidth]
		if *slot == 0 {
			places = append(places, place)
			*slot = int32(len(places))
		}
		floats.AddScaled(grad[(*slot-1)*wordWidth:][:wordWidth], slope/float64(batch), x)
	}
	for t := 1.0; b.Loop(); t++ {
		for range batch {
			add(s.pair(pull, add), 1, pull)
		}
		step := wordRate * math.Sqrt(1-math.Pow(0.999, t)) / (1 - math.Pow(0.9, t))
		for k, place := range places {
			theta, m, v := s.theta[place:][:wordWidth], m[place:][:wordWidth], v[place:][:wordWidth]
			for j, g := range grad[k*wordWidth:][:wordWidth] {
				m[j], v[j] = 0.9*m[j]+0.1*g, 0.999*v[j]+0.001*g*g
				theta[j] -= step * m[j] / (math.Sqrt(v[j]) + 1e-8)
			}
			slots[place/wordWidth] = 0
		}
		clear(grad)
		places = places[:0]
	}
}

// BenchmarkSkipGram has 6.4 million parameters. Give it a count of steps that takes a second or more.
func BenchmarkSkipGram(b *testing.B) {
	const batch = 256
	obj, centres, contexts := words(b, 200_000, vocabulary, wordWidth)
	hand := func() *skipGram { return &skipGram{obj.Start(1), centres, contexts, rand.New(rand.NewPCG(1, 2))} }
	rate := sgd.Constant(wordRate)
	b.Run("plain/autodiff", func(b *testing.B) { timeSteps(b, obj, obj.Start(1), rate, 1) })
	b.Run("plain/hand", func(b *testing.B) { hand().plain(b) })
	b.Run("lazy/autodiff", func(b *testing.B) { timeSteps(b, obj, obj.Start(1), sgd.Adam{Rate: rate, Lazy: true}, batch) })
	b.Run("lazy/hand", func(b *testing.B) { hand().lazyAdam(b, batch) })
	b.Run("adagrad/autodiff", func(b *testing.B) {
		timeSteps(b, sgd.Penalize(obj, sgd.Penalty{L2: 1e-6}), obj.Start(1), sgd.AdaGrad{Rate: rate}, 1)
	})
}
