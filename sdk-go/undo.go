package weir

import (
	"strconv"

	pb "weir/sdk-go/gen/weir/v1"
)

// UndoCause is why a run undoes its steps.
type UndoCause string

// The causes of an Undo.
const (
	RunCancelled UndoCause = "cancelled"
	RunFailed    UndoCause = "failed"
)

// Undo tells a compensation what it undoes, and why.
type Undo struct {
	Cause UndoCause
	// Reason is the one given to Cancel.
	Reason string
	// Failure is nil if the run was cancelled.
	Failure *pb.Failure
	// OutcomeKnown is true if the work succeeded, and the task's item has its result. If it is false, the work
	// may or may not have taken effect: look it up by TaskID.
	OutcomeKnown bool
	// TaskID is the TaskId of the task to undo. It is empty if there are several, or the step has no tasks.
	TaskID string
	// TaskIDs has that of every task to undo.
	TaskIDs []string
	// ItemIndexes has the ItemIndex of each, for a for-each or a parallel step.
	ItemIndexes []int32
}

func undoOf(message *pb.Undo) *Undo {
	if message == nil {
		return nil
	}
	undo := &Undo{
		Cause:        RunCancelled,
		Reason:       message.CancelReason,
		Failure:      message.Failure,
		OutcomeKnown: message.OutcomeKnown,
		TaskID:       message.TaskId,
		ItemIndexes:  message.ItemIndexes,
	}
	if undo.Failure != nil {
		undo.Cause = RunFailed
	}
	for _, index := range undo.ItemIndexes {
		undo.TaskIDs = append(undo.TaskIDs, message.TaskIdPrefix+strconv.Itoa(int(index)))
	}
	if undo.TaskIDs == nil && undo.TaskID != "" {
		undo.TaskIDs = []string{undo.TaskID}
	}
	return undo
}
