// Package sgd minimises a mean of many terms by stochastic gradient steps:
//
//	F(θ) = (1/n) Σ fᵢ(θ) + J(θ)
//
// # Fitting a model
//
// [Logistic], [LeastSquares], [Poisson], [SVM], [Huber], [Quantile], [Linear], [Network]
// and [Geostat] each have a Fit that takes [Data] as they come and needs no tuning:
//
//	model, err := sgd.Logistic{L2: 1e-3}.Fit(ctx, sgd.Data{X: x, Y: y}, nil)
//
// Fit is three lines, which you write yourself to use another schedule:
//
//	obj, err := sgd.Logistic{L2: 1e-3}.Objective(data)
//	result, err := sgd.Optimize(ctx, obj, obj.Start(seed), schedule, settings)
//	model, err := obj.Model(result.Solution)
//
// Every fitted model has Predict for a matrix, PredictData for the rows of a file and
// PredictRaw for one row of raw values, and prints as a summary. All but a field can
// also be learnt by a [Stream], or by [FitChunks] from more rows than fit in memory.
//
// # Your own objective
//
// [Optimize] is the one loop. An [Objective] says what is minimised, with any
// [Penalty]. A [StepSchedule] and the [Settings] say only how. With a nil schedule
// it reaches the optimum or says why not, and [Infer] adds standard errors.
//
// The schedules are the rates [Constant], [RobbinsMonro], [LinearDecay],
// [CosineDecay], [StepDecay], [Warmup] and [RateFunc]; the rules [Momentum],
// [AdaptiveNorm], [AdaGrad], [RMSProp] and [Adam], which take a rate; [DoG],
// [Prodigy] and [ScheduleFree], which need less tuning or none; and the
// variance-reduced [SVRG] and [SAGA]. [Clip] and [Grouped] wrap other rules.
//
// # What always holds
//
// Inputs are never changed, and nothing is printed. A failed run is an error, never
// numbers that look like an answer. One seed gives the same bits for any number of workers
// and across a checkpoint, in one build on one kind of CPU. Fitted models are safe for
// concurrent use.
//
// Package autodiff makes an objective from its loss alone, dataset reads tables, tune
// chooses penalties, score judges predictions, store saves models and checkpoints,
// progress and chart show a run, and mpi spreads it over machines.
package sgd
