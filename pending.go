package sgd

type (
	problem        struct{}
	StepSchedule   any
	Sampling       int
	Averaging      any
	Preconditioner any
	Observer       any
	Checkpointer   any
)
