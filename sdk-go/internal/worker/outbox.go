package worker

import (
	"time"

	"google.golang.org/protobuf/proto"

	pb "weir/sdk-go/gen/weir/v1"
)

const (
	maxResultsPerRequest  = 128
	maxAttemptsPerRequest = 1000
	maxBytesPerRequest    = 4 << 20
	// A shorter wait would cost more in timers than it could save in writes.
	minWait = 200 * time.Microsecond
)

// news is a set of things that the service must be told about an attempt.
type news uint8

const (
	aHeartbeat news = 1 << iota
	theStart
	theCost
	theResult
)

// outbox has the attempts whose news go one way: on one stream, or by the unary calls.
type outbox struct {
	attempts map[*attempt]struct{}
	// held counts those that have no result yet.
	held int
	// due has the attempts with news, and some that have since moved to another outbox.
	due []*attempt
	// dueCalls has the calls to send, and some that have since moved or been answered.
	dueCalls []*stepCall
	// wake has the sender call next. The timer does so at wakeAt, if that is set.
	wake   func()
	timer  *time.Timer
	wakeAt time.Time
}

// delivery is what one request said about one attempt.
type delivery struct {
	attempt  *attempt
	starting bool
	cost     *int64
	result   *pb.TaskResult
}

func (w *Worker) newOutbox(wake func()) *outbox {
	o := &outbox{attempts: map[*attempt]struct{}{}, wake: wake}
	o.timer = time.AfterFunc(time.Hour, w.locked(wake))
	o.timer.Stop()
	return o
}

func (o *outbox) attach(a *attempt) {
	a.home, o.attempts[a] = o, struct{}{}
	if a.held {
		o.held++
	}
}

func (o *outbox) detach(a *attempt) {
	a.home, a.owes = nil, 0
	if delete(o.attempts, a); a.held {
		o.held--
	}
}

// take moves an attempt here, and sends again all about it that has not been acknowledged.
func (o *outbox) take(a *attempt) {
	a.home.detach(a)
	o.attach(a)
	o.owe(a, aHeartbeat|theStart|theCost|theResult, 0)
	for c := range a.calls {
		o.oweCall(c, 0)
	}
}

func (o *outbox) takeAll(from *outbox) {
	for a := range from.attempts {
		o.take(a)
	}
	from.due, from.dueCalls = nil, nil
}

// owe has news sent within this time.
func (o *outbox) owe(a *attempt, what news, within time.Duration) {
	if a.owes == 0 {
		o.due = append(o.due, a)
	}
	a.owes |= what
	o.wakeWithin(within)
}

func (o *outbox) isDue() bool { return len(o.due)+len(o.dueCalls) > 0 }

func (o *outbox) wakeWithin(within time.Duration) {
	if within < minWait || len(o.due)+len(o.dueCalls) >= maxResultsPerRequest {
		o.wake()
	} else if at := time.Now().Add(within); o.wakeAt.IsZero() || at.Before(o.wakeAt) {
		o.wakeAt = at
		o.timer.Reset(within)
	}
}

// next moves as much news as fits into a request. It leaves out what is no longer so, such as the heartbeat of a
// task whose result has been sent, which would make the stream hold that task again.
func (o *outbox) next(request *pb.WorkRequest) (sent []delivery) {
	taken, bytes := 0, 0
	for _, a := range o.due {
		if a.home == o && a.owes != 0 {
			size := 0
			if a.owes&theResult != 0 {
				size = proto.Size(a.result)
			}
			// A result that is too large to share a request goes alone.
			if len(sent) == maxAttemptsPerRequest || len(request.Results) == maxResultsPerRequest || len(sent) > 0 && bytes+size > maxBytesPerRequest {
				break
			}
			if each, said := a.addTo(request); said {
				sent, bytes = append(sent, each), bytes+size
			}
		}
		taken++
	}
	clear(o.due[:taken])
	o.due = o.due[taken:]
	if o.nextCalls(request, bytes); !o.isDue() && !o.wakeAt.IsZero() {
		o.wakeAt = time.Time{}
		o.timer.Stop()
	}
	return sent
}

func (a *attempt) addTo(request *pb.WorkRequest) (sent delivery, said bool) {
	owes := a.owes
	sent.attempt, a.owes = a, 0
	if owes&aHeartbeat != 0 && a.phase != ended && a.result == nil {
		request.Heartbeats, said = append(request.Heartbeats, a.token), true
	}
	if owes&theStart != 0 && a.phase == confirming {
		request.Starting, sent.starting, said = append(request.Starting, a.token), true, true
	}
	if owes&theResult != 0 && a.result != nil {
		request.Results, sent.result, sent.cost, said = append(request.Results, a.result), a.result, a.result.CostUnits, true
	}
	if owes&theCost != 0 && a.cost.unacknowledged() && (sent.cost == nil || *sent.cost < a.cost.total) {
		request.Costs = append(request.Costs, &pb.TaskCost{Token: a.token, CostUnits: a.cost.total})
		sent.cost, said = new(a.cost.total), true
	}
	if sent.cost != nil {
		a.cost.sent = sent.cost
	}
	return sent, said
}
