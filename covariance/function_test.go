package covariance_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/sgd/sgd/covariance"
)

func TestCorrelationMatchesClosedForms(t *testing.T) {
	for h := 1e-12; h < 500; h *= 1.37 {
		for nu, polynomial := range map[float64]float64{0.5: 1, 1.5: 1 + h, 2.5: 1 + h + h*h/3} {
			got, _, _ := covariance.Correlation(nu, h)
			if want := polynomial * math.Exp(-h); !(math.Abs(got/want-1) < 1e-14*(2+h)) {
				t.Errorf("r(%v, %v) = %v, want %v", nu, h, got, want)
			}
		}
	}
}

func TestCorrelationMatchesBessel(t *testing.T) {
	const k1of1 = 0.6019072301972346 // K₁(1)
	if got, _, _ := covariance.Correlation(1, 1); !(math.Abs(got-k1of1) < 1e-15) {
		t.Errorf("r(1, 1) = %v, want %v", got, k1of1)
	}
}

func TestCorrelationDerivatives(t *testing.T) {
	r := func(nu, h float64) float64 {
		r, _, _ := covariance.Correlation(nu, h)
		return r
	}
	const e = 1e-5
	for _, nu := range []float64{0.05, 0.5, 1, 3.7, covariance.MaxSmoothness} {
		for h := 1e-6; h < 100; h *= 3 {
			_, dLogRange, dNu := covariance.Correlation(nu, h)
			if want := (r(nu, h*(1-e)) - r(nu, h*(1+e))) / (2 * e); !(math.Abs(dLogRange-want) < 1e-8) {
				t.Errorf("ν = %v, h = %v: range derivative %v, want %v", nu, h, dLogRange, want)
			}
			if want := (r(nu+e, h) - r(nu-e, h)) / (2 * e); !(math.Abs(dNu-want) < 1e-7) {
				t.Errorf("ν = %v, h = %v: smoothness derivative %v, want %v", nu, h, dNu, want)
			}
		}
	}
}

func TestCorrelationAtExtremes(t *testing.T) {
	for nu := 1.0; nu < 10; nu += 0.7 {
		if _, _, dNu := covariance.Correlation(nu, 1e-12); !(math.Abs(dNu) < 1e-14) {
			t.Errorf("near h = 0, the derivative in ν = %v is %v, want 0", nu, dNu)
		}
	}
	for h, want := range map[float64]float64{0: 1, 1e-300: 1, 1e-150: 1, 1e6: 0, 1e100: 0, math.Inf(1): 0} {
		if got, _, _ := covariance.Correlation(0.8, h); !(math.Abs(got-want) < 1e-14) {
			t.Errorf("r(0.8, %v) = %v, want %v", h, got, want)
		}
	}
	for h := 0.1; h < 60; h++ {
		got, _, _ := covariance.Correlation(covariance.MaxSmoothness, h)
		if want := math.Exp(-h * h / (4 * covariance.MaxSmoothness)); !(math.Abs(got-want) < 0.005) {
			t.Errorf("the smoothest correlation at %v is %v, and the Gaussian %v", h, got, want)
		}
	}
	if got, _, _ := covariance.Correlation(-1, 1); !math.IsNaN(got) {
		t.Errorf("r(-1, 1) = %v, want NaN", got)
	}
}

func ExampleFunction_At() {
	// The range is 10 to the east, and 5 to the north.
	f := covariance.Function{Variance: 1, Range: 10, Ratio: 0.5, Angle: 90}
	fmt.Printf("%.3f %.3f %.3f\n", f.At(10, 0), f.At(0, 5), f.At(0, 10))
	// Output: 0.368 0.368 0.135
}
