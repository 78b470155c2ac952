package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
	"github.com/sgd/sgd/internal/model/mlp"
)

// Network is a neural network with fully connected layers. It minimises
//
//	F = Σ vᵢ·ℓᵢ / Σ vᵢ + HiddenL2/2·‖α‖² + OutputL2/2·‖β‖²
//
// where vᵢ are the row weights, α the weights of the hidden layers and β those of
// the output layer. Biases are not penalised. The loss ℓ is the cross-entropy of
// a softmax, or half the squared error. Columns and target are scaled first, so
// their units do not matter, to the penalties either.
type Network struct {
	// Hidden is the number of units in each hidden layer. Nil means one layer of
	// 128, and an empty slice none.
	Hidden     []int
	Classify   bool       // Y holds class labels
	Activation Activation // default ReLU

	// HiddenL2 and OutputL2 are not negative. With neither set, the nil schedule
	// chooses a weight decay that serves the same end.
	HiddenL2, OutputL2 float64
	// Dropout, in [0, 1), is the chance that a step leaves a hidden unit out of a row.
	Dropout float64

	// ExactOutput makes Fit end a regression with [NetworkObjective.SolveOutput].
	ExactOutput bool
	// Float64 computes in float64, at about half the speed of float32.
	Float64 bool
	// WarmStart, if set, gives the starting weights, the scales and the classes,
	// and is the default for Hidden and Activation.
	WarmStart *NetworkModel
}

// Fit trains the network. With nil settings it needs no tuning: see
// [NetworkObjective.DefaultSchedule]. If the run diverges or the context ends,
// the last good model is returned beside the error.
func (m Network) Fit(ctx context.Context, data Data, settings *Settings) (*NetworkModel, error) {
	obj, err := m.objective(ctx, data.on(settings))
	if err != nil {
		return nil, err
	}
	var trial []float64
	obj.offer = func(theta []float64) { trial = theta }
	result, err := fit(ctx, obj, settings)
	if result == nil {
		return nil, err
	}
	theta := result.Solution
	if result.Stop == Cancelled && trial != nil && Value(obj, trial) < Value(obj, theta) {
		theta = trial
	}
	if err == nil && m.ExactOutput {
		theta = slices.Clone(theta)
		err = obj.SolveOutput(ctx, theta)
	}
	model := obj.model(theta)
	model.Result = result
	return model, err
}

// Objective returns the function that Fit minimises.
func (m Network) Objective(data Data) (*NetworkObjective, error) {
	return m.objective(context.Background(), data)
}

func (m Network) objective(ctx context.Context, data Data) (*NetworkObjective, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	group, obj := data.group(), &NetworkObjective{activation: m.Activation, data: data, offer: func([]float64) {}}
	if err := group.Finish(obj.build(ctx, m, group)); err != nil {
		return nil, err
	}
	return obj, nil
}

func (m Network) check(data Data) error {
	for l, units := range m.Hidden {
		if units < 1 {
			return fmt.Errorf("sgd: Network.Hidden[%d] is %d, but a layer needs at least one unit", l, units)
		}
	}
	if data.Offset != nil {
		return errors.New("sgd: a Network takes no Data.Offset; make it a column of X")
	}
	return cmp.Or(checkSize("Network.HiddenL2", m.HiddenL2), checkSize("Network.OutputL2", m.OutputL2), checkFraction("Network.Dropout", m.Dropout))
}

// NetworkObjective is the objective of a [Network]. Its parameters are each layer
// in turn, for the scaled data: the weights from each input to all units, then the biases.
type NetworkObjective struct {
	problem    *mlp.Problem
	activation Activation
	data       Data
	rows       int       // on all ranks
	warm       []float64 // the warm start, if there is one

	offer func(theta []float64) // is given the best trial run so far
}

// maxParameters is far more than a CPU can train, and keeps a mistyped size from exhausting memory.
const maxParameters = 1 << 28

