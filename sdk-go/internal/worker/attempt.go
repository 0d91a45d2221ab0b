package worker

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

const (
	// The longest that a result waits for others to share its write.
	maxResultWait = 10 * time.Millisecond
	// How long it waits for handlers that are about to begin, and may well end at once. The last to end sends all.
	waitForLaunched = time.Millisecond
)

type phase int

// An attempt takes up a slot from `confirming` until it has `ended`.
const (
	waiting phase = iota
	// confirming has sent `starting`, and waits for the acknowledgement.
	confirming
	// launched has a goroutine that has not been given a processor yet.
	launched
	running
	ended
)

type attempt struct {
	// task goes to the handler, which may change it. What the worker needs afterwards is copied below.
	task                  *pb.LeasedTask
	token, runID, handler string
	lease, timeout        time.Duration
	suspicion             *pb.Suspicion
	// state is nil if the task came with its whole state.
	state *snapshot

	phase phase
	// readyAt is since when nothing but a processor or a slot has kept it from beginning.
	readyAt              time.Time
	beganAt, heartbeatAt time.Time
	deadline, abortedAt  time.Time
	overdueLoggedAt      time.Time
	cancel               context.CancelCauseFunc

	// result has yet to be acknowledged.
	result *pb.TaskResult
	// abandoned is set once a stop has released the task of a handler that still runs.
	abandoned bool
	// lateResult is that handler's own result, while the release has yet to be acknowledged.
	lateResult *pb.TaskResult
	cost
	// calls are those of its handler that await a reply.
	calls map[*stepCall]struct{}

	home *outbox
	owes news
	// held is set while it counts against its stream's slots.
	held bool
}

// accept takes in a task that has just been leased.
func (w *Worker) accept(task *pb.LeasedTask, state *snapshot, home *outbox, now time.Time) *attempt {
	a := &attempt{
		task: task, token: task.Token, runID: task.RunId, handler: task.Handler, suspicion: task.Suspicion,
		lease: task.Lease.AsDuration(), timeout: task.Timeout.AsDuration(), state: state, held: true,
	}
	a.heartbeatAt = now.Add(a.lease / 3)
	w.attempts[a.token] = a
	home.attach(a)
	w.queue = append(w.queue, a)
	w.tickIn(tickFor(a.lease))
	return a
}

// run is the goroutine of one handler.
func (w *Worker) run(a *attempt) {
	ctx, cancel := context.WithCancelCause(context.Background())
	// The service fails an attempt that times out. Here that only tells the handler to stop.
	if a.timeout > 0 {
		var cancelTimeout context.CancelFunc
		ctx, cancelTimeout = context.WithDeadline(ctx, a.deadline)
		defer cancelTimeout()
	}
	defer cancel(nil)
	task, state := w.begin(a, cancel)
	if task == nil {
		return
	}
	if state != nil {
		task.StateJson, task.StateUpdate = state.text(), nil
	}
	w.Perform(ctx, task, Link{w, a})
}

// begin returns no task if it has been released since it was launched.
func (w *Worker) begin(a *attempt, cancel context.CancelCauseFunc) (task *pb.LeasedTask, state *snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.phase != launched {
		return nil, nil
	}
	w.enter(a, running)
	task, state, a.task, a.state = a.task, a.state, nil, nil
	a.cancel, a.beganAt = cancel, time.Now()
	w.noteDelay(a.beganAt.Sub(a.readyAt), a.beganAt)
	if task.ConfirmStart {
		w.confirmedCount++
		w.admit(a.beganAt)
	}
	return task, state
}

func (w *Worker) finish(a *attempt, result *pb.TaskResult) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.enter(a, ended)
	for c := range a.calls {
		w.closeCall(c, nil)
	}
	within := gatherFor(now.Sub(a.beganAt))
	if w.counts[launched] > 0 {
		within = max(within, waitForLaunched)
	}
	if a.result != nil {
		// If this overtook the release, the service would count it as the attempt's failure.
		a.lateResult = result
	} else {
		w.settle(a, result, within)
	}
	w.admit(now)
}

// gatherFor is how long the news of work that took this long waits for others to share its write.
func gatherFor(took time.Duration) time.Duration { return min(took/100, maxResultWait) }

// settle has a result sent within this time.
func (w *Worker) settle(a *attempt, result *pb.TaskResult, within time.Duration) {
	if result.Token = a.token; a.cost.reported {
		result.CostUnits = new(a.cost.total)
	}
	if a.held {
		a.held = false
		a.home.held--
	}
	a.result = result
	a.home.owe(a, theResult, within)
}

// release hands back a task that has not begun.
func (w *Worker) release(a *attempt) {
	w.enter(a, ended)
	w.settle(a, released(), 0)
}

func released() *pb.TaskResult {
	return &pb.TaskResult{Outcome: &pb.TaskResult_ReleaseAfter{ReleaseAfter: &durationpb.Duration{}}}
}

// stale acts on the news that a lease was lost or revoked.
func (w *Worker) stale(token string, now time.Time) {
	switch a := w.attempts[token]; {
	case a == nil || a.phase == ended:
	case a.phase < running:
		w.release(a)
	// The service's clock for the timeout starts a moment sooner, so its news can come before the deadline here.
	case a.timeout > 0 && a.deadline.Sub(now) < min(a.timeout/4, lateAfter):
		a.abort(context.DeadlineExceeded, now)
	default:
		a.abort(ErrLeaseLost, now)
	}
}

// abort tells a running handler to stop. The attempt goes on until the handler has ended, as it may yet succeed.
func (a *attempt) abort(cause error, now time.Time) {
	if a.abortedAt.IsZero() {
		a.abortedAt = now
		a.cancel(cause)
	}
}

// acknowledged acts on what the service has made durable.
func (w *Worker) acknowledged(sent []delivery, now time.Time) {
	for _, each := range sent {
		a := each.attempt
		if each.cost != nil {
			a.cost.acknowledge(*each.cost)
		}
		if each.starting && a.phase == confirming {
			w.launch(a, now)
		}
		if each.result != nil && each.result == a.result {
			a.result = nil
			if a.abandoned {
				w.unary.take(a)
			}
			if late := a.lateResult; late != nil {
				a.lateResult = nil
				w.settle(a, late, 0)
			}
		}
		if a.phase == ended && a.result == nil && !a.cost.unacknowledged() {
			w.forget(a)
		}
	}
	w.notifyStop()
}

func (w *Worker) forget(a *attempt) {
	if a.home != nil {
		a.home.detach(a)
		delete(w.attempts, a.token)
	}
}
