package steps

import (
	"slices"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
)

// A handler that only waits is suspended after this long, and sooner in a worker that is short of slots.
const (
	idleWhenRoomy   = time.Second
	idleWhenCrowded = 20 * time.Millisecond
)

type activity int

const (
	// asking wants leave to begin.
	asking activity = iota
	// running lasts until the step's end is stored.
	running
	// waiting is for the service to end.
	waiting
	closed
)

// openStep is one that the handler has begun, and not got the outcome of.
type openStep struct {
	key      string
	outer    *openStep
	activity activity
	// inner counts the open steps inside it. While there is any, those say whether the handler is busy.
	inner int
}

// openSteps counts the leaves, which are the open steps with none inside. All here is under the attempt's mutex.
type openSteps struct {
	leaves, busy int
	waits        map[*openStep]struct{}
	idle         *time.Timer
	// changes lets a timer that has fired already see that it is out of date.
	changes int
}

// count adds a step to the counts, or with -1 takes it out of them.
func (o *openSteps) count(step *openStep, change int) {
	if step == nil || step.inner > 0 || step.activity == closed {
		return
	}
	o.leaves += change
	switch {
	// The step around one that asks has begun, and is to be finished.
	case step.activity == running || step.activity == asking && step.outer != nil:
		o.busy += change
	case step.activity == waiting && change < 0:
		delete(o.waits, step)
	case step.activity == waiting:
		if o.waits == nil {
			o.waits = map[*openStep]struct{}{}
		}
		o.waits[step] = struct{}{}
	}
}

func (o *openSteps) addInner(outer *openStep, change int) {
	if outer != nil {
		o.count(outer, -1)
		outer.inner += change
		o.count(outer, 1)
	}
}

func (a *Attempt) openStep(key string, outer *openStep) *openStep {
	step := &openStep{key: key, outer: outer}
	a.open.addInner(outer, 1)
	a.open.count(step, 1)
	a.changed()
	return step
}

func (a *Attempt) set(step *openStep, next activity) {
	if step.activity == next {
		return
	}
	a.open.count(step, -1)
	step.activity = next
	if a.open.count(step, 1); next == closed {
		a.open.addInner(step.outer, -1)
	}
	a.changed()
}

// changed ends an attempt that has fallen quiet, and times one that only waits.
func (a *Attempt) changed() {
	o := &a.open
	if o.changes++; o.idle != nil {
		o.idle.Stop()
		o.idle = nil
	}
	if a.phase == ending && o.busy == 0 {
		a.end()
	}
	if a.phase != live || o.leaves == 0 || len(o.waits) < o.leaves {
		return
	}
	after, changes := idleWhenRoomy, o.changes
	if a.host.Crowded() {
		after = idleWhenCrowded
	}
	o.idle = time.AfterFunc(after, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if changes == o.changes && a.ctx.Err() == nil {
			a.suspend(o.suspension())
		}
	})
}

func (o *openSteps) suspension() *pb.TaskResult {
	var keys []string
	for step := range o.waits {
		keys = append(keys, step.key)
	}
	slices.Sort(keys)
	return &pb.TaskResult{Outcome: &pb.TaskResult_Suspend{Suspend: &pb.Suspension{Keys: keys}}}
}