func (o *NetworkObjective) build(ctx context.Context, m Network, group *cluster.Group) error {
	if err := m.check(o.data); err != nil {
		return err
	}
	x, err := o.data.check(true)
	if err != nil {
		return err
	}
	columns, weight, err := o.pool(x, group)
	if err != nil {
		return err
	}
	p := &mlp.Problem{HiddenL2: m.HiddenL2, OutputL2: m.OutputL2, Dropout: m.Dropout, WeightScale: float64(o.rows) / weight}
	p.SetRows(x, o.data.Y, o.data.Weights)
	o.problem = p
	if m.WarmStart != nil {
		err = o.adopt(m, columns)
	} else {
		err = o.design(m, columns, group)
	}
	if err != nil {
		return err
	}
	if p.Float64 = m.Float64; m.ExactOutput && !p.HasRidge() {
		return errNoRidge
	}
	if m.WarmStart != nil {
		return x.CheckFinite("Data.X")
	}
	return p.Measure(ctx, group, weight)
}

// pool counts the rows of all ranks, and returns their width and total weight.
func (o *NetworkObjective) pool(x table.Table, group *cluster.Group) (columns int, weight float64, err error) {
	own := []float64{float64(x.Rows), float64(x.Cols), float64(x.Rows)}
	if o.data.Weights != nil {
		own[2] = floats.Sum(o.data.Weights)
	}
	shards, err := group.Gather(own)
	if err != nil {
		return 0, 0, err
	}
	for _, shard := range shards {
		if shard[0] == 0 {
			continue
		}
		if o.rows > 0 && int(shard[1]) != columns {
			return 0, 0, fmt.Errorf("sgd: Data.X has %d columns on one rank and %d on another", columns, int(shard[1]))
		}
		o.rows, columns, weight = o.rows+int(shard[0]), int(shard[1]), weight+shard[2]
	}
	switch {
	case o.rows == 0:
		err = errors.New("sgd: the data have no rows")
	case columns == 0:
		err = errors.New("sgd: Data.X has no columns")
	case weight == 0 || !finite(weight):
		err = fmt.Errorf("sgd: Data.Weights sum to %v", weight)
	}
	return columns, weight, err
}

// design lays out a new net.
func (o *NetworkObjective) design(m Network, columns int, group *cluster.Group) (err error) {
	if m.Hidden == nil {
		m.Hidden = []int{128}
	}
	net := &mlp.Net{}
	if net.Activation, err = m.Activation.kernel(); err != nil {
		return err
	}
	if m.Classify {
		if net.Classes, err = o.data.classes(group); err != nil {
			return err
		}
	}
	net.Sizes = slices.Concat([]int{columns}, m.Hidden, []int{max(len(net.Classes), 1)})
	parameters := 0.0
	for l, units := range net.Sizes[1:] {
		parameters += float64(net.Sizes[l]) * float64(units)
	}
	if parameters > maxParameters {
		return fmt.Errorf("sgd: layers of %v units have %.3g weights, but the limit is %d", net.Sizes, parameters, maxParameters)
	}
	o.problem.Net = net
	return nil
}

// adopt takes the net from the warm start.
func (o *NetworkObjective) adopt(m Network, columns int) error {
	net, theta, err := m.WarmStart.flatten()
	if err != nil {
		return err
	}
	activation, err := m.Activation.kernel()
	switch hidden := net.Sizes[1 : len(net.Sizes)-1]; {
	case err != nil:
		return err
	case columns != net.Sizes[0]:
		return fmt.Errorf("sgd: Data.X has %d columns, but Network.WarmStart has %d", columns, net.Sizes[0])
	case m.Hidden != nil && !slices.Equal(m.Hidden, hidden):
		return fmt.Errorf("sgd: Network.Hidden is %v, but WarmStart has %v", m.Hidden, hidden)
	case m.Activation != "" && activation != net.Activation:
		return fmt.Errorf("sgd: Network.Activation is %q, but WarmStart has %q", m.Activation, m.WarmStart.Activation)
	case m.Classify != (net.Classes != nil):
		return fmt.Errorf("sgd: Network.Classify is %v, but WarmStart has %d classes", m.Classify, len(net.Classes))
	}
	for i, y := range o.data.Y {
		if _, known := slices.BinarySearch(net.Classes, y); m.Classify && !known {
			return fmt.Errorf("sgd: row %d has the label %v, which is not a class of Network.WarmStart", i, y)
		}
	}
	o.problem.Net, o.warm, o.activation = net, theta, m.WarmStart.Activation
	return nil
}

