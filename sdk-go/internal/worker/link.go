package worker

import (
	"time"

	pb "weir/sdk-go/gen/weir/v1"
)

// Link is a handler's way back to its worker. Its methods take the mutex themselves.
type Link struct {
	w *Worker
	a *attempt
}

// AddCost may be called at any time, even after Done.
func (l Link) AddCost(units int64) { l.w.addCost(l.a, units) }

// Done reports the attempt's result, and frees its slot. Call it once.
func (l Link) Done(result *pb.TaskResult) { l.w.finish(l.a, result) }

// Stale acts on news of a lost lease that did not come through the worker.
func (l Link) Stale() {
	l.w.locked(func() { l.w.stale(l.a.token, time.Now()) })()
}

// Stopping tells whether the worker wants its tasks to go elsewhere.
func (l Link) Stopping() bool {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	return l.w.stopping
}

// Crowded tells whether a slot is worth more than a replay.
func (l Link) Crowded() bool {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	return l.w.stopping || 2*l.w.usedSlots() > l.w.Concurrency
}
