package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/internal/model/mlp"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/loss"
)

// Network is a neural network with fully connected layers. It minimises
//
//	F = Σ vᵢ·ℓᵢ / Σ vᵢ + HiddenL2/2·‖α‖² + OutputL2/2·‖β‖²
//
// where vᵢ are the row weights, α the weights of the embeddings and the hidden layers, and β
// those of the output layer. Biases are not penalised. The loss ℓ is the cross-entropy of
// a softmax, half the squared error, or Loss. Columns and targets are scaled first, so
// their units do not matter, to the penalties either. A few wild targets get less weight, and the model counts them.
type Network struct {
	// Hidden is the number of units in each hidden layer. Nil means two layers of 64 after
	// embeddings, from 1,000 distinct rows on, and otherwise one of 128. An empty slice means none.
	Hidden     []int
	Classify   bool       // Y holds class labels
	Activation Activation // default ReLU

	// Loss, if set, replaces a regression's squared error, as loss.Poisson does for counts.
	// Its z is the net's output plus any Data.Offset.
	Loss loss.Loss
	// PlainInputs gives the first layer every column, only centred and scaled. By default
	// wild values are clipped, and a table's numbers and categories get an [Embedding].
	PlainInputs bool
	// EmbedInputs gives embeddings even to columns that look like an image or like text.
	EmbedInputs bool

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
	// WarmStart, if set, gives the starting weights, the inputs, the scales and the classes,
	// and is the default for Hidden and Activation.
	WarmStart *NetworkModel
}

// Fit trains the network. With nil settings it needs no tuning: see
// [NetworkObjective.DefaultSchedule]. If the run diverges or the context ends,
// the last good model is returned beside the error.
func (m Network) Fit(ctx context.Context, data Data, settings *Settings) (*NetworkModel, error) {
	obj, err := m.objective(ctx, data.on(settings), false)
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
	return m.objective(context.Background(), data, false)
}

