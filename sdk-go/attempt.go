package weir

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/protobuf/proto"

	pb "weir/sdk-go/gen/weir/v1"
)

// Worker.mu guards an attempt, and every method here but run expects it to be held.
type attempt struct {
	task        *Task
	cancel      context.CancelCauseFunc
	heartbeatAt time.Time
	settled     bool
	result      *pb.TaskResult
	resultBytes int
	// The running handler and the pending report each hold the slot.
	holds int
}

func (a *attempt) bytes() int { return a.resultBytes }

func (a *attempt) lease() time.Duration { return a.task.Lease.AsDuration() }

func (w *Worker) accept(tasks []*pb.LeasedTask) {
	for _, leased := range tasks {
		a := &attempt{task: &Task{LeasedTask: leased}}
		w.usedSlots++
		w.held[a] = struct{}{}
		w.heartbeatIn(a, a.lease()/3)
		if w.taking.Err() != nil {
			w.settle(a, failed(Release(0), ""))
			continue
		}
		var ctx context.Context
		ctx, a.cancel = context.WithCancelCause(w.alive)
		a.holds++
		go w.run(ctx, a)
	}
}

func (w *Worker) run(ctx context.Context, a *attempt) {
	if a.task.Timeout != nil {
		timeout := a.task.Timeout.AsDuration()
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
		// A handler that ignores its context must not delay the next attempt.
		defer context.AfterFunc(ctx, func() {
			if ctx.Err() == context.DeadlineExceeded {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.abandon(a, ctx.Err(), failed(fmt.Errorf("the attempt timed out after %s", timeout), ""))
			}
		})()
	}
	var result *pb.TaskResult
	defer func() {
		// Also without a panic, for runtime.Goexit.
		if cause := recover(); result == nil {
			result = failed(fmt.Errorf("the handler panicked: %v", cause), string(debug.Stack()))
		}
		a.cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		if !a.settled {
			w.settle(a, result)
		}
		w.dropHold(a)
	}()
	if output, err := w.handlers[a.task.Handler].run(ctx, a.task); err != nil {
		result = failed(err, "")
	} else {
		result = returned(output)
	}
}

// abandon stops waiting for a handler. Without a result, the lease is gone and there is nothing to report.
func (w *Worker) abandon(a *attempt, cause error, result *pb.TaskResult) {
	if a.settled {
		return
	}
	a.settled = true
	a.cancel(cause)
	if result != nil {
		w.settle(a, result)
		return
	}
	delete(w.held, a)
	w.checkDrained()
}

func (w *Worker) settle(a *attempt, result *pb.TaskResult) {
	result.Token = a.task.Token
	if a.task.hasCost.Load() {
		result.CostUnits = new(min(a.task.costUnits.Load(), maxCostUnits))
	}
	a.settled, a.result, a.resultBytes = true, result, proto.Size(result)
	a.holds++
	w.reports.add(a)
}

func (w *Worker) dropHold(a *attempt) {
	if a.holds--; a.holds == 0 {
		w.usedSlots--
		select {
		case w.slotFreed <- struct{}{}:
		default:
		}
	}
}

func (w *Worker) checkDrained() {
	if w.pollsEnded && len(w.held) == 0 {
		w.markDrained()
	}
}
