package weir

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

const (
	// Leaves room for the token and the rest of the request.
	maxOutputBytes = maxRequestBytes - 4096
	// More than the service keeps of a message or a stack.
	maxErrorBytes = 32_000
	// The contract's bound. A larger cost would have the whole report refused, other tasks' results included.
	maxCostUnits = 1_000_000_000_000
)

// Handler is a kind of task that a worker can do. Handle makes one.
type Handler struct {
	Name string
	// CostUnits is what one task costs unless its step says otherwise. 0 means 1.
	CostUnits int64
	run       func(context.Context, *Task) (any, error)
}

// Handle makes a handler. The run's state is decoded into In, and Out, which must encode as a JSON object
// or null, is merged into the state. The context ends when the work is no longer wanted. Return an error if
// you stop early: a nil error says that the work was done.
func Handle[In, Out any](name string, work func(ctx context.Context, state In, task *Task) (Out, error)) Handler {
	return Handler{Name: name, run: func(ctx context.Context, task *Task) (any, error) {
		var state In
		if err := Decode(task.StateJson, &state); err != nil {
			return nil, Permanent(fmt.Errorf("the state does not fit the handler: %w", err))
		}
		return work(ctx, state, task)
	}}
}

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

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks a handler's error as one that skips the remaining attempts. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type releaseError time.Duration

func (releaseError) Error() string { return "weir: the task was handed back" }

// Release is the error with which a handler hands its task back, after this long, without using up an attempt.
func Release(after time.Duration) error { return releaseError(max(after, 0)) }

// An output that cannot be sent fails for good: another attempt would be paid for, and end the same way.
func returned(output any) *pb.TaskResult {
	text, err := objectJSON("the handler's output", output)
	if len(text) > maxOutputBytes {
		err = fmt.Errorf("the handler's output takes %d bytes, too many for a request of 8 MiB: store it elsewhere and return a reference", len(text))
	}
	if err != nil {
		// The work was done all the same.
		return interrupted(failed(Permanent(err), ""))
	}
	return &pb.TaskResult{Outcome: &pb.TaskResult_OutputJson{OutputJson: text}}
}

func failed(err error, stack string) *pb.TaskResult {
	if after, ok := errors.AsType[releaseError](err); ok {
		return &pb.TaskResult{Outcome: &pb.TaskResult_ReleaseAfter{ReleaseAfter: durationpb.New(time.Duration(after))}}
	}
	_, permanent := errors.AsType[permanentError](err)
	return &pb.TaskResult{Outcome: &pb.TaskResult_Error{Error: &pb.TaskError{Message: sendable(err.Error()), Permanent: permanent, Stack: sendable(stack)}}}
}

// interrupted marks a result as that of a handler that was told to stop, whose work may be half done.
func interrupted(result *pb.TaskResult) *pb.TaskResult {
	result.Interrupted = true
	return result
}

// Invalid UTF-8 in one result would keep the whole report from being encoded.
func sendable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "\uFFFD")
}