func (m Network) objective(ctx context.Context, data Data, streamed bool) (*NetworkObjective, error) {
	if ctx == nil {
		return nil, check.ErrNilContext
	}
	obj, group := &NetworkObjective{network: m, data: data}, newGroup(data.Cluster)
	if err := group.Finish(obj.build(ctx, streamed, group)); err != nil {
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
	switch {
	case m.PlainInputs && m.EmbedInputs:
		return errors.New("sgd: Network.PlainInputs and EmbedInputs are both set")
	case m.Classify && data.Offset != nil:
		return errors.New("sgd: a Network that classifies takes no Data.Offset; make it a column of X")
	case m.Classify && (m.Loss != nil || !check.IsNil(data.Responses)):
		return errors.New("sgd: Network.Loss and Data.Responses are for a regression, but Network.Classify is set")
	}
	return cmp.Or(check.Size("Network.HiddenL2", m.HiddenL2), check.Size("Network.OutputL2", m.OutputL2),
		check.Fraction("Network.Dropout", m.Dropout))
}

// A NetworkObjective is the objective of a [Network]. Its parameters are, for the scaled data, the weights
// of each embedding, and then each layer in turn: the weights from each input to all units, then the biases.
type NetworkObjective struct {
	network Network
	data    Data
	problem *mlp.Problem
	warm    []float64                 // the warm start, if there is one
	seed    atomic.Uint64             // of the latest Start
	trial   atomic.Pointer[[]float64] // the θ of the best trial run so far
}

func (o *NetworkObjective) build(ctx context.Context, streamed bool, group *cluster.Group) error {
	m, rows := &o.network, o.data.input()
	activation, err := m.Activation.kernel()
	if err := cmp.Or(m.check(o.data), err, rows.SetResponses(table.Of(o.data.Responses))); err != nil {
		return err
	}
	p := &mlp.Problem{HiddenL2: m.HiddenL2, OutputL2: m.OutputL2, Dropout: m.Dropout, ExactOutput: m.ExactOutput}
	o.problem, p.Net = p, &mlp.Net{Activation: activation}
	if m.Loss != nil {
		described, err := linear.NewLoss(m.Loss, false)
		if err != nil {
			return fmt.Errorf("%w; a Network takes only the losses of regressions", err)
		}
		p.Loss, p.Link = described, described.Link()
	}
	if m.WarmStart == nil && m.EmbedInputs && streamed {
		return errors.New("sgd: a stream can place no knots, so Network.EmbedInputs needs a WarmStart that was fitted with it")
	}
	if m.WarmStart == nil {
		design := mlp.Design{Hidden: m.Hidden, Classify: m.Classify, Plain: m.PlainInputs, Embed: m.EmbedInputs, Streamed: streamed}
		design.Categories, design.Text = o.data.Schema.kinds(rows.X.Cols)
		err = p.Design(ctx, rows, design, group)
	} else if err = cmp.Or(o.adopt(), o.data.Schema.checkWarmStart(m.WarmStart.Schema)); err == nil {
		o.warm, err = p.Adopt(rows, o.warm, streamed, group)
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

// kinds returns the number of indicators that start at each category's column of X, and whether
// there is text. It knows of neither unless the schema has that many columns, or X has no rows.
func (s *Schema) kinds(columns int) (categories map[int]int, text bool) {
	if s == nil || columns != 0 && s.Width() != columns {
		return nil, false
	}
	categories, j := map[int]int{}, 0
	for _, c := range s.Columns {
		if c.Kind == Categorical && c.Width() > 0 {
			categories[j] = c.Width()
		}
		text = text || c.Kind == Text
		j += c.Width()
	}
	return categories, text
}

// adopt takes the net from the warm start.
func (o *NetworkObjective) adopt() error {
	m, asked := &o.network, o.problem.Net
	net, theta, err := m.WarmStart.flatten()
	if err != nil {
		return err
	}
	switch hidden := net.Sizes[1 : len(net.Sizes)-1]; {
	case m.Hidden != nil && !slices.Equal(m.Hidden, hidden):
		return fmt.Errorf("sgd: Network.Hidden is %v, but WarmStart has %v", m.Hidden, hidden)
	case m.Activation != "" && asked.Activation != net.Activation:
		return fmt.Errorf("sgd: Network.Activation is %q, but WarmStart has %q", m.Activation, m.WarmStart.Activation)
	case m.Classify != (net.Classes != nil):
		return fmt.Errorf("sgd: Network.Classify is %v, but WarmStart has %d classes", m.Classify, len(net.Classes))
	case asked.Link != net.Link:
		return fmt.Errorf("sgd: Network.Loss has the %v link, but WarmStart has the %v link", asked.Link, net.Link)
	case m.PlainInputs && !net.Plain():
		return errors.New("sgd: Network.PlainInputs is set, but WarmStart was fitted without it")
	case m.EmbedInputs && net.Embeddings == nil:
		return errors.New("sgd: Network.EmbedInputs is set, but WarmStart has no embeddings")
	}
	o.problem.Net, o.warm, m.Activation = net, theta, m.WarmStart.Activation
	return nil
}

// A resumedNetwork is a NetworkObjective, or a type that embeds one.
type resumedNetwork interface {
	asSaved(ctx context.Context, given Objective, start []float64, s *Settings, group *cluster.Group) (Objective, []float64, error)
}

// asSaved readies a run of a net for its checkpoint. One that was saved with plain inputs, as all of
// v0.1.0 were, gives the objective those again. It returns the objective and the start that go with them.
func (o *NetworkObjective) asSaved(
	ctx context.Context, given Objective, start []float64, s *Settings, group *cluster.Group,
) (Objective, []float64, error) {
	plain, err := mlp.SavedPlain(s.Checkpoint, group)
	if err == nil && plain && !o.problem.Plain() && o.warm == nil && len(start) == o.Dim() {
		drawn := slices.Equal(start, o.Start(o.seed.Load()))
		o.network.PlainInputs = true
		err = o.build(ctx, false, group)
		if err == nil && drawn {
			given, start = resized(given, o.Dim()), o.Start(o.seed.Load())
		}
	}
	s.Checkpoint = o.problem.Marked(s.Checkpoint)
	return given, start, err
}

// resized returns the objective with its added penalties made for dim parameters, where they treat all alike.
func resized(obj Objective, dim int) Objective {
	p, ok := obj.(*penalized)
	if !ok {
		return obj
	}
	added := p.added
	for _, each := range []*[]float64{&added.Scale, &added.Lower, &added.Upper} {
		if len(*each) > 0 && slices.Min(*each) == slices.Max(*each) {
			*each = slices.Repeat((*each)[:1], dim)
		}
	}
	return Penalize(resized(p.Objective, dim), added)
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
	o.seed.Store(seed)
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
	family := o.data.Schema.identified(o.problem.Family(penalty, o.trainer()))
	family.NoCluster = checkShard(o.data.Cluster)
	return family
}

// trainer returns nil if there are to be no trials.
func (o *NetworkObjective) trainer() mlp.Trainer {
	if o.data.Cluster != nil || o.warm != nil {
		return nil
	}
	return netTrainer{&o.trial}
}

type netTrainer struct{ best *atomic.Pointer[[]float64] }

func (t netTrainer) Offer(theta []float64) { t.best.Store(&theta) }

func (netTrainer) Train(
	ctx context.Context, p *mlp.Problem, start []float64, plan method.Plan, s method.Settings,
) ([]float64, float64, error) {
	own := &Settings{BatchSize: s.BatchSize, Workers: s.Workers, Seed: s.Seed, Sampling: Sampling(s.Order), Averaging: NoAverage{}}
	problem, err := problemWith(ctx, &NetworkObjective{problem: p}, start, own)
	if err != nil {
		return nil, 0, err
	}
	defer problem.Env.Pool.Close()
	return problem.Trial(plan)
}

// SolveOutput replaces the output layer in theta with the one that minimises F
// for its hidden layers, which is a ridge regression on the last of them.
// On a cluster, all ranks call it together.
func (o *NetworkObjective) SolveOutput(ctx context.Context, theta []float64) error {
	group, err := newGroup(o.data.Cluster), cmp.Or(o.problem.CheckRidge(), checkDim(o, len(theta)))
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
	p := o.problem
	theta = p.WithPrior(theta)
	m := &NetworkModel{
		Center: slices.Clone(p.Center), Scale: slices.Clone(p.Scale), Clip: p.Clip, Columns: slices.Clone(p.Used),
		Activation: cmp.Or(o.network.Activation, ReLU), Classes: slices.Clone(p.Classes), Float64: p.Float64,
		Link: p.Link, HasOffset: p.HasOffset, Discounted: p.Discounted, Schema: o.data.Schema.fitted(p.HasOffset),
	}
	if len(p.TargetScale) == 1 {
		m.TargetCenter, m.TargetScale = p.TargetCenter[0], p.TargetScale[0]
	} else {
		m.ResponseCenter, m.ResponseScale = slices.Clone(p.TargetCenter), slices.Clone(p.TargetScale)
	}
	rest := theta
	for _, e := range p.Embeddings {
		size := e.Rows * e.Width
		m.Embeddings = append(m.Embeddings, Embedding{e.Column, slices.Clone(e.Knots), mat.NewDense(e.Rows, e.Width, rest[:size:size])})
		rest = rest[size:]
	}
	for l, units := range p.Sizes[1:] {
		weights, bias := p.Layer(theta, l)
		m.Layers = append(m.Layers, Layer{mat.NewDense(p.Sizes[l], units, weights), bias})
	}
	return m
}
