package worker

import (
	"math"
	"time"
)

const (
	busyTick = 100 * time.Millisecond
	idleTick = time.Second
)

// clock is the one timer behind heartbeats, the window, the load and the watch on streams.
type clock struct {
	timer  *time.Timer
	tickAt time.Time
}

// tickFor is often enough for the heartbeats of this lease.
func tickFor(lease time.Duration) time.Duration { return min(max(lease/6, time.Millisecond), busyTick) }

// tickIn brings the next tick forward, if it was to come later.
func (w *Worker) tickIn(delay time.Duration) {
	at := time.Now().Add(delay)
	if w.timer == nil {
		w.timer, w.tickAt = time.AfterFunc(delay, w.tick), at
	} else if at.Before(w.tickAt) && w.timer.Stop() {
		w.timer.Reset(delay)
		w.tickAt = at
	}
}

func (w *Worker) tick() {
	w.mu.Lock()
	now := time.Now()
	lateness := now.Sub(w.tickAt)
	w.timer = nil
	if w.alive.Err() != nil || w.serving.Err() != nil && len(w.attempts) == 0 {
		w.mu.Unlock()
		return
	}
	// While the whole process stood still, it could not have heard the service.
	for _, s := range w.streams {
		s.heardAt, s.askedAt = notAfter(s.heardAt.Add(lateness), now), notAfter(s.askedAt.Add(lateness), now)
	}
	shortestLease := w.tendAttempts(now)
	troubles := w.tendLoad(now)
	if len(w.attempts) > 0 {
		w.tickIn(tickFor(shortestLease))
	} else {
		w.tickIn(idleTick)
	}
	w.mu.Unlock()

	delay := turnaround()
	w.locked(func() {
		w.noteDelay(max(lateness, delay), time.Now())
		w.watchStreams(shortestLease, delay, now)
		w.widen()
		w.rebalance()
	})()
	for _, each := range troubles {
		w.Logger.Error(each.message, each.details...)
	}
}

// tendAttempts sends the heartbeats that are due, and gives up on tasks that cannot begin.
func (w *Worker) tendAttempts(now time.Time) (shortestLease time.Duration) {
	shortestLease = math.MaxInt64
	anyDue := false
	for _, a := range w.attempts {
		shortestLease = min(shortestLease, a.lease)
		anyDue = anyDue || a.phase != ended && a.heartbeatAt.Sub(now) < tickFor(a.lease)
		if a.phase < running && !a.readyAt.IsZero() {
			waited := now.Sub(a.readyAt)
			if w.noteDelay(waited, now); waited >= releaseAfter {
				w.release(a)
			}
		}
	}
	w.admit(now)
	if !anyDue {
		return shortestLease
	}
	for _, a := range w.attempts {
		// Those that are nearly due go along, so that tasks that began at different times share requests.
		if a.phase != ended && a.heartbeatAt.Sub(now) <= max(a.lease/6, tickFor(a.lease)) {
			a.heartbeatAt = now.Add(a.lease / 3)
			a.home.owe(a, aHeartbeat, 0)
		}
	}
	return shortestLease
}

func notAfter(at, limit time.Time) time.Time {
	if at.After(limit) {
		return limit
	}
	return at
}
