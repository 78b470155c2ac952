package autodiff_test

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
)

// The nonlinear regressions of NIST's Statistical Reference Datasets, by their residuals.
var nistResiduals = map[string]string{
	"Bennett5":                   "y - b1*pow(b2+x, -1/b3)",
	"BoxBOD Misra1a":             "y - b1*(1-exp(-b2*x))",
	"Chwirut1 Chwirut2":          "y - exp(-b1*x)/(b2+b3*x)",
	"DanWood":                    "y - b1*pow(x, b2)",
	"Eckerle4":                   "y - b1/b2*exp(-0.5*pow((x-b3)/b2, 2))",
	"Gauss1 Gauss2 Gauss3":       "y - b1*exp(-b2*x) - b3*exp(-pow((x-b4)/b5, 2)) - b6*exp(-pow((x-b7)/b8, 2))",
	"Hahn1 Thurber":              "y - (b1 + b2*x + b3*x*x + b4*pow(x, 3))/(1 + b5*x + b6*x*x + b7*pow(x, 3))",
	"Kirby2":                     "y - (b1 + b2*x + b3*x*x)/(1 + b4*x + b5*x*x)",
	"Lanczos1 Lanczos2 Lanczos3": "y - b1*exp(-b2*x) - b3*exp(-b4*x) - b5*exp(-b6*x)",
	"MGH09":                      "y - b1*(x*x + x*b2)/(x*x + x*b3 + b4)",
	"MGH10":                      "y - b1*exp(b2/(x+b3))",
	"MGH17":                      "y - b1 - b2*exp(-x*b4) - b3*exp(-x*b5)",
	"Misra1b":                    "y - b1*(1 - pow(1+b2*x/2, -2))",
	"Misra1c":                    "y - b1*(1 - pow(1+2*b2*x, -0.5))",
	"Misra1d":                    "y - b1*b2*x/(1+b2*x)",
	"Nelson":                     "log(y) - b1 + b2*x*exp(-b3*x2)",
	"Rat42":                      "y - b1/(1+exp(b2-b3*x))",
	"Rat43":                      "y - b1/pow(1+exp(b2-b3*x), 1/b4)",
	"Roszman1":                   "y - b1 + b2*x + atan(b3/(x-b4))/pi",
	"ENSO": "y - b1 - b2*cos(2*pi*x/12) - b3*sin(2*pi*x/12) - b5*cos(2*pi*x/b4) - b6*sin(2*pi*x/b4)" +
		"- b8*cos(2*pi*x/b7) - b9*sin(2*pi*x/b7)",
}

func readNIST(t *testing.T, name string) (
	columns map[string][]float64, starts [2]map[string]float64, theta, deviations []float64, squares float64,
) {
	const firstData = 60
	number := func(field string) float64 { return sgdtest.Must(strconv.ParseFloat(field, 64))(t) }
	columns, starts = map[string][]float64{}, [2]map[string]float64{{}, {}}
	for k, line := range strings.Split(string(sgdtest.Must(os.ReadFile(sgdtest.Path(t, "nist/"+name+".dat")))(t)), "\n") {
		switch fields := strings.Fields(line); {
		case k >= firstData:
			for j, field := range fields {
				column := []string{"y", "x", "x2"}[j]
				columns[column] = append(columns[column], number(field))
			}
		case len(fields) == 6 && fields[0][0] == 'b' && fields[1] == "=":
			starts[0][fields[0]], starts[1][fields[0]] = number(fields[2]), number(fields[3])
			theta, deviations = append(theta, number(fields[4])), append(deviations, number(fields[5]))
		case strings.HasPrefix(line, "Residual Sum of Squares"):
			squares = number(fields[4])
		}
	}
	return columns, starts, theta, deviations, squares
}

// A fit is right if its sum of squares is the certified one, to the default tolerance, or else its parameters are.
// Lanczos1 needs that: its residuals are only the rounding of its data.
func TestNIST(t *testing.T) {
	const tolerance = 1e-4
	agree := func(got, want float64) bool { return math.Abs(got/want-1) <= tolerance }
	var right, fits int
	for names, residual := range nistResiduals {
		for name := range strings.FieldsSeq(names) {
			columns, starts, theta, _, want := readNIST(t, name)
			for k, start := range starts {
				obj := sgdtest.Must(autodiff.Parse("pow("+residual+", 2)", columns, start))(t)
				result, err := sgd.Optimize(t.Context(), obj, obj.Start(0), nil, nil)
				if result == nil {
					t.Fatal(name, err)
				}
				fits++
				switch got := result.Loss * float64(obj.Size()); {
				case err != nil:
					t.Logf("%s from start %d: %g, want %g: %v", name, k+1, got, want, err)
				case agree(got, want) || slices.EqualFunc(result.Solution, theta, agree):
					right++
				default:
					t.Errorf("%s from start %d: %g with no error, want %g", name, k+1, got, want)
				}
			}
		}
	}
	if t.Logf("%d of %d are right", right, fits); right < 53 || fits != 54 {
		t.Error("want 53 of 54 or more")
	}
}

// Lanczos1 has residuals of 10⁻¹³, of which float64 keeps three digits.
func TestNISTStandardErrors(t *testing.T) {
	for names, residual := range nistResiduals {
		for name := range strings.FieldsSeq(names) {
			columns, starts, _, want, _ := readNIST(t, name)
			tolerance := 1e-5
			if name == "Lanczos1" {
				tolerance = 1e-2
			}
			for k, start := range starts {
				obj := sgdtest.Must(autodiff.Parse("pow("+residual+", 2)", columns, start))(t)
				fit, err := sgd.Infer(t.Context(), obj, obj.Start(0), sgd.SquaredResiduals, nil)
				if err != nil {
					t.Errorf("%s from start %d: %v", name, k+1, err)
					continue
				}
				// Some models are the same with their terms in another order.
				got, want := slices.Sorted(slices.Values(fit.ModelBased.StdErr)), slices.Sorted(slices.Values(want))
				if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a/b-1) <= tolerance }) {
					t.Errorf("%s from start %d: %v, want %v", name, k+1, got, want)
				}
			}
		}
	}
}
