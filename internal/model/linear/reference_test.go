package linear_test

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/loss"
)

// A reference minimises F by a method that shares nothing with the solver: it rounds off each kink
// with a hyperbola and keeps off each bound with a logarithm, ever more sharply, and takes Newton steps by QR
// on the rows. Its θ has a run of parameters for each output, the intercept first.
type reference struct {
	sgd.Linear
	rows             [][]float64 // each with a first value of 1, or of 0 if there is no intercept
	y, share, offset []float64
	outputs, width   int
	softness         float64 // the most that one rounded kink adds to F
}

func newReference(m sgd.Linear, data sgd.Data) *reference {
	n, columns := data.X.Dims()
	r := &reference{Linear: m, y: data.Y, share: slices.Repeat([]float64{1}, n), offset: make([]float64, n), outputs: 1, width: columns + 1}
	copy(r.share, data.Weights)
	copy(r.offset, data.Offset)
	floats.Scale(1/floats.Sum(r.share), r.share)
	for i := range n {
		r.rows = append(r.rows, append([]float64{1}, mat.Row(nil, i, data.X)...))
		if m.NoIntercept {
			r.rows[i][0] = 0
		}
	}
	if m.Classify && slices.Max(data.Y) > 1 {
		r.outputs = int(slices.Max(data.Y)) + 1
	}
	return r
}

// preciseDot is as accurate as a product in twice the precision.
func preciseDot(sum float64, x, y []float64) float64 {
	lost := 0.0
	for j, x := range x {
		product := float64(x * y[j])
		next := sum + product
		part := next - sum
		lost += sum - (next - part) + (product - part) + math.FMA(x, y[j], -product)
		sum = next
	}
	return sum + lost
}

// hyperbola returns √(x² + soft²), and its two derivatives.
func hyperbola(x, soft float64) (value, slope, curvature float64) {
	value = math.Sqrt(x*x + soft*soft)
	return value, x / value, soft * soft / (value * value * value)
}

// term returns the rounded loss of output k in row i, and its two derivatives.
func (r *reference) term(z float64, i, k int) (value, slope, curvature float64) {
	y := r.y[i]
	if r.Classify {
		y = -1
		if int(r.y[i]) == k+int(indicator(r.outputs == 1)) {
			y = 1
		}
	}
	kinked, ok := r.Loss.(loss.Kinked)
	if !ok || r.softness == 0 {
		return r.Loss.Value(z, y), r.Loss.Slope(z, y), r.Loss.Curvature(z, y)
	}
	s := kinked.Shape(y)
	half, tilt := (s.Right-s.Left)/2, (s.Right+s.Left)/2
	value, slope, curvature = hyperbola(z-s.From, r.softness)
	return half*value + tilt*(z-s.From), half*slope + tilt, half * curvature
}

// value returns F with its kinks rounded. Unless add is nil, it is given the equations of Newton's step.
func (r *reference) value(theta []float64, add func(row []float64, target float64)) (f float64) {
	z, equation := make([]float64, r.outputs), make([]float64, len(theta))
	emit := func(weight, slope, curvature float64) { // of the equation as it stands
		if root := math.Sqrt(weight * curvature); root > 0 {
			floats.Scale(root, equation)
			add(equation, -weight*slope/root)
		}
		clear(equation)
	}
	for i, x := range r.rows {
		if r.share[i] == 0 {
			continue
		}
		if r.outputs > 1 && r.Loss == (loss.Logistic{}) {
			twice, pair := slices.Concat(x, x), slices.Repeat(theta[int(r.y[i])*r.width:][:r.width], 2)
			floats.Scale(-1, pair)
			for k := range z { // each lead over the row's own class is one sum, as what the classes share may be huge
				copy(pair[:r.width], theta[k*r.width:])
				z[k] = preciseDot(0, twice, pair)
			}
			total := floats.LogSumExp(z)
			f += r.share[i] * total
			for k := 0; k < r.outputs && add != nil; k++ {
				for l := range z {
					floats.AddScaled(equation[l*r.width:][:r.width], indicator(k == l)-math.Exp(z[l]-total), x)
				}
				p := math.Exp(z[k] - total)
				emit(r.share[i], p-indicator(k == int(r.y[i])), max(p, 1e-20))
			}
			continue
		}
		for k := range z {
			value, slope, curvature := r.term(preciseDot(r.offset[i], x, theta[k*r.width:]), i, k)
			f += r.share[i] * value
			if add != nil {
				copy(equation[k*r.width:], x)
				emit(r.share[i], slope, max(curvature, 1e-7*slope*slope/(math.Abs(value)+1e-300)))
			}
		}
	}
	for a, w := range theta {
		if a%r.width == 0 {
			continue
		}
		value, slope, curvature := r.penalty(w, a%r.width-1)
		f += value
		if add != nil {
			equation[a] = 1
			emit(1, slope, curvature)
		}
	}
	return f
}

