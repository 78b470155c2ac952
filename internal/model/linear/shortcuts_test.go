package linear

import (
	"testing"

	"github.com/sgd/sgd/loss"
)

type counting struct {
	loss.Loss
	calls int
}

func (c *counting) Evaluate(value, slope, curvature, z, y []float64) {
	c.calls++
	c.Loss.(loss.Vectorized).Evaluate(value, slope, curvature, z, y)
}

// An Evaluate that failed its check would cost only speed, which no other test sees.
func TestBuiltInLossesKeepEvaluate(t *testing.T) {
	for _, l := range []loss.Vectorized{loss.Logistic{}, loss.Squared{}, loss.Poisson{}, loss.Huber{Delta: 0.5}} {
		counted := &counting{Loss: l}
		own, err := NewLoss(counted, l == loss.Logistic{})
		if err != nil {
			t.Fatal(err)
		}
		counted.calls = 0
		own.evaluate(nil, nil, nil, nil, nil)
		if counted.calls != 1 {
			t.Errorf("the Evaluate of %T is not used", l)
		}
	}
}
