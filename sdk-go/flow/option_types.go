package flow

// Each function that takes options has an interface of its own. An option's type embeds those of all that take it,
// so a misplaced option does not compile.

type setting interface{ apply(*draft) }

// option is the one type behind all the interfaces.
type option func(*draft)

func (o option) apply(d *draft) { o(d) }

func (option) workflowOption() {}
func (option) taskOption()     {}
func (option) doOption()       {}
func (option) forEachOption()  {}
func (option) parallelOption() {}
func (option) startOption()    {}
func (option) nestedOption()   {}
func (option) runWaitOption()  {}
func (option) runsWaitOption() {}
func (option) signalOption()   {}
func (option) signalsOption()  {}
func (option) gateOption()     {}
func (option) decisionOption() {}
func (option) branchOption()   {}
func (option) plainOption()    {}

// Part is a step of a workflow, or an option of the whole.
type Part interface {
	setting
	workflowOption()
}

// TaskOption is taken by Task and Compensation.
type TaskOption interface {
	setting
	taskOption()
}

// DoOption is taken by Do.
type DoOption interface {
	setting
	doOption()
}

// ForEachOption is taken by ForEach.
type ForEachOption interface {
	setting
	forEachOption()
}

// ParallelOption is taken by Parallel.
type ParallelOption interface {
	setting
	parallelOption()
}

// StartOption is taken by StartWorkflows.
type StartOption interface {
	setting
	startOption()
}

// NestedOption is taken by RunWorkflow.
type NestedOption interface {
	setting
	nestedOption()
}

// RunWaitOption is taken by WaitForWorkflow.
type RunWaitOption interface {
	setting
	runWaitOption()
}

// RunsWaitOption is taken by WaitForWorkflows.
type RunsWaitOption interface {
	setting
	runsWaitOption()
}

// SignalOption is taken by WaitForSignal.
type SignalOption interface {
	setting
	signalOption()
}

// SignalsOption is taken by WaitForSignals.
type SignalsOption interface {
	setting
	signalsOption()
}

// GateOption is taken by WaitForApproval and WaitForInput.
type GateOption interface {
	setting
	gateOption()
}

// DecisionOption is taken by WaitForDecision.
type DecisionOption interface {
	setting
	decisionOption()
}

// BranchOption is taken by Branch.
type BranchOption interface {
	setting
	branchOption()
}

// PlainOption is taken by Delay, RepeatWhile and RepeatUntil.
type PlainOption interface {
	setting
	plainOption()
}

// OnTasks goes wherever a handler is given.
type OnTasks interface {
	TaskOption
	DoOption
	ForEachOption
}

// OnTasksOrWorkflow goes on a task, or on the workflow for all of its tasks.
type OnTasksOrWorkflow interface {
	OnTasks
	Part
}

// OnSignalWaits goes on the waits for signals.
type OnSignalWaits interface {
	SignalOption
	SignalsOption
}

// OnRunWaits goes on the waits for runs.
type OnRunWaits interface {
	RunWaitOption
	RunsWaitOption
}

// OnGates goes on any gate.
type OnGates interface {
	GateOption
	DecisionOption
}

// OnWaits goes on any step that waits for runs, signals or an answer.
type OnWaits interface {
	NestedOption
	OnRunWaits
	OnSignalWaits
	OnGates
}

// OnSets goes on the steps that have several members.
type OnSets interface {
	ForEachOption
	RunsWaitOption
	SignalsOption
}

// OnResults goes on the steps that can store their result under a key.
type OnResults interface {
	ForEachOption
	StartOption
	OnWaits
}

// OnTimed goes on whatever can time out.
type OnTimed interface {
	OnTasksOrWorkflow
	OnWaits
}

// OnNamed goes on any step but a gate, whose name is its first argument.
type OnNamed interface {
	DoOption
	ForEachOption
	ParallelOption
	StartOption
	NestedOption
	OnRunWaits
	OnSignalWaits
	BranchOption
	PlainOption
}

// OnSteps goes on any step.
type OnSteps interface {
	OnNamed
	OnGates
}
