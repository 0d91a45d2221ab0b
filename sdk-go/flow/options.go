package flow

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

// End, in place of a step's name, completes the run.
const End = "_end"

// Version is your own label for this shape of the workflow.
func Version(version string) Part {
	return option(func(d *draft) { d.version = version })
}

// Budget sets these limits of each run, unless its dispatch replaces them.
func Budget(limits ...weir.Limit) Part {
	return option(func(d *draft) {
		for _, limit := range limits {
			limit(made(&d.budget))
		}
	})
}

// Priority has the workflow's tasks leased before those of a lower one.
func Priority(priority int) Part {
	return option(func(d *draft) { d.priority = d.count("Priority", priority, math.MinInt32) })
}

// CompensateOnFailure undoes completed steps when the run fails, and not only when it is cancelled.
func CompensateOnFailure() Part {
	return option(func(d *draft) { d.compensateOnFailure = true })
}

// Name is unique within the workflow. Without one, a task or for-each takes its handler's if that is free.
func Name(name string) OnNamed {
	return option(func(d *draft) { d.name = name })
}

// When is a CEL condition over `state`. If it is false, the step is skipped.
func When(condition string) OnSteps {
	return option(func(d *draft) {
		// On the wire an empty condition means none, which would run the step every time.
		if d.when = condition; condition == "" {
			d.fail(`When needs a CEL condition, such as "state.total > 100"`)
		}
	})
}

// Timeout bounds one attempt of a task, the time for which a step waits, or a whole run.
func Timeout(limit time.Duration) OnTimed {
	return option(func(d *draft) { d.timeout = durationpb.New(limit) })
}

// OnTimeout names the step to go to when a wait times out. Without it, the run fails.
func OnTimeout(step string) OnWaits {
	return option(func(d *draft) { d.onTimeout = step })
}

// ResultKey says where in the state the step's result goes.
func ResultKey(key string) OnResults {
	return option(func(d *draft) { d.resultKey = key })
}

// All needs every member to succeed, which is the default.
func All() OnSets {
	return option(func(d *draft) { d.mode, d.quorum = pb.WaitMode_WAIT_MODE_ALL, 0 })
}

// Any needs one member to succeed.
func Any() OnSets {
	return option(func(d *draft) { d.mode, d.quorum = pb.WaitMode_WAIT_MODE_ANY, 0 })
}

// Quorum needs this many members to succeed.
func Quorum(count int) OnSets {
	return option(func(d *draft) { d.mode, d.quorum = pb.WaitMode_WAIT_MODE_QUORUM, d.count("Quorum", count, 1) })
}
