package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/model/mlp"
	"github.com/sgd/sgd/internal/objective"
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

	// ExactOutput makes Fit, and any run of Optimize, end a regression
	// with [NetworkObjective.SolveOutput].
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
	result, err := fit(ctx, obj, obj.Start, settings)
	if result == nil {
		return nil, err
	}
	theta := result.Solution
	if trial := obj.trial.Load(); result.Stop == Cancelled && trial != nil && Value(obj, *trial) < Value(obj, theta) {
		theta = *trial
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
		return nil, check.ErrNilContext
	}
	obj := &NetworkObjective{activation: m.Activation, schema: data.Schema.fitted(false), cluster: data.Cluster}
	group := newGroup(data.Cluster)
	if err := group.Finish(obj.build(ctx, m, data, group)); err != nil {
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
	return cmp.Or(check.Size("Network.HiddenL2", m.HiddenL2), check.Size("Network.OutputL2", m.OutputL2),
		check.Fraction("Network.Dropout", m.Dropout))
}

// NetworkObjective is the objective of a [Network]. Its parameters are each layer
// in turn, for the scaled data: the weights from each input to all units, then the biases.
type NetworkObjective struct {
	problem    *mlp.Problem
	activation Activation
	warm       []float64 // the warm start, if there is one
	schema     *Schema
	cluster    Cluster
	trial      atomic.Pointer[[]float64] // the θ of the best trial run so far
}

func (o *NetworkObjective) build(ctx context.Context, m Network, data Data, group *cluster.Group) error {
	activation, err := m.Activation.kernel()
	if err := cmp.Or(m.check(data), err); err != nil {
		return err
	}
	p := &mlp.Problem{HiddenL2: m.HiddenL2, OutputL2: m.OutputL2, Dropout: m.Dropout, ExactOutput: m.ExactOutput}
	o.problem = p
	if m.WarmStart == nil {
		if m.Hidden == nil {
			m.Hidden = []int{128}
		}
		p.Net = &mlp.Net{Activation: activation}
		err = p.Design(ctx, data.input(), m.Hidden, m.Classify, group)
	} else if err = o.adopt(m, activation); err == nil {
		err = cmp.Or(p.Adopt(data.input(), group), data.Schema.checkWarmStart(m.WarmStart.Schema))
	}
	if err != nil {
		return err
	}
	p.Float64 = m.Float64
	if m.ExactOutput {
		return p.CheckRidge()
	}
	return nil
}

// adopt takes the net from the warm start.
func (o *NetworkObjective) adopt(m Network, activation simd.Activation) error {
	net, theta, err := m.WarmStart.flatten()
	if err != nil {
		return err
	}
	switch hidden := net.Sizes[1 : len(net.Sizes)-1]; {
	case m.Hidden != nil && !slices.Equal(m.Hidden, hidden):
		return fmt.Errorf("sgd: Network.Hidden is %v, but WarmStart has %v", m.Hidden, hidden)
	case m.Activation != "" && activation != net.Activation:
		return fmt.Errorf("sgd: Network.Activation is %q, but WarmStart has %q", m.Activation, m.WarmStart.Activation)
	case m.Classify != (net.Classes != nil):
		return fmt.Errorf("sgd: Network.Classify is %v, but WarmStart has %d classes", m.Classify, len(net.Classes))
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
	if l2 := o.problem.PenaltyWeights(); l2 != nil {
		return Penalty{L2: 1, Scale: l2}
	}
	return Penalty{}
}

// DefaultSchedule returns Adam with weight decay, whose rate warms up for a tenth
// of the run and then falls to zero. The rate, and the batch size and epochs that
// the settings leave open, follow from the size of the net and of the data.
//
// If the settings have no budget, it first makes trial runs on some of the rows,
// and picks the decay and the number of epochs that predict the others best.
// There are no trials on a cluster or from a warm start, and no decay if the
// network has a penalty or the settings a Tolerance.
func (o *NetworkObjective) DefaultSchedule(ctx context.Context, settings *Settings) (StepSchedule, error) {
	s := settings.forMethod()
	plan := o.problem.Plan(ctx, &s, o.trainer())
	if ctx.Err() != nil && settings.Checkpoint != nil {
		return nil, ctx.Err() // the plan is unfinished, so a resumed run would not match it
	}
	s = plan.Fill(s)
	settings.Epochs, settings.BatchSize = s.Epochs, s.BatchSize
	return plannedAdam(plan), nil
}

func (o *NetworkObjective) family(penalty objective.Penalty) method.Family {
	family := o.schema.identified(o.problem.Family(penalty, o.trainer()))
	family.NoCluster = checkShard(o.cluster)
	return family
}

// trainer returns nil if there are to be no trials.
func (o *NetworkObjective) trainer() mlp.Trainer {
	if o.cluster != nil || o.warm != nil {
		return nil
	}
	return netTrainer{&o.trial}
}

type netTrainer struct{ best *atomic.Pointer[[]float64] }

func (t netTrainer) Offer(theta []float64) { t.best.Store(&theta) }

func (netTrainer) Train(
	ctx context.Context, p *mlp.Problem, start []float64, plan method.Plan, s method.Settings,
) ([]float64, float64, error) {
	s = plan.Fill(s)
	result, err := Optimize(ctx, &NetworkObjective{problem: p}, start, plannedAdam(plan), &Settings{
		Epochs: s.Epochs, BatchSize: s.BatchSize, Workers: s.Workers, Seed: s.Seed, Sampling: Sampling(s.Order), Averaging: NoAverage{},
	})
	if err != nil {
		return nil, 0, err
	}
	return result.Solution, result.Loss, nil
}

// SolveOutput replaces the output layer in theta with the one that minimises F
// for its hidden layers, which is a ridge regression on the last of them.
// On a cluster, all ranks call it together.
func (o *NetworkObjective) SolveOutput(ctx context.Context, theta []float64) error {
	group, err := newGroup(o.cluster), cmp.Or(o.problem.CheckRidge(), checkDim(o, len(theta)))
	if err == nil {
		err = o.problem.SolveOutput(ctx, group, theta)
	}
	return group.Finish(err)
}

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
		Activation: cmp.Or(o.activation, ReLU), Classes: slices.Clone(p.Classes), Float64: p.Float64, Schema: o.schema,
	}
	for l, units := range p.Sizes[1:] {
		weights, bias := p.Layer(theta, l)
		m.Layers = append(m.Layers, Layer{mat.NewDense(p.Sizes[l], units, weights), bias})
	}
	return m
}

