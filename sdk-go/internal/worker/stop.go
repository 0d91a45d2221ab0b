package worker

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	// Once the grace period is over: how long a stop waits for the handlers that it has told to stop, for the last
	// acknowledgements, and for the service to end the streams.
	lastHandlers = time.Second
	lastReports  = 5 * time.Second
	lastGoodbyes = time.Second
)

// Stop takes no more tasks, and lets running handlers finish until ctx ends. It fails if the service has not been
// told all that it should be.
func (w *Worker) Stop(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopping = true
	w.share()
	w.releaseUnbegun(nil)
	w.await(ctx, w.drained)

	for _, a := range w.attempts {
		if a.phase == running && !a.abandoned {
			w.abandon(a)
		}
	}
	w.awaitFor(lastHandlers, func() bool { return len(w.attempts) == 0 })
	w.awaitFor(lastReports, w.drained)

	unreported := len(w.attempts) - len(w.unary.attempts)
	w.endServing()
	w.unary.takeAll(w.unplaced)
	for _, s := range slices.Clone(w.streams) {
		w.leave(s)
	}
	ended := false
	go func() {
		w.calls.Wait()
		w.locked(func() {
			ended = true
			w.notifyStop()
		})()
	}()
	w.awaitFor(lastGoodbyes, func() bool { return ended })
	if unreported > 0 {
		return fmt.Errorf("weir: stopped with the results or costs of %d tasks unreported; a task without a result runs again when its lease expires", unreported)
	}
	return nil
}

// abandon hands back the task of a handler that is still running.
func (w *Worker) abandon(a *attempt) {
	a.abandoned = true
	a.abort(ErrStopping, time.Now())
	result := released()
	result.Interrupted, result.StillRunning = true, true
	w.settle(a, result, 0)
}

// drained tells whether the streams have nothing left to carry, and no task can be on its way.
func (w *Worker) drained() bool {
	return len(w.attempts) == len(w.unary.attempts) &&
		!slices.ContainsFunc(w.streams, func(s *stream) bool { return s.sentSlots > 0 || len(s.unacked) > 0 })
}

// abortAll is for a client that was closed. Nothing can be sent any more.
func (w *Worker) abortAll() {
	w.stopping = true
	w.releaseUnbegun(nil)
	for _, a := range w.attempts {
		if a.phase == running {
			a.abort(ErrStopping, time.Now())
		}
	}
}

// await lets go of the mutex until something is so, the context ends or the client is closed.
func (w *Worker) await(ctx context.Context, isSo func() bool) {
	for !isSo() && ctx.Err() == nil && w.alive.Err() == nil {
		if w.changed == nil {
			w.changed = make(chan struct{})
		}
		changed := w.changed
		w.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-w.alive.Done():
		}
		w.mu.Lock()
	}
}

func (w *Worker) awaitFor(limit time.Duration, isSo func() bool) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	w.await(ctx, isSo)
}

func (w *Worker) notifyStop() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}