// valueOf returns F at a model, which may have further columns.
func (r *reference) valueOf(model *sgd.LinearModel) float64 {
	var theta []float64
	for k, b := range model.Intercept {
		theta = append(append(theta, b), model.Coef.RawRowView(k)[:r.width-1]...)
	}
	return r.value(theta, nil)
}

// penalty returns the rounded penalty of a coefficient of column j, and its two derivatives.
func (r *reference) penalty(w float64, j int) (value, slope, curvature float64) {
	factor, lower, upper := r.perColumn(j)
	if w < lower || w > upper {
		return math.Inf(1), 0, 0
	}
	l1, l2, soft := factor*r.L1, factor*r.L2, r.softness/float64(r.outputs*r.width)
	if l1+l2 > 0 {
		value, slope, curvature = hyperbola(l1*w, max(soft, 1e-100))
		value, slope, curvature = value+l2/2*w*w, l1*slope+l2*w, l1*l1*curvature+l2
	}
	for _, bound := range []float64{lower, upper} {
		if room := w - bound; soft > 0 && !math.IsInf(bound, 0) {
			value, slope, curvature = value-soft*math.Log(math.Abs(room)), slope-soft/room, curvature+soft/(room*room)
		}
	}
	return value, slope, curvature
}

func (r *reference) perColumn(j int) (factor, lower, upper float64) {
	if c := r.PerColumn; c != nil {
		return c.Factors[j], c.Lower[j], c.Upper[j]
	}
	return 1, math.Inf(-1), math.Inf(1)
}

// start returns a θ near zero and strictly within the bounds.
func (r *reference) start() []float64 {
	theta := make([]float64, r.outputs*r.width)
	for j := range r.width - 1 {
		size := 1e-3
		for _, row := range r.rows {
			size = max(size, math.Abs(row[1+j]))
		}
		_, lower, upper := r.perColumn(j)
		room := min(0.1/size, (upper-lower)/2)
		for k := range r.outputs {
			theta[k*r.width+1+j] = min(max(0, lower+room), upper-room)
		}
	}
	return theta
}

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// step returns Newton's, by modified Gram–Schmidt.
func (r *reference) step(theta []float64) []float64 {
	dim := len(theta)
	columns := make([][]float64, dim+1)
	r.value(theta, func(row []float64, target float64) {
		for a, v := range row {
			columns[a] = append(columns[a], v)
		}
		columns[dim] = append(columns[dim], target)
	})
	sizes, upper := make([]float64, dim), mat.NewDense(dim, dim+1, nil)
	for a := range dim {
		sizes[a] = simd.Dot(columns[a], columns[a])
	}
	for a, column := range columns[:dim] {
		squares := simd.Dot(column, column)
		for b := a + 1; b <= dim && squares > 1e-27*sizes[a]; b++ {
			upper.Set(a, b, simd.Dot(column, columns[b])/squares)
			simd.Axpy(-upper.At(a, b), column, columns[b])
		}
	}
	step := make([]float64, dim)
	for a := dim - 1; a >= 0; a-- {
		step[a] = upper.At(a, dim) - simd.Dot(step, upper.RawRowView(a))
	}
	return step
}

// least returns the least F that it finds. It first centres the columns for which that is exact.
func (r *reference) least() (best float64) {
	for j := 1; j < r.width && !r.NoIntercept; j++ {
		origin := r.rows[0][j]
		inexact := func(row []float64) bool { return !(row[j]/origin >= 0.5 && row[j]/origin <= 2) }
		if slices.ContainsFunc(r.rows, inexact) {
			continue
		}
		for _, row := range r.rows {
			row[j] -= origin
		}
	}
	theta := r.start()
	best = r.value(theta, nil)
	_, kinked := r.Loss.(loss.Kinked)
	for soft := max(math.Abs(best), 1e-30); ; soft /= 10 {
		if kinked || r.L1 > 0 || r.PerColumn != nil {
			r.softness = soft
		}
		theta = r.descend(theta)
		sharp := r.softness <= 1e-10*math.Abs(best)+1e-40
		r.softness = 0
		best = min(best, r.value(theta, nil))
		if sharp {
			return best
		}
	}
}

// descend takes Newton steps until F stops falling.
func (r *reference) descend(theta []float64) []float64 {
	f := r.value(theta, nil)
	for range 200 {
		step, before, from := r.step(theta), f, theta
		for length := 1.0; length > 1e-14; length /= 3 {
			trial := floats.AddScaledTo(make([]float64, len(from)), from, length, step)
			if value := r.value(trial, nil); value < f {
				theta, f = trial, value
			} else if f < before {
				break
			}
		}
		if before-f <= 1e-13*math.Abs(f)+1e-3*r.softness {
			break
		}
	}
	return theta
}
