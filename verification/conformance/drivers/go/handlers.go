package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	weir "weir/sdk-go"
)

type state struct {
	N         int64
	Value     any
	Message   string
	Permanent bool
	Ms        int
	Crash     bool
}

type latch struct {
	opened <-chan struct{}
	open   func()
}

var latches, lastTasks sync.Map

func latchOf(runID string) latch {
	opened := make(chan struct{})
	stored, _ := latches.LoadOrStore(runID, latch{opened, sync.OnceFunc(func() { close(opened) })})
	return stored.(latch)
}

var echo = weir.Handle("echo", func(_ context.Context, in state, task *weir.Task) (fields, error) {
	return fields{"n": in.N + 1, task.Step: in.Value}, nil
})

func started(task *weir.Task) {
	lastTasks.Store(task.RunId, task)
	write(fields{"notice": "started", "runId": task.RunId, "attempt": task.Attempt, "taskId": task.TaskId})
}

func untilReleased(ctx context.Context, _ state, task *weir.Task) (fields, error) {
	started(task)
	select {
	case <-latchOf(task.RunId).opened:
		return fields{"held": true}, nil
	case <-ctx.Done():
		write(fields{"notice": "aborted", "runId": task.RunId})
		return nil, ctx.Err()
	}
}

var hold = weir.Handle("hold", untilReleased)

var persist = weir.Handle("persist", func(ctx context.Context, in state, task *weir.Task) (fields, error) {
	_, _ = untilReleased(ctx, in, task)
	<-latchOf(task.RunId).opened
	return fields{"held": true}, nil
})

var undo = weir.Handle("undo", func(_ context.Context, _ state, task *weir.Task) (fields, error) {
	var result weir.State
	err := task.Item(&result)
	write(fields{
		"notice": "undone", "runId": task.RunId,
		"cause": task.Undo.Cause, "reason": task.Undo.Reason, "failedStep": task.Undo.Failure.GetStep(),
		"outcomeKnown": task.Undo.OutcomeKnown, "taskId": task.Undo.TaskID, "taskIds": task.Undo.TaskIDs,
		"resultKeys": append([]string{}, slices.Sorted(maps.Keys(result))...),
	})
	return nil, err
})

var fail = weir.Handle("fail", func(_ context.Context, in state, _ *weir.Task) (fields, error) {
	return nil, failure(in.Message, in.Permanent)
})

func failure(message string, permanent bool) error {
	if permanent {
		return weir.Permanent(errors.New(message))
	}
	return errors.New(message)
}

// outer leaves its cause out of its message, so that only the SDK can put it there.
type outer struct{ cause error }

func (outer) Error() string   { return "outer" }
func (o outer) Unwrap() error { return o.cause }

var wrap = weir.Handle("wrap", func(context.Context, state, *weir.Task) (fields, error) {
	return nil, outer{errors.New("inner")}
})

var block = weir.Handle("block", func(_ context.Context, in state, _ *weir.Task) (fields, error) {
	for left, last := time.Duration(in.Ms)*time.Millisecond, time.Now(); left > 0; {
		now := time.Now()
		// A longer gap is time in which another goroutine had the processor.
		if gap := now.Sub(last); gap < time.Millisecond {
			left -= gap
		}
		last = now
	}
	return nil, nil
})

var risk = weir.Handle("risk", func(_ context.Context, in state, task *weir.Task) (fields, error) {
	started(task)
	if time.Sleep(time.Duration(in.Ms) * time.Millisecond); in.Crash {
		os.Exit(1)
	}
	return nil, nil
})

type document struct {
	N   int64
	Doc []any
}

var spoil = weir.Handle("spoil", func(_ context.Context, in *document, _ *weir.Task) (fields, error) {
	output := fields{"n": in.N + 1, "seen": len(in.Doc)}
	clear(in.Doc)
	in.Doc = in.Doc[:0]
	return output, nil
})
