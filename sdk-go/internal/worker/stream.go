package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

// stream is one call of Work, with a goroutine that sends and one that receives.
type stream struct {
	*outbox
	ctx    context.Context
	cancel context.CancelCauseFunc
	woken  chan struct{}
	states states

	// left is closed once it carries no more news. After `closing` or a stop, there is no failure.
	left             chan struct{}
	openedAt, leftAt time.Time
	failure          error

	slots, sentSlots int
	owesLoad         bool
	lastID           int64
	unacked          map[int64][]delivery
	// heardAt is the time of the last response. askedAt is since when one has been awaited.
	heardAt, askedAt time.Time
}

func (w *Worker) newStream() *stream {
	s := &stream{woken: make(chan struct{}, 1), left: make(chan struct{}), states: states{}, unacked: map[int64][]delivery{}}
	s.outbox = w.newOutbox(func() { transport.Signal(s.woken) })
	s.ctx, s.cancel = context.WithCancelCause(w.alive)
	return s
}

// read is the goroutine that opens a stream, and receives until it has ended.
func (w *Worker) read(s *stream, address string, hello *pb.WorkerHello) {
	unopened := time.AfterFunc(w.AttemptTimeout, func() { s.cancel(fmt.Errorf("no answer came in %s", w.AttemptTimeout)) })
	defer unopened.Stop()
	call, err := w.Open(s.ctx, address)
	if err == nil {
		go w.write(s, call, hello)
	}
	for err == nil {
		var response *pb.WorkResponse
		if response, err = call.Recv(); err == nil {
			unopened.Stop()
			w.receive(s, response)
		}
	}
	if err == io.EOF {
		err = errors.New("the service ended the stream")
	}
	w.locked(func() { w.fail(s, err) })()
}

func (w *Worker) receive(s *stream, response *pb.WorkResponse) {
	// Only this goroutine uses the states, and large ones take a while.
	snapshots, err := s.states.update(response)

	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	s.heardAt, s.askedAt = now, now
	if s.openedAt.IsZero() && s.leftAt.IsZero() {
		w.opened(s, now)
	}
	home := s.outbox
	if !s.leftAt.IsZero() {
		home = w.anyOutbox()
	}
	for index, task := range response.Tasks {
		if a := w.accept(task, snapshots[index], home, now); task.StateUpdate != nil && a.state == nil {
			w.release(a)
		}
	}
	for _, token := range response.StaleTokens {
		w.stale(token, now)
	}
	for _, reply := range response.StepReplies {
		w.replied(reply, now)
	}
	if len(response.Tasks) > 0 {
		w.widen()
		w.rebalance()
	}
	for _, id := range response.AckedIds {
		sent := s.unacked[id]
		delete(s.unacked, id)
		w.acknowledged(sent, now)
	}
	w.admit(now)
	switch {
	case err != nil:
		w.fail(s, err)
	case response.Closing:
		w.leave(s)
	case !s.leftAt.IsZero():
		s.wake()
	}
}

// write is the goroutine that sends. An error ends it in silence, since the reader gets the stream's real error.
func (w *Worker) write(s *stream, call Stream, hello *pb.WorkerHello) {
	request := &pb.WorkRequest{Hello: hello}
	w.locked(func() { request.Load = w.currentLoad(time.Now()) })()
	for call.Send(request) == nil {
		if request = w.awaitRequest(s); request == nil {
			_ = call.CloseSend()
			return
		}
	}
}

// awaitRequest returns nil when it is time to close the sending side.
func (w *Worker) awaitRequest(s *stream) *pb.WorkRequest {
	for {
		select {
		case <-s.woken:
		case <-s.ctx.Done():
			return nil
		}
		w.mu.Lock()
		var request *pb.WorkRequest
		if s.leftAt.IsZero() {
			request = w.nextRequest(s)
		}
		done := !s.leftAt.IsZero() && (len(s.unacked) == 0 || time.Since(s.leftAt) >= closeWithin)
		w.mu.Unlock()
		if request != nil || done {
			return request
		}
	}
}

func (w *Worker) nextRequest(s *stream) *pb.WorkRequest {
	request, now := &pb.WorkRequest{Id: s.lastID + 1}, time.Now()
	sent := s.next(request)
	if s.slots != s.sentSlots {
		s.sentSlots, request.Slots = s.slots, new(int32(s.slots))
	}
	if s.owesLoad {
		s.owesLoad, request.Load = false, w.currentLoad(now)
	}
	if len(sent)+len(request.StepCalls) == 0 && request.Slots == nil && request.Load == nil {
		w.notifyStop()
		return nil
	}
	if s.isDue() {
		s.wake()
	}
	if len(s.unacked) == 0 {
		s.askedAt = now
	}
	s.lastID, s.unacked[request.Id] = request.Id, sent
	return request
}