// NetworkModel is a fitted neural network. It is safe for concurrent use. Its
// first prediction copies the fields, so later changes have no effect, but to Threshold.
type NetworkModel struct {
	// The first layer's inputs are (x − Center)/Scale, column by column. A
	// regression predicts TargetCenter + TargetScale·output.
	Center, Scale             []float64
	TargetCenter, TargetScale float64

	Layers     []Layer    // the hidden layers, then the output layer
	Activation Activation // of the hidden layers
	Classes    []float64  // the label of each output, ascending; nil for a regression
	Float64    bool       // predictions are computed in float64, and not in float32
	// Threshold, if you set it, is the least probability at which the second of two classes is predicted.
	Threshold float64

	Schema *Schema
	Result *Result

	once      sync.Once
	predictor mlp.Predictor
	err       error
}

// String returns a short summary.
func (m *NetworkModel) String() string {
	var weights []*mat.Dense
	for _, layer := range m.Layers {
		weights = append(weights, layer.Weights)
	}
	s := m.Schema.describe(len(m.Scale), m.Classes, m.Result)
	s.Threshold = m.Threshold
	return s.Network(weights, string(cmp.Or(m.Activation, ReLU)))
}

// A Layer maps a row x to x·Weights + Bias.
type Layer struct {
	Weights *mat.Dense // inputs × units
	Bias    []float64
}

// Activation is the function that a network's hidden units apply.
type Activation string

const (
	ReLU    Activation = "relu"    // max(z, 0), the default
	Tanh    Activation = "tanh"    // tanh z
	Sigmoid Activation = "sigmoid" // 1/(1 + e⁻ᶻ)
)

func (a Activation) kernel() (simd.Activation, error) {
	switch a {
	case "", ReLU:
		return simd.ReLU, nil
	case Tanh:
		return simd.Tanh, nil
	case Sigmoid:
		return simd.Sigmoid, nil
	}
	return 0, fmt.Errorf("sgd: Activation is %q, but must be %q, %q or %q", a, ReLU, Tanh, Sigmoid)
}

// Predict returns the label or the response for each row of x.
func (m *NetworkModel) Predict(x mat.Matrix) ([]float64, error) { return m.PredictData(Data{X: x}) }

// PredictData is [LinearModel.PredictData].
func (m *NetworkModel) PredictData(data Data) ([]float64, error) { return m.predict(data, false) }

// Probabilities returns a row for each row of x, and a column for each of Classes.
func (m *NetworkModel) Probabilities(x mat.Matrix) (*mat.Dense, error) {
	return m.ProbabilitiesData(Data{X: x})
}

// ProbabilitiesData is to Probabilities as PredictData is to Predict.
func (m *NetworkModel) ProbabilitiesData(data Data) (*mat.Dense, error) {
	p, err := m.predict(data, true)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(data.rows(), len(p)/data.rows(), p), nil
}

func (m *NetworkModel) predict(data Data, probabilities bool) ([]float64, error) {
	if err := cmp.Or(m.prepare(), data.checkFor(m.Schema, false)); err != nil {
		return nil, err
	}
	return m.predictor.Predict(data.X, mlp.Answer{Probabilities: probabilities, Threshold: m.Threshold})
}

// PredictRow is Predict for one row. It does not allocate.
func (m *NetworkModel) PredictRow(x []float64) (float64, error) {
	if err := m.prepare(); err != nil {
		return 0, err
	}
	return m.predictor.PredictRow(nil, x, mlp.Answer{Threshold: m.Threshold})
}

// ProbabilitiesRow is Probabilities for one row. It fills dst, which must be as
// long as Classes, and does not allocate.
func (m *NetworkModel) ProbabilitiesRow(dst, x []float64) error {
	if err := m.prepare(); err != nil {
		return err
	}
	_, err := m.predictor.PredictRow(dst, x, mlp.Answer{Probabilities: true})
	return err
}

// prepare makes the predictor, at its first call.
func (m *NetworkModel) prepare() error {
	m.once.Do(func() {
		net, theta, err := m.flatten()
		if err == nil {
			m.predictor = net.Predictor(theta)
		}
		m.err = err
	})
	return m.err
}

// flatten checks the model, and returns a copy of it as a net and its θ.
func (m *NetworkModel) flatten() (net *mlp.Net, theta []float64, err error) {
	net = &mlp.Net{
		Sizes: []int{len(m.Scale)}, Float64: m.Float64,
		Center: slices.Clone(m.Center), Scale: slices.Clone(m.Scale), TargetCenter: m.TargetCenter, TargetScale: m.TargetScale,
	}
	if len(m.Classes) > 0 {
		net.Classes = slices.Clone(m.Classes)
	}
	if net.Activation, err = m.Activation.kernel(); err != nil {
		return nil, nil, err
	}
	for _, layer := range m.Layers {
		if theta, err = net.AppendLayer(theta, layer.Weights, layer.Bias); err != nil {
			return nil, nil, err
		}
	}
	return net, theta, net.Check(theta)
}
