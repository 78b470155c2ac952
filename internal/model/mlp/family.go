package mlp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/objective"
)

// maxParameters is far more than a CPU can train, and keeps a mistyped size from exhausting memory.
const maxParameters = 1 << 28

// Design gives the problem its rows, and a new net for them with these hidden layers.
// Its Net must have the activation and the precision.
func (p *Problem) Design(ctx context.Context, data input.Data, hidden []int, classify bool, group *cluster.Group) (err error) {
	weight, err := p.load(&data, group)
	if err == nil && classify {
		p.Classes, err = data.PoolClasses(group)
	} else if err == nil {
		err = data.CheckNumeric()
	}
	if err != nil {
		return err
	}
	p.Sizes = slices.Concat([]int{data.X.Cols}, hidden, []int{max(len(p.Classes), 1)})
	parameters := 0.0
	for l, units := range p.Sizes[1:] {
		parameters += float64(p.Sizes[l]) * float64(units)
	}
	if parameters > maxParameters {
		return fmt.Errorf("sgd: layers of %v units have %.3g weights, but the limit is %d", p.Sizes, parameters, maxParameters)
	}
	return p.measure(ctx, group, weight)
}

// Adopt gives rows to a problem that has the net of a warm start.
func (p *Problem) Adopt(data input.Data, group *cluster.Group) error {
	if _, err := p.load(&data, group); err != nil {
		return err
	}
	if data.X.Cols != p.Sizes[0] {
		return fmt.Errorf("sgd: Data.X has %d columns, but Network.WarmStart has %d", data.X.Cols, p.Sizes[0])
	}
	if p.Classes != nil {
		if i := class.FirstUnknown(p.Classes, data.Y); i >= 0 {
			return fmt.Errorf("sgd: row %d has the label %v, which is not a class of Network.WarmStart", i, data.Y[i])
		}
	} else if err := data.CheckNumeric(); err != nil {
		return err
	}
	return data.X.CheckFinite("Data.X")
}

func (p *Problem) load(data *input.Data, group *cluster.Group) (weight float64, err error) {
	p.total, weight, err = data.Pool(group)
	p.x, p.y, p.weights, p.weightScale = data.X, data.Y, data.Weights, float64(p.total)/weight
	return weight, err
}

// PenaltyWeights returns the L2 of each parameter, or nil if all are zero.
func (p *Problem) PenaltyWeights() []float64 {
	if p.HiddenL2 == 0 && p.OutputL2 == 0 {
		return nil
	}
	l2 := make([]float64, p.Dim())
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
	if rows {
		id.Fact("objective or data", loop.DigestRows(&p.x, p.y, p.weights))
	}
}

func (p *Problem) solveLastLayer(run *loop.Supervisor) (err error) {
	if err = p.SolveOutput(run.Env.Ctx, run.Env.Group, run.Solution); err == nil {
		run.Report.Loss, err = run.Objective.Evaluate(nil, run.Solution, nil)
	}
	return err
}
