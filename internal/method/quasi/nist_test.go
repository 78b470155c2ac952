package quasi_test

import (
	"math"
	"math/cmplx"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// A curve is a model of NIST's Statistical Reference Datasets.
// It is complex, so that a step along the imaginary axis gives its derivatives.
type curve func(b []complex128, x, x2 complex128) complex128

func nistCurves() map[string]curve {
	type c = complex128
	exp, pow := cmplx.Exp, func(x, p c) c { return cmplx.Exp(p * cmplx.Log(x)) }
	bell := func(b []c, x c) c { return b[0] * exp(-(x-b[1])*(x-b[1])/(b[2]*b[2])) }
	wave := func(period, a, b, x c) c { return a*cmplx.Cos(2*math.Pi*x/period) + b*cmplx.Sin(2*math.Pi*x/period) }
	atan := func(z c) c { return complex(math.Atan(real(z)), imag(z)/(1+real(z)*real(z))) }
	return map[string]curve{
		"Bennett5":          func(b []c, x, _ c) c { return b[0] * pow(b[1]+x, -1/b[2]) },
		"BoxBOD Misra1a":    func(b []c, x, _ c) c { return b[0] * (1 - exp(-b[1]*x)) },
		"Chwirut1 Chwirut2": func(b []c, x, _ c) c { return exp(-b[0]*x) / (b[1] + b[2]*x) },
		"DanWood":           func(b []c, x, _ c) c { return b[0] * pow(x, b[1]) },
		"ENSO": func(b []c, x, _ c) c {
			return b[0] + wave(12, b[1], b[2], x) + wave(b[3], b[4], b[5], x) + wave(b[6], b[7], b[8], x)
		},
		"Eckerle4":                   func(b []c, x, _ c) c { return bell([]c{b[0] / b[1], b[2], b[1] * math.Sqrt2}, x) },
		"Gauss1 Gauss2 Gauss3":       func(b []c, x, _ c) c { return b[0]*exp(-b[1]*x) + bell(b[2:], x) + bell(b[5:], x) },
		"Hahn1 Thurber":              func(b []c, x, _ c) c { return (b[0] + x*(b[1]+x*(b[2]+x*b[3]))) / (1 + x*(b[4]+x*(b[5]+x*b[6]))) },
		"Kirby2":                     func(b []c, x, _ c) c { return (b[0] + x*(b[1]+x*b[2])) / (1 + x*(b[3]+x*b[4])) },
		"Lanczos1 Lanczos2 Lanczos3": func(b []c, x, _ c) c { return b[0]*exp(-b[1]*x) + b[2]*exp(-b[3]*x) + b[4]*exp(-b[5]*x) },
		"MGH09":                      func(b []c, x, _ c) c { return b[0] * x * (x + b[1]) / (x*(x+b[2]) + b[3]) },
		"MGH10":                      func(b []c, x, _ c) c { return b[0] * exp(b[1]/(x+b[2])) },
		"MGH17":                      func(b []c, x, _ c) c { return b[0] + b[1]*exp(-x*b[3]) + b[2]*exp(-x*b[4]) },
		"Misra1b":                    func(b []c, x, _ c) c { return b[0] * (1 - 1/((1+b[1]*x/2)*(1+b[1]*x/2))) },
		"Misra1c":                    func(b []c, x, _ c) c { return b[0] * (1 - pow(1+2*b[1]*x, -0.5)) },
		"Misra1d":                    func(b []c, x, _ c) c { return b[0] * b[1] * x / (1 + b[1]*x) },
		"Nelson":                     func(b []c, x, x2 c) c { return b[0] - b[1]*x*exp(-b[2]*x2) },
		"Rat42":                      func(b []c, x, _ c) c { return b[0] / (1 + exp(b[1]-b[2]*x)) },
		"Rat43":                      func(b []c, x, _ c) c { return b[0] / pow(1+exp(b[1]-b[2]*x), 1/b[3]) },
		"Roszman1":                   func(b []c, x, _ c) c { return b[0] - b[1]*x - atan(b[2]/(x-b[3]))/math.Pi },
	}
}

// leastSquares returns the mean squared residual of a curve on rows of y, x and any second x.
// With differences, its derivatives are central differences.
func (f curve) leastSquares(rows [][3]float64, differences bool) sgd.Objective {
	return sgd.Func(len(rows), func(grad, theta []float64, i int) float64 {
		b := make([]complex128, len(theta))
		for j, x := range theta {
			b[j] = complex(x, 0)
		}
		moved := func(j int, h complex128) complex128 {
			defer func(saved complex128) { b[j] = saved }(b[j])
			b[j] += h
			return f(b, complex(rows[i][1], 0), complex(rows[i][2], 0))
		}
		value := moved(0, 0)
		if imag(value) != 0 { // outside the real model's domain
			return math.NaN()
		}
		residual := real(value) - rows[i][0]
		for j, x := range theta {
			if h := 1e-6 * math.Abs(x); differences {
				grad[j] += residual * real(moved(j, complex(h, 0))-moved(j, complex(-h, 0))) / h
			} else {
				grad[j] += 2 * residual * imag(moved(j, 1e-40i)) * 1e40
			}
		}
		return residual * residual
	})
}

// readNIST returns a set's rows, its two starts and its certified least F.
func readNIST(t *testing.T, name string) (rows [][3]float64, starts [2][]float64, least float64) {
	number := func(s string) float64 { return sgdtest.Must(strconv.ParseFloat(s, 64))(t) }
	for i, line := range strings.Split(string(sgdtest.Must(os.ReadFile(sgdtest.Path(t, "nist/"+name+".dat")))(t)), "\n") {
		switch fields := strings.Fields(line); {
		case i >= 60 && len(fields) > 0:
			var row [3]float64
			for k, field := range fields {
				row[k] = number(field)
			}
			if name == "Nelson" {
				row[0] = math.Log(row[0])
			}
			rows = append(rows, row)
		case i >= 40 && len(fields) == 6 && fields[1] == "=":
			starts[0], starts[1] = append(starts[0], number(fields[2])), append(starts[1], number(fields[3]))
		case strings.HasPrefix(line, "Residual Sum of Squares:"):
			least = number(fields[4])
		}
	}
	return rows, starts, least / float64(len(rows))
}

func TestNISTNonlinearRegressions(t *testing.T) {
	for _, differences := range []bool{false, true} {
		right, passes := 0, 0.0
		for names, f := range nistCurves() {
			for name := range strings.FieldsSeq(names) {
				rows, starts, least := readNIST(t, name)
				for k, start := range starts {
					result, err := sgd.Optimize(t.Context(), f.leastSquares(rows, differences), start, nil, nil)
					passes += result.Passes
					switch {
					case err != nil:
						t.Logf("%s from start %d: F = %g for %g at %.4g: %v", name, k+1, result.Loss, least, result.Solution, err)
					case result.Loss > least*(1+1e-4)+1e-20:
						t.Errorf("%s from start %d: F = %g at %.4g with no error, want %g", name, k+1, result.Loss, result.Solution, least)
					default:
						right++
					}
				}
			}
		}
		t.Logf("with differences %v: %d of 54 are right, in %.0f passes", differences, right, passes)
		if right < 53 {
			t.Error("want at least 53")
		}
	}
}
