package method

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/quasi"
)

// Limits on a run whose caller set no budget.
const (
	defaultTolerance = 1e-4
	mostSolverSteps  = 10_000
	mostEpochs       = 200
	leastRows        = 1 << 21 // small data get more epochs
)

// A Run is a problem with its method, under supervision.
type Run struct {
	*loop.Supervisor
	Epoch int // the steps in one; 1 for a solver
	Steps int // the budget, or 0 if the run does not know its length

	problem  *Problem // with the settings that the plan filled in
	schedule *Schedule
	epochs   engine.Epochs
	averager *engine.Averager
}

// NewRun returns the run of a schedule, or of a plan if that is nil, from any checkpoint.
// OwnBudget is set if the user left the budget open. The observer's state is saved too.
func NewRun(asked *Problem, schedule *Schedule, ownBudget bool, observer any) (r *Run, err error) {
	if err := cmp.Or(asked.Family.Refusal, asked.checkEndless(schedule)); err != nil {
		return nil, err
	}
	var checkpoints *loop.Checkpoints
	if c := asked.Settings.Checkpoint; c != nil {
		if checkpoints, err = loop.Load(c, asked.Env); err != nil {
			return nil, err
		}
		asked.Dense = engine.WasGeneral(checkpoints)
	}
	r = &Run{problem: asked, schedule: schedule}
	var plan *Plan
	var noisy bool
	if schedule == nil {
		if noisy, err = asked.noisy(); err != nil {
			return nil, err
		}
		plan = new(Plan)
		if *plan, err = asked.plan(checkpoints, noisy); err != nil {
			return nil, err
		}
		r = asked.planned(*plan)
	}
	if err := r.supervise(ownBudget); err != nil {
		return nil, err
	}
	r.Planned = plan != nil
	r.Settles = noisy || plan != nil && asked.Family.Plan != nil
	r.Averages = noisy && asked.Endless
	if checkpoints == nil {
		return r, nil
	}
	if plan != nil {
		checkpoints.Plan = plan.state()
	}
	checkpoints.Owned = func() loop.State {
		return loop.State{"observer": loop.StateOf(observer), "preconditioner": loop.StateOf(asked.Settings.Preconditioner)}
	}
	if checkpoints.Identity, err = r.identify(asked, schedule, plan); err != nil {
		return nil, err
	}
	if checkpoints.Identity.Prints["objective or data"] != nil {
		checkpoints.Print = asked.fingerprintSample
	}
	return r, r.Resume(checkpoints, r.build, r.buildFormat1)
}

// planned returns a run of the plan, yet to be supervised.
func (p *Problem) planned(plan Plan) *Run {
	if plan.Rule == Solver {
		return &Run{problem: p}
	}
	filled := *p
	filled.Settings = plan.Fill(p.Settings)
	return &Run{problem: &filled, schedule: p.Planned(plan)}
}

// supervise works out the budget, and builds the method at the start.
func (r *Run) supervise(ownBudget bool) (err error) {
	p, s := r.problem, &r.problem.Settings
	job := loop.Job{Env: p.Env, Objective: p, Start: p.Start, Solver: r.schedule == nil}
	job.Budget = loop.Budget{Tolerance: s.Tolerance, Round: s.LocalSteps}
	if job.Solver {
		job.Budget.Steps, job.Budget.Epochs = cmp.Or(s.Iterations, mostSolverSteps), s.Epochs
		r.Epoch, r.Steps = 1, s.Iterations
		r.averager = s.Averager(s.Iterations)
	} else if err := r.budgetEpochs(&job); err != nil {
		return err
	}
	job.Budget.MustConverge = ownBudget && (job.Solver || job.Budget.Tolerance > 0)
	job.Averager = r.averager.State()
	r.Supervisor = loop.Supervise(job)
	r.Method, err = r.build(0, loop.Iterates{Theta: p.Start})
	return err
}

// complete takes a run that serves another from its start to its end.
func (r *Run) complete() error {
	if err := r.supervise(!r.problem.Settings.Budgeted()); err != nil {
		return err
	}
	r.advance()
	return r.Conclude()
}

func (r *Run) advance() {
	for r.Begin(); r.Running(); {
		r.Review(r.Method.Advance(r.Stretch(math.MaxInt)))
	}
}

// Trial returns the θ and the F that a plan reaches. It keeps no copy of θ on the way.
func (p *Problem) Trial(plan Plan) (theta []float64, value float64, err error) {
	r := p.planned(plan)
	if err := r.supervise(false); err != nil {
		return nil, 0, err
	}
	r.Trial = true
	r.advance()
	err = r.Supervisor.Conclude()
	return r.Solution, r.Report.Loss, err
}

func noAverager(int) *engine.Averager { return nil }

// budgetEpochs fills in the job of a named schedule.
func (r *Run) budgetEpochs(job *loop.Job) (err error) {
	p, s, b := r.problem, &r.problem.Settings, &job.Budget
	if r.epochs, err = p.epochs(); err != nil {
		return err
	}
	p.Env.BatchSize = r.epochs.Batch
	r.Epoch, b.Passes = r.epochs.Steps(1), r.epochs.Passes
	if s.Budgeted() {
		b.Steps = s.steps(r.epochs)
		r.Steps = b.Steps
	} else {
		b.Steps = r.epochs.Steps(max(mostEpochs, leastRows/p.Total))
		b.Tolerance = cmp.Or(b.Tolerance, defaultTolerance)
	}
	if b.Tolerance > 0 {
		job.Monitor = loop.NewMonitor(r.Epoch, r.solveFrom)
	}
	r.averager = s.Averager(b.Steps)
	return nil
}

