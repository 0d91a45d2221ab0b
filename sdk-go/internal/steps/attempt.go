// Package steps runs the steps and waits inside one attempt at a task, and decides when its handler is suspended.
//
// One mutex guards an attempt. No step's function, and no call that waits for the service, runs under it.
package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

// ErrSuspended is the cause with which the context of a handler ends that will be replayed.
var ErrSuspended = errors.New("weir: the handler is suspended, and will be replayed")

// The mistakes of a handler.
type (
	// Misuse is a call that the SDK or the service has refused.
	Misuse string
	// Ambiguity is a step that a replay could take for another.
	Ambiguity string
)

func (m Misuse) Error() string    { return string(m) }
func (a Ambiguity) Error() string { return string(a) }

func misuse(format string, args ...any) error { return Misuse(fmt.Sprintf(format, args...)) }

// Host is what an attempt needs of its worker. worker.Link describes all but the last two.
type Host interface {
	Call(ctx context.Context, call *pb.StepCall, took time.Duration) *pb.StepReply
	EndStep(key string, end *pb.StepEnd, unsent *int64, took time.Duration) *pb.StepReply
	AddCost(units int64)
	Done(*pb.TaskResult)
	Stale()
	Stopping() bool
	Crowded() bool
	ListSteps(ctx context.Context, afterKey string) (*pb.ListStepsResponse, error)
	// Lingering hears of a handler that has not ended long after it was suspended.
	Lingering()
}

const lingeringAfter = 5 * time.Second

type phase int

const (
	live phase = iota
	// ending has its result, and waits for the steps that are running, so that all that was paid for is stored.
	ending
	ended
)

// Attempt is one attempt at a task.
type Attempt struct {
	host Host
	// ctx is the handler's. It ends when the worker tells the handler to stop, or once the attempt has ended.
	ctx    context.Context
	cancel context.CancelCauseFunc
	taskID string
	root   Scope
	stored storedSteps
	chunks chunks
	report sync.Once

	mu     sync.Mutex
	phase  phase
	result *pb.TaskResult
	// suspended is set if the result is not the handler's own: it only waits, or its worker is stopping.
	suspended bool
	hasEnded  sync.Cond
	lingering *time.Timer
	returned  bool

	open          openSteps
	paused        bool
	costUnitsLeft *int64
	// sinceLastStep has the failures that no other step has followed.
	sinceLastStep []*Failure
}

// Begin also returns the handler's context.
func Begin(ctx context.Context, task *pb.LeasedTask, host Host) (*Attempt, context.Context) {
	a := &Attempt{host: host, taskID: task.TaskId, costUnitsLeft: task.CostUnitsLeft}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.root.attempt, a.hasEnded.L, a.stored.unlisted = a, &a.mu, task.HasStoredSteps
	a.chunks.send = a.sendChunks
	return a, a.root.into(a.ctx)
}

// Finish takes the handler's result, which counts only if it was not suspended. It returns once a result is reported.
func (a *Attempt) Finish(result *pb.TaskResult) {
	a.mu.Lock()
	if a.returned = true; a.lingering != nil {
		a.lingering.Stop()
	}
	a.settle(result)
	a.mu.Unlock()
	a.report.Do(a.reportWhenEnded)
}

func (a *Attempt) settle(result *pb.TaskResult) {
	if a.phase == live {
		a.phase, a.result = ending, result
		a.changed()
	}
}

// suspend gives up the slot without the handler's help, since its goroutines may be anywhere.
func (a *Attempt) suspend(result *pb.TaskResult) {
	if a.phase == live {
		a.suspended = true
		a.settle(result)
		go a.report.Do(a.reportWhenEnded)
	}
}

// end cancels the context before any goroutine exits, so that what runs after them can do nothing with it.
func (a *Attempt) end() {
	a.phase = ended
	a.hasEnded.Broadcast()
	if !a.suspended {
		a.cancel(nil)
		return
	}
	if a.cancel(ErrSuspended); !a.returned {
		a.lingering = time.AfterFunc(lingeringAfter, a.host.Lingering)
	}
}

func (a *Attempt) awaitEnd() {
	for a.phase != ended {
		a.hasEnded.Wait()
	}
}

func (a *Attempt) reportWhenEnded() {
	a.mu.Lock()
	a.awaitEnd()
	a.mu.Unlock()
	a.host.Done(cmp.Or(a.chunks.flush(), a.result))
}

// ExitIfSuspended ends the calling goroutine if its handler has been suspended. An error could be acted on, and a
// panic recovered, but nothing stops runtime.Goexit.
func (a *Attempt) ExitIfSuspended() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inert() {
		runtime.Goexit()
	}
}

// inert is true once the handler is suspended, and none of its steps is running any more.
func (a *Attempt) inert() bool { return a.suspended && a.phase == ended }

// Aborted tells whether the handler has been told to stop, which a context without its cancellation does not show.
func (a *Attempt) Aborted() bool { return a.ctx.Err() != nil }

// admit tells whether a step may begin in this scope. Under the mutex.
func (a *Attempt) admit(s *Scope) bool {
	// A worker that is stopping hands the task back between two steps, where nothing is lost.
	if s.step == nil && a.phase == live && a.ctx.Err() == nil && a.host.Stopping() {
		a.suspend(&pb.TaskResult{Outcome: &pb.TaskResult_ReleaseAfter{ReleaseAfter: &durationpb.Duration{}}})
	}
	return a.phase == live || a.phase == ending && s.step != nil
}

// errNotAdmitted reaches only the goroutines that a handler has left behind as it returned.
var errNotAdmitted = fmt.Errorf("weir: the handler has returned: %w", context.Canceled)

// whyStopped is the error for a call that was cut short, by this context or else by the attempt's.
func (a *Attempt) whyStopped(ctx context.Context) error {
	if a.ctx.Err() != nil {
		ctx = a.ctx
	}
	err := cmp.Or(ctx.Err(), context.Canceled)
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, err) {
		// A sibling's failure is the cause under errgroup. Wrapped, it would count as this step's too.
		if ctx != a.ctx {
			return fmt.Errorf("%w: %v", err, cause)
		}
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}

// heard acts on a reply, which is nil if none came.
func (a *Attempt) heard(ctx context.Context, key string, reply *pb.StepReply) error {
	switch {
	case reply == nil || reply.State == pb.StepState_STEP_STATE_STALE:
		return a.whyStopped(ctx)
	case reply.State == pb.StepState_STEP_STATE_REFUSED:
		return misuse("the step %q was refused: %s", key, reply.Refusal)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.paused, a.costUnitsLeft = reply.Paused, reply.CostUnitsLeft
	return nil
}
