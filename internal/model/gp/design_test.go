package gp_test

import (
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/model/gp"
)

func TestEachLikelihoodConvertsToItsDesign(t *testing.T) {
	for likelihood, design := range map[sgd.Likelihood]gp.Design{
		0: gp.Automatic, sgd.Vecchia: gp.Vecchia, sgd.Exact: gp.Exact,
		sgd.NearestSubsets: gp.NearestSubsets, sgd.RandomSubsets: gp.RandomSubsets,
	} {
		if gp.Design(likelihood) != design {
			t.Errorf("%v is %d, but its design is %d", likelihood, likelihood, design)
		}
	}
}
