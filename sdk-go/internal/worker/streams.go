package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

const (
	stateCacheBytes = 64 << 20
	// A stream that has been left closes its sending side within the first time, and is cancelled after the second.
	closeWithin  = 2 * time.Second
	cancelWithin = 7 * time.Second
	// A stream that ends sooner counts as a failure to open one, so that a replica which drains is not called in a tight loop.
	minLife = time.Second
	// The bounds on how long a request may go unanswered, and the longest silence without one.
	minPatience = time.Second
	maxSilence  = 35 * time.Second
)

var errSilent = errors.New("the service has stopped answering")

// keepStreams deals the addresses out to as many goroutines as there may be streams.
func (w *Worker) keepStreams() {
	hands := make([][]string, min(len(w.Addresses), w.Concurrency))
	// Workers with few slots would otherwise all go to the first addresses.
	first := rand.IntN(len(w.Addresses))
	for index := range w.Addresses {
		hands[index%len(hands)] = append(hands[index%len(hands)], w.Addresses[(first+index)%len(w.Addresses)])
	}
	hello := &pb.WorkerHello{WorkerId: w.ID, Queue: w.Queue, Handlers: w.Handlers, StateCacheBytes: int64(stateCacheBytes / len(hands))}
	for _, addresses := range hands {
		w.calls.Go(func() { w.keepStream(addresses, hello) })
	}
}

// keepStream is the goroutine that opens one stream after another, to these addresses in turn.
func (w *Worker) keepStream(addresses []string, hello *pb.WorkerHello) {
	pauses, logged := transport.NewPauses(), false
	for turn := 0; w.serving.Err() == nil; turn++ {
		s, address := w.newStream(), addresses[turn%len(addresses)]
		w.calls.Go(func() { w.read(s, address, hello) })
		select {
		case <-s.left:
		case <-w.serving.Done():
			w.locked(func() { w.leave(s) })()
			return
		}
		// None of these changes once the stream has been left.
		lasted, err := !s.openedAt.IsZero() && s.leftAt.Sub(s.openedAt) >= minLife, s.failure
		if lasted {
			pauses.Reset()
			logged = false
		}
		// Proxies, restarts and tokens that expire all end streams. That is trouble only if no other can be had.
		if err != nil && (!lasted || errors.Is(err, errSilent)) && !logged && w.serving.Err() == nil {
			logged = true
			w.Logger.Warn("weir: a worker's stream failed, and it keeps trying", "address", address, "error", err)
		}
		if err != nil || !lasted {
			_ = transport.Sleep(w.serving, pauses.NextBackOff())
		}
	}
}

func (w *Worker) opened(s *stream, now time.Time) {
	s.openedAt = now
	w.streams = append(w.streams, s)
	s.takeAll(w.unplaced)
	w.share()
}

// leave moves a stream's attempts elsewhere. The stream itself may still bring acknowledgements.
func (w *Worker) leave(s *stream) {
	if !s.leftAt.IsZero() {
		return
	}
	s.leftAt = time.Now()
	close(s.left)
	w.streams = slices.DeleteFunc(w.streams, func(other *stream) bool { return other == s })
	w.anyOutbox().takeAll(s.outbox)
	w.share()
	w.notifyStop()
	// One that has not opened has no slots, so no task can be on its way.
	if s.openedAt.IsZero() {
		s.cancel(nil)
	}
	s.wake()
	closing, cancelling := time.AfterFunc(closeWithin, s.wake), time.AfterFunc(cancelWithin, func() { s.cancel(nil) })
	context.AfterFunc(s.ctx, func() {
		closing.Stop()
		cancelling.Stop()
	})
}

func (w *Worker) fail(s *stream, err error) {
	if s.cancel(err); s.leftAt.IsZero() {
		s.failure = context.Cause(s.ctx)
		w.leave(s)
	}
}

// anyOutbox is where an attempt goes that has no stream.
func (w *Worker) anyOutbox() *outbox {
	switch {
	case w.serving.Err() != nil:
		return w.unary
	case len(w.streams) == 0:
		return w.unplaced
	}
	return slices.MinFunc(w.streams, func(a, b *stream) int { return a.held - b.held }).outbox
}

// watchStreams fails those that have been silent for too long. `delay` is how long a goroutine now waits for a processor.
func (w *Worker) watchStreams(shortestLease, delay time.Duration, now time.Time) {
	patience := min(max(shortestLease/2, minPatience), w.AttemptTimeout)
	for _, s := range slices.Clone(w.streams) {
		// A request and its answer each pass through two goroutines.
		if len(s.unacked) > 0 && now.Sub(s.askedAt) > patience+4*delay || now.Sub(s.heardAt) > maxSilence+4*delay {
			w.fail(s, fmt.Errorf("%w: it was last heard %s ago", errSilent, now.Sub(s.heardAt).Round(time.Millisecond)))
		}
	}
}
