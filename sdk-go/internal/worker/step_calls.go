package worker

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	pb "weir/sdk-go/gen/weir/v1"
)

const maxCallsPerRequest = 1000

// stepCall is a handler's call, from when it is made until it has its reply or is given up.
type stepCall struct {
	attempt *attempt
	message *pb.StepCall
	bytes   int
	replied chan *pb.StepReply
	// dueIn is the outbox that has yet to send it, if one has.
	dueIn *outbox
}

// Call sends a call, and again on each new stream until one has answered it. `took` is how long the work took that
// the call tells of. It returns nil if the context, the attempt or the client ends first.
func (l Link) Call(ctx context.Context, message *pb.StepCall, took time.Duration) *pb.StepReply {
	return l.call(ctx, message, took, func() {})
}

// EndStep is Call for a step's end, which carries the attempt's cost. `unsent` is added to that, if it is
// not nil. Sent by itself, it would be charged beside the reservation if the attempt were lost before the end.
func (l Link) EndStep(key string, end *pb.StepEnd, unsent *int64, took time.Duration) *pb.StepReply {
	return l.call(context.Background(), &pb.StepCall{Key: key, Action: &pb.StepCall_End{End: end}}, took, func() {
		c := &l.a.cost
		if unsent != nil {
			c.add(*unsent)
		}
		if end.AttemptCostUnits = c.total; c.reported {
			c.sent = new(c.total)
		}
	})
}

// call runs `prepare` under the mutex, just before the message is queued.
func (l Link) call(ctx context.Context, message *pb.StepCall, took time.Duration, prepare func()) *pb.StepReply {
	w, a := l.w, l.a
	message.Token = a.token
	c := &stepCall{attempt: a, message: message, bytes: proto.Size(message), replied: make(chan *pb.StepReply, 1)}
	w.mu.Lock()
	if a.phase == ended || ctx.Err() != nil {
		w.mu.Unlock()
		return nil
	}
	prepare()
	if a.calls == nil {
		a.calls = map[*stepCall]struct{}{}
	}
	w.lastCallID++
	message.Id, w.stepCalls[w.lastCallID], a.calls[c] = w.lastCallID, c, struct{}{}
	a.home.oweCall(c, gatherFor(took))
	w.mu.Unlock()

	select {
	case reply := <-c.replied:
		return reply
	case <-ctx.Done():
	case <-w.alive.Done():
	}
	w.locked(func() { w.closeCall(c, nil) })()
	return nil
}

// replied takes the first reply to a call. One that was sent on two streams may get two.
func (w *Worker) replied(reply *pb.StepReply, now time.Time) {
	c := w.stepCalls[reply.GetId()]
	if c == nil {
		return
	}
	if reply.State == pb.StepState_STEP_STATE_STALE {
		w.stale(c.attempt.token, now)
	}
	w.closeCall(c, reply)
}

func (w *Worker) closeCall(c *stepCall, reply *pb.StepReply) {
	if _, open := c.attempt.calls[c]; open {
		delete(c.attempt.calls, c)
		delete(w.stepCalls, c.message.Id)
		c.dueIn = nil
		c.replied <- reply
	}
}

func (o *outbox) oweCall(c *stepCall, within time.Duration) {
	c.dueIn, o.dueCalls = o, append(o.dueCalls, c)
	o.wakeWithin(within)
}

// nextCalls moves as many calls as fit into a request that holds so many bytes already.
func (o *outbox) nextCalls(request *pb.WorkRequest, bytes int) {
	taken := 0
	for _, c := range o.dueCalls {
		if c.dueIn == o {
			if len(request.StepCalls) == maxCallsPerRequest || bytes > 0 && bytes+c.bytes > maxBytesPerRequest {
				break
			}
			request.StepCalls, c.dueIn, bytes = append(request.StepCalls, c.message), nil, bytes+c.bytes
		}
		taken++
	}
	clear(o.dueCalls[:taken])
	o.dueCalls = o.dueCalls[taken:]
}
