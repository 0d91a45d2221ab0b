package steps

import (
	"context"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
)

// Try is one try of a step.
type Try struct {
	// Key is that of the step, and Number counts from 1.
	Key    string
	Number int
	Start  *pb.StepStart
	// Work calls the step's function, and sets the outcome in `end`. If it returns an error, the step was broken off:
	// nothing is stored, and the next attempt takes it up again.
	Work func(ctx context.Context, end *pb.StepEnd) error
}

// Holds tells whether a step takes a reservation or a permit.
func Holds(start *pb.StepStart) bool { return start.CostUnits > 0 || start.LimitGroup != "" }

// Run returns how the try ended, now or in an earlier attempt. It does not return if the handler is suspended.
func (s *Scope) Run(ctx context.Context, try Try) (*pb.StoredStep, error) {
	a := s.attempt
	return s.within(ctx, KeyOfTry(try.Key, try.Number), func(step *openStep) (*pb.StoredStep, error) {
		a.mu.Lock()
		mustAsk := Holds(try.Start) || a.paused
		a.mu.Unlock()
		if mustAsk {
			if stored, err := a.ask(ctx, step, &pb.StepCall{Action: &pb.StepCall_Start{Start: try.Start}}); stored != nil || err != nil {
				return stored, err
			}
		}
		a.mu.Lock()
		admitted := a.admit(s)
		if admitted {
			a.set(step, running)
		}
		a.mu.Unlock()
		if !admitted {
			return nil, errNotAdmitted
		}
		inner := &Scope{attempt: a, step: step, key: try.Key, try: try.Number, holds: s.holds || Holds(try.Start), reserved: try.Start.CostUnits}
		return inner.perform(ctx, try.Work)
	})
}

// Wait is Run for a step that the service ends.
func (s *Scope) Wait(ctx context.Context, key string, wait *pb.StepWait) (*pb.StoredStep, error) {
	return s.within(ctx, key, func(step *openStep) (*pb.StoredStep, error) {
		s.attempt.chunks.flush()
		return s.attempt.ask(ctx, step, &pb.StepCall{Action: &pb.StepCall_Wait{Wait: wait}})
	})
}

// within is the one way out of a step, and so the place where a suspended handler's goroutine ends.
func (s *Scope) within(ctx context.Context, key string, act func(*openStep) (*pb.StoredStep, error)) (*pb.StoredStep, error) {
	a := s.attempt
	stored, err := s.whileOpen(ctx, key, act)
	a.mu.Lock()
	// Whoever waits for this goroutine must not go on while the handler's context is still good.
	if err == errNotAdmitted && a.suspended {
		a.awaitEnd()
	}
	a.mu.Unlock()
	a.ExitIfSuspended()
	return stored, err
}

func (s *Scope) whileOpen(ctx context.Context, key string, act func(*openStep) (*pb.StoredStep, error)) (*pb.StoredStep, error) {
	a := s.attempt
	a.mu.Lock()
	if !a.admit(s) {
		a.mu.Unlock()
		return nil, errNotAdmitted
	}
	step := a.openStep(key, s.step)
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.set(step, closed)
	}()
	// What is stored is given even if the caller's own context has ended. Under errgroup, a failure that is replayed
	// at once would otherwise cancel a sibling that had succeeded before it.
	if stored, err := a.takeStored(key); err != nil || stored != nil && a.ctx.Err() == nil {
		return stored, err
	}
	if ctx.Err() != nil || a.ctx.Err() != nil {
		return nil, a.whyStopped(ctx)
	}
	return act(step)
}

// ask repeats a call until the step has ended, or else may begin, for which it returns nothing.
func (a *Attempt) ask(ctx context.Context, step *openStep, first *pb.StepCall) (*pb.StoredStep, error) {
	for hold := false; ; hold = true {
		reply := a.callUnlessCancelled(ctx, &pb.StepCall{Key: step.key, Action: first.Action, Hold: hold})
		if err := a.heard(ctx, step.key, reply); err != nil {
			return nil, err
		}
		next := asking
		if reply.State == pb.StepState_STEP_STATE_WAITING {
			next = waiting
		}
		a.mu.Lock()
		a.set(step, next)
		a.mu.Unlock()
		if next != waiting && reply.State != pb.StepState_STEP_STATE_QUEUED {
			return reply.Stored, nil
		}
	}
}

// callUnlessCancelled gives back a reservation or a permit that comes once the caller has gone.
func (a *Attempt) callUnlessCancelled(ctx context.Context, call *pb.StepCall) *pb.StepReply {
	replied := make(chan *pb.StepReply)
	go func() {
		reply := a.host.Call(a.ctx, call, 0)
		select {
		case replied <- reply:
		case <-ctx.Done():
			if reply.GetState() == pb.StepState_STEP_STATE_STARTED {
				a.host.EndStep(call.Key, &pb.StepEnd{}, nil, 0)
			}
		}
	}()
	select {
	case reply := <-replied:
		return reply
	case <-ctx.Done():
		return nil
	}
}

// perform ends the step in a deferred call, so that a function that panics or exits is broken off and charged too.
func (s *Scope) perform(ctx context.Context, work func(context.Context, *pb.StepEnd) error) (stored *pb.StoredStep, err error) {
	a, key, end, began := s.attempt, s.step.key, &pb.StepEnd{}, time.Now()
	defer func() {
		a.mu.Lock()
		s.ended, end.CostUnits = true, s.cost()
		tooLate := a.phase == ended
		var unsent *int64
		if !tooLate && s.reserved+s.withheld > 0 {
			unsent, s.withheld = new(min(end.CostUnits, s.reserved)+s.withheld), 0
		}
		a.mu.Unlock()
		if tooLate {
			err = errNotAdmitted
			return
		}
		a.chunks.flush()
		reply := a.host.EndStep(key, end, unsent, time.Since(began))
		if unstored := a.heard(a.ctx, key, reply); err == nil {
			stored, err = storedAs(key, end, reply), unstored
		}
	}()
	return nil, work(s.into(ctx), end)
}

func storedAs(key string, end *pb.StepEnd, reply *pb.StepReply) *pb.StoredStep {
	switch {
	case reply.GetStored() != nil:
		return reply.Stored
	case end.GetError() != nil:
		return &pb.StoredStep{Key: key, Outcome: &pb.StoredStep_Error{Error: end.GetError()}}
	}
	return &pb.StoredStep{Key: key, Outcome: &pb.StoredStep_OutputJson{OutputJson: end.GetOutputJson()}}
}