// Size returns the number of rows.
func (o *NetworkObjective) Size() int { return o.problem.Size() }

// Dim returns the number of parameters.
func (o *NetworkObjective) Dim() int { return o.problem.Dim() }

// Start returns random weights of a good size, or the warm start.
func (o *NetworkObjective) Start(seed uint64) []float64 {
	if o.warm != nil {
		return slices.Clone(o.warm)
	}
	return o.problem.Start(seed)
}

// AddGradient adds ∇fᵢ(θ) to grad and returns fᵢ(θ). It always computes in
// float64 and without dropout, so it agrees with finite differences.
func (o *NetworkObjective) AddGradient(grad, theta []float64, i int) float64 {
	return o.problem.AddGradient(grad, theta, []int{i}, 0, true)
}

// AddBatchGradient implements [BatchObjective], in the network's own precision.
// Set Network.Float64 if [Value] or a run must be exact to more than 6 digits.
func (o *NetworkObjective) AddBatchGradient(grad, theta []float64, rows []int, key uint64) float64 {
	return o.problem.AddGradient(grad, theta, rows, key, false)
}

// Penalty returns the two L2 penalties.
func (o *NetworkObjective) Penalty() Penalty {
	p := o.problem
	if p.HiddenL2 == 0 && p.OutputL2 == 0 {
		return Penalty{}
	}
	scale := make([]float64, p.Dim())
	for l := range p.Sizes[1:] {
		weights, _ := p.Layer(scale, l)
		floats.AddConst(p.L2(l), weights)
	}
	return Penalty{L2: 1, Scale: scale}
}

func (*NetworkObjective) concurrent() {}

func (o *NetworkObjective) sharded() bool { return o.data.Cluster != nil }

func (o *NetworkObjective) engine(env *loop.Env, spec rule.Spec, start []float64, average bool) loop.Engine {
	return o.problem.Engine(env, spec, from(start, average))
}

// SolveOutput replaces the output layer in theta with the one that minimises F
// for its hidden layers, which is a ridge regression on the last of them.
// On a cluster, all ranks call it together.
func (o *NetworkObjective) SolveOutput(ctx context.Context, theta []float64) error {
	group := o.data.group()
	switch {
	case !o.problem.HasRidge():
		return errNoRidge
	case len(theta) != o.Dim():
		return group.Finish(checkDim(o, len(theta)))
	}
	return group.Finish(o.problem.SolveOutput(ctx, group, theta))
}

var errNoRidge = errors.New("sgd: only a regression with a hidden layer has an exact output layer")

// Model returns the model with the parameters theta.
func (o *NetworkObjective) Model(theta []float64) (*NetworkModel, error) {
	if err := checkTheta(o, theta); err != nil {
		return nil, err
	}
	return o.model(theta), nil
}

func (o *NetworkObjective) model(theta []float64) *NetworkModel {
	p, theta := o.problem, slices.Clone(theta)
	m := &NetworkModel{
		Center: slices.Clone(p.Center), Scale: slices.Clone(p.Scale), TargetCenter: p.TargetCenter, TargetScale: p.TargetScale,
		Activation: cmp.Or(o.activation, ReLU), Classes: slices.Clone(p.Classes), Float64: p.Float64, Schema: o.data.Schema,
	}
	for l, units := range p.Sizes[1:] {
		weights, bias := p.Layer(theta, l)
		m.Layers = append(m.Layers, Layer{mat.NewDense(p.Sizes[l], units, weights), bias})
	}
	return m
}
