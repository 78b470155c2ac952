package linear

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/combin"

	"github.com/sgd/sgd/loss"
)

// binomial is the mean logistic loss of trials whose labels, ±1, have the mean y.
type binomial struct{ loss.Logistic }

func (l binomial) Value(z, y float64) float64 {
	return (1+y)/2*l.Logistic.Value(z, 1) + (1-y)/2*l.Logistic.Value(z, -1)
}

func (l binomial) Slope(z, y float64) float64 {
	return (1+y)/2*l.Logistic.Slope(z, 1) + (1-y)/2*l.Logistic.Slope(z, -1)
}

func newBinomial() *Loss {
	l := &Loss{Loss: binomial{}, traits: loss.Logistic{}.Traits(), evaluate: rowByRow(binomial{}), shares: true}
	l.traits.Least = func(y float64) float64 { return stat.Entropy([]float64{(1 + y) / 2, (1 - y) / 2}) }
	return l
}

// logOrders returns the log of the number of ways in which that many trials can have the mean label y.
func logOrders(trials, y float64) float64 {
	return combin.LogGeneralizedBinomial(trials, math.Min(trials*(1+y)/2, trials))
}
