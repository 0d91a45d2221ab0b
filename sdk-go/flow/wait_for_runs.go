package flow

import (
	"slices"

	pb "weir/sdk-go/gen/weir/v1"
)

// Runs says which runs a step waits for. RunIDs, StateKey and StartedIn make one.
type Runs struct {
	ids             []string
	stateKey, group string
}

// RunIDs lists the runs in the definition.
func RunIDs(ids ...string) Runs { return Runs{ids: slices.Clone(ids)} }

// StateKey names the key that holds the id of a run, or a list of ids.
func StateKey(key string) Runs { return Runs{stateKey: key} }

// StartedIn means the runs that an earlier step started with this Group.
func StartedIn(group string) Runs { return Runs{group: group} }

// WaitForWorkflow waits until one other run has completed. Without a ResultKey, its state is merged.
func WaitForWorkflow(run Runs, options ...RunWaitOption) Part {
	d := gather(options)
	wait := &pb.WaitForWorkflow{ResultKey: d.resultKey, ByKey: d.byKey}
	switch {
	case run.stateKey != "":
		wait.Source = &pb.WaitForWorkflow_StateKey{StateKey: run.stateKey}
	case len(run.ids) == 1:
		wait.Source = &pb.WaitForWorkflow_RunId{RunId: run.ids[0]}
	default:
		d.fail("WaitForWorkflow takes one id or a StateKey: use WaitForWorkflows for several runs")
	}
	return d.wait(&pb.Step{Kind: &pb.Step_WaitForWorkflow{WaitForWorkflow: wait}}, run.effect(d))
}

// WaitForWorkflows waits until all, any or a quorum of several runs have completed.
// A ResultKey gets a map from id to state. Without one, the states are merged.
func WaitForWorkflows(runs Runs, options ...RunsWaitOption) Part {
	d := gather(options)
	wait := &pb.WaitForWorkflows{
		RunIds: runs.ids, StateKey: runs.stateKey, GroupKey: runs.group, Mode: d.mode, Quorum: d.quorum,
		ResultKey: d.resultKey, ByKey: d.byKey, CancelRemaining: d.cancelRemaining,
	}
	return d.wait(&pb.Step{Kind: &pb.Step_WaitForWorkflows{WaitForWorkflows: wait}}, runs.effect(d))
}

func (r Runs) effect(d *draft) effect {
	return func(s *state, _ string) {
		s.need("StateKey", r.stateKey, anything)
		s.storeOrMerge(d.resultKey)
	}
}

// ByKey says that the ids are idempotency keys, of runs that need not exist yet.
func ByKey() OnRunWaits {
	return option(func(d *draft) { d.byKey = true })
}

// CancelRemaining cancels those of the other runs that this run started, once Any or Quorum is met.
func CancelRemaining() RunsWaitOption {
	return option(func(d *draft) { d.cancelRemaining = true })
}
