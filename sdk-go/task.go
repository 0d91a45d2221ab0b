package weir

import (
	"sync/atomic"

	pb "weir/sdk-go/gen/weir/v1"
)

// The contract's bound. A larger cost would have the whole report refused, other tasks' results included.
const maxCostUnits = 1_000_000_000_000

// Task is one attempt at a task. Its TaskId is the same in every attempt: use it as an idempotency key.
type Task struct {
	*pb.LeasedTask
	// Undo is set in a compensation.
	Undo      *Undo
	costUnits atomic.Int64
	hasCost   atomic.Bool
	onCost    func()
}

// Item decodes the item of a for-each, or in a compensation what the work gave to merge, if that is known.
func (t *Task) Item(into any) error {
	if t.ItemJson == "" {
		return invalid("the task of step %q has no item", t.Step)
	}
	return Decode(t.ItemJson, into)
}

// ReportCost charges at once what the attempt really cost, in place of what was reserved. Calls add up.
// It panics, which fails the attempt, if units is negative or more than 10^12.
func (t *Task) ReportCost(units int64) {
	if units < 0 || units > maxCostUnits {
		panic(invalid("a cost must be between 0 and %d, not %d", int64(maxCostUnits), units))
	}
	t.costUnits.Add(units)
	t.hasCost.Store(true)
	if t.onCost != nil {
		t.onCost()
	}
}

// totalCost is nil if no cost was reported.
func (t *Task) totalCost() *int64 {
	if !t.hasCost.Load() {
		return nil
	}
	return new(min(t.costUnits.Load(), maxCostUnits))
}