func (p *Problem) epochs() (engine.Epochs, error) {
	const mostDraws = 1 << 24
	e := engine.Epochs{Order: p.Settings.Order, Rows: p.Total, Batch: cmp.Or(p.Settings.BatchSize, p.Env.Group.Size())}
	switch {
	case e.Order == engine.Independent:
		return e, check.That(e.Batch <= max(p.Total, mostDraws), "Settings.BatchSize", e.Batch, "at most the number of rows, or 2²⁴")
	case e.Order == engine.FullBatch:
		e.Batch = p.Total
	case e.Order == engine.Shuffled && p.Rows > math.MaxInt32:
		return e, fmt.Errorf("sgd: %d rows are too many to shuffle on one machine; use Independent sampling", p.Rows)
	}
	e.Batch = min(e.Batch, p.Total)
	return e, nil
}

// build is a loop.Builder.
func (r *Run) build(step int, from loop.Iterates) (loop.Method, error) {
	if r.schedule == nil {
		return r.buildSolver(step, from)
	}
	p, stepping := r.problem, *r.problem
	if p.Settings.LocalSteps > 0 {
		stepping.Problem = p.Alone()
	}
	d, err := stepping.Descent(r.schedule, r.averager, r.Budget.Steps, step, from)
	if err != nil {
		return nil, err
	}
	epochs := r.epochs
	if period := p.Settings.LocalSteps; period > 0 {
		d.Rounds = engine.NewRounds(p.Problem, d.Mover().(loop.Local), period, from.Theta)
		epochs = d.Rounds.Own(epochs)
	}
	d.Source = epochs.Source(stepping.Problem, p.Env.Group.Rank())
	return d, nil
}

// buildFormat1 is build as it was for format 1, when Penalize hid a family's own engines.
func (r *Run) buildFormat1(step int, from loop.Iterates) (loop.Method, error) {
	if r.problem.Wrapped {
		defer func(family Family) { r.problem.Family = family }(r.problem.Family)
		r.problem.Family.Solver, r.problem.Family.Fused = nil, nil
	}
	return r.build(step, from)
}

// buildSolver returns the family's solver, or else the general one with a stochastic run beside it.
func (r *Run) buildSolver(step int, from loop.Iterates) (loop.Method, error) {
	const rounds = 100 // that the stochastic run is cut into, unless they would be under an epoch
	p := r.problem
	solver, err := p.solver(from.Theta)
	if err != nil {
		return nil, err
	}
	if general, ok := solver.(*quasi.Solver); ok {
		rough := *p
		rough.Start = from.Theta
		rough.Settings = Settings{BatchSize: p.Settings.BatchSize, Order: p.Settings.Order, Averager: noAverager}
		run := rough.planned(rough.tuningFree())
		if err := run.supervise(false); err != nil {
			return nil, err
		}
		solver = quasi.WithDescent(general, run.Method, run.epochs.Passes, run.Steps, max(run.Epoch, run.Steps/rounds))
		// A budget of Newton's steps would not do for L-BFGS. A run that has begun needs no scout, and format 1 had none.
		if !p.Settings.Budgeted() && step == 0 {
			solver = quasi.WithScout(solver, general)
		}
	}
	return engine.NewSolved(solver, r.averager, step, slices.Clone(r.averager.Begin(from).Average)), nil
}

// solver returns a method that can tell how far it is from the optimum.
func (p *Problem) solver(start []float64) (loop.Solver, error) {
	if p.Family.Solver != nil {
		return p.Family.Solver(p.Env, start)
	}
	if p.Endless {
		return newExpected(p, start), nil
	}
	return quasi.New(p.Problem, start, cmp.Or(p.Env.Tolerance, defaultTolerance)), nil
}

// solveFrom is a loop.Solve.
func (r *Run) solveFrom(theta []float64, first, enough float64) (report loop.Report, err error) {
	const tighter, leastSteps = 10, 30
	p, env := r.problem, r.Env
	defer func(saved loop.Env) { *env = saved }(*env)
	env.Tolerance, env.BatchSize = env.Tolerance/tighter, 0
	solver, err := p.solver(slices.Clone(theta))
	if general, ok := solver.(*quasi.Solver); ok {
		general.Since(p.Start, first)
	}
	for step := 0; err == nil && step < mostSolverSteps; step++ {
		report, err = solver.Step()
		if report.Converged || report.Stalled || step >= leastSteps && report.Loss < enough {
			break
		}
	}
	if err != nil {
		return report, err
	}
	reached := make([]float64, p.Dim)
	solver.Read(reached)
	report.Loss, err = p.Evaluate(nil, reached, nil)
	return report, err
}

// Conclude ends the run, and lets the family have the last word on its solution.
func (r *Run) Conclude() error {
	err := r.Supervisor.Conclude()
	r.Solution = slices.Clone(r.Solution)
	if err == nil { // code outside the kernels, such as math.Exp, may round differently on each rank
		err = r.Env.Group.Broadcast(r.Solution, r.Final, r.Average)
	}
	if conclude := r.problem.Family.Conclude; err == nil && conclude != nil {
		return conclude(r.Supervisor)
	}
	return err
}
