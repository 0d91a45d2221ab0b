package worker

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

const (
	loadInterval = 5 * time.Second
	overdueAfter = 5 * time.Second
	stalledAfter = time.Minute
	logInterval  = time.Minute
)

// load is what the worker remembers in order to tell the service and its log about handlers that do not return.
type load struct {
	loadSentAt time.Time
	// fullSince is since when every slot has been taken, and none has come free.
	fullSince     time.Time
	stalled       bool
	stallLoggedAt time.Time
}

// trouble is a line for the log, which is written once the mutex has been let go.
type trouble struct {
	message string
	details []any
}

// overdue tells whether a running handler was told to stop long ago.
func (a *attempt) overdue(now time.Time) bool {
	return !a.abortedAt.IsZero() && now.Sub(a.abortedAt) > overdueAfter || a.timeout > 0 && now.Sub(a.deadline) > overdueAfter
}

func (a *attempt) details(now time.Time) []any {
	return []any{"handler", a.handler, "run", a.runID, "running_for", now.Sub(a.beganAt).Round(time.Second)}
}

// survey returns the handler that has been running for longest, if any, and those that are overdue.
func (w *Worker) survey(now time.Time) (longest *attempt, overdue []*attempt) {
	for _, a := range w.attempts {
		if a.phase != running {
			continue
		}
		if longest == nil || a.beganAt.Before(longest.beganAt) {
			longest = a
		}
		if a.overdue(now) {
			overdue = append(overdue, a)
		}
	}
	return longest, overdue
}

func (w *Worker) currentLoad(now time.Time) *pb.WorkerLoad {
	longest, overdue := w.survey(now)
	current := &pb.WorkerLoad{
		Slots: int32(w.Concurrency), BusySlots: int32(w.counts[running]), OverdueSlots: int32(len(overdue)), Stalled: w.stalled,
	}
	if longest != nil {
		current.LongestHandler, current.LongestTime = longest.handler, durationpb.New(now.Sub(longest.beganAt))
	}
	return current
}

func (w *Worker) tendLoad(now time.Time) (troubles []trouble) {
	longest, overdue := w.survey(now)
	for _, a := range overdue {
		if now.Sub(a.overdueLoggedAt) >= logInterval {
			a.overdueLoggedAt = now
			troubles = append(troubles, trouble{"weir: a handler was told to stop and has not returned, so it keeps its slot", a.details(now)})
		}
	}
	full := w.counts[running] == w.Concurrency || w.alone != nil && w.alone.phase == running
	if full && w.fullSince.IsZero() {
		w.fullSince = now
	}
	stalled := full && (len(overdue) == w.counts[running] || now.Sub(w.fullSince) >= stalledAfter)
	if stalled && (!w.stalled || now.Sub(w.stallLoggedAt) >= logInterval) {
		w.stallLoggedAt = now
		details := append(longest.details(now), "slots", w.Concurrency)
		troubles = append(troubles, trouble{"weir: the worker has stalled, as every slot is taken by a handler that has not returned", details})
	}
	if stalled != w.stalled || now.Sub(w.loadSentAt) >= loadInterval {
		w.stalled, w.loadSentAt = stalled, now
		for _, s := range w.streams {
			s.owesLoad = true
			s.wake()
		}
	}
	return troubles
}
