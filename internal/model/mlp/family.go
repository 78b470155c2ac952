package mlp

import (
	"context"
	"errors"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/objective"
)

// PenaltyWeights returns the L2 of each parameter, or nil if all are zero.
func (p *Problem) PenaltyWeights() []float64 {
	if p.HiddenL2 == 0 && p.OutputL2 == 0 {
		return nil
	}
	l2 := make([]float64, p.Dim())
	floats.AddConst(p.HiddenL2, l2[:p.offset(0)])
	for l := range p.Sizes[1:] {
		weights, _ := p.Layer(l2, l)
		floats.AddConst(p.L2(l), weights)
	}
	return l2
}

// under returns the problem with this penalty as its own, or nil if a net has none like it.
func (p *Problem) under(penalty objective.Penalty) *Problem {
	switch {
	case !penalty.Smooth():
		return nil
	case slices.Equal(penalty.L2, p.PenaltyWeights()):
		return p
	}
	output, _ := p.Layer(penalty.L2, len(p.Sizes)-2)
	q := p.on(p.subset)
	q.HiddenL2, q.OutputL2 = penalty.L2[0], output[0]
	if !slices.Equal(penalty.L2, q.PenaltyWeights()) {
		return nil
	}
	return q
}

// Family returns what a net does best. Its fused steps and its exact output layer
// take one L2 on the hidden weights and one on the output's.
func (p *Problem) Family(penalty objective.Penalty, trainer Trainer) (family method.Family) {
	q := p.under(penalty)
	switch {
	case q != nil:
		p, family.Fused = q, q.engine
	case p.ExactOutput:
		family.Refusal = errors.New("sgd: Network.ExactOutput takes no penalty but HiddenL2 and OutputL2")
	}
	family.Identify = p.identify
	family.Plan = func(ctx context.Context, s *method.Settings) method.Plan { return p.Plan(ctx, s, trainer) }
	if p.ExactOutput {
		family.Conclude = p.solveLastLayer
	}
	return family
}

// identify is method.Family.Identify.
func (p *Problem) identify(id loop.Identity, rows bool) {
	id.Fact("model", p.Sizes[1:], p.Activation, p.Dropout, p.Float64, p.Classes)
	id.Fact("inputs", p.Plain())
	if rows {
		id.Fact("objective or data", loop.DigestRows(&p.x, p.response(0), p.weights))
		id.Fact("responses and offsets", loop.DigestRows(&p.y, p.offsets))
	}
}

func (p *Problem) solveLastLayer(run *loop.Supervisor) (err error) {
	if err = p.SolveOutput(run.Env.Ctx, run.Env.Group, run.Solution); err == nil {
		run.Report.Loss, err = run.Objective.Evaluate(nil, run.Solution, nil)
	}
	return err
}
