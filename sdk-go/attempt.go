package weir

import (
	"context"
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
		a := &attempt{task: &Task{LeasedTask: leased, Undo: undoOf(leased.Undo)}}
		a.task.onCost = func() { w.costReported(a) }
		w.usedSlots++
		w.held[a] = struct{}{}
		w.heartbeatIn(a, a.lease()/3)
		if w.taking.Err() != nil {
			w.settle(a, failed(Release(0)))
			continue
		}
		var ctx context.Context
		ctx, a.cancel = context.WithCancelCause(w.alive)
		a.holds++
		go w.run(ctx, a)
	}
}

func (w *Worker) run(ctx context.Context, a *attempt) {
	// The service fails an attempt that times out. Here that only tells the handler to stop.
	if a.task.Timeout != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.task.Timeout.AsDuration())
		defer cancel()
	}
	w.handlers[a.task.Handler].perform(ctx, a.task, func(result *pb.TaskResult) {
		a.cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		if !a.settled {
			w.settle(a, result)
		}
		w.dropHold(a)
	})
}

// abort tells the handler to stop. The attempt goes on until the handler has ended, as it may yet succeed.
func (a *attempt) abort(cause error) {
	if !a.settled {
		a.cancel(cause)
	}
}

// abandon hands back the task of a handler that is still running.
func (w *Worker) abandon(a *attempt) {
	if !a.settled {
		a.abort(ErrStopping)
		result := failed(Release(0))
		result.Interrupted = true
		w.settle(a, result)
	}
}

// settle fixes the result. Of what the handler does from here on, only costs count.
func (w *Worker) settle(a *attempt, result *pb.TaskResult) {
	result.Token, result.CostUnits = a.task.Token, a.task.totalCost()
	if result.CostUnits != nil {
		w.costSent(a, *result.CostUnits)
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
	if w.pollsEnded && len(w.held) == 0 && len(w.unsentCosts) == 0 {
		w.markDrained()
	}
}
