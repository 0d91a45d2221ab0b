package worker

import (
	"cmp"
	"runtime"
	"slices"
	"time"
)

const (
	firstWindow = 8
	// A delay of lateAfter shrinks the window. One of slowAfter keeps it from growing for a while, since each
	// message of a stream passes through several goroutines, and waits that long in every one.
	slowAfter    = 50 * time.Millisecond
	lateAfter    = 250 * time.Millisecond
	calmFor      = 250 * time.Millisecond
	releaseAfter = time.Second
)

// window is how many tasks the worker asks for, over all its streams.
type window struct {
	size    int
	slowAt  time.Time
	probing bool
}

// turnaround measures how long a goroutine that is ready waits for a processor. A timer would not show that: Go
// runs the goroutine that it wakes ahead of all the others.
func turnaround() time.Duration {
	began := time.Now()
	runtime.Gosched()
	return time.Since(began)
}

// noteDelay takes how long a task or a timer has waited for a processor.
func (w *Worker) noteDelay(delay time.Duration, now time.Time) {
	if delay >= slowAfter {
		w.slowAt = now
	}
	if delay >= lateAfter && w.counts[running] < w.size {
		w.size = max(w.counts[running], 1)
		w.share()
	}
}

// widen doubles a window that is half in use, once it has seen that the tasks in it leave processors free.
func (w *Worker) widen() {
	if w.probing || w.size == w.Concurrency || 2*len(w.attempts) < w.size || w.alone != nil || w.stopping {
		return
	}
	w.probing = true
	go func() {
		delay := turnaround()
		w.mu.Lock()
		defer w.mu.Unlock()
		now := time.Now()
		w.probing = false
		if w.noteDelay(delay, now); now.Sub(w.slowAt) > calmFor {
			w.size += min(w.size, w.Concurrency-w.size)
			w.share()
		}
	}()
}

// share gives each stream its part of the window.
func (w *Worker) share() {
	size, held := w.size, make([]int, len(w.streams))
	if w.stopping || w.alone != nil {
		size = 0
	}
	for index, s := range w.streams {
		held[index] = s.held
	}
	for index, slots := range shares(size, held) {
		if s := w.streams[index]; s.slots != slots {
			s.slots = slots
			s.wake()
		}
	}
}

// rebalance shares anew if one stream is full while another has room.
func (w *Worker) rebalance() {
	isFull := func(s *stream) bool { return s.held >= s.slots }
	if slices.ContainsFunc(w.streams, isFull) && slices.ContainsFunc(w.streams, func(s *stream) bool { return !isFull(s) }) {
		w.share()
	}
}

// shares gives each what it holds, and an equal part of the rest. What does not divide goes to those that hold most.
func shares(size int, held []int) []int {
	slots, order := make([]int, len(held)), make([]int, len(held))
	for index, count := range held {
		slots[index], order[index] = min(count, size), index
		size -= slots[index]
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(held[b], held[a]) })
	for rank, index := range order {
		if slots[index] += size / len(held); rank < size%len(held) {
			slots[index]++
		}
	}
	return slots
}
