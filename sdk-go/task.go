package weir

import (
	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/steps"
	"weir/sdk-go/internal/worker"
)

// Task is one attempt at a task. Its TaskId is the same in every attempt: use it as an idempotency key.
type Task struct {
	*pb.LeasedTask
	// Undo is set in a compensation.
	Undo *Undo
	// Both are nil in a task that a test has made.
	host    *host
	attempt *steps.Attempt
}

// Item decodes the item of a for-each, or in a compensation what the work gave to merge, if that is known.
func (t *Task) Item(into any) error {
	if t.ItemJson == "" {
		return invalid("the task of step %q has no item", t.Step)
	}
	return Decode(t.ItemJson, into)
}

// ReportCost charges at once what the attempt really cost, in place of what was reserved. Calls add up.
// It counts for no step: inside one, call the function ReportCost.
// It panics, which fails the attempt, if units is negative or more than 10^12.
func (t *Task) ReportCost(units int64) {
	if mustBeCost(units); t.attempt != nil {
		t.attempt.ReportCost(units)
	}
}

func mustBeCost(units int64) {
	if units < 0 || units > worker.MaxCostUnits {
		panic(invalid("a cost must be between 0 and %d, not %d", int64(worker.MaxCostUnits), units))
	}
}
