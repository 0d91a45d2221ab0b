package worker

import (
	"slices"
	"time"
)

const (
	// One more task may be confirmed at a time for each so many that have begun.
	startsPerConfirmation = 8
	maxWaitToBeAlone      = 5 * time.Minute
)

// admission decides when each task may begin.
type admission struct {
	// queue has the waiting attempts in the order of their arrival, and some that have been released since.
	queue []*attempt
	// counts has the number of attempts in each phase that takes up a slot.
	counts [ended]int
	// confirmations are the tasks with confirm_start that have been let through, and have not begun.
	confirmations, confirmedCount int
	// suspects are those that take up a slot.
	suspects map[*attempt]struct{}
	// alone is the suspect that has the worker to itself, or waits for that.
	alone      *attempt
	aloneSince time.Time
}

func (m *admission) usedSlots() int {
	return m.counts[confirming] + m.counts[launched] + m.counts[running]
}

// enter is the only place where a phase changes, so that the counts stay right.
func (w *Worker) enter(a *attempt, next phase) {
	w.count(a, -1)
	if a.phase == running {
		w.fullSince = time.Time{}
	}
	a.phase = next
	w.count(a, 1)
	if a.suspicion == nil {
		return
	}
	if next != ended {
		w.suspects[a] = struct{}{}
		return
	}
	if delete(w.suspects, a); w.alone == a {
		w.alone = nil
		w.share()
	}
}

func (m *admission) count(a *attempt, change int) {
	if a.phase == waiting || a.phase == ended {
		return
	}
	m.counts[a.phase] += change
	if a.phase < running && a.task.ConfirmStart {
		m.confirmations += change
	}
}

// admit lets through each waiting task that may begin. Those that may not are passed by the others.
func (w *Worker) admit(now time.Time) {
	if len(w.queue) == 0 {
		return
	}
	w.makeRoomForSuspect(now)
	w.queue = slices.DeleteFunc(w.queue, func(a *attempt) bool {
		switch {
		case a.phase != waiting:
		case w.stopping || w.alone != nil && w.alone != a:
			w.release(a)
		case w.mustWait(a, now):
			a.readyAt = time.Time{}
		case w.usedSlots() >= w.Concurrency:
			if a.readyAt.IsZero() {
				a.readyAt = now
			}
		case a.task.ConfirmStart:
			a.readyAt = time.Time{}
			w.enter(a, confirming)
			a.home.owe(a, theStart, 0)
		default:
			w.launch(a, now)
		}
		return a.phase != waiting
	})
}

func (w *Worker) launch(a *attempt, now time.Time) {
	if a.readyAt.IsZero() {
		a.readyAt = now
	}
	a.deadline = now.Add(a.timeout)
	w.enter(a, launched)
	go w.run(a)
}

// mustWait is true for the reasons that say nothing of how busy the worker is.
func (w *Worker) mustWait(a *attempt, now time.Time) bool {
	if a.task.ConfirmStart && w.confirmations > w.confirmedCount/startsPerConfirmation {
		return true
	}
	if a == w.alone {
		return w.usedSlots() > 0 && now.Sub(w.aloneSince) < maxWaitToBeAlone
	}
	if a.suspicion == nil || len(w.suspects) == 0 {
		return false
	}
	allowed := a.suspicion.MaxSuspects
	for other := range w.suspects {
		allowed = min(allowed, other.suspicion.MaxSuspects)
	}
	return len(w.suspects) >= int(allowed)
}

func (w *Worker) makeRoomForSuspect(now time.Time) {
	if w.alone != nil {
		return
	}
	if index := slices.IndexFunc(w.queue, func(a *attempt) bool { return a.phase == waiting && a.suspicion.GetAlone() }); index >= 0 {
		w.alone, w.aloneSince = w.queue[index], now
		w.share()
		w.releaseUnbegun(w.alone)
	}
}

func (w *Worker) releaseUnbegun(except *attempt) {
	for _, a := range w.attempts {
		if a.phase < running && a != except {
			w.release(a)
		}
	}
}
