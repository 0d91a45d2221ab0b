package main

import (
	"context"
	"errors"
	"sync"

	weir "weir/sdk-go"
)

type state struct {
	N         int64
	Value     any
	Message   string
	Permanent bool
}

type latch struct {
	opened <-chan struct{}
	open   func()
}

var latches sync.Map

func latchOf(runID string) latch {
	opened := make(chan struct{})
	stored, _ := latches.LoadOrStore(runID, latch{opened, sync.OnceFunc(func() { close(opened) })})
	return stored.(latch)
}

var echo = weir.Handle("echo", func(_ context.Context, in state, task *weir.Task) (fields, error) {
	return fields{"n": in.N + 1, task.Step: in.Value}, nil
})

var hold = weir.Handle("hold", func(ctx context.Context, _ state, task *weir.Task) (fields, error) {
	write(fields{"notice": "started", "runId": task.RunId, "attempt": task.Attempt})
	select {
	case <-latchOf(task.RunId).opened:
		return fields{"held": true}, nil
	case <-ctx.Done():
		write(fields{"notice": "aborted", "runId": task.RunId})
		return nil, ctx.Err()
	}
})

var fail = weir.Handle("fail", func(_ context.Context, in state, _ *weir.Task) (fields, error) {
	if in.Permanent {
		return nil, weir.Permanent(errors.New(in.Message))
	}
	return nil, errors.New(in.Message)
})
